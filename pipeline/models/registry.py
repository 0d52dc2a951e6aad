"""Each model's network and runner. They are named, not imported: inspection needs no torch."""

import pkgutil
from typing import Any

_PAPER = "pipeline.models.paper.network:PaperDetector", "pipeline.models.paper.runner:Runner"
MODELS = {
    "cascade": ("pipeline.models.cascade.network:Cascade", "pipeline.models.cascade.runner:Runner"),
    "gpp": _PAPER,
    "gpp-ungrouped": _PAPER,
    "ssd-fpn": _PAPER,
    "image-processing": (None, "pipeline.models.image_processing:Runner"),
}


def network_class(model: str) -> Any:
    """None for a model that needs no training."""
    name = MODELS[model][0]
    return name and pkgutil.resolve_name(name)


def runner_class(model: str) -> Any:
    return pkgutil.resolve_name(MODELS[model][1])
