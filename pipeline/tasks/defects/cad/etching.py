"""Etches a drawing as a scan's board was etched: all edges moved alike, and corners rounded."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.cad.drawing import Plotter
from aoi.pipeline.tasks.defects.registration.aligned_scan import AlignedScan

# Set by hand. A board that is etched further than this differs from its template, and fails.
MAX_BIAS = 0.2  # by which an edge may move, as a share of the narrow traces' or gaps' width
_MAX_ROUNDING = 0.35  # the blur's sigma, as a share of the same width
_LEAST_LIMIT = 1.0  # px of either, since the scan's own blur and threshold do that much
_NARROW_QUANTILE = 0.2
_NARROW_GAP_SHARE = 0.1
_MAX_WIDTH = 40  # px; wider features are taken to be this wide
_BIAS_STEP = 0.25  # px
_ROUNDINGS = (0.7, 1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0)  # px
_WINDOWS, _WINDOW_SIDE = 32, 128  # where the scan is compared with the drawing
_MIN_LINE_PIXELS = 8  # a shorter centre line is the tip of a corner
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Etch:
    """`bias` is the px that copper gains at each edge. `rounding` is a Gaussian's sigma in px."""

    bias: float = 0.0
    rounding: float = 0.0

    @property
    def reach(self) -> int:
        """How many px away a pixel can affect another."""
        return math.ceil(abs(self.bias) + 4 * self.rounding) + _MIN_LINE_PIXELS


def etched(coverage: np.ndarray, etch: Etch) -> np.ndarray:
    """Turn a drawing's uint8 coverage into a boolean image of copper, with every net as drawn.

    A trace keeps its centre line, and two nets keep a line between them. Otherwise a board with
    an open or a short there would equal its template.
    """
    drawn = coverage > 127
    if etch == Etch():
        return drawn
    copper = _offset_and_round(coverage, etch)
    return (copper | _lost_centre_lines(drawn, copper)) & ~_lines_between_nets(drawn)


def fit_etch(aligned: AlignedScan, copper: Plotter, holes: Plotter) -> Etch:
    """Find the etch that brings a drawing closest to its scan, by coordinate descent.

    The template of `aligned` has copper dark, and is in the plotters' frame.
    """
    drawing, scan, seen = _sample(aligned, copper, holes)
    traces, gaps = _narrow_widths(drawing > 127, seen)
    narrowest = min(traces, gaps)
    least, most = (max(MAX_BIAS * px, _LEAST_LIMIT) // _BIAS_STEP for px in (traces, narrowest))
    biases = sorted((_BIAS_STEP * step for step in range(-int(least), int(most) + 1)), key=abs)
    limit = max(_MAX_ROUNDING * narrowest, _LEAST_LIMIT)

    def mismatch(etch: Etch) -> int:
        return int(np.count_nonzero((_offset_and_round(drawing, etch) != scan) & seen))

    best = min((Etch(bias, _ROUNDINGS[0]) for bias in biases), key=mismatch)
    best = min((replace(best, rounding=each) for each in _ROUNDINGS if each <= limit), key=mismatch)
    near = [bias for bias in biases if abs(bias - best.bias) <= 2 * _BIAS_STEP]
    return min((replace(best, bias=bias) for bias in near), key=mismatch)


def _offset_and_round(coverage: np.ndarray, etch: Etch) -> np.ndarray:
    """Move edges by whole px with grey morphology, and by the rest with the blur's threshold."""
    whole = round(etch.bias)
    if whole:
        x, y = np.ogrid[-abs(whole) : abs(whole) + 1, -abs(whole) : abs(whole) + 1]
        disc = (np.hypot(x, y) < abs(whole) + 0.25).astype(np.uint8)
        coverage = (cv2.dilate if whole > 0 else cv2.erode)(coverage, disc)
    level = 127.5 * math.erfc((etch.bias - whole) / (etch.rounding * math.sqrt(2)))
    return cv2.GaussianBlur(coverage, (0, 0), etch.rounding) > level


def _centre_lines(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ridges of the distance transform, and that transform."""
    distance = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return (distance >= cv2.dilate(distance, _SQUARE)) & mask, distance


def _lost_centre_lines(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    lost = _centre_lines(before)[0] & ~after
    if not lost.any():
        return lost
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(lost.view(np.uint8), _SQUARE))
    is_long = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) > _MIN_LINE_PIXELS
    return is_long[labels] & (labels > 0) & before


def _lines_between_nets(copper: np.ndarray) -> np.ndarray:
    """The borders of the Voronoi cells of the pieces of copper, 2 px wide."""
    _, nearest = cv2.distanceTransformWithLabels(
        (~copper).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_CCOMP
    )
    return (cv2.morphologyEx(nearest.astype(np.float32), cv2.MORPH_GRADIENT, _SQUARE) > 0) & ~copper


def _narrow_widths(copper: np.ndarray, seen: np.ndarray) -> tuple[float, float]:
    """The width in px of the narrow traces, and of the narrow gaps.

    Every trace has a centre line, but open ground has none, and a wedge beside a pad has a short
    one. So gaps count as narrow only if they run along a fair share of all edges.
    """
    traces, gaps = (
        np.sort(np.minimum(2 * distance[ridges & seen] - 0.5, _MAX_WIDTH))
        for ridges, distance in map(_centre_lines, (copper, ~copper))
    )
    edges = np.count_nonzero(cv2.Laplacian(copper.view(np.uint8), cv2.CV_8U)[seen])
    rank = int(_NARROW_GAP_SHARE * edges)
    return (
        float(np.quantile(traces, _NARROW_QUANTILE)) if traces.size else 0.0,
        float(gaps[rank]) if rank < gaps.size else _MAX_WIDTH,
    )


def _sample(aligned: AlignedScan, copper: Plotter, holes: Plotter) -> list[np.ndarray]:
    """Windows at the landmarks, in one strip: the coverage, the scan's copper, and what counts."""
    template = aligned.template
    width, height = (min(_WINDOW_SIDE, side) for side in template.size)
    corners = template.landmarks[:: math.ceil(len(template.landmarks) / _WINDOWS)]
    corners = np.clip(corners - _WINDOW_SIDE // 4, 0, np.array(template.size) - (width, height))
    rim = _WINDOW_SIDE // 8  # where the blur mixes neighbouring windows
    windows = []
    for x, y in corners.tolist():
        grey, outside = aligned.warp.sample(aligned.scan, x, y, width, height)
        seen = np.pad(np.ones((height - 2 * rim, width - 2 * rim), bool), rim)
        seen &= cv2.dilate(holes.coverage(x, y, width, height), _SQUARE) == 0
        scan = aligned.levels.binarise(grey, x, y) == 0
        drawing = copper.coverage(x, y, width, height)
        windows.append((drawing, scan, seen if outside is None else seen & ~outside))
    return list(map(np.vstack, zip(*windows)))
