"""An inkjet printer with 14 nozzles, two lines of characters, and the ways that it fails.

It works on drops of ink. Synthesis works on pixels, and the two share no code, so that a model
which passes on these faults has not merely learnt its own training data.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.simulation.fonts import DROP_SIZES, ROWS, FontName, glyph

FAULTS = ("blocked nozzles", "double trigger", "smear", "low ink", "no print")
SLIGHT = "slight"  # two or three blocked nozzles side by side: a sixth of the height, on average
NOZZLES = 14
_ADVANCE = 6  # columns from one character to the next
_CENTRE = 23, 7.5  # column and row of the centre of two lines of eight characters

# Set by hand, as are the ranges of the random draws.
_LINE_GAP = 2  # rows
_JITTER = 0.33  # standard deviation of a drop's position, in px
_LOST_DROP_PROBABILITY = 0.006
_MAX_DENSITY = 0.95
_DROP_ASPECT = 1.35  # width over height, since the bottle moves while it is printed


@dataclass(frozen=True)
class Drops:
    """The n ink drops of one code, as parallel arrays.

    `positions` are (n, 2), as (x, y) in px from the code's centre on the bottle's surface.
    `nozzles` are numbered from the top, `radii` are in px, and `densities` are the fractions of
    light absorbed. `smear` is a wipe's (dx, dy) and its y, in px.
    """

    positions: np.ndarray
    nozzles: np.ndarray
    radii: np.ndarray
    densities: np.ndarray
    smear: tuple[float, float, float] | None = None

    def select(self, kept: np.ndarray) -> "Drops":
        """Return the drops that a mask or an array of indices selects, without any smear."""
        return Drops(
            self.positions[kept], self.nozzles[kept], self.radii[kept], self.densities[kept]
        )


@dataclass(frozen=True)
class Printer:
    """The settings of a dot-matrix inkjet printer."""

    pitch: tuple[float, float] = (3.15, 4.25)  # px between columns, and between rows
    radius: float = 1.65  # px
    density: float = 0.7  # fraction of the light that a drop absorbs
    slant: float = 0.05  # shear, in px of x for each px of y
    font: FontName = "dots"

    def drifted(self, rng: np.random.Generator) -> "Printer":
        """These nominal settings as they are on one day."""
        pitch = self.pitch * rng.normal(1, 0.03, 2)
        radius = self.radius * rng.uniform(0.9, 1.12)
        density = self.density * rng.uniform(0.9, 1.15)
        slant = rng.normal(self.slant, 0.03)
        return Printer((pitch[0], pitch[1]), radius, density, slant, self.font)

    def print(self, lines: tuple[str, str], rng: np.random.Generator) -> Drops:
        """Print a good code, with the jitter, waviness and rare lost drops that good codes have."""
        cells = np.array(
            [
                (_ADVANCE * index + column, (ROWS + _LINE_GAP) * line + row, ROWS * line + row)
                for line, text in enumerate(lines)
                for index, character in enumerate(text)
                for row, column in glyph(character, self.font)
            ]
        )
        x, y = ((cells[:, :2] - _CENTRE) * self.pitch * rng.normal(1, (0.035, 0.025))).T
        phases = rng.uniform(0, 7, 2)
        x = x - y * rng.normal(self.slant, 0.04) + rng.uniform(0, 1.2) * np.sin(x / 9 + phases[0])
        y = y + x * rng.normal(0, 0.015) + rng.uniform(0, 1.0) * np.sin(x / 21 + phases[1])
        size = DROP_SIZES[self.font]
        drops = Drops(
            np.column_stack([x, y]) + rng.normal(0, _JITTER * size, (len(x), 2)),
            cells[:, 2].round(),
            self.radius * size * rng.normal(1, 0.05) * rng.normal(1, 0.07, len(x)),
            (self.density * rng.normal(1, 0.06) * rng.normal(1, 0.07, len(x))).clip(
                0, _MAX_DENSITY
            ),
        )
        return drops.select(rng.random(len(x)) > _LOST_DROP_PROBABILITY)

    def fail(self, drops: Drops, fault: str, rng: np.random.Generator) -> Drops:
        """Return `drops` with `fault`, which is one of FAULTS or SLIGHT."""
        if fault in (SLIGHT, "blocked nozzles"):
            count = rng.choice([2, 2, 3]) if fault == SLIGHT else rng.integers(4, 9)
            # A run of fewer nozzles than a line has stays within one line.
            line = ROWS * rng.integers(2) if count < ROWS else 0
            first = line + rng.integers((ROWS if count < ROWS else NOZZLES) - count + 1)
            return drops.select((drops.nozzles < first) | (drops.nozzles >= first + count))
        if fault == "double trigger":
            offset = rng.choice([-1, 1], 2) * rng.uniform((4, 0), (26, 7))
            repeated = drops.positions + offset + rng.normal(0, _JITTER, drops.positions.shape)
            twice = drops.select(np.tile(np.arange(len(repeated)), 2))
            return replace(twice, positions=np.concatenate([drops.positions, repeated]))
        if fault == "smear":
            angle, length = rng.normal(0, 0.5) + np.pi * rng.integers(2), rng.uniform(7, 20)
            height = rng.uniform(-7, 7) * self.pitch[1]
            return replace(drops, smear=(length * np.cos(angle), length * np.sin(angle), height))
        if fault == "low ink":
            remaining = rng.uniform(0.25, 0.55)
            faint = replace(
                drops, densities=drops.densities * remaining, radii=drops.radii * remaining**0.25
            )
            return faint.select(rng.random(len(drops.radii)) < 0.55 + remaining / 2)
        return drops.select(np.zeros(len(drops.radii), bool))


def render_ink(drops: Drops, positions: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Render the drops at (n, 2) `positions` (x, y) in an image of `shape` (height, width).

    Returns the float32 fraction of the light that the ink absorbs at each pixel.
    """
    x, y = (positions.astype(int).T[..., None] + np.arange(-4, 6)).clip(
        0, [[[shape[1] - 1]], [[shape[0] - 1]]]
    )
    distance = np.hypot(
        (x - positions[:, :1])[:, None] / _DROP_ASPECT, (y - positions[:, 1:])[..., None]
    )
    cover = (drops.radii[:, None, None] + 0.5 - distance).clip(0, 1)
    cover *= drops.densities[:, None, None]
    ink = np.zeros(shape, np.float32)
    np.maximum.at(ink, (y[..., None], x[:, None]), cover.astype(np.float32))
    if drops.smear:
        dx, dy, height = drops.smear
        motion_kernel = np.zeros((41, 41), np.float32)
        cv2.line(motion_kernel, (20, 20), (20 + round(dx), 20 + round(dy)), 1, 2)
        rows = np.arange(shape[0], dtype=np.float32)[:, None] - positions[:, 1].mean() - height
        touched = (2 - np.abs(rows) / 9).clip(0, 1).astype(np.float32)
        dragged = cv2.filter2D(ink * touched, -1, motion_kernel / motion_kernel.sum())
        ink = (ink * (1 - 0.8 * touched) + 1.1 * dragged).clip(0, _MAX_DENSITY)
    return ink
