"""The six kinds of defect that aoi knows, and which of a dataset's classes stands for each."""

from typing import Literal

from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import AnnotateParams

Shape = Literal["across", "edge", "clear"]

# By kind: its shape, and whether it removes copper.
KINDS: dict[str, tuple[Shape, bool]] = {
    "open": ("across", True),
    "short": ("across", False),
    "mousebite": ("edge", True),
    "spur": ("edge", False),
    "pin-hole": ("clear", True),
    "copper": ("clear", False),
}

_OTHER_NAMES = {
    "open": ("open circuit",),
    "short": ("short circuit", "bridge"),
    "mousebite": ("nick", "notch"),
    "spur": ("protrusion",),
    "pin-hole": (),
    "copper": ("spurious copper", "excess copper", "residual copper"),
}
_KIND_BY_NAME = {
    class_key(name): kind for kind, names in _OTHER_NAMES.items() for name in (kind, *names)
}

# What the checks of the copper call a fault that is of none of these kinds.
MISSING_COPPER, UNEXPLAINED = "missing copper", "unexplained"
OVER_ETCH, UNDER_ETCH = "over-etch", "under-etch"
FINDING_NAMES = ("open", "short", MISSING_COPPER, OVER_ETCH, UNDER_ETCH, UNEXPLAINED)


def classes_by_kind(params: AnnotateParams) -> dict[str, str]:
    """For each kind, such as `open`, the class that a label of that name would get.

    So a class that was renamed or merged through `annotate.aliases` keeps its kinds.
    """
    by_key = {class_key(name): name for name in params.classes}
    aliases = {class_key(alias): by_key[class_key(name)] for alias, name in params.aliases.items()}
    ignored = set(map(class_key, params.ignore))
    known = by_key | aliases
    by_kind = {kind_of(key): name for key, name in known.items() if key not in ignored}
    return {kind: by_kind[kind] for kind in deeppcb.CLASSES if kind in by_kind}


def kind_of(name: str) -> str | None:
    """The kind that a class's name says, such as `open` for `Open_Circuit`."""
    return _KIND_BY_NAME.get(class_key(name))


def learnt_classes(manifest: ModelManifest) -> dict[str, str]:
    """`classes_by_kind` as a model was trained. One that does not list them has the usual names."""
    named = manifest.settings.get("classes")
    return classes_by_kind(AnnotateParams(classes=manifest.classes)) if named is None else named
