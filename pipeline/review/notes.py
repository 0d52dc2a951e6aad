"""Carries an annotator's own tags, fields and box attributes over to a newly loaded dataset.

These notes are no corrections, and stay in the database. They are kept for absent images too,
as on another branch. Ids are carried as well, because a saved view may select by them.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypedDict, cast

from bson import ObjectId

from aoi.pipeline.annotations.moves import ImageIndex
from aoi.pipeline.review.documents import (
    ACCEPT,
    CLEAN,
    LABELS,
    LAYERS,
    PROPOSALS,
    SAMPLE_TAGS,
    DetectionDocument,
    SampleDocument,
    detections_of,
    meaning,
)
from aoi.pipeline.review.image_record import ImageRecord, ShownTile
from aoi.pipeline.system import files

_LOADED_ATTRIBUTES = DetectionDocument.__annotations__.keys() - {"_id", "tags", "attributes"}


class CarriedNotes(TypedDict):
    """The annotator's tags, fields and box attributes on one tile, with its sample id."""

    id: ObjectId
    tags: list[str]
    fields: dict[str, Any]
    boxes: dict[str, dict[str, Any]]  # each box's id, tags and attributes, by `_boxes_by_key`


class ImageNotes(TypedDict):
    """The annotator's notes on one image. `tiles` is keyed by `tile_key`."""

    _id: ObjectId
    image: str
    image_hash: str
    copies: list[str]
    tiles: dict[str, CarriedNotes]


class Notebook:
    """The notes of one dataset. `own_fields` are the fields that the annotator added to it."""

    def __init__(self, stored: Iterable[ImageNotes], own_fields: Collection[str]) -> None:
        self.pages = {(page["image"], page["image_hash"]): page for page in stored}
        self._own_fields = own_fields

    def take(self, record: ImageRecord, samples: Mapping[str, SampleDocument]) -> None:
        """Record the notes on an image's samples, before the samples are replaced."""
        blank = ImageNotes(
            _id=ObjectId(), image=record.image, image_hash=record.image_hash, copies=[], tiles={}
        )
        page = self.pages.setdefault((record.image, record.image_hash), blank)
        page["copies"] = record.copies
        # Until the whole image is clean, no correction stores a tile's `clean`, so it is kept here.
        saved_tags = {*SAMPLE_TAGS} if record.marked == "good" else {*SAMPLE_TAGS} - {CLEAN}
        for key, sample in samples.items():
            tile = record.tiles[key]
            page["tiles"][tile_key(tile.window)] = CarriedNotes(
                id=sample["_id"],
                tags=[tag for tag in sample.get("tags") or () if meaning(tag) not in saved_tags],
                fields={name: sample[name] for name in self._own_fields if name in sample},
                boxes={name: _box_notes(box) for name, box in _boxes_by_key(tile, sample)},
            )

    def follow_moves(self, hashes: Mapping[str, str]) -> None:
        """File the notes of moved images under their new names. `hashes` is by image name."""
        index = ImageIndex(hashes)
        for (name, image_hash), page in list(self.pages.items()):
            homes = index.find(name, image_hash, page["copies"])
            if homes and (homes[0], image_hash) not in self.pages:
                page["image"] = homes[0]
                self.pages[homes[0], image_hash] = self.pages.pop((name, image_hash))

    def restore(self, record: ImageRecord, sample: SampleDocument) -> None:
        """Put a tile's notes into its new `sample`, and its former ids into that and `record`."""
        page, key = self.pages.get((record.image, record.image_hash)), str(sample["_id"])
        tile = record.tiles[key]
        if not (notes := page and page["tiles"].get(tile_key(tile.window))):
            return
        sample["_id"] = notes["id"]
        record.tiles[str(notes["id"])] = record.tiles.pop(key)
        sample |= {
            name: notes["fields"][name] for name in notes["fields"].keys() & self._own_fields
        }
        tags = [tag for tag in notes["tags"] if meaning(tag) != CLEAN]
        if tags != notes["tags"] and not tile.boxes and CLEAN not in tile.tags:
            tile.tags = [*tile.tags, CLEAN]
        sample["tags"] = tile.tags + tags
        for name, box in dict(_boxes_by_key(tile, sample)).items():
            loaded_id = str(box["_id"])
            cast(dict[str, Any], box).update(notes["boxes"].get(name, {}))
            _rekey(tile, loaded_id, str(box["_id"]))


def tile_key(window: Iterable[int]) -> str:
    """A tile's name within its image, from its x1, y1, x2 and y2."""
    return ",".join(map(str, window))


def _boxes_by_key(
    tile: ShownTile, sample: SampleDocument
) -> Iterator[tuple[str, DetectionDocument]]:
    """Each box with a key that survives a reload: a label's box id, or a hash of the box."""
    for layer in LAYERS:
        for box in detections_of(sample, layer):
            key = str(box["_id"])
            if layer == LABELS and key in tile.boxes:
                yield tile.boxes[key].subject, box
            elif key in tile.predictions:
                yield files.hash_values(layer == PROPOSALS, tile.predictions[key]), box


def _box_notes(box: DetectionDocument) -> dict[str, Any]:
    notes = {name: value for name, value in box.items() if name not in _LOADED_ATTRIBUTES}
    return notes | {"tags": [tag for tag in box.get("tags") or () if meaning(tag) != ACCEPT]}


def _rekey(tile: ShownTile, old: str, new: str) -> None:
    by_id: tuple[dict[str, Any], ...] = tile.boxes, tile.predictions, tile.proposed_for
    for records in by_id:
        if old in records:
            records[new] = records.pop(old)
