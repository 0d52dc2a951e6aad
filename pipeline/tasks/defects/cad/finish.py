"""Draws a layer's solder mask, legend, holes and outline, and finds them in a photo."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.kernels import disc
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.tasks.defects.cad.design import Layer
from aoi.pipeline.tasks.defects.cad.drawing import Plotter, Viewport
from aoi.pipeline.tasks.defects.cad.shapes import Artwork
from aoi.pipeline.tasks.defects.pixels.grids import blurred, local_mean
from aoi.pipeline.tasks.defects.registration.fit import warp_of
from aoi.pipeline.tasks.defects.registration.keypoints import (
    MIN_INLIERS,
    OVERVIEW_PIXELS,
    KeypointMatch,
    Keypoints,
    find_keypoints,
    match_keypoints,
)
from aoi.pipeline.tasks.defects.registration.register import refine_on_views
from aoi.pipeline.tasks.defects.registration.template import MIN_SIDE, Template
from aoi.pipeline.tasks.defects.templates.feature_size import feature_size

# Set on three photos of two designs.
_EDGE_RIM, _HOLE_RIM = 0.6, 0.15  # mm beside a routed edge and a hole, where their walls show
_WIDE_HOLE = 2  # mm; the wall of such a hole shows as a routed edge does
_RIM = 3  # px beside a pad or the legend, which are far brighter than copper under the mask
_FINEST = 6  # px; a photo whose finest traces are wider is looked at in a smaller size
_MASK_WINDOW = 41  # px of an overview, in which the solder mask has the median colour
_SHOWS = 0.5  # of copper's contrast, by which pads or the legend must differ to be there
_COPY_INLIERS = 0.3  # of a board's own, for another copy of it to count as found
_LIGHT_SIGMA = 20  # px


@dataclass(frozen=True)
class FinishDrawing:
    """How much of each pixel each layer covers, as uint8. `unseen` is a boolean mask of the holes
    and of what lies beyond the outline, with their rims.
    """

    copper: np.ndarray
    openings: np.ndarray
    legend: np.ndarray
    unseen: np.ndarray

    @property
    def under_legend(self) -> np.ndarray:
        """A boolean mask of the legend, with its rim."""
        return cv2.dilate(self.legend, disc(_RIM)) > 127

    @property
    def covered(self) -> np.ndarray:
        """A boolean mask of where there is nothing but solder mask over the board."""
        return ~(self.unseen | self.under_legend | (cv2.dilate(self.openings, disc(_RIM)) > 127))


class FinishedPhoto(NamedTuple):
    """A BGR `photo` that shows a layer under its solder mask. `warp` maps `frame` to it."""

    photo: np.ndarray
    layer: Layer
    frame: Viewport
    drawing: FinishDrawing  # without the legend, if the board has none
    warp: Warp
    has_copies: bool  # whether the photo shows the same side of another such board


def find_finished(photo: np.ndarray, layers: list[Layer]) -> FinishedPhoto | None:
    """Register a photo to the layer whose pads and legend it shows. None if it shows no mask."""
    views = _bare_keypoints(photo)
    match, view, layer = max(
        ((match_keypoints(v, _keypoints(each)), v, each) for v in views for each in layers),
        key=lambda found: found[0],
    )
    if match.inliers < MIN_INLIERS:
        return None
    frame = _frame(layer, layer.rounded_frame(match.scale * layer.overview_frame.pixels_per_mm))
    if min(frame.size) < MIN_SIDE:
        return None
    corners = np.array([[0.0, 0], [10, 0], [0, 10]])
    points = (np.float32(each.to_pixels(corners) - 0.5) for each in (frame, layer.overview_frame))
    to_overview = np.vstack([cv2.getAffineTransform(*points), (0, 0, 1)])
    warp, drawing = warp_of(match.homography() @ to_overview, frame.size), _drawn(layer, frame)

    registered = warp.sample(Raster(photo), 0, 0, *frame.size)[0].astype(np.float32)
    direction, has_mask, has_legend = _looks(registered, drawing)
    if not has_mask:
        return None
    if not has_legend:
        drawing = replace(drawing, legend=np.zeros_like(drawing.legend))
    covered = drawing.covered

    def view_of(values: np.ndarray) -> Raster:
        detail = (values - local_mean(values, covered, _LIGHT_SIGMA)) * covered
        return Raster((128 + 100 * detail).clip(0, 255).astype(np.uint8))

    # The copper decides, since the mask and the legend are printed a little out of line with it.
    shown = cv2.transform(photo.astype(np.float32), direction[None])
    template = Template(view_of(blurred(drawing.copper / np.float32(255), 1.2)))
    fitted = refine_on_views(lambda w: view_of(_resampled(shown, w)), template, warp)
    if not fitted:
        return None
    has_copies = _has_copies(view, layer, match, fitted)
    return FinishedPhoto(photo, layer, frame, drawing, fitted, has_copies)


def _resampled(values: np.ndarray, warp: Warp) -> np.ndarray:
    xs, ys = map(np.arange, warp.size)
    return cv2.remap(blurred(values, warp.scale / 2), *warp.grid(xs, ys), cv2.INTER_LINEAR)


def _bare_keypoints(photo: np.ndarray) -> list[Keypoints]:
    """Keypoints of two views in which pads, holes and legend are bright, however they are lit.

    They have less colour than a coloured mask, and they differ from a mask of any colour.
    """
    factor = max(1, (photo[..., 0].size / OVERVIEW_PIXELS) ** 0.5)
    small = cv2.resize(photo, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)
    unlike = cv2.absdiff(small, cv2.medianBlur(small, _MASK_WINDOW))
    views = (
        ~cv2.cvtColor(small, cv2.COLOR_BGR2HSV)[..., 1],
        cv2.transform(unlike, np.full((1, 3), 1.5)),
    )
    found = (find_keypoints(Raster(np.ascontiguousarray(view))) for view in views)
    return [replace(each, factor=each.factor * factor) for each in found]


@lru_cache(32)
def _keypoints(layer: Layer) -> Keypoints:
    assert layer.finish
    bare = layer.finish.openings, layer.finish.legend, layer.holes
    drawn = np.maximum.reduce([_coverage(each, layer.overview_frame) for each in bare])
    return find_keypoints(Raster(cv2.GaussianBlur(drawn, (0, 0), 0.8)))


def _has_copies(view: Keypoints, layer: Layer, match: KeypointMatch, warp: Warp) -> bool:
    points = warp.to_template(view.frames[:, :2] * view.factor)
    outside = ((points < 0) | (points > warp.size)).any(1)
    rest = Keypoints(view.frames[outside], view.descriptors[outside], view.factor)
    inliers = match_keypoints(rest, _keypoints(layer)).inliers
    return inliers >= max(MIN_INLIERS, _COPY_INLIERS * match.inliers)


@lru_cache(32)
def _frame(layer: Layer, as_photo: Viewport) -> Viewport:
    copper = cv2.compare(_coverage(layer.copper, as_photo), 127, cv2.CMP_GT)
    shrink = max((feature_size([copper]) or 0) / _FINEST, 1)
    return layer.rounded_frame(as_photo.pixels_per_mm / shrink)


def _coverage(artwork: Artwork, frame: Viewport) -> np.ndarray:
    plotter, (width, height) = Plotter(artwork, frame), frame.size
    return np.vstack(
        [plotter.coverage(0, y, width, min(512, height - y)) for y in range(0, height, 512)]
    )


@lru_cache(2)
def _drawn(layer: Layer, frame: Viewport) -> FinishDrawing:
    assert layer.finish
    copper, holes, openings, legend = (
        _coverage(each, frame) for each in (layer.copper, layer.holes, *layer.finish[:2])
    )
    # The outline may lie just beyond the frame, so it is drawn in a larger one.
    rim, wide = (round(mm * frame.pixels_per_mm) for mm in (_EDGE_RIM, _WIDE_HOLE / 2))
    width, height = frame.size
    edges = Plotter(layer.finish.outline, frame).coverage(
        -rim, -rim, width + 2 * rim, height + 2 * rim
    )
    count, regions = cv2.connectedComponents((edges == 0).view(np.uint8), connectivity=4)
    is_board = np.bincount(regions[rim:-rim, rim:-rim][copper > 127], minlength=count) > 0
    is_board[0] = False
    off_board = cv2.dilate((~is_board[regions]).view(np.uint8), disc(rim))[rim:-rim, rim:-rim]
    walls = cv2.dilate(cv2.erode(holes, disc(wide)), disc(wide + rim))
    holes = cv2.dilate(holes, disc(round(_HOLE_RIM * frame.pixels_per_mm)))
    unseen = (off_board > 0) | (np.maximum(holes, walls) > 127)
    return FinishDrawing(copper, openings, cv2.min(legend, ~openings), unseen)


def _looks(photo: np.ndarray, drawing: FinishDrawing) -> tuple[np.ndarray, bool, bool]:
    """The mix of channels in which covered copper has a contrast of 1, and whether the photo shows
    a solder mask and a legend. On a bare board, pads look like any other copper.
    """
    is_copper, covered = drawing.copper > 127, drawing.covered
    copper, substrate = (
        local_mean(photo, covered & t, 3 * _LIGHT_SIGMA) for t in (is_copper, ~is_copper)
    )
    edges = cv2.morphologyEx(drawing.copper, cv2.MORPH_GRADIENT, disc(_RIM)) > 127

    def sampled(mask: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(axis[::7] for axis in np.nonzero(mask & ~drawing.unseen))

    if not len((beside := sampled(covered & edges))[0]):
        return np.zeros(3), False, False
    contrast = np.median(copper[beside] - substrate[beside], axis=0)

    def shows(mask: np.ndarray) -> bool:
        at = sampled(mask)
        usual = np.where(is_copper[at][:, None], copper[at], substrate[at])
        distances = np.linalg.norm(photo[at] - usual, axis=1)
        return bool(len(distances) and np.median(distances) > _SHOWS * np.linalg.norm(contrast))

    pads = cv2.erode(cv2.min(drawing.copper, drawing.openings), disc(2)) > 127
    return contrast / (contrast @ contrast + 1e-6), shows(pads), shows(drawing.legend > 127)
