"""From the difference of features to three maps, for small, middle and large default boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.networks.layers import conv

GROUPS = ((1, 2, 4), (2, 4, 8), (4, 8, 12))
UNGROUPED = ((1,), (4,), (12,))


class GroupPyramidPooling(nn.Module):
    """Pools at several sizes. Each group concatenates its maps at the size of its finest."""

    def __init__(self, channels: int, groups: Sequence[Sequence[int]], pooling: str) -> None:
        super().__init__()
        self._groups = groups
        self.steps = [group[0] for group in groups]
        pool = nn.MaxPool2d if pooling == "max" else nn.AvgPool2d
        self.branches = nn.ModuleDict(
            {
                str(size): nn.Sequential(pool(size, ceil_mode=True), conv(channels, channels // 2))
                for size in sorted({size for group in groups for size in group})
            }
        )
        self.joins = nn.ModuleList(conv(len(group) * (channels // 2), channels) for group in groups)

    def forward(self, features: Tensor) -> list[Tensor]:
        pooled = {int(size): branch(features) for size, branch in self.branches.items()}
        maps = [[_enlarge(pooled[n], n // g[0], pooled[g[0]]) for n in g] for g in self._groups]
        return [join(torch.cat(group, 1)) for group, join in zip(maps, self.joins)]


class FeaturePyramid(nn.Module):
    """The paper's ablation, a feature pyramid network: two strided stages, merged top-down."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.steps = [1, 2, 4]
        self.down = nn.ModuleList(conv(channels, channels, 2) for _ in range(2))
        self.across = nn.ModuleList(conv(channels, channels, kernel=1) for _ in range(3))
        self.smooth = nn.ModuleList(conv(channels, channels) for _ in range(3))

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = [features]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        levels = [across(level) for across, level in zip(self.across, levels)]
        for fine in (1, 0):
            levels[fine] = levels[fine] + _enlarge(levels[fine + 1], 2, levels[fine])
        return [smooth(level) for smooth, level in zip(self.smooth, levels)]


def _enlarge(features: Tensor, factor: int, like: Tensor) -> Tensor:
    """Upsample by exactly `factor`, then crop. Stretching to fit would shift the cells."""
    if factor > 1:
        features = functional.interpolate(features, scale_factor=float(factor), mode="bilinear")
    return features[:, :, : like.shape[2], : like.shape[3]]
