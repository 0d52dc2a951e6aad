"""Paints the six bare-board defects where the copper's topology makes them what they are.

Three shapes, each of which either eats copper or adds it:

    shape                           eats copper    adds copper
    across, from edge to edge       open           short
    in from one edge                mousebite      spur
    clear of every edge             pin-hole       copper
"""

import cv2
import numpy as np

KINDS = {
    "open": ("across", True),
    "short": ("across", False),
    "mousebite": ("edge", True),
    "spur": ("edge", False),
    "pin-hole": ("clear", True),
    "copper": ("clear", False),
}
EATS_COPPER = {kind: eats for kind, (_, eats) in KINDS.items()}

_REACH = 112  # half the side of the window that is worked in
_WIDEST_CROSSING = 100
_SMALLEST_AREA = 16
_TRIES = 30


def add_defect(
    copper: np.ndarray, kind: str, avoid: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Change the boolean image `copper` in place, off the mask `avoid`.

    Returns the tight box around the change, or None if no place suits.
    """
    shape, eats = KINDS[kind]
    host = (copper if eats else ~copper).astype(np.uint8)  # what the defect displaces
    inner = cv2.erode(host, np.ones((13, 13) if shape == "clear" else (3, 3), np.uint8))
    places = np.flatnonzero((inner if shape == "clear" else host - inner).view(bool) & ~avoid)
    for place in rng.choice(places, _TRIES) if len(places) else ():
        y, x = divmod(int(place), host.shape[1])
        left, top = max(x - _REACH, 0), max(y - _REACH, 0)
        window = np.s_[top : y + _REACH, left : x + _REACH]
        drawn = _draw(shape, host[window], np.array([x - left, y - top]), rng)
        changed = drawn & host[window]
        if changed.sum() < _SMALLEST_AREA or (avoid[window] & changed.view(bool)).any():
            continue
        if _pieces(changed) == 1 and _is(shape, eats, copper, window, changed):
            copper[window] ^= changed.view(bool)
            dx, dy, width, height = cv2.boundingRect(changed)
            return np.array([dx, dy, dx + width, dy + height]) + [left, top] * 2
    return None


def _draw(shape: str, host: np.ndarray, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    canvas = np.zeros_like(host)
    if shape == "clear":
        heading = rng.uniform(0, 2 * np.pi)
        length = rng.uniform(0, 8) if rng.random() < 0.7 else rng.uniform(8, 60)
        radius = rng.uniform(2.5, 8) if length < 8 else rng.uniform(1.5, 5)
        return _stroke(canvas, start, heading, length, radius, rng)
    nearby = cv2.getRectSubPix(host, (11, 11), start.astype(float).tolist())
    dx, dy = nearby.sum(0) @ np.arange(-5, 6), nearby.sum(1) @ np.arange(-5, 6)
    heading = np.arctan2(dy, dx) + rng.normal(0, 0.5)
    inward = np.array([np.cos(heading), np.sin(heading)])
    ray = (start + np.arange(1, _WIDEST_CROSSING)[:, None] * inward).round().astype(int)
    ray = np.clip(ray, 0, np.array(host.shape[::-1]) - 1)
    outside = np.flatnonzero(host[ray[:, 1], ray[:, 0]] == 0)
    width = outside[0] + 1 if len(outside) else _WIDEST_CROSSING
    if shape == "across":
        return _stroke(canvas, start - 3 * inward, heading, width + 6, rng.uniform(1.5, 7), rng)
    depth = min(rng.uniform(0.35, 0.85) * width, rng.uniform(6, 14) * rng.choice([1, 1, 1, 3, 6]))
    radius = min(rng.uniform(2, 8), depth)
    return _stroke(canvas, start - 2 * inward, heading, depth + 2 - radius, radius, rng)


def _stroke(
    canvas: np.ndarray,
    start: np.ndarray,
    heading: float,
    length: float,
    radius: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """A wandering stroke of uneven width, with a ragged rim."""
    steps = int(length) + 1
    headings = heading + np.cumsum(rng.normal(rng.normal(0, 0.015), 0.06, steps))
    path = start + np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
    radii = radius * np.interp(np.arange(steps), [0, steps / 2, steps], rng.uniform(0.6, 1.15, 3))
    discs = np.column_stack([path + rng.normal(0, radius / 8, path.shape), radii])
    for *centre, reach in (discs * 8).astype(int).tolist():  # in eighths of a pixel
        cv2.circle(canvas, centre, reach, 1, -1, cv2.LINE_8, 3)
    x, y, width, height = cv2.boundingRect(canvas)
    drawn = canvas[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4]
    grain = cv2.GaussianBlur(rng.standard_normal(drawn.shape, np.float32), (0, 0), 1.1)
    soft = cv2.GaussianBlur(drawn.astype(np.float32), (0, 0), 1.2)
    roughness = rng.uniform(0, 0.8) if rng.random() < 0.75 else rng.uniform(1.2, 2.5)
    drawn[:] = (soft + roughness * grain > 0.5) & (soft > 0.3)
    return canvas


def _is(shape: str, eats: bool, copper: np.ndarray, window: tuple, changed: np.ndarray) -> bool:
    """Whether flipping `changed` does to the nets what the defect's name says, and no more."""
    before = copper[window].astype(np.uint8)
    after = before ^ changed
    halo = cv2.dilate(changed, np.ones((5, 5), np.uint8))
    touches = bool((halo & (1 - before if eats else before)).any())
    if shape == "clear":
        return not touches and _pieces(after) == _pieces(before) + (not eats)  # and has no island
    if shape == "edge":
        # Judged close by: a cut in a ring leaves one net, yet is no mousebite. And judged on a
        # thinned host too, so that no hair of one pixel is all that keeps it whole.
        x, y, width, height = cv2.boundingRect(changed)
        close = np.s_[max(y - 6, 0) : y + height + 6, max(x - 6, 0) : x + width + 6]
        views = [
            (tone, 1 - tone, cv2.erode(tone if eats else 1 - tone, np.ones((3, 3), np.uint8)))
            for tone in (before[close], after[close])
        ]
        return touches and all(_pieces(a) == _pieces(b) for a, b in zip(*views))
    step = 1 if eats else -1
    if _pieces(after) != _pieces(before) + step:
        return False
    whole = copper.astype(np.uint8)
    nets = _pieces(whole)
    whole[window] = after
    return _pieces(whole) == nets + step and _smallest_piece(after) >= min(
        40, _smallest_piece(before)
    )


def _pieces(mask: np.ndarray) -> int:
    return cv2.connectedComponents(np.ascontiguousarray(mask))[0] - 1


def _smallest_piece(mask: np.ndarray) -> int:
    return int(cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA].min(initial=2**30))
