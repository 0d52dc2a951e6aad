"""A model as a line runs it: with the line's templates, and its expected text."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from aoi.pipeline.catalog.cad_package import is_cad, read_package
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, is_stray
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.inference.inspector import Request, Templates, load_inspector
from aoi.pipeline.inference.result import Result
from aoi.pipeline.station.frames import Frame, printable
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.windows import PreparedImage


@dataclass(frozen=True)
class Product:
    """What is the same for all of a camera's frames. `options` go to `load_inspector`."""

    templates: Sequence[str] = ()
    expect: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def template(self) -> Templates | None:
        """The templates as a `Request` takes them."""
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


class LineModel:
    """The model in `folder`. Raises InputError if it could not inspect this product."""

    def __init__(self, folder: Path, product: Product) -> None:
        self._inspector = inspector = load_inspector(folder, **product.options)
        self.product, self.expect, manifest = product, product.expect, inspector.manifest
        self.name, self.task, self.threshold = (
            inspector.name,
            manifest.task.name,
            manifest.threshold,
        )
        self.region, self.baseline = manifest.tile.region, DriftBaseline.of_model(manifest)
        self.can_pass = inspector.could_pass(Request("each image", product.template))
        self.heat_map: Callable[[Path], np.ndarray] | None = None  # draws an RGB picture
        if inspector.draws_heat_maps:
            self.heat_map = inspector.heat_map
        templates = [path for path in product.templates if path]
        inspector.check(Request("each image", templates or None, product.expect))
        for template in filter(os.path.isfile, templates):
            _check_readable(Path(template))

    def check_expect(self, expect: str | None) -> None:
        """Raise InputError if the model cannot check this expected text."""
        self._inspector.check_expected(Request("each image", expect=expect))

    def inspect(self, path: os.PathLike[str], frame: Frame) -> Result:
        """The result for `frame`, whose bytes are at `path`. It may raise any error."""
        template = frame.template or self.product.template
        expect = self.product.expect if frame.expect is None else frame.expect
        request = Request(path, template, expect, frame.taken, frame.name or "image")
        result = self._inspector.inspect(request)
        return _named(replace(result, template=str(frame.template or "") or result.template), frame)

    def refuse(self, frame: Frame, reason: str) -> Result:
        """The verdict `error` for `frame`."""
        return _named(self._inspector.refuse(reason), frame)

    def template_of(self, result: Result) -> Path | None:
        """The template against which a frame got its `result`, if there was one."""
        given = self.product.template
        if result.template:
            return Path(result.template)
        return Path(given) if isinstance(given, str) and not os.path.isdir(given) else None

    def register(self, image: Path, template: Path) -> PreparedImage:
        """`image` with its template's picture, and the warp between them. Raises InputError."""
        return self._inspector.prepare(Request(image, template))

    def check_size(self, image: Path, template: Path | None) -> None:
        """Raise InputError if `image` is too large to be worth decoding."""
        self._inspector.manifest.task.preparation.check_size(image, template)


def _named(result: Result, frame: Frame) -> Result:
    name, reason = (text and printable(text) for text in (frame.name, result.reason))
    return replace(result, image=name, reason=reason)


def _check_readable(template: Path) -> None:
    try:
        read_package(template) if is_cad(template) else read_raster(template)
    except InputError as error:
        raise InputError(f"the template {template} {error}") from None
