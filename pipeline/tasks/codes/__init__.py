"""Inkjet codes on bottles and cans. Each camera frame is good or defective as a whole."""

from aoi.pipeline.task import Task
from aoi.pipeline.tasks.codes.params import CodeParams, CodeTraining

TASK = Task(
    name="codes",
    image_noun="frame",
    object_noun="defect",
    params=CodeParams,
    models=CodeTraining.models,
    sample_name="sample-codes",
    sample_settings=("train.preset=quick",),
    no_examples_advice="label some, or move the split, or let synthesize make them",
)
