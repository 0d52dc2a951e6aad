"""Lets CAD stand wherever a golden image does."""

from pathlib import Path

import numpy as np

from aoi.pipeline.cad.package import is_cad
from aoi.pipeline.scans.raster import ImageSource


def as_image(template: ImageSource, scan: ImageSource) -> ImageSource:
    """A golden image as it is, or a Gerber file, folder or zip drawn for `scan`, copper black."""
    if isinstance(template, np.ndarray) or not is_cad(template):
        return template
    from aoi.pipeline.cad.fitting import draw_for  # a golden image needs none of that

    return draw_for(scan, Path(template)).pixels
