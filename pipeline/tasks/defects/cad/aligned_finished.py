"""Turns a photo of a finished board into the two-tone scan that its bare copper would give."""

from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.kernels import disc, square
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.images.resampling import resampled
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.finish import FinishedPhoto
from aoi.pipeline.tasks.defects.copper.flaw import boxes_of
from aoi.pipeline.tasks.defects.copper.nets import bridges
from aoi.pipeline.tasks.defects.pixels.layer_fit import fit_layer
from aoi.pipeline.tasks.defects.registration.aligned_scan import Aligned, TilePair
from aoi.pipeline.tasks.defects.registration.coarse import rescaled
from aoi.pipeline.tasks.defects.registration.template import Template

# Set on three photos of two designs.
_LEAST_STRENGTH = 0.45  # of copper's contrast, that a cut across a fine trace must keep
_LEAST_CHANGE, _LEAST_PAD_LOST = 0.45, 0.8  # of a layer's contrast
_BEYOND_COPPER, _BEYOND_NOISE = (
    1.8,
    12,
)  # times the contrast and the noise: such a mark is no copper
_STRAY = 4  # px that the light of a bright thing reaches
_MOST_FAINT = 0.25  # of the covered copper's edges
_SAME_MARK = 0.8  # mm; foreign marks within twice this, such as letters, are one


class _Comparison(NamedTuple):
    changed: np.ndarray  # a mask of the copper that is gained or lost
    foreign: np.ndarray  # the (n, 4) boxes of marks on the solder mask
    not_seen: float  # the share of the copper's edges
    edge_errors: np.ndarray  # as shares of copper's contrast, and negative off the edges


class AlignedFinished(Aligned):
    """The scan equals `template`, the drawing shrunk `scale` times, except where the photo clearly
    has copper more or less. Raises InputError if the photo shows its copper too faintly.
    """

    midtones = 0.0

    def __init__(
        self, board: FinishedPhoto, raw: Template, template: Template, scale: float
    ) -> None:
        warp = Warp(
            template.size, rescaled(board.warp.affine, 1 / scale), board.warp.control_points / scale
        )
        super().__init__(
            resampled(Raster(cv2.cvtColor(board.photo, cv2.COLOR_BGR2GRAY)), scale), warp
        )
        self.levels, self.has_copies = template.levels, board.has_copies
        self._template, self._scale = template, scale
        changed, foreign, self.not_seen, self._edge_errors = _compare(board)
        drawn = raw.raster.window(0, 0, *raw.size)
        self._copper = resampled(Raster(np.where(changed, ~drawn, drawn)), scale, bilevel=True)
        # Each change stands out from the photo's noise, so it is a call whatever the model says.
        changes = boxes_of(cv2.dilate(changed.view(np.uint8), disc(_STRAY)))[0]
        self.marks = np.vstack([foreign, changes]) / scale

    def _tile(self, binarise: bool, rate: bool, box: np.ndarray) -> TilePair:
        x, y, right, bottom = box.tolist()
        window = x, y, right - x, bottom - y
        scan, template = self._copper.window(*window).copy(), self._template.raster.window(*window)
        uncovered, unseen = self._unseen_in(box, self.warp.sample(self.scan, *window)[1], template)
        if unseen is not None:
            np.copyto(scan, template, where=unseen)
        x1, y1, x2, y2 = (box * self._scale).astype(int).tolist()
        errors = self._edge_errors[y1:y2, x1:x2]
        errors = errors[errors >= 0]
        quality = float(np.mean(errors < _LEAST_CHANGE)) if len(errors) else None
        return TilePair(box, scan, template, quality, uncovered, scan ^ template, 0)


def _compare(board: FinishedPhoto) -> _Comparison:
    drawing = board.drawing
    photo, outside = board.warp.sample(Raster(board.photo), 0, 0, *board.frame.size)
    inside = np.ones(photo.shape[:2], bool) if outside is None else ~outside
    copper, openings, legend = (
        each / np.float32(255) for each in (drawing.copper, drawing.openings, drawing.legend)
    )
    others = [each for each in (openings, legend, drawing.unseen.astype(np.float32)) if each.any()]
    clear = inside & ~drawing.unseen & ~drawing.under_legend
    on_pads, metal = _compare_pads(photo, copper * openings, [copper, *others], clear)

    foreign = metal > cv2.dilate(drawing.openings, disc(2 * _STRAY))
    is_copper, covered = copper > 0.5, drawing.covered & inside & (cv2.dilate(metal, disc(2)) == 0)
    fit = fit_layer(photo, copper, others, covered)
    edges = cv2.morphologyEx(is_copper.view(np.uint8), cv2.MORPH_GRADIENT, square(2)) > 0
    faint = edges & covered & fit.is_faint
    if fit.strength < _LEAST_STRENGTH or faint.sum() > _MOST_FAINT * np.sum(edges & covered):
        raise InputError(
            "shows the copper under its solder mask too faintly to judge: take a closer or sharper "
            "photo, or give a photo of a good board as the template"
        )
    foreign |= np.abs(fit.residual) > np.maximum(_BEYOND_COPPER, _BEYOND_NOISE * fit.noise)
    reach = round(_SAME_MARK * board.frame.pixels_per_mm)
    marks = cv2.morphologyEx(foreign.view(np.uint8), cv2.MORPH_CLOSE, square(2 * reach + 1))
    marks = cv2.dilate(marks, disc(_STRAY))
    changed = on_pads | (fit.departures(is_copper, _LEAST_CHANGE) > marks)
    # Copper that runs into the glare around a pad is taken to reach the pad.
    glare = (cv2.dilate(drawing.openings, disc(2 * _STRAY)) > 127) & ~(covered | is_copper)
    changed |= glare & (cv2.dilate((changed & ~is_copper).view(np.uint8), disc(_STRAY + 2)) > 0)
    not_seen = np.sum(faint | edges & drawing.under_legend) / edges.sum()
    errors = np.where(edges & covered, np.abs(fit.residual), -1)
    return _Comparison(changed, boxes_of(marks)[0], float(not_seen), errors)


def _compare_pads(
    photo: np.ndarray, pads: np.ndarray, others: list[np.ndarray], visible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the pads that are lost or bridged, and of other bare metal beyond the pads."""
    # Bare metal is anything from black to white, but it has less colour than the mask.
    colours = np.dstack([photo, cv2.cvtColor(photo, cv2.COLOR_BGR2HSV)[..., 1]])
    fit, is_pad = fit_layer(colours, pads, others, visible), (pads > 0.5).view(np.uint8)
    lost = fit.departures(is_pad, _LEAST_PAD_LOST) & is_pad
    gained = fit.departures(is_pad, _LEAST_CHANGE) & ~is_pad
    # A pad glints beyond its edge, so metal beside it counts only if it reaches another.
    joins = bridges(
        *(cv2.connectedComponents(m)[1] for m in (is_pad, cv2.dilate(gained, disc(1)) | is_pad))
    )
    bridging = cv2.dilate(gained, disc(1)) & ~is_pad & cv2.dilate(joins, disc(3 * _STRAY))
    return (lost | bridging) > 0, gained & ~bridging
