"""Pieces that several networks share."""

import torch
from torch import Tensor, nn


def conv(
    inputs: int, outputs: int, stride: int = 1, kernel: int = 3, relu: bool = True
) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU. The size changes only by `stride`."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    activation = nn.ReLU(inplace=True) if relu else nn.Identity()
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


def channels_first(pixels: Tensor) -> Tensor:
    """Bytes as (n, height, width, channels) to -1..1 as (n, channels, height, width)."""
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1


def iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU (Rezatofighi et al.) of boxes, (..., 4). Broadcasts."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high - low).clamp(min=0).prod(-1)

    shared = area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared + 1e-6
    hull = area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])) + 1e-6
    return shared / union, shared / union - (hull - union) / hull


def cell_centres(features: Tensor, stride: float, first: float) -> Tensor:
    """The centres (x, y) in px of a feature map's cells, (cells, 2). The first is at `first`."""
    ys, xs = (torch.arange(n, device=features.device) * stride + first for n in features.shape[2:])
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).reshape(-1, 2)
