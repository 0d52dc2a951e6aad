"""Reads an image in grey, in the quickest way for its size."""

import cv2

from aoi.pipeline.scans.header import read_header
from aoi.pipeline.scans.raster import Raster, read_colour, read_raster

_MAX_COLOUR_PIXELS = 50_000_000


def read_grey(path: str) -> Raster:
    """The image as displayed. OpenCV turns a photo grey several times faster than libvips."""
    header = read_header(path)
    if header.width * header.height > _MAX_COLOUR_PIXELS:
        return read_raster(path)
    return Raster(cv2.cvtColor(read_colour(path), cv2.COLOR_BGR2GRAY))
