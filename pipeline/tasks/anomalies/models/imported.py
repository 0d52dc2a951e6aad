"""The model `onnx` for anomalies: anomalib's export, with a threshold from val's good photos."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from aoi.pipeline.imported import model as imported
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.anomalies.params import FEWEST_PHOTOS, AnomalyParams
from aoi.pipeline.tasks.anomalies.photo_kind import PhotoKind, shows_colour
from aoi.pipeline.tasks.anomalies.threshold import Calibrator
from aoi.pipeline.training.context import Calibration, ModelCode, TrainedModel, TrainingContext

_ANOMALIBS_THRESHOLD = 0.5  # to which it normalises its scores


def take_file(context: TrainingContext[AnomalyParams]) -> TrainedModel:
    """Train's photos have no say in the threshold, since the model has probably learnt them."""
    taken, train = imported.take_file(context), context.params.train
    if taken.settings["tool"] != "anomalib":
        raise InputError(f"train.weights: {train.weights} is a detector, and not anomalib's")
    windows = [sample.window for sample in context.samples]
    sizes = [s.image_size or (s.window.width, s.window.height) for s in context.samples]
    photos = PhotoKind.of(
        sizes, all(shows_colour(context.store.read_window(w)[0]) for w in windows)
    )

    def calibrate(good: Sequence[float], faulty: Sequence[float]) -> Calibration | float:
        if len(good) >= FEWEST_PHOTOS:
            return Calibrator([], {}, train)(good, faulty)
        if taken.settings["is_normalised"]:
            return _ANOMALIBS_THRESHOLD
        raise InputError(
            f"train.weights: {train.weights} has no threshold of its own; put {FEWEST_PHOTOS} or "
            "more good photos that it has not learnt into val, with split.method: given"
        )

    return replace(taken, settings=taken.settings | {"photos": asdict(photos)}, calibrate=calibrate)


MODEL = ModelCode(take_file, imported.MODEL.runner)
