"""Draws the template that suits a scan: the right layer, at its scale, etched as its board is."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypedDict

import numpy as np

from aoi.pipeline.catalog.cad_package import is_single_layer
from aoi.pipeline.images.raster import ImageSource, Raster, check_size, read_colour, read_raster
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.tasks.defects.cad.design import Layer, read_design
from aoi.pipeline.tasks.defects.cad.drawing import Plotter, Viewport
from aoi.pipeline.tasks.defects.cad.etching import Etch, fit_etch
from aoi.pipeline.tasks.defects.cad.finish import FinishedPhoto, find_finished
from aoi.pipeline.tasks.defects.registration.aligned_etched import MAX_COLOUR_PIXELS
from aoi.pipeline.tasks.defects.registration.aligned_scan import AlignedScan
from aoi.pipeline.tasks.defects.registration.keypoints import (
    MIN_INLIERS,
    Keypoints,
    find_keypoints,
    match_keypoints,
)
from aoi.pipeline.tasks.defects.registration.template import MIN_SIDE, Template, read_template
from aoi.pipeline.tasks.defects.registration.template_ranking import clear_best, edge_agreement

# Set by hand.
_MAX_AREA = 4  # of the drawing, in scans
_ETCH_ROUNDS = 4
_SLIGHT_BIAS = 0.75  # px, which does not mislead the registration
_RIVAL_INLIERS = 0.25  # of the best layer's, for another to be registered too


class DrawingNotes(TypedDict):
    """How a CAD template was drawn. `aoi align` prints these."""

    layer: str
    mirrored: bool
    holes: int
    pixels_per_mm: float
    edge_shift_mm: float  # positive where the board's copper is wider than its drawing
    hole_shift_mm: list[float]  # x and y by which the holes were moved onto their pads
    left_out: list[str]  # each file that could not be used, with the cause
    finish: list[str]  # which of "solder mask" and "legend" the scan shows


@dataclass(frozen=True)
class Drawing:
    """A template drawn for one scan. `pixels` is (height, width) uint8, with copper black."""

    pixels: np.ndarray
    layer: Layer
    pixels_per_mm: float
    etch: Etch
    drilled: bool
    finished: FinishedPhoto | None = None  # the scan, if it shows the layer under a solder mask

    def notes(self) -> DrawingNotes:
        """How it was drawn."""
        has_legend = self.finished and self.finished.drawing.legend.any()
        return DrawingNotes(
            layer=self.layer.name,
            mirrored=self.layer.mirrored,
            holes=len(self.layer.holes.shapes) if self.drilled else 0,
            pixels_per_mm=self.pixels_per_mm,
            edge_shift_mm=self.etch.bias / self.pixels_per_mm,
            hole_shift_mm=list(self.layer.hole_shift),
            left_out=list(self.layer.left_out),
            finish=["solder mask"] * bool(self.finished) + ["legend"] * bool(has_legend),
        )

    def describe(self) -> str:
        """The same in words."""
        notes = self.notes()
        lines = [
            f"{notes['layer']}{', mirrored' if notes['mirrored'] else ''}, with "
            f"{counted(notes['holes'], 'hole')}, drawn at {notes['pixels_per_mm']:.2f} px/mm; "
            f"edges moved by {notes['edge_shift_mm']:+.3f} mm"
        ]
        if notes["finish"]:
            lines.append(f"the board has its {' and '.join(notes['finish'])}")
        if notes["holes"] and any(self.layer.hole_shift):
            x, y = self.layer.hole_shift
            lines.append(f"the holes were moved by {x:+.3f}, {y:+.3f} mm onto their pads")
        return "\n".join([*lines, *(f"left out {cause}" for cause in self.layer.left_out)])


def draw_for(scan: ImageSource, template: Path) -> Drawing:
    """Draw the layer of a Gerber file, folder or zip that `scan` shows.

    The drawing depends on this scan alone. Raises InputError if no layer fits, or several do.
    """
    try:
        layers = read_design(template)
    except InputError as error:
        raise InputError(f"its template {template.absolute().name} {error}") from None
    masked = [layer for layer in layers if layer.finish]
    if masked and math.prod(check_size(scan)[:2]) <= MAX_COLOUR_PIXELS:
        with single_threaded_blas():
            board = find_finished(read_colour(scan), masked)
        if board:
            pixels = board.layer.template(board.frame, Etch(), True)
            return Drawing(pixels, board.layer, board.frame.pixels_per_mm, Etch(), True, board)
    raster = read_raster(scan)
    keypoints = find_keypoints(raster)
    matches = [(layer, *match_layer(keypoints, layer)) for layer in layers]
    enough = _RIVAL_INLIERS * max(inliers for _, inliers, _ in matches)
    is_lone_layer = is_single_layer(template)
    drawings = []
    for layer, inliers, pixels_per_mm in matches:
        scales = [pixels_per_mm] if inliers >= enough else []
        if enough < _RIVAL_INLIERS * MIN_INLIERS:  # too plain a board: it may fill the scan
            scales.append(layer.frame(1).with_pixels(math.prod(raster.size)).pixels_per_mm)
        if aligned := next(filter(None, (_register(raster, layer, s) for s in scales)), None):
            drawings.append(_etch_alike(*aligned, layer, is_lone_layer))
    if not drawings:
        names = ", ".join(dict.fromkeys(layer.name for layer in layers))
        raise InputError(
            f"does not match its template at any scale: it is blank, of another design, or of "
            f"another side than {names}" + ", or its solder mask hides the copper" * bool(masked)
        )
    return drawings[0] if len(drawings) == 1 else _best(raster, drawings)


def match_layer(scan: Keypoints, layer: Layer) -> tuple[int, float]:
    """How many keypoints of a scan agree with a layer, and on how many px per mm."""
    match = max(match_keypoints(scan, keypoints) for keypoints in layer.keypoints)
    return match.inliers, match.scale * layer.overview_frame.pixels_per_mm


def _register(
    scan: Raster, layer: Layer, pixels_per_mm: float
) -> tuple[AlignedScan, Viewport] | None:
    """Register a scan to the layer as it is drawn. None if it does not fit at this scale."""
    frame = layer.rounded_frame(pixels_per_mm)
    if min(frame.size) < MIN_SIDE or math.prod(frame.size) > _MAX_AREA * math.prod(scan.size):
        return None
    try:
        return AlignedScan(scan, _as_drawn(layer, frame)), frame
    except InputError:
        return None


@lru_cache(2)
def _as_drawn(layer: Layer, frame: Viewport) -> Template:
    with single_threaded_blas():
        return Template(Raster(layer.plot(frame)))


def _etch_alike(
    aligned: AlignedScan, frame: Viewport, layer: Layer, is_lone_layer: bool
) -> Drawing:
    # A drill file that merely lies beside the named layer may be meant or not, so the scan decides.
    drilled = not is_lone_layer or _shows_holes(aligned, frame, layer)
    plotters, earlier = (Plotter(layer.copper, frame), Plotter(layer.holes, frame)), Etch()
    for rounds_left in reversed(range(_ETCH_ROUNDS)):
        with single_threaded_blas():
            etch = fit_etch(aligned, *plotters)
        pixels = layer.template(frame, etch, drilled)
        if abs(etch.bias) < _SLIGHT_BIAS or etch.bias == earlier.bias or not rounds_left:
            break
        # The warp has taken up part of the edges' shift, so it is fitted again.
        aligned, earlier = AlignedScan(aligned.scan, read_template(pixels)), etch
    return Drawing(pixels, layer, frame.pixels_per_mm, etch, drilled)


def _shows_holes(aligned: AlignedScan, frame: Viewport, layer: Layer) -> bool:
    """Whether the scan has the substrate's tone at the centres of most holes."""
    boxes = layer.holes.boxes
    centres = frame.to_pixels((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int)
    centres = centres[((centres >= 0) & (centres < frame.size)).all(1)]
    if not len(centres):
        return False
    greys = aligned.scan.at(*(aligned.warp.to_scan(centres.astype(float)) + 0.5).T[:, None])[0]
    tones = [
        aligned.levels.binarise(np.full((1, 1), grey), x, y).item()
        for grey, (x, y) in zip(greys, centres.tolist())
    ]
    return bool(np.mean(tones) > 127)


def _best(scan: Raster, drawings: list[Drawing]) -> Drawing:
    """The drawing that fits clearly best. Of the two hands of one layer, either will do."""
    rated = [(edge_agreement(AlignedScan(scan, read_template(d.pixels))), d) for d in drawings]
    by_name = {d.layer.name: (fit, d) for fit, d in sorted(rated, key=lambda pair: pair[0])}
    agreements = {name: fit for name, (fit, _) in sorted(by_name.items())}
    return by_name[clear_best(agreements, "layers", "name one of them as the template")][1]
