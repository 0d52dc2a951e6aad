"""A frame passes if its code is well printed, whole, legible, and as expected."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import numpy as np

from aoi.pipeline.catalog.local_time import frame_time, time_in
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.inspector import Inspector, Request
from aoi.pipeline.inference.result import Result
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.rows import ImageRow, text_column
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.models.spotter.runner import ReaderSettings, SpotterRunner
from aoi.pipeline.tasks.codes.pattern import Text, stated_text, texts_at
from aoi.pipeline.tiles.windows import PreparedImage

_MOST_FAULTS = 4  # that a reason names
_SIZE_TOLERANCE = 0.03  # of a side; a sensor read out with its margin is still the same view


class CodeInspector(Inspector):
    """A model that does not read judges the print alone."""

    def __init__(self, manifest: ModelManifest, runner: Runner) -> None:
        super().__init__(manifest, runner)
        self._reader = runner.settings if isinstance(runner, SpotterRunner) else None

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

    def request_for(self, row: ImageRow, image: Path, template: Path | None) -> Request:
        request = super().request_for(row, image, template)
        if self._reader and (text := text_column(row)):
            try:
                stated_text(text)
            except InputError as error:
                raise InputError(f"manifest.csv: for {row['image']}, {error}") from None
            return replace(request, expect=text)
        if self._reader and self._reader.expect:
            return replace(request, time=time_in(row["image"]) or row["date"])
        return request

    def _inspect(self, request: Request) -> Result:
        image = self.prepare(request)  # first, since it names a file that is missing
        return self.judge(image, self._allowed_texts(request))

    def judge(self, image: PreparedImage, allowed: Sequence[Text] = ()) -> Result:
        """The verdict on a frame whose code must be one of `allowed`, if any is given."""
        if not (self._reader and isinstance(self.runner, SpotterRunner)):
            return super().judge(image)
        (view,) = image.views
        assert view.planes is not None
        text: list[str] = []
        if reason := _other_size(image.size, self._reader):
            found = Detections.single(view.xyxy, 1)
        else:
            judged = self.runner.judge(view.planes[0], allowed)
            found, text = Detections.single(judged.box, judged.score), judged.text
            reason = "; ".join(judged.faults[:_MOST_FAULTS]) or None
        result = replace(self._result(found, image), reason=reason, text=tuple(text))
        # With no code there is nothing to point at. The scorer still needs the frame's prediction.
        return result if text else replace(result, detections=())

    def _allowed_texts(self, request: Request) -> tuple[Text, ...]:
        """The request's expected text, or else what the model's pattern gives at its time."""
        if request.expect is not None:
            return (stated_text(request.expect),)
        if not (self._reader and self._reader.expect):
            return ()
        moment = _time_of(request)
        if isinstance(moment, datetime):
            moment = moment.replace(second=0, microsecond=0)
        return texts_at(self._reader.expect, moment, self._reader.clock_tolerance)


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
