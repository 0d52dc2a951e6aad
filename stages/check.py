"""The `check` stage, which runs before all others, every time."""

from aoi.pipeline import files
from aoi.project import experiments, outputs, safety
from aoi.project.dataset import LOCAL, Dataset
from aoi.project.fingerprints import STAGES, fingerprint
from aoi.project.outlines import remembered_in


def run(dataset: Dataset) -> None:
    """Stop a run that could lose data, and write a fingerprint of each stage's code."""
    outputs.ignore_in_git(dataset.root, dataset.name)
    experiments.prepare(dataset)
    safety.verify(dataset)
    with remembered_in(dataset.root / LOCAL / "outlines.json"):
        fingerprints = {stage: fingerprint(stage, dataset.params) for stage in STAGES}
    for stage, now in fingerprints.items():
        path = dataset.derived / "code" / stage
        if not path.is_file() or path.read_bytes() != now.encode():  # or DVC hashes it again
            files.write_text(path, now)
