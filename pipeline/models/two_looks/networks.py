"""Two small networks. The finder scores every 8 px cell of a half-size tile. The judge takes a
full-resolution close-up of each peak, and says whether it is a defect, which, and exactly where.

Nearly all of a tile is plainly good, so the costly questions are asked only where they matter.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.card import Card
from aoi.pipeline.models.batches import MASKED, PADDING
from aoi.pipeline.models.layers import Graph, Network, cell_centres, channels_first, conv, overlaps
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.models.two_looks import closeups

_STRIDE = 8
_BOX_UNIT = 16.0  # px; a typical distance from a defect's centre to its edge


class Finder(nn.Module):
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
            self.head.get_parameter("1.bias").zero_()[0] = -4  # few cells hold a defect

    def forward(self, pair: Tensor) -> Tensor:
        """For each cell, a logit and the logarithms of four distances to the box's edges."""
        fine = self.fine(pair)
        return self.head(fine + functional.interpolate(self.coarse(fine), scale_factor=2.0)).float()

    @staticmethod
    def peaks(output: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The boxes and scores of the strongest peaks in a batch, and the image that each is in."""
        logit, cells = output[:, :1], cell_centres(output, _STRIDE, _STRIDE / 2)
        peaks = torch.where(functional.max_pool2d(logit, 3, 1, 1) > logit, -30.0, logit)
        best, index = peaks.flatten().topk(min(count, peaks.numel()))
        distances = output.transpose(0, 1).flatten(1).index_select(1, index).T[:, 1:]
        return _boxes(distances, cells[index % len(cells)]), best.sigmoid(), index // len(cells)

    @staticmethod
    def loss(output: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        cells = cell_centres(output, _STRIDE, _STRIDE / 2)
        output = output.flatten(2).transpose(1, 2)
        centre, size = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        # 0 at a box's centre and 1 on its inner ellipse, for each cell and slot.
        offset = (cells[:, None] - centre[:, None]) / (size[:, None] / 2).clamp(min=1.5 * _STRIDE)
        distance = offset.square().sum(-1).masked_fill((labels == PADDING)[:, None], 1e6)
        distance, slot = distance.min(-1)
        label = labels.gather(1, slot)
        near = (label >= 0) & (distance < 0.5)
        closeness = torch.exp(-distance / 0.25) * near
        # Every box weighs the same, however many cells it covers.
        per_box = closeness.new_zeros(labels.shape).scatter_add(1, slot, closeness)
        weight = closeness / per_box.gather(1, slot).clamp(min=1e-6)

        truth = boxes.gather(1, slot[..., None].expand(-1, -1, 4))[near]
        guess = _boxes(output[near][:, 1:], cells.expand(len(output), -1, -1)[near])
        placing = weight[near] * (1 - overlaps(guess, truth)[1])
        logit = output[..., 0]
        found = -functional.logsigmoid(logit) * (1 - logit.sigmoid()) * weight
        spared = (1 - torch.exp(-distance / 0.5)) ** 4 * ~((label == MASKED) & (distance < 2))
        quiet = -functional.logsigmoid(-logit) * logit.sigmoid() * spared
        return (found.sum() + quiet.sum() + 2 * placing.sum()) / weight.sum().clamp(min=1)


class Judge(nn.Module):
    def __init__(self, channels: int, classes: int, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            conv(channels, width, 2),
            conv(width, 2 * width),
            conv(2 * width, 3 * width, 2),
            conv(3 * width, 3 * width),
            conv(3 * width, 4 * width, 2),
            conv(4 * width, 4 * width),
        )
        cells = (closeups.SIDE // 8) ** 2
        self.summary = nn.Sequential(
            nn.Linear(4 * width * cells, 8 * width), nn.BatchNorm1d(8 * width)
        )
        # A close-up hides its scale, but a box's slack is the same in pixels at any scale.
        self.scale = nn.Linear(2, 8 * width)
        self.head = nn.Linear(8 * width, 6 + classes)
        with torch.no_grad():
            self.head.weight.mul_(0.1)

    def forward(self, close_ups: Tensor, extents: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Boxes in px from the window's centre, and logits of presence, fit and class."""
        summary = self.summary(self.features(channels_first(close_ups)).flatten(1))
        hidden = functional.silu(summary.float() + self.scale(3 * (extents / 56).log()))
        with torch.autocast(hidden.device.type, enabled=False):  # edges need more than 8 bits
            output = self.head(hidden.float())
        reach = (0.3 + 0.1 * output[:, 2:6]) * extents.repeat(1, 2)
        return (
            torch.cat([-reach[:, :2], reach[:, 2:]], 1),
            output[:, 0],
            output[:, 1],
            output[:, 6:],
        )

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        boxes, presence, fit, names = self(batch["close_ups"], batch["extents"])
        known = batch["classes"] >= 0
        there = functional.binary_cross_entropy_with_logits(
            presence, batch["presence"], batch["judged"].float()
        )
        naming = functional.cross_entropy(names[known], batch["classes"][known], reduction="sum")
        iou, generalised = overlaps(boxes[known], batch["targets"][known])
        fitting = functional.binary_cross_entropy_with_logits(
            fit[known], (2 * iou.detach() - 1).clamp(min=0), reduction="none"
        )
        # A painted box counts a little: it is the only example of some shapes.
        weight = torch.where(batch["exemplary"][known], 1, 0.1)
        placing = (weight * (8 * (1 - generalised) + fitting)).sum() / weight.sum().clamp(min=1)
        return there + placing + naming / known.sum().clamp(min=1)


class TwoLooks(Network):
    naming_layers = ("judge.head.",)
    channels: int
    most_peaks: int  # in one tile
    widest_finder = 128

    def __init__(self, classes: int, recipe: Recipe) -> None:
        super().__init__(classes, recipe)
        self.finder = Finder(self.channels, min(recipe.width, self.widest_finder))
        self.judge = Judge(self.channels, classes, recipe.width)

    def graphs(self, card: Card) -> dict[str, Graph]:
        tile = {"tile": torch.zeros(1, self.channels, card.grid.size // 2, card.grid.size // 2)}
        close_ups = torch.zeros(2, closeups.SIDE, closeups.SIDE, self.channels, dtype=torch.uint8)
        candidates = {"close_ups": close_ups, "extents": torch.ones(2, 2)}
        return {
            "finder": Graph("find", tile, ["boxes", "scores"]),
            "judge": Graph("decide", candidates, ["boxes", "presence", "fit", "shares"], True),
        }

    def find(self, tile: Tensor) -> tuple[Tensor, Tensor]:
        """The strongest peaks of one half-size tile, whose values run from -1 to 1."""
        return self.finder.peaks(self.finder(tile), self.most_peaks)[:2]

    def decide(self, close_ups: Tensor, extents: Tensor) -> tuple[Tensor, ...]:
        boxes, presence, fit, names = self.judge(close_ups, extents)
        return boxes, presence.sigmoid(), fit.sigmoid(), names.softmax(-1)


def _boxes(distances: Tensor, cells: Tensor) -> Tensor:
    reach = distances.clamp(max=4).exp() * _BOX_UNIT
    return torch.cat([cells - reach[:, :2], cells + reach[:, 2:]], -1)
