"""The two backbones. Each ends at stride 8 with 8 x `width` channels."""

from torch import Tensor, nn

from aoi.pipeline.networks.layers import conv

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


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(inputs, outputs, stride), conv(outputs, outputs, relu=False))
        self.skip = nn.Identity() if inputs == outputs else conv(inputs, outputs, stride, 1, False)

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.skip(features)).relu()


def resnet18(width: int) -> nn.Sequential:
    """ResNet18 at a width of 64. Its last two stages keep their resolution: defects are small."""
    layers: list[nn.Module] = [conv(1, width, 2, 7), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, stride in enumerate((1, 2, 1, 1)):
        outputs = width << stage
        layers += [_Residual(channels, outputs, stride), _Residual(outputs, outputs, 1)]
        channels = outputs
    return nn.Sequential(*layers)
