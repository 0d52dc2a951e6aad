"""A model as a line runs it: with the line's templates, and its expected text."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aoi.api.install import needing_full_install
from aoi.api.model import Model, Result, Templates
from aoi.pipeline import files
from aoi.pipeline.boxes import Box
from aoi.pipeline.cad.package import is_cad, read_package
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, is_stray
from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.baseline import Baseline
from aoi.pipeline.inference.detector import Detector
from aoi.pipeline.inference.inspecting import NOTHING_STATED, Stated
from aoi.pipeline.inline.frames import Frame, printable
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.scans.raster import read_raster
from aoi.pipeline.scans.warp import Warp


@dataclass(frozen=True)
class Product:
    """What the command line says of every frame."""

    templates: Sequence[str] = ()
    expect: str | None = None
    stated: Stated = NOTHING_STATED

    @property
    def golden(self) -> Templates | None:
        """The templates as `Model.inspect` takes them."""
        given = [template for template in self.templates if template]
        return given[0] if len(given) == 1 else given or None

    def template_named(self, name: str) -> Path:
        """The one of the line's templates that has this name, with or without its extension.

        The name is only compared with what the folders hold, and is never made into a path.
        """
        known = {path: {path.name, path.stem} for path in map(Path, self.templates)}
        for folder in [path for path in known if path.is_dir()]:
            listed = [Path(file) for file in files.walk(folder) if not is_stray(file)]
            for path in {each for file in listed for each in (file, *file.parents[:-1])}:
                known[folder / path] = {path.name, path.stem, path.as_posix()}
        named = [path for path, names in known.items() if name in names]
        found = [
            path for path in named if path.name.lower().endswith(IMAGE_SUFFIXES) or is_cad(path)
        ]
        if len(found) != 1:
            raise InputError(
                f"{len(found) or 'none'} of the line's templates have the name {name!r}"
            )
        return found[0]


class ModelOnLine:
    """The model in `folder`. Raises InputError if it could not inspect this product."""

    def __init__(self, folder: Path, product: Product) -> None:
        with needing_full_install(f"the model in {folder}"):
            detector = Detector.load(folder)
            self._model = model = Model(detector, product.stated)
        self.name, self.task, self.threshold = model.name, model.task, model.threshold
        self.region, self.baseline = model.region, Baseline.of_model(detector.manifest)
        self.heat_map: Callable[[Path], np.ndarray] | None = None
        if model.draws_heat_maps:
            self.heat_map = model.heat_map
        self._product, self._manifest, self._rule = product, detector.manifest, detector.rule
        model.check_expect(product.expect)
        if product.golden is None:
            model.template_for("each image")
        else:
            model.template_for(np.empty(0), [path for path in product.templates if path])
            for template in filter(os.path.isfile, product.templates):
                _check_readable(Path(template))

    @property
    def can_pass(self) -> bool:
        """False if it only counts what it finds: then no call fails an image."""
        return self._rule.decide([Box("", 0, 0, 1, 1).scored(1)], [])[0] == "fail"

    def check_expect(self, expect: str | None) -> None:
        """Raise InputError if the model cannot check this expected text."""
        self._model.check_expect(expect)

    def inspect(self, path: os.PathLike[str], frame: Frame) -> JsonObject:
        """The JSON line for `frame`, whose bytes are at `path`."""
        result = self._model.inspect(
            path,
            frame.template or self._product.golden,
            expect=self._product.expect if frame.expect is None else frame.expect,
            time=frame.taken,
            name=frame.name or "image",
        )
        return self._line(
            replace(result, template=str(frame.template or "") or result.template), frame
        )

    def refuse(self, frame: Frame, reason: str) -> JsonObject:
        """The JSON line that gives `frame` the verdict `error`."""
        result = Result(None, "error", None, model=self.name, threshold=self.threshold)
        return self._line(replace(result, reason=reason), frame)

    def template_of(self, frame: Frame, line: JsonObject) -> Path | None:
        """The template against which `frame` got its `line`, if there was one."""
        chosen = line.get("template") or self._product.golden
        is_one = "template" in line or (isinstance(chosen, str) and not os.path.isdir(chosen))
        return Path(str(chosen)) if is_one else None

    def register(self, image: Path, template: Path) -> Warp:
        """The map onto `image` from its template at the working scale. Raises InputError."""
        return self._manifest.task.preparation.prepare(image, template, self._manifest.tile).warp

    def _line(self, result: Result, frame: Frame) -> JsonObject:
        name, reason = (text and printable(text) for text in (frame.name, result.reason))
        return replace(result, image=name, reason=reason).to_dict()


def _check_readable(template: Path) -> None:
    try:
        read_package(template) if is_cad(template) else read_raster(template)
    except InputError as error:
        raise InputError(f"the template {template} {error}") from None
