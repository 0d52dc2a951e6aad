"""Defects on bare circuit boards, found by comparing each scan with its golden template."""

from aoi.pipeline.task import Task
from aoi.pipeline.tasks.defects.kinds import FINDING_NAMES
from aoi.pipeline.tasks.defects.params import DefectParams, DefectTraining

TASK = Task(
    name="defects",
    image_noun="scan",
    object_noun="defect",
    params=DefectParams,
    models=DefectTraining.models,
    sample_name="sample-boards",
    sample_settings=("train.preset=quick", "synthesize.tiles=200"),
    finding_names=FINDING_NAMES,
    no_examples_advice="label some, or move the split, or let synthesize make them (it needs "
    "synthesize.tiles above 0, and the six usual classes)",
)
