"""Keeps raw data that was not pulled or checked out from passing for the dataset.

DVC takes whatever lies in data/raw/NAME as the new truth. That is right when the user changed the
folder, and wrong when git changed the .dvc file and the folder has not followed. To tell the two
apart, each clone remembers the folder and the .dvc file as it last accepted them.
"""

import json
from pathlib import PurePosixPath
from typing import NoReturn

from aoi.pipeline import files
from aoi.pipeline.errors import InputError, counted
from aoi.project import git, params_file
from aoi.project.dataset import Dataset


def verify(dataset: Dataset) -> None:
    """Raise InputError unless the folder is what git expects, plus the user's own changes."""
    if not dataset.pointer.is_file():
        if not dataset.raw.is_dir():
            raise InputError(
                f"{dataset.raw} does not exist; bring it in with `aoi add {dataset.name} PATH`"
            )
        return
    last, (in_git, on_disk), stamps = _recall(dataset), _versions(dataset), _stamps(dataset)
    # Git's copy counts, because DVC may already have rewritten the one on disk.
    expected = in_git or on_disk
    rewritten = on_disk == expected and files.stamp(dataset.pointer) != last.get("pointer")
    moved_by_git = rewritten or last.get("refused") == expected
    listing, taken_in = last.get("listing"), on_disk != expected
    if moved_by_git or expected != last.get("expected"):
        from aoi.project.dvc_store import DvcStore

        store = DvcStore(dataset.root)
        version, here = store.folder(dataset.raw)
        listing = here if version == expected else store.listing(expected)
        if listing is None:
            _refuse(dataset, "has not been pulled", "dvc pull", taken_in)
        known, seen = last.get("listing", {}), last.get("stamps", {})

        def is_behind(path: str) -> bool:
            """Whether git's move explains the difference, and not a later change by the user."""
            untouched = stamps.get(path) == seen.get(path)
            if moved_by_git:
                return untouched or path not in here or _predates_pointer(dataset, path)
            return untouched and listing.get(path) != known.get(path)

        differing = {path for path, _ in listing.items() ^ here.items()}
        if stale := sorted(filter(is_behind, differing)):
            files.write_json(dataset.local / "raw.json", last | {"refused": expected})
            cause = f"differs from this commit's in {counted(len(stale), 'file')}"
            _refuse(dataset, f"{cause}, such as {stale[0]}", "dvc pull", taken_in)
    assert listing is not None
    if 2 * len(gone := listing.keys() - stamps.keys()) > len(listing):
        cause = f"has lost {len(gone):,} of its {len(listing):,} files"
        _refuse(dataset, cause, "dvc checkout", taken_in)
    _store(dataset, last, {"expected": expected, "listing": listing, "stamps": stamps})


def remember(dataset: Dataset) -> None:
    """Note that DVC has rewritten the .dvc file for a folder that `verify` accepted."""
    if (last := _recall(dataset)) and dataset.pointer.is_file():
        _store(dataset, last, last | {"stamps": _stamps(dataset)})


def _refuse(dataset: Dataset, cause: str, command: str, taken_in: bool) -> NoReturn:
    restore = f"git checkout -- {dataset.pointer} && " if taken_in else ""
    raise InputError(
        f"{dataset.raw} {cause}, and would pass for another dataset.\n"
        f"To get the data, move any new files aside and run: {restore}{command} {dataset.pointer}\n"
        f"If the folder is right as it is: dvc add {dataset.raw} && git add {dataset.pointer}"
    )


def _versions(dataset: Dataset) -> tuple[str | None, str]:
    """The folder's hash according to git's index, and according to the .dvc file on disk."""

    def version(text: str) -> str:
        try:
            return params_file.parse(text, str(dataset.pointer))["outs"][0]["md5"]
        except (KeyError, TypeError, IndexError):
            raise InputError(f"{dataset.pointer} is damaged; restore it with git") from None

    staged = git.ask(dataset.pointer.parent, "show", f":./{dataset.pointer.name}")
    return version(staged) if staged else None, version(files.read_text(dataset.pointer))


def _stamps(dataset: Dataset) -> dict[str, list[int]]:
    paths = files.walk(dataset.raw) if dataset.raw.is_dir() else ()
    # Without the change time, which DVC moves when it links a file to its cache.
    return {path: files.stamp(f"{dataset.raw}/{path}")[:2] for path in paths}


def _predates_pointer(dataset: Dataset, path: str) -> bool:
    """A file that is moved in keeps its dates, but it or its folder gets a new change time."""
    places = [PurePosixPath(path), *PurePosixPath(path).parents[:-1]]
    arrived = max((dataset.raw / place).stat().st_ctime_ns for place in places)
    return arrived < dataset.pointer.stat().st_ctime_ns


def _recall(dataset: Dataset) -> dict:
    try:
        return json.loads((dataset.local / "raw.json").read_bytes())
    except (OSError, ValueError):
        return {}


def _store(dataset: Dataset, last: dict, state: dict) -> None:
    state = state | {"pointer": files.stamp(dataset.pointer)}
    if state != last:
        files.write_text(dataset.local / "raw.json", json.dumps(state))
