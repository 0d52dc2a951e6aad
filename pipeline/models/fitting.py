"""From a training set to a finished model folder: train, export, and pick the threshold on val."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from pipeline import boxes as geometry
from pipeline import files, tables
from pipeline.boxes import XYXY
from pipeline.errors import InputError
from pipeline.evaluation.scoring import Scorer
from pipeline.evaluation.thresholds import choose_threshold
from pipeline.models import registry
from pipeline.models.batches import Tiles
from pipeline.models.card import CARD, WEIGHTS, Card, read_card
from pipeline.models.detector import Detector, Tile
from pipeline.models.export import export
from pipeline.models.layers import Network
from pipeline.models.quantise import quantise
from pipeline.models.recipes import recipe_for
from pipeline.models.training import fit
from pipeline.params import TrainParams
from pipeline.scans.difference import difference
from pipeline.scans.shards import TileStore
from pipeline.selection import corners_of, grid_of
from pipeline.synthesis.conventions import learn_conventions
from pipeline.workers import progress

_CALIBRATION_TILES = 40


def build_model(
    folder: Path,
    card: Card,
    params: TrainParams,
    *,
    real: Sequence[dict],
    synthetic: Sequence[dict],
    store: TileStore,
    checkpoint: Path,
    start_from: Path | None,
) -> Card:
    """Fill `folder`. `card` holds what is known beforehand; the finished one is returned."""
    real = [row for row in real if row["state"] != "template"]
    real_train = [row for row in real if row["split"] == "train"]
    train = [*real_train, *(row for row in synthetic if row["split"] == "train")]
    facts: dict = {"trained_on": "labelled" if _has_defects(real_train) else "synthetic"}
    facts["learnt"] = sorted({row["hash"] for row in real})
    provenance, graphs = dict(card.provenance), {}
    val = [row for row in real if row["split"] == "val" and row["on_grid"]]
    source = "labelled" if _has_defects(val) else "synthetic"
    val += [row | {"image": row["sample"]} for row in synthetic if row["split"] == "val"]
    if not _has_defects(val) or not _has_defects(train):
        raise InputError(
            "train and val each need a defect: label some, move the split, or let synthesize make "
            "them (it needs synthesize.tiles above 0, and the six usual classes)"
        )
    folder.mkdir()
    if network_class := registry.network_class(params.model):
        recipe = recipe_for(params, len(train))
        torch.manual_seed(params.seed)
        network = network_class(len(card.classes), recipe)
        if start_from:
            earlier = read_card(start_from)
            _load_weights(network, start_from, same_classes=earlier.classes == card.classes)
            facts["inherited"] = sorted({*earlier.learnt, *earlier.inherited})
        losses = fit(network, Tiles(train, store, card.classes), recipe, checkpoint)
        _save_weights(network, folder / WEIGHTS)
        graphs = export(network, card.tile.size)
        if recipe.int8:
            defective = [row for row in train if len(row["boxes"])]
            examples = defective[:: max(1, len(defective) // _CALIBRATION_TILES)]
            graphs = quantise(graphs, card, (list(store.read_pair(row)) for row in examples))
        parts = np.array_split(losses, min(len(losses), 50))
        provenance |= {"recipe": asdict(recipe), "losses": [round(p.mean(), 4) for p in parts]}
        facts |= {"views": recipe.views}
    else:
        seen = learn_conventions(real_train, store)
        facts |= {"trained_on": "nothing", "box_margin": seen.margin}
        if seen.bright_copper is not None:
            facts["bright_copper"] = seen.bright_copper
    for name, graph in graphs.items():
        (folder / f"{name}.onnx").write_bytes(graph)
    facts["graphs"] = {name: files.hash_bytes(graph) for name, graph in graphs.items()}
    card = card.model_copy(update=facts)

    predictions, truth = _predict_val(Detector(card, graphs), val, store)
    threshold = choose_threshold(predictions, truth, params.required_recall)
    images = sorted({row["image"] for row in val})
    provenance["val"] = Scorer(images, predictions, truth, threshold).summary()
    provenance["train_tiles"] = {"real": len(real_train), "synthetic": len(train) - len(real_train)}
    facts = {"threshold": threshold, "threshold_from": source, "provenance": provenance}
    card = card.model_copy(update=facts)
    files.write_json(folder / CARD, card.model_dump(mode="json"))
    return card


def _has_defects(rows: Sequence[dict]) -> bool:
    return any(len(row["boxes"]) for row in rows)


def _predict_val(
    detector: Detector, rows: Sequence[dict], store: TileStore
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Predictions and labels of whole scans, in template pixels."""

    def tile(box: np.ndarray, row: dict) -> Tile:
        scan, template = store.read_pair(row)
        return box, (scan, template) if difference(scan, template).any() else None

    scans = defaultdict(list)
    for row in rows:
        scans[row["image"]].append(row)
    predictions, truth = [], []
    for image, own in progress(scans.items(), "validate"):
        found = detector.detect(map(tile, grid_of(own), own))
        predictions += [row | {"image": image} for row in detector.name(found, found.boxes)]
        for row in own:
            corners = geometry.shifted(corners_of(row["boxes"]), row["x"], row["y"]).round(3)
            truth += [
                {"image": image, "label": box["label"], **dict(zip(XYXY, edges))}
                for box, edges in zip(row["boxes"], corners.tolist())
            ]
    labels = tables.from_rows(truth, tables.BOXES).drop_duplicates()  # tiles overlap
    return tables.from_rows(predictions, tables.PREDICTIONS), labels


def _save_weights(network: Network, path: Path) -> None:
    """An .npz file, written by hand because NumPy's own carries the time of writing."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, tensor in network.state_dict().items():
            buffer = io.BytesIO()
            np.save(buffer, tensor.contiguous().numpy())
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue())


def _load_weights(network: Network, folder: Path, *, same_classes: bool) -> None:
    try:
        with np.load(folder / WEIGHTS) as archive:
            weights = {name: torch.from_numpy(archive[name]) for name in archive.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{folder / WEIGHTS} is missing or damaged") from None
    own = network.state_dict()
    if not same_classes:  # the last layers name the classes, and start afresh
        weights |= {name: own[name] for name in own if name.startswith(network.naming_layers)}
    if {n: w.shape for n, w in weights.items()} != {n: w.shape for n, w in own.items()}:
        raise InputError(
            f"train.start_from: {folder} is another network; give train the same model, backbone "
            f"and width as its {CARD} shows"
        )
    network.load_state_dict(weights)
