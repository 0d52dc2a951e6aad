"""Finds and reads codes of which nothing is known: not their tone, size, place or angle.

It serves `aoi read`, and the learning of a line's style.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.pose import wrapped
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs, cut_window
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PITCH
from aoi.pipeline.tasks.codes.reader.networks import shipped_networks
from aoi.pipeline.tasks.codes.reader.text_lines import CORE, TextLine, cores, text_map
from aoi.pipeline.tasks.codes.reader.transcription import (
    PlacedLine,
    as_glyphs,
    closed_up,
    transcribe,
)
from aoi.pipeline.tasks.codes.reader.voting import read_once, read_own

# Set by hand.
_SIDES = 500, 320, 800, 200, 1280  # px of the longer side, at which an image is searched in turn
_CONVINCING = 9  # `Seed.merit` at which the search ends early
_MOST_ENLARGED = 1.3
_DETECTED_HEIGHT = 15  # px of a character, at which frames are searched once its size is known
_SEEDS = 3  # lines that are tried at each scale
_FEWEST_CHARACTERS = 3  # by `legibility`
_LEGIBLE_CODE = 0.6  # share of a code's characters
_AROUND = np.array([12 * PITCH, 8 * HEIGHT])  # px of the reader's that a window adds to a code
_NEIGHBOURS = np.array([9 * PITCH, 6 * HEIGHT])  # the widest gaps between the lines of one code
_SAME_SIZE = 2  # the greatest ratio of their heights
_STROKE_HEIGHT = 32  # px of a character, for which the stroke filters are sized
_DIM, _GAIN = 80, 3  # the grey level of a ground that is brightened, and by how much


@dataclass(frozen=True)
class Seed:
    """One line of text, roughly: its rectangle, its tone, and its scale for the reader."""

    pose: Code
    light: bool
    scale: np.ndarray
    merit: float  # its legibility, with letters counting half, since a label has those too


@dataclass(frozen=True)
class Sighting:
    """One code in one frame."""

    lines: list[PlacedLine]
    glyphs: Glyphs

    @cached_property
    def code(self) -> Code:
        """Its outline."""
        return self.glyphs.outline(self.glyphs.rows)

    @cached_property
    def count(self) -> float:
        """About how many of its characters are clear."""
        return sum(line.reading.legibility for line in self.lines)

    @property
    def is_legible(self) -> bool:
        """Whether most of its characters are clear."""
        length = sum(map(len, self.glyphs.rows))
        return self.count >= max(_LEGIBLE_CODE * length, _FEWEST_CHARACTERS)

    @property
    def best_scale(self) -> np.ndarray:
        """The scale at which its characters have the size that the reader knows best."""
        return np.median([line.scale for line in self.lines for _ in line.centres], 0)


def find_code(frame: np.ndarray, ink: str = "auto") -> tuple[Lettering, Sighting] | None:
    """The code with the most legible line in a uint8 grey image, and the tone of its ink."""
    seeds = _seeds(frame, ink)
    if all(seed.merit < _FEWEST_CHARACTERS for seed in seeds):  # the container may be dark
        seeds += _seeds(cv2.convertScaleAbs(frame, alpha=_GAIN), ink)
    seed = max(seeds, key=lambda seed: seed.merit, default=None)
    if seed and seed.merit < _CONVINCING:  # it may be a column of a block of lines
        across = Code(
            seed.pose.centre, seed.pose.size[1] * np.array([12, 1]), seed.pose.angle + np.pi / 2
        )
        steps = np.linspace(-0.3, 0.3, 5)[:, None] * seed.pose.size[0] * seed.pose.axes[0]
        turned = (_seed(frame, replace(across, centre=across.centre + step), ink) for step in steps)
        seed = max(seed, *turned, key=lambda each: each.merit)
    if not seed or seed.merit < 1:
        return None
    is_dim = np.quantile(cut_window(frame, seed.pose, seed.scale), 0.95) < _DIM
    lettering = Lettering(seed.light, gain=_GAIN if is_dim else 1)
    grey = lettering.prepared(frame)
    first = sight(shipped_networks(), grey, seed.pose, seed.scale, 2 * _AROUND)
    second = first and sight(shipped_networks(), grey, first.code, first.best_scale, _AROUND)
    found = max(filter(None, (second, first)), key=lambda each: round(each.count), default=None)
    return (lettering, found) if found else None


def survey(
    frames: Sequence[np.ndarray], ink: str
) -> tuple[Lettering, list[Sighting | None]] | None:
    """The tone of the print, and each frame's code at the trigger position. None if unreadable."""
    found = (find_code(frame, ink) for frame in frames[:3])
    if not (first := next((each for each in found if each and each[1].is_legible), None)):
        return None
    lettering, scale = first[0], first[1].best_scale
    lettering = replace(lettering, shrink=max(round(scale[1] * HEIGHT / _STROKE_HEIGHT), 1))
    rivals = [list(_sightings(lettering.prepared(frame), scale, first[1])) for frame in frames]
    return lettering, _at_trigger(rivals, np.array(frames[0].shape[::-1]))


def _seeds(frame: np.ndarray, ink: str) -> list[Seed]:
    seeds: list[Seed] = []
    for factor in dict.fromkeys(min(side / max(frame.shape), _MOST_ENLARGED) for side in _SIDES):
        for pose in islice(_poses(frame, factor), _SEEDS):
            if not any(_is_alike(pose, seed.pose) for seed in seeds):
                seeds.append(_seed(frame, pose, ink))
        if any(seed.merit > _CONVINCING for seed in seeds):
            break
    return seeds


def _poses(frame: np.ndarray, factor: float) -> Iterator[Code]:
    """The rectangle around each line that the detector finds, the largest first."""
    heat = text_map(shipped_networks(), frame, factor)
    for core in cores(heat):
        points = (core + 0.5) * np.divide(frame.shape, heat.shape)[::-1]
        if len(points) < 16:
            return
        centre, sides, degrees = cv2.minAreaRect(points.astype(np.float32))
        angle = wrapped(2 * np.radians(degrees + 90 * (sides[1] > sides[0]))) / 2
        height = len(points) * frame.size / heat.size / max(sides) / CORE
        yield Code(np.array(centre), np.array([max(sides) + height, height]), angle)


def _is_alike(pose: Code, other: Code) -> bool:
    change = np.r_[(pose.centre - other.centre) @ other.axes.T, pose.size - other.size]
    return bool((np.abs(change) < 0.25 * np.tile(pose.size, 2)).all())


def _seed(frame: np.ndarray, pose: Code, ink: str) -> Seed:
    """Read one line both ways up."""
    scale = np.full(2, pose.size[1] / HEIGHT)
    window = cut_window(frame, replace(pose, size=pose.size + pose.size[1]), scale / 2)
    rows, columns = window.shape
    ends = np.sort([[2 * HEIGHT, rows / 2], [columns - 2 * HEIGHT, rows / 2]], 0)
    line = TextLine.through(ends, 2 * HEIGHT)
    views = {
        (light, turn): np.ascontiguousarray((~window if light else window)[::way, ::way])
        for light in ((False, True) if ink == "auto" else (ink == "light",))
        for turn, way in ((0, 1), (np.pi, -1))
    }
    own = {
        key: read_own(shipped_networks(), view, line, 1.6 * PITCH, 1.7 * HEIGHT)[0]
        for key, view in views.items()
    }
    light, _ = likeliest = max(own, key=lambda key: own[key].legibility)
    if ink == "auto" and own[likeliest].legibility < _FEWEST_CHARACTERS:
        # The recogniser reads either tone. But ink is the rarer one, which skews the detail.
        detail = window.astype(np.float32) - cv2.medianBlur(window, 4 * HEIGHT + 1)
        light = bool((detail[HEIGHT:-HEIGHT] ** 3).mean() > 0)
    best = Seed(pose, light, scale, 0)
    for turn in 0, np.pi:
        theirs = read_once(shipped_networks(), closed_up(views[light, turn]), line)
        reading = max(theirs, own[light, turn], key=lambda each: each.legibility)
        merit = (
            reading.legibility
            * (1 + reading.classes[:, :10].sum() / max(len(reading.along), 1))
            / 2
        )
        if merit > best.merit + (turn > 0):
            # The pitch is measured well, and the detector's height only roughly.
            along = scale[0] * reading.pitch / (2 * PITCH)
            sized = np.array([along, np.clip(scale[1], 0.7 * along, 1.4 * along)])
            best = Seed(replace(pose, angle=pose.angle + turn), light, sized, merit)
    return best


def sight(
    networks: Sessions, grey: np.ndarray, pose: Code, scale: np.ndarray, around: np.ndarray
) -> Sighting | None:
    """The lines that hang together with the one nearest to the middle of `pose`.

    `around` is added to its size, in px of the reader's.
    """
    window = replace(pose, size=pose.size + around * scale)
    if not (lines := transcribe(networks, grey, window, scale)):
        return None
    places = [(line.centres - pose.centre) @ pose.axes.T / scale for line in lines]
    first = int(np.argmin([np.abs(own).sum(1).min() for own in places]))

    def is_neighbour(one: int, other: int) -> bool:
        sizes = sorted(lines[number].scale[1] for number in (first, other))
        near = (np.abs(places[one][:, None] - places[other]) < _NEIGHBOURS).all(2).any()
        return bool(near and sizes[1] < _SAME_SIZE * sizes[0])

    joined = [first]
    for one in joined:
        joined += [n for n in range(len(lines)) if n not in joined and is_neighbour(one, n)]
    lines = [lines[number] for number in sorted(joined)]
    return Sighting(lines, as_glyphs(lines, grey, pose.angle, scale))


def _sightings(grey: np.ndarray, scale: np.ndarray, like: Sighting) -> Iterator[Sighting]:
    """Each legible code in a frame with dark ink, once one `like` it is known."""
    seen: list[Code] = []
    for pose in islice(_poses(grey, _DETECTED_HEIGHT / (HEIGHT * scale[1])), 2 * _SEEDS):
        if any((np.abs((pose.centre - c.centre) @ c.axes.T) < 0.6 * c.size).all() for c in seen):
            continue
        if pose.size[0] < 0.3 * like.code.size[0]:
            continue
        angle = like.code.angle + wrapped(2 * (pose.angle - like.code.angle)) / 2
        tried: list[Sighting] = []
        size = 2 * like.code.size - np.minimum(pose.size, like.code.size)
        for turn in 0, np.pi:
            window = Code(pose.centre, size, angle + turn)
            found = sight(shipped_networks(), grey, window, scale, _AROUND / 2)
            tried += [found] if found else []
            if found and found.count > 0.85 * like.count:
                break
        best = max(tried, key=lambda each: each.count, default=None)
        if best and best.count >= _FEWEST_CHARACTERS:
            seen.append(best.code)
            yield best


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
