"""Refuses a scan that shows more board than its template, since that part would go unchecked."""

import numpy as np

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.registration.aligned_scan import Aligned

# Set by hand. Lengths are in px.
_MARGIN = 32  # around the template, where a pair cut a little out of line has a pattern
_SAMPLES = 160  # along each side of the scan
_PROBE = 4  # between the two points whose difference shows an edge
_MOST_OUTSIDE = 0.05  # of the length of the edges within the template
_OUTLINES = 1.5  # the edges of the board itself and of its holder, in perimeters of the template
_UNCHECKED = (
    "where nothing is checked; use a template of the whole panel, or set tile.partial_template"
)


def check_nothing_outside(aligned: Aligned) -> None:
    """Raise InputError if the scan has a pattern beyond its template.

    The length of the edges on each side of the template's border is estimated from samples.
    """
    if aligned.has_copies:
        raise InputError(f"shows a second board of its design, {_UNCHECKED}")
    if aligned.has_copies is not None:
        return
    scan, warp = aligned.scan, aligned.warp
    corners = warp.to_template(np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float) * scan.size)
    if not _is_outside(corners, warp.size).any():
        return
    # Jittered, or the samples could keep step with a regular pattern and miss all its edges.
    jitter = np.random.default_rng(0).random((2, _SAMPLES, _SAMPLES))
    cells = np.mgrid[:_SAMPLES, :_SAMPLES] + jitter
    y, x = cells * (np.reshape(scan.size[::-1], (2, 1, 1)) - _PROBE) / _SAMPLES
    here = scan.at(x, y).astype(int)
    step = np.abs(aligned.levels.bright - aligned.levels.dark).mean()
    edges = sum(
        np.abs(scan.at(x + dx, y + dy) - here) > step / 2 for dx, dy in ((_PROBE, 0), (0, _PROBE))
    )
    scan.release()
    lengths = np.ravel(edges) * scan.width * scan.height / _SAMPLES**2 / _PROBE
    points = np.column_stack([x.ravel(), y.ravel()])[lengths > 0]
    outside = lengths[lengths > 0] @ _is_outside(warp.to_template(points), warp.size)
    inside = lengths.sum() - outside
    if outside > _MOST_OUTSIDE * inside + _OUTLINES * 2 * sum(warp.size) * warp.scale:
        raise InputError(
            f"has {outside / lengths.sum():.0%} of its pattern outside its template, {_UNCHECKED}"
        )


def _is_outside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.logical_or(points < -_MARGIN, points > np.add(size, _MARGIN)).sum(1) > 0
