"""Makes `dvc exp run` see what `dvc repro` would see.

Before any stage runs, DVC records the raw folder as it finds it. With `--temp` or `--queue` it then
works in a copy of the project, which has only the files that git tracks.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from aoi.pipeline.system.errors import InputError, counted
from aoi.project import git
from aoi.project.dataset import Dataset, say
from aoi.project.guards import pointers, raw_guard


def prepare(dataset: Dataset) -> None:
    """In an experiment, refuse stale raw data, and bring in the corrections that git lacks."""
    baseline = os.environ.get("DVC_EXP_BASELINE_REV")
    if not baseline:
        return
    workspace = replace(dataset, root=_workspace(dataset.root))
    is_copy = workspace.root != dataset.root
    version = pointers.version_on_disk(dataset.pointer)
    if version and version != pointers.version_at(dataset.pointer, baseline):
        try:
            if pointers.was_committed(workspace.pointer, version, "--branches", "--remotes"):
                raw_guard.refuse(workspace, "holds another commit's files", "dvc pull", not is_copy)
            # In the workspace, DVC may already have put the folder into git's index.
            revision = pointers.INDEX if is_copy else baseline
            raw_guard.verify(workspace, revision=revision, rewritten_by_dvc=True)
        except InputError as error:
            raise InputError(f"{error}\nFor an experiment, also commit that.") from None
    if is_copy:
        _copy_new_corrections(workspace, dataset)


def _workspace(root: Path) -> Path:
    """The user's project, of which `root` may be DVC's temporary copy."""
    here = root.resolve()
    dvc_root = next(folder for folder in (here, *here.parents) if (folder / ".dvc").is_dir())
    original = Path(os.environ.get("DVC_ROOT", dvc_root)).resolve()
    return root if original == dvc_root else original / here.relative_to(dvc_root)


def _copy_new_corrections(workspace: Dataset, copy: Dataset) -> None:
    new = git.paths(workspace.corrections, "--others", "--exclude-standard")
    new = [path for path in new if not (copy.corrections / path).exists()]
    for path in new:
        (copy.corrections / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(workspace.corrections / path, copy.corrections / path)
    if new:
        git.git(copy.corrections, "add", ".")  # so that the experiment's commit holds them
        say(f"{copy.name}: using {counted(len(new), 'correction file')} that git does not have yet")
