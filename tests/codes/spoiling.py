"""Paints faults onto a frame with a good code. benchmarks/reading.py uses these too."""

import cv2
import numpy as np


def _cell(reading, rng):
    """A random character's centre, and the vectors of its pitch and its height."""
    glyphs = reading.parsed.glyphs
    row = reading.parsed.rows[rng.integers(len(reading.parsed.rows))]
    along, down = reading.code.axes * (glyphs.scale * (14, 20))[:, None]
    return glyphs.in_frame(glyphs.centres[rng.choice(row)]), along, down


def _mask(shape, centre, along, down):
    corners = centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ np.array([along, down]) / 2
    return cv2.fillConvexPoly(np.zeros(shape, np.uint8), corners.round().astype(np.int32), 1) > 0


def _ground(pixels):
    return cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))


def _copied(pixels, reading, lines, gap):
    """The ink of the first `lines` printed again, `gap` character heights above the code."""
    code, glyphs = reading.code, reading.parsed.glyphs
    box = glyphs.outline(reading.parsed.rows[:lines])
    mask = _mask(pixels.shape, box.centre, *(box.axes * (box.size + 4)[:, None]))
    shade = np.where(mask, (pixels + 1.0) / (_ground(pixels) + 1.0), 1)
    shift = -code.axes[1] * (box.size[1] + gap * 20 * glyphs.scale[1])
    return (pixels * np.roll(shade, shift.round().astype(int)[::-1], (0, 1))).astype(np.uint8)


def blotted(pixels, reading, rng):
    centre, along, _ = _cell(reading, rng)
    radius = round(np.linalg.norm(along) * rng.uniform(0.45, 0.65))
    where = (centre + rng.normal(0, 1.5, 2)).round().astype(int).tolist()
    return cv2.circle(pixels.copy(), where, radius, int(rng.integers(10, 50)), -1, cv2.LINE_AA)


def half_wiped(pixels, reading, rng):
    centre, along, down = _cell(reading, rng)
    side = rng.choice([-1, 1])
    if rng.random() < 0.5:
        half = centre + side * along / 4, along / 2, 1.15 * down
    else:
        half = centre + side * 0.3 * down, along, 0.6 * down
    return np.where(_mask(pixels.shape, *half), _ground(pixels), pixels)


def line_erased(pixels, reading, rng):
    box = reading.parsed.glyphs.outline([reading.parsed.rows[rng.integers(2)]])
    mask = _mask(pixels.shape, box.centre, *(box.axes * (box.size + 4)[:, None]))
    return np.where(mask, _ground(pixels), pixels)


def printed_twice(pixels, reading, rng):
    return _copied(pixels, reading, None, rng.uniform(0.2, 1.5))


def further_line(pixels, reading, rng):
    return _copied(pixels, reading, 1, rng.uniform(0.3, 1.6))


def ruined_below_another(pixels, reading, rng):
    code, twice = reading.code, _copied(pixels, reading, None, rng.uniform(0.8, 1.5))
    along, down = code.axes * code.size[:, None]
    mask = _mask(pixels.shape, code.centre + 0.15 * along - 0.15 * down, 0.75 * along, 0.75 * down)
    return np.where(mask, _ground(pixels), twice)


SPOILERS = blotted, half_wiped, line_erased, printed_twice, further_line, ruined_below_another
