"""What makes reruns incremental: remembered file facts, and results named by their inputs."""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from aoi.pipeline import files

_NAME_DIGITS = 16  # of the content's hash, in a result's name


class FileMemo:
    """Remembers `compute(path)` for as long as the file is untouched. Safe to delete."""

    def __init__(self, store: Path, compute: Callable[[str], Any], version: str = "") -> None:
        self._store, self._compute, self._version = store, compute, version
        self._used: dict[str, Any] = {}
        try:
            self._known = json.loads(store.read_bytes())[version]
        except (OSError, ValueError, KeyError):
            self._known = {}

    def __call__(self, path: str | Path) -> Any:
        """`compute(path)`, from memory if the file's size and times are unchanged."""
        path, stamp = str(path), files.stamp(path)
        entry = self._used.get(path) or self._known.get(path)
        if entry is None or entry[0] != stamp:
            entry = [stamp, self._compute(path)]
        self._used[path] = entry
        return entry[1]

    def save(self) -> None:
        """Store the results that this run asked for, and forget the others."""
        if self._used != self._known:
            files.write_text(self._store, json.dumps({self._version: self._used}))


def publish(scratch: Path, folder: Path, key: str) -> str:
    """Move a finished result into `folder`, named by its inputs and by its own content."""
    name = f"{key}-{files.hash_file(scratch)[:_NAME_DIGITS]}.arrow"
    os.replace(scratch, folder / name)
    return name


def intact_results(folder: Path, hash_of: Callable[[Path], str]) -> dict[str, str]:
    """The published results by key. A damaged one is left out, and so is made again."""
    found = {}
    for path in folder.glob("*-*.arrow"):
        key, _, digest = path.stem.partition("-")
        if hash_of(path)[:_NAME_DIGITS] == digest:
            found[key] = path.name
    return found


def prune(folder: Path, keep: Collection[str]) -> None:
    """Delete all in `folder` but the names in `keep`. Only for folders that aoi alone writes."""
    for path in folder.iterdir():
        if path.name not in keep:
            files.remove(path)
