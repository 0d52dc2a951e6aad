"""Three-way merges of the files that git cannot merge by lines: pointers and dvc.lock."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ruamel.yaml import YAML

from aoi.pipeline.system.errors import Finding, InputError, raise_errors
from aoi.project import git, params_file
from aoi.project.dataset import say
from aoi.project.guards import outputs, pointers
from aoi.project.guards.params_merging import merge_params

if TYPE_CHECKING:
    from aoi.project.dvc_store import DvcStore, FileHashes

Side = Literal["ours", "theirs"]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Sides:
    """The text of one file in the common ancestor and on both sides. Empty where it is absent."""

    base: str
    ours: str
    theirs: str


def merge_file(path: Path, sides: Sides) -> str | None:
    """The merged text of a .dvc file, dvc.lock, params.yaml or a result; None to let git merge."""
    if path.name == "dvc.lock":
        return _merge_lock(sides)
    if path.name == params_file.FILE:
        return merge_params(sides.base, sides.ours, sides.theirs)
    if path.suffix == ".dvc":
        return merge_pointer(path, sides)
    # Results cannot be merged, only made again, so either side will do.
    return sides.ours if _is_result(path) else None


def merge_pointer(pointer: Path, sides: Sides, keep: Side | None = None) -> str:
    """The text of a pointer to a folder with both sides' additions, changes and removals.

    What the cache lacks is fetched from the DVC remote. Raises InputError if a side's listing
    cannot be had, or if both sides changed one file and `keep` does not say whose version holds.
    """
    from aoi.project.dvc_store import DvcStore

    base, ours, theirs = map(pointers.version_in, (sides.base, sides.ours, sides.theirs))
    if not ours or not theirs or (sides.base and not base):
        raise InputError(f"one side of {pointer} names no version of a folder")
    content = YAML().load(sides.ours)
    output, store = content["outs"][0], DvcStore(pointer.parent)
    try:
        store.fetch(filter(None, (base, ours, theirs)), output.get("remote"))
    except InputError as error:
        raise InputError(
            f"{pointer} is not merged, because {error}.\n"
            "Once both sides have run `dvc push` and the remote answers, run: aoi merge"
        ) from None
    listings = [store.listing(version) or {} if version else {} for version in (base, ours, theirs)]
    merged, conflicts = _three_way(listings[0], listings[1], listings[2], keep)
    raise_errors(
        (Finding("error", "merge", path, "was changed on both sides") for path in conflicts),
        pointer.with_suffix(""),
        "Choose whose version of these files holds; all other files of both sides are kept:\n"
        "  aoi merge --keep ours     or     aoi merge --keep theirs",
    )
    _refuse_file_and_folder(pointer, merged)
    output["md5"], output["nfiles"] = store.add_listing(merged), len(merged)
    try:
        store.fetch(merged.values(), output.get("remote"))
        output["size"] = _size(store, merged)
    except InputError as error:
        output.pop("size", None)
        say(f"{pointer} is merged, but not all its files are here: {error}")
    return _dump(content)


def unfinished_merge(pointer: Path) -> Sides | None:
    """The three texts of a .dvc file that is in conflict, or whose last merge kept one side.

    None if there is no such merge to finish.
    """
    if git.paths(pointer.parent, "--unmerged", "--", pointer.name):
        return _sides_at(pointer, ":1", ":2", ":3")
    parents = ["HEAD", "MERGE_HEAD"]
    if not git.ask(pointer.parent, "rev-parse", "--quiet", "--verify", "MERGE_HEAD"):
        last_merge = git.ask(pointer.parent, "log", "-1", "--merges", "--format=%P")
        parents = (last_merge or "").split()
    if len(parents) != 2:
        return None
    ancestor = git.ask(pointer.parent, "merge-base", *parents)
    if not ancestor:
        return None
    sides = _sides_at(pointer, ancestor.strip(), *parents)
    base, ours, theirs = map(pointers.version_in, (sides.base, sides.ours, sides.theirs))
    both_changed = ours and theirs and len({base, ours, theirs}) == 3
    is_one_side = pointers.version_on_disk(pointer) in (ours, theirs)
    return sides if both_changed and (is_one_side or pointers.is_unmerged(pointer)) else None


def kept_one_side(pointer: Path) -> bool:
    """Whether the last merge of this .dvc file lost files that one side added.

    Also True if the merge kept one side, and DVC's cache lacks a listing that is needed to check.
    """
    sides = unfinished_merge(pointer) if pointer.is_file() else None
    if sides is None:
        return False
    from aoi.project.dvc_store import DvcStore

    store = DvcStore(pointer.parent)
    versions = map(pointers.version_in, (sides.base, sides.ours, sides.theirs))
    base, ours, theirs = (store.listing(version) if version else {} for version in versions)
    if base is None or ours is None or theirs is None:
        return True
    added = (ours.keys() | theirs.keys()) - base.keys()
    return not added <= (store.listing(pointers.version_on_disk(pointer) or "") or {}).keys()


def _sides_at(pointer: Path, *revisions: str) -> Sides:
    return Sides(*(pointers.text_at(pointer, revision) or "" for revision in revisions))


def _three_way(
    base: dict[str, Value], ours: dict[str, Value], theirs: dict[str, Value], keep: Side | None
) -> tuple[dict[str, Value], list[str]]:
    """A three-way merge of dicts, and its conflicts. If `keep` names a side, that one wins."""
    merged, conflicts = {}, []
    for key in ours | theirs:
        before, our, their = base.get(key), ours.get(key), theirs.get(key)
        both_changed = before != our != their != before
        if both_changed and keep is None:
            conflicts.append(key)
        value = their if our == before or (both_changed and keep == "theirs") else our
        if value is not None:
            merged[key] = value
    return merged, conflicts


def _refuse_file_and_folder(pointer: Path, merged: "FileHashes") -> None:
    folders = {folder.as_posix() for path in merged for folder in Path(path).parents}
    if both := folders & merged.keys():
        raise InputError(
            f"{pointer} is not merged: {min(both)} is a file on one side and a folder on the "
            "other. Abort the merge, and rename one of them."
        )


def _size(store: "DvcStore", listing: "FileHashes") -> int:
    return sum(path.stat().st_size for path in map(store.cached, listing.values()) if path)


def _merge_lock(sides: Sides) -> str | None:
    """Merge dvc.lock by dataset and by other stage. Where both sides ran one, ours wins."""
    locks = [
        params_file.parse(text, "dvc.lock") or {} for text in (sides.base, sides.ours, sides.theirs)
    ]
    if not all(
        isinstance(lock, dict) and isinstance(lock.get("stages", {}), dict) for lock in locks
    ):
        return None
    base, ours, theirs = (_by_dataset(lock.get("stages", {})) for lock in locks)
    merged = _three_way(base, ours, theirs, keep="ours")[0]
    if merged == ours:
        return sides.ours
    content = YAML().load(sides.ours)
    content["stages"] = {
        name: record for group in merged.values() for name, record in group.items()
    }
    return _dump(content)


def _by_dataset(stages: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The records of dvc.lock in groups: one for each dataset, and one for each other stage."""
    groups: dict[str, dict[str, Any]] = {}
    for name, record in stages.items():
        is_aois = str(record.get("cmd")).startswith("aoi stage ")
        group = f"@{name.partition('@')[2]}" if is_aois else name
        groups.setdefault(group, {})[name] = record
    return groups


def _is_result(path: Path) -> bool:
    path = path.absolute()
    root = next((up for up in path.parents if (up / params_file.FILE).is_file()), None)
    if root is None:
        return False
    names = params_file.dataset_names(root)
    return any(path == root / result.format(name) for name in names for result in outputs.RESULTS)


def _dump(content: object) -> str:
    text = io.StringIO()
    YAML().dump(content, text)
    return text.getvalue()
