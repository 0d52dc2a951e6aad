"""The one training loop. It resumes from its checkpoint to the same weights."""

import math
import os
import pickle
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import cores, progress
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.network import Network

_CHECKPOINT_SECONDS = 20
_STEPS_BETWEEN_READS = 50  # steps between reads of the loss; each read stalls a GPU
_MOST_HELPERS = 12  # processes that draw batches for a GPU
_USUAL_THREADS = torch.get_num_threads()
_MAX_GRADIENT_NORM = 10
_PRETRAINED_SHARE = 0.15  # of the learning rate, so that pretrained layers keep what they know
_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


def fit(network: Network, context: TrainingContext[Any], config: TrainConfig) -> list[float]:
    """Train `network` in place, on CUDA if there is one, and return the loss at each step."""
    device = _device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = _OPTIMISERS[config.optimiser](
        _parameter_groups(network), weight_decay=config.weight_decay, fused=True
    )
    losses = _resume(context.checkpoint, network, optimiser)
    use_bfloat16, saved = _bfloat16_is_native(device), time.monotonic()
    steps = range(len(losses), config.steps)
    helpers = _share_cores(device, context.cores)
    batches = network.sampler(context, config.batch_size).stream(config.seed, steps, helpers)
    unread: list[torch.Tensor] = []
    for step, batch in zip(progress(steps, "train", config.steps, steps.start), batches):
        for group in optimiser.param_groups:
            group["lr"] = config.learning_rate_at(step) * group["share"]
        tensors = {name: _to_device(array, device) for name, array in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
            loss = network.loss(tensors)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        optimiser.step()
        unread.append(loss.detach())
        is_due = time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == config.steps
        if is_due or len(unread) == _STEPS_BETWEEN_READS:
            for value in torch.stack(unread).tolist():
                if not math.isfinite(value):
                    raise InputError(
                        f"training diverged at step {len(losses)}; lower train.learning_rate"
                    )
                losses.append(value)
            unread.clear()
        if is_due:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with files.atomic(context.checkpoint) as scratch:
                torch.save(state | {"losses": losses}, scratch)
            saved = time.monotonic()
    network.cpu().eval()
    return losses


def _to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array on `device`. A copy from pinned memory does not wait for the GPU's earlier work."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def _parameter_groups(network: Network) -> list[dict[str, Any]]:
    """The optimiser's parameter groups. A group's `share` multiplies its learning rate."""
    groups = defaultdict(list)
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            is_pretrained = name.startswith(network.pretrained_layers)
            groups[_PRETRAINED_SHARE if is_pretrained else 1].append(weight)
    return [{"params": weights, "share": share} for share, weights in groups.items()]


def _share_cores(device: torch.device, workers: int) -> int:
    """Set torch's threads, and return how many helper processes are to draw the batches.

    Those threads wait for each other in every layer, so one that shares its core holds up all.
    One core is therefore left to the helper, and to whatever else runs.
    """
    if device.type == "cuda":
        return min(workers, _MOST_HELPERS)
    torch.set_num_threads(max(min(_USUAL_THREADS, cores() - 1), 1))
    return min(workers - 1, 1)


def _device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # CUDA's default kernels are not deterministic, so no run could be repeated or resumed.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return torch.device("cuda")


def _resume(
    checkpoint: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> list[float]:
    try:
        state = torch.load(checkpoint, "cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
        return []  # none, or damaged: starting again gives the same result
    network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    return state["losses"]


def _bfloat16_is_native(device: torch.device) -> bool:
    """Whether the hardware has bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
