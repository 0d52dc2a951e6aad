"""Loads a model folder, and inspects images with it."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from aoi.api.install import needing_full_install
from aoi.pipeline.boxes import Box
from aoi.pipeline.catalog.local_time import frame_time
from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detector import Detector
from aoi.pipeline.inference.heat_maps import MapsHeat
from aoi.pipeline.inference.inspecting import NOTHING_STATED, Stated
from aoi.pipeline.inference.verdicts import Expected
from aoi.pipeline.rows import Verdict
from aoi.pipeline.scans.raster import ImageSource

# One template, a folder of them, or a list of files and folders.
Templates = ImageSource | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Detection:
    """One defect or part that was found in an image."""

    label: str
    """The name of its class."""
    score: float
    """How sure the model is, from 0 to 1."""
    box: tuple[float, float, float, float]
    """The corners x1, y1, x2, y2, in pixels of the image, counted from 0."""


@dataclass(frozen=True)
class Result:
    """The answer for one image."""

    image: str | None
    """The path as it was given; None for an array."""
    verdict: Verdict
    """"pass", "fail", or "error" if the image could not be inspected in full."""
    score: float | None
    """The highest score in the image, from 0 to 1; None if it could not be inspected."""
    detections: tuple[Detection, ...] = ()
    """The detections that reach the model's threshold, best first."""
    reason: str | None = None
    """Why a code fails, why the verdict is "error", or why the classes are in doubt."""
    uncovered: tuple[tuple[int, ...], ...] = ()
    """Corners of the template's tiles that the scan does not fill."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """What only this task reports, such as "components", the count of parts by class."""
    template: str | None = None
    """The template that was chosen, if a folder or several were given."""
    text: tuple[str, ...] | None = None
    """The lines of the code as they were read; None if the model reads nothing."""
    time: datetime = field(default_factory=lambda: datetime.now().astimezone(), compare=False)
    """When the verdict was given, with this machine's offset from UTC."""
    model: str | None = None
    """The `name` of the model that gave it."""
    threshold: float | None = None
    """That model's threshold."""

    def to_dict(self) -> dict[str, Any]:
        """The line that `aoi inspect --json` prints."""
        line = {
            "image": self.image,
            "verdict": self.verdict,
            "score": self.score,
            "detections": [
                {"label": found.label, "score": found.score, "box": list(found.box)}
                for found in self.detections
            ],
            **deepcopy(self.extras),
            "time": self.time.isoformat(timespec="milliseconds"),
            "model": self.model,
            "threshold": self.threshold,
        }
        if self.text is not None:
            line["text"] = list(self.text)
        if self.template:
            line["template"] = self.template
        if self.reason:
            line["reason"] = self.reason
        if self.uncovered:
            line["uncovered"] = [list(box) for box in self.uncovered]
        return line


class Model:
    """A trained model in memory. Get one from `load_model`. Threads may share it."""

    def __init__(self, detector: Detector, stated: Stated = NOTHING_STATED) -> None:
        self._detector, self._manifest = detector, detector.manifest
        self._preparation = detector.manifest.task.preparation
        self._inspector = detector.manifest.task.inspecting(detector, stated)

    @cached_property
    def name(self) -> str:
        """The dataset's name and a hash of the model, such as "line-3@5f0c2a9e41b7"."""
        return self._manifest.name

    @property
    def task(self) -> str:
        """The name of the task, such as "defects"."""
        return self._manifest.task.name

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that the model was trained on."""
        return tuple(self._manifest.classes)

    @property
    def threshold(self) -> float:
        """The score from which a detection is reported."""
        return self._manifest.threshold

    @property
    def region(self) -> list[int] | None:
        """The x, y, width and height of the part of an image that is inspected; None for all."""
        return deepcopy(self._manifest.tile.region)

    def template_for(
        self, image: ImageSource, template: Templates | None = None
    ) -> ImageSource | list[Path] | None:
        """The template that `inspect` would use, or the files and folders that it would search.

        Raises InputError where `inspect` would.
        """
        if isinstance(template, str | os.PathLike) and os.path.isdir(template):
            template = [template]
        if isinstance(template, list | tuple):
            if not template or not all(isinstance(each, str | os.PathLike) for each in template):
                raise InputError("several templates are given as a list of paths")
            self.template_for(image, np.empty(0))  # checks the image, and that it takes a template
            self._preparation.check_templates(paths := list(map(Path, template)))
            return paths
        for given in (image, template) if template is not None else (image,):
            if not isinstance(given, str | os.PathLike | np.ndarray):
                raise InputError(f"an image is a path or a NumPy array, not {type(given).__name__}")
        return self._preparation.template_for(image, cast(ImageSource | None, template))

    def check_expect(self, expect: str | None) -> None:
        """Raise InputError if `inspect` would refuse this expected text."""
        self._inspector.expecting(Expected(expect))

    def inspect(
        self,
        image: ImageSource,
        template: Templates | None = None,
        *,
        expect: str | None = None,
        time: datetime | None = None,
        name: str | None = None,
    ) -> Result:
        """Inspect one image. `template` is the golden image that a bare board needs.

        Each is a path, or an array: grey (height, width) or RGB (height, width, 3), of 8 or 16
        bits. An image that cannot be read or registered gets the verdict "error". Only a wrong
        call, such as a scan with no template, raises InputError.

        A template may also be a Gerber file, folder or zip. Given a folder of templates or a list,
        the image's own is found by its name or its look, and the verdict is "error" unless just
        one fits.

        `expect` is the text that a printed code must have, with `|` between its lines. `time` is
        when the image was taken, for an expected text that holds a date.

        `name` stands for the image's path in the result, and in the search for its template. Give
        it for an array, or for a temporary copy of a file.
        """
        result = self._inspect(image, template, Expected(expect, frame_time(time, name)), name)
        return replace(result, model=self.name, threshold=self.threshold)

    def _inspect(
        self, image: ImageSource, template: Templates | None, expected: Expected, name: str | None
    ) -> Result:
        inspector = self._inspector.expecting(expected)
        golden, chosen = self.template_for(image, template), None
        name = name or (None if isinstance(image, np.ndarray) else os.fspath(image))
        if isinstance(golden, list):
            try:
                golden = chosen = str(self._preparation.choose_template(image, golden, name))
            except InputError as error:
                return Result(name, "error", None, reason=str(error))
        inspection = inspector.inspect(image, golden)
        if inspection.score is None:
            return Result(name, "error", None, reason=inspection.reason, template=chosen)
        rule = self._detector.rule
        calls = rule.calls(inspection.predictions, self.threshold)
        return Result(
            name,
            inspection.verdict,
            inspection.score,
            tuple(Detection(call["label"], call["score"], Box.of_row(call).xyxy) for call in calls),
            inspection.reason,
            tuple(map(tuple, inspection.uncovered)),
            rule.extras(calls, self.classes),
            chosen,
            None if inspection.text is None else tuple(inspection.text),
        )

    def heat_map(self, image: ImageSource) -> np.ndarray:
        """An RGB picture of the registered part, its heat map and the golden picture.

        Raises InputError if the image cannot be read, or the model is not one of anomalies.
        """
        runner = self._detector.runner
        if not isinstance(runner, MapsHeat):
            raise InputError("this model draws no heat maps")
        (view,) = self._preparation.prepare(image, None, self._manifest.tile).views
        assert view.planes is not None
        picture = runner.heat_map(view.planes).of_part(view.planes[0], self.threshold)
        return np.ascontiguousarray(picture[..., ::-1])

    @property
    def draws_heat_maps(self) -> bool:
        """Whether `heat_map` works with this model."""
        return isinstance(self._detector.runner, MapsHeat)

    def describe(self, result: Result) -> str:
        """A result of this model in words, as `aoi inspect` prints it."""
        lines = [f"{result.image or 'image'}: {result.verdict}"]
        if result.template:
            lines[0] += f" against {result.template}"
        if result.reason:
            lines[0] += f" ({result.reason})"
        lines += [f"reads {line}" for line in result.text or ()]
        if result.score is not None:
            calls = [
                Box(found.label, *found.box).scored(found.score) for found in result.detections
            ]
            lines += self._detector.rule.describe(calls, self.classes)
        return "\n  ".join(lines)


def load_model(
    folder: str | os.PathLike[str],
    *,
    copper: Literal["auto", "dark", "bright"] | None = None,
    scale: Literal["auto"] | float | None = None,
) -> Model:
    """Load a model folder, such as models/line-3. Raises InputError if it is missing or damaged.

    For bare boards, `copper` states its tone in the templates, and `scale` how many times larger
    the images are than what the model learnt. Each is otherwise as the model's dataset stated it,
    or else worked out from each template, which "auto" asks for in any case.
    """
    with needing_full_install(f"the model in {folder}"):
        return Model(Detector.load(Path(folder)), Stated(copper, scale))
