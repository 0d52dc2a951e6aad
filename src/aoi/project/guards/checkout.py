"""Runs a safe `dvc checkout` of raw data and outputs, after git has moved to another commit.

A plain `dvc checkout` deletes a new file whose content it knows, such as an empty label file, and
deletes a whole folder if the cache lacks one of its files. So a folder is checked out ("follows")
only if nothing can be lost. Otherwise it stays, and `check` stops the next run.
"""

from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import git, params_file
from aoi.project.dataset import say
from aoi.project.guards import cache_links, outputs, pipeline_file, pointers

if TYPE_CHECKING:
    from aoi.project.dvc_store import DvcStore


def projects(repository: Path) -> list[Path]:
    """The folders of a git repository that are aoi projects."""
    found = (repository / path for path in git.paths(repository, "--", ":(glob)**/dvc.yaml"))
    return [path.parent for path in found if pipeline_file.runs_aoi(path)]


def follow(root: Path, earlier: str) -> None:
    """Check out the data that changed since the git revision `earlier`, and print any failure."""
    difference = "diff", "--name-only", "--relative", earlier, "--", "dvc.lock", "data/raw/*.dvc"
    changed = (git.ask(root, *difference) or "").splitlines()
    if not changed:
        return
    from aoi.project.dvc_store import DvcStore

    with chdir(root):  # DVC names its targets from the current folder
        store, names = DvcStore(Path()), params_file.dataset_names(Path())
        problems = []
        for name in names:
            try:
                if f"data/raw/{name}.dvc" in changed:
                    follow_raw(store, Path(f"data/raw/{name}.dvc"))
            except InputError as error:
                problems.append(str(error))
            try:
                _follow_outputs(store, name)
            except InputError:
                problems.append(f"The results of {name} did not follow; run `dvc pull`.")
        store.remove_unused(map(Path, ("data/raw", "data/derived", "models", "reports")))
    for problem in problems:
        say(problem)


def follow_raw(store: "DvcStore", pointer: Path) -> None:
    """Check out the version that `pointer` names. Raises InputError if that could lose a file."""
    raw, wanted = pointer.with_suffix(""), pointers.version_on_disk(pointer)
    version, here = store.folder(raw)
    if wanted is None or version == wanted:
        return
    if here and not pointers.was_committed(pointer, str(version), "--all", "--reflog"):
        raise InputError(
            f"{raw} holds changes that no commit has, so it did not follow. "
            "Move your new and changed files aside, run `dvc pull`, and move them back."
        )
    listing = store.listing(wanted)
    if listing is None or not all(map(store.cached, listing.values())):
        raise InputError(f"{raw} did not follow, as its files are not here; run `dvc pull`.")
    store.checkout([str(pointer)])
    cache_links.copy_out_labels(raw, listing)


def _follow_outputs(store: "DvcStore", name: str) -> None:
    lock = params_file.parse(files.read_for_editing(Path("dvc.lock")), "dvc.lock") or {}
    stages = [f"{stage}@{name}" for stage in pipeline_file.stage_names()]
    stages = [stage for stage in stages if stage in lock.get("stages", {})]
    if of_user := outputs.user_files(Path(), name):
        say(f"The results of {name} did not follow, since that would delete {of_user[0]}.")
    elif stages:
        store.checkout(stages)
