"""ShuffleNet V2 (Ma, Zhang, Zheng and Sun) for one grey channel, and the paper's augmentation."""

import numpy as np
import torch
from torch import Tensor, nn

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.tasks.codes.models.frame_network import Augmenter, FrameNetwork
from aoi.pipeline.tasks.codes.models.shufflenet.config import SIDE, ShuffleNetConfig
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.training.augmentation import albumentations, seed
from aoi.pipeline.training.context import TrainingContext

# By scale: the channels of the three blocks, and of the last convolution.
_CHANNELS = {0.33: (32, 64, 128, 512), 0.5: (48, 96, 192, 1024), 1.0: (116, 232, 464, 1024)}
_UNITS = 4, 8, 4
_CROPS = [(width, height) for width in (1, 0.94, 0.88) for height in (1, 0.94, 0.88)]


def _depthwise(channels: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(channels, channels, 3, stride, 1, groups=channels, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels))


class _Unit(nn.Module):
    """With stride 2 both branches see everything. Otherwise half of the channels pass by."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        half = outputs // 2
        self.side = (
            nn.Sequential(_depthwise(inputs, 2), conv(inputs, half, kernel=1))
            if stride > 1
            else None
        )
        self.main = nn.Sequential(
            conv(inputs if stride > 1 else half, half, kernel=1),
            _depthwise(half, stride),
            conv(half, half, kernel=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        left, right = (self.side(features), features) if self.side else features.chunk(2, 1)
        if self.training:  # the same shuffle, in the order in which training keeps its memory
            halves = [half.permute(0, 2, 3, 1) for half in (left, self.main(right))]
            return torch.stack(halves, -1).flatten(3).permute(0, 3, 1, 2)
        return (
            torch.cat([left, self.main(right)], 1)
            .unflatten(1, (2, -1))
            .transpose(1, 2)
            .flatten(1, 2)
        )


class ShuffleNet(FrameNetwork):
    """The classifier comes before global average pooling: the same logit, and a heat map too."""

    shape = SIDE, SIDE

    def __init__(self, classes: int, config: ShuffleNetConfig) -> None:
        super().__init__()
        *widths, last = _CHANNELS[config.scale]
        blocks = [
            nn.Sequential(
                _Unit(inputs, outputs, 2), *(_Unit(outputs, outputs, 1) for _ in range(units - 1))
            )
            for inputs, outputs, units in zip([config.width, *widths], widths, _UNITS)
        ]
        first = nn.Sequential(conv(1, config.width, 2), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList(
            [first, *blocks, conv(widths[-1], last, kernel=1), nn.Conv2d(last, 1, 1)]
        )

    def pool(self, heat: Tensor) -> Tensor:
        return heat.mean((1, 2, 3))

    def augmenter(self, context: TrainingContext[CodeParams]) -> Augmenter:
        augmenters: dict[tuple[int, ...], albumentations.Compose] = {}

        def augment(sample: Sample, rng: np.random.Generator) -> np.ndarray:
            region = context.store.read_window(sample.window)[0]
            if region.shape not in augmenters:
                augmenters[region.shape] = paper_augmentation(*region.shape)
            seed(augmenters[region.shape], rng)
            return augmenters[region.shape](image=region)["image"]

        return augment


def paper_augmentation(height: int, width: int) -> albumentations.Compose:
    """The paper's augmentation, in its order and with its probabilities."""
    crops = [albumentations.CenterCrop(round(height * y), round(width * x)) for x, y in _CROPS]
    only = {
        "brightness": (1, 1),
        "contrast": (1, 1),
        "saturation": (1, 1),
        "hue": (0, 0),
        "p": 0.25,
    }
    return albumentations.Compose(
        [
            albumentations.OneOf(crops, p=1),
            albumentations.Rotate(5, p=0.2),
            albumentations.HorizontalFlip(p=0.2),
            albumentations.ColorJitter(**only | {"contrast": (0.7, 1.5)}),
            albumentations.ColorJitter(**only | {"brightness": (0.7, 1.4)}),
            albumentations.Resize(SIDE, SIDE),
        ]
    )
