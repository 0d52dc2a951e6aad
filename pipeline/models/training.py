"""The one training loop. It resumes from its checkpoint to the same weights."""

import math
import os
import pickle
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from aoi.pipeline import files
from aoi.pipeline.errors import InputError
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.layers import Network
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.workers import progress

_CHECKPOINT_SECONDS = 20
_MOST_HELPERS = 12
_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


def fit(network: Network, job: Job, recipe: Recipe) -> list[float]:
    """Train `network` in place, on CUDA if there is one, and return the loss at each step."""
    device = _device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = _OPTIMISERS[recipe.optimiser](
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    losses = _resume(job.checkpoint, network, optimiser)
    halved, saved = _bfloat16_is_native(device), time.monotonic()
    steps = range(len(losses), recipe.steps)
    # A GPU would wait for its batches. On a CPU, the network needs every core itself.
    helpers = min(job.cores, _MOST_HELPERS) if device.type == "cuda" else 0
    batches = network.sampler(job, recipe).stream(recipe.seed, steps, helpers)
    for step, batch in zip(progress(steps, "train", recipe.steps, steps.start), batches):
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate_at(step)
        tensors = {name: torch.from_numpy(array).to(device) for name, array in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=halved):
            loss = network.loss(tensors)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10, foreach=True)
        optimiser.step()
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise InputError(f"training diverged at step {step}; lower train.learning_rate")
        if time.monotonic() - saved > _CHECKPOINT_SECONDS or len(losses) == recipe.steps:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with files.atomic(job.checkpoint) as scratch:
                torch.save(state | {"losses": losses}, scratch)
            saved = time.monotonic()
    network.cpu().eval()
    return losses


def _device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # CUDA sums in any order unless told not to, and no run could then be repeated or resumed.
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
    """Emulated, it is slower than float32. Asking, not timing, keeps runs repeatable."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
