"""The review's FiftyOne dataset: filling it, and taking edits out of it.

Import this only once FIFTYONE_DATABASE_URI is set. Documents go to MongoDB in bulk, since making
a Python object of every box is most of what `add_samples` costs.
"""

import random
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import fiftyone as fo
from bson import ObjectId
from fiftyone.core import odm

from aoi.pipeline import cache, files
from aoi.pipeline.annotations.fixes import add_fixes
from aoi.pipeline.errors import InputError
from aoi.pipeline.review import edits, panels, setup
from aoi.pipeline.review.baseline import PREDICTION_FIELDS, Baseline
from aoi.pipeline.review.samples import Material, documents
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.workers import cores, progress

_KEY = "aoi_key"
_LAYERS = ("ground_truth", *PREDICTION_FIELDS)


@dataclass
class Pulled:
    fixes: int = 0
    images: int = 0
    idle_tags: Counter[str] = field(default_factory=Counter)


class ReviewStore:
    def __init__(self, name: str) -> None:
        self.name = name
        self._baselines = odm.get_db_conn()["aoi_baselines"]

    def open(self) -> fo.Dataset:
        return fo.load_dataset(self.name, reload=True)

    def holds(self, key: str, media: Path) -> bool:
        """Whether the dataset is loaded from what `key` stands for, and is unedited since."""
        if not fo.dataset_exists(self.name):
            return False
        dataset = self.open()
        return dataset.info.get(_KEY) == [key, len(dataset), len(list(media.glob("[!.]*")))]

    def load(
        self, key: str, material: Material, classes: Sequence[str], pixels: TileStore, media: Path
    ) -> None:
        """Replace the dataset. Pull first: its edits go with it."""
        if fo.dataset_exists(self.name) and _KEY not in self.open().info:
            raise InputError(f"FiftyOne has a dataset {self.name} that aoi did not make; rename it")
        self._baselines.delete_many({"dataset": self.name})
        dataset = fo.Dataset(self.name, persistent=True, overwrite=True)
        dataset.info = {_KEY: None}
        setup.declare_fields(dataset, material.column_fields.values())
        media, now, rng = media.resolve(), datetime.now(UTC), random.Random(0)
        media.mkdir(parents=True, exist_ok=True)
        common = {
            "_media_type": "image",
            "_dataset_id": dataset._doc.id,
            "created_at": now,
            "last_modified_at": now,
        }

        def draw(path: Path, tile: dict) -> None:
            if not path.exists():
                panels.write_picture(path, *pixels.read_window(tile))

        samples, baselines, pictures = [], [], {}
        with ThreadPoolExecutor(cores()) as pool:  # the PNG encoder releases the GIL
            for baseline, shown in documents(material):
                for document, tile in shown:
                    hashes = [
                        (part["scan"], part["template"]) for part in tile.get("parts", [tile])
                    ]
                    name = files.hash_values(hashes) + (".png" if tile["template"] else ".jpg")
                    if name not in pictures:
                        pictures[name] = pool.submit(draw, media / name, tile)
                    samples.append(
                        document
                        | common
                        | {"filepath": str(media / name), "_rand": 0.999 + rng.random() / 1000}
                    )
                if baseline:
                    baselines.append({"dataset": self.name, "json": baseline.model_dump_json()})
            for collection, own in (
                (dataset._sample_collection, samples),
                (self._baselines, baselines),
            ):
                if own:
                    collection.insert_many(own)
            setup.present(dataset, classes, compared=bool(material.changes))
            for picture in progress(pictures.values(), "draw"):
                picture.result()
        cache.prune(media, pictures)
        dataset.info = {_KEY: [key, len(samples), len(pictures)]}
        dataset.save()

    def pull(self, corrections: Path, who: str) -> Pulled:
        """Write the edits since the last pull as fixes."""
        pulled = Pulled()
        if not fo.dataset_exists(self.name):
            return pulled
        dataset, when = self.open(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        wanted = dict.fromkeys(("tags", "verdict", *_LAYERS), True)
        for record in list(self._baselines.find({"dataset": self.name})):
            baseline = Baseline.model_validate_json(record["json"])
            found = dataset._sample_collection.find(
                {"_id": {"$in": [*map(ObjectId, baseline.tiles)]}}, wanted
            )
            samples = {str(sample["_id"]): sample for sample in found}
            for sample in samples.values():
                pulled.idle_tags.update(edits.idle_tags(sample))
            if fixes := edits.collect_fixes(baseline, samples, who, when):
                # In this order, a crash between any two steps loses nothing and doubles nothing.
                dataset.info = {_KEY: None}
                dataset.save()
                pulled.fixes += add_fixes(corrections, baseline.image, fixes)
                pulled.images += 1
            if (text := baseline.model_dump_json()) != record["json"]:
                self._baselines.update_one({"_id": record["_id"]}, {"$set": {"json": text}})
        return pulled
