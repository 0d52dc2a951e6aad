"""Runs a model over stored tiles, doing only the images whose answer is not known yet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aoi.pipeline import files, tables
from aoi.pipeline.inference.detector import Detector, Inspection
from aoi.pipeline.inference.verdicts import Expected
from aoi.pipeline.model_manifest import ModelManifest, read_model_manifest
from aoi.pipeline.rows import ImageRow, PredictionRow, TileRow
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.scans.windows import PreparedImage, Window
from aoi.pipeline.workers import Workers

_TILING_COSTS_MORE = 8  # times, for the same pixels; it decides whether processes are started


class Predicted(NamedTuple):
    """The two tables that `predict` writes."""

    predictions: pd.DataFrame
    inspections: pd.DataFrame


class _Image(NamedTuple):
    tiles: list[TileRow]
    warp: bytes
    size: tuple[int, int]
    expected: Expected


@dataclass(frozen=True)
class _Job:
    """The images of one shard."""

    model: Path
    behaviour: str
    raw: Path
    shards: Path
    images: list[_Image]


def predict_images(
    scans: pd.DataFrame,
    tiles: pd.DataFrame,
    *,
    raw: Path,
    shards: Path,
    model: Path,
    earlier: Callable[[], Predicted | None],
    code: str,
    workers: Workers,
) -> tuple[Predicted, int]:
    """The results for `scans`, which joins `images` and `alignments`, and how many are new.

    `earlier` reads the stored answers. One is kept if the model, the pixels, what is expected and
    `code` are the same.
    """
    manifest = read_model_manifest(model).without_learnt()
    job = partial(_Job, model.absolute(), manifest.behaviour, raw.absolute(), shards.absolute())
    keys = [_keys(some, _tiles_of(some, tiles), manifest, code) for some in tables.slices_of(scans)]
    scans = scans.assign(key=pd.concat(keys))
    answers = [_by_key(earlier() or as_tables([], []), scans["key"])]
    is_known = tables.is_in(scans["key"], answers[0].inspections["image"])
    scans = scans.assign(is_new=~is_known & ~scans["key"].duplicated())
    for part in tables.slices_of(scans):
        if (some := part[part["is_new"]]).empty:
            continue
        images = _to_judge(some, _tiles_of(some, tiles), manifest)
        jobs = [job(list(own)) for _, own in groupby(images, lambda i: i.tiles[0]["scan_shard"])]
        pixels = sum(image.size[0] * image.size[1] for image in images) // _TILING_COSTS_MORE
        results = chain.from_iterable(workers.map(_predict, jobs, "predict", pixels))
        answers.append(as_tables(some["key"].tolist(), list(results)))

    def for_each_scan(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(parts).drop(columns=["pair", "key"], errors="ignore")
        return scans[["image", "pair", "key"]].merge(table.rename(columns={"image": "key"}))

    return Predicted(*map(for_each_scan, zip(*answers))), int(scans["is_new"].sum())


def _tiles_of(scans: pd.DataFrame, tiles: pd.DataFrame) -> pd.DataFrame:
    return tiles[tables.is_in(tiles["image"], scans["image"])]


def _expected(scans: pd.DataFrame, manifest: ModelManifest) -> list[Expected]:
    rule = manifest.task.verdicts
    return [rule.expected_of(row, manifest) for row in tables.each_record(scans, ImageRow)]


def _keys(
    scans: pd.DataFrame, tiles: pd.DataFrame, manifest: ModelManifest, code: str
) -> pd.Series:
    """For each of `scans`, the model's behaviour, followed by a hash of all else that counts."""
    pixels: dict[str, list[str]] = defaultdict(list)
    hashes = tiles["scan"] + tiles["template"].fillna("")
    for image, own in zip(tiles["image"].tolist(), hashes.tolist()):
        pixels[image].append(own)
    columns = (scans[name].tolist() for name in ("image", "pair", "warp"))
    digests = [
        files.hash_bytes(f"{pixels[image]}{pair}{code}{expected}".encode() + warp)
        for image, pair, warp, expected in zip(*columns, _expected(scans, manifest))
    ]
    return manifest.behaviour + pd.Series(digests, scans.index, "str")


def _by_key(earlier: Predicted, wanted: pd.Series) -> Predicted:
    """Each answer to one of the `wanted` keys once, with its key in the column `image`."""
    keys = earlier.inspections["key"]
    inspections = earlier.inspections[tables.is_in(keys, wanted) & ~keys.duplicated()]
    predictions = earlier.predictions.merge(inspections[["image", "key"]], on="image")
    return Predicted(*(table.assign(image=table["key"]) for table in (predictions, inspections)))


def _to_judge(scans: pd.DataFrame, tiles: pd.DataFrame, manifest: ModelManifest) -> list[_Image]:
    tiles_of = tables.by_image(tiles, TileRow)
    rows = scans[["image", "warp", "width", "height"]].to_numpy()
    return [
        _Image(tiles_of[image], warp, (width, height), expected)
        for (image, warp, width, height), expected in zip(rows, _expected(scans, manifest))
    ]


def as_tables(images: Iterable[str], answers: Sequence[Inspection]) -> Predicted:
    """The answer for each of `images`, as tables. The columns `pair` and `key` are empty."""
    predictions: list[PredictionRow] = []
    inspections = []
    for image, answer in zip(images, answers):
        predictions += [{**box, "image": image} for box in answer.predictions]
        inspections.append(
            {
                "image": image,
                "verdict": answer.verdict,
                "score": answer.score,
                "reason": answer.reason,
                "text": None if answer.text is None else "|".join(answer.text),
            }
        )
    return Predicted(
        tables.from_rows(predictions, tables.PREDICTIONS),
        tables.from_rows(inspections, tables.INSPECTIONS),
    )


def _predict(job: _Job) -> list[Inspection]:
    detector, store, answers = _load(job.model, job.behaviour), TileStore(job.raw), []
    for tiles, warp, size, expected in job.images:
        windows = [Window.of_tile(tile) for tile in tiles]
        views = detector.rule.stored_views(windows, store.index(job.shards, tiles))
        answers.append(
            detector.inspect(PreparedImage(views, Warp.from_bytes(warp), size), expected)
        )
    return answers


@lru_cache(maxsize=1)
def _load(folder: Path, behaviour: str) -> Detector:
    """Once for each worker. `behaviour` makes a long-lived worker notice a retrained model."""
    return Detector.load(folder)
