"""Makes the `labels` and `boxes` tables from the raw labels and the annotators' corrections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from aoi.pipeline.annotations.corrected_image import CorrectedImage
from aoi.pipeline.annotations.corrections import Correction
from aoi.pipeline.annotations.labelling import ImageLabels
from aoi.pipeline.annotations.moves import follow_moves
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.schema.rows import ImageRow, LabelRow, text_column
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system.errors import Finding


@dataclass(frozen=True)
class Annotations:
    """The tables `labels` and `boxes`, and the problems that were found in making them.

    `findings` name files of the raw folder, and `conflicts` files of the corrections folder.
    `corrected` has an entry for each image that has corrections.
    """

    labels: pd.DataFrame
    boxes: pd.DataFrame
    findings: list[Finding]
    conflicts: list[Finding]
    corrected: dict[str, CorrectedImage]


def settle(
    task: Task, row: ImageRow, boxes: dict[str, Box] | None, verdict: str | None, tagged: str | None
) -> ImageLabels:
    """An image's final state, verdict and boxes.

    `tagged` is the verdict in its label file, if any. It counts only if `verdict` is None.
    """
    if verdict is None and tagged:  # as if a manifest gave it
        return task.labelling.settle({**row, "given_verdict": tagged}, boxes, tagged)
    return task.labelling.settle(row, boxes, verdict)


def annotate(
    images: Sequence[ImageRow],
    raw: RawLabels,
    corrections: Mapping[str, list[Correction]],
    params: AnnotateParams,
    task: Task,
) -> Annotations:
    """Apply `corrections`, given by image name, and decide each image's state and verdict."""
    corrections, conflicts = follow_moves(
        corrections, {row["image"]: row["hash"] for row in images if corrections}
    )
    findings, corrected = [], {}
    labels: dict[str, list[object]] = {name: [] for name in tables.LABELS.names}
    columns: dict[str, list[object]] = {name: [] for name in tables.BOXES.names}
    for row in images:
        image, verdict, excluded = row["image"], row["given_verdict"], False
        boxes = raw.boxes.get(image)
        source = raw.sources.get(image)
        if image in corrections:
            after = corrected[image] = CorrectedImage(row, boxes, corrections[image], params)
            boxes, verdict, excluded = after.boxes, after.verdict, after.excluded
            conflicts += [conflict.finding for conflict in after.conflicts]
        settled = settle(task, row, boxes, verdict, raw.tagged.get(image))
        boxes, is_said_good = settled.boxes, verdict == row["given_verdict"] == "good"
        if is_said_good and settled.verdict and boxes.keys() & raw.boxes.get(image, {}).keys():
            cause = f"has boxes, but the verdict of {image} is good"
            findings.append(Finding("error", "verdict", raw.sources[image], cause, image=image))
        state = "excluded" if excluded else settled.state
        label = LabelRow(image=image, state=state, verdict=settled.verdict, source=source)
        label["text"] = (
            corrected[image].text if image in corrections else text_column(row)
        ) or None
        if image in raw.ignored:
            label["ignored"] = [region.columns for region in raw.ignored[image]]
        for name, column in labels.items():
            column.append(label.get(name))
        if boxes:
            values = [[image] * len(boxes), boxes, *zip(*boxes.values())]
            for column, cells in zip(columns.values(), values):
                column.extend(cells)
    table = tables.from_columns(columns, tables.BOXES)
    table[geometry.XYXY] = table[geometry.XYXY].round(4)  # 99.99999999 from a share is 100
    return Annotations(
        tables.from_columns(labels, tables.LABELS), table, findings, conflicts, corrected
    )
