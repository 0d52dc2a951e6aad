"""Loads a model folder, and inspects images with it."""

import os
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np

from aoi.api.install import needing_full_install
from aoi.pipeline.images.raster import ImageSource
from aoi.pipeline.inference.inspector import (
    Inspector,
    Request,
    Templates,
    check_source,
    load_inspector,
)
from aoi.pipeline.inference.result import Result


class Model:
    """A trained model in memory. Get one from `load_model`. Threads may share it."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._manifest = inspector, inspector.manifest

    @property
    def name(self) -> str:
        """The dataset's name and a hash of the model, such as "line-3@5f0c2a9e41b7"."""
        return self._inspector.name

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
        check_source(image)
        return self._inspector.templates_for(Request(image, template))

    def check_expect(self, expect: str | None) -> None:
        """Raise InputError if `inspect` would refuse this expected text."""
        self._inspector.check_expected(Request("", expect=expect))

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
        one fits. For components they are all good boards of one design, which show what may vary.

        `expect` is the text that a printed code must have, with `|` between its lines. `time` is
        when the image was taken, for an expected text that holds a date.

        `name` stands for the image's path in the result, and in the search for its template. Give
        it for an array, or for a temporary copy of a file.
        """
        return self._inspector.inspect(Request(image, template, expect, time, name))

    def heat_map(self, image: ImageSource) -> np.ndarray:
        """An RGB picture of the part as it lies in the image, its heat map and the golden picture.

        Raises InputError if the image cannot be read, or the model is not one of anomalies.
        """
        return self._inspector.heat_map(image)

    @property
    def draws_heat_maps(self) -> bool:
        """Whether `heat_map` works with this model."""
        return self._inspector.draws_heat_maps

    def describe(self, result: Result) -> str:
        """A result of this model in words, as `aoi inspect` prints it."""
        return self._inspector.describe(result)


def load_model(
    folder: str | os.PathLike[str],
    *,
    copper: Literal["auto", "dark", "bright"] | None = None,
    scale: Literal["auto"] | float | None = None,
    placement: str | os.PathLike[str] | None = None,
    points: str | None = None,
) -> Model:
    """Load a model folder, such as models/line-3. Raises InputError if it is missing or damaged.

    For bare boards, `copper` states its tone in the templates, and `scale` how many times larger
    the images are than what the model learnt. "auto" works either out from each template. Without
    them, an image is treated as those of the model's dataset were.

    For assembled boards, `placement` is a pick-and-place file, after whose parts the calls are
    named. If it does not fit by itself, `points` gives the pixels of three parts, as in
    "R1=210,95 C7=1800,140 U2=950,1200".
    """
    with needing_full_install(f"the model in {folder}"):
        options = {"copper": copper, "scale": scale, "placement": placement, "points": points}
        return Model(load_inspector(Path(folder), **options))
