"""The baseline for codes: a frame is defective if it has more or less ink than good ones have."""

from dataclasses import asdict

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.codes.barcodes.model import with_barcodes
from aoi.pipeline.tasks.codes.good_frames import good_frames
from aoi.pipeline.tasks.codes.locator.lettering import Lettering, learn_lettering
from aoi.pipeline.tasks.codes.locator.strokes import ink_of
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tiles.windows import Planes
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

_FRAMES_COUNTED = 1000
_BOX_GROWTH = 1.15  # of a typical code's box, within which ink is counted
_HALF_SURE = 3  # standard deviations from the usual count, at which the score is 0.5


def train(context: TrainingContext[CodeParams]) -> TrainedModel:
    """Learn the mean and the standard deviation of the count of ink pixels in good frames."""
    frames, _ = good_frames(context.real_samples, context.store)
    lettering = learn_lettering(frames, context.params.synthesize.ink)
    good = [sample.window for sample in context.real_samples if not sample.boxes]
    regions = (context.store.read_window(w)[0] for w in good[:: 1 + len(good) // _FRAMES_COUNTED])
    counts = [_count(region, lettering)[0] for region in regions]
    usual = {"usual": float(np.mean(counts)), "spread": float(np.std(counts)) + 1}
    return TrainedModel({"lettering": asdict(lettering), **usual})


class InkCounter:
    """Scores a frame by the z-score of its count."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._lettering = Lettering(**manifest.settings["lettering"])
        self._usual, self._spread = manifest.settings["usual"], manifest.settings["spread"]

    def detect(self, planes: Planes) -> Detections:
        """One box, on the place that was counted."""
        count, box = _count(planes[0], self._lettering)
        deviations = abs(count - self._usual) / self._spread
        return Detections.single(box, deviations / (deviations + _HALF_SURE))


def _count(region: np.ndarray, lettering: Lettering) -> tuple[int, np.ndarray]:
    box = geometry.around(lettering.centre_of(region), _BOX_GROWTH * np.array(lettering.size))
    x1, y1, x2, y2 = np.maximum(box / lettering.shrink, 0).astype(int)
    return int((ink_of(lettering.normalised(region))[y1:y2, x1:x2] > 127).sum()), box


MODEL = with_barcodes(ModelCode(train, InkCounter))
