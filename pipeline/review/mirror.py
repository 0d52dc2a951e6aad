"""Writes an image's record back to its samples, so that every tile shows what will be saved.

A box that was moved in one tile moves in its neighbour, an accepted prediction appears as a
label, `clean` goes when `defective` comes, and the fields `state` and `verdict` follow.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from bson import ObjectId
from pymongo import UpdateOne

from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.review import panels
from aoi.pipeline.review.documents import (
    CLEAN,
    DEFECTIVE,
    EXCLUDE,
    LABEL,
    LABELS,
    SETTLED,
    SampleDocument,
    meaning,
    meanings,
    new_detection,
    new_layer,
)
from aoi.pipeline.review.image_record import ImageRecord, ShownLabel, ShownTile
from aoi.pipeline.samples.selection import project
from aoi.pipeline.schema.rows import BoxRow
from aoi.pipeline.schema.task import get_task

_BOXES = f"{LABELS}.detections"


def mirror(
    record: ImageRecord, samples: Mapping[str, SampleDocument]
) -> dict[str, list[UpdateOne]]:
    """By sample id, the MongoDB updates that make it match `record`. Updates `record.tiles` too."""
    keys = [key for key in record.tiles if key in samples]
    windows = np.array([record.tiles[key].window for key in keys]).reshape(-1, 4)
    rows: list[BoxRow] = [
        {**box.columns, "image": record.image, "box_id": subject}
        for subject, box in record.boxes.items()
    ]
    by_sample, labels = {}, record.labels()
    for key, visible in zip(keys, project(rows, Warp.from_bytes(record.warp), windows)):
        tile, sample = record.tiles[key], samples[key]
        pieces = np.clip(corners_of(visible), 0, tile.size * 2).tolist()
        corners = {row["box_id"]: piece for row, piece in zip(visible, pieces)}
        updates = list(_mirror_boxes(record, tile, sample, corners))
        updates += _mirror_tags(record, tile, sample)
        causes = [cause for s in tile.disputes for cause in record.conflicts.get(s, ())]
        fields = {"conflicts": causes, "state": labels.state, "verdict": labels.verdict}
        tile.verdict = labels.verdict
        if stale := {k: v for k, v in fields.items() if (v or None) != (sample.get(k) or None)}:
            updates.append(UpdateOne({"_id": sample["_id"]}, {"$set": stale}))
        if updates:
            by_sample[key] = updates
    return by_sample


def _mirror_boxes(
    record: ImageRecord, tile: ShownTile, sample: SampleDocument, corners: Mapping[str, list[float]]
) -> Iterator[UpdateOne]:
    """The updates of one tile's labels. `corners` has each box, clipped to the tile, by subject."""
    this, (width, height) = {"_id": sample["_id"]}, tile.size

    def show(key: str, subject: str) -> tuple[str, list[float]]:
        box = record.boxes[subject]
        tile.boxes[key] = ShownLabel(
            subject=subject, label=box[0], corners=corners[subject], whole=box, panel=0
        )
        return box[0], panels.to_relative(corners[subject], width, height, get_task(record.task))

    # An undo may leave two labels for one subject; keep the last.
    latest = {shown.subject: key for key, shown in tile.boxes.items()}
    for key, shown in list(tile.boxes.items()):
        is_wanted = latest[shown.subject] == key
        if is_wanted and shown.whole == record.boxes.get(shown.subject) and not shown.is_outdated:
            continue
        if is_wanted and shown.subject in corners:
            label, place = show(key, shown.subject)
            changed: dict[str, object] = {"label": label, "bounding_box": place}
            changed |= record.reviewing.redrawn_attributes()
            values = {f"{_BOXES}.$.{name}": value for name, value in changed.items()}
            yield UpdateOne(this | {f"{_BOXES}._id": ObjectId(key)}, {"$set": values})
        else:
            del tile.boxes[key]
            yield UpdateOne(this, {"$pull": {_BOXES: {"_id": ObjectId(key)}}})
    for subject in sorted(corners.keys() - {shown.subject for shown in tile.boxes.values()}):
        box_key = ObjectId()
        detection = new_detection(*show(str(box_key), subject))
        detection.update({"_id": box_key, "box_id": subject, "outcome": LABEL})
        yield UpdateOne(this | {_BOXES: None}, {"$set": {LABELS: new_layer([])}})
        yield UpdateOne(this, {"$push": {_BOXES: detection}})


def _mirror_tags(
    record: ImageRecord, tile: ShownTile, sample: SampleDocument
) -> Iterator[UpdateOne]:
    wanted = {
        CLEAN: CLEAN in meanings(tile.tags) and not tile.boxes,
        DEFECTIVE: record.marked == "defective",
        EXCLUDE: record.excluded,
    }
    if not wanted[CLEAN]:
        tile.cleared = {}
    this, present = {"_id": sample["_id"]}, meanings(sample.get("tags"))
    tile.tags = [tag for tag in wanted if wanted[tag]] + [tag for tag in present if tag == SETTLED]
    if stale := [tag for tag in sample.get("tags") or () if not wanted.get(meaning(tag), True)]:
        yield UpdateOne(this, {"$pullAll": {"tags": stale}})
    if missing := [tag for tag in wanted if wanted[tag] and tag not in present]:
        yield UpdateOne(this | {"tags": None}, {"$set": {"tags": []}})
        yield UpdateOne(this, {"$addToSet": {"tags": {"$each": missing}}})
