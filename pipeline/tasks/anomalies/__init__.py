"""Assembled boards and other parts: a model learns good ones, and shows where another differs."""

from aoi.pipeline.task import Task
from aoi.pipeline.tasks.anomalies.params import MISPLACED, NO_PART, AnomalyParams, AnomalyTraining

TASK = Task(
    name="anomalies",
    image_noun="photo",
    object_noun="defect",
    params=AnomalyParams,
    models=AnomalyTraining.models,
    sample_name="sample-anomalies",
    sample_settings=("train.side=320",),
    finding_names=(NO_PART, MISPLACED),
)
