"""One backbone for scan and template, their features subtracted, a neck, and SSD's heads."""

from functools import partial

import albumentations
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline import boxes as geometry
from aoi.pipeline.card import Card
from aoi.pipeline.models import batches
from aoi.pipeline.models.augmented import Tiles, paired, seed
from aoi.pipeline.models.batches import Batch, Sampler
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.layers import Graph, Network, channels_first
from aoi.pipeline.models.paper import backbones, necks
from aoi.pipeline.models.paper import default_boxes as ssd
from aoi.pipeline.models.recipes import Recipe

_POOL = 8
_BACKGROUND_PER_DEFECT = 3
_CANDIDATES = 400


class PaperDetector(Network):
    naming_layers = ("heads.",)

    def __init__(self, classes: int, recipe: Recipe) -> None:
        super().__init__(classes, recipe)
        channels = 8 * recipe.width
        build = backbones.vgg_tiny if recipe.backbone == "vgg-tiny" else backbones.resnet18
        self.backbone = build(recipe.width)
        groups = necks.GROUPS if recipe.model == "gpp" else necks.UNGROUPED
        self.neck = (
            necks.FeaturePyramid(channels)
            if recipe.model == "ssd-fpn"
            else necks.GroupPyramidPooling(channels, groups, recipe.pooling)
        )
        self._outputs = 4 + 1 + classes
        self.heads = nn.ModuleList(
            nn.Conv2d(channels, len(ssd.RATIOS) * self._outputs, 3, padding=1) for _ in ssd.SIZES
        )
        self._hardest_background = recipe.hardest_background

    def forward(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Offsets and logits (background first) for each default box, and the default boxes."""
        scan, template = self.backbone(torch.cat(channels_first(pairs).split(1, 1))).chunk(2)
        maps = self.neck(scan - template)
        outputs = [
            head(level).permute(0, 2, 3, 1).reshape(len(pairs), -1, self._outputs)
            for head, level in zip(self.heads, maps)
        ]
        defaults = [
            ssd.default_boxes(level, backbones.STRIDE * step, size)
            for level, step, size in zip(maps, self.neck.steps, ssd.SIZES)
        ]
        return torch.cat(outputs, 1).float(), torch.cat(defaults)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        output, defaults = self(batch["pairs"])
        labels, boxes = ssd.assign(defaults, batch["boxes"], batch["labels"])
        defect, background = labels >= 0, labels == ssd.BACKGROUND
        targets = ssd.encode(boxes[defect], defaults.expand_as(boxes)[defect])
        placing = functional.smooth_l1_loss(output[defect][:, :4], targets, reduction="sum")
        classes = (labels + 1).clamp(min=0)
        naming = functional.cross_entropy(
            output[..., 4:].flatten(0, 1), classes.flatten(), reduction="none"
        ).view_as(classes)
        count = max(int(defect.sum()), 1)
        # The paper draws its background at random, which takes its 500 epochs to meet the hard
        # cases. A short run takes the hardest, as SSD does.
        rivals = naming[background]
        rank = rivals.detach() if self._hardest_background else batch["lots"][: len(rivals)]
        drawn = rank.topk(min(_BACKGROUND_PER_DEFECT * count, len(rivals))).indices
        return (placing + naming[defect].sum() + rivals[drawn].sum()) / count

    def sampler(self, job: Job, recipe: Recipe) -> Sampler:
        return Sampler(partial(_draw_pool, Tiles(job), recipe), _POOL)

    def graphs(self, card: Card) -> dict[str, Graph]:
        pair = torch.zeros(1, card.grid.size, card.grid.size, 2, dtype=torch.uint8)
        return {"detector": Graph("detect", {"pair": pair}, ["boxes", "scores", "shares"])}

    def detect(self, pair: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output, defaults = self(pair)
        scores = 1 - output[0, :, 4:].softmax(-1)[:, 0]
        best, index = scores.topk(_CANDIDATES)
        chosen = output[0].index_select(0, index)
        return ssd.decode(chosen[:, :4], defaults[index]), best, chosen[:, 5:].softmax(-1)


def _draw_pool(tiles: Tiles, recipe: Recipe, rng: np.random.Generator) -> list[Batch]:
    """The paper's flips and random crop. A small crop would mostly be empty, so it is aimed."""
    flips = paired(albumentations.HorizontalFlip(), albumentations.VerticalFlip())
    seed(flips, rng)
    side = recipe.crop
    crops: list[tuple] = []
    while len(crops) < _POOL * recipe.batch_size:
        sample = tiles.draw(rng, flips, side)
        room = np.array(sample.pair.shape[1::-1]) - side
        corners = rng.integers(0, room + 1, (1, 2))
        if side < room.min():
            aims = rng.permutation(geometry.centres(sample.boxes))[:4]
            aims += rng.uniform(-0.85, -0.15, aims.shape) * side
            corners = np.concatenate([corners, np.clip(aims, 0, room).astype(int)])
        for x, y in corners.tolist():
            crops.append(
                (sample.pair[y : y + side, x : x + side], batches.crop(sample, x, y, side))
            )
    order = rng.permutation(len(crops))[: _POOL * recipe.batch_size].reshape(_POOL, -1)
    most_boxes = recipe.batch_size * 5 * (side // backbones.STRIDE) ** 2
    return [
        {"pairs": np.stack([crops[n][0] for n in own]), "lots": rng.random(most_boxes, np.float32)}
        | batches.stack_boxes([crops[n][1] for n in own])
        for own in order
    ]
