"""A tile that is being painted: where its copper is, and how new copper or substrate looks."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.pixels.colour_difference import largest_channel

# Set by hand. Lengths are in px.
_MASK_HUE = 0.97  # the least cosine between a pixel's colour and the solder mask's
_MASK_BRIGHTNESS = 2.2  # the most times as bright as the median that the mask gets
_LEAST_CONTRAST = 1.2  # between the two tones under the mask, as a ratio
_SPECK = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_LIGHT_SIGMA = 5  # eighths of the tile's px, over which the two tones are averaged
_SURROUNDINGS = 20  # around a defect, from which it takes its colour


@dataclass(frozen=True)
class Canvas:
    """`bright` is a mask of a tile's brighter tone, and `paintable` of where that can be told."""

    bright: np.ndarray
    paintable: np.ndarray

    @classmethod
    def of_scan(cls, scan: np.ndarray) -> Self:
        """Split a tile of two tones by Otsu's threshold."""
        bright = scan > cv2.threshold(scan, 0, 255, cv2.THRESH_OTSU)[0]
        return cls(bright, np.full(scan.shape, bright.any() and not bright.all()))

    @classmethod
    def of_photo(cls, photo: np.ndarray) -> Self:
        """Split the solder mask of a BGR tile into two tones, by a local threshold.

        Pads and lettering have other colours. They count as bright, and are not painted on.
        """
        smooth = cv2.GaussianBlur(photo, (5, 5), 0)
        level, colours = largest_channel(smooth), smooth.astype(np.float32)
        usual = np.median(colours[::8, ::8], axis=(0, 1))
        along = colours @ (usual / (np.linalg.norm(usual) + 1e-6))
        is_dark = level < usual.max() / 2  # too dark to have a hue, as beside a pad
        is_mask = (along**2 >= _MASK_HUE**2 * np.einsum("yxc,yxc->yx", colours, colours)) | is_dark
        is_mask &= level <= _MASK_BRIGHTNESS * usual.max()
        paintable = cv2.erode(is_mask.view(np.uint8), _SPECK).view(bool)
        if not (sure := paintable & ~is_dark).any():
            return cls(~is_mask, sure)
        bright = level > cv2.threshold(level[sure], 0, 255, cv2.THRESH_OTSU)[0]
        dark_level, bright_level = (_local_mean(level, sure & tone) for tone in (~bright, bright))
        bright = ((level > (dark_level + bright_level) / 2) | ~is_mask).view(np.uint8)
        for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN):
            bright = cv2.morphologyEx(bright, operation, _SPECK)
        return cls(bright.view(bool), paintable & (bright_level > _LEAST_CONTRAST * dark_level))

    def paint_scan(self, scan: np.ndarray, now_bright: np.ndarray) -> None:
        """Give the pixels that have changed their tone the mean grey of their new one."""
        greys = {tone: round(float(scan[self.bright == tone].mean())) for tone in (False, True)}
        scan[now_bright & ~self.bright], scan[self.bright & ~now_bright] = greys[True], greys[False]

    def paint_photo(
        self, photo: np.ndarray, now_bright: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Give each patch that has changed its tone the colour that its new one has close by."""
        for tone in (False, True):
            changed = ((now_bright == tone) & (self.bright != tone)).view(np.uint8)
            of_tone = ((self.bright == tone) & self.paintable).view(np.uint8)
            _, patches, stats, _ = cv2.connectedComponentsWithStats(changed)
            for number, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
                left, top = max(x - _SURROUNDINGS, 0), max(y - _SURROUNDINGS, 0)
                near = np.s_[top : y + height + _SURROUNDINGS, left : x + width + _SURROUNDINGS]
                source = near if of_tone[near].any() else np.s_[:, :]
                colour = np.median(photo[source][of_tone[source].view(bool)], axis=0)
                patch = (patches[near] == number).view(np.uint8)
                # The old edge was soft, and must not show through as a seam.
                patch = patch | cv2.dilate(patch, _SPECK) & of_tone[near]
                alpha = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), rng.uniform(0.6, 1.3))
                fill = rng.normal(colour * rng.uniform(0.92, 1.08), 1.5, photo[near].shape)
                photo[near] = np.clip(photo[near] + alpha[..., None] * (fill - photo[near]), 0, 255)


def _local_mean(level: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean of the pixels in `mask` around each pixel; far from them, the mean of them all."""
    weight = mask.astype(np.float32)
    small = (
        cv2.resize(a, None, None, 1 / 8, 1 / 8, cv2.INTER_AREA) for a in (level * weight, weight)
    )
    total, count = (cv2.GaussianBlur(part, (0, 0), _LIGHT_SIGMA) for part in small)
    overall = total.sum() / (count.sum() + 1e-6)
    return cv2.resize((total + 0.02 * overall) / (count + 0.02), level.shape[::-1])
