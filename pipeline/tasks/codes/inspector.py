"""A frame passes if its code and its barcodes are well printed, legible, and as expected."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import numpy as np

from aoi.pipeline.catalog.local_time import frame_time, time_in
from aoi.pipeline.images.raster import DecodedOnce, Raster, read_raster
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.inspector import Inspector, Request
from aoi.pipeline.inference.result import Detection, Result
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.rows import ImageRow, text_column
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.barcodes.checking import BARCODES, BarcodeSettings
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.models.spotter.runner import ReaderSettings, SpotterRunner
from aoi.pipeline.tasks.codes.pattern import (
    ExpectedBarcode,
    Text,
    barcodes_at,
    stated_barcodes,
    stated_text,
    texts_at,
)
from aoi.pipeline.tiles.windows import PreparedImage

_MOST_FAULTS = 4  # that a reason names
_SIZE_TOLERANCE = 0.03  # of a side; a sensor read out with its margin is still the same view


class CodeInspector(Inspector):
    """A model that does not read judges the print alone."""

    def __init__(self, manifest: ModelManifest, runner: Runner) -> None:
        super().__init__(manifest, runner)
        self._reader = runner.settings if isinstance(runner, SpotterRunner) else None
        self._barcodes = BarcodeSettings(**manifest.settings.get(BARCODES, {}))

    def check_expected(self, request: Request) -> None:
        if request.time is not None:
            frame_time(request.time)
        if request.expect is None:
            return
        if not isinstance(request.expect, str):
            raise InputError("expect is one text, with | between its lines")
        if not self._reader:
            raise InputError(
                "this model reads no text, so it cannot check one; train a model `spotter` on "
                "legible codes, or leave out --expect"
            )
        stated_text(request.expect)
        stated_barcodes(request.expect)

    def request_for(self, row: ImageRow, image: Path, template: Path | None) -> Request:
        request = super().request_for(row, image, template)
        if self._reader and (text := text_column(row)):
            request = replace(request, expect=text)
            try:
                self.check_expected(request)
            except InputError as error:
                raise InputError(f"manifest.csv: for {row['image']}, {error}") from None
            if stated_text(text):
                return request
        if self._reader and self._reader.expect:
            return replace(request, time=time_in(row["image"]) or row["date"])
        return request

    def _inspect(self, request: Request) -> Result:
        source = request.image
        if not isinstance(source, np.ndarray | DecodedOnce):
            source = DecodedOnce(os.fspath(source))  # a barcode may lie outside the region
        image = self.prepare(replace(request, image=source))  # first: it names a missing file
        allowed, barcodes = self._expected(request)
        result, code = self._judge_print(image, allowed)
        if barcodes or self._barcodes.profiles:
            return self._with_barcodes(result, code, read_raster(source), barcodes)
        return result

    def judge(self, image: PreparedImage, allowed: Sequence[Text] = ()) -> Result:
        """The verdict on a region's print, whose text must be one of `allowed`, if any is given."""
        return self._judge_print(image, allowed)[0]

    def _judge_print(
        self, image: PreparedImage, allowed: Sequence[Text]
    ) -> tuple[Result, Code | None]:
        """The verdict, and where in the region the code was read."""
        if not (self._reader and isinstance(self.runner, SpotterRunner)):
            return super().judge(image), None
        (view,) = image.views
        assert view.planes is not None
        text, code = list[str](), None
        if reason := _other_size(image.size, self._reader):
            found = Detections.single(view.xyxy, 1)
        else:
            judged = self.runner.judge(view.planes[0], allowed)
            found = Detections.single(judged.box, judged.score)
            text, code = judged.text, judged.pose
            reason = "; ".join(judged.faults[:_MOST_FAULTS]) or None
        result = replace(self._result(found, image), reason=reason, text=tuple(text))
        # With no code there is nothing to point at. The scorer still needs the frame's prediction.
        return result if text else replace(result, detections=()), code

    def _with_barcodes(
        self, result: Result, code: Code | None, frame: Raster, expected: Sequence[ExpectedBarcode]
    ) -> Result:
        """`result` with the frame's barcodes. If only they fail, the call is on the first one."""
        origin = (self.manifest.tile.region or (0, 0))[:2]
        code = code and replace(code, centre=code.centre + origin)
        # A text with a fault, and so the score 1, may be misread. It would add a misleading reason.
        lines = result.text if result.score != 1 else None
        checked = self._barcodes.check(frame, code, lines or (), expected)
        result = replace(result, barcodes=checked.barcodes)
        if not checked.faults:
            return result
        reason = "; ".join(filter(None, [result.reason, *checked.faults[:_MOST_FAULTS]]))
        box = result.predictions[0].box if result.verdict == "fail" else checked.box
        call = Detection(self.manifest.classes[0], 1.0, box)
        calls = () if result.text == () else (call,)
        return replace(
            result, verdict="fail", score=1.0, reason=reason, detections=calls, predictions=(call,)
        )

    def _expected(self, request: Request) -> tuple[Sequence[Text], Sequence[ExpectedBarcode]]:
        """The request's expected text, or else what the model's pattern gives at its time.

        If the request names only barcodes, the pattern still holds for the print.
        """
        stated = request.expect
        barcodes = () if stated is None else stated_barcodes(stated)
        if stated is not None and (text := stated_text(stated)):
            return (text,), barcodes
        if not (self._reader and self._reader.expect):
            return (), barcodes
        moment = _time_of(request)
        if isinstance(moment, datetime):
            moment = moment.replace(second=0, microsecond=0)
        when = self._reader.expect, moment, self._reader.clock_tolerance
        return texts_at(*when), barcodes or barcodes_at(*when)


def _time_of(request: Request) -> date | None:
    """The stated time, or that in the frame's path, or that of its file. For an array, now."""
    if request.is_in_dataset:
        return request.time
    if found := frame_time(request.time, request.image_name):
        return found
    if isinstance(request.image, np.ndarray):
        return datetime.now()
    return time_in(path := os.fspath(request.image)) or datetime.fromtimestamp(
        os.path.getmtime(path)
    )


def _other_size(size: tuple[int, int], settings: ReaderSettings) -> str | None:
    known = settings.frame_sizes
    if not known or size in known or any(np.allclose(size, k, _SIZE_TOLERANCE) for k in known):
        return None
    sizes = " or ".join(f"{width} x {height}" for width, height in known)
    return f"the frame is {size[0]} x {size[1]} px, but the model learnt {sizes}"
