"""The model `onnx`: finds which tool wrote `train.weights`, and runs it as that tool would."""

from pathlib import Path
from typing import Any

from aoi.pipeline.imported import anomalib, ultralytics
from aoi.pipeline.imported.feeding import GRAPH
from aoi.pipeline.imported.onnx_file import read_onnx_file
from aoi.pipeline.inference.runner import Runner, Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


def take_file(context: TrainingContext[Any]) -> TrainedModel:
    """Check the file, and read its classes and sizes. Nothing is learnt."""
    path, annotate = context.params.train.weights, context.params.annotate
    assert path
    try:
        file = read_onnx_file(Path(path))
        if ultralytics.is_from_ultralytics(file):
            tool, settings = "Ultralytics", ultralytics.detector_settings(file, annotate)
        elif anomalib.is_from_anomalib(file):
            tool, settings = "anomalib", anomalib.anomalib_settings(file, annotate.classes)
        else:
            raise InputError(
                "is neither a detector of Ultralytics nor a model of anomalib 2; its outputs are "
                + ", ".join(file.outputs)
            )
    except InputError as error:
        raise InputError(f"train.weights: {path} {error}") from None
    return TrainedModel(
        settings=settings | {"tool": tool},
        graphs={GRAPH: file.graph},
        provenance={"imported": {"tool": tool, "exported": ultralytics.export_day(file)}},
    )


def _runner(sessions: Sessions, manifest: ModelManifest) -> Runner:
    is_anomalib = manifest.settings["tool"] == "anomalib"
    return (anomalib.AnomalibRunner if is_anomalib else ultralytics.YoloRunner)(sessions, manifest)


MODEL: ModelCode[Any] = ModelCode(take_file, _runner)
