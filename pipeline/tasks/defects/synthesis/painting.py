"""Paints the six bare-board defects, and checks each by its effect on the copper's connectivity.

Three shapes, each of which either removes copper or adds it:

    shape                           removes copper    adds copper
    across, from edge to edge       open              short
    in from one edge                mousebite         spur
    clear of every edge             pin-hole          copper
"""

import cv2
import numpy as np

from aoi.pipeline.images.kernels import square
from aoi.pipeline.tasks.defects.kinds import KINDS, Shape

# Set by hand, as are the ranges of the random shapes. Lengths are in px.
_WINDOW_RADIUS = 112  # half the side of the window that is worked in
_MAX_CROSSING, _BROAD_CROSSING = 100, 70
_MIN_AREA = 16
_MIN_FRAGMENT_AREA = 40  # of a piece of copper that an open cuts off
_CLEAR_KERNEL = 13, 13  # an isolated defect starts where this square touches no edge
_TOPOLOGY_MARGIN = 6  # around a mousebite or a spur, within which connectivity must not change
_TRIES = 30


def add_defect(
    copper: np.ndarray, kind: str, avoid: np.ndarray, rng: np.random.Generator, broad: bool = False
) -> np.ndarray | None:
    """Paint one defect of class `kind` into the boolean (height, width) `copper`, in place.

    No pixel of the mask `avoid` is changed. Returns the tight xyxy box around the change, or None
    if no place was found. `broad` gives a smooth shape that grows with the traces' width.
    """
    shape, removes_copper = KINDS[kind]
    host = (copper if removes_copper else ~copper).astype(np.uint8)  # what the defect displaces
    inner = cv2.erode(host, np.ones(_CLEAR_KERNEL if shape == "clear" else (3, 3), np.uint8))
    candidates = np.flatnonzero((inner if shape == "clear" else host - inner).view(bool) & ~avoid)
    for candidate in rng.choice(candidates, _TRIES) if len(candidates) else ():
        y, x = divmod(int(candidate), host.shape[1])
        left, top = max(x - _WINDOW_RADIUS, 0), max(y - _WINDOW_RADIUS, 0)
        window = np.s_[top : y + _WINDOW_RADIUS, left : x + _WINDOW_RADIUS]
        draw = _draw_broad if broad else _draw
        drawn = draw(shape, host[window], np.array([x - left, y - top]), rng)
        changed = drawn & host[window]
        if changed.sum() < _MIN_AREA or (avoid[window] & changed.view(bool)).any():
            continue
        if _count_components(changed) == 1 and (
            _joins_two_edges(changed, host[window])
            if broad and shape == "across"
            else _has_right_topology(shape, removes_copper, copper, window, changed)
        ):
            copper[window] ^= changed.view(bool)
            dx, dy, width, height = cv2.boundingRect(changed)
            return np.array([dx, dy, dx + width, dy + height]) + [left, top] * 2
    return None


def _draw(
    shape: Shape, host: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a mask of `shape` from `start` (x, y). One that starts at an edge heads into `host`."""
    canvas = np.zeros_like(host)
    if shape == "clear":
        heading = rng.uniform(0, 2 * np.pi)
        length = rng.uniform(0, 8) if rng.random() < 0.7 else rng.uniform(8, 60)
        radius = rng.uniform(2.5, 8) if length < 8 else rng.uniform(1.5, 5)
        return _stroke(canvas, start, heading, length, radius, rng)
    heading, inward, width = _crossing(host, start, rng.normal(0, 0.5))
    if shape == "across":
        return _stroke(canvas, start - 3 * inward, heading, width + 6, rng.uniform(1.5, 7), rng)
    depth = min(rng.uniform(0.35, 0.85) * width, rng.uniform(6, 14) * rng.choice([1, 1, 1, 3, 6]))
    radius = min(rng.uniform(2, 8), depth)
    return _stroke(canvas, start - 2 * inward, heading, depth + 2 - radius, radius, rng)


def _draw_broad(
    shape: Shape, host: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """As `_draw`, with a bar or an ellipse in place of a wandering stroke."""
    if shape == "clear":
        heading = rng.integers(4) * np.pi / 4 if rng.random() < 0.8 else rng.uniform(0, np.pi)
        centre, size = start, (np.exp(rng.uniform(np.log(12), np.log(160))), rng.uniform(5, 20))
    else:
        heading, inward, width = _crossing(host, start, rng.normal(0, 0.08))
        if shape == "across":
            centre, size = start + inward * width / 2, (width + 10, np.exp(rng.uniform(1.4, 3.6)))
        else:
            depth = max(rng.uniform(0.2, 0.75) * min(width, rng.uniform(14, 36)), 3)
            centre, size = start, (2 * depth, min(rng.uniform(1.2, 7) * depth, 90))
    canvas = np.zeros_like(host)
    outline = centre.tolist(), np.array(size).tolist(), np.degrees(heading)
    if shape != "across" and rng.random() < 0.4:
        return cv2.ellipse(canvas, outline, 1, cv2.FILLED)
    cv2.fillConvexPoly(canvas, cv2.boxPoints(outline).round().astype(np.int32), 1)
    return cv2.medianBlur(canvas, int(rng.choice([3, 5])))  # rounds the corners


def _crossing(host: np.ndarray, start: np.ndarray, turn: float) -> tuple[float, np.ndarray, int]:
    """The way into `host` from `start` on its edge, `turn` radians off the perpendicular.

    Returns it in radians and as a unit vector, with the px to the other side.
    """
    nearby = cv2.getRectSubPix(host, (11, 11), start.astype(float).tolist())
    dx, dy = nearby.sum(0) @ np.arange(-5, 6), nearby.sum(1) @ np.arange(-5, 6)
    heading = np.arctan2(dy, dx) + turn
    inward = np.array([np.cos(heading), np.sin(heading)])
    ray = (start + np.arange(1, _MAX_CROSSING)[:, None] * inward).round().astype(int)
    ray = np.clip(ray, 0, np.array(host.shape[::-1]) - 1)
    outside = np.flatnonzero(host[ray[:, 1], ray[:, 0]] == 0)
    return heading, inward, outside[0] + 1 if len(outside) else _MAX_CROSSING


def _stroke(
    canvas: np.ndarray,
    start: np.ndarray,
    heading: float,
    length: float,
    radius: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw a random walk of discs with a ragged outline. `heading` is in radians."""
    steps = int(length) + 1
    headings = heading + np.cumsum(rng.normal(rng.normal(0, 0.015), 0.06, steps))
    path = start + np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
    radii = radius * np.interp(np.arange(steps), [0, steps / 2, steps], rng.uniform(0.6, 1.15, 3))
    discs = np.column_stack([path + rng.normal(0, radius / 8, path.shape), radii])
    for *centre, disc_radius in (discs * 8).astype(int).tolist():  # in eighths of a pixel
        cv2.circle(canvas, centre, disc_radius, 1, -1, cv2.LINE_8, 3)
    x, y, width, height = cv2.boundingRect(canvas)
    drawn = canvas[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4]
    noise = cv2.GaussianBlur(rng.standard_normal(drawn.shape, np.float32), (0, 0), 1.1)
    blurred = cv2.GaussianBlur(drawn.astype(np.float32), (0, 0), 1.2)
    roughness = rng.uniform(0, 0.8) if rng.random() < 0.75 else rng.uniform(1.2, 2.5)
    drawn[:] = (blurred + roughness * noise > 0.5) & (blurred > 0.3)
    return canvas


def _joins_two_edges(changed: np.ndarray, host: np.ndarray) -> bool:
    """The test of an open or a short on a photo, where lettering hides which nets there are."""
    touched = cv2.dilate(changed, square(5)) & (1 - host)
    return _count_components(touched) == 2 and max(cv2.boundingRect(changed)[2:]) < _BROAD_CROSSING


def _has_right_topology(
    shape: Shape,
    removes_copper: bool,
    copper: np.ndarray,
    window: tuple[slice, slice],
    changed: np.ndarray,
) -> bool:
    """Tell whether flipping the pixels `changed` alters the connected components as it should."""
    before = copper[window].astype(np.uint8)
    after = before ^ changed
    dilated = cv2.dilate(changed, square(5))
    touches = bool((dilated & (1 - before if removes_copper else before)).any())
    if shape == "clear":
        gained = 0 if removes_copper else 1
        return not touches and _count_components(after) == _count_components(before) + gained
    if shape == "edge":
        # Components are counted locally, since a cut in a ring leaves one net and is no mousebite.
        # They are counted after an erosion too, so that a one-pixel bridge is not a connection.
        x, y, width, height = cv2.boundingRect(changed)
        left, top = max(x - _TOPOLOGY_MARGIN, 0), max(y - _TOPOLOGY_MARGIN, 0)
        near = np.s_[top : y + height + _TOPOLOGY_MARGIN, left : x + width + _TOPOLOGY_MARGIN]
        views = [
            (tone, 1 - tone, cv2.erode(tone if removes_copper else 1 - tone, square(3)))
            for tone in (before[near], after[near])
        ]
        return touches and all(_count_components(a) == _count_components(b) for a, b in zip(*views))
    step = 1 if removes_copper else -1
    if _count_components(after) != _count_components(before) + step:
        return False
    whole = copper.astype(np.uint8)
    nets = _count_components(whole)
    whole[window] = after
    least_area = min(_MIN_FRAGMENT_AREA, _smallest_component_area(before))
    return _count_components(whole) == nets + step and _smallest_component_area(after) >= least_area


def _count_components(mask: np.ndarray) -> int:
    return cv2.connectedComponents(np.ascontiguousarray(mask))[0] - 1


def _smallest_component_area(mask: np.ndarray) -> int:
    return int(cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA].min(initial=2**30))
