"""The `check` stage, which runs before all others, every time."""

from aoi.pipeline import files
from aoi.project import experiments, outputs, safety
from aoi.project.dataset import Dataset
from aoi.project.fingerprints import STAGES, fingerprint


def run(dataset: Dataset) -> None:
    """Stop a run that could lose data, and write a fingerprint of each stage's code."""
    outputs.ignore_in_git(dataset.root, dataset.name)
    experiments.prepare(dataset)
    safety.verify(dataset)
    for stage in STAGES:
        path, now = dataset.derived / "code" / stage, fingerprint(stage, dataset.params)
        if not path.is_file() or path.read_bytes() != now.encode():  # or DVC hashes it again
            files.write_text(path, now)
