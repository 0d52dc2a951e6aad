"""A board is judged part by part against a good one. With none, its parts are only counted."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import cast

import numpy as np
from cachetools import LRUCache

from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, is_stray
from aoi.pipeline.catalog.placement_files import placement_beside
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import ImageSource, read_colour
from aoi.pipeline.inference.inspector import Inspector, Request
from aoi.pipeline.inference.result import Detection, Result
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.placement.design import placement_from
from aoi.pipeline.placement.naming import boxes_of
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.tasks.components.comparison.calls import fault_calls
from aoi.pipeline.tasks.components.comparison.known_parts import label_files
from aoi.pipeline.tasks.components.comparison.reference import Reference, read_reference
from aoi.pipeline.tasks.components.image_quality import quality_problem
from aoi.pipeline.tasks.components.inventory import against_design
from aoi.pipeline.tasks.components.params import FAULTS
from aoi.pipeline.tiles.windows import PreparedImage

MOST_GOOD_BOARDS = 50
_KEPT_REFERENCES = 4


class PartInspector(Inspector):
    """`placement` and `points` are those of `PlacementFile`."""

    options = "placement", "points"

    def __init__(
        self,
        manifest: ModelManifest,
        runner: Runner,
        placement: str | os.PathLike[str] | None = None,
        points: str | None = None,
    ) -> None:
        super().__init__(manifest, runner)
        self._placement = placement_from(placement, points)
        # A good board that cannot be used is remembered too, by the reason.
        self._references: LRUCache[str, Reference | str] = LRUCache(_KEPT_REFERENCES)
        self._lock = threading.Lock()

    def could_pass(self, request: Request) -> bool:
        return request.template is not None

    def templates_for(self, request: Request) -> ImageSource | list[Path] | None:
        """The good board, or the photos of several good boards of one design."""
        if (given := request.template) is None or isinstance(given, np.ndarray):
            return given
        paths = list(given) if isinstance(given, list | tuple) else [given]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError("a good board is a path or an array, and several are a list of paths")
        photos = [photo for path in paths for photo in _photos_at(Path(cast(str, path)))]
        if len(photos) > MOST_GOOD_BOARDS:
            raise InputError(
                f"{len(photos):,} good boards are given; the limit is {MOST_GOOD_BOARDS}"
            )
        return photos[0] if len(photos) == 1 else photos

    def _inspect(self, request: Request) -> Result:
        if request.template is None:
            return super()._inspect(request)
        reference = self._reference(request)
        calls, score = fault_calls(
            reference, read_colour(request.image), self._find, self.threshold
        )
        return Result(
            None,
            "fail" if calls else "pass",
            score,
            calls,
            extras={"parts": len(reference.board.parts), "parts_from": reference.parts_from},
            model=self.name,
            threshold=self.threshold,
            predictions=calls,
        )

    def prepare(self, request: Request) -> PreparedImage:
        """With a template, its `warp` is the affine map from the good board that fits best."""
        image = super().prepare(request)
        if request.template is None:
            return image
        reference, (view,) = self._reference(request), image.views
        assert view.planes is not None
        return replace(
            image, warp=reference.board.warp_to(view.planes[0]), template=reference.photo
        )

    def judge(self, image: PreparedImage) -> Result:
        """An inventory, in which each part stands once, under its best class."""
        (view,) = image.views
        assert view.planes is not None
        photo, result = view.planes[0], self._result(self.detect([view]), image)
        parts = _under_best_class(result.detections)
        # By class: how many parts, and the area of their boxes in square pixels.
        totals = {
            name: {"count": 0, "area": 0} for name in self.manifest.classes if name not in FAULTS
        }
        for part, area in zip(parts, geometry.areas(boxes_of(parts)).tolist()):
            total = totals.setdefault(part.label, {"count": 0, "area": 0})
            total["count"] += 1
            total["area"] += round(area)
        problem = quality_problem(photo, len(parts), self.manifest.settings)
        verdict: Verdict = "error" if problem else "counted"
        result = replace(
            result, verdict=verdict, detections=parts, reason=problem, extras={"components": totals}
        )
        if problem or not self._placement:
            return result
        found = _under_best_class(result.predictions)
        named, absent = against_design(self._placement, photo, parts, found, self.manifest.classes)
        extras = {**result.extras, "absent": [part.to_dict() for part in absent]}
        reason = f"{counted(len(absent), 'part')} to check" if absent else None
        return replace(result, detections=named, extras=extras, reason=reason)

    def _find(self, photo: np.ndarray) -> tuple[Detection, ...]:
        """All that the model sees in a BGR photo, the best first."""
        return _under_best_class(self.runner.detect([photo]).ranked(self.manifest.classes))

    def _reference(self, request: Request) -> Reference:
        given = self.templates_for(request)
        photos = cast(list[ImageSource], given if isinstance(given, list) else [given])
        beside = None if isinstance(photos[0], np.ndarray) else placement_beside(Path(photos[0]))
        key = files.hash_values(list(map(_version, photos)), beside and files.stamp(beside))
        with self._lock:
            if key not in self._references:
                try:
                    placement = self._placement or placement_from(beside, None)
                    self._references[key] = read_reference(
                        photos, self.manifest, self._find, placement
                    )
                except InputError as error:
                    self._references[key] = str(error)
            if isinstance(reference := self._references[key], str):
                raise InputError(reference)
        return reference

    def _describe_calls(self, result: Result) -> list[str]:
        if "components" not in result.extras:
            return super()._describe_calls(result)
        absent = [
            Detection(**part | {"label": "seems absent"})
            for part in result.extras.get("absent", ())
        ]
        return [
            f"{name}: {total['count']:,}, covering {total['area']:,} square px"
            for name, total in result.extras["components"].items()
        ] + super()._describe_calls(replace(result, detections=tuple(absent)))


def _under_best_class(found: Sequence[Detection]) -> tuple[Detection, ...]:
    scores = np.array([each.score for each in found])
    return tuple(compress(found, geometry.is_top_class(boxes_of(found), scores)))


def _photos_at(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"the good board {path} does not exist")
    names = [n for n in files.walk(path) if n.lower().endswith(IMAGE_SUFFIXES) and not is_stray(n)]
    if not names:
        raise InputError(f"{path} holds no photo of a good board")
    return [path / name for name in names]


def _version(photo: ImageSource) -> object:
    """What changes when a good board or its labels do."""
    if isinstance(photo, np.ndarray):
        return photo.shape, files.hash_bytes(np.ascontiguousarray(photo).data)
    return [
        (os.path.abspath(each), files.stamp(each))
        for each in (Path(photo), *label_files(Path(photo)))
    ]
