"""Stops a run on a raw folder that is stale: not pulled, checked out or merged after git moved.

DVC takes whatever lies in data/raw/NAME as the new truth. That is right when the user changed the
folder, and wrong when git changed the .dvc file and the folder has not followed. To tell the two
apart, each clone remembers the folder and the .dvc file as it last accepted them.
"""

import json
import os
from itertools import chain
from pathlib import PurePosixPath
from typing import NoReturn, TypedDict

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.project import git
from aoi.project.dataset import Dataset
from aoi.project.guards import cache_links, pointers

Stamps = dict[str, list[int]]  # each raw file's size and modification time, by its path


class _AcceptedState(TypedDict, total=False):
    """The state of the raw folder when `verify` last passed, as stored in raw.json."""

    expected: str  # the version that git named
    on_disk: str | None  # the version that the .dvc file named
    listing: dict[str, str]  # each file's md5 in the expected version
    stamps: Stamps
    pointer: list[int]  # the `files.stamp` of the .dvc file
    recorded: str | None  # the folder's version, if known; valid while `stamps` match
    refused: str  # an expected version for which the folder was refused as stale


def verify(
    dataset: Dataset,
    *,
    revision: str = pointers.INDEX,
    rewritten_by_dvc: bool = False,
    just_recorded: bool = False,
) -> None:
    """Raise InputError unless the folder is git's `revision` of it, plus the user's changes.

    `rewritten_by_dvc` says that DVC has just written the .dvc file again with the same content,
    as it does for an experiment, so that its new date is no sign of a checkout. `just_recorded`
    says that `dvc add` has just run on the folder.
    """
    if not dataset.pointer.is_file():
        if not dataset.raw.is_dir():
            raise InputError(
                f"{dataset.raw} does not exist; bring it in with `aoi add {dataset.name} PATH`"
            )
        return
    on_disk, last, stamps = _version_on_disk(dataset), _read_state(dataset), _stamps(dataset)
    # Git's copy counts, because DVC may already have rewritten the one on disk.
    expected = pointers.version_at(dataset.pointer, revision) or on_disk
    dvc_recorded = on_disk != expected
    seen = last.get("stamps", {})
    touched = [path for path, stamp in stamps.items() if stamp != seen.get(path)]
    recorded = None if touched or len(stamps) != len(seen) else last.get("recorded")
    recorded = on_disk if just_recorded else recorded
    cache_links.drop_overwritten(dataset, touched, {expected, on_disk})
    if rewritten_by_dvc:
        rewritten = on_disk != last.get("on_disk")
    else:
        rewritten = files.stamp(dataset.pointer) != last.get("pointer")
    moved_by_git = (rewritten and not dvc_recorded) or last.get("refused") == expected
    # DVC may record the folder before this runs, which hides that git has rewritten the file.
    moved_by_git = moved_by_git or (dvc_recorded and _is_another_branchs(dataset, on_disk))
    listing = last.get("listing", {})
    if moved_by_git or expected != last.get("expected"):
        listing, here = _listings(dataset, expected, recorded, dvc_recorded)
        if stale := _stale_files(dataset, listing, here, stamps, last, moved_by_git):
            files.write_json(dataset.local / "raw.json", {**last, "refused": expected})
            cause = f"differs from this commit's in {counted(len(stale), 'file')}"
            refuse(dataset, f"{cause}, such as {stale[0]}", "dvc pull", dvc_recorded)
    if 2 * (gone := sum(path not in stamps for path in listing)) > len(listing):
        cause = f"has lost {gone:,} of its {len(listing):,} files"
        refuse(dataset, cause, "dvc checkout", dvc_recorded)
    cache_links.copy_out_labels(dataset.raw, stamps)
    state = _AcceptedState(expected=expected, recorded=recorded, listing=listing, stamps=stamps)
    _write_state(dataset, last, state)


def refuse(dataset: Dataset, cause: str, command: str, dvc_recorded: bool) -> NoReturn:
    """Raise InputError with the `command` that gets the data, and the one that confirms it.

    `dvc_recorded` says that DVC has already written the wrong folder into the .dvc file.
    """
    if dvc_recorded and "DVC_STAGE" in os.environ:
        # Undo what this run recorded, or committing after the failed run would confirm it.
        git.git(dataset.pointer.parent, "checkout-index", "--force", "--", dataset.pointer.name)
    restore = f"git checkout -- {dataset.pointer} && " if dvc_recorded else ""
    raise InputError(
        f"{dataset.raw} {cause}, and would pass for another dataset.\n"
        f"To get the data, move any new files aside and run: {restore}{command} {dataset.pointer}\n"
        f"If the folder is right as it is: dvc add {dataset.raw} && git add {dataset.pointer}"
    )


def _version_on_disk(dataset: Dataset) -> str:
    pointer = dataset.pointer
    if pointers.is_unmerged(pointer):
        raise InputError(
            f"{pointer} is unmerged, so {dataset.raw} holds only one side's files. "
            "To merge both sides, run: aoi merge"
        )
    if version := pointers.version_on_disk(pointer):
        return version
    if pointers.is_unfinished(pointer):
        raise InputError(f"{pointer} is empty; make it anew: aoi add {dataset.name} {dataset.raw}")
    raise InputError(f"{pointer} is damaged; restore it: git checkout HEAD -- {pointer}")


def _is_another_branchs(dataset: Dataset, version: str) -> bool:
    """Whether a commit that is on a branch, but not on this one, names that version."""
    search = "log", "-1", "--format=%H", f"-S{version}", "--branches", "--not", "HEAD"
    return bool(git.ask(dataset.pointer.parent, *search, "--", dataset.pointer.name))


def _listings(
    dataset: Dataset, expected: str, recorded: str | None, dvc_recorded: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """Each file's md5 in the expected version, and in the folder.

    DVC need not go through the folder if that is known to be the version `recorded`.
    """
    from aoi.project.dvc_store import DvcStore

    store = DvcStore(dataset.root)
    here = store.listing(recorded) if recorded else None
    version, here = store.folder(dataset.raw) if here is None else (recorded, here)
    listing = here if version == expected else store.listing(expected)
    if listing is None:
        refuse(dataset, "has not been pulled", "dvc pull", dvc_recorded)
    return listing, here


def _stale_files(
    dataset: Dataset,
    listing: dict[str, str],
    here: dict[str, str],
    stamps: Stamps,
    last: _AcceptedState,
    moved_by_git: bool,
) -> list[str]:
    """The files that differ from git's version because they are stale, not by a user's edit."""
    known, seen = last.get("listing", {}), last.get("stamps", {})

    def is_stale(path: str) -> bool:
        untouched = stamps.get(path) == seen.get(path)
        if moved_by_git:
            return untouched or path not in here or _predates_pointer(dataset, path)
        return untouched and listing.get(path) != known.get(path)

    differing = (p for p in chain(listing, here) if listing.get(p) != here.get(p))
    return sorted(set(filter(is_stale, differing)))


def _stamps(dataset: Dataset) -> Stamps:
    raw = str(dataset.raw)
    paths = files.walk(dataset.raw) if dataset.raw.is_dir() else ()
    # Without ctime, which changes when DVC links a file to its cache.
    return {path: files.stamp(f"{raw}/{path}")[:2] for path in paths}


def _predates_pointer(dataset: Dataset, path: str) -> bool:
    """Whether a file arrived before the .dvc file was written.

    A file that is moved in keeps its dates, but it or its folder gets a new change time.
    """
    places = [PurePosixPath(path), *PurePosixPath(path).parents[:-1]]
    arrived = max((dataset.raw / place).stat().st_ctime_ns for place in places)
    return arrived < dataset.pointer.stat().st_ctime_ns


def _read_state(dataset: Dataset) -> _AcceptedState:
    try:
        return json.loads((dataset.local / "raw.json").read_bytes())
    except (OSError, ValueError):
        return {}


def _write_state(dataset: Dataset, last: _AcceptedState, state: _AcceptedState) -> None:
    state = state | {
        "pointer": files.stamp(dataset.pointer),
        "on_disk": pointers.version_on_disk(dataset.pointer),
    }
    if state != last:
        files.write_text(dataset.local / "raw.json", json.dumps(state))
