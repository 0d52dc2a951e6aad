"""Which of a dataset's classes stands for each of the six kinds of defect that aoi knows."""

from aoi.pipeline import deeppcb
from aoi.pipeline.classes import class_key
from aoi.pipeline.params import AnnotateParams


def classes_by_kind(params: AnnotateParams) -> dict[str, str]:
    """For each kind, such as `open`, the class that a label of that name would get.

    So a class that was renamed or merged through `annotate.aliases` keeps its kinds.
    """
    own = {class_key(name): name for name in params.classes}
    known = own | {class_key(alias): own[class_key(name)] for alias, name in params.aliases.items()}
    ignored = set(map(class_key, params.ignore))
    keys = {kind: class_key(kind) for kind in deeppcb.CLASSES}
    return {kind: known[key] for kind, key in keys.items() if key in known.keys() - ignored}
