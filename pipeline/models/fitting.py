"""From a training set to a finished model folder: train, and pick the threshold on val."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from aoi.pipeline import files, tables
from aoi.pipeline.card import CARD, WEIGHTS, Card, read_card
from aoi.pipeline.errors import InputError
from aoi.pipeline.evaluation.matching import only_large
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.thresholds import choose_threshold
from aoi.pipeline.models.detector import Detector
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.prediction import detect_stored
from aoi.pipeline.params import DatasetParams
from aoi.pipeline.registry import MODELS
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.selection import boxes_within, by_image
from aoi.pipeline.workers import progress


def build_model(
    folder: Path,
    card: Card,
    params: DatasetParams,
    *,
    real: Sequence[dict],
    synthetic: Sequence[dict],
    store: TileStore,
    checkpoint: Path,
    start_from: Path | None,
    cores: int,
) -> Card:
    """Fill `folder`. `card` holds what is known beforehand; the finished one is returned."""
    task, real = card.task, [row for row in real if row["state"] != "template"]
    synthetic = [row | {"image": row["sample"]} for row in synthetic]
    real_train = [row for row in real if row["split"] == "train"]
    real_val = [row for row in real if row["split"] == "val" and row["on_grid"]]
    train = real_train + [row for row in synthetic if row["split"] == "train"]
    val = real_val + [row for row in synthetic if row["split"] == "val"]
    if not _has_boxes(val) or not _has_boxes(train):
        raise InputError(
            f"train and val each need a {task.thing}: label some, or move the split"
            + ", or let synthesize make them" * task.finds_faults
            + " (it needs synthesize.tiles above 0, and the six usual classes)" * task.has_templates
        )
    facts: dict = {"learnt": sorted({row["hash"] for row in real})}
    if start_from:
        earlier = read_card(start_from)
        facts["inherited"] = sorted({*earlier.learnt, *earlier.inherited})

    job = Job(card, params, train, store, checkpoint, start_from, cores)
    trained = MODELS[card.model].load().train(job)
    folder.mkdir()
    for name, graph in trained.graphs.items():
        (folder / f"{name}.onnx").write_bytes(graph)
    if trained.weights:
        (folder / WEIGHTS).write_bytes(trained.weights)
    facts |= {
        "graphs": {name: files.hash_bytes(graph) for name, graph in trained.graphs.items()},
        "settings": trained.settings,
        "trained_on": _source(real_train) if trained.graphs else "nothing",
        "threshold_from": _source(real_val),
    }
    card = card.model_copy(update=facts)

    predictions, truth = _predict(Detector(card, trained.graphs), val, store)
    if side := card.settings.get("smallest_part"):
        predictions, truth = only_large(predictions, truth, side, task)
    threshold = choose_threshold(predictions, truth, params.train.required_recall, task)
    provenance = card.provenance | trained.provenance
    provenance["val"] = Scorer(sorted(by_image(val)), predictions, truth, threshold, task).summary()
    provenance["train_tiles"] = {"real": len(real_train), "synthetic": len(train) - len(real_train)}
    card = card.model_copy(update={"threshold": threshold, "provenance": provenance})
    files.write_json(folder / CARD, card.model_dump(mode="json"))
    return card


def _has_boxes(rows: Sequence[dict]) -> bool:
    return any(len(row["boxes"]) for row in rows)


def _source(real: Sequence[dict]) -> str:
    return "labelled" if _has_boxes(real) else "synthetic"


def _predict(
    detector: Detector, rows: Sequence[dict], store: TileStore
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Predictions and labels of whole images, in the pixels of their tiles."""
    predictions, truth = [], []
    for image, tiles in progress(by_image(rows).items(), "validate"):
        found = detect_stored(detector, tiles, store)
        predictions += [row | {"image": image} for row in detector.name(found, found.boxes)]
        truth += [box | {"image": image} for box in boxes_within(tiles)]
    return tables.from_rows(predictions, tables.PREDICTIONS), tables.from_rows(truth, tables.BOXES)
