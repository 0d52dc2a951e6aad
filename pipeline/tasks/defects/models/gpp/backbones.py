"""The two backbones. Each ends at stride 8 with 8 x `width` channels."""

from torch import nn

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.networks.residual import resnet_layers

STRIDE = 8


def vgg_tiny(width: int) -> nn.Sequential:
    """VGG16 up to conv4_3, with batch normalisation. VGG16 itself has a width of 64."""
    layers: list[nn.Module] = []
    channels = 1
    for block, depth in enumerate((2, 2, 3, 3)):
        layers += [nn.MaxPool2d(2)] if block else []
        for _ in range(depth):
            layers.append(conv(channels, width << block))
            channels = width << block
    return nn.Sequential(*layers)


def resnet18(width: int) -> nn.Sequential:
    """ResNet18 at a width of 64. Its last two stages keep their resolution: defects are small."""
    return resnet_layers(1, width, (1, 2, 1, 1))
