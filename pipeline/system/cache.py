"""Caches that make reruns incremental: results per file, and files named by their inputs."""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from aoi.pipeline.system import files

_NAME_DIGITS = 16  # of the content's hash, in a result's name


class FileMemo:
    """Caches `compute(path)` for the files in `folder`, until a file's size or times change.

    The results are kept in the file `store`, which is safe to delete.
    """

    def __init__(
        self, store: Path, folder: Path, compute: Callable[[str], Any], version: str = ""
    ) -> None:
        self._store, self._compute, self._version = store, compute, version
        self._prefix, self._has_changed = f"{folder}/", False
        # An entry is a file's stamp and its result in one string, which takes little memory.
        self._used: dict[str, str] = {}
        try:
            stored = json.loads(store.read_bytes())
            self._known = stored["entries"] if stored["version"] == version else {}
        except (OSError, ValueError, KeyError):
            self._known = {}

    def __call__(self, path: str | Path) -> Any:
        """Return `compute(path)`, from the cache if the file is unchanged. It is stored as JSON."""
        name, stamp = str(path).removeprefix(self._prefix), str(files.stamp(path))
        entry = self._known.pop(name, None) or self._used.get(name, "")
        if not entry.startswith(stamp):
            entry, self._has_changed = stamp + json.dumps(self._compute(str(path))), True
        self._used[name] = entry
        return json.loads(entry[len(stamp) :])

    def save(self, *, prune: bool = True) -> None:
        """Write the cache. With `prune`, drop the entries that this run has not asked for."""
        if self._has_changed or (prune and self._known):
            entries = self._used if prune else self._known | self._used
            files.write_text(
                self._store, json.dumps({"version": self._version, "entries": entries})
            )


def publish(scratch: Path, folder: Path, key: str) -> str:
    """Move `scratch` into `folder` as KEY-HASH.arrow, and return that name.

    `key` is a hash of the inputs. HASH is that of the content, so that damage can be detected.
    """
    name = f"{key}-{files.hash_file(scratch)[:_NAME_DIGITS]}.arrow"
    os.replace(scratch, folder / name)
    return name


def intact_results(folder: Path, hash_of: Callable[[Path], str]) -> dict[str, str]:
    """The names of the files that `publish` wrote, by key, if their content fits their hash."""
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
