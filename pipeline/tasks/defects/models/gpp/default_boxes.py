"""SSD's default boxes, matching and offsets, as the paper uses them."""

import torch
from torch import Tensor

from aoi.pipeline.networks.layers import cell_centres, iou_and_giou
from aoi.pipeline.training.batches import MASKED, PADDING

SIZES = tuple(share * 640 for share in (0.04, 0.08, 0.16))  # px, of DeepPCB's image size
RATIOS = (0.5, 1.0, 2.0)
BACKGROUND = PADDING


def default_boxes(features: Tensor, stride: int, size: float) -> Tensor:
    """Corners of the three boxes at each cell of a map, cell by cell."""
    centres = cell_centres(features, stride, stride / 2)[:, None]
    half = torch.tensor([[r**0.5, r**-0.5] for r in RATIOS], device=features.device) * size / 2
    return torch.cat([centres - half, centres + half], -1).reshape(-1, 4)


def assign(defaults: Tensor, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each image and default box: its label (or BACKGROUND, or MASKED) and its true box.

    Each true box takes the default box that overlaps it most, and all above an IoU of 0.5.
    """
    iou = iou_and_giou(defaults[None, :, None], boxes[:, None])[0] * (labels != PADDING)[:, None]
    is_best = torch.zeros_like(iou).scatter(1, iou.argmax(1, keepdim=True), 1) * (iou > 0)
    overlap, slot = (iou + is_best).max(-1)
    label = labels.gather(1, slot)
    claimed = overlap > torch.where(label == MASKED, 0.1, 0.5)
    return label.where(claimed, BACKGROUND), boxes.gather(1, slot[..., None].expand(-1, -1, 4))


def encode(boxes: Tensor, defaults: Tensor) -> Tensor:
    """Boxes as SSD's offsets from `defaults`. Both are (..., 4).

    Centre offsets are divided by the default box's size, as in SSD. The paper misprints that.
    """
    (centre, size), (prior_centre, prior_size) = _centre_size(boxes), _centre_size(defaults)
    return torch.cat([(centre - prior_centre) / prior_size, (size / prior_size).log()], -1)


def decode(offsets: Tensor, defaults: Tensor) -> Tensor:
    """The inverse of `encode`."""
    prior_centre, prior_size = _centre_size(defaults)
    centre = prior_centre + offsets[..., :2] * prior_size
    half = offsets[..., 2:].clamp(max=4).exp() * prior_size / 2
    return torch.cat([centre - half, centre + half], -1)


def _centre_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
