from aoi.pipeline import files
from aoi.project import raw_guard
from aoi.project.dataset import Dataset
from aoi.project.fingerprints import STAGES, fingerprint


def run(dataset: Dataset) -> None:
    """Refuse raw data that was not pulled or checked out, and fingerprint each stage's code."""
    raw_guard.verify(dataset)
    for stage in STAGES:
        path, now = dataset.derived / "code" / stage, fingerprint(stage, dataset.params)
        if not path.is_file() or path.read_bytes() != now.encode():  # or DVC hashes it again
            files.write_text(path, now)
