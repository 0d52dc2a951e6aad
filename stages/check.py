"""The stages `check-all` and `check`, which run before all others."""

import os
from pathlib import Path

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import params_file
from aoi.project.code.ast_digest import outline_cache
from aoi.project.code.fingerprints import STAGES, fingerprint
from aoi.project.dataset import OUTLINES, Dataset
from aoi.project.guards import experiments, outputs, safety


def run_all(root: Path) -> None:
    """Check every dataset. A fault is left for its own `check`, so that it stops no other.

    DVC runs that stage when its output has changed: by a new fingerprint, or by a deleted one.
    """
    datasets, done = params_file.read_datasets(root), root / outputs.CHECKED
    os.environ.pop("DVC_STAGE", None)  # so that only the stage that fails undoes DVC's record
    with outline_cache(root / OUTLINES):
        for dataset in (Dataset(root, *entry) for entry in datasets.items()):
            try:
                run(dataset)
            except (InputError, OSError):
                (dataset.derived / "code").mkdir(parents=True, exist_ok=True)
                (dataset.derived / "code" / STAGES[0]).unlink(missing_ok=True)
    files.add_lines(done.with_name(".gitignore"), [f"/{done.name}"])
    _update(done, "Each dataset's check depends on this file, and so runs after check-all.\n")


def run(dataset: Dataset) -> None:
    """Stop a run that could lose data, and write a fingerprint of each stage's code."""
    outputs.ignore_in_git(dataset.root, dataset.name)
    experiments.prepare(dataset)
    safety.verify(dataset)
    for stage in STAGES:
        _update(dataset.derived / "code" / stage, fingerprint(stage, dataset.params))


def _update(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():  # or DVC hashes it again
        files.write_text(path, text)
