"""Runs a model over stored tiles, doing only the scans whose answer is not known yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from aoi.pipeline import files, tables
from aoi.pipeline.card import read_card
from aoi.pipeline.models.detections import Detections
from aoi.pipeline.models.detector import Detector, Inspection, load_detector
from aoi.pipeline.scans.difference import difference
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.selection import by_image, grid_of, whole_window
from aoi.pipeline.workers import Workers

Predicted = tuple[pd.DataFrame, pd.DataFrame]  # the `predictions` and `inspections` tables


@dataclass(frozen=True)
class _Job:
    model: Path
    shards: Path
    tiles: list[dict]
    warp: bytes
    size: tuple[int, int]


def predict_images(
    scans: pd.DataFrame,
    tiles: pd.DataFrame,
    *,
    shards: Path,
    model: Path,
    earlier: Predicted | None,
    code: str,
    workers: Workers,
) -> tuple[Predicted, int]:
    """The results for `scans` (image, pair, warp, width, height), and how many are new."""
    behaviour = read_card(model).behaviour
    known: dict[str, Inspection] = {}
    if earlier:
        found = by_image(earlier[0])
        for row in tables.records(earlier[1]):
            known[row["key"]] = Inspection(
                row["verdict"], row["score"], found[row["image"]], row["reason"]
            )

    pixels_of = (tiles["scan"] + tiles["template"].fillna("")).groupby(tiles["image"]).agg("".join)
    keys = {
        image: behaviour + files.hash_values(pixels_of[image], pair, files.hash_bytes(warp), code)
        for image, pair, warp in zip(scans["image"], scans["pair"], scans["warp"])
    }
    todo = scans[[keys[image] not in known for image in scans["image"]]]
    tiles_of = by_image(tiles[tiles["image"].isin(todo["image"])])
    jobs = {
        keys[image]: _Job(model.absolute(), shards.absolute(), tiles_of[image], warp, (w, h))
        for image, warp, w, h in zip(todo["image"], todo["warp"], todo["width"], todo["height"])
    }
    pixels = sum(job.size[0] * job.size[1] for job in jobs.values()) // 8  # lighter than tiling
    known |= zip(jobs, workers.map(_predict, list(jobs.values()), "predict", pixels))

    predictions, inspections = [], []
    for image, pair in zip(scans["image"], scans["pair"]):
        result = known[keys[image]]
        predictions += [row | {"image": image} for row in result.detections]
        inspections.append(vars(result) | {"image": image, "pair": pair, "key": keys[image]})
    results = (
        tables.from_rows(predictions, tables.PREDICTIONS),
        tables.from_rows(inspections, tables.INSPECTIONS),
    )
    return results, len(jobs)


def detect_stored(detector: Detector, tiles: Sequence[dict], store: TileStore) -> Detections:
    """In one image's stored tiles. Only a board can be judged a tile at a time."""
    if not detector.card.task.has_templates:
        return detector.run(*store.read_window(whole_window(tiles)))

    def pair(tile: dict) -> list[np.ndarray] | None:
        if "differing" in tile:  # a row of `tiles` knows, and need not be read
            return store.read_window(tile) if tile["differing"] else None
        planes = store.read_window(tile)
        return planes if difference(*planes).any() else None

    return detector.detect(zip(grid_of(tiles), map(pair, tiles)))


def _predict(job: _Job) -> Inspection:
    detector, store = load_detector(job.model), TileStore().index(job.shards, job.tiles)
    found = detect_stored(detector, job.tiles, store)
    uncovered = [
        box.tolist() for box, tile in zip(grid_of(job.tiles), job.tiles) if tile["uncovered"]
    ]
    return detector.judge(found, Warp.from_bytes(job.warp), job.size, uncovered)
