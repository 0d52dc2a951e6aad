"""A frame passes if its code is well printed, whole, legible, and as expected."""

from datetime import datetime

import numpy as np

from aoi.pipeline.catalog.local_time import time_in
from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.inference.verdicts import Expected, Judgement, VerdictRule
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.rows import ImageRow, text_column
from aoi.pipeline.scans.windows import PreparedImage
from aoi.pipeline.tasks.codes.models.spotter.runner import READER, ReaderSettings, SpotterRunner
from aoi.pipeline.tasks.codes.pattern import Text, stated_text, texts_at

_MOST_FAULTS = 4  # that a reason names
_SIZE_TOLERANCE = 0.03  # of a side; a sensor read out with its margin is still the same view


class CodeVerdicts(VerdictRule):
    """A model that does not read judges the print alone."""

    def expected_of(self, image: ImageRow, manifest: ModelManifest) -> Expected:
        if READER not in manifest.settings:
            return Expected()
        if text := text_column(image):
            try:
                stated_text(text)
            except InputError as error:
                raise InputError(f"manifest.csv: for {image['image']}, {error}") from None
            return Expected(text)
        is_timed = manifest.settings[READER]["expect"]
        return Expected(None, time_in(image["image"]) or image["date"] if is_timed else None)

    def judge(
        self, runner: Runner, image: PreparedImage, manifest: ModelManifest, expected: Expected
    ) -> Judgement:
        if not (isinstance(runner, SpotterRunner) and runner.settings):
            return super().judge(runner, image, manifest, expected)
        (view,) = image.views
        assert view.planes is not None
        if reason := _other_size(image.size, runner.settings):
            return Judgement(Detections.single(view.xyxy, 1), reason, [])
        judged = runner.judge(view.planes[0], _texts(expected, runner.settings))
        reason = "; ".join(judged.faults[:_MOST_FAULTS]) or None
        return Judgement(Detections.single(judged.box, judged.score), reason, judged.text)


def _texts(expected: Expected, settings: ReaderSettings) -> tuple[Text, ...]:
    """A stated text takes the place of the model's pattern."""
    if expected.text is not None:
        return (stated_text(expected.text),)
    if not settings.expect:
        return ()
    moment = expected.time
    if isinstance(moment, datetime):  # as its own clock shows it, and to the minute
        moment = moment.replace(second=0, microsecond=0, tzinfo=None)
    return texts_at(settings.expect, moment, settings.clock_tolerance)


def _other_size(size: tuple[int, int], settings: ReaderSettings) -> str | None:
    known = settings.frame_sizes
    if not known or size in known or any(np.allclose(size, k, _SIZE_TOLERANCE) for k in known):
        return None
    sizes = " or ".join(f"{width} x {height}" for width, height in known)
    return f"the frame is {size[0]} x {size[1]} px, but the model learnt {sizes}"


PLUGIN = CodeVerdicts()
