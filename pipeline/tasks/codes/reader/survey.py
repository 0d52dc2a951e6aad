"""Finds the codes in good frames of an unknown line, by trying until the reader can read them.

Nothing is assumed of their tone, size, place or angle. It is slow, and inspection does not use it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.locator.lettering import Lettering, possible_letterings
from aoi.pipeline.tasks.codes.locator.pose import StrokeMap
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs, find_glyphs, shipped_network
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, HEIGHT, PITCH

# Set by hand. Lengths are in px of the reader's window unless said otherwise.
_FRAMES_SEARCHED = 3  # in every tone and at every scale
_GAINS = 1, 3  # the second is for dim print on a dark container
_UNCLIPPED = 0.95  # share of the pixels, for that gain to be tried
_SCALES = (1.45, 1.45), (1.05, 1.05), (0.72, 0.72), (1.7, 1.05)  # times the frame's shrinking
_PLACES = 5  # in a frame; the next containers may show, and a rim is dense with strokes too
_RIVAL_DENSITY = 0.5  # of the densest place's, for another to be tried
_LEAST_DENSITY = 2.0  # of 255
_SEED = 80, 80  # px of the shrunk frame, within which strokes are counted
_ANGLES = np.radians(np.arange(-90, 90, 3))
_PROBE, _WIDEST = np.array([112, 56]), np.array([560, 208])
_CONVINCING = 8  # characters in one probe, at which the search ends early
_LEGIBLE_CODE = 0.75  # share of a code's characters
_FEWEST_CHARACTERS = 4
_NEIGHBOURS = np.array([5.5 * PITCH, 2.1 * HEIGHT])  # the widest gaps within one code
_STROKE_HEIGHT = 32  # px of a character, for which the stroke filters are sized
# Ribs, edges and scratches pass for these, so they do not show that there is text.
_IS_TELLING = np.array([c.isalnum() and c not in "1IilLjJtT" for c in ALPHABET] + [False])


@dataclass(frozen=True)
class Sighting:
    """One code in one frame: the `rows` of `glyphs` that belong to it, and their outline."""

    glyphs: Glyphs
    rows: list[list[int]]
    code: Code

    @property
    def count(self) -> int:
        """How many of its characters are plain."""
        return sum(int(self.glyphs.is_plain[row].sum()) for row in self.rows)

    @property
    def is_legible(self) -> bool:
        """Whether most of its characters are plain."""
        return self.count >= _LEGIBLE_CODE * sum(map(len, self.rows))

    @property
    def best_scale(self) -> np.ndarray:
        """The scale at which its characters would have the size that the network knows best."""
        gaps = np.concatenate([np.diff(self.glyphs.centres[row, 0]) for row in self.rows])
        usual = gaps[gaps < 1.35 * np.median(gaps)].mean()  # without the spaces
        height = np.median(self.glyphs.heights[np.concatenate(self.rows)])
        return self.glyphs.scale * (usual / PITCH, height)


def survey(
    frames: Sequence[np.ndarray], ink: str
) -> tuple[Lettering, list[Sighting | None]] | None:
    """The tone of the print, and each frame's code at the trigger position. None if unreadable."""
    few = frames[:: -(-len(frames) // _FRAMES_SEARCHED)]
    found = [each for frame in few if (each := _search(frame, ink))]
    if not found:
        return None
    lettering, best = max(found, key=lambda each: each[1].count)
    scale = np.median(
        [
            s.best_scale
            for own, s in found
            if own.light == lettering.light and 2 * s.count > best.count
        ],
        0,
    )
    lettering = replace(lettering, shrink=max(round(scale[1] * HEIGHT / _STROKE_HEIGHT), 1))
    rivals = [list(_sightings(frame, lettering, scale, best.code.size)) for frame in frames]
    return lettering, _at_trigger(rivals, np.array(frames[0].shape[::-1]))


def _search(frame: np.ndarray, ink: str) -> tuple[Lettering, Sighting] | None:
    """Probe the densest places of each tone and scale, and follow up the most legible probe."""
    tried = (
        replace(each, gain=g) for g in _GAINS for each in possible_letterings(frame.shape, ink)
    )
    best: tuple[float, Lettering, Glyphs] | None = None
    for lettering in tried:
        grey = lettering.prepared(frame)
        for (centre, angle), scale in product(_seeds(frame, lettering), _SCALES):
            if lettering.gain > 1 and not _is_dim(frame, centre, lettering):
                continue
            glyphs = _probe(grey, centre, angle, lettering.shrink * np.array(scale))
            if best is None or _legibility(glyphs) > best[0]:
                best = _legibility(glyphs), lettering, glyphs
        if best and best[0] >= _CONVINCING:
            break
    if best is None:
        return None
    _, lettering, glyphs = best
    grey = lettering.prepared(frame)
    sighting = _sighting(glyphs)
    for size in _PROBE, _WIDEST, _WIDEST:
        if sighting:
            sighting = _look_again(grey, sighting, sighting.best_scale, size * sighting.best_scale)
    return (lettering, sighting) if sighting else None


def _is_dim(frame: np.ndarray, centre: np.ndarray, lettering: Lettering) -> bool:
    """Whether the place can take the lettering's gain without being clipped."""
    patch = cv2.getRectSubPix(frame, np.multiply(_SEED, lettering.shrink), centre.tolist())
    return bool(np.quantile(patch, _UNCLIPPED) * lettering.gain < 255)


def _seeds(
    frame: np.ndarray, lettering: Lettering, window: tuple[float, float] = _SEED
) -> Iterator[tuple[np.ndarray, float]]:
    """The centre and the angle of each place that is dense with strokes."""
    strokes, least = StrokeMap(lettering.normalised(frame)), _LEAST_DENSITY
    for centre, density in islice(strokes.places(window), _PLACES):
        if density < least:
            break
        least = max(least, _RIVAL_DENSITY * density)
        yield centre * lettering.shrink, strokes.angle_at(centre, 0.9 * window[0], _ANGLES)


def _probe(grey: np.ndarray, centre: np.ndarray, angle: float, scale: np.ndarray) -> Glyphs:
    """The most legible of a small window's quarter turns. Columns can pass for rows."""
    best: list[Glyphs] = []
    for turn in 0, np.pi, np.pi / 2, -np.pi / 2:
        pose = Code(centre, _PROBE * scale, angle + turn)
        best.append(find_glyphs(shipped_network(), grey, pose, scale))
        if len(best) == 2 and max(map(_legibility, best)) >= _CONVINCING:
            break
    return max(best, key=_legibility)


def _legibility(glyphs: Glyphs) -> float:
    """About how many telling characters there are, less those that are no characters."""
    telling = glyphs.classes[:, _IS_TELLING].max(1, initial=0) * glyphs.sound
    return float(glyphs.presence @ (telling - glyphs.classes[:, -1]))


def _sightings(
    frame: np.ndarray, lettering: Lettering, scale: np.ndarray, size: np.ndarray
) -> Iterator[Sighting]:
    """Each legible code in a frame, once its tone, scale and `size` in px are roughly known."""
    room = 1.5 * size + 4 * scale * (PITCH, HEIGHT)
    extent = max(size.mean() / lettering.shrink, _SEED[0])
    grey, seen = lettering.prepared(frame), list[Code]()
    for centre, angle in _seeds(frame, lettering, (extent, extent)):
        if any((np.abs((centre - c.centre) @ c.axes.T) < 0.6 * c.size).all() for c in seen):
            continue
        sighting = _sighting(_probe(grey, centre, angle, scale))
        sighting = sighting and _look_again(grey, sighting, scale, room)
        if sighting and not sighting.is_legible:  # a weak probe can take it for upside down
            over = replace(sighting, code=replace(sighting.code, angle=sighting.code.angle + np.pi))
            other = _look_again(grey, over, scale, room)
            sighting = other if other and other.count > sighting.count else sighting
        if sighting:  # once more, centred on the whole code
            margin = 4 * PITCH, 2 * HEIGHT
            sighting = _look_again(grey, sighting, scale, sighting.code.size + scale * margin)
        if sighting and sighting.count >= _FEWEST_CHARACTERS:
            seen.append(sighting.code)
            yield sighting


def _look_again(
    grey: np.ndarray, earlier: Sighting, scale: np.ndarray, size: np.ndarray
) -> Sighting | None:
    return _sighting(find_glyphs(shipped_network(), grey, replace(earlier.code, size=size), scale))


def _sighting(glyphs: Glyphs) -> Sighting | None:
    """The plain characters that hang together with the middle one, and whatever lies among them."""
    rows = [row for row in glyphs.rows if glyphs.is_plain[row].sum() >= max(len(row) / 2, 2)]
    plain = np.array([index for row in rows for index in row if glyphs.is_plain[index]], int)
    if not len(plain):
        return None
    centres = glyphs.centres[plain]
    near = (np.abs(centres[:, None] - centres) < _NEIGHBOURS).all(2)
    joined = near[np.square(centres).sum(1).argmin()]
    while (grown := near[joined].any(0)).sum() > joined.sum():
        joined = grown
    kept = []
    for row in rows:
        if len(own := np.flatnonzero(np.isin(row, plain[joined]))) >= 2:
            x = glyphs.centres[row, 0]  # a doubtful character at either end is one too
            among = (x > x[own[0]] - 1.4 * PITCH) & (x < x[own[-1]] + 1.4 * PITCH)
            kept.append(np.array(row)[among].tolist())
    return Sighting(glyphs, kept, glyphs.outline(kept)) if kept else None


def _at_trigger(rivals: Sequence[list[Sighting]], frame: np.ndarray) -> list[Sighting | None]:
    """For each frame, its code nearest to the place where frames most often have a whole one.

    Of two such places, that nearer to the frame's middle is taken.
    """
    every = [sighting for own in rivals for sighting in own]
    if not every:
        return [None] * len(rivals)
    length = max(sighting.code.size[0] for sighting in every)

    def nearest(home: np.ndarray) -> list[Sighting | None]:
        def distance(sighting: Sighting) -> float:
            return float(np.linalg.norm(sighting.code.centre - home))

        # A frame's only code counts even if it is far away, unless others show where it belongs.
        reach = length if len(every) > len(rivals) else np.inf
        near = ([each for each in own if distance(each) < reach] for own in rivals)
        return [min(own, key=distance, default=None) for own in near]

    def merit(home: np.ndarray) -> float:
        characters = sum(sighting.count for sighting in nearest(home) if sighting)
        return characters * (1 - 0.2 * float(np.abs(home / frame - 0.5).max()))

    return nearest(max((sighting.code.centre for sighting in every), key=merit))
