"""Measures of blur. A blur is the standard deviation of a Gaussian, in px.

Each measure suits what is known about the image:

- `added_variance` needs a registered reference image, and is the most exact.
- `two_tone_blur` needs the two tones of a bare board, and only counts pixels.
- `edge_blur` needs only the photo. It takes ten times as long, and depends on the scene.
- `sharpness` has no unit, but shows a slight change between frames of one scene.

Models store limits in the units of the last two, so their values must not change.
"""

import cv2
import numpy as np

from aoi.pipeline.images.kernels import edges_of, square

BAND_PER_SIGMA = 1.35  # the width of an edge's midtones, in px for each px of blur
# Set by hand.
SHARP = 0.9  # px of blur, below which `two_tone_blur` returns a quick upper bound
_LEAST_EDGE = 100  # px of edge length, below which `two_tone_blur` returns 0
_BLOCKS = 8  # along each side of an image that is compared with a reference
_LEAST_CURVATURE = 0.5  # added to a block's mean squared Laplacian, so a flat one has slope 0
_OVERVIEW_SIDE = 400  # the least px of a subsampled photo's longer side
_PATCH, _PATCHES = 96, 12  # the side in px, and the number, of the patches for `edge_blur`
_REBLUR = 2.0  # px; the sigma of the further blur that `edge_blur` applies
_STEEPEST = 0.98  # quantile of the slopes
_DIRECTIONS = np.radians([0, 45, 90, 135], dtype=np.float32)
COARSE = 4  # the factor by which `sharpness` shrinks the image for its denominator
_LEAST_ENERGY = 1e-3  # grey levels squared, so that a blank image has the sharpness 0


def added_variance(photo: np.ndarray, reference: np.ndarray) -> float:
    """The variance, in px squared, of the Gaussian blur that turns `reference` into `photo`.

    Both are BGR. It is negative if `photo` is sharper. By the heat equation, a blur adds half its
    variance times the Laplacian, so the variance is a regression slope, which noise and
    misalignment do not bias. The result is the weighted median of the slopes of 8 x 8 blocks. A
    block weighs more if both images show the same edges in it, so that missing copper is not taken
    for blur.
    """
    seen, drawn = (cv2.pyrDown(_grey(pixels)).astype(np.float32) for pixels in (photo, reference))
    first, second = cv2.Laplacian(seen, -1), cv2.Laplacian(drawn, -1)
    curvature = (first + second) / 2
    along, energy, shared = (
        cv2.resize(product, (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA).ravel()
        for product in ((seen - drawn) * curvature, curvature * curvature, first * second)
    )
    slopes, weights = along / (energy + _LEAST_CURVATURE), np.sqrt(shared.clip(0)) + 1e-3
    return 4 * 2 * float(np.quantile(slopes, 0.5, weights=weights, method="inverted_cdf"))


def two_tone_blur(binary: np.ndarray, midtones: np.ndarray) -> float:
    """The blur in px, from the mean width of the band of `midtones` along the edges of `binary`.

    Both are masks of 0 and 255. Returns 0 if the edges are shorter than `_LEAST_EDGE` in all.
    """
    edges = edges_of(binary)
    length = cv2.countNonZero(edges) / 2
    if length < _LEAST_EDGE:
        return 0.0
    per_pixel = 1 / length / BAND_PER_SIGMA
    if (at_most := cv2.countNonZero(midtones) * per_pixel) < SHARP:
        return at_most
    return cv2.countNonZero(midtones & cv2.dilate(edges, square(5))) * per_pixel


def edge_blur(photo: np.ndarray) -> float:
    """The blur of a BGR photo, from how much a further blur flattens its steepest edges.

    The method is Zhuo and Sim's (2011). It uses the most detailed patches, so that a plain backdrop
    has no effect, and the most blurred of four directions, so that motion blur shows.
    """
    grid = np.maximum(np.array(photo.shape[1::-1]) // _PATCH, 1)
    # Corners, since a straight edge shows the blur of one direction only.
    corners = cv2.cornerMinEigenVal(_grey(subsampled(photo)), 3)
    detail = cv2.resize(corners, grid, interpolation=cv2.INTER_AREA)
    busiest = np.unravel_index(np.argsort(-detail, None, kind="stable")[:_PATCHES], detail.shape)
    patches = [
        _grey(photo[y:, x:][:_PATCH, :_PATCH]).astype(np.float32)
        for y, x in _PATCH * np.transpose(busiest)
    ]

    def steepest(smoothing: float) -> np.ndarray:
        slopes = np.hstack([_slopes(patch, smoothing)[:, ::2].reshape(2, -1) for patch in patches])
        along = np.column_stack([np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)]) @ slopes
        return np.quantile(np.abs(along), _STEEPEST, axis=1) + 1e-3

    # Both are smoothed by 1 px against noise, which is taken off again.
    flattening = (steepest(1) / steepest(np.hypot(1, _REBLUR))).min() ** 2
    return float(np.sqrt(max(_REBLUR**2 / max(flattening - 1, 0.01) - 1, 0)))


def sharpness(grey: np.ndarray) -> float:
    """The RMS Sobel gradient (Tenengrad) of a uint8 image, over that at a quarter of its size.

    As a ratio, it does not change with exposure or contrast.
    """
    size = grey.shape[1] // COARSE, grey.shape[0] // COARSE
    fine, coarse = (
        sum(cv2.norm(axis, cv2.NORM_L2SQR) for axis in cv2.spatialGradient(image)) / image.size
        for image in (grey, cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
    )
    return (fine / max(coarse, _LEAST_ENERGY)) ** 0.5


def subsampled(photo: np.ndarray) -> np.ndarray:
    """Every n-th pixel of a photo, so that its longer side has 400 to 800 px if it had more."""
    step = max(1, max(photo.shape[:2]) // _OVERVIEW_SIDE)
    return np.ascontiguousarray(photo[::step, ::step])


def _grey(photo: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)


def _slopes(grey: np.ndarray, smoothing: float) -> np.ndarray:
    """The Sobel gradients in x and y, (2, height, width), after a blur of `smoothing` px."""
    smooth = cv2.GaussianBlur(grey, (0, 0), smoothing)
    return np.stack([cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])
