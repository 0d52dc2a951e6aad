"""Lines of text in a window: their course and height, and each cut out as a straight strip."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.tasks.codes.reader.networks import detect_text

# Set on the tuning half of the real codes, in `benchmarks/reading.py crops`.
CORE = 0.55  # of a line's height, which the detector marks
_TEXT = 0.35  # probability, for a pixel to be in a line's core
_PADDING = 1.15  # heights that a strip reaches beyond the core's ends
_CURVED = 4.5  # heights, from which a line is long enough to show a curve
_IN_LINE = 0.45  # heights between two pieces of one line
_WIDEST_GAP = 9  # heights, between them


@dataclass(frozen=True)
class TextLine:
    """A roughly level line. `core` is (n, 3): for each column, x, the middle's y and the height."""

    core: np.ndarray

    @classmethod
    def through(cls, centres: np.ndarray, height: float) -> "TextLine":
        """The line of the characters at these (n, 2) centres, from the left."""
        x = np.arange(round(centres[0, 0] - height / 4), centres[-1, 0] + height / 4)
        return cls(np.column_stack([x, np.interp(x, *centres.T), np.full(len(x), height)]))

    @cached_property
    def course(self) -> Polynomial:
        """y for each x."""
        x, y, heights = self.core.T
        degree = 2 if np.ptp(x) > _CURVED * np.median(heights) else 1
        return Polynomial.fit(x, y, degree, w=heights)

    @cached_property
    def height(self) -> float:
        """In px, of a capital."""
        return float(np.median(self.core[:, 2]))

    @property
    def is_arc(self) -> bool:
        """Whether its middle is further than half its height from the chord between its ends."""
        left, middle, right = self.course(np.quantile(self.core[:, 0], (0, 0.5, 1)))
        return bool(abs(left + right - 2 * middle) > self.height)

    @cached_property
    def path(self) -> np.ndarray:
        """(n, 2): the x and y of its middle, at every px along it."""
        x, padding = self.core[:, 0], _PADDING * self.height
        x = np.arange(x.min() - padding, x.max() + padding)
        lengths = np.cumsum(np.hypot(1, self.course.deriv()(x)))
        x = np.interp(np.arange(1, lengths[-1]), lengths, x)
        return np.column_stack([x, self.course(x)])

    def points(self, along: np.ndarray) -> np.ndarray:
        """The (n, 2) points at these distances along the `path`."""
        steps = np.arange(len(self.path))
        return np.column_stack([np.interp(along, steps, values) for values in self.path.T])

    def strip(self, image: np.ndarray, rows: int, span: float, step: float) -> np.ndarray:
        """The line straightened: `rows` for `span` px across it, and `step` px to a column."""
        x, y = self.points(np.arange(step / 2, len(self.path), step)).T - 0.5
        dx, dy = np.gradient(x) / step, np.gradient(y) / step
        down = np.linspace(-0.5, 0.5, rows)[:, None] * span
        maps = (x - dy * down).astype(np.float32), (y + dx * down).astype(np.float32)
        return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def offsets(self, other: "TextLine") -> np.ndarray:
        """In heights, how far `other` is above or below it, in each column that both have."""
        x = np.intersect1d(self.core[:, 0], other.core[:, 0])
        return np.abs(self.course(x) - other.course(x)) * 2 / (self.height + other.height)

    def is_continued_by(self, piece: "TextLine") -> bool:
        """Whether `piece` is a further word of this line."""
        x, y, _ = piece.core.T
        gaps = np.abs(x[:, None] - self.core[:, 0]).min(1)
        if (gaps == 0).sum() > self.height or gaps.min() > _WIDEST_GAP * self.height:
            return False
        courses = self.course, Polynomial.fit(self.core[:, 0], self.core[:, 1], 1)
        return bool(min(np.abs(each(x) - y).min() for each in courses) < _IN_LINE * self.height)


def text_map(networks: Sessions, grey: np.ndarray, factor: float) -> np.ndarray:
    """The detector's map of `grey` resized by about `factor`, at that size."""
    size = [max(round(side * factor / 32), 1) * 32 for side in grey.shape[::-1]]
    return detect_text(networks, cv2.resize(grey, size, interpolation=cv2.INTER_AREA))


def cores(heat: np.ndarray) -> Iterator[np.ndarray]:
    """The (n, 2) x and y of the pixels of each patch of text in a `text_map`, the largest first."""
    mask = (heat > _TEXT).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    for label in np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable") + 1:
        x, y, width, height, _ = stats[label]
        yield np.argwhere(labels[y : y + height, x : x + width] == label)[:, ::-1] + (x, y)


def lines_in(heat: np.ndarray, share: float, least_height: float) -> list[TextLine]:
    """The lines in a map that marks this `share` of their height, the longest first."""
    pieces = []
    for core in cores(heat):
        x, column, counts = np.unique(core[:, 0], return_inverse=True, return_counts=True)
        y = np.bincount(column, core[:, 1]) / counts + 0.5
        piece = TextLine(np.column_stack([x, y, counts / share]))
        if piece.height >= least_height and len(x) >= max(least_height, piece.height / 2) / 2:
            pieces.append(piece)
    return joined(pieces)


def joined(pieces: Iterable[TextLine]) -> list[TextLine]:
    """Whole lines from their words."""
    lines: list[TextLine] = []
    for piece in sorted(pieces, key=lambda each: -len(each.core)):
        number = next((n for n, line in enumerate(lines) if line.is_continued_by(piece)), None)
        if number is None:
            lines.append(piece)
        else:
            lines[number] = TextLine(np.vstack([lines[number].core, piece.core]))
    return lines
