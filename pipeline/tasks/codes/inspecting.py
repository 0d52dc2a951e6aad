"""A frame is inspected with the text that it must show, or with the time that it was taken."""

import os
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Self

import numpy as np

from aoi.pipeline.catalog.local_time import time_in
from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detector import Inspection
from aoi.pipeline.inference.from_files import inspect_image
from aoi.pipeline.inference.inspecting import Inspector
from aoi.pipeline.inference.verdicts import NOTHING_EXPECTED, Expected
from aoi.pipeline.scans.raster import ImageSource
from aoi.pipeline.tasks.codes.models.spotter.runner import READER
from aoi.pipeline.tasks.codes.pattern import stated_text


class CodeInspector(Inspector):
    """A frame with nothing to read has a reason, and no box."""

    _expected = NOTHING_EXPECTED

    def expecting(self, expected: Expected) -> Self:
        if expected.time is not None and not isinstance(expected.time, datetime):
            raise InputError(f"time is a datetime, not {type(expected.time).__name__}")
        if expected.text is not None:
            if not isinstance(expected.text, str):
                raise InputError("expect is one text, with | between its lines")
            if READER not in self.detector.manifest.settings:
                raise InputError(
                    "this model reads no text, so it cannot check one; train a model `spotter` on "
                    "legible codes, or leave out --expect"
                )
            stated_text(expected.text)
        own = copy(self)
        own._expected = expected
        return own

    def inspect(self, image: ImageSource, template: ImageSource | None) -> Inspection:
        expected = self._expected
        if not expected.time and self.detector.manifest.settings.get(READER, {}).get("expect"):
            expected = expected._replace(time=_time_of(image))
        found = inspect_image(self.detector, image, template, expected)
        return replace(found, predictions=[]) if found.text == [] else found


def _time_of(image: ImageSource) -> datetime:
    """The time in a file's path, or else that at which it was written. For an array, now."""
    if not isinstance(image, np.ndarray):
        with suppress(OSError):  # reading the frame will say what is wrong
            return time_in(os.fspath(image)) or datetime.fromtimestamp(os.path.getmtime(image))
    return datetime.now()


PLUGIN = CodeInspector
