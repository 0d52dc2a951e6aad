"""Pieces that several networks share."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from aoi.pipeline.card import Card
from aoi.pipeline.models.batches import Sampler
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.recipes import Recipe


@dataclass(frozen=True)
class Graph:
    """One ONNX file to export: `method` of the network, on inputs shaped like `examples`."""

    method: str
    examples: dict[str, Tensor]
    outputs: list[str]
    batched: bool = False  # whether the first axis may have any length


class Network(nn.Module):
    """What the training loop and the exporter need of a model."""

    naming_layers: tuple[str, ...] = ()  # how the weights that depend on the classes begin

    def __init__(self, classes: int, recipe: Recipe) -> None:
        super().__init__()

    def sampler(self, job: Job, recipe: Recipe) -> Sampler:
        raise NotImplementedError

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def graphs(self, card: Card) -> dict[str, Graph]:
        raise NotImplementedError


def conv(
    inputs: int, outputs: int, stride: int = 1, kernel: int = 3, relu: bool = True
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    activation = nn.ReLU(inplace=True) if relu else nn.Identity()
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


def channels_first(pixels: Tensor) -> Tensor:
    """Bytes as (n, height, width, channels) to -1..1 as (n, channels, height, width)."""
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes. Broadcasts."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high - low).clamp(min=0).prod(-1)

    shared = area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared + 1e-6
    hull = area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])) + 1e-6
    return shared / union, shared / union - (hull - union) / hull


def cell_centres(features: Tensor, stride: float, first: float) -> Tensor:
    """(cells, 2) positions in pixels of a feature map's cells, row by row."""
    ys, xs = (torch.arange(n, device=features.device) * stride + first for n in features.shape[2:])
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).reshape(-1, 2)
