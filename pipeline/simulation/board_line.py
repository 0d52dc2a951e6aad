"""A few days of a bare-board line, written as a plant would keep them."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.catalog.sheet import sheet_text
from aoi.pipeline.classes import DEFECT_CLASSES
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.simulation.scanner import Scanner
from aoi.pipeline.synthesis.defects import add_defect
from aoi.pipeline.synthesis.hard_clean import hard_clean
from aoi.pipeline.workers import progress

FIRST_DAY = date(2026, 3, 2)
# The manifest says so of every image, so that a report can say so wherever the images go.
ORIGIN = "origin", "simulated"
_BOX_MARGIN = 8


@dataclass(frozen=True)
class BoardLine:
    designs: int = 3
    days: int = 6
    scans_per_day: int = 9
    size: tuple[int, int] = (1180, 900)
    seed: int = 0

    def write(self, folder: Path) -> None:
        """templates/DESIGN.png, scans/DAY/DESIGN_N.png with a .txt beside each, manifest.csv."""
        layouts = {
            f"design-{chr(ord('a') + n)}": draw_layout(
                self.size, np.random.default_rng([self.seed, n])
            )
            for n in range(self.designs)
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
            scan, labels = scan_board(layouts[design], rng, defective=rng.random() < 0.7)
            (folder / image).parent.mkdir(parents=True, exist_ok=True)
            _save(folder / image, scan)
            (folder / image).with_suffix(".txt").write_text(labels)
            shift = "early" if number % self.scans_per_day < self.scans_per_day / 2 else "late"
            rows.append([image, f"templates/{design}.png", day, design, shift, ORIGIN[1]])
        columns = ["image", "template", "date", "design", "shift", ORIGIN[0]]
        (folder / "manifest.csv").write_text(sheet_text(columns, rows))


def scan_board(
    layout: np.ndarray, rng: np.random.Generator, defective: bool
) -> tuple[np.ndarray, str]:
    """One raw scan of a board etched from `layout`, and its labels as DeepPCB text."""
    size = layout.shape[1], layout.shape[0]
    scanner = Scanner(
        angle=rng.normal(0, 1) + 180 * (rng.random() < 0.15),
        scale=rng.normal(1, 0.004),
        shift=(rng.uniform(-20, 20), rng.uniform(-20, 20)),
        wobble=rng.uniform(0, 1.5),
        substrate=rng.uniform(185, 220),
        falloff=rng.uniform(0.2, 0.45),
    )
    copper = hard_clean(layout * np.uint8(255), rng) > 0
    avoid = np.pad(np.zeros(np.subtract(copper.shape, 40), bool), 20, constant_values=True)
    lines = []
    for number in rng.permutation(12)[: rng.integers(3, 9) * defective] % len(DEFECT_CLASSES):
        if (tight := add_defect(copper, DEFECT_CLASSES[number], avoid, rng)) is not None:
            x1, y1, x2, y2 = tight + np.array([-1, -1, 1, 1]) * _BOX_MARGIN
            avoid[max(y1 - 20, 0) : y2 + 20, max(x1 - 20, 0) : x2 + 20] = True
            corners = scanner.to_scan(
                np.array([[x1, y1], [x2, y1], [x1, y2], [x2, y2]]) - 0.5, size
            )
            box = (np.concatenate([corners.min(0), corners.max(0)]) + 0.5).round().astype(int)
            lines.append(" ".join(map(str, [*box, number + 1])) + "\n")
    return scanner.photograph(copper, rng), "".join(lines)


def _save(path: Path, pixels: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".png", pixels)[1])
