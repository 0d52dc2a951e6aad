"""Barcodes in real photos: how many decode, and whether print without one is taken for one.

    python benchmarks/barcodes.py SYMBOLS [PLAIN...]

SYMBOLS has images with their contents in a .txt or .bin file of the same name, as ZXing's test
samples do. The images in each PLAIN folder show no barcode.
"""

import json
import re
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import zxingcpp

from aoi.pipeline.tasks.codes.barcodes import read_barcodes

SUFFIXES = ".png", ".jpg", ".webp", ".bmp"


def images_in(folder: Path) -> dict[Path, np.ndarray]:
    """The grey pixels of every image under `folder`."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in SUFFIXES)
    return {path: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths}


def printable(text: str) -> str:
    """Without control characters, their names such as <GS>, and the brackets of GS1 data."""
    return re.sub(r"<(?:[A-Z]{2,3}|DC\d|U\+\w+)>|[^!-~]|[()]", "", text)


def contents_of(image: Path) -> str:
    """What the symbol in `image` is published to hold."""
    if (path := image.with_suffix(".txt")).exists():
        return path.read_text("utf-8")
    return image.with_suffix(".bin").read_text("latin-1")


def score(folder: Path) -> dict[str, object]:
    """For aoi and for one plain call of zxing-cpp: the images read rightly, wrongly, and not."""
    images, figures = images_in(folder), {}
    for name, read in ("aoi", read_barcodes), ("zxing-cpp", zxingcpp.read_barcodes):
        start, wrong, unread = time.process_time(), [], []
        for path, grey in images.items():
            texts = {printable(barcode.text) for barcode in read(grey)}
            if texts != {printable(contents_of(path))}:
                (wrong if texts else unread).append(path.name)
        ms = round(1000 * (time.process_time() - start) / len(images))
        right = len(images) - len(wrong) - len(unread)
        figures[name] = {"right": right, "wrong": wrong, "unread": unread, "ms": ms}
    return {"images": len(images), **figures}


def main(symbols: Path, *plain: Path) -> None:
    """Print a JSON line for each folder."""
    cv2.setNumThreads(1)
    print(json.dumps({"folder": symbols.name, **score(symbols)}))
    for folder in plain:
        images = images_in(folder)
        found = {path.name: read_barcodes(grey) for path, grey in images.items()}
        false = {name: [each.to_dict() for each in some] for name, some in found.items() if some}
        print(json.dumps({"folder": folder.name, "images": len(images), "false": false}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
