"""The reader's network: a heat map of character centres, and a classifier at each of its peaks.

Finding each character in two dimensions needs no split into lines, copes with curved and touching
lines, and says where a character is missing. No character's class depends on a language model.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.tasks.codes.reader.inputs import NO_CHARACTER, STRIDE

HEAT_STRIDE = 2  # px
_FEATURES, _HIDDEN = 48, 224
_PATCH = 5  # cells a side that the classifier sees
_PEAK_WINDOW = 9, 5  # rows and columns of the heat map within which a peak is the highest
_LEAST_PRESENCE = 0.12


class ReaderNetwork(nn.Module):
    """Takes ink maps, (n, 1, height, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Conv2d(1, 16, 6, 2, 2, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            conv(16, 32),
            conv(32, _FEATURES, 2),
            conv(_FEATURES, _FEATURES),
        )
        self.finder = nn.Sequential(
            conv(_FEATURES, 16),
            nn.Conv2d(16, 16, (5, 3), padding=(2, 1), bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, (STRIDE // HEAT_STRIDE) ** 2, 3, padding=1),
            nn.PixelShuffle(STRIDE // HEAT_STRIDE),
        )
        self.classifier = nn.Sequential(
            nn.Linear(_PATCH**2 * _FEATURES, _HIDDEN, bias=False),
            nn.BatchNorm1d(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN, bias=False),
            nn.BatchNorm1d(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, NO_CHARACTER + 3),
        )

    def classify(self, features: Tensor, window: Tensor, cells: Tensor) -> list[Tensor]:
        """Class logits, the logit of being sound, and the log height, at (n, 2) rows and columns.

        `window` says for each cell which of the batch it is in.
        """
        padded = functional.pad(features, [_PATCH // 2] * 4).permute(0, 2, 3, 1)
        rows, columns = padded.shape[1:3]
        steps = torch.arange(_PATCH)
        corners = (window * rows + cells[:, 0]) * columns + cells[:, 1]
        index = corners[:, None] + (steps[:, None] * columns + steps).flatten()
        patches = padded.reshape(-1, _FEATURES).index_select(0, index.flatten())
        outputs = self.classifier(patches.reshape(-1, _PATCH**2 * _FEATURES)).float()
        return [outputs[:, :-2], outputs[:, -2], outputs[:, -1]]

    def forward(self, ink: Tensor) -> tuple[Tensor, ...]:
        """For each character in one window: centre, presence, classes, soundness and height."""
        features = self.trunk(ink)
        heat = self.finder(features)
        rows, columns = _PEAK_WINDOW
        highest = functional.max_pool2d(heat, (rows, 1), 1, (rows // 2, 0))
        highest = functional.max_pool2d(highest, (1, columns), 1, (0, columns // 2))
        presence = heat.sigmoid()[0, 0]
        peaks = ((heat == highest)[0, 0] & (presence > _LEAST_PRESENCE)).nonzero()
        cells = peaks // (STRIDE // HEAT_STRIDE)
        classes, sound, height = self.classify(features, torch.zeros(1, dtype=torch.long), cells)
        centres = (peaks.flip(1).float() + 0.5) * HEAT_STRIDE
        at_peaks = presence[peaks[:, 0], peaks[:, 1]]
        return centres, at_peaks, classes.softmax(1), sound.sigmoid(), height.exp()
