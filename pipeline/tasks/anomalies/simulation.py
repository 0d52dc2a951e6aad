"""Simulates photos of one small assembled board on a dusty mat, in the layout of MVTec AD."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.simulation import ORIGIN
from aoi.pipeline.simulation.layout import draw_layout

FAULTS = "missing", "shifted", "bridged", "scratched", "misplaced", "absent"
PHOTO_SIZE = 640, 480  # px
_BOARD_SIZE, _COLUMNS, _ROWS = (360, 240), 5, 4  # px, and the grid on which components sit
_MAT, _SOLDER_MASK, _TIN = (70, 120, 45), (120, 60, 20), (190, 190, 185)  # BGR
_BODIES = (30, 30, 32), (85, 125, 165), (40, 40, 170)
_COPPER_GAIN = 0.35  # by which the solder mask is brighter over copper
_SPECKS = 6
_MISPLACED_TURN = 35  # degrees


@dataclass(frozen=True)
class ModuleLine:
    """A seeded line. Boards lie near one of `turns`, in degrees, and a little off centre."""

    good: int = 20  # photos in train
    test_good: int = 12
    per_fault: int = 2
    turns: tuple[float, ...] = (0, 180)
    design: int = 0
    seed: int = 0

    def write(self, folder: Path) -> None:
        """Write train/good, test/good, a folder in test for each fault, and manifest.csv."""
        counts = {"train/good": self.good, "test/good": self.test_good}
        counts |= {f"test/{fault}": self.per_fault for fault in FAULTS}
        names = [f"{home}/{n:03}.jpg" for home, count in counts.items() for n in range(count)]
        for number, name in enumerate(names):
            kind = name.split("/")[1]
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            photo = self.photo(number, kind if kind in FAULTS else None)
            (folder / name).write_bytes(cv2.imencode(".jpg", photo)[1])
        rows = ([name, ORIGIN[1]] for name in names)
        (folder / "manifest.csv").write_text(csv_text(["image", ORIGIN[0]], rows))

    def photo(self, number: int, fault: str | None = None) -> np.ndarray:
        """The BGR photo of one board, which is good or has one of FAULTS."""
        rng = np.random.default_rng([self.seed, number])
        photo = np.full((*PHOTO_SIZE[::-1], 3), _MAT, np.uint8)
        for speck in rng.integers(0, PHOTO_SIZE, (_SPECKS, 2)):
            cv2.line(photo, speck, speck + rng.integers(-3, 4, 2), (170, 190, 170), 1, cv2.LINE_AA)
        turn = self.turns[number % len(self.turns)] + rng.normal(0, 2)
        centre = np.divide(_BOARD_SIZE, 2)
        pose = cv2.getRotationMatrix2D(centre, turn + _MISPLACED_TURN * (fault == "misplaced"), 1)
        pose[:, 2] += np.divide(PHOTO_SIZE, 2) - centre + rng.normal(0, 8, 2)
        if fault != "absent":
            board = self._board(fault, rng)
            cv2.warpAffine(board, pose, PHOTO_SIZE, photo, borderMode=cv2.BORDER_TRANSPARENT)
        light = cv2.resize(rng.uniform(0.9, 1.1, (2, 2, 1)).repeat(3, 2).astype("f4"), PHOTO_SIZE)
        noise = 2 * rng.standard_normal(photo.shape, np.float32)
        return cv2.convertScaleAbs(cv2.GaussianBlur(photo * light, (0, 0), 0.7) + noise)

    def _board(self, fault: str | None, rng: np.random.Generator) -> np.ndarray:
        design = np.random.default_rng(self.design)
        copper = draw_layout((2 * _BOARD_SIZE[0], 2 * _BOARD_SIZE[1]), design).astype(np.float32)
        relief = cv2.resize(copper, _BOARD_SIZE, interpolation=cv2.INTER_AREA)[..., None]
        board = (_SOLDER_MASK * (1 + _COPPER_GAIN * relief)).astype(np.uint8)
        pitch, victim = np.divide(_BOARD_SIZE, (_COLUMNS, _ROWS)), rng.integers(_COLUMNS * _ROWS)
        for number, place in enumerate(np.ndindex(_COLUMNS, _ROWS)):
            half = design.integers((11, 7), (19, 12))[:: design.choice([1, -1])]
            centre = (pitch * np.add(place, 0.5) + design.uniform(-7, 7, 2)).astype(int)
            body = _BODIES[design.integers(len(_BODIES))]
            _mount(board, centre, half, body, fault if number == victim else None, rng)
        return board


def _mount(
    board: np.ndarray,
    centre: np.ndarray,
    half: np.ndarray,
    body: tuple[int, int, int],
    fault: str | None,
    rng: np.random.Generator,
) -> None:
    """Draw a component that reaches `half` (x, y) px from its centre, with a pad at each end."""
    along = half * (half == half.max()) if half[0] != half[1] else half * (1, 0)
    pad = half - along + 4 * np.sign(along)
    for end in centre - along, centre + along:
        cv2.rectangle(board, end - pad, end + pad, _TIN, cv2.FILLED)
    seat = centre + rng.integers(-1, 2, 2) + (half - along) * (fault == "shifted")
    if fault != "missing":
        cv2.rectangle(board, seat - half + 1, seat + half - 1, body, cv2.FILLED)
    if fault == "bridged":
        cv2.line(board, centre - along, centre + half, _TIN, 8, cv2.LINE_AA)
    if fault == "scratched":
        cv2.line(board, centre - (30, 22), centre + (30, 14), (215, 220, 225), 2, cv2.LINE_AA)
