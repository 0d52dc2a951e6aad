"""The thorough way to read a window: find its lines, and read each by a vote.

It needs only a rough pose and scale, and takes a hundred times as long as `find_glyphs`.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from aoi.pipeline.images.raster import halve
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.glyphs import (
    DOTS,
    MARGIN,
    Glyphs,
    cut_window,
    find_glyphs,
    outline_of,
)
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, LEAST_DEPTH, PITCH, ink_map
from aoi.pipeline.tasks.codes.reader.networks import READER
from aoi.pipeline.tasks.codes.reader.text_lines import CORE, TextLine, joined, lines_in, text_map
from aoi.pipeline.tasks.codes.reader.voting import LineReading, read_line, read_once, read_own

_FINE = 2  # px of the window to one of the reader's

# Set on the tuning half of the real codes, in `benchmarks/reading.py crops`.
_DETECTOR_VIEWS = (0, 0.7), (1, 0.45)  # dots closed, and the scale of the window
_LEAST_HEIGHT = 0.4 * _FINE * HEIGHT  # px of a line
_SMEAR = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (25, 13))  # joins ink into lines
_FILLED, _TALLEST = 0.95, 1.6 * _FINE * HEIGHT  # the share of a line that it then fills, and px
_DARKEST = 0.997  # quantile
_MOST_LINES = 8  # from each view
_WIDEST_SPACE = 4 * PITCH  # px within a row of our network's
_PIECE = 2  # legible characters that each line costs, so that a whole one beats its pieces
_TWINS, _RIVALS = 0.12, 0.6  # heights within which two lines are the same, or share characters
_CLOSING, _SIGMA = np.ones((3, 3), np.uint8), 1.5  # px, by which dots are joined
_INK, _GROUND, _LEAST_CONTRAST = 0.005, 0.9, 20  # quantiles of the window, and grey levels


@dataclass(frozen=True)
class PlacedLine:
    """A line's `reading`, with the (n, 2) `centres` of its characters in px of the frame."""

    reading: LineReading
    centres: np.ndarray
    scale: np.ndarray  # at which it has the size that the reader knows best

    @property
    def row(self) -> np.ndarray:
        """Which characters are no mere dots."""
        return self.reading.classes[:, DOTS].sum(1) <= 0.5


def closed_up(window: np.ndarray) -> np.ndarray:
    """A window with dark ink at full contrast, and with its dots joined into strokes."""
    low, high = np.quantile(window[::2, ::2], (_INK, _GROUND))
    gain = 230 / max(high - low, _LEAST_CONTRAST)
    stretched = cv2.addWeighted(window, gain, window, 0, 230 - gain * high)
    return cv2.GaussianBlur(cv2.erode(stretched, _CLOSING), (0, 0), _SIGMA)


def transcribe(
    networks: Sessions, grey: np.ndarray, pose: Code, scale: np.ndarray
) -> list[PlacedLine]:
    """The lines in the rectangle `pose` of a uint8 frame with dark ink, from the top.

    The detector runs close lines together, overlooks sparse dots, and cannot follow an arc. So our
    network and the ink itself propose lines too, and the most legible proposals are kept.
    """
    window = cut_window(grey, pose, scale / _FINE)
    images, size = (window, closed_up(window)), np.array(window.shape[::-1])
    # In a wide window a short code is too little ink to set the depth, so the darkest ink does.
    darkest = 255 * float(np.quantile(ink_map(halve(window), 255)[0], _DARKEST))
    glyphs = find_glyphs(networks[READER], grey, pose, scale, max(darkest / 2, LEAST_DEPTH))
    proposed = _rows_as_lines(glyphs, size)
    smeared = cv2.morphologyEx(glyphs.ink, cv2.MORPH_CLOSE, _SMEAR)
    by_ink = lines_in(cv2.resize(smeared, size), _FILLED, _LEAST_HEIGHT)[:_MOST_LINES]
    proposed += [line for line in by_ink if line.is_arc and line.height < _TALLEST]
    for closed, factor in _DETECTOR_VIEWS:
        heat = cv2.resize(text_map(networks, images[closed], factor), size)
        proposed += lines_in(heat, CORE, _LEAST_HEIGHT)[:_MOST_LINES]
    chosen, lines = joined(_most_legible(networks, window, proposed)), []
    for found in sorted(chosen, key=lambda each: _below(chosen[0], each)):
        reading = read_line(networks, images, found)
        points = (found.points(reading.along) - size / 2) * scale / _FINE
        best = scale / _FINE * (reading.pitch / PITCH, reading.height / HEIGHT)
        line = PlacedLine(reading, points @ pose.axes + pose.centre, best)
        if line.row.sum() > 1 and reading.legibility > 1:
            lines.append(line)
    return lines


def _below(longest: TextLine, line: TextLine) -> float:
    return float(np.median(line.core[:, 1] - longest.course(line.core[:, 0])))


def _rows_as_lines(glyphs: Glyphs, size: np.ndarray) -> list[TextLine]:
    pieces = []
    for row in glyphs.rows:
        plain = np.array(row)[glyphs.is_plain[row]]
        gaps = np.diff(glyphs.centres[plain, 0])
        for run in np.split(plain, np.flatnonzero(gaps > _WIDEST_SPACE) + 1):
            if len(run) > 2:
                height = _FINE * HEIGHT * float(np.median(glyphs.heights[run]))
                pieces.append(TextLine.through(_FINE * glyphs.centres[run] + size / 2, height))
    return joined(pieces)[:_MOST_LINES]


def _centred(networks: Sessions, window: np.ndarray, line: TextLine) -> tuple[TextLine, float]:
    """`line` with the course and height of what our network reads in it, and its legibility."""
    pitch = float(_FINE * PITCH)
    for _ in range(2):
        own, below = read_own(networks, window, line, pitch, line.height)
        is_plain = own.classes[:, : DOTS.start].max(1) * own.sound * own.presence > 0.4
        if is_plain.sum() < max(len(is_plain) / 2, 2):
            break
        x, pitch = line.core[:, 0], own.pitch
        shift = np.interp(x, line.points(own.along[is_plain])[:, 0], below[is_plain])
        line = TextLine(np.column_stack([x, line.course(x) + shift, np.full(len(x), own.height)]))
    return line, own.legibility


def _most_legible(
    networks: Sessions, window: np.ndarray, proposed: list[TextLine]
) -> list[TextLine]:
    """Of the `proposed` lines, those that share no characters and are most legible together."""
    lines: list[TextLine] = []
    merits = []
    for each in sorted(proposed, key=lambda each: -len(each.core)):
        line, own = _centred(networks, window, each)
        if not any(_repeats(line, other) for other in lines):
            theirs = read_once(networks, window, line).legibility
            lines.append(line)
            merits.append(max(own, theirs) + max(min(own, theirs), 0) / 2)
    ranked = [int(n) for n in np.argsort(merits)[::-1] if merits[n] > 0.5]
    clash = [[(a.offsets(b) < _RIVALS).sum() > a.height for b in lines] for a in lines]

    def completed(first: int) -> list[int]:
        chosen = [first]
        for n in ranked:
            chosen += [n] * (n != first and not any(clash[n][other] for other in chosen))
        return chosen

    best = max(
        map(completed, ranked),
        key=lambda each: sum(max(merits[n] - _PIECE, 0) for n in each),
        default=[],
    )
    return [lines[n] for n in best]


def _repeats(line: TextLine, longer: TextLine) -> bool:
    offsets = line.offsets(longer)
    is_as_long = len(offsets) > len(longer.core) - line.height
    is_as_high = abs(line.height / longer.height - 1) < _TWINS
    return is_as_long and is_as_high and offsets.max(initial=0) < _TWINS


def as_glyphs(lines: list[PlacedLine], grey: np.ndarray, angle: float, scale: np.ndarray) -> Glyphs:
    """The characters of `lines`, in a window that is centred on them, turned about by `angle`."""
    starts = np.cumsum([0, *(len(line.centres) for line in lines)])
    rows = [(np.flatnonzero(line.row) + start).tolist() for line, start in zip(lines, starts)]
    points, level = np.vstack([line.centres for line in lines]), Code(np.zeros(2), scale, angle)
    code = outline_of(points @ level.axes.T, rows, level, scale)
    pose = replace(code, size=code.size + MARGIN * scale)
    window = cut_window(grey, pose, scale)
    ink, depth = ink_map(window)
    presence, classes, sound, letters = (
        np.concatenate([getattr(line.reading, name) for line in lines])
        for name in ("presence", "classes", "sound", "letters")
    )
    centres = (points - pose.centre) @ pose.axes.T / scale
    heights = np.repeat([line.scale[1] / scale[1] for line in lines], np.diff(starts))
    foreign = {int(index): str(letters[index]) for index in np.flatnonzero(letters != "?")}
    found = centres, presence, classes, sound, heights
    return Glyphs(pose, scale, window, ink, depth, *found, rows, foreign)
