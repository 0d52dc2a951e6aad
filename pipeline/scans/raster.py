"""An image's pixels: grey and of any size, served in windows; or whole and in colour."""

import math
import mmap
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyvips

from aoi.pipeline.errors import InputError
from aoi.pipeline.scans.header import damaged, open_image

OVERVIEW_SIDE = 1024
MAX_PHOTO_PIXELS = 400_000_000
_LOOK_SIDE = 16
_IN_MEMORY_PIXELS = 16_000_000
_LUMINANCE = [[0.299, 0.587, 0.114]]


class Raster:
    """An image as displayed, read as 8-bit grey. A large one lies in a mapped temporary file."""

    def __init__(self, pixels: np.ndarray, mapping: mmap.mmap | None = None) -> None:
        self._pixels, self._mapping = pixels, mapping
        self.height, self.width = pixels.shape
        self._gain = _gain(pixels)
        self.release()

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def window(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """Pixels of a rectangle. What lies outside the image repeats the nearest edge."""
        left, top = min(max(x, 0), self.width - 1), min(max(y, 0), self.height - 1)
        right, bottom = min(max(x + width, 1), self.width), min(max(y + height, 1), self.height)
        pixels = self._to_bytes(self._pixels[top:bottom, left:right])
        if pixels.shape == (height, width) and (left, top) == (x, y):
            return pixels
        before_x, before_y = min(max(left - x, 0), width - 1), min(max(top - y, 0), height - 1)
        after_x, after_y = width - before_x - pixels.shape[1], height - before_y - pixels.shape[0]
        return cv2.copyMakeBorder(
            pixels, before_y, after_y, before_x, after_x, cv2.BORDER_REPLICATE
        )

    def at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The pixels under a 2-D array of points, clamped to the image."""
        columns = np.clip(x, 0, self.width - 1).astype(np.intp)
        rows = np.clip(y, 0, self.height - 1).astype(np.intp)
        values = self._to_bytes(self._pixels[rows, columns])
        self.release()
        return values

    def shrunk(self, factor: int) -> np.ndarray:
        """The mean of each `factor` x `factor` block. A last partial block is left out."""
        if factor == 1:
            return self.window(0, 0, *self.size)
        width, height = max(1, self.width // factor), max(1, self.height // factor)
        rows = max(1, 512 // factor)
        bands = []
        for top in range(0, height, rows):
            count = min(rows, height - top)
            band = self.window(0, top * factor, width * factor, count * factor)
            # OpenCV halves several times faster than it shrinks by any other factor.
            while band.shape[0] % (2 * count) == 0:
                band = cv2.resize(band, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            bands.append(cv2.resize(band, (width, count), interpolation=cv2.INTER_AREA))
            self.release()
        return np.vstack(bands)

    @cached_property
    def overview_factor(self) -> int:
        """The power of two that shrinks the image to about OVERVIEW_SIDE squared pixels."""
        return 2 ** max(0, round(math.log2(math.sqrt(self.width * self.height) / OVERVIEW_SIDE)))

    def release(self) -> None:
        """Hand mapped pages back; the system keeps them cached for as long as it has room."""
        if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def _to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.strides[1] != pixels.itemsize or pixels.strides[0] < 0:
            pixels = np.ascontiguousarray(pixels)
        if self._gain == 1 and pixels.dtype == np.uint8:
            return pixels
        return cv2.convertScaleAbs(pixels, alpha=self._gain)


def read_raster(path: str | Path) -> Raster:
    """Decode a TIFF, PNG, BMP or JPEG file, turned as its EXIF orientation says."""
    header, image = open_image(path)
    if image is None:
        return Raster(_decode_bmp(path, cv2.IMREAD_GRAYSCALE))
    try:
        pixels, mapping = _map_in_place(path, image) or _decode(_to_grey(image))
    except pyvips.Error as error:
        raise damaged(error) from None
    return Raster(_upright(pixels, header.orientation), mapping)


def read_colour(path: str | Path) -> np.ndarray:
    """The whole image as displayed: 8 bits of blue, green and red."""
    header, image = open_image(path)
    if header.width * header.height > MAX_PHOTO_PIXELS:
        size = f"{header.width} x {header.height} px"
        raise InputError(f"is {size}; the limit for a photo is {MAX_PHOTO_PIXELS:,} pixels")
    if image is None:
        return _decode_bmp(path, cv2.IMREAD_COLOR)
    try:
        image = _opaque(image)
        image = image[: 3 if image.bands >= 3 else 1]
        pixels = image.numpy().reshape(image.height, image.width, image.bands)
    except pyvips.Error as error:
        raise damaged(error) from None
    if (gain := _gain(pixels)) != 1 or pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=gain)
    conversion = cv2.COLOR_RGB2BGR if image.bands == 3 else cv2.COLOR_GRAY2BGR
    return cv2.cvtColor(np.ascontiguousarray(_upright(pixels, header.orientation)), conversion)


def look_of(grey: np.ndarray) -> bytes:
    """A thumbnail by which the audit knows two images for copies."""
    look = cv2.resize(grey.astype(np.float32), (_LOOK_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return look.astype(np.float16).tobytes()


def _gain(pixels: np.ndarray) -> float:
    """For 12-bit data in a 16-bit file, or 0 and 1 in an 8-bit one. Glints must not count."""
    step = max(1, math.isqrt(pixels.size // 65536))
    sparse = np.ascontiguousarray(pixels[::step, ::step])
    if pixels.dtype == np.uint8 and sparse.max() > 1:
        return 1.0
    saturated = sparse == 65535
    sparse = sparse[~saturated] if saturated.mean() < 0.02 else sparse
    return 255 / max(1.1 * float(np.quantile(sparse, 0.9995)), 1)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _decode_bmp(path: str | Path, mode: int) -> np.ndarray:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), mode)
    if pixels is None:
        raise InputError("is truncated or damaged")
    return pixels


def _map_in_place(path: str | Path, image: Any) -> tuple[np.ndarray, mmap.mmap] | None:
    """What a line scanner writes, a large uncompressed grey TIFF, needs no decoding at all."""
    if image.get("vips-loader") != "tiffload" or image.width * image.height <= _IN_MEMORY_PIXELS:
        return None
    import tifffile

    with open(path, "rb") as file:
        try:
            tiff = tifffile.TiffFile(file)
        except tifffile.TiffFileError:
            return None
        page = tiff.pages.first
        is_grey = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and len(page.shape) == 2
        if not (
            is_grey and page.is_memmappable and tiff.byteorder == "<" and page.dtype in ("u1", "u2")
        ):
            return None
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if page.dataoffsets[0] + page.nbytes > len(mapping):
        raise InputError("is truncated or damaged (it ends before its last row)")
    return np.ndarray(page.shape, page.dtype, mapping, page.dataoffsets[0]), mapping


def _opaque(image: Any) -> Any:
    if image.format not in ("uchar", "ushort"):
        raise InputError(f"holds {image.format} pixels; save it with 1 to 16 unsigned bits")
    if image.interpretation == "cmyk":
        image = image.colourspace("srgb")
    if image.hasalpha():
        image = image.flatten(background=[255 if image.format == "uchar" else 65535])
    return image


def _to_grey(image: Any) -> Any:
    image = _opaque(image)
    if image.bands >= 3:
        return (image[:3].recomb(_LUMINANCE) + 0.5).cast(image.format)
    return image[0] if image.bands > 1 else image


def _decode(image: Any) -> tuple[np.ndarray, mmap.mmap | None]:
    dtype, shape = np.uint8 if image.format == "uchar" else np.uint16, (image.height, image.width)
    # Not libvips' own writer, which starts threads and buffers hundreds of rows for each.
    region, rows = pyvips.Region.new(image), max(1, 2_000_000 // image.width)
    if image.width * image.height <= _IN_MEMORY_PIXELS:
        return np.frombuffer(region.fetch(0, 0, *shape[::-1]), dtype).reshape(shape), None
    with tempfile.TemporaryFile() as spool:  # has no name, so a kill leaves nothing behind
        for top in range(0, image.height, rows):
            spool.write(region.fetch(0, top, image.width, min(rows, image.height - top)))
        spool.flush()
        mapping = mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapping, dtype).reshape(shape), mapping
