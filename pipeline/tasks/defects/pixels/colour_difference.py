"""Finds where a colour tile differs from its template, beyond noise, focus and misalignment."""

from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.blur import added_variance
from aoi.pipeline.images.kernels import square
from aoi.pipeline.images.raster import halve
from aoi.pipeline.tiles.windows import Planes

# Set on simulated photos of HRIPCB's train and val designs. Lengths are in px at half size.
_SMOOTHING = 0.8  # the sigma of the Gaussian that takes off the noise
_NOISE = 5  # grey levels that any pixel may differ by
_SHARE_OF_LEVEL = 0.08  # and this share of its brightest channel, for the light
_SHARE_OF_RANGE = 0.2  # and this share of its neighbours' range, for misalignment
_FINE_WINDOW = 15  # a difference that is narrower than this cannot come from the light
_FINE_NOISE_FACTOR, _LEAST_FINE_NOISE = 7, 3.5  # times the mean of such differences; grey levels
_GREY_SHARE = 0.75  # of the range in the brightest channel, that shows in grey
_GLINT_FACTOR, _LEAST_GLINT = 2, 170  # times a tile's median brightness; grey levels
_FAINT = 0.7  # of the tolerance, down to which a blob is followed
_JOIN = 7  # blobs that are closer than this are one
_LEAST_AREA = 6
_SLIGHT_VARIANCE = 0.5  # of a blur, in square px
_STILL_SHARP = 0.7  # the share of their steepness that edges keep under such a blur
_UNIT = 40  # the byte that stands for a difference as large as the tolerance


@dataclass(frozen=True)
class Blobs:
    """Parallel arrays: xyxy `boxes` (n, 4) in px, `areas` in square px, and `strengths`.

    A strength is the blob's largest difference, in multiples of the tolerance.
    """

    boxes: np.ndarray
    areas: np.ndarray
    strengths: np.ndarray


class ColourDifference:
    """Compares two BGR tiles that are registered and lit alike, at half size.

    `blur` is the px of Gaussian sigma by which the photo is softer; it is negative if the template
    is. The sharper of the two is blurred to match.
    """

    def __init__(self, photo: np.ndarray, template: np.ndarray) -> None:
        self._size = photo.shape[1::-1]
        photo, template = (halve(pixels) for pixels in (photo, template))
        variance = added_variance(photo, template)
        if variance > _SLIGHT_VARIANCE and _steepest(photo) > _STILL_SHARP * _steepest(template):
            variance = _SLIGHT_VARIANCE  # thin traces that are over-etched fade, as blurred ones do
        self.blur = 2 * float(np.sign(variance) * abs(variance) ** 0.5)
        photo, template = (
            cv2.GaussianBlur(pixels, (0, 0), (_SMOOTHING**2 + min(max(extra, 0), 1)) ** 0.5)
            for pixels, extra in ((photo, -variance), (template, variance))
        )
        # How brightly a pad glints is chance. On a white solder mask, nothing counts as a glint.
        glint = max(_GLINT_FACTOR * np.median(largest_channel(template[::8, ::8])), _LEAST_GLINT)
        photo, template = (
            cv2.threshold(p, glint, 0, cv2.THRESH_TRUNC)[1] for p in (photo, template)
        )
        spread = largest_channel(cv2.morphologyEx(template, cv2.MORPH_GRADIENT, square(3)))
        tolerance = cv2.addWeighted(
            largest_channel(template), _SHARE_OF_LEVEL, spread, _SHARE_OF_RANGE, _NOISE
        )
        differs = largest_channel(cv2.absdiff(photo, template))
        self._excess = cv2.max(
            cv2.divide(differs, tolerance, scale=_UNIT), _fine_excess(photo, template, spread)
        )

    @cached_property
    def blobs(self) -> Blobs:
        """The places that exceed the tolerance, grown by hysteresis thresholding."""
        strong = cv2.compare(self._excess, _UNIT, cv2.CMP_GT)
        rows = []
        if cv2.countNonZero(strong) >= _LEAST_AREA:
            faint = cv2.compare(self._excess, _FAINT * _UNIT, cv2.CMP_GT)
            faint = cv2.morphologyEx(faint, cv2.MORPH_OPEN, square(2)) | strong
            joined = cv2.dilate(faint, square(_JOIN))
            for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                x, y, width, height = cv2.boundingRect(outline)
                window = np.s_[y : y + height, x : x + width]
                filled = np.zeros((height, width), np.uint8)
                cv2.drawContours(filled, [outline], 0, 255, cv2.FILLED, offset=(-x, -y))
                if (area := cv2.countNonZero(strong[window] & filled)) >= _LEAST_AREA:
                    dx, dy, width, height = cv2.boundingRect(faint[window] & filled)
                    peak = (self._excess[window] & filled).max()
                    rows.append((x + dx, y + dy, x + dx + width, y + dy + height, area, peak))
        table = np.array(rows, float).reshape(-1, 6)
        boxes = geometry.intersection(2 * table[:, :4], np.array([0, 0, *self._size]))
        return Blobs(boxes, 4 * table[:, 4], table[:, 5] / _UNIT)

    @property
    def mask(self) -> np.ndarray:
        """At full size, 255 where the tolerance is exceeded. It is empty if there is no blob."""
        if not len(self.blobs.areas):
            return np.zeros(self._size[::-1], np.uint8)
        strong = cv2.compare(self._excess, _UNIT, cv2.CMP_GT)
        return cv2.resize(strong, self._size, interpolation=cv2.INTER_NEAREST)


class ColourPair(tuple[np.ndarray, np.ndarray]):
    """A photo's tile and its template, which carry their `blobs` so that those are found once."""

    blobs: Blobs


def with_blobs(planes: Planes, blobs: Blobs) -> ColourPair:
    """`planes`, with the blobs that `blobs_of` is to give for them."""
    pair = ColourPair(planes)
    pair.blobs = blobs
    return pair


def blobs_of(planes: Planes) -> Blobs:
    """The blobs of difference between a photo's tile and its template."""
    return planes.blobs if isinstance(planes, ColourPair) else ColourDifference(*planes).blobs


def in_grey(planes: Planes) -> Planes:
    """A tile and its template with one channel each, for a model that knows no colour."""
    return [largest_channel(plane) if plane.ndim == 3 else plane for plane in planes]


def largest_channel(pixels: np.ndarray) -> np.ndarray:
    """The brightest channel at each pixel, which shows copper under a solder mask of any colour."""
    return reduce(cv2.max, cv2.split(pixels))


def _fine_excess(photo: np.ndarray, template: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How far hairlines exceed a tolerance of their own, which need not allow for the light."""
    greys = (cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) for pixels in (photo, template))
    change = cv2.subtract(*greys, dtype=cv2.CV_16S)
    detail = cv2.convertScaleAbs(change - cv2.blur(change, (_FINE_WINDOW, _FINE_WINDOW)))
    noise = max(_FINE_NOISE_FACTOR * cv2.mean(detail)[0], _LEAST_FINE_NOISE)
    tolerance = cv2.convertScaleAbs(spread, alpha=_SHARE_OF_RANGE * _GREY_SHARE, beta=noise)
    return cv2.divide(cv2.min(detail, cv2.convertScaleAbs(change)), tolerance, scale=_UNIT)


def _steepest(pixels: np.ndarray) -> float:
    """The step in grey levels across a tile's sharpest edges."""
    steps = cv2.morphologyEx(largest_channel(pixels), cv2.MORPH_GRADIENT, square(2))
    return float(np.quantile(steps, 0.99))
