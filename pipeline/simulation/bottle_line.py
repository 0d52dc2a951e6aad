"""A few days of a bottling line, written as its camera would keep them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.catalog.sheet import sheet_text
from aoi.pipeline.simulation.board_line import FIRST_DAY, ORIGIN
from aoi.pipeline.simulation.bottles import BOTTLES, Station
from aoi.pipeline.simulation.printer import FAULTS, SLIGHT
from aoi.pipeline.workers import progress


@dataclass(frozen=True)
class Frame:
    taken: datetime
    pixels: np.ndarray
    fault: str | None
    code: list[float] | None  # the box of the ink


@dataclass(frozen=True)
class BottleLine:
    days: int = 6
    frames_per_day: int = 80
    defective: float = 0.1  # a third of them are slight
    bottle: int = 0
    first_day: int = 0
    seed: int = 0

    def frames(self) -> Iterator[Frame]:
        for day in range(self.first_day, self.first_day + self.days):
            rng = np.random.default_rng([self.seed, self.bottle, day])
            station = Station(BOTTLES[self.bottle], rng)
            count = round(self.defective * self.frames_per_day)
            faults = [
                SLIGHT if n % 3 == 0 else FAULTS[(n - n // 3 + day) % 5] for n in range(count)
            ]
            midnight = datetime.combine(FIRST_DAY + timedelta(day), time())
            for number, lot in enumerate(rng.permutation(self.frames_per_day)):
                taken = midnight + timedelta(seconds=number * 86400 // self.frames_per_day)
                lines = f"{taken:%Y%m%d}", f"{taken:%H:%M}T3{'ace'[taken.hour // 8]}"
                drops = station.printer.print(lines, rng)
                fault = faults[lot] if lot < count else None
                if fault:
                    drops = station.printer.fail(drops, fault, rng)
                pixels, code = station.photograph(drops, rng)
                yield Frame(taken, pixels, fault, code)

    def write(self, folder: Path) -> None:
        """DAY/TIME.jpg, and in each day's folder a manifest.csv with the verdicts."""
        rows: dict[Path, list] = {}
        for frame in progress(self.frames(), "simulate", self.days * self.frames_per_day):
            path = folder / f"{frame.taken:%Y-%m-%d/%H%M%S}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(".jpg", frame.pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])[1])
            verdict = "defective" if frame.fault else "good"
            rows.setdefault(path.parent, []).append([path.name, verdict, frame.fault, ORIGIN[1]])
        for day, own in rows.items():
            (day / "manifest.csv").write_text(
                sheet_text(["image", "verdict", "kind", ORIGIN[0]], own)
            )
