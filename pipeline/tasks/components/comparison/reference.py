"""Makes the good board that photos are compared with, from its photos, labels and placement."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import ImageSource, read_colour
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.placement.design import PlacementFile
from aoi.pipeline.placement.naming import boxes_of, named_after
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.components.comparison.good_board import GoodBoard
from aoi.pipeline.tasks.components.comparison.known_parts import known_parts
from aoi.pipeline.tasks.components.image_quality import quality_problem

FindParts = Callable[[np.ndarray], Sequence[Detection]]  # all that a model sees in a BGR photo
_LEAST_GUESS = 0.05  # score; set by hand
_NARROWEST = 3  # px


@dataclass(frozen=True)
class Reference:
    """`parts_from` is a label file's name, `dataset` or `model`."""

    board: GoodBoard
    photo: ImageSource  # the one that gives the parts
    found: Sequence[Detection]  # what the model sees in it
    parts_from: str


def read_reference(
    photos: Sequence[ImageSource],
    manifest: ModelManifest,
    find: FindParts,
    placement: PlacementFile | None,
) -> Reference:
    """The first of `photos` that has labels gives the parts, or else the model finds them.

    Raises InputError, which names the photo that is at fault.
    """
    first, known = 0, None
    for number, source in enumerate(photos):
        with _blaming(source):
            if not isinstance(source, np.ndarray) and (
                known := known_parts(Path(source), manifest)
            ):
                first = number
                break
    with _blaming(photos[first]):
        photo = read_colour(photos[first])
        found = [each for each in find(photo) if each.score >= _LEAST_GUESS]
        parts = [each for each in found if each.score >= manifest.threshold]
        guesses = found[len(parts) :]
        if known:
            parts, guesses = [Detection(box.label, 1, box.xyxy) for box in known.boxes], found
        parts = [part for part in parts if geometry.sizes(np.array(part.box)).min() >= _NARROWEST]
        if not parts:
            raise InputError("shows no part that the model knows; label it")
        if problem := quality_problem(photo, len(parts), manifest.settings | {"fewest_parts": 1}):
            raise InputError(problem)
        if placement:
            parts, guesses = _with_names(placement, photo, parts, guesses, bool(known))
        board = GoodBoard(photo, parts, guesses)
    for source in (*photos[:first], *photos[first + 1 :]):
        with _blaming(source):
            board.add(read_colour(source))
    return Reference(board, photos[first], found, known.source if known else "model")


def _with_names(
    placement: PlacementFile,
    photo: np.ndarray,
    parts: list[Detection],
    guesses: list[Detection],
    are_labels: bool,
) -> tuple[list[Detection], list[Detection]]:
    """Name the parts, and add the fitted ones that the model has missed.

    The design's other places become guesses. So do all that a person has left unlabelled.
    """
    named = list(parts)
    empty: list[Detection] = []
    for located in placement.locate(photo, boxes_of(parts)):
        if located.seen is not None:
            named[located.seen] = named_after(parts[located.seen], located.detection)
        elif geometry.sizes(np.array(located.detection.box)).min() >= _NARROWEST:
            (named if located.is_fitted and not are_labels else empty).append(located.detection)
    return named, [*empty, *guesses]


@contextmanager
def _blaming(source: ImageSource) -> Iterator[None]:
    name = "" if isinstance(source, np.ndarray) else f" {source}"
    try:
        yield
    except InputError as error:
        raise InputError(f"the good board{name} {error}") from None
    except OSError as error:
        raise InputError(f"the good board{name} cannot be read: {error.strerror}") from None
