"""An image's samples in MongoDB, edited without the App."""

from datetime import datetime, timedelta
from itertools import count

import numpy as np
from bson import ObjectId

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.review import panels
from aoi.pipeline.review.documents import new_detection
from aoi.pipeline.review.edits import read_edits
from aoi.pipeline.review.image_record import ImageRecord, ShownTile
from aoi.pipeline.review.mirror import mirror
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from tests.review.driving import boxes_of

WARP = Warp.rigid((1200, 640), np.array([[0.0, -1, 639], [1, 0, 0]]))
LEFT, RIGHT = ObjectId(), ObjectId()
OFFSETS = {LEFT: 0, RIGHT: 560}
BOX = (580, 100, 620, 130)


def raw(x1, y1, x2, y2, label="open"):
    return label, 640 - y2, x1, 640 - y1, x2


def place(corners):
    return panels.to_relative([float(edge) for edge in corners], 640, 640, DEFECTS)


class Scan:
    """With `at_once` each edit is read as it is made, as in the App; else as a script's are."""

    def __init__(self, samples, at_once, box=BOX, offers=((570, 300, 600, 330),), **record):
        self.samples, self.at_once, self.clock = samples, at_once, count()
        self.refusals = []
        boxes = {"b": raw(*box)} if box else {}
        self.baseline = ImageRecord(
            **{"task": "defects", "given_verdict": None, "marked": None, "standing": {}} | record,
            image="a.png",
            image_hash="h",
            size=(640, 1200),
            warp=WARP.to_bytes(),
            raw=boxes,
            boxes=boxes,
            unlabelled=not boxes,
        )
        samples.delete_many({})
        for tile, x in OFFSETS.items():
            offered = {ObjectId(): raw(*offer, "spur") for offer in offers}
            self.baseline.tiles[str(tile)] = ShownTile(
                window=[x, 0, x + 640, 640],
                verdict=None,
                tags=[],
                predictions={str(key): box for key, box in offered.items()},
            )
            layer = {"detections": [{"_id": key} for key in offered]}
            samples.insert_one({"_id": tile, "tags": [], "predictions": layer})
        self.show()

    def stored(self):
        return {str(sample["_id"]): sample for sample in self.samples.find()}

    def show(self):
        for updates in mirror(self.baseline, self.stored()).values():
            self.samples.bulk_write(updates)

    def read(self):
        self.baseline = ImageRecord.model_validate_json(self.baseline.model_dump_json())
        self.refusals += read_edits(self.baseline, self.stored())
        self.show()

    def edit(self, tile, change):
        stamp = {"last_modified_at": datetime(2026, 1, 1) + timedelta(seconds=next(self.clock))}
        self.samples.update_one({"_id": tile}, change | {"$set": change.get("$set", {}) | stamp})
        if self.at_once:
            self.read()

    def draw(self, tile, corners):
        self.edit(
            tile, {"$push": {"ground_truth.detections": new_detection("open", place(corners))}}
        )

    def move(self, tile, corners):
        self.edit(tile, {"$set": {"ground_truth.detections.0.bounding_box": place(corners)}})

    def delete(self, tile):
        self.edit(tile, {"$set": {"ground_truth.detections": []}})

    def restore(self, tile, boxes):
        """What Undo does: the boxes come back with their ids."""
        self.edit(tile, {"$set": {"ground_truth.detections": boxes}})

    def boxes(self, tile):
        return boxes_of(self.stored()[str(tile)])

    def tag(self, tile, tag, action="$addToSet"):
        self.edit(tile, {action: {"tags": tag}})

    def untag(self, tile, tag):
        self.tag(tile, tag, "$pull")

    def accept(self, tile, tags=("Accept",)):
        self.edit(tile, {"$set": {"predictions.detections.$[].tags": tags}})

    def tags(self):
        return [sample["tags"] for sample in self.stored().values()]

    def pull(self):
        self.read()
        self.corrections = self.baseline.take_corrections("tester", "now")
        self.read()
        assert self.baseline.take_corrections("tester", "later") == []
        return [correction.now for correction in self.corrections]
