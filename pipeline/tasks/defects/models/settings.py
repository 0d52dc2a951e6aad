"""The settings that every model of binarised boards stores in model.json for the copper checks."""

from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.tasks.defects.kinds import classes_by_kind
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.tasks.defects.synthesis.conventions import learn_conventions
from aoi.pipeline.training.context import TrainingContext


def copper_settings(context: TrainingContext[DefectParams]) -> JsonObject:
    """The class of each kind of defect, and copper's tone if `tile.copper` does not give it."""
    params, classes = context.params, classes_by_kind(context.params.annotate)
    if params.tile.copper or params.tile.colour:
        return {"classes": classes}
    bright: bool | None = params.synthesize.copper == "bright"
    if params.synthesize.copper == "auto":
        bright = learn_conventions(context.real_samples, context.store, classes).bright_copper
    return {"classes": classes} | ({} if bright is None else {"bright_copper": bright})
