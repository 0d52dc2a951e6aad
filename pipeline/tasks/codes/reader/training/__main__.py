"""Trains the reader on rendered text, and writes it as an ONNX file."""

import argparse
import io
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aoi.pipeline.tasks.codes.reader.inputs import NO_CHARACTER, STRIDE
from aoi.pipeline.tasks.codes.reader.training.fonts import load_families
from aoi.pipeline.tasks.codes.reader.training.network import HEAT_STRIDE, ReaderNetwork
from aoi.pipeline.tasks.codes.reader.training.rendering import SHAPE, UNKNOWN, Rendered, render
from aoi.pipeline.training.quantise import Recorder, to_int8

_STEPS, _BATCH, _LEARNING_RATE = 18000, 16, 0.004
_CYCLE_RUN = 0.9  # share of the learning rate's cycle; after it, the rate is too low to matter
_FRESH, _REMEMBERED = 6, 6000  # windows; rendering costs as much as learning, so each is reused
_PEAK_SIGMA = 1.9, 2.6  # px across and down
_POSITION_NOISE = 0.8, 1.1  # px, of the centres that the classifier is given
_EDGE = 5, 7  # px from the window's edge within which a character is too cut to be classified
_HEAT_WEIGHT, _HEIGHT_WEIGHT = 12, 2
_CALIBRATION = 100  # windows
_OUTPUTS = ["centres", "presence", "classes", "sound", "height"]


def _heat_target(targets: np.ndarray) -> np.ndarray:
    """A Gaussian peak at each character's centre."""
    across, down = (
        np.exp(-0.5 * ((np.arange(1, side, HEAT_STRIDE) - targets[:, [axis]]) / sigma) ** 2)
        for axis, (side, sigma) in enumerate(zip(SHAPE[::-1], _PEAK_SIGMA))
    )
    return (1.15 * down.T @ across).clip(0, 1).astype(np.float32)


def _loss(network: ReaderNetwork, batch: Sequence[Rendered], rng: np.random.Generator) -> Tensor:
    """The heat map's, the classes', the soundness's and the height's weighted loss, (4,)."""
    gains = np.exp(rng.normal(0, 0.2, (len(batch), 1, 1))).astype(np.float32)
    ink = torch.from_numpy(np.stack([each.ink for each in batch]) * gains)[:, None]
    heat = torch.from_numpy(np.stack([_heat_target(each.targets) for each in batch]))
    targets = np.concatenate([each.targets for each in batch])
    window = np.repeat(np.arange(len(batch)), [len(each.targets) for each in batch])
    centres = targets[:, :2] + rng.normal(0, _POSITION_NOISE, (len(targets), 2))
    whole = ((centres > _EDGE) & (centres < np.subtract(SHAPE[::-1], _EDGE))).all(1)
    cells = torch.from_numpy((centres[whole, ::-1] // STRIDE).astype(int))
    label, is_sound, size = torch.from_numpy(targets[whole, 2:]).T
    with torch.autocast("cpu", torch.bfloat16):
        features = network.trunk(ink.contiguous(memory_format=torch.channels_last))
        found = network.finder(features)[:, 0].float()
        classes, sound, height = network.classify(features, torch.from_numpy(window[whole]), cells)
    known = label != NO_CHARACTER
    return torch.stack(
        [
            _HEAT_WEIGHT * functional.binary_cross_entropy_with_logits(found, heat),
            functional.cross_entropy(classes, label.long(), ignore_index=UNKNOWN),
            functional.binary_cross_entropy_with_logits(sound, is_sound),
            _HEIGHT_WEIGHT * functional.l1_loss(height[known], size[known]),
        ]
    )


def train(fonts: Path, steps: int, target: Path) -> None:
    """Train with AdamW and a one-cycle schedule. `target` is written every 2,000 steps."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    families, network = load_families(fonts, rng), ReaderNetwork()
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    cycle = round(steps / _CYCLE_RUN)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, cycle, pct_start=0.05)
    windows = deque((render(families, rng) for _ in range(10 * _BATCH)), _REMEMBERED)
    recent: deque[Tensor] = deque(maxlen=200)
    for step in range(1, steps + 1):
        windows.extend(render(families, rng) for _ in range(_FRESH))
        losses = _loss(network, [windows[n] for n in rng.integers(len(windows), size=_BATCH)], rng)
        optimiser.zero_grad()
        losses.sum().backward()
        optimiser.step()
        schedule.step()
        recent.append(losses.detach())
        if step % 2000 == 0 or step == steps:
            print(step, torch.stack(list(recent)).mean(0).numpy().round(3), flush=True)
            target.write_bytes(export(network, list(windows)[-_CALIBRATION:]))


def export(network: ReaderNetwork, windows: Sequence[Rendered]) -> bytes:
    """The ONNX graph for windows of any size, in int8 as calibrated on `windows`."""
    file = io.BytesIO()
    torch.onnx.export(
        network,
        (torch.rand(1, 1, *SHAPE),),
        file,  # type: ignore[arg-type]
        input_names=["ink"],
        output_names=_OUTPUTS,
        dynamic_axes={"ink": {2: "rows", 3: "columns"}},
        dynamo=False,
    )
    recorder = Recorder(file.getvalue())
    for window in windows:
        recorder(ink=window.ink[None, None])
    return to_int8(file.getvalue(), recorder, "MatMul")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", type=Path, help="a folder with the fonts, at any depth")
    parser.add_argument("target", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=_STEPS)
    arguments = parser.parse_args()
    train(arguments.fonts, arguments.steps, arguments.target)
