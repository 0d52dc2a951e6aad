"""Runs the checks of the copper on one tile, and keeps one flaw for each fault."""

from dataclasses import replace

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.tasks.defects.copper.blobs import blob_flaws
from aoi.pipeline.tasks.defects.copper.flaw import Flaw
from aoi.pipeline.tasks.defects.copper.nets import joins, net_flaws
from aoi.pipeline.tasks.defects.copper.widths import width_flaws
from aoi.pipeline.tasks.defects.params import Tone
from aoi.pipeline.tasks.defects.pixels.colour_difference import blobs_of
from aoi.pipeline.tasks.defects.pixels.light import Levels
from aoi.pipeline.tiles.windows import Planes

# Set on DeepPCB's trainval list.
# Px along a tile's border, where a feature that lies just beyond it can peep in. A connection there
# is left to the next tile, and on the template's own border a short between two nets counts.
_RIM, _SEAM_RIM_FOR_CONNECTIONS = 2, 8
_FAR_ALONG = 64  # px that such a short may run along the border
_LARGEST_BRIDGE = 600  # square px; a larger blob is more than the open or short that it causes
_LEAST_CONTRAST = 40  # grey levels between the tones of a tile that is not binarised
_NEAR = 4  # px
# Set on simulated photos of HRIPCB's train and val designs.
_LEAST_STRENGTH = 1.5  # of a blob, in multiples of the tolerance
_LEAST_FAINT_AREA = 100  # square px, for a blob that is weaker


def check_tile(pair: Planes, tone: Tone | None, calls: np.ndarray, seams: np.ndarray) -> list[Flaw]:
    """The flaws of a bilevel tile. Connections and widths are not checked in the boxes `calls`.

    Copper has `tone`. `seams` says of the tile's left, top, right and bottom side whether another
    tile overlaps it there.
    """
    scan, template = pair
    called = np.zeros_like(scan)
    for x1, y1, x2, y2 in calls.round().astype(int).tolist():
        called[y1:y2, x1:x2] = 255
    flaws = [*net_flaws(scan, template, called), *width_flaws(scan, template, called)]
    flaws += blob_flaws(scan, template, calls)
    flaws = [flaw for flaw in flaws if not _is_on_rim(flaw, pair, tone, seams)]
    return _one_for_each_fault(flaws) if len(flaws) > 1 else flaws


def colour_flaws(pair: Planes) -> list[Flaw]:
    """The blobs of a photo's tile that are too strong or too large to come from the camera."""
    blobs = blobs_of(pair)
    is_flaw = (blobs.strengths >= _LEAST_STRENGTH) | (blobs.areas >= _LEAST_FAINT_AREA)
    areas = blobs.areas[is_flaw].astype(int).tolist()
    return [Flaw("other", False, box, area) for box, area in zip(blobs.boxes[is_flaw], areas)]


def _is_on_rim(flaw: Flaw, pair: Planes, tone: Tone | None, seams: np.ndarray) -> bool:
    depths = np.array([*flaw.box[2:], *(pair[0].shape[::-1] - flaw.box[:2])])  # from each side
    if flaw.change != "connection":
        return bool(depths.min() <= _RIM)
    if (depths <= _SEAM_RIM_FOR_CONNECTIONS * seams).any():
        return True
    if depths.min() > _RIM + 1:
        return False
    if tone and flaw.brighter != (tone == "bright"):
        return True
    seen, drawn = pair if flaw.brighter else (~pair[0], ~pair[1])
    x1, y1, x2, y2 = geometry.grown(flaw.box, _FAR_ALONG).clip(0).astype(int).tolist()
    bridged = drawn.copy()
    # A trace that runs just beyond the border shows in the outermost pixels.
    window = np.s_[max(y1, 1) : min(y2, len(seen) - 1), max(x1, 1) : min(x2, seen.shape[1] - 1)]
    bridged[window] |= seen[window]
    return not joins(drawn, bridged)


def binarised(pair: Planes) -> Planes:
    """A flat-field corrected pair in two tones, by Otsu's threshold. Empty if it has only one."""
    both = np.vstack(pair)
    is_bright = cv2.threshold(both, 0, 255, cv2.THRESH_OTSU)[1]
    dark, bright = (cv2.mean(both, mask)[0] for mask in (~is_bright, is_bright))
    if bright - dark < _LEAST_CONTRAST or is_bright.min() == is_bright.max():
        return ()
    levels = Levels.constant(pair[0].shape[::-1], dark, bright)
    scan, template = (levels.split(plane, 0, 0) for plane in pair)
    return scan.with_films(template.binary, lambda: template.midtones), template.binary


def _one_for_each_fault(flaws: list[Flaw]) -> list[Flaw]:
    """Drop each flaw that is only part of another, or a consequence of it."""
    boxes = np.array([flaw.box for flaw in flaws], float)
    reach = geometry.grown(boxes, _NEAR)
    inner, outer = geometry.overlapping(boxes, reach)
    within = (inner != outer) & geometry.contains(reach[outer], boxes[inner])
    flaws, dropped = list(flaws), set()
    for i, j in zip(inner[within].tolist(), outer[within].tolist()):
        part, whole = flaws[i], flaws[j]
        if part.brighter != whole.brighter or j in dropped:
            continue
        if part.change == "gone" and whole.change != "gone" and part.area > whole.area / 2:
            continue
        if part.change == "connection" and whole.change == "width":
            continue
        if part.change == "connection" and whole.change == "other" and whole.area < _LARGEST_BRIDGE:
            flaws[j] = replace(whole, change="connection")
        dropped.add(i)
    return [flaw for number, flaw in enumerate(flaws) if number not in dropped]
