"""Takes any network from its first weights to its ONNX files."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from aoi.pipeline.card import CARD, WEIGHTS, read_card
from aoi.pipeline.errors import InputError
from aoi.pipeline.models.export import export
from aoi.pipeline.models.job import Job, Trained
from aoi.pipeline.models.layers import Network
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.models.training import fit

_CALIBRATION_TILES = 40


def train_network(job: Job, kind: type[Network], recipe: Recipe, settings: Mapping) -> Trained:
    """`settings` are for the network's batches, and later for its runner."""
    job = replace(job, card=job.card.model_copy(update={"settings": dict(settings)}))
    torch.manual_seed(recipe.seed)
    network = kind(len(job.card.classes), recipe)
    if job.start_from:
        same_classes = read_card(job.start_from).classes == job.card.classes
        _load_weights(network, job.start_from, same_classes=same_classes)
    losses = fit(network, job, recipe)
    weights, graphs = _weights_of(network), export(network, job.card)
    if recipe.int8:
        from aoi.pipeline.models.quantise import quantise

        # Frames are mostly good, and those count most. Elsewhere a tile with no box is dull.
        telling = [row for row in job.rows if len(row["boxes"]) or job.card.task.by_verdict]
        examples = telling[:: max(1, len(telling) // _CALIBRATION_TILES)]
        graphs = quantise(graphs, job.card, map(job.store.read_window, examples))
    curve = [round(part.mean(), 4) for part in np.array_split(losses, min(len(losses), 50))]
    return Trained(dict(settings), graphs, weights, {"recipe": asdict(recipe), "losses": curve})


def _weights_of(network: Network) -> bytes:
    file = io.BytesIO()
    arrays = {name: tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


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
            f"train.start_from: {folder} is another network; give train the same model and "
            f"size as its {CARD} shows"
        )
    network.load_state_dict(weights)
