"""An inkjet printer with 14 nozzles, two lines of 5 x 7 characters, and the ways that it fails.

It works on drops of ink. Synthesis works on pixels, and the two share no code, so that a model
which passes on these faults has not merely learnt its own training data.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

FAULTS = ("blocked nozzles", "double trigger", "smear", "low ink", "no print")
SLIGHT = "slight"  # two or three blocked nozzles side by side: a sixth of the height, on average
NOZZLES = 14
_LINE_GAP = 2  # rows
_FONT = {  # seven rows of five bits
    "0": "0E11111111110E",
    "1": "040C040404040E",
    "2": "0E11010608101F",
    "3": "0E11010601110E",
    "4": "02060A121F0202",
    "5": "1F101E0101110E",
    "6": "0608101E11110E",
    "7": "1F010204080808",
    "8": "0E11110E11110E",
    "9": "0E11110F01020C",
    ":": "00000400000400",
    "T": "1F040404040404",
    "a": "00000E010F110F",
    "c": "00000E1010110E",
    "e": "00000E111F100E",
}
_GLYPHS = {
    character: np.argwhere(
        np.unpackbits(np.frombuffer(bytes.fromhex(rows), "u1")).reshape(7, 8)[:, 3:]
    )
    for character, rows in _FONT.items()
}


@dataclass(frozen=True)
class Drops:
    """Parallel arrays. `places` are in px from the middle of the code, on the bottle's skin."""

    places: np.ndarray
    nozzles: np.ndarray
    radii: np.ndarray
    densities: np.ndarray
    wiped: tuple[float, float, float] | None = None  # a smear's x and y in px, and its height

    def only(self, kept: np.ndarray) -> "Drops":
        return Drops(self.places[kept], self.nozzles[kept], self.radii[kept], self.densities[kept])


@dataclass(frozen=True)
class Printer:
    pitch: tuple[float, float] = (3.15, 4.25)  # px between columns, and between rows
    radius: float = 1.65
    density: float = 0.7
    slant: float = 0.05

    def print(self, lines: tuple[str, str], rng: np.random.Generator) -> Drops:
        """A good code. Even that wavers, and loses a drop now and then."""
        cells = np.array(
            [
                (6 * place + column, (7 + _LINE_GAP) * line + row, 7 * line + row)
                for line, text in enumerate(lines)
                for place, character in enumerate(text)
                for row, column in _GLYPHS[character]
            ]
        )
        x, y = ((cells[:, :2] - (23, 7.5)) * self.pitch * rng.normal(1, (0.035, 0.025))).T
        phases = rng.uniform(0, 7, 2)
        x = x - y * rng.normal(self.slant, 0.04) + rng.uniform(0, 1.2) * np.sin(x / 9 + phases[0])
        y = y + x * rng.normal(0, 0.015) + rng.uniform(0, 1.0) * np.sin(x / 21 + phases[1])
        drops = Drops(
            np.column_stack([x, y]) + rng.normal(0, 0.33, (len(x), 2)),
            cells[:, 2],
            self.radius * rng.normal(1, 0.05) * rng.normal(1, 0.07, len(x)),
            (self.density * rng.normal(1, 0.06) * rng.normal(1, 0.07, len(x))).clip(0, 0.95),
        )
        return drops.only(rng.random(len(x)) > 0.006)

    def fail(self, drops: Drops, fault: str, rng: np.random.Generator) -> Drops:
        if fault in (SLIGHT, "blocked nozzles"):
            count = rng.choice([2, 2, 3]) if fault == SLIGHT else rng.integers(4, 9)
            # Fewer than a line's worth all lie within one line.
            line = 7 * rng.integers(2) if count < 7 else 0
            first = line + rng.integers((7 if count < 7 else NOZZLES) - count + 1)
            return drops.only((drops.nozzles < first) | (drops.nozzles >= first + count))
        if fault == "double trigger":
            offset = rng.choice([-1, 1], 2) * rng.uniform((4, 0), (26, 7))
            again = drops.places + offset + rng.normal(0, 0.33, drops.places.shape)
            twice = drops.only(np.tile(np.arange(len(again)), 2))
            return replace(twice, places=np.concatenate([drops.places, again]))
        if fault == "smear":
            angle, length = rng.normal(0, 0.5) + np.pi * rng.integers(2), rng.uniform(7, 20)
            height = rng.uniform(-7, 7) * self.pitch[1]
            return replace(drops, wiped=(length * np.cos(angle), length * np.sin(angle), height))
        if fault == "low ink":
            left = rng.uniform(0.25, 0.55)
            faint = replace(drops, densities=drops.densities * left, radii=drops.radii * left**0.25)
            return faint.only(rng.random(len(drops.radii)) < 0.55 + left / 2)
        return drops.only(np.zeros(len(drops.radii), bool))


def lay_down(drops: Drops, places: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The share of the light that the ink takes, with the drops landing at `places`."""
    x, y = (places.astype(int).T[..., None] + np.arange(-4, 6)).clip(
        0, [[[shape[1] - 1]], [[shape[0] - 1]]]
    )
    # The bottle moves as it is printed, so a drop is wider than it is high.
    distance = np.hypot((x - places[:, :1])[:, None] / 1.35, (y - places[:, 1:])[..., None])
    cover = (drops.radii[:, None, None] + 0.5 - distance).clip(0, 1) * drops.densities[
        :, None, None
    ]
    ink = np.zeros(shape, np.float32)
    np.maximum.at(ink, (y[..., None], x[:, None]), cover.astype(np.float32))
    if drops.wiped:
        dx, dy, height = drops.wiped
        streak = np.zeros((41, 41), np.float32)
        cv2.line(streak, (20, 20), (20 + round(dx), 20 + round(dy)), 1, 2)
        rows = np.arange(shape[0], dtype=np.float32)[:, None] - places[:, 1].mean() - height
        touched = (2 - np.abs(rows) / 9).clip(0, 1).astype(np.float32)
        dragged = cv2.filter2D(ink * touched, -1, streak / streak.sum())
        ink = (ink * (1 - 0.8 * touched) + 1.1 * dragged).clip(0, 0.95)
    return ink
