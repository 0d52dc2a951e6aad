"""The baseline for codes: a frame is defective if it has more or less ink than good ones have."""

from dataclasses import asdict

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.codes.lettering import Lettering, lettering_of
from aoi.pipeline.codes.strokes import ink_of
from aoi.pipeline.models.detections import Detections
from aoi.pipeline.models.job import Job, Trained

_FRAMES_COUNTED = 1000


def train(job: Job) -> Trained:
    lettering = lettering_of(job.real_rows, job.store, job.params.synthesize.ink)
    good = [row for row in job.real_rows if not len(row["boxes"])]
    regions = (job.store.read_window(row)[0] for row in good[:: 1 + len(good) // _FRAMES_COUNTED])
    counts = [_count(region, lettering)[0] for region in regions]
    usual = {"usual": float(np.mean(counts)), "spread": float(np.std(counts)) + 1}
    return Trained({"lettering": asdict(lettering)} | usual)


class Runner:
    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._settings, self._lettering = card.settings, Lettering(**card.settings["lettering"])

    def __call__(self, region: np.ndarray) -> Detections:
        count, box = _count(region, self._lettering)
        deviations = abs(count - self._settings["usual"]) / self._settings["spread"]
        return Detections.verdict(box, deviations / (deviations + 3))


def _count(region: np.ndarray, lettering: Lettering) -> tuple[int, np.ndarray]:
    box = geometry.around(lettering.centre_of(region), 1.15 * np.array(lettering.size))
    x1, y1, x2, y2 = np.maximum(box / lettering.shrink, 0).astype(int)
    return int((ink_of(lettering.fine(region))[y1:y2, x1:x2] > 127).sum()), box
