"""Reads an image's pixels: in grey, window by window and at any size, or whole and in colour."""

import math
import mmap
import os
import tempfile
from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np
import pyvips

from aoi.pipeline.images.decoders import ImageSource, decode, decode_with_opencv, open_source
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS, MAX_PIXELS, Header, TooLargeError
from aoi.pipeline.images.vips import decoding
from aoi.pipeline.system.errors import InputError

OVERVIEW_SIDE = 1024
_THUMBNAIL_SIDE = 16
_IN_MEMORY_PIXELS = 16_000_000
_SPOOL_PIXELS = 2_000_000  # decoded at a time, for an image that is too large for memory

# The contrast stretch of 16-bit data. Set by hand.
_STRETCH_SAMPLES = 65536
_WHITE_QUANTILE = 0.9995
_HEADROOM = 1.1
_MAX_GLINT_FRACTION = 0.02  # fewer saturated pixels than this are specular highlights


class Raster:
    """An image as displayed, served as 8-bit grey. Several threads may read it at once.

    `pixels` is (height, width), uint8 or uint16; with a third axis, the windows are in colour.
    `mapping` is the memory-mapped file behind them, if the image is too large to hold in memory.
    """

    def __init__(self, pixels: np.ndarray, mapping: mmap.mmap | None = None) -> None:
        self._pixels, self._mapping = pixels, mapping
        self.height, self.width = pixels.shape[:2]
        self._gain = _gain(pixels)
        self.release()

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in px."""
        return self.width, self.height

    def window(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """Return the (height, width) pixels from (x, y). Beyond the image, its edge repeats."""
        left, top = min(max(x, 0), self.width - 1), min(max(y, 0), self.height - 1)
        right, bottom = min(max(x + width, 1), self.width), min(max(y + height, 1), self.height)
        pixels = self._to_uint8(self._pixels[top:bottom, left:right])
        if pixels.shape[:2] == (height, width) and (left, top) == (x, y):
            return pixels
        before_x, before_y = min(max(left - x, 0), width - 1), min(max(top - y, 0), height - 1)
        after_x, after_y = width - before_x - pixels.shape[1], height - before_y - pixels.shape[0]
        return cv2.copyMakeBorder(
            pixels, before_y, after_y, before_x, after_x, cv2.BORDER_REPLICATE
        )

    def at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the pixels at 2-D arrays of coordinates, rounded down and clamped to the image."""
        columns = np.clip(x, 0, self.width - 1).astype(np.intp)
        rows = np.clip(y, 0, self.height - 1).astype(np.intp)
        values = self._to_uint8(self._pixels[rows, columns])
        self.release()
        return values

    def shrunk(self, factor: int) -> np.ndarray:
        """Downsample by the mean of each `factor` x `factor` block, dropping partial blocks."""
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
                band = halve(band)
            bands.append(cv2.resize(band, (width, count), interpolation=cv2.INTER_AREA))
            self.release()
        return np.vstack(bands)

    @cached_property
    def overview_factor(self) -> int:
        """The power-of-two `factor` at which `shrunk` gives about OVERVIEW_SIDE ** 2 pixels."""
        return 2 ** max(0, round(math.log2(math.sqrt(self.width * self.height) / OVERVIEW_SIDE)))

    def release(self) -> None:
        """Unload the mapped pages from this process. They are read again when they are needed."""
        if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def _to_uint8(self, pixels: np.ndarray) -> np.ndarray:
        if not pixels[:1].flags.c_contiguous or pixels.strides[0] < 0:
            pixels = np.ascontiguousarray(pixels)
        if self._gain == 1 and pixels.dtype == np.uint8:
            return pixels
        return cv2.convertScaleAbs(pixels, alpha=self._gain)


class DecodedOnce(os.PathLike[str]):
    """A path that caches its pixels, so that `read_raster` decodes the file only once.

    The file must not change. If one reader refuses it as too large, so do all later ones, whatever
    their limit.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.raster: Raster | None = None
        self.refusal: str | None = None

    def __fspath__(self) -> str:
        return self.path


def check_size(source: ImageSource, max_pixels: int = MAX_PIXELS) -> Header:
    """Return the header, or raise TooLargeError if the image has over `max_pixels` pixels."""
    with decoding():
        return _open(source, max_pixels)[0]


def read_raster(source: ImageSource, max_pixels: int = MAX_PIXELS) -> Raster:
    """Read an image as 8-bit grey, rotated as its EXIF orientation says."""
    if not isinstance(source, DecodedOnce):
        return _read_grey(source, max_pixels)
    if source.raster is None or math.prod(source.raster.size) > max_pixels:
        source.raster = _read_grey(source, max_pixels)
    return source.raster


def _open(source: ImageSource, max_pixels: int) -> tuple[Header, pyvips.Image | None]:
    if not isinstance(source, DecodedOnce):
        return open_source(source, max_pixels)
    if source.refusal:
        raise TooLargeError(source.refusal)
    try:
        return open_source(source, max_pixels)
    except TooLargeError as error:
        source.refusal = str(error)
        raise


def _read_grey(source: ImageSource, max_pixels: int) -> Raster:
    with decoding():
        header, image = _open(source, max_pixels)
        if image is None:
            return Raster(decode_with_opencv(source, cv2.IMREAD_GRAYSCALE))
        pixels, mapping = _map_in_place(source, image) or decode(source, image, _as_grey)
    return Raster(_upright(pixels, header.orientation), mapping)


def read_colour(source: ImageSource) -> np.ndarray:
    """Read a whole image as displayed: (height, width, 3) uint8, in OpenCV's BGR order."""
    with decoding():
        header, image = _open(source, MAX_PHOTO_PIXELS)
        if image is None:
            return _stretched(decode_with_opencv(source, cv2.IMREAD_COLOR))
        pixels = _stretched(decode(source, image, _as_array))
    conversion = cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR
    return cv2.cvtColor(np.ascontiguousarray(_upright(pixels, header.orientation)), conversion)


def halve(pixels: np.ndarray) -> np.ndarray:
    """Halve the size by area averaging, which keeps an edge's sub-pixel position."""
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def thumbnail_of(grey: np.ndarray) -> bytes:
    """Return a 16 x 16 float16 thumbnail as bytes, by which the audit finds duplicate images."""
    thumbnail = cv2.resize(
        grey.astype(np.float32), (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA
    )
    return thumbnail.astype(np.float16).tobytes()


def _as_array(image: pyvips.Image) -> np.ndarray:
    """The pixels as (height, width) or (height, width, 3), even for an image of one pixel."""
    shape = image.height, image.width
    return image.numpy().reshape(shape if image.bands == 1 else (*shape, image.bands))


def _stretched(pixels: np.ndarray) -> np.ndarray:
    if (gain := _gain(pixels)) != 1 or pixels.dtype != np.uint8:
        return cv2.convertScaleAbs(pixels, alpha=gain)
    return pixels


def _gain(pixels: np.ndarray) -> float:
    """Return the factor that stretches 16-bit data, or a mask of 0 and 1, to 8 bits.

    It is 1 for an ordinary 8-bit image. Otherwise it maps `_HEADROOM` times the `_WHITE_QUANTILE`
    of the pixels to 255.
    """
    step = max(1, math.isqrt(pixels.size // _STRETCH_SAMPLES))
    samples = pixels[::step, ::step]
    if pixels.dtype == np.uint8 and (samples[len(samples) // 2].max() > 1 or samples.max() > 1):
        return 1.0
    saturated = samples == 65535
    samples = samples[~saturated] if saturated.mean() < _MAX_GLINT_FRACTION else samples
    return 255 / max(_HEADROOM * float(np.quantile(samples, _WHITE_QUANTILE)), 1)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, from 1 to 8, without copying the pixels."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _map_in_place(path: ImageSource, image: pyvips.Image) -> tuple[np.ndarray, mmap.mmap] | None:
    """Memory-map a large uncompressed grey TIFF, as line scanners write. Otherwise return None."""
    if isinstance(path, np.ndarray):
        return None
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


def _as_grey(image: pyvips.Image) -> tuple[np.ndarray, mmap.mmap | None]:
    """Decode grey or RGB to grey: into memory or, if it is large, into a memory-mapped file."""
    dtype, shape = np.uint8 if image.format == "uchar" else np.uint16, (image.height, image.width)
    # Not libvips' own writer, which starts threads and buffers hundreds of rows for each.
    region, rows = pyvips.Region.new(image), max(1, _SPOOL_PIXELS // image.width)

    def band(top: int) -> memoryview:
        data = region.fetch(0, top, image.width, min(rows, image.height - top))
        if image.bands == 1:
            return data
        # OpenCV weighs the colours (by ITU-R BT.601) several times faster than libvips.
        rgb = np.frombuffer(data, dtype).reshape(-1, image.width, 3)
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).data

    return spooled(map(band, range(0, image.height, rows)), shape, dtype)


def spooled(
    bands: Iterable[memoryview], shape: tuple[int, int], dtype: type
) -> tuple[np.ndarray, mmap.mmap | None]:
    """Join bands of rows into an array: in memory or, if it is large, in a temporary file.

    Returns the array, and the file's memory map or None.
    """
    if math.prod(shape) <= _IN_MEMORY_PIXELS:
        return np.frombuffer(b"".join(bands), dtype).reshape(shape), None
    with tempfile.TemporaryFile() as spool:  # has no name, so a kill leaves nothing behind
        spool.writelines(bands)
        spool.flush()
        mapping = mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapping, dtype).reshape(shape), mapping
