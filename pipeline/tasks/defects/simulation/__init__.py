"""Simulates a few days of a bare-board line, and writes them as a plant would keep them."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.simulation import FIRST_DAY, ORIGIN
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.defects.simulation.scanner import Scanner
from aoi.pipeline.tasks.defects.synthesis.hard_clean import hard_clean
from aoi.pipeline.tasks.defects.synthesis.painting import add_defect

# Set by hand.
_DEFECTIVE_PROBABILITY = 0.7
_UPSIDE_DOWN_PROBABILITY = 0.15
_BOX_MARGIN = 8  # px between a defect and its box
_CLEARANCE = 20  # px that a defect keeps from the board's edge and from other boxes


@dataclass(frozen=True)
class BoardLine:
    """A seeded line that etches and scans several designs of `size` (width, height) in px."""

    designs: int = 3
    days: int = 6
    scans_per_day: int = 9
    size: tuple[int, int] = (1180, 900)
    seed: int = 0

    def write(self, folder: Path) -> None:
        """Write templates/DESIGN.png, scans/DAY/DESIGN_N.png and .txt, and manifest.csv."""
        rngs = (np.random.default_rng([self.seed, n]) for n in range(self.designs))
        layouts = {
            f"design-{chr(ord('a') + n)}": draw_layout(self.size, rng) for n, rng in enumerate(rngs)
        }
        (folder / "templates").mkdir(parents=True)
        for design, copper in layouts.items():
            _save(folder / "templates" / f"{design}.png", ~copper * np.uint8(255))
        rows = []
        for number in progress(range(self.days * self.scans_per_day), "simulate"):
            rng = np.random.default_rng([self.seed, 1000, number])
            day = FIRST_DAY + timedelta(number // self.scans_per_day)
            design = list(layouts)[number % self.designs]
            image = f"scans/{day}/{design}_{number + 1:04}.png"
            defective = rng.random() < _DEFECTIVE_PROBABILITY
            scan, labels = scan_board(layouts[design], rng, defective)
            (folder / image).parent.mkdir(parents=True, exist_ok=True)
            _save(folder / image, scan)
            (folder / image).with_suffix(".txt").write_text(labels)
            shift = "early" if number % self.scans_per_day < self.scans_per_day / 2 else "late"
            rows.append([image, f"templates/{design}.png", day, design, shift, ORIGIN[1]])
        columns = ["image", "template", "date", "design", "shift", ORIGIN[0]]
        (folder / "manifest.csv").write_text(csv_text(columns, rows))


def scan_board(
    layout: np.ndarray, rng: np.random.Generator, defective: bool
) -> tuple[np.ndarray, str]:
    """Etch a board from the boolean `layout`, add defects if it is `defective`, and scan it.

    Returns the uint8 grey scan, and its labels as DeepPCB's lines `x1 y1 x2 y2 class` in scan px.
    """
    size = layout.shape[1], layout.shape[0]
    scanner = Scanner(
        angle=rng.normal(0, 1) + 180 * (rng.random() < _UPSIDE_DOWN_PROBABILITY),
        scale=rng.normal(1, 0.004),
        shift=(rng.uniform(-20, 20), rng.uniform(-20, 20)),
        wobble=rng.uniform(0, 1.5),
        substrate=rng.uniform(185, 220),
        falloff=rng.uniform(0.2, 0.45),
    )
    copper = hard_clean(layout * np.uint8(255), rng) > 0
    avoid = np.ones_like(copper)
    avoid[_CLEARANCE:-_CLEARANCE, _CLEARANCE:-_CLEARANCE] = False
    lines = []
    classes = rng.permutation(2 * len(deeppcb.CLASSES)) % len(deeppcb.CLASSES)  # each at most twice
    count = rng.integers(3, 9)
    for class_index in classes[: count if defective else 0]:
        if (tight_box := add_defect(copper, deeppcb.CLASSES[class_index], avoid, rng)) is not None:
            x1, y1, x2, y2 = tight_box + np.array([-1, -1, 1, 1]) * _BOX_MARGIN
            left, top = max(x1 - _CLEARANCE, 0), max(y1 - _CLEARANCE, 0)
            avoid[top : y2 + _CLEARANCE, left : x2 + _CLEARANCE] = True
            corners = np.array([[x1, y1], [x2, y1], [x1, y2], [x2, y2]])
            corners = scanner.to_scan(corners - 0.5, size)
            box = (np.concatenate([corners.min(0), corners.max(0)]) + 0.5).round().astype(int)
            lines.append(" ".join(map(str, [*box, class_index + 1])) + "\n")
    return scanner.photograph(copper, rng), "".join(lines)


def _save(path: Path, pixels: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".png", pixels)[1])
