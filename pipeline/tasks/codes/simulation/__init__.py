"""Simulates a few days of a bottling line, and writes them as its camera would keep them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.simulation import FIRST_DAY, ORIGIN
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tasks.codes.simulation.bottles import BOTTLES, DayConditions
from aoi.pipeline.tasks.codes.simulation.caps import PRINTER, CapStation
from aoi.pipeline.tasks.codes.simulation.fonts import FontName
from aoi.pipeline.tasks.codes.simulation.misprints import MISPRINTS, misprint
from aoi.pipeline.tasks.codes.simulation.printer import FAULTS, SLIGHT

_JPEG_QUALITY = 92
_SECONDS_PER_DAY = 86400


@dataclass(frozen=True)
class SimulatedFrame:
    """One uint8 grey camera frame, with its ground truth.

    `fault` is None for a good code. `code` is the xyxy box of the ink, or None if there is none.
    `text` is what should have been printed, with | between its lines.
    """

    taken: datetime
    pixels: np.ndarray
    fault: str | None
    code: list[float] | None
    text: str


@dataclass(frozen=True)
class BottleLine:
    """A seeded line that prints a date code on each bottle, and photographs it."""

    days: int = 6
    frames_per_day: int = 80
    defective: float = 0.1  # fraction of the frames; a third of those have the slight fault
    bottle: int = 0  # index into BOTTLES
    first_day: int = 0  # days after FIRST_DAY
    seed: int = 0
    caps: bool = False  # round caps at any angle, in place of the bottle
    font: FontName = "dots"
    misprints: tuple[str, ...] = ()  # faults from MISPRINTS, in place of those of the printer

    def frames(self) -> Iterator[SimulatedFrame]:
        """Yield the frames in order of time. Each day has its own light, focus and ink."""
        for day in range(self.first_day, self.first_day + self.days):
            rng = np.random.default_rng([self.seed, self.bottle, day])
            station = self._station(rng)
            count = round(self.defective * self.frames_per_day)
            faults = [
                SLIGHT if n % 3 == 0 else FAULTS[(n - n // 3 + day) % len(FAULTS)]
                for n in range(count)
            ]
            if self.misprints:
                faults = [self.misprints[(n + day) % len(self.misprints)] for n in range(count)]
            midnight = datetime.combine(FIRST_DAY + timedelta(day), time())
            for number, fault_index in enumerate(rng.permutation(self.frames_per_day)):
                taken = midnight + timedelta(
                    seconds=number * _SECONDS_PER_DAY // self.frames_per_day
                )
                lines = f"{taken:%Y%m%d}", f"{taken:%H:%M}T3{'ace'[taken.hour // 8]}"
                drops = station.printer.print(lines, rng)
                fault = faults[fault_index] if fault_index < count else None
                if fault in MISPRINTS:
                    drops = misprint(station.printer, lines, fault, rng)
                elif fault:
                    drops = station.printer.fail(drops, fault, rng)
                pixels, code = station.photograph(drops, rng)
                yield SimulatedFrame(taken, pixels, fault, code, "|".join(lines))

    def _station(self, rng: np.random.Generator) -> DayConditions | CapStation:
        if self.caps:
            return CapStation(replace(PRINTER, font=self.font), rng)
        bottle = BOTTLES[self.bottle]
        return DayConditions(replace(bottle, printer=replace(bottle.printer, font=self.font)), rng)

    def write(self, folder: Path) -> None:
        """Write DAY/TIME.jpg, and in each day's folder a manifest.csv with the verdicts.

        A line that misprints also states each frame's text.
        """
        columns = ["image", "verdict", "kind", ORIGIN[0], *(["text"] if self.misprints else [])]
        rows: dict[Path, list[list[str | None]]] = {}
        for frame in progress(self.frames(), "simulate", self.days * self.frames_per_day):
            path = folder / f"{frame.taken:%Y-%m-%d/%H%M%S}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
            path.write_bytes(cv2.imencode(".jpg", frame.pixels, options)[1])
            verdict = "defective" if frame.fault else "good"
            cells = [path.name, verdict, frame.fault, ORIGIN[1], frame.text]
            rows.setdefault(path.parent, []).append(cells[: len(columns)])
        for day, day_rows in rows.items():
            (day / "manifest.csv").write_text(csv_text(columns, day_rows))
