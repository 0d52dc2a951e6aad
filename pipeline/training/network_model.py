"""Initialises any network, trains it, and exports it to ONNX."""

import io
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
import torch

from aoi.pipeline.schema.model_manifest import MANIFEST_FILE, WEIGHTS_FILE, read_model_manifest
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import TrainedModel, TrainingContext
from aoi.pipeline.training.export import export
from aoi.pipeline.training.loop import fit
from aoi.pipeline.training.network import Network

Config = TypeVar("Config", bound=TrainConfig)
_CALIBRATION_TILES = 40
_CURVE_POINTS = 50


def train_network(
    context: TrainingContext[Any],
    build: Callable[[int, Config], Network],
    config: Config,
    settings: JsonObject,
    ready: Mapping[str, bytes] = MappingProxyType({}),
) -> TrainedModel:
    """Train and export the network that `build` makes from the number of classes and `config`.

    `settings` go into the manifest, for the network's sampler and later for its runner.
    `ready` are graphs that the runner needs too, and that are not trained here.
    """
    manifest = context.manifest.model_copy(update={"settings": settings})
    context = replace(context, manifest=manifest)
    torch.manual_seed(config.seed)
    network = build(len(manifest.classes), config)
    if context.start_from:
        same_classes = read_model_manifest(context.start_from).classes == manifest.classes
        _load_weights(network, context.start_from, same_classes=same_classes)
    losses = fit(network, context, config)
    # ONNX Runtime's ReLU turns NaN into 0, so inspection could not notice such weights.
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError("training diverged at its last step; lower train.learning_rate")
    weights, graphs = _save_weights(network), export(network, manifest)
    if config.int8:
        from aoi.pipeline.training.quantise import quantise

        windows = [sample.window for sample in context.samples if sample.boxes]
        windows = windows[:: max(1, len(windows) // _CALIBRATION_TILES)]
        graphs = quantise(graphs, manifest, map(context.store.read_window, windows), ready)
    parts = np.array_split(losses, min(len(losses), _CURVE_POINTS))
    provenance = {"recipe": asdict(config), "losses": [round(part.mean(), 4) for part in parts]}
    return TrainedModel(settings, {**graphs, **ready}, weights, provenance)


def _stored_name(network: Network, name: str) -> str:
    module, dot, rest = name.partition(".")
    return network.stored_names.get(module, module) + dot + rest


def _save_weights(network: Network) -> bytes:
    file = io.BytesIO()
    arrays = {
        _stored_name(network, name): tensor.contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _load_weights(network: Network, folder: Path, *, same_classes: bool) -> None:
    state = network.state_dict()
    names = {_stored_name(network, name): name for name in state}
    try:
        with np.load(folder / WEIGHTS_FILE) as archive:
            weights = {names.get(key, key): torch.from_numpy(archive[key]) for key in archive.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{folder / WEIGHTS_FILE} is missing or damaged") from None
    optional = {name: state[name] for name in state if name.startswith(network.optional_layers)}
    weights = optional | weights
    if not same_classes:  # the classification layers keep their random initial weights
        weights |= {name: state[name] for name in state if name.startswith(network.class_layers)}
    if {n: w.shape for n, w in weights.items()} != {n: w.shape for n, w in state.items()}:
        raise InputError(
            f"train.start_from: {folder} is another network; give train the same model and "
            f"size as its {MANIFEST_FILE} shows"
        )
    network.load_state_dict(weights)
