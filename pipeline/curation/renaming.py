"""Renames and merges classes, by aliases, so that no label file or correction has to change."""

from collections.abc import Sequence

from aoi.pipeline.annotations.prelabels import MARKERS
from aoi.pipeline.curation.fields import choose
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.system.errors import InputError


def renamed_classes(
    params: AnnotateParams, old: Sequence[str], new: str
) -> tuple[list[str], dict[str, str]]:
    """`annotate.classes` and `annotate.aliases` after the classes `old` have become `new`.

    If `new` is a class already, the others are merged into it.
    """
    new = new.strip()
    key = class_key(new)
    if not old or not key or not new.isprintable() or "${" in new or key in map(class_key, MARKERS):
        raise InputError(f"name the classes to rename, and then a plain new name; {new!r} is none")
    merged = {class_key(choose(name, params.classes, "class")) for name in old} | {key}
    if key in map(class_key, params.ignore):
        raise InputError(f"{new!r} is under annotate.ignore, so its boxes would be dropped")
    for alias, name in params.aliases.items():
        if class_key(alias) == key and class_key(name) not in merged:
            raise InputError(f"in label files {new!r} means {name!r}; choose another name")
    former = [name for name in params.classes if class_key(name) in merged]
    classes = list(dict.fromkeys(new if name in former else name for name in params.classes))
    aliases = {
        alias: new if class_key(name) in merged else name for alias, name in params.aliases.items()
    }
    # Even a mere change of spelling is kept, since the ids of boxes were made from the old one.
    aliases |= dict.fromkeys(former, new)
    aliases.pop(new, None)
    return classes, aliases
