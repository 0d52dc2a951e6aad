"""Merges params.yaml where two people have each added photos of new designs."""

import io
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError

from aoi.pipeline.system import files
from aoi.project import git
from aoi.project.params_file import editing_yaml

_KEY = "design_photos"


def merge_params(base: str, ours: str, theirs: str) -> str | None:
    """The three versions merged by lines, with both sides' `split.design_photos`.

    `aoi add` appends to that list, which git would take for a conflict. None if the sides have not
    both changed it, or if they conflict in something else.
    """
    yaml = editing_yaml()
    try:
        versions = [yaml.load(text) for text in (base, ours, theirs)]
    except YAMLError:
        return None
    splits, is_contested = [_splits(version) for version in versions], False
    for name in splits[0].keys() & splits[1].keys() & splits[2].keys():
        before, our, their = (list(split[name][_KEY]) for split in splits)
        if before != our != their != before:
            removed = set(before) - (set(our) & set(their))
            for split in splits:
                split[name][_KEY] = [p for p in dict.fromkeys(our + their) if p not in removed]
            is_contested = True
    if not is_contested:
        return None
    with tempfile.TemporaryDirectory(prefix="aoi-") as scratch:
        for side, version in zip(("base", "ours", "theirs"), versions):
            yaml.dump(version, text := io.StringIO())
            files.write_text(Path(scratch, side), text.getvalue())
        return git.ask(Path(scratch), "merge-file", "--stdout", "ours", "base", "theirs")


def _splits(content: Any) -> dict[str, Any]:
    """By dataset, each section `split` that lists design photos."""
    try:
        sections = {name: entry["split"] for name, entry in content["datasets"].items()}
        return {
            name: split for name, split in sections.items() if isinstance(split.get(_KEY), list)
        }
    except (AttributeError, KeyError, TypeError):  # `aoi status` explains what is wrong with it
        return {}
