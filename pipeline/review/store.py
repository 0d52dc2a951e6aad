"""The review's FiftyOne dataset: filling it, and taking edits out of it.

Import this only once FIFTYONE_DATABASE_URI is set. Documents go to MongoDB in bulk, since making
a Python object of every box is most of what `add_samples` costs.
"""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

import fiftyone as fo
from bson import ObjectId
from fiftyone.core import odm
from filelock import FileLock
from pymongo import ReplaceOne

from aoi.pipeline.annotations.fixes import add_fixes
from aoi.pipeline.review import schema, setup
from aoi.pipeline.review.documents import LABELS, TEXT, SampleDocument, idle_tags
from aoi.pipeline.review.edits import read_edits
from aoi.pipeline.review.image_record import ImageRecord
from aoi.pipeline.review.mirror import mirror
from aoi.pipeline.review.notes import Notebook
from aoi.pipeline.review.review_tables import Material
from aoi.pipeline.review.reviewing import Reviewing
from aoi.pipeline.review.samples import TileSample, real_samples, synthetic_samples
from aoi.pipeline.system import cache, files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import cores, progress
from aoi.pipeline.tiles.shards import TileStore

_KEY = "aoi_key"  # in `dataset.info`: what the dataset was loaded from
_STALE = "stale"  # its value while loading, and after a fix
_TAGS_THAT_FIX = "Samples take clean, defective, exclude and settled; predictions take accept."


class _StoredRecord(TypedDict):
    """A stored Baseline."""

    _id: ObjectId
    dataset: str
    image: str
    json: str


@dataclass(frozen=True)
class _ImageDocuments:
    record_id: ObjectId
    baseline: ImageRecord
    samples: dict[str, SampleDocument]  # by their ids


@dataclass(frozen=True)
class Absorbed:
    """The samples that edits have changed, directly or not, and what to tell the annotator."""

    samples: list[SampleDocument]
    notice: str
    redrawn: list[str]  # the ids of those whose boxes are now other than they were left


@dataclass
class Pulled:
    """How many fixes a pull wrote on how many images, and what it could not make a fix of."""

    fixes: int = 0
    images: int = 0
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Prepared:
    """A dataset's new content, with its pictures drawn, ready to replace the old."""

    material: Material
    column_fields: dict[str, str]
    images: list[tuple[ImageRecord, list[TileSample]]]
    samples: list[SampleDocument]  # those of `images`, and then the synthetic ones


class ReviewStore:
    """The dataset `name`, with its pictures in `media`. Whoever changes it holds `lock`."""

    def __init__(self, name: str, media: Path, lock: FileLock) -> None:
        self.name, self.lock, self._media = name, lock, media.resolve()
        self._records = odm.get_db_conn()["aoi_baselines"]
        self._notes = odm.get_db_conn()["aoi_notes"]

    def open(self) -> fo.Dataset:
        """The FiftyOne dataset, as it is stored now."""
        return fo.load_dataset(self.name, reload=True)

    def holds(self, key: str) -> bool:
        """Whether the dataset is loaded from what `key` stands for, and has had no fix since."""
        return fo.dataset_exists(self.name) and self.open().info.get(_KEY) == self._stamp(key)

    def prepare(self, material: Material, pixels: TileStore) -> Prepared:
        """Do the slow part of loading, which touches no sample."""
        if not fo.dataset_exists(self.name):
            dataset = fo.Dataset(self.name, persistent=True)
            dataset.media_type, dataset.info = "image", {_KEY: _STALE}
            dataset.save()
        dataset = self.open()
        if _KEY not in dataset.info and not self._records.find_one({"dataset": self.name}):
            raise InputError(f"FiftyOne has a dataset {self.name} that aoi did not make; rename it")
        column_fields = schema.column_fields(dataset, material.columns)
        images = list(real_samples(material, column_fields))
        samples = [*(sample for _, own in images for sample in own), *synthetic_samples(material)]
        reviewing, model = material.task.reviewing, material.model
        self._draw(samples, pixels, reviewing.with_model(model) if model else reviewing)
        return Prepared(material, column_fields, images, [sample.document for sample in samples])

    def replace(self, key: str, prepared: Prepared) -> None:
        """Swap the samples for new ones. Pull first, under the same hold of the lock.

        The dataset itself stays, and with it the annotator's views, fields and settings.
        """
        dataset, material = self.open(), prepared.material
        if schema.COLUMN_FIELDS not in dataset.info:
            setup.set_default_look(dataset, material.task)
            dataset.save()
        schema.declare_fields(dataset, prepared.column_fields.values())
        self._set_key(dataset, _STALE)
        self._carry_notes(dataset, prepared)
        now, rng = datetime.now(UTC), random.Random(0)
        common = {"_media_type": "image", "_dataset_id": dataset._doc.id}
        common |= {"created_at": now, "last_modified_at": now}
        for sample in prepared.samples:
            sample |= common | {"_rand": 0.999 + rng.random() / 1000}  # as FiftyOne draws it
        records = [self._record(baseline, ObjectId()) for baseline, _ in prepared.images]
        # Records go first and come last: a sample without one is never taken for an edit.
        self._records.delete_many({"dataset": self.name})
        dataset._sample_collection.delete_many({"synthetic": {"$in": [True, False]}})
        if prepared.samples:
            dataset._sample_collection.insert_many(prepared.samples)
        if records:
            self._records.insert_many(records)
        setup.set_classes(dataset, material.classes)
        if material.task.reviewing.has_text:
            setup.offer_text(dataset, prepared.column_fields[TEXT])
        setup.save_queues(dataset, compared=bool(material.changes))
        cache.prune(self._media, {Path(sample["filepath"]).name for sample in prepared.samples})
        self._set_key(dataset, self._stamp(key))

    def absorb(self, since: datetime) -> Absorbed:
        """Read the edits made from `since` on into the records, and show them in every tile.

        Called after each edit in the App, this fixes their order.
        """
        with self.lock:
            dataset = fo.load_dataset(self.name)
            samples, edited = dataset._sample_collection, {"last_modified_at": {"$gte": since}}
            mirrored: list[ObjectId] = []
            left: dict[str, SampleDocument] = {}
            remarks: list[str] = []
            for image in self._images(
                dataset, {"image": {"$in": samples.distinct("image", edited)}}
            ):
                mirrored += self._absorb_image(dataset, image, remarks)
                left |= image.samples
                remarks += filter(None, [image.baseline.why_not_clean()])
            changed = list(samples.find({"$or": [edited, {"_id": {"$in": mirrored}}]}))
        others = f" There are {len(remarks) - 1} more like it." if len(remarks) > 1 else ""
        redrawn = [
            str(own["_id"])
            for own in changed
            if own.get(LABELS) != left.get(str(own["_id"]), own).get(LABELS)
        ]
        return Absorbed(changed, remarks[0] + others if remarks else "", redrawn)

    def baselines(self, images: Collection[str]) -> list[ImageRecord]:
        """The records of these images."""
        records = self._records.find({"dataset": self.name, "image": {"$in": list(images)}})
        return [ImageRecord.model_validate_json(record["json"]) for record in records]

    def pull(self, corrections: Path, who: str) -> Pulled:
        """Write the edits since the last pull into the folder `corrections`, as fixes by `who`."""
        pulled = Pulled()
        if not fo.dataset_exists(self.name):
            return pulled
        idle: Counter[str] = Counter()
        with self.lock:
            dataset, when = self.open(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            # Deleting a saved view that has "_state" anywhere in it makes FiftyOne unset this, and
            # then drop the dataset on exit.
            dataset.persistent = True
            for image in self._images(dataset, {}):
                self._absorb_image(dataset, image, pulled.remarks)
                baseline, samples = image.baseline, image.samples.values()
                idle.update(tag for sample in samples for tag in idle_tags(sample))
                pulled.remarks += filter(None, [baseline.why_not_clean()])
                if fixes := baseline.take_fixes(who, when):
                    # In this order, a crash between two steps loses nothing and doubles nothing.
                    self._set_key(dataset, _STALE)
                    pulled.fixes += add_fixes(corrections, baseline.image, fixes)
                    pulled.images += 1
                    self._save(image)
        pulled.remarks += [f"The tag {tag} ({count}) is no fix." for tag, count in idle.items()]
        if idle:
            pulled.remarks.append(_TAGS_THAT_FIX)
        edited = {"synthetic": True, "$expr": {"$gt": ["$last_modified_at", "$created_at"]}}
        if count := dataset._sample_collection.count_documents(edited):
            pulled.remarks.append(f"Edits to synthetic samples ({count}) are not saved.")
        return pulled

    def _images(
        self, dataset: fo.Dataset, which: Mapping[str, object]
    ) -> Iterator[_ImageDocuments]:
        """Each image whose record matches the query `which`."""
        for record in list(self._records.find({"dataset": self.name, **which})):
            baseline = ImageRecord.model_validate_json(record["json"])
            ids = [ObjectId(key) for key in baseline.tiles]
            found = dataset._sample_collection.find({"_id": {"$in": ids}})
            yield _ImageDocuments(record["_id"], baseline, {str(own["_id"]): own for own in found})

    def _absorb_image(
        self, dataset: fo.Dataset, image: _ImageDocuments, remarks: list[str]
    ) -> list[ObjectId]:
        """Returns the ids of the samples that were brought in line. Adds refusals to `remarks`."""
        before = image.baseline.model_dump_json()
        refusals = read_edits(image.baseline, image.samples)
        remarks += [f"Not saved on {image.baseline.image}: {cause}." for cause in refusals]
        if image.baseline.model_dump_json() == before:
            return []
        updates = mirror(image.baseline, image.samples)
        for own in updates.values():
            dataset._sample_collection.bulk_write(own)
        self._save(image)
        return [ObjectId(key) for key in updates]

    def _carry_notes(self, dataset: fo.Dataset, prepared: Prepared) -> None:
        notebook = Notebook(self._notes.find({"dataset": self.name}), schema.own_fields(dataset))
        for image in self._images(dataset, {}):
            notebook.take(image.baseline, image.samples)
        if not notebook.pages:
            return
        notebook.follow_moves(prepared.material.hashes)
        self._notes.bulk_write(
            [
                ReplaceOne({"_id": page["_id"]}, {**page, "dataset": self.name}, upsert=True)
                for page in notebook.pages.values()
            ]
        )
        for baseline, new_samples in prepared.images:
            for sample in new_samples:
                notebook.restore(baseline, sample.document)

    def _draw(self, samples: Sequence[TileSample], pixels: TileStore, reviewing: Reviewing) -> None:
        """Give each sample its `filepath`, named by content, and draw the pictures that are new."""
        self._media.mkdir(parents=True, exist_ok=True)
        windows = {}
        suffix = reviewing.suffix_for(pixels.read_window(samples[0].window)) if samples else ""
        for sample in samples:
            name = files.hash_values([(p["scan"], p["template"]) for p in sample.window.parts])
            path = self._media / (name + reviewing.drawn_by + suffix)
            sample.document["filepath"], windows[path] = str(path), sample.window

        def draw(path: Path) -> None:
            with files.atomic(path) as scratch:
                scratch.write_bytes(reviewing.picture(pixels.read_window(windows[path])))

        missing = [path for path in windows if not path.exists()]
        with ThreadPoolExecutor(cores()) as pool:  # the encoders release the GIL
            list(progress(pool.map(draw, missing), "draw", len(missing)))

    def _stamp(self, key: str) -> list[object]:
        """`key`, with counts that show a deleted sample or picture."""
        return [key, len(self.open()), len(list(self._media.glob("[!.]*")))]

    def _set_key(self, dataset: fo.Dataset, stamp: object) -> None:
        dataset.info[_KEY] = stamp
        dataset.save()

    def _record(self, baseline: ImageRecord, record_id: ObjectId) -> _StoredRecord:
        text = baseline.model_dump_json()
        return _StoredRecord(_id=record_id, dataset=self.name, image=baseline.image, json=text)

    def _save(self, image: _ImageDocuments) -> None:
        record = self._record(image.baseline, image.record_id)
        self._records.replace_one({"_id": image.record_id}, record)
