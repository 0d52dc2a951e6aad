"""Components on populated boards: each part in a colour photo is found and classified."""

from aoi.pipeline.task import Task
from aoi.pipeline.tasks.components.params import PartParams, PartTraining

TASK = Task(
    name="components",
    image_noun="photo",
    object_noun="part",
    params=PartParams,
    models=PartTraining.models,
    sample_name="sample-components",
    sample_settings=("train.preset=quick",),
)
