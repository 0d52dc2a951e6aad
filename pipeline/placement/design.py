"""A pick-and-place file laid on a photo: a named box for each of its parts."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.placement.blobs import grey_blobs
from aoi.pipeline.placement.fitting import DesignFit, PointMatcher, fit_homography, mapped
from aoi.pipeline.placement.packages import body_size, class_of
from aoi.pipeline.placement.reading import PlacedPart, read_placement
from aoi.pipeline.system.errors import InputError

# Set on the OrangeCrab's photos and on FICS-PCB's train designs, where no wrong fit reached 10.
_LEAST_EVIDENCE, _EVIDENCE_PER_PART, _AMPLE_PER_PART = 15, 0.5, 1.0
_RIVAL, _ELSEWHERE = 0.75, 2.0  # share of the best fit's evidence, and mm from it
_POINT_ERROR, _MOST_TILT = 0.2, 1.45  # mm; and a circle's longest diameter over its shortest
_SOLDER = 0.12  # mm around a body
_UNKNOWN_SIDES = 1.0, 12.0  # mm: the bounds for a part whose package tells no size
_OFF_CENTRE, _OTHER_AREA = 0.3, 3.0  # share of its size, and times: for a box to be a part's own
_POINT = re.compile(r"([^\s=;,]+)\s*=\s*(\d+(?:\.\d+)?)\s*,\s*(\d+(?:\.\d+)?)")
_ADVICE = (
    'give the pixels of three parts far apart, as in --points "R1=210,95 C7=1800,140 U2=950,1200"'
)
UNKNOWN_CLASS = "part"


@dataclass(frozen=True)
class LocatedPart:
    """A part of the design in a photo. `seen` is the number of the given box that shows it."""

    detection: Detection  # with the class that its designator stands for
    is_fitted: bool
    seen: int | None


class _Side:
    """The parts of one side as a photo shows them, with y downwards and x mirrored or not."""

    def __init__(self, parts: Sequence[PlacedPart], is_mirrored: bool) -> None:
        self.parts, hand = parts, -1 if is_mirrored else 1
        self.places = np.array([complex(hand * part.x, -part.y) for part in parts])
        self.turns = np.exp(-1j * hand * np.radians([part.angle for part in parts]))
        self.sizes = np.array([body_size(part.package) or (np.nan,) * 2 for part in parts])
        self.fitted = np.flatnonzero([part.is_fitted for part in parts])

    def matcher(self, boxes: np.ndarray) -> PointMatcher:
        return PointMatcher(self.places[self.fitted], self.sizes[self.fitted].max(1), boxes)

    def needs(self, per_part: float) -> float:
        return max(_LEAST_EVIDENCE, per_part * len(self.fitted))

    def boxes(self, homography: np.ndarray) -> np.ndarray:
        """Upright, around each body. One of unknown size fills the room between its neighbours."""
        sizes = self.sizes + 2 * _SOLDER
        widths = np.nan_to_num(sizes.min(1), nan=_UNKNOWN_SIDES[0])
        for number in np.flatnonzero(np.isnan(sizes[:, 0])):
            offsets = (self.places - self.places[number]) / self.turns[number]
            room = 2 * np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) - widths
            room[number] = np.inf
            sizes[number] = np.clip(0.85 * room.min(), *_UNKNOWN_SIDES)
        corners = sizes @ np.array([[1, 1, -1, -1], [1j, -1j, 1j, -1j]]) / 2
        at = mapped(homography, self.places[:, None] + corners * self.turns[:, None])
        return np.column_stack([at.real.min(1), at.imag.min(1), at.real.max(1), at.imag.max(1)])


class PlacementFile:
    """A pick-and-place file. `points` is the user's hint, as in "R1=210,95 C7=1800,140 U2=9,70".

    Raises InputError if either is malformed.
    """

    def __init__(self, path: str | os.PathLike[str], points: str | None = None) -> None:
        self._name, parts = os.path.basename(path), read_placement(path)
        self._sides = []
        for side in dict.fromkeys(part.side for part in parts):
            own = [part for part in parts if part.side == side]
            # The bottom is seen mirrored, unless the file has negated its x already.
            hands = (False,) if side == "top" else (True, False)
            self._sides += [_Side(own, is_mirrored) for is_mirrored in hands]
        self._pinned = None if points is None else self._pin(points)

    def locate(
        self, photo: np.ndarray, boxes: np.ndarray | None = None, classes: Sequence[str] = ()
    ) -> list[LocatedPart]:
        """The parts of the side that a BGR photo shows. Raises InputError if neither side fits.

        `boxes` (n, 4) are the parts that a model or a person has found in it, if any.
        """
        boxes = np.empty((0, 4)) if boxes is None else boxes
        most = max(len(side.fitted) for side in self._sides)
        things = (each for each in chain([boxes], grey_blobs(photo, most)) if len(each) > 2)
        side, homography = self._refined(things) if self._pinned else self._searched(things)
        drawn = side.boxes(homography)
        seen = _pair(drawn, boxes, np.isnan(side.sizes[:, 0]))
        frame = np.tile(photo.shape[1::-1], 2)
        located = []
        for number, part in enumerate(side.parts):
            box = boxes[seen[number]] if number in seen else drawn[number].clip(0, frame).round()
            label = class_of(part, classes) or UNKNOWN_CLASS
            found = Detection(
                label,
                0,
                tuple(box.tolist()),
                name=part.name,
                value=part.value,
                package=part.package,
            )
            located.append(LocatedPart(found, part.is_fitted, seen.get(number)))
        return located

    def _searched(self, things: Iterator[np.ndarray]) -> tuple[_Side, np.ndarray]:
        fits: list[tuple[DesignFit, _Side]] = []
        for boxes in things:
            for side in (each for each in self._sides if len(each.fitted) > 2):
                least = side.needs(_EVIDENCE_PER_PART)
                fits += [
                    (fit, side) for fit in side.matcher(boxes).search() if fit.evidence > least
                ]
            if any(fit.evidence > side.needs(_AMPLE_PER_PART) for fit, side in fits):
                break
        if not fits:
            raise InputError(f"does not fit {self._name}; if it is that design, {_ADVICE}")
        best, side = max(fits, key=lambda each: each[0].evidence)
        at = mapped(best.homography, side.places)
        mm = np.abs(mapped(best.homography, side.places + 1) - at)
        for fit, other in fits:
            if fit.evidence > _RIVAL * best.evidence and (
                other is not side
                or np.median(np.abs(mapped(fit.homography, side.places) - at) / mm) > _ELSEWHERE
            ):
                raise InputError(f"fits {self._name} in more than one way; {_ADVICE}")
        return side, best.homography

    def _refined(self, things: Iterator[np.ndarray]) -> tuple[_Side, np.ndarray]:
        """The user's points, and the things in the photo if they bear them out."""
        assert self._pinned
        side, homography, parts, targets = self._pinned
        best = DesignFit(homography, side.needs(_EVIDENCE_PER_PART))
        for boxes in things:
            fit = PointMatcher(side.places, side.sizes.max(1), boxes).grow(parts, targets)
            best = max(best, fit, key=lambda each: each.evidence)
        return side, best.homography

    def _pin(self, text: str) -> tuple[_Side, np.ndarray, np.ndarray, np.ndarray]:
        """The side and the homography that the points give, with their parts and pixels."""
        points = {name.upper(): complex(float(x), float(y)) for name, x, y in _POINT.findall(text)}
        if len(points) < 3 or _POINT.sub("", text).strip(" ;,"):
            raise InputError(f"--points {text!r} is not understood; {_ADVICE}")
        targets, has_them = np.array(list(points.values())), False
        for side in self._sides:
            numbers = {part.name.upper(): number for number, part in enumerate(side.parts)}
            if not points.keys() <= numbers.keys():
                continue
            parts, has_them = np.array([numbers[name] for name in points]), True
            places = side.places[parts] - side.places[parts].mean()
            spans = np.linalg.svd([places.real, places.imag], compute_uv=False)
            if spans[1] < 0.1 * spans[0] + 1e-6:
                raise InputError(f"--points: {', '.join(points)} lie nearly in a line; take others")
            errors = np.full(len(parts), _POINT_ERROR)
            homography = fit_homography(side.places, parts, targets, errors)[0]
            centre, right, below = mapped(
                homography, side.places[parts].mean() + np.array([0, 1, 1j])
            )
            along, across = (
                (right - centre) - 1j * (below - centre),
                (right - centre) + 1j * (below - centre),
            )
            misses = np.abs(mapped(homography, side.places[parts]) - targets)
            is_flat = abs(across) < abs(along) * (_MOST_TILT - 1) / (_MOST_TILT + 1)
            if is_flat and misses.max() < _ELSEWHERE * abs(along) / 2:
                return side, homography, parts, targets
        problem = "do not lie as" if has_them else "are not all on one side"
        raise InputError(f"--points: {', '.join(points)} {problem} in {self._name}")


def _pair(drawn: np.ndarray, boxes: np.ndarray, has_no_size: np.ndarray) -> dict[int, int]:
    """For the design's boxes `drawn`, the one of `boxes` that shows the same part, if one does."""
    ours, theirs = geometry.overlapping(drawn, boxes)
    mine, other = drawn[ours], boxes[theirs]
    offsets = np.abs(geometry.centres(mine) - geometry.centres(other))
    offsets = (offsets / np.maximum(geometry.sizes(mine), geometry.sizes(other))).max(1)
    unlike = np.abs(np.log(geometry.areas(mine) / geometry.areas(other)))
    fits = (offsets < _OFF_CENTRE) & (unlike < np.log(_OTHER_AREA) * (1 + has_no_size[ours]))
    pairs: dict[int, int] = {}
    taken = set()
    for nth in np.flatnonzero(fits)[np.argsort(-geometry.iou(mine, other)[fits], kind="stable")]:
        if ours[nth] not in pairs and theirs[nth] not in taken:
            pairs[int(ours[nth])] = int(theirs[nth])
            taken.add(theirs[nth])
    return pairs


def placement_from(path: str | os.PathLike[str] | None, points: str | None) -> PlacementFile | None:
    """Read the options `placement` and `points`. Raises InputError if either is wrong."""
    if path is None and points is not None:
        raise InputError("--points needs --placement")
    return None if path is None else PlacementFile(path, points)
