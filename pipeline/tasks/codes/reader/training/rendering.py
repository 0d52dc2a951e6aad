"""Renders windows of random print, sound and damaged, on random grounds.

The ranges of the random draws are set by hand, to reach beyond what printers and cameras do.
"""

import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.pattern import DOT_MARKS
from aoi.pipeline.tasks.codes.reader.inputs import (
    ALPHABET,
    HEIGHT,
    NO_CHARACTER,
    PITCH,
    ink_map,
)
from aoi.pipeline.tasks.codes.reader.training.fonts import Font

Rng = np.random.Generator
SHAPE = 64, 128  # height and width of a window, in px
UNKNOWN = -1  # a target that the loss leaves out

_OVERSAMPLING = 3
_FAMILY_SHARES = 0.42, 0.2, 0.26, 0.12, 0  # for the reader, in the order of `load_families`
_CHARACTER_SHARES = {
    string.digits: 0.5,
    string.ascii_uppercase: 0.28,
    string.ascii_lowercase: 0.1,
    "::::...,//--": 0.065,
    "+#()*%&": 0.007,
    " ": 0.07,
}
_POOL = [
    character
    for group, share in _CHARACTER_SHARES.items()
    for character in group * round(2000 * share / len(group))
]
_BOLD_DROP = 7  # square px
_DAMAGED_SHARE = 0.09  # of the characters
# By the signs of a flip, the characters that it does not turn into themselves or into others.
_CHANGED_BY_FLIP = {
    (-1, 1): "2345679BCDEFGJKLNPRacefhkrty",
    (1, -1): "245679AFGJLPRTUVYaefhkrty",
    (-1, -1): "347ABCDEFGJKLPRTUVYacefkrt",
}


class Rendered(NamedTuple):
    """A window's `ink_map`, and its characters.

    `targets` is (n, 5): x and y in px, the class, 1 if the character is sound and 0 if it is
    damaged, and the logarithm of its line's height over HEIGHT.
    """

    ink: np.ndarray
    targets: np.ndarray


class PrintStyle(NamedTuple):
    """How one printer prints."""

    font: Font
    size: np.ndarray  # px between the outermost points of a digit
    pitch: float
    stroke: np.ndarray  # width and height of a drop, in px
    is_proportional: bool


def render(families: Sequence[Sequence[Font]], rng: Rng) -> Rendered:
    """One window with up to three lines in one random style."""
    photo, _, targets = print_window(draw_style(families, _FAMILY_SHARES, rng), _DAMAGED_SHARE, rng)
    return Rendered(ink_map(photo)[0], targets)


def print_window(
    style: PrintStyle, damaged: float, rng: Rng
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A uint8 photo, the share of each pixel that ink covers, and the `Rendered.targets`.

    `damaged` is a share of the characters.
    """
    glyphs, centres, labels = zip(*_typeset(style, damaged, rng))
    owner = np.repeat(np.arange(len(glyphs)), [len(glyph) for glyph in glyphs])
    points = _misprint(np.concatenate(glyphs), owner, style, rng) + np.array(centres)[owner]
    placed = _bend(np.concatenate([centres, points]), rng)
    strength = rng.normal(1, rng.uniform(0, 0.12), len(glyphs))
    is_mark = np.array([label >= len(ALPHABET) - len(DOT_MARKS) for label, _ in labels])
    strength = strength[owner] * rng.normal(1, rng.uniform(0, 0.13), len(owner))
    if not style.font.rows:  # a laser dwells only briefly on a dot
        strength *= np.where(is_mark[owner], rng.uniform(0.35, 1.1, len(owner)), 1)
    elif rng.random() < 0.4:
        strength *= rng.random(len(owner)) > rng.uniform(0, 0.035)  # lost drops
    ink = _draw_ink(placed[len(glyphs) :], strength, style.stroke, rng)
    height = np.full(len(glyphs), np.log((style.size[1] + style.stroke[1]) / HEIGHT))
    targets = np.column_stack([placed[: len(glyphs)], labels, height]).astype(np.float32)
    boldness = min(style.stroke.prod() / _BOLD_DROP, 1) if style.font.rows else 1
    return _photograph(ink, boldness, rng), ink, targets


def draw_style(families: Sequence[Sequence[Font]], shares: Sequence[float], rng: Rng) -> PrintStyle:
    """A random font, in a random size and weight. `shares` are those of the families."""
    family = families[rng.choice(len(families), p=shares)]
    font = family[int(rng.integers(len(family)))]
    height, pitch = np.exp(rng.normal(0, 0.095, 2).clip(-0.3, 0.3)) * (HEIGHT, PITCH)
    if font.is_solid:
        stroke = np.full(2, rng.uniform(0.7, 1.7))
        size = np.array([pitch * rng.uniform(0.74, 1), height]) - stroke
        return PrintStyle(font, size, pitch, stroke, rng.random() < 0.85)
    if font.rows:
        drop = max(height / font.rows * rng.uniform(0.62, 1.3), 1.6)
        stroke = np.array([min(drop * rng.uniform(0.85, 1.5), 0.26 * pitch), drop])
    else:
        stroke = rng.uniform(1.1, 3.2) * rng.uniform(0.9, 1.1, 2)
    width = pitch * rng.uniform(0.68, 1.03) - stroke[0]
    size = np.array([max(width, 0.48 * pitch), height - stroke[1]])
    return PrintStyle(font, size, pitch, stroke, rng.random() < 0.35)


def _typeset(
    style: PrintStyle, damaged: float, rng: Rng
) -> Iterator[tuple[np.ndarray, tuple[float, float], tuple[int, int]]]:
    """Yield each character's points in the font's units, its centre, its class and its state."""
    height, glyphs = style.size[1] + style.stroke[1], style.font.glyphs
    y, leading = rng.uniform(4, 24), height * rng.uniform(1.03, 1.7)
    unevenness = rng.uniform(0, 0.07) * style.pitch
    for _ in range(rng.choice([1, 2, 3], p=(0.06, 0.44, 0.5))):
        x = rng.uniform(-6, 8) if rng.random() < 0.6 else rng.uniform(8, 45)
        end = SHAPE[1] + 4 if rng.random() < 0.6 else rng.uniform(85, SHAPE[1])
        previous = " "
        for index, chance, slip in zip(
            rng.integers(len(_POOL), size=24), rng.random(24), rng.normal(0, unevenness, 24)
        ):
            character = previous if chance > 0.94 else _POOL[index]
            if x > end:
                break
            if character in DOT_MARKS and not previous.isalnum():
                continue
            previous, advance = character, style.pitch
            if (points := glyphs.get(character)) is not None:
                width = 2 * points[:, 0].max()
                if style.is_proportional:
                    advance = max(advance + (width - 1) * style.size[0], 0.5 * style.pitch)
                elif width > 1.1:
                    points = points * (1.1 / width, 1)
                label = ALPHABET.index(character.replace("O", "0")), 1
                if chance < damaged and character.isalnum():
                    points, label = _damage(points, character, style.font, rng)
                yield points, (x + advance / 2 + slip, y), label
            x += advance
        y += leading
        if y > SHAPE[0]:
            break


def _damage(
    points: np.ndarray, character: str, font: Font, rng: Rng
) -> tuple[np.ndarray, tuple[int, int]]:
    """Scatter, cut, flip, overprint or replace a character. Returns its points and targets."""
    own, kind = ALPHABET.index(character.replace("O", "0")), rng.integers(7)
    if kind == 0 and font.rows:
        spread = rng.uniform(0.06, 0.13)
        return points + rng.normal(0, (1.9 * spread, spread), points.shape), (own, 0)
    if kind in (1, 2):
        axis, side = int(rng.random() < 0.65), rng.choice([-1, 1])
        kept = points[side * points[:, axis] < rng.uniform(-0.05, 0.25)]
        if 0.3 < len(kept) / len(points) < 0.75:
            return kept, (own if len(kept) > 0.6 * len(points) else UNKNOWN, 0)
    if kind in (3, 4):
        flip = list(_CHANGED_BY_FLIP)[rng.integers(3)]
        if character in _CHANGED_BY_FLIP[flip]:
            return points * flip, (NO_CHARACTER, 0)
    if kind == 5:
        other = font.glyphs[rng.choice(list("23457AKXZ".replace(character, "")))]
        return np.concatenate([points, other + rng.normal(0, (0.2, 0.08))]), (NO_CHARACTER, 0)
    if kind == 6:
        cloud = rng.uniform(-0.55, 0.55, (rng.integers(7, 22), 2))
        if rng.random() < 0.5:
            cloud[:, 1] = (cloud[:, 1] * 6).round() / 6
        return cloud, (NO_CHARACTER, 0)
    return points, (own, 1)


def _misprint(points: np.ndarray, owner: np.ndarray, style: PrintStyle, rng: Rng) -> np.ndarray:
    """Scale points to px, and vary each character's waist and width, and each drop's landing."""
    x, y = points.T
    waist, taper, width, lean = rng.normal(0, (0.04, 0.07, 0.05, 0.04), (owner[-1] + 1, 4))[owner].T
    x, y = x * (1 + width + taper * y) + lean * y, y + waist * (1 - 4 * y * y).clip(0)
    moved = np.column_stack([x, y]) * style.size
    if style.font.rows:
        # Drops that fly together deflect each other, which shifts rows and bends strokes.
        row = ((points[:, 1] + 1) * (style.font.rows - 1)).round().astype(int) % 32
        spread = rng.uniform(0, 0.5) * 7 / style.font.rows
        moved += rng.normal(0, (spread, 0.7 * spread), (32, 2))[row]
        moved += rng.normal(0, rng.uniform(0.05, 0.5) * 7 / style.font.rows, moved.shape)
    return moved


def _bend(points: np.ndarray, rng: Rng) -> np.ndarray:
    """Slant, tilt, curve and ripple the print, as a moving, round container does."""
    middle = np.array(SHAPE[::-1]) / 2
    x, y = (points - middle).T
    slant = rng.normal(0, 0.08) if rng.random() < 0.85 else rng.uniform(-0.35, 0.1)
    x = x + slant * y + rng.uniform(0, 1) * np.sin(x / rng.uniform(5, 14) + y / 20)
    y = y + rng.normal(0, 0.0005) * x * x + rng.uniform(0, 0.9) * np.sin(x / rng.uniform(5, 20))
    tilt = rng.normal(0, 0.05)
    return np.column_stack([x - tilt * y, y + tilt * x]) + middle


def _draw_ink(points: np.ndarray, strength: np.ndarray, stroke: np.ndarray, rng: Rng) -> np.ndarray:
    """The share of each pixel that ink covers, with some specks of dirt."""
    size = _OVERSAMPLING * np.array(SHAPE[::-1])
    specks = rng.uniform(0, SHAPE[::-1], (rng.poisson(rng.choice([0.5, 3, 9])), 2))
    cells = (np.concatenate([points, specks]) * _OVERSAMPLING).astype(int)
    tones = np.concatenate([strength, rng.uniform(0.2, 1, len(specks))]) * 200
    inside = ((cells >= 0) & (cells < size)).all(1)
    canvas = np.zeros(size[::-1], np.uint8)
    canvas[cells[inside, 1], cells[inside, 0]] = tones[inside].clip(0, 255)
    reach = np.arange(-7, 8)
    x, y = reach[None], reach[:, None] + rng.normal(0, 0.2) * reach
    drop = np.hypot(x / stroke[0], y / stroke[1]) <= _OVERSAMPLING / 2
    canvas = cv2.dilate(canvas, drop.astype(np.uint8))
    return cv2.resize(canvas, SHAPE[::-1], interpolation=cv2.INTER_AREA) * np.float32(1 / 200)


def _texture(columns: int | np.integer, rows: int | np.integer, rng: Rng) -> np.ndarray:
    knots = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(knots, SHAPE[::-1], interpolation=cv2.INTER_CUBIC)


def _photograph(ink: np.ndarray, boldness: float, rng: Rng) -> np.ndarray:
    """Put ink on a ground with patterns, lines and grain, in uneven light. Returns uint8.

    Fine dots have a `boldness` below 1, and get less grain so that they stay legible.
    """
    density = rng.uniform(0.2, 0.85)
    ground = 1 + rng.uniform(0, 0.15) * _texture(4, 3, rng)
    if rng.random() < 0.55:
        pattern = _texture(rng.integers(3, 14), rng.integers(2, 6), rng) > rng.uniform(-0.5, 1)
        ground *= 1 - np.float32(rng.uniform(0.1, 0.75) * density) * pattern
    if rng.random() < 0.6:
        lines = np.zeros(SHAPE, np.uint8)
        for _ in range(rng.integers(1, 5)):
            centre, axes = rng.integers(-10, (138, 74)).tolist(), rng.integers(6, 70, 2).tolist()
            tone, width = int(rng.integers(40, 230) * boldness), int(rng.choice([1, 1, 1, 2, 2, 3]))
            cv2.ellipse(lines, centre, axes, rng.uniform(0, 180), 0, 360, tone, width, cv2.LINE_AA)
        ground *= 1 - lines * np.float32(density / 255 * rng.choice([1, 1, 1, -0.7]))
    grain = _texture(rng.integers(16, 80), rng.integers(12, 48), rng)
    ground *= 1 + np.float32(density * boldness * rng.uniform(0, 0.36) ** 2) * grain
    ink = ink * (1 + rng.uniform(0, 0.22) * _texture(5, 3, rng)).clip(0.4)
    scene = ground * (1 - density * ink).clip(0.04)
    scene = cv2.GaussianBlur(scene, (5, 5), rng.uniform(0.2, 0.85))
    noise = rng.standard_normal(SHAPE, np.float32) * (density * boldness * rng.uniform(0, 0.04))
    exposure = rng.uniform(60, 250) if rng.random() < 0.85 else 255 / (1 - 0.2 * density * boldness)
    lit = (scene + noise) * exposure
    if rng.random() < 0.4:  # glare, in which the ground is clipped and the ink loses its contrast
        patch = _texture(rng.integers(4, 12), rng.integers(2, 5), rng) - rng.uniform(0, 0.8)
        palest = (1 - rng.uniform(0.12, 0.6) * density) / (1 - 0.8 * density * boldness)
        gain = np.maximum(255 * palest / (exposure * cv2.blur(ground, (3, 3))), 1)
        lit *= 1 + (gain - 1) * (patch * rng.uniform(1, 5)).clip(0, 1)
    return lit.clip(0, 255).astype(np.uint8)
