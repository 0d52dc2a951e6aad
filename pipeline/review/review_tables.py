"""Everything that a review shows, as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from aoi.pipeline.annotations.corrected_image import CorrectedImage
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.review.documents import TEXT_COLUMNS
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding

_UNSHOWN_COLUMNS = ["boxes", "scan_shard", "template_shard"]


@dataclass(frozen=True)
class ReviewTables:
    """The tables from which the FiftyOne dataset is built."""

    task: Task
    classes: Sequence[str]
    images: pd.DataFrame  # the images to show, joined with labels, splits and each scan's warp
    hashes: Mapping[str, str]  # of every image of the dataset, also of those not shown
    boxes: pd.DataFrame
    tiles: pd.DataFrame
    synthetic: pd.DataFrame
    raw_boxes: Mapping[str, dict[str, Box]]
    tagged: Mapping[str, str]  # the verdicts in the label files
    corrected: Mapping[str, CorrectedImage]
    findings: Sequence[Finding]
    results: Results | None  # of the model, or of another tool
    changes: Mapping[tuple[str, str], str]  # by image and box id: newly missed, or newly found
    all_tiles: bool
    model: Path | None = None  # the model folder, unless `results` are another tool's

    @property
    def columns(self) -> list[str]:
        """The names of the manifest's own columns, after those for text if the task has any."""
        names = sorted({name for pairs in self.images["columns"] for name, _ in pairs})
        return (
            list(dict.fromkeys([*TEXT_COLUMNS, *names])) if self.task.reviewing.has_text else names
        )

    def digest(self) -> str:
        """A hash that changes whenever the review would show something else."""
        corrections = {
            image: (labels.correction_ids, labels.conflicts)
            for image, labels in self.corrected.items()
        }
        shown = vars(self) | {"task": self.task.name, "corrected": corrections}
        return files.hash_values(*map(_hash_of, shown.values()))


def _hash_of(value: object) -> str:
    if isinstance(value, Results):
        names = value.images["image"].tolist()
        parts = names, value.predictions, value.inspections, value.threshold
        return "".join(map(_hash_of, parts))
    if isinstance(value, pd.DataFrame):
        value = value.drop(columns=_UNSHOWN_COLUMNS, errors="ignore").to_csv()
    return files.hash_bytes(repr(value).encode())
