"""Chooses among several templates that a scan registers to, or says that it cannot."""

from collections.abc import Mapping

import numpy as np

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.registration.aligned_scan import Aligned

# Set by hand. Closer than this, a faulty board of one design could be a good one of the other.
MIN_LEAD = 0.1  # in the share of a template's edges that the scan has
_TILE_SIDE = 512


def edge_agreement(aligned: Aligned) -> float:
    """The mean quality of the tiles: the share of the template's edges that the scan has."""
    rated = [tile.quality for tile in aligned.tiles(_TILE_SIDE, 0, binarise=True)]
    return float(np.mean([quality for quality in rated if quality is not None] or [0]))


def clear_best(agreements: Mapping[str, float], what: str, advice: str) -> str:
    """The name with the highest edge agreement. Raises InputError if another comes close."""
    best = max(agreements.values())
    close = [name for name, agreement in agreements.items() if agreement > best - MIN_LEAD]
    if len(close) > 1:
        raise InputError(f"fits several {what} alike ({', '.join(close)}); {advice}")
    return close[0]
