"""Registers a colour photo of a board, and cuts it into tiles that are lit like its template's."""

from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.decoders import ImageSource, open_source
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS
from aoi.pipeline.images.raster import Raster, halve, read_colour
from aoi.pipeline.images.vips import decoding
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.tasks.defects.pixels import light
from aoi.pipeline.tasks.defects.pixels.colour_difference import ColourDifference
from aoi.pipeline.tasks.defects.pixels.colour_light import BLOCK, fit_lighting
from aoi.pipeline.tasks.defects.registration.aligned_scan import (
    Aligned,
    TilePair,
    tile_edge_agreement,
)
from aoi.pipeline.tasks.defects.registration.coarse import rescaled
from aoi.pipeline.tasks.defects.registration.register import register
from aoi.pipeline.tasks.defects.registration.template import Template

# Set by hand.
_SMALLEST_SIDE = 360  # px of the shrunk copies on which a photo is registered
_MOST_SHRINKING = 4  # times, which leaves errors of about 0.1 px
_RIM = 3  # px
_TABLE_QUANTILE, _TABLE_CONTRAST = 0.8, 6  # a table shows along a fifth of a side; grey levels
_LEAST_CHROMA = 12  # grey levels between a pixel's brightest channel and its darkest
_COLOURED_SHARE = 0.1  # of the pixels


def read_if_colour(source: ImageSource, max_pixels: int = MAX_PHOTO_PIXELS) -> np.ndarray | None:
    """An image in BGR. None if it is too large, or grey, even if that is in three channels."""
    with decoding():
        header, image = open_source(source)
    if (image and image.bands < 3) or header.width * header.height > max_pixels:
        return None
    pixels = read_colour(source)
    step = max(1, min(pixels.shape[:2]) // 200)
    chroma = np.ptp(cv2.split(pixels[::step, ::step]), axis=0)
    return pixels if np.mean(chroma >= _LEAST_CHROMA) > _COLOURED_SHARE else None


def is_colour_photo(path: Path) -> bool:
    """Whether an image shows colour."""
    return read_if_colour(path) is not None


class PhotoTemplate:
    """A BGR template, with what is computed from it once for all of its photos."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels, self.size, self.factor = pixels, pixels.shape[1::-1], 1
        while self.factor < _MOST_SHRINKING and min(self.size) >= 2 * self.factor * _SMALLEST_SIDE:
            self.factor *= 2
        small = _shrunk(pixels, self.factor)
        with single_threaded_blas():
            self.small = Template(Raster(_grey(small)))
        self.blocks = _shrunk(small, BLOCK // self.factor).astype(np.float32)


class AlignedPhoto(Aligned):
    """A BGR photo registered to its template. Raises InputError if that cannot be done."""

    midtones = 0.0  # a photo has many tones anyway

    def __init__(self, photo: np.ndarray, template: PhotoTemplate) -> None:
        self._photo, self._template, factor = Raster(photo), template, template.factor
        small = _shrunk(photo, factor)
        with single_threaded_blas():
            rough = register(Raster(_grey(small)), template.small, square_first=True)
            size = (np.array(template.blocks.shape[1::-1]) * BLOCK // factor).tolist()
            registered, outside = rough.sample(Raster(small), 0, 0, *size)
        warp = Warp(template.size, rescaled(rough.affine, factor), rough.control_points * factor)
        super().__init__(Raster(_grey(photo)), warp)
        seen = np.ones(template.blocks.shape[:2], bool)
        if outside is not None:
            seen = _shrunk(outside * np.uint8(255), BLOCK // factor) == 0
        blocks = _shrunk(registered, BLOCK // factor).astype(np.float32)
        self._lighting = fit_lighting(blocks, template.blocks, seen)
        gain, usual = float(self._lighting.gain.mean()), template.small.levels
        self.levels = light.Levels(template.size, usual.dark * gain, usual.bright * gain)

    def _tile(self, binarise: bool, rate: bool, box: np.ndarray) -> TilePair:
        x, y, right, bottom = box.tolist()
        with single_threaded_blas():
            photo, outside = self.warp.sample(self._photo, x, y, right - x, bottom - y)
            template = self._template.pixels[y:bottom, x:right]
            photo = self._lighting.corrected(photo, template, x, y)
            uncovered, unseen = self._unseen_in(box, outside, template)
            if unseen is not None:
                cv2.copyTo(template, unseen.view(np.uint8), photo)
            _hide_table(photo, template, box == (0, 0, *self.warp.size))
            differs = ColourDifference(photo, template)
        quality = _quality(photo, template, unseen) if rate else None
        return TilePair(
            box,
            photo,
            template,
            quality,
            uncovered,
            differs.mask,
            max(differs.blur, 0),
            differs.blobs,
        )


def _hide_table(photo: np.ndarray, template: np.ndarray, is_border: np.ndarray) -> None:
    """Copy the template over each rim of a tile into which the table beside the board is blurred.

    `is_border` says of the left, top, right and bottom side whether it is the template's own. Where
    the board goes on beyond that, the rim is checked like the rest.
    """
    for side in np.flatnonzero(is_border).tolist():
        seen, drawn = (np.rot90(pixels, side - 1) for pixels in (photo, template))  # views, side up
        if np.quantile(cv2.absdiff(seen[0], drawn[0]).max(1), _TABLE_QUANTILE) > _TABLE_CONTRAST:
            seen[:_RIM] = drawn[:_RIM]


def _quality(photo: np.ndarray, template: np.ndarray, unseen: np.ndarray | None) -> float | None:
    seen, drawn = (cv2.GaussianBlur(_grey(pixels), (5, 5), 0) for pixels in (photo, template))
    level, drawn = cv2.threshold(drawn, 0, 255, cv2.THRESH_OTSU)
    return tile_edge_agreement(cv2.compare(seen, level, cv2.CMP_GT), drawn, unseen)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def _shrunk(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The means of whole squares whose side, `factor`, is a power of two."""
    for _ in range(factor.bit_length() - 1):
        even = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
        pixels = halve(even)
    return pixels
