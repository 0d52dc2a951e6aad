"""Lets CAD stand wherever a golden image does."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aoi.pipeline.catalog.cad_package import is_cad
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS, TooLargeError
from aoi.pipeline.images.raster import ImageSource, check_size
from aoi.pipeline.system.errors import InputError

if TYPE_CHECKING:
    from aoi.pipeline.tasks.defects.cad.fitting import Drawing

_MAX_SCAN_AREA = 100  # in templates, for a scan that is larger than any photo
_FINEST_SCALE = 100  # px/mm (2,540 dpi) at which CAD counts for that


def drawing_of(template: ImageSource, scan: ImageSource) -> "Drawing | None":
    """A Gerber file, folder or zip drawn for `scan`. None for a golden image.

    Raises InputError as `check_scan_size` does.
    """
    check_scan_size(scan, [template])
    if isinstance(template, np.ndarray) or not is_cad(template):
        return None
    from aoi.pipeline.tasks.defects.cad.fitting import draw_for  # a golden image needs none of that

    return draw_for(scan, Path(template))


def check_scan_size(scan: ImageSource, templates: Sequence[ImageSource]) -> None:
    """Raise InputError, from the headers alone, if a scan is far too large for every template."""
    header = check_size(scan)
    if header.width * header.height <= MAX_PHOTO_PIXELS:
        return
    try:
        largest = max(map(_pixels_of, templates), default=0)
    except InputError as error:
        raise InputError(f"its template {error}") from None
    try:
        check_size(scan, limit := max(MAX_PHOTO_PIXELS, _MAX_SCAN_AREA * largest))
    except TooLargeError:
        raise TooLargeError(
            f"is {header.width} x {header.height} px; the limit for a scan of its template is "
            f"{limit:,} pixels, so crop it, or give its own template"
        ) from None


def _pixels_of(template: ImageSource) -> int:
    if isinstance(template, np.ndarray) or not is_cad(template):
        return math.prod(check_size(template)[:2])
    from aoi.pipeline.tasks.defects.cad.design import read_design

    return max(math.prod(layer.frame(_FINEST_SCALE).size) for layer in read_design(Path(template)))
