"""The limits and the error messages that the Gerber and the Excellon reader share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from aoi.pipeline.system.errors import MALFORMED, InputError
from aoi.pipeline.tasks.defects.cad.shapes import Artwork, GerberShape

MAX_SHAPES = 2_000_000  # in a layer, with every copy of a step-and-repeat
MAX_DISTANCE = 10_000  # mm from the origin


def within_reach(shapes: list[GerberShape]) -> list[GerberShape]:
    """Return `shapes`, or raise InputError if one lies too far from the origin."""
    if not (np.abs(Artwork(shapes).boxes) <= MAX_DISTANCE).all():
        raise InputError(f"draws something over {MAX_DISTANCE:,} mm from its origin")
    return shapes


@contextmanager
def reporting_syntax(kind: str) -> Iterator[None]:
    """Turn whatever a malformed file makes a parser raise into InputError."""
    try:
        with np.errstate(all="raise", under="ignore"):
            yield
    except (SyntaxError, RecursionError, *MALFORMED) as error:
        cause = " ".join(str(error).replace("line:", "line ", 1).split())[:160]
        raise InputError(f"cannot be read as a {kind} file: {cause}") from None
