"""A two-stage detector of two small networks.

The proposal network scores every 8 px cell of a tile at half size, as CenterNet does (Zhou, Wang
and Krähenbühl, "Objects as Points"). The RoI head takes a full-resolution crop around each peak,
and gives its objectness, its class and its exact box. Nearly all of a tile is plain background, so
the costly work is done only where it matters.

The constants were set on DeepPCB's val split.
"""

from collections.abc import Mapping
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.inference.two_stage import ROI_SIDE
from aoi.pipeline.networks.layers import cell_centres, channels_first, conv, iou_and_giou
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.training.batches import MASKED, PADDING
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.network import Graph, Network, TensorBatch

_STRIDE = 8  # px of the full-size tile
_BOX_UNIT = 16.0  # px; a typical distance from a defect's centre to its edge
_PRIOR_LOGIT = -4  # the initial bias of the score, since few cells hold an object
_PROPOSAL_BOX_WEIGHT, _ROI_BOX_WEIGHT = 2, 8  # of the GIoU losses
# Box-loss weight of synthetic boxes: inexact, but the only examples of some shapes.
_PAINTED_BOX_WEIGHT = 0.1
_TYPICAL_EXTENT = 56  # px of an RoI's window


class ProposalNet(nn.Module):
    """The first stage: fully convolutional, with a fine and a coarse branch added together."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(channels, width, 2), conv(width, 2 * width, 2))
        self.coarse = nn.Sequential(
            conv(2 * width, 3 * width, 2),
            conv(3 * width, 3 * width),
            conv(3 * width, 3 * width),
            conv(3 * width, 2 * width, kernel=1),
        )
        self.head = nn.Sequential(conv(2 * width, width), nn.Conv2d(width, 5, 1))
        with torch.no_grad():
            self.head.get_parameter("1.weight").mul_(0.1)
            self.head.get_parameter("1.bias").zero_()[0] = _PRIOR_LOGIT

    def forward(self, images: Tensor) -> Tensor:
        """From half-size images, (n, channels, h, w), to (n, 5, h / 4, w / 4).

        Each cell has a logit, and the logarithms of its distances to the box's four edges.
        """
        fine = self.fine(images)
        return self.head(fine + functional.interpolate(self.coarse(fine), scale_factor=2.0)).float()

    @staticmethod
    def peaks(output: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The `count` best local maxima of a batch: boxes, scores, and their images' indices."""
        logit, cells = output[:, :1], cell_centres(output, _STRIDE, _STRIDE / 2)
        peaks = torch.where(functional.max_pool2d(logit, 3, 1, 1) > logit, -30.0, logit)
        best, index = peaks.flatten().topk(min(count, peaks.numel()))
        distances = output.transpose(0, 1).flatten(1).index_select(1, index).T[:, 1:]
        return _decode(distances, cells[index % len(cells)]), best.sigmoid(), index // len(cells)

    @staticmethod
    def loss(output: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        """CenterNet's penalty-reduced focal loss on the logits, plus a GIoU loss on the boxes.

        `boxes` is (n, slots, 4) in full-size px, and `labels` is (n, slots). Unlike in CenterNet,
        every cell near a centre is a positive, with a Gaussian weight.
        """
        cells = cell_centres(output, _STRIDE, _STRIDE / 2)
        output = output.flatten(2).transpose(1, 2)
        centre, size = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        # Squared, for each cell and slot: 0 at a box's centre and 1 on its inscribed ellipse.
        offset = (cells[:, None] - centre[:, None]) / (size[:, None] / 2).clamp(min=1.5 * _STRIDE)
        distance = offset.square().sum(-1).masked_fill((labels == PADDING)[:, None], 1e6)
        distance, slot = distance.min(-1)
        label = labels.gather(1, slot)
        positive = (label >= 0) & (distance < 0.5)
        gaussian = torch.exp(-distance / 0.25) * positive
        # Every box weighs the same, however many cells it covers.
        per_box = gaussian.new_zeros(labels.shape).scatter_add(1, slot, gaussian)
        weight = gaussian / per_box.gather(1, slot).clamp(min=1e-6)

        truth = boxes.gather(1, slot[..., None].expand(-1, -1, 4))
        box_loss = weight * (1 - iou_and_giou(_decode(output[..., 1:], cells), truth)[1])
        logit = output[..., 0]
        object_loss = -functional.logsigmoid(logit) * (1 - logit.sigmoid()) * weight
        penalty = (1 - torch.exp(-distance / 0.5)) ** 4 * ~((label == MASKED) & (distance < 2))
        background_loss = -functional.logsigmoid(-logit) * logit.sigmoid() * penalty
        total = object_loss.sum() + background_loss.sum() + _PROPOSAL_BOX_WEIGHT * box_loss.sum()
        return total / weight.sum().clamp(min=1)


class RoIHead(nn.Module):
    """The second stage: a small classifier and box regressor for each region of interest."""

    def __init__(self, features: nn.Sequential, outputs: int, classes: int, width: int) -> None:
        """`features` maps a crop to `outputs` values. The hidden layer has 8 x `width` units."""
        super().__init__()
        self.features = features
        self.summary = nn.Sequential(nn.Linear(outputs, 8 * width), nn.BatchNorm1d(8 * width))
        # Resizing hides a crop's scale, but a label's margin is the same in pixels at any scale.
        self.scale = nn.Linear(2, 8 * width)
        self.head = nn.Linear(8 * width, 6 + classes)
        with torch.no_grad():
            self.head.weight.mul_(0.1)

    @classmethod
    def from_scratch(cls, channels: int, classes: int, width: int) -> Self:
        """An RoI head with six randomly initialised convolutions as its `features`."""
        features = nn.Sequential(
            conv(channels, width, 2),
            conv(width, 2 * width),
            conv(2 * width, 3 * width, 2),
            conv(3 * width, 3 * width),
            conv(3 * width, 4 * width, 2),
            conv(4 * width, 4 * width),
        )
        return cls(features, 4 * width * (ROI_SIDE // 8) ** 2, classes, width)

    def forward(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From `roi_crops` and the sizes of their windows in px, (n, 2), to four outputs.

        These are the boxes in px from each window's centre, (n, 4), and the logits of objectness,
        (n,), of box quality, (n,), and of the classes, (n, classes).
        """
        summary = self.summary(self.features(channels_first(crops)).flatten(1))
        scale = self.scale(3 * (extents / _TYPICAL_EXTENT).log())
        hidden = functional.silu(summary.float() + scale)
        # Edges need more precision than bfloat16.
        with torch.autocast(hidden.device.type, enabled=False):
            output = self.head(hidden.float())
        reach = (0.3 + 0.1 * output[:, 2:6]) * extents.repeat(1, 2)
        boxes = torch.cat([-reach[:, :2], reach[:, 2:]], 1)
        return boxes, output[:, 0], output[:, 1], output[:, 6:]

    def answers(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, ...]:
        """The outputs of `forward`, with probabilities in place of logits."""
        boxes, objectness, quality, class_logits = self(crops, extents)
        return boxes, objectness.sigmoid(), quality.sigmoid(), class_logits.softmax(-1)

    def loss(self, batch: TensorBatch) -> Tensor:
        """Cross-entropy for objectness, class and box quality, and GIoU for the box.

        `batch` comes from `roi_targets`. The target of box quality is 2 IoU - 1, as in IoU-Net.
        """
        boxes, objectness, quality, class_logits = self(batch["roi_crops"], batch["extents"])
        known = batch["classes"] >= 0
        objectness_loss = functional.binary_cross_entropy_with_logits(
            objectness, batch["objectness"], batch["objectness_known"].float()
        )
        class_loss = functional.cross_entropy(
            class_logits, batch["classes"].clamp(min=-1), ignore_index=-1, reduction="sum"
        )
        iou, giou = iou_and_giou(boxes, batch["targets"])
        quality_loss = functional.binary_cross_entropy_with_logits(
            quality, (2 * iou.detach() - 1).clamp(min=0), reduction="none"
        )
        weight = torch.where(batch["trusted_edges"], 1, _PAINTED_BOX_WEIGHT) * known
        per_box = _ROI_BOX_WEIGHT * (1 - giou) + quality_loss
        box_loss = (weight * per_box).sum() / weight.sum().clamp(min=1)
        return objectness_loss + box_loss + class_loss / known.sum().clamp(min=1)


class TwoStageDetector(Network):
    """Both stages. A subclass sets the class variables, and supplies batches and the loss."""

    class_layers: ClassVar[tuple[str, ...]] = ("roi_head.head.",)
    # Model folders of format 1 use these names, for the weights and for the ONNX files.
    stored_names: ClassVar[Mapping[str, str]] = {"proposal_net": "finder", "roi_head": "judge"}
    channels: ClassVar[int]
    most_proposals: ClassVar[int]  # in one tile
    widest_proposal_net: ClassVar[int] = 128

    def __init__(self, classes: int, config: TrainConfig) -> None:
        super().__init__()
        self.proposal_net = ProposalNet(self.channels, min(config.width, self.widest_proposal_net))
        self.roi_head = RoIHead.from_scratch(self.channels, classes, config.width)

    def graphs(self, manifest: ModelManifest) -> dict[str, Graph]:
        side = manifest.grid.size // 2
        tile = {"tile": torch.zeros(1, self.channels, side, side)}
        crops = torch.zeros(2, ROI_SIDE, ROI_SIDE, self.channels, dtype=torch.uint8)
        rois = {"close_ups": crops, "extents": torch.ones(2, 2)}
        return {
            "finder": Graph("propose", tile, ["boxes", "scores"]),
            "judge": Graph("refine", rois, ["boxes", "presence", "fit", "shares"], batched=True),
        }

    def propose(self, tile: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes and scores for one half-size tile, whose values run from -1 to 1."""
        return self.proposal_net.peaks(self.proposal_net(tile), self.most_proposals)[:2]

    def refine(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, ...]:
        """The second stage's graph: boxes, objectness, box quality and class probabilities."""
        return self.roi_head.answers(crops, extents)


def _decode(log_distances: Tensor, cells: Tensor) -> Tensor:
    reach = log_distances.clamp(max=4).exp() * _BOX_UNIT
    return torch.cat([cells - reach[..., :2], cells + reach[..., 2:]], -1)
