"""The layers of ResNet18 (He et al., 2016) in torch, to train from scratch or to fine-tune."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.networks.pretrained import DEVIATION, Weights

PRETRAINED_WIDTH = 64
STEM_LAYERS, BLOCKS_PER_STAGE = 2, 2


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(inputs, outputs, stride), conv(outputs, outputs, relu=False))
        self.skip = nn.Identity() if inputs == outputs else conv(inputs, outputs, 1, 1, False)
        self.stride = stride

    def forward(self, features: Tensor) -> Tensor:
        # The shortcut's stride is a slice. On a processor, the gradient of a strided 1 x 1
        # convolution of few channels corrupts memory: github.com/uxlfoundation/oneDNN/issues/6035
        shortcut = features if self.stride == 1 else features[..., :: self.stride, :: self.stride]
        return (self.body(features) + self.skip(shortcut)).relu()


def resnet_layers(inputs: int, width: int, strides: Sequence[int]) -> nn.Sequential:
    """The stem, at stride 4, and a stage for each of `strides`. Each stage doubles the `width`."""
    layers: list[nn.Module] = [conv(inputs, width, 2, 7), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, stride in enumerate(strides):
        outputs = width << stage
        layers += [_Residual(channels, outputs, stride), _Residual(outputs, outputs, 1)]
        channels = outputs
    return nn.Sequential(*layers)


def pretrained_layers(weights: Weights, stages: int) -> nn.Sequential:
    """The first `stages` with ImageNet's `weights`. They take BGR images from -1 to 1."""
    layers = resnet_layers(3, PRETRAINED_WIDTH, (1, 2, 2, 2)[:stages])
    sources = {"0.0": "conv1", "0.1": "bn1"}
    for index in range(BLOCKS_PER_STAGE * stages):
        stage, block = divmod(index, BLOCKS_PER_STAGE)
        ours, theirs = STEM_LAYERS + index, f"layer{stage + 1}.{block}"
        for n in 0, 1:
            sources[f"{ours}.body.{n}.0"] = f"{theirs}.conv{n + 1}"
            sources[f"{ours}.body.{n}.1"] = f"{theirs}.bn{n + 1}"
            sources[f"{ours}.skip.{n}"] = f"{theirs}.downsample.{n}"
    state = {}
    for name in layers.state_dict():
        module, _, key = name.rpartition(".")
        state[name] = torch.tensor(weights[f"{sources[module]}.{key}"])
    # It was trained on standardised RGB. The batch normalisation after it absorbs the mean.
    state["0.0.weight"] = state["0.0.weight"].flip(1) / (2 * torch.tensor(DEVIATION).view(3, 1, 1))
    layers.load_state_dict(state)
    return layers
