"""Runs a model over stored tiles, doing only the images whose answer is not known yet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aoi.pipeline import files, tables
from aoi.pipeline.inference.detector import Detector, Inspection
from aoi.pipeline.inference.verdicts import Expected
from aoi.pipeline.model_manifest import read_model_manifest
from aoi.pipeline.rows import ImageRow, InspectionRow, PredictionRow, TileRow
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.scans.windows import PreparedImage, Window
from aoi.pipeline.workers import Workers

_TILING_COSTS_MORE = 8  # times, for the same pixels; it decides whether processes are started


class Predicted(NamedTuple):
    """The two tables that `predict` writes."""

    predictions: pd.DataFrame
    inspections: pd.DataFrame


@dataclass(frozen=True)
class _Job:
    model: Path
    behaviour: str
    raw: Path
    shards: Path
    tiles: list[TileRow]
    warp: bytes
    size: tuple[int, int]
    expected: Expected


def predict_images(
    scans: pd.DataFrame,
    tiles: pd.DataFrame,
    *,
    raw: Path,
    shards: Path,
    model: Path,
    earlier: Predicted | None,
    code: str,
    workers: Workers,
) -> tuple[Predicted, int]:
    """The results for `scans`, which joins `images` and `alignments`, and how many are new.

    An `earlier` answer is kept if the model, the pixels, what is expected and `code` are the same.
    """
    manifest = read_model_manifest(model)
    behaviour, rule = manifest.behaviour, manifest.task.verdicts
    expected = {r["image"]: rule.expected_of(r, manifest) for r in tables.records(scans, ImageRow)}
    known: dict[str, Inspection] = {}
    if earlier:
        found = tables.by_image(earlier.predictions, PredictionRow)
        for row in tables.records(earlier.inspections, InspectionRow):
            text = None if row["text"] is None else row["text"].split("|")
            known[row["key"]] = Inspection(
                row["verdict"], row["score"], found[row["image"]], row["reason"], text=text
            )

    pixels_of = (tiles["scan"] + tiles["template"].fillna("")).groupby(tiles["image"]).agg("".join)
    keys = {
        image: behaviour
        + files.hash_values(
            pixels_of[image], pair, files.hash_bytes(warp), code, repr(expected[image])
        )
        for image, pair, warp in zip(scans["image"], scans["pair"], scans["warp"])
    }
    todo = scans[[keys[image] not in known for image in scans["image"]]]
    tiles_of = tables.by_image(tiles[tiles["image"].isin(todo["image"])], TileRow)
    model, raw, shards = model.absolute(), raw.absolute(), shards.absolute()
    jobs = {
        keys[image]: _Job(
            model, behaviour, raw, shards, tiles_of[image], warp, (width, height), expected[image]
        )
        for image, warp, width, height in todo[["image", "warp", "width", "height"]].to_numpy()
    }
    pixels = sum(job.size[0] * job.size[1] for job in jobs.values()) // _TILING_COSTS_MORE
    known |= zip(jobs, workers.map(_predict, list(jobs.values()), "predict", pixels))

    own_keys = [keys[image] for image in scans["image"]]
    predictions, inspections = as_tables(scans["image"], [known[key] for key in own_keys])
    inspections = inspections.assign(pair=scans["pair"].tolist(), key=own_keys)
    return Predicted(predictions, inspections), len(jobs)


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


def _predict(job: _Job) -> Inspection:
    detector = _load(job.model, job.behaviour)
    store = TileStore(job.raw).index(job.shards, job.tiles)
    views = detector.rule.stored_views([Window.of_tile(tile) for tile in job.tiles], store)
    return detector.inspect(PreparedImage(views, Warp.from_bytes(job.warp), job.size), job.expected)


@lru_cache(maxsize=1)
def _load(folder: Path, behaviour: str) -> Detector:
    """Once for each worker. `behaviour` makes a long-lived worker notice a retrained model."""
    return Detector.load(folder)
