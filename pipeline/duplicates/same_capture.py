"""Decides from the pixels whether two images are one capture, or two of similar products.

A copy matches its original everywhere, and shares its sensor noise. A fixed texture can pass for
shared noise, so the pair must also agree clearly better than other frames of the line do.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from aoi.pipeline.duplicates.spectrum import band_pass
from aoi.pipeline.geometry.affine import refine_by_ecc, sample, scaling

# Lengths are in px, and brightness in grey levels. benchmarks/leaks.py measures these settings.
_FINE_SIGMA, _COARSE_SIGMA = 1.0, 3.0  # of the band-pass filter
_RIM = 10  # the border that is ignored, since the filter and a shift's padding disturb it
_BLOCK = 32
_WINDOW_SIDE = 768
_MAX_SHIFT = 64
_FLIPS = (1, 1), (1, -1), (-1, 1), (-1, -1)
_SAME_ASPECT = 0.02  # the relative difference in aspect ratio that resizing can cause
_SIMILAR_ASPECT = 0.15  # the relative difference in aspect ratio that a crop can cause
_MIN_CORRELATION = 0.7
_PREVIEW_SIDE = 160  # the least side of the thumbnails on which poses are tried
_PREVIEW_MARGIN = 0.15  # poses within this of the best thumbnail correlation are tried in full

_SAVING_ERROR, _RESAMPLING_ERROR = 1.5, 0.2  # the residual allowed is 1.5 + 0.2 * detail
_MAX_UNEVENNESS = 4  # the most that a block's error may be, over the usual block's
_USUAL_QUANTILE = 0.75
_ALWAYS_ALLOWED = 0.3  # added to that limit, as a share of the residual allowed
_NEGLIGIBLE = 0.1  # detail or residual that rounding alone can cause
_NOISE_SIGMAS, _NOISE_BLOCK = (0.8, 1.6), 8
_QUIET_SHARE = 0.1  # of the blocks, in which noise is looked for
_SHARED_NOISE = 0.2  # the least correlation of a copy's sensor noise with its original's
_SHARED_DETAIL = 0.85  # the correlation above which a block counts as matching
_AS_CLOSE = 1.8  # a control fits a block as well if its residual is below this times the pair's
_MAX_AS_CLOSE_SHARE = 0.2  # of the matching blocks; from this share on, the pair is no copy
_WORTH_FITTING = 0.3  # the correlation above which a control is also aligned by ECC


@dataclass(frozen=True)
class _Agreement:
    """Per-block statistics of a least-squares fit of one image's fine detail to another's."""

    detail: np.ndarray  # standard deviation
    residual: np.ndarray  # standard deviation of what is left unexplained
    correlation: np.ndarray  # NaN where either image is blank


def is_same_capture(image: np.ndarray, other: np.ndarray, controls: Iterable[np.ndarray]) -> bool:
    """Whether `other` is `image` shifted, cropped, flipped, turned, resized, re-lit or re-saved.

    All are uint8 (height, width). `controls` are the most similar frames that are no such copy.
    They are only read if the pair passes every other test.
    """
    if other.size < image.size:
        image, other = other, image
    if min(*image.shape, *other.shape) < _BLOCK + 2 * _RIM:
        return False
    correlation, other, shift = _find_pose(image, other)
    start, end = np.maximum(-shift, 0), np.minimum(image.shape, other.shape - shift)
    ours = image[tuple(map(slice, start, end))]
    theirs = other[tuple(map(slice, start + shift, end + shift))]
    if correlation < _MIN_CORRELATION or min(ours.shape) < _BLOCK + 2 * _RIM:
        return False
    centre = _centre(ours)
    if _noise_correlation(centre, _centre(theirs)) < _SHARED_NOISE:
        return False
    pair = _compare(*_match_brightness(centre, _centre(theirs)))
    if _differs_somewhere(pair):
        return False
    if centre.shape != ours.shape and any(
        _differs_somewhere(_compare(*_match_brightness(ours[part], theirs[part])))
        for part in _windows(ours.shape)
    ):
        return False
    if pair.residual.max() < _NEGLIGIBLE:
        return True
    corner = start + np.subtract(ours.shape, centre.shape) // 2
    views = (view for each in controls for view in _alignments(each, image, centre, corner, shift))
    return not _are_as_close([_compare(centre, view) for view in views], pair)


def _differs_somewhere(pair: _Agreement) -> bool:
    """Whether a block's residual exceeds what re-saving can cause, or far exceeds the others'."""
    error = pair.residual / (_SAVING_ERROR + _RESAMPLING_ERROR * pair.detail)
    usual = np.quantile(error, _USUAL_QUANTILE)
    return bool(error.max() > min(1, _MAX_UNEVENNESS * usual + _ALWAYS_ALLOWED))


def _noise_correlation(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The median correlation of the flattest small blocks, which hold mostly sensor noise."""
    first, second = (
        _blocks(band_pass(grey, *_NOISE_SIGMAS), _NOISE_BLOCK) for grey in (ours, theirs)
    )
    power = np.array([np.square(blocks).mean(1) for blocks in (first, second)])
    measured = np.flatnonzero(power.min(0) > _NEGLIGIBLE**2)
    if not len(measured):
        return 0
    strongest = power[:, measured].max(0)
    quiet = measured[strongest <= np.quantile(strongest, _QUIET_SHARE)]
    shared = (first[quiet] * second[quiet]).mean(1)
    return float(np.median(shared / np.sqrt(power[:, quiet].prod(0))))


def _are_as_close(controls: Sequence[_Agreement], pair: _Agreement) -> bool:
    """Whether the `controls` fit nearly as well as the pair, in a fifth of its matching blocks."""
    shared = pair.correlation > _SHARED_DETAIL
    as_close = np.zeros_like(shared)
    for control in controls:
        is_near = control.residual < _AS_CLOSE * pair.residual + _NEGLIGIBLE
        as_close |= shared & is_near & (control.correlation > _SHARED_DETAIL)
    return bool(as_close.sum() >= _MAX_AS_CLOSE_SHARE * shared.sum())


def _find_pose(image: np.ndarray, other: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Find the flip, quarter turn and resizing of `other` that best matches `image`.

    Returns the correlation, `other` so transformed, and the (y, x) of `image` within it.
    """
    sizes = []
    for turned in other, other.T:
        stretch = np.divide(turned.shape, image.shape)
        change = abs(stretch[0] / stretch[1] - 1)
        if turned is other or change < _SIMILAR_ASPECT:
            sizes.append(turned)
        if turned.shape != image.shape and change < _SAME_ASPECT:
            sizes.append(_resized(turned, image.shape))
    poses = _likely_poses(image, sizes)
    fits = [_find_shift(image, pose) for pose in poses]
    best = int(np.argmax([correlation for correlation, _ in fits]))
    return fits[best][0], poses[best], fits[best][1]


def _likely_poses(image: np.ndarray, sizes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each flip of each image in `sizes` whose thumbnail correlates nearly best with `image`'s."""
    factor = max(min(*image.shape, _WINDOW_SIDE) // _PREVIEW_SIDE, 1)

    def shrunk(grey: np.ndarray) -> np.ndarray:
        shape = np.minimum(grey.shape, _WINDOW_SIDE) // factor
        return _resized(_centre(grey, shape * factor).astype(np.float32), tuple(shape))

    small, poses, fits = shrunk(image), [], []
    for (sized, preview), (down, across) in product(zip(sizes, map(shrunk, sizes)), _FLIPS):
        poses.append(sized[::down, ::across])
        fits.append(_find_shift(small, preview[::down, ::across])[0])
    return [pose for pose, fit in zip(poses, fits) if fit >= max(fits) - _PREVIEW_MARGIN]


def _find_shift(image: np.ndarray, other: np.ndarray) -> tuple[float, np.ndarray]:
    """The peak of the normalised cross-correlation, and the (y, x) of `image` within `other`."""
    shape = np.minimum(np.minimum(image.shape, other.shape), _WINDOW_SIDE)
    reach = np.minimum(shape // 6, _MAX_SHIFT)
    inner = shape - 2 * reach
    scores = cv2.matchTemplate(
        _band_pass(_centre(other, shape)), _band_pass(_centre(image, inner)), cv2.TM_CCORR_NORMED
    )
    _, correlation, _, (x, y) = cv2.minMaxLoc(scores)
    return correlation, (other.shape - shape) // 2 + (y, x) - (image.shape - inner) // 2


def _alignments(
    control: np.ndarray,
    image: np.ndarray,
    centre: np.ndarray,
    corner: np.ndarray,
    shift: np.ndarray,
) -> Iterator[np.ndarray]:
    """Yield `control` aligned in several ways to `centre`, which is at (y, x) `corner` in `image`.

    A fixed backdrop matches unmoved, or under the pair's `shift` if `image` is the copy. The
    product matches under the best shift, or under an affine fit (ECC) that starts there.
    """
    correlation, control, shifted = _find_pose(image, control)
    # Only a window's surroundings are warped, since a scan may be very large.
    top, left = origin = np.maximum(corner - 2 * _MAX_SHIFT, 0)
    reach = _WINDOW_SIDE + 4 * _MAX_SHIFT
    surround = np.ascontiguousarray(control[top : top + reach, left : left + reach])
    if not surround.size:
        return
    warps = [scaling(1, (x, y)) for y, x in corner - origin + np.array([(0, 0), shift, shifted])]
    if correlation > _WORTH_FITTING:
        fit = refine_by_ecc(centre, surround, warps[-1], iterations=10, tolerance=1e-4, smoothing=5)
        warps += [fit.affine] if fit else []
    for warp in warps:
        yield sample(surround, warp, centre.shape[::-1], cubic=True)


def _compare(ours: np.ndarray, theirs: np.ndarray) -> _Agreement:
    """Fit each block of `ours` to `theirs` and its derivatives by least squares.

    The fit absorbs uneven light, a shift by part of a pixel, and the blur of interpolation.
    """
    target, source = _band_pass(ours), _band_pass(theirs)
    orders = (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)
    planes = [source, *(cv2.Sobel(source, -1, dx, dy, ksize=1) for dx, dy in orders), target]
    blocks = np.stack([_blocks(plane) for plane in planes], 1).astype(np.float64)
    moments = blocks @ blocks.transpose(0, 2, 1) / _BLOCK**2
    gram, cross, variance = moments[:, :-1, :-1], moments[:, :-1, -1:], moments[:, -1, -1]
    weights = np.linalg.solve(gram + 1e-6 * np.eye(len(planes) - 1), cross)
    unexplained = np.maximum(variance - (weights * cross).sum((1, 2)), 0)
    # A block that is blank in `ours` is fitted by a weight of 0, whatever `theirs` shows there.
    surplus = np.sqrt(gram[:, 0, 0]) - 2 * np.sqrt(variance)
    has_detail = np.minimum(variance, gram[:, 0, 0]) > _NEGLIGIBLE**2
    scale = np.sqrt(np.where(has_detail, variance * gram[:, 0, 0], np.nan))
    return _Agreement(
        np.sqrt(variance), np.maximum(np.sqrt(unexplained), surplus), cross[:, 0, 0] / scale
    )


def _match_brightness(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match the histogram of one image to that of the more clipped one, and return both.

    They keep the contrast of `ours`.
    """
    if _clipped_share(theirs) <= _clipped_share(ours):
        return ours, _match_histogram(theirs, ours)
    gain = np.float32(ours.std() / max(theirs.std(), 1))
    return gain * _match_histogram(ours, theirs), gain * theirs


def _clipped_share(grey: np.ndarray) -> float:
    return float(((grey == 0) | (grey == 255)).mean())


def _match_histogram(grey: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Map the grey levels of `grey` to those of `reference`, which undoes gain and gamma."""
    ours, theirs = (np.bincount(each.ravel(), minlength=256) for each in (grey, reference))
    # Each level takes the mean of the reference's pixels of the same ranks.
    totals = np.interp(
        np.r_[0, ours.cumsum()],
        np.r_[0, theirs.cumsum()],
        np.r_[0, (theirs * np.arange(256)).cumsum()],
    )
    return (np.diff(totals) / np.maximum(ours, 1)).astype(np.float32)[grey]


def _band_pass(grey: np.ndarray) -> np.ndarray:
    """The fine detail, without the lighting and without the finest JPEG artefacts."""
    return band_pass(grey, _FINE_SIGMA, _COARSE_SIGMA)


def _blocks(plane: np.ndarray, side: int = _BLOCK) -> np.ndarray:
    """Cut an image, less its rim, into square blocks: (n, side * side)."""
    rows, columns = counts = (np.array(plane.shape) - 2 * _RIM) // side
    grid = _centre(plane, counts * side).reshape(rows, side, columns, side)
    return grid.swapaxes(1, 2).reshape(rows * columns, -1)


def _windows(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Windows whose blocks cover an image of this shape."""
    step = _WINDOW_SIDE - 2 * _BLOCK
    starts = ([*range(0, side - _WINDOW_SIDE, step), max(side - _WINDOW_SIDE, 0)] for side in shape)
    for corner in product(*starts):
        yield tuple(slice(start, start + _WINDOW_SIDE) for start in corner)


def _centre(grey: np.ndarray, shape: np.ndarray | None = None) -> np.ndarray:
    """The middle of an image, of the given (height, width) or else of one window."""
    height, width = np.minimum(grey.shape, _WINDOW_SIDE) if shape is None else shape
    top, left = (grey.shape[0] - height) // 2, (grey.shape[1] - width) // 2
    return np.ascontiguousarray(grey[top : top + height, left : left + width])


def _resized(grey: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_AREA)
