"""The stages `check-all` and `check`, which run before all others."""

import os
from pathlib import Path

from aoi.pipeline.schema.params import ONNX
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import params_file
from aoi.project.code.ast_digest import outline_cache
from aoi.project.code.fingerprints import STAGES, fingerprint
from aoi.project.dataset import OUTLINES, Dataset
from aoi.project.guards import experiments, outputs, safety


def run_all(root: Path) -> None:
    """Check every dataset, without failing for any, so that one cannot stop the others.

    A bad dataset loses one fingerprint file. That makes DVC run its own `check`, which then fails.
    """
    datasets, done = params_file.read_datasets(root), root / outputs.CHECKED
    # So that `raw_guard.refuse` restores the .dvc file only in the stage that fails.
    os.environ.pop("DVC_STAGE", None)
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
    # Before DVC deletes the model, as it does when it starts to train.
    train = dataset.params.train
    if train.model == ONNX and not (dataset.root / str(train.weights)).is_file():
        raise InputError(f"train.weights: {train.weights} is no file; paths start at the project")
    for stage in STAGES:
        text = fingerprint(stage, dataset.params, root=dataset.root)
        _update(dataset.derived / "code" / stage, text)


def _update(path: Path, text: str) -> None:
    # Rewriting it would make DVC hash it again.
    if not path.is_file() or path.read_bytes() != text.encode():
        files.write_text(path, text)
