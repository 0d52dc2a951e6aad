"""Reads the code in one image, with no project and no model."""

import os
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from aoi.api.install import needing_full_install
from aoi.pipeline.images.raster import ImageSource, read_colour
from aoi.pipeline.inference.inspector import check_source
from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.barcodes.decoding import read_barcodes
from aoi.pipeline.tasks.codes.reader.photo import read_photo


@dataclass(frozen=True)
class CodeReading:
    """What `read_code` found in one image."""

    image: str | None
    """The path as it was given; None for an array."""
    text: tuple[str, ...]
    """The printed code's lines from the top, with ? for an illegible character; empty if none."""
    barcodes: tuple[Barcode, ...]
    """Every barcode that could be decoded, from the top."""

    def to_dict(self) -> dict[str, Any]:
        """The line that `aoi read --json` prints."""
        barcodes = [barcode.to_dict() for barcode in self.barcodes]
        return {"image": self.image, "text": list(self.text), "barcodes": barcodes}


def read_code(image: ImageSource) -> CodeReading:
    """Read the printed code and the barcodes in a file, or in a grey or RGB array.

    Of several blocks of print, the most legible is read. Raises InputError for a bad image.
    """
    check_source(image)
    name = None if isinstance(image, np.ndarray) else os.fspath(image)
    try:
        colour = read_colour(image)
    except InputError as error:
        raise InputError(f"{name or 'the array'}: {error}") from None
    with needing_full_install("reading with no model"):
        text = read_photo(colour)
    barcodes = read_barcodes(cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY))
    return CodeReading(name, tuple(text), tuple(barcodes))
