"""Learns from a colour photo what its copper and its substrate look like, from place to place.

The template says which is where. Fisher's linear discriminant then tells the two apart by the
colours in which they differ, and not by those in which each varies, as a trace does with a sheen.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.pixels.grids import local_mean

# Set on six photos of etched boards.
_SIGMAS = 160, 48, 16, 10, 8  # px over which a tone's colour is averaged, round by round
_TEACHES_WITHIN = 0.3  # of the contrast from its tone; a pixel that is further off may be a film
_NOISE = 3  # grey levels, added to the spread of each channel
_PRIOR = 0.02  # the weight of the last round's colour, as a share of the pixels around
_ODD = 4  # standard deviations from any blend of the two tones


@dataclass(frozen=True)
class ToneColours:
    """The BGR colours of a template's dark and bright tone in a photo.

    `means` are two float32 fields, (rows, columns, 3), and `spreads` their two (3, 3) covariances.
    """

    means: list[np.ndarray]
    spreads: list[np.ndarray]

    def level(self, colours: np.ndarray) -> np.ndarray:
        """Where each of a field of colours lies, from 0 at the dark tone to 1 at the bright."""
        contrast = self.means[1] - self.means[0]
        weights = cv2.transform(contrast, np.linalg.inv(sum(self.spreads)))
        return _dot(weights, colours - self.means[0]) / (_dot(weights, contrast) + 1e-6)

    def is_odd(self, colours: np.ndarray, tone: int) -> np.ndarray:
        """A mask of the colours that are too unlike any blend of both tones to pass for `tone`."""
        precision, contrast = (
            np.linalg.inv(self.spreads[tone]),
            self.means[1 - tone] - self.means[tone],
        )
        weights, rest = cv2.transform(contrast, precision), colours - self.means[tone]
        blend = _dot(weights, rest) / (_dot(weights, contrast) + 1e-6)
        rest -= blend[..., None] * contrast
        return _dot(cv2.transform(rest, precision), rest) > _ODD**2


def fit_tone_colours(samples: np.ndarray, tones: list[np.ndarray], step: float) -> ToneColours:
    """Fit to a grid of BGR `samples` that are `step` px apart, from coarse to fine.

    `tones` are masks of those that lie well within the template's dark and bright tone. Only
    samples that had their tone in one round teach the next, so a fault is not learnt as a look.
    """
    colours = samples.astype(np.float32)
    means = [np.zeros_like(colours) + np.median(colours[tone], axis=0) for tone in tones]
    fit = ToneColours(means, _spreads(colours, means, tones))
    for sigma in _SIGMAS:
        is_first, level = sigma == _SIGMAS[0], fit.level(colours)
        within = 0.5 if is_first else _TEACHES_WITHIN
        teachers = [tones[0] & (level < within), tones[1] & (level > 1 - within)]
        means = [
            mean + local_mean(colours - mean, teacher, sigma / step, _PRIOR)
            for mean, teacher in zip(fit.means, teachers)
        ]
        # The spread is taken while the means are still too coarse to follow a sheen.
        fit = ToneColours(means, _spreads(colours, means, teachers) if is_first else fit.spreads)
    return fit


def _spreads(
    colours: np.ndarray, means: list[np.ndarray], masks: list[np.ndarray]
) -> list[np.ndarray]:
    rests = [(colours - mean)[mask] for mean, mask in zip(means, masks)]
    return [rest.T @ rest / max(len(rest), 1) + _NOISE**2 * np.eye(3) for rest in rests]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.transform(first * second, np.ones((1, 3)))
