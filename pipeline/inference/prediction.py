"""Inspects a dataset's raw images as the line would, reusing the results that are stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from aoi.pipeline.catalog.cad_package import hash_template
from aoi.pipeline.inference.inspector import Inspector, Request, load_inspector
from aoi.pipeline.inference.result import Result, as_row
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.schema.rows import ImageRow, PredictionRow
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import Workers

_JOB_PIXELS, _JOB_IMAGES = 10_000_000, 64  # a worker's batch is full at either limit


class Predicted(NamedTuple):
    """The two tables that `predict` writes."""

    predictions: pd.DataFrame
    inspections: pd.DataFrame


@dataclass(frozen=True)
class _PredictJob:
    """Some images for one worker. `behaviour` is the model's hash."""

    model: Path
    behaviour: str
    raw: Path
    images: list[ImageRow]


def predict_images(
    images: pd.DataFrame,
    *,
    raw: Path,
    model: Path,
    earlier: Callable[[], Predicted | None],
    code: str,
    workers: Workers,
) -> tuple[Predicted, int]:
    """The tables of results for `images`, and the number of images that were inspected anew.

    `images` is the table of that name plus the column `pair`. `earlier` reads the stored results.
    One is reused if the model, the files, the expected text and the hash `code` are the same.
    """
    behaviour = read_model_manifest(model).behaviour
    inspector = _load(model.absolute(), behaviour)
    job = partial(_PredictJob, model.absolute(), behaviour, raw.absolute())
    keys = (_keys(some, inspector, code) for some in tables.slices_of(images))
    images = images.assign(key=behaviour + pd.concat(keys))
    answers = [_by_key(earlier() or as_tables([], []), images["key"])]
    is_known = tables.is_in(images["key"], answers[0].inspections["image"])
    images = images.assign(is_new=~is_known & ~images["key"].duplicated())
    for part in tables.slices_of(images):
        # Sorted by template, since a worker caches the last few templates.
        if (new := part[part["is_new"]].sort_values("template", kind="stable")).empty:
            continue
        pixels = new["width"].to_numpy(np.int64) * new["height"].to_numpy(np.int64)
        jobs = list(map(job, _batches(tables.each_record(new, ImageRow))))
        results = chain.from_iterable(workers.map(_predict, jobs, "predict", int(pixels.sum())))
        answers.append(as_tables(new["key"].tolist(), list(results)))

    def for_each_image(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(parts).drop(columns=["pair", "key"], errors="ignore")
        return images[["image", "pair", "key"]].merge(table.rename(columns={"image": "key"}))

    return Predicted(*map(for_each_image, zip(*answers))), int(images["is_new"].sum())


def _keys(images: pd.DataFrame, inspector: Inspector, code: str) -> pd.Series:
    """Each image's cache key without the model: a hash of its files, request and `code`."""
    digests, nowhere = [], Path()
    for row, pair in zip(tables.each_record(images, ImageRow), images["pair"].tolist()):
        request = inspector.request_for(row, nowhere, None)
        template = (row["template"] or "").rpartition("/")[2]  # parameters can name a template
        digests.append(
            files.hash_bytes(f"{pair}{code}{template, request.expect, request.time}".encode())
        )
    return pd.Series(digests, images.index, "str")


def _batches(rows: Iterable[ImageRow]) -> Iterator[list[ImageRow]]:
    batch, pixels = [], 0
    for row in rows:
        batch.append(row)
        pixels += row["width"] * row["height"]
        if pixels >= _JOB_PIXELS or len(batch) == _JOB_IMAGES:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def _by_key(earlier: Predicted, wanted: pd.Series) -> Predicted:
    """The stored rows of the `wanted` cache keys, once each, with the key in the column `image`."""
    keys = earlier.inspections["key"]
    inspections = earlier.inspections[tables.is_in(keys, wanted) & ~keys.duplicated()]
    predictions = earlier.predictions.merge(inspections[["image", "key"]], on="image")
    return Predicted(*(table.assign(image=table["key"]) for table in (predictions, inspections)))


def as_tables(images: Iterable[str], answers: Sequence[Result]) -> Predicted:
    """The answer for each of `images`, as tables. The columns `pair` and `key` are empty."""
    predictions: list[PredictionRow] = []
    inspections = []
    for image, answer in zip(images, answers):
        predictions += [
            {**as_row(each), "image": image, "part": each.part} for each in answer.predictions
        ]
        inspections.append(
            {
                "image": image,
                "verdict": answer.verdict,
                "score": answer.score,
                "reason": answer.reason,
                "text": None if answer.text is None else "|".join(answer.text),
                "barcodes": "|".join(f"[{each.text}]" for each in answer.barcodes or ()) or None,
            }
        )
    return Predicted(
        tables.from_rows(predictions, tables.PREDICTIONS),
        tables.from_rows(inspections, tables.INSPECTIONS),
    )


def _predict(job: _PredictJob) -> list[Result]:
    inspector = _load(job.model, job.behaviour)
    hashes = {row["template"]: row["template_hash"] for row in job.images if row["template"]}
    # A result is cached under these hashes, so the files must still match them.
    own_hashes = {row["image"]: row["hash"] for row in job.images}
    for hash_of, listed in (hash_template, hashes), (files.hash_file, own_hashes):
        for name, expected in listed.items():
            if not (path := job.raw / name).exists() or hash_of(path) != expected:
                raise InputError(f"{path} has changed or gone since it was listed; run `dvc repro`")
    return [inspector.inspect(_request(inspector, row, job.raw)) for row in job.images]


def _request(inspector: Inspector, row: ImageRow, raw: Path) -> Request:
    template = raw / row["template"] if row["template"] else None
    return inspector.request_for(row, raw / row["image"], template)


@lru_cache(maxsize=1)
def _load(folder: Path, behaviour: str) -> Inspector:
    """The inspector, cached in each worker. The model's hash `behaviour` is only a cache key."""
    return load_inspector(folder)
