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

import fiftyone as fo
from bson import ObjectId
from fiftyone.core import odm
from filelock import FileLock
from pymongo import ReplaceOne

from aoi.pipeline.annotations.corrections import add_corrections, timestamp
from aoi.pipeline.review import schema, setup
from aoi.pipeline.review.documents import LABELS, TEXT, SampleDocument, ineffective_tags
from aoi.pipeline.review.edits import read_edits
from aoi.pipeline.review.image_record import ImageRecord
from aoi.pipeline.review.mirror import mirror
from aoi.pipeline.review.notes import Notebook
from aoi.pipeline.review.review_tables import ReviewTables
from aoi.pipeline.review.reviewing import Reviewing
from aoi.pipeline.review.samples import TileSample, real_samples, synthetic_samples
from aoi.pipeline.system import cache, files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import cores, progress
from aoi.pipeline.tiles.shards import TileStore

_KEY = "aoi_key"  # in `dataset.info`: the hash of the inputs that the dataset was loaded from
_STALE = "stale"  # its value while loading, and after a correction
_WORKING_TAGS = "Samples take clean, defective, exclude and settled; predictions take accept."


@dataclass(frozen=True)
class _ImageDocuments:
    record_id: ObjectId
    record: ImageRecord
    samples: dict[str, SampleDocument]  # by their ids


@dataclass(frozen=True)
class Absorbed:
    """The samples that edits have changed, directly or not, and what to tell the annotator."""

    samples: list[SampleDocument]
    notice: str
    redrawn: list[str]  # the ids of the samples whose boxes aoi changed in response


@dataclass
class Pulled:
    """The numbers of corrections and images that a pull wrote, and messages on unsaved edits."""

    corrections: int = 0
    images: int = 0
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Prepared:
    """A dataset's new content, with its pictures drawn, ready to replace the old."""

    inputs: ReviewTables
    column_fields: dict[str, str]
    images: list[tuple[ImageRecord, list[TileSample]]]
    samples: list[SampleDocument]  # those of `images`, and then the synthetic ones


class ReviewStore:
    """The FiftyOne dataset `name`, with its pictures in `media`. Writers must hold `lock`."""

    def __init__(self, name: str, media: Path, lock: FileLock) -> None:
        self.name, self.lock, self._media = name, lock, media.resolve()
        self._records = odm.get_db_conn()["aoi_baselines"]
        self._notes = odm.get_db_conn()["aoi_notes"]

    def open(self) -> fo.Dataset:
        """The FiftyOne dataset, as it is stored now."""
        return fo.load_dataset(self.name, reload=True)

    def holds(self, key: str) -> bool:
        """Whether the dataset needs no reload: loaded from the inputs hashed in `key`, and intact.

        A correction, or a deleted sample or picture, makes it false.
        """
        return fo.dataset_exists(self.name) and self.open().info.get(_KEY) == self._stamp(key)

    def prepare(self, inputs: ReviewTables, pixels: TileStore) -> Prepared:
        """Build the new samples and draw their pictures. The stored samples stay untouched."""
        if not fo.dataset_exists(self.name):
            dataset = fo.Dataset(self.name, persistent=True)
            dataset.media_type, dataset.info = "image", {_KEY: _STALE}
            dataset.save()
        dataset = self.open()
        if _KEY not in dataset.info and not self._records.find_one({"dataset": self.name}):
            raise InputError(f"FiftyOne has a dataset {self.name} that aoi did not make; rename it")
        column_fields = schema.column_fields(dataset, inputs.columns)
        images = list(real_samples(inputs, column_fields))
        samples = [*(sample for _, tiles in images for sample in tiles), *synthetic_samples(inputs)]
        reviewing, model = inputs.task.reviewing, inputs.model
        self._draw(samples, pixels, reviewing.with_model(model) if model else reviewing)
        return Prepared(inputs, column_fields, images, [sample.document for sample in samples])

    def replace(self, key: str, prepared: Prepared) -> None:
        """Replace all samples with `prepared`. Call `pull` first, without releasing `lock` between.

        The dataset itself stays, and with it the annotator's views, fields and settings.
        """
        dataset, inputs = self.open(), prepared.inputs
        if schema.COLUMN_FIELDS not in dataset.info:
            setup.set_default_look(dataset, inputs.task)
            dataset.save()
        schema.declare_fields(dataset, prepared.column_fields.values())
        self._set_key(dataset, _STALE)
        self._carry_notes(dataset, prepared)
        now, rng = datetime.now(UTC), random.Random(0)
        common = {"_media_type": "image", "_dataset_id": dataset._doc.id}
        common |= {"created_at": now, "last_modified_at": now}
        for sample in prepared.samples:
            sample |= common | {"_rand": 0.999 + rng.random() / 1000}  # as FiftyOne draws it
        stored = [self._to_stored(record, ObjectId()) for record, _ in prepared.images]
        # Records are deleted first and inserted last, so a crash in between never looks like an
        # edit.
        self._records.delete_many({"dataset": self.name})
        dataset._sample_collection.delete_many({"synthetic": {"$in": [True, False]}})
        if prepared.samples:
            dataset._sample_collection.insert_many(prepared.samples)
        if stored:
            self._records.insert_many(stored)
        setup.set_classes(dataset, inputs.classes)
        if inputs.task.reviewing.has_text:
            setup.offer_text(dataset, prepared.column_fields[TEXT])
        setup.save_queues(dataset, compared=bool(inputs.changes))
        cache.prune(self._media, {Path(sample["filepath"]).name for sample in prepared.samples})
        self._set_key(dataset, self._stamp(key))

    def absorb(self, since: datetime) -> Absorbed:
        """Read the edits made from `since` on into the records, and mirror them to all tiles.

        It is called after each edit in the App, so the edits are applied in their order.
        """
        with self.lock:
            dataset = fo.load_dataset(self.name)
            samples, edited = dataset._sample_collection, {"last_modified_at": {"$gte": since}}
            mirrored: list[ObjectId] = []
            left: dict[str, SampleDocument] = {}
            remarks: list[str] = []
            names = samples.distinct("image", edited)
            for image in self._images(dataset, {"image": {"$in": names}}):
                mirrored += self._absorb_image(dataset, image, remarks)
                left |= image.samples
                remarks += filter(None, [image.record.why_not_clean()])
            changed = list(samples.find({"$or": [edited, {"_id": {"$in": mirrored}}]}))
        others = f" There are {len(remarks) - 1} more like it." if len(remarks) > 1 else ""
        redrawn = [
            str(sample["_id"])
            for sample in changed
            if sample.get(LABELS) != left.get(str(sample["_id"]), sample).get(LABELS)
        ]
        return Absorbed(changed, remarks[0] + others if remarks else "", redrawn)

    def records_of(self, images: Collection[str]) -> list[ImageRecord]:
        """The records of these images."""
        stored = self._records.find({"dataset": self.name, "image": {"$in": list(images)}})
        return [ImageRecord.model_validate_json(stored["json"]) for stored in stored]

    def pull(self, folder: Path, who: str) -> Pulled:
        """Write the edits since the last pull into `folder`, as corrections by `who`."""
        pulled = Pulled()
        if not fo.dataset_exists(self.name):
            return pulled
        idle: Counter[str] = Counter()
        with self.lock:
            dataset, when = self.open(), timestamp()
            # Deleting a saved view that has "_state" anywhere in it makes FiftyOne unset this, and
            # then drop the dataset on exit.
            dataset.persistent = True
            for image in self._images(dataset, {}):
                self._absorb_image(dataset, image, pulled.remarks)
                record, samples = image.record, image.samples.values()
                idle.update(tag for sample in samples for tag in ineffective_tags(sample))
                pulled.remarks += filter(None, [record.why_not_clean()])
                if corrections := record.take_corrections(who, when):
                    # In this order, a crash between two steps loses nothing and doubles nothing.
                    self._set_key(dataset, _STALE)
                    pulled.corrections += add_corrections(folder, record.image, corrections)
                    pulled.images += 1
                    self._save(image)
        pulled.remarks += [
            f"The tag {tag} ({count}) is no correction." for tag, count in idle.items()
        ]
        if idle:
            pulled.remarks.append(_WORKING_TAGS)
        edited = {"synthetic": True, "$expr": {"$gt": ["$last_modified_at", "$created_at"]}}
        if count := dataset._sample_collection.count_documents(edited):
            pulled.remarks.append(f"Edits to synthetic samples ({count}) are not saved.")
        return pulled

    def _images(
        self, dataset: fo.Dataset, which: Mapping[str, object]
    ) -> Iterator[_ImageDocuments]:
        """Each image whose record matches the query `which`."""
        for stored in list(self._records.find({"dataset": self.name, **which})):
            record = ImageRecord.model_validate_json(stored["json"])
            ids = [ObjectId(key) for key in record.tiles]
            found = dataset._sample_collection.find({"_id": {"$in": ids}})
            yield _ImageDocuments(stored["_id"], record, {str(doc["_id"]): doc for doc in found})

    def _absorb_image(
        self, dataset: fo.Dataset, image: _ImageDocuments, remarks: list[str]
    ) -> list[ObjectId]:
        """Read and mirror one image's edits; return the updated samples' ids. Extends `remarks`."""
        before = image.record.model_dump_json()
        refusals = read_edits(image.record, image.samples)
        remarks += [f"Not saved on {image.record.image}: {cause}." for cause in refusals]
        if image.record.model_dump_json() == before:
            return []
        updates = mirror(image.record, image.samples)
        for sample_updates in updates.values():
            dataset._sample_collection.bulk_write(sample_updates)
        self._save(image)
        return [ObjectId(key) for key in updates]

    def _carry_notes(self, dataset: fo.Dataset, prepared: Prepared) -> None:
        notebook = Notebook(self._notes.find({"dataset": self.name}), schema.own_fields(dataset))
        for image in self._images(dataset, {}):
            notebook.take(image.record, image.samples)
        if not notebook.pages:
            return
        notebook.follow_moves(prepared.inputs.hashes)
        self._notes.bulk_write(
            [
                ReplaceOne({"_id": page["_id"]}, {**page, "dataset": self.name}, upsert=True)
                for page in notebook.pages.values()
            ]
        )
        for record, new_samples in prepared.images:
            for sample in new_samples:
                notebook.restore(record, sample.document)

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
        """`key` with the numbers of samples and pictures, so that deleting one forces a reload."""
        return [key, len(self.open()), len(list(self._media.glob("[!.]*")))]

    def _set_key(self, dataset: fo.Dataset, stamp: object) -> None:
        dataset.info[_KEY] = stamp
        dataset.save()

    def _to_stored(self, record: ImageRecord, record_id: ObjectId) -> dict[str, object]:
        text = record.model_dump_json()
        return {"_id": record_id, "dataset": self.name, "image": record.image, "json": text}

    def _save(self, image: _ImageDocuments) -> None:
        stored = self._to_stored(image.record, image.record_id)
        self._records.replace_one({"_id": image.record_id}, stored)
