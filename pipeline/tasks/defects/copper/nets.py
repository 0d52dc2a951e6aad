"""Compares the nets of a scan with its template's, as an electrical test would.

Both tones are labelled by connected components, so it need not be known which is copper. A cut
through a loop splits no net, but it does join the two regions of substrate beside it. Labelling is
slow, and is done only around the places where a connection can have changed.
"""

from dataclasses import replace

import cv2
import numpy as np

from aoi.pipeline.images.kernels import square
from aoi.pipeline.tasks.defects.copper.flaw import LEFT_OF_GONE, Flaw, boxes_of, flaws_of
from aoi.pipeline.tasks.defects.pixels.difference import without_hairlines

# Set on DeepPCB's trainval list. Lengths are in px, and areas in square px.
_CELL = 16
_CONTEXT = 2  # cells on each side of a suspect place that are labelled with it
_LEAST_SHARED = 12  # area that two regions must share to be the same
_LEAST_GONE = 30  # area of a region, for its loss to count
_SPECK_WINDOW, _FEWEST_SPECKS = 41, 3  # so many in such a square are noise
_LARGEST_SPECK = 6
_MOST_REGIONS = 64  # in a window, for the quick comparison
_STRAIGHT = 7  # the length of a run of one tone that is no chance


def net_flaws(scan: np.ndarray, template: np.ndarray, called: np.ndarray) -> list[Flaw]:
    """The regions that are joined, split or gone in a bilevel tile, outside the mask `called`."""
    bright, dark = _suspect(scan, template), _suspect(~scan, ~template)
    suspect, telling = ((first | second) & ~called for first, second in zip(bright, dark))
    if not (outlines := cv2.findContours(telling, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]):
        return []
    cells = np.zeros(np.add(scan.shape, _CELL - 1) // _CELL, np.uint8)
    cells[*(np.concatenate(outlines)[:, 0] // _CELL).T[::-1]] = 1
    for outline in (each for each in outlines if len(each) > 4 * _CELL):
        cv2.fillPoly(cells, [outline // _CELL], 1)
    # A short that is called must not make each speck between its two nets look like another.
    flaws, mended = [], cv2.copyTo(template, called, scan.copy())
    for x1, y1, x2, y2 in boxes_of(cv2.dilate(cells, square(2 * _CONTEXT + 1)))[0] * _CELL:
        window = np.s_[y1:y2, x1:x2]
        if _has_same_regions(mended[window], template[window]):
            continue
        # A window's border splits slivers off.
        places = suspect[window] & cv2.dilate(telling[window], square(2 * _CELL + 1))
        flaws += [
            replace(flaw, box=flaw.box + np.tile([x1, y1], 2))
            for flaw in _compare(mended[window], template[window], places)
        ]
    return flaws


def joins(
    parts: np.ndarray,
    wholes: np.ndarray,
    least: float = _LEAST_SHARED,
    weights: np.ndarray | None = None,
    connectivity: int = 8,
) -> bool:
    """Whether a region of the mask `wholes` holds several of the mask `parts`.

    It holds one if they share `least` pixels, each of which counts by its weight.
    """
    count, labels = cv2.connectedComponents(parts, connectivity=connectivity)
    return count > 2 and bool(
        ((_shared(labels, count, wholes, weights, connectivity) >= least).sum(0) > 1).any()
    )


def _shared(
    labels: np.ndarray,
    count: int,
    mask: np.ndarray,
    weights: np.ndarray | None = None,
    connectivity: int = 8,
) -> np.ndarray:
    """The area that each labelled region shares with each region of a mask, as a table."""
    columns, regions = cv2.connectedComponents(mask, connectivity=connectivity)
    flat = None if weights is None else weights.ravel()
    table = np.bincount((labels * columns + regions).ravel(), flat, count * columns)
    return table.reshape(count, columns)[1:, 1:]


def _has_same_regions(scan: np.ndarray, template: np.ndarray) -> bool:
    """Whether the regions of both tones match one to one, as they mostly do. This is quick.

    Pixels that touch only at a corner are apart here, so a diagonal hairline cuts.
    """
    for actual, expected in ((scan, template), (~scan, ~template)):
        count, labels = cv2.connectedComponents(expected, connectivity=4)
        if count > _MOST_REGIONS:
            return False
        same = _shared(labels, count, actual, connectivity=4) >= _LEAST_SHARED
        drawn, seen = (each.tolist() for each in same.nonzero())
        if len(drawn) > min(len(set(drawn)), len(set(seen))):
            return False
        lost = set(range(count - 1)).difference(drawn)
        if any(np.count_nonzero(labels == region + 1) >= _LEAST_GONE for region in lost):
            return False
    return True


def _suspect(actual: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the inside of a drawn feature is not seen, and not because its edge has only moved.

    The seen feature then lies either on both sides of the place, or nowhere near it. The second
    mask leaves out the shallow notches in the ragged edge of a wide feature, which cut nothing.
    """
    near = cv2.dilate(actual, square(5))
    closed = cv2.erode(near, square(5))
    suspect = cv2.erode(expected, square(2))
    cv2.subtract(suspect, cv2.bitwise_or(cv2.subtract(near, closed, near), actual, near), suspect)
    deep = cv2.erode(closed, square(3))
    wide = cv2.dilate(cv2.erode(cv2.bitwise_and(closed, expected, closed), square(5)), square(5))
    return suspect, cv2.subtract(suspect, cv2.subtract(wide, deep, wide), wide)


def _compare(scan: np.ndarray, template: np.ndarray, suspect: np.ndarray) -> list[Flaw]:
    noise = _noise(scan, suspect)
    scan, near = _without_crossings(scan ^ noise, template), cv2.dilate(suspect ^ noise, square(5))
    flaws = []
    for bright, actual, expected in ((True, scan, template), (False, ~scan, ~template)):
        # A neck or a crack of one pixel in the template may go either way.
        apart, together = (
            cv2.connectedComponents(mask)[1]
            for mask in (~without_hairlines(~expected), without_hairlines(expected))
        )
        regions = cv2.connectedComponents(actual)[1]
        flaws += flaws_of(bridges(apart, regions) & near, "connection", bright)
        flaws += flaws_of(bridges(regions, together) & near, "connection", not bright)
        if (
            cv2.countNonZero(suspect & expected) >= _LEAST_GONE / 5
        ):  # about the inside of the smallest
            flaws += flaws_of(_gone(together, actual, suspect), "gone", not bright)
    return flaws


def _noise(scan: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """The suspect pixels among specks so dense that they chain up by chance.

    A pixel in a straight run is not one of them.
    """
    count, blobs, stats, centres = cv2.connectedComponentsWithStats(suspect)
    specks = np.zeros_like(suspect)
    if count <= _FEWEST_SPECKS:
        return specks
    is_speck = stats[:, cv2.CC_STAT_AREA] <= _LARGEST_SPECK
    specks[*centres[is_speck].round().astype(int).T[::-1]] = 1
    dense = cv2.boxFilter(specks, -1, (_SPECK_WINDOW, _SPECK_WINDOW), normalize=False)
    noise = suspect * is_speck[blobs] & cv2.compare(dense, _FEWEST_SPECKS, cv2.CMP_GE)
    for tone in (scan, ~scan):
        for shape in ((1, _STRAIGHT), (_STRAIGHT, 1)):
            noise &= ~cv2.erode(tone, np.ones(shape, np.uint8))
    return noise


def _without_crossings(scan: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Where both tones meet diagonally in 2 x 2 pixels, cut the one that the template has there.

    A diagonal line of one pixel would otherwise cut nothing.
    """
    upper, lower = scan[:-1], scan[1:]
    down = upper ^ lower
    y, x = np.nonzero((upper[:, :-1] ^ upper[:, 1:]) & down[:, :-1] & down[:, 1:])
    is_new = (scan[y, x] != template[y, x]) | (scan[y + 1, x + 1] != template[y + 1, x + 1])
    scan = scan.copy()
    scan[y, x + is_new] = scan[y, x + ~is_new]
    return scan


def _gone(regions: np.ndarray, actual: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """A mask of the template's suspect `regions` of which next to nothing is `actual`."""
    size = np.bincount(regions.ravel())
    left, suspected = (np.bincount(regions[m > 0], minlength=len(size)) for m in (actual, suspect))
    is_gone = (size >= _LEAST_GONE) & (left <= LEFT_OF_GONE * size) & (suspected > 0)
    is_gone[0] = False
    return is_gone[regions].view(np.uint8)


def _overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of labels that some pixel has in two label images, and how many pixels have it."""
    first, second = first.ravel(), second.ravel()
    # Runs of one pair are counted first, which leaves far less to sort.
    is_edge = np.ones(len(first) + 1, bool)
    is_edge[1:-1] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    (edges,) = is_edge.nonzero()
    keys = first[edges[:-1]].astype(np.int64) << 32 | second[edges[:-1]]
    pairs, pair_of_run = np.unique(keys, return_inverse=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(pair_of_run, edges[1:] - edges[:-1])


def bridges(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """A mask of the places where a region of `wholes` leads from one of `parts` to another.

    Both are label images. Such a place is where the whole crosses the Voronoi boundary between two
    of its parts.
    """
    if parts.max() < 2:
        return np.zeros(parts.shape, np.uint8)
    part_of, whole_of, shared = _overlaps(parts, wholes)
    same = (part_of > 0) & (whole_of > 0) & (shared >= _LEAST_SHARED)
    part_of, whole_of = part_of[same], whole_of[same]
    joining = np.flatnonzero(np.bincount(whole_of) > 1)
    if not len(joining):
        return np.zeros(parts.shape, np.uint8)
    joined = np.isin(parts, part_of[np.isin(whole_of, joining)])
    nearest = cv2.distanceTransformWithLabels((~joined).view(np.uint8), cv2.DIST_L1, 3)[1]
    between = cv2.morphologyEx(nearest.astype(np.float32), cv2.MORPH_GRADIENT, square(3)) > 0
    return (between & ~joined & np.isin(wholes, joining)).view(np.uint8)
