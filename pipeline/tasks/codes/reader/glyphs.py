"""Runs the reader's network on a window of a frame, and puts what it finds into rows."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import sample
from aoi.pipeline.inference.runner import Session
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.pattern import DOT_MARKS
from aoi.pipeline.tasks.codes.reader.inputs import (
    ALPHABET,
    HEIGHT,
    LEAST_DEPTH,
    NO_CHARACTER,
    PITCH,
    STRIDE,
    ink_map,
)

MARGIN = np.array([3.6 * PITCH, 1.1 * HEIGHT])  # px that the reader's window adds to a code
DOTS = slice(len(ALPHABET) - len(DOT_MARKS), NO_CHARACTER)  # among the classes
# Ribs, edges and scratches pass for the others, so they do not show that there is text.
IS_TELLING = np.array([c.isalnum() and c not in "IilLjJ" for c in ALPHABET] + [False])

# Set on validation days of the simulated lines.
_PRESENT = 0.35  # of the heat map, for a peak to be a character
_PLAIN = 0.6  # probability of the best class, and of being sound
_SAME_ROW = 0.45 * HEIGHT  # px between a character's height and that of those before it
_SAME_PLACE = 0.45 * PITCH  # px; of two peaks this close in a row, the weaker goes
_SAME_GLYPH = 0.75  # of those two, between the peaks of two looks
_CORE = 9, 15  # px of a character's middle
_HOLLOW = 0.1  # mean ink there, below which it has none
_MOST_SHRUNK = 1.6  # by bilinear sampling, which beyond that would skip over dots


@dataclass(frozen=True)
class Glyphs:
    """The n marks of ink that the network found in one window, as parallel arrays.

    The window shows the rectangle `pose` of the frame, at `scale` px of the frame to one of its
    own, along the text and down it. `centres` are (n, 2), in its own px from its middle.
    """

    pose: Code
    scale: np.ndarray
    window: np.ndarray  # uint8
    ink: np.ndarray  # its `ink_map`
    depth: float  # of that ink
    centres: np.ndarray
    presence: np.ndarray  # from 0 to 1
    classes: np.ndarray  # (n, NO_CHARACTER + 1) probabilities
    sound: np.ndarray  # the probability that a character is not cut, scattered or overprinted
    heights: np.ndarray  # of each one's line, over HEIGHT
    detected_rows: list[list[int]] | None = None  # if the text detector found them
    foreign: Mapping[int, str] = field(default_factory=dict)  # characters such as 年, by index

    @cached_property
    def is_dot(self) -> np.ndarray:
        """Which are a full stop, a comma or a colon, or else a speck of dirt."""
        return self.classes[:, DOTS].sum(1) > 0.5

    @cached_property
    def is_plain(self) -> np.ndarray:
        """Which are clearly some character, and no mere dot."""
        sure = np.minimum(self.classes[:, : DOTS.start].max(1, initial=0), self.sound) > _PLAIN
        return sure & (self.presence > _PRESENT)

    @cached_property
    def rows(self) -> list[list[int]]:
        """The indices of all but the dots, by row from the top, and in each from the left."""
        if self.detected_rows:
            return self.detected_rows
        (x, y), presence = self.centres.T.tolist(), self.presence.tolist()
        rows: list[list[int]] = []
        levels: list[float] = []  # of each row's right end, so that a row may curve
        chosen = np.flatnonzero((self.presence > _PRESENT) & ~self.is_dot).tolist()
        for index in sorted(chosen, key=x.__getitem__):
            gaps = [abs(level - y[index]) for level in levels]
            if not gaps or min(gaps) > _SAME_ROW:
                rows.append([index])
                levels.append(y[index])
                continue
            number = gaps.index(min(gaps))
            row, levels[number] = rows[number], (levels[number] + y[index]) / 2
            if x[index] - x[row[-1]] > _SAME_PLACE:
                row.append(index)
            elif presence[index] > presence[row[-1]]:
                row[-1] = index
        return sorted(rows, key=lambda row: sum(y[index] for index in row) / len(row))

    def in_frame(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) points of the window, in px of the frame."""
        return (points * self.scale) @ self.pose.axes + self.pose.centre

    def pooled(self, others: Sequence["Glyphs"]) -> "Glyphs":
        """These glyphs, with the mean of what this look and the `others` make of each."""
        classes, sound, presence = self.classes.copy(), self.sound.copy(), self.presence.copy()
        seen = np.ones(len(sound))
        for other in (other for other in others if len(other.sound)):
            theirs = (other.in_frame(other.centres) - self.pose.centre) @ self.pose.axes.T
            gaps = np.abs(self.centres[:, None] - theirs / self.scale) / (_SAME_PLACE, _SAME_ROW)
            nearest, is_same = gaps.max(2).argmin(1), gaps.max(2).min(1) < _SAME_GLYPH
            classes += other.classes[nearest] * is_same[:, None]
            sound += other.sound[nearest] * is_same
            presence += other.presence[nearest] * is_same
            seen += is_same
        presence /= len(others) + 1
        return replace(self, classes=classes / seen[:, None], sound=sound / seen, presence=presence)

    def outline(self, rows: list[list[int]]) -> Code:
        """The rectangle of the frame around these rows, turned as they run."""
        return outline_of(self.centres * self.scale, rows, self.pose, self.scale)


def outline_of(centres: np.ndarray, rows: list[list[int]], pose: Code, scale: np.ndarray) -> Code:
    """The rectangle around `rows` of `centres`, which are in px along `pose` and down it."""
    # Complex numbers are quicker than arrays for so few points, and turn by multiplication.
    points = [complex(x, y) for x, y in centres.tolist()]
    slope = 0j
    for row in rows:
        mean = sum(points[index] for index in row) / len(row)
        slope += sum((points[index] - mean).real * (points[index] - mean) for index in row)
    tilt = cmath.phase(slope)
    level = [points[index] * cmath.rect(1, -tilt) for row in rows for index in row]
    x, y = [point.real for point in level], [point.imag for point in level]
    angle = pose.angle + tilt
    middle = complex(min(x) + max(x), min(y) + max(y)) * cmath.rect(0.5, angle)
    size = np.abs(scale) * (PITCH, HEIGHT) + (max(x) - min(x), max(y) - min(y))
    return Code(pose.centre + (middle.real, middle.imag), size, angle)


def usual_gap(gaps: np.ndarray) -> float:
    """The mean of the gaps between characters' centres, without the spaces."""
    return float(gaps[gaps <= 1.35 * np.quantile(gaps, 0.35)].mean())


def cut_window(grey: np.ndarray, pose: Code, scale: np.ndarray) -> np.ndarray:
    """The rectangle `pose` of a frame, at `scale` px to one. A negative `scale` mirrors it."""
    size = np.ceil(pose.size / np.abs(scale) / STRIDE).astype(int) * STRIDE
    fine = math.ceil(np.abs(scale).max() / _MOST_SHRUNK)
    linear = pose.axes.T * scale / fine
    matrix = np.column_stack([linear, pose.centre - 0.5 - linear @ (size * fine - 1) / 2])
    window = sample(grey, matrix, size * fine, fill=None)
    return cv2.resize(window, size, interpolation=cv2.INTER_AREA) if fine > 1 else window


def run_reader(
    network: Session, window: np.ndarray, least_depth: float = LEAST_DEPTH, *, boosted: bool = False
) -> tuple[np.ndarray, float, list[np.ndarray]]:
    """A window's `ink_map` and depth, and the arrays of `Glyphs` from `centres` to `heights`.

    `boosted` shows the network faint ink, as in glare, up to twice as dark.
    """
    ink, depth = ink_map(window, least_depth)
    shown = np.minimum(2 * ink, np.sqrt(ink)) if boosted else ink
    centres, presence, classes, sound, heights = network(ink=shown[None, None])
    sound = sound * ~_are_blots(window, ink, centres)
    return ink, depth, [centres, presence, classes, sound, heights]


def find_glyphs(
    network: Session,
    grey: np.ndarray,
    pose: Code,
    scale: np.ndarray,
    least_depth: float = LEAST_DEPTH,
    *,
    boosted: bool = False,
) -> Glyphs:
    """Read the rectangle `pose` of a uint8 frame with dark ink."""
    window = cut_window(grey, pose, scale)
    ink, depth, found = run_reader(network, window, least_depth, boosted=boosted)
    centres, presence, classes, sound, heights = found
    centres = centres - np.divide(window.shape[::-1], 2)
    return Glyphs(pose, scale, window, ink, depth, centres, presence, classes, sound, heights)


def _are_blots(window: np.ndarray, ink: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A blot is too wide for the ink map, which keeps only its rim, and that can look like a 0.

    An L is as hollow as that rim, but its middle is lighter than those of other characters.
    """
    x, y = centres.astype(int).T
    tones = cv2.blur(window, _CORE)[y, x]
    return (cv2.blur(ink, _CORE)[y, x] < _HOLLOW) & (tones < tones.sum() / max(len(tones), 1))
