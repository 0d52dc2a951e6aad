"""Checks the drawing of Gerber and drill files against tracespace's expected pictures.

python benchmarks/gerber.py FIXTURES [--sheet PNG]
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
import pyvips
from common import report

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.drawing import Plotter, Viewport
from aoi.pipeline.tasks.defects.cad.excellon import read_excellon
from aoi.pipeline.tasks.defects.cad.reading import read_gerber
from aoi.pipeline.tasks.defects.cad.shapes import Artwork

SIDE = 400
AGREES = 0.95  # intersection over union


def cropped(mask):
    """The box around what is drawn, at one size, and its aspect ratio."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    part = mask[y : y + height, x : x + width].astype(np.uint8)
    return cv2.resize(part, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST) > 0, width / height


def drawn(path):
    artwork = Artwork((read_excellon if path.suffix == ".drl" else read_gerber)(path.read_text()))
    if not artwork.shapes:
        raise InputError("draws no copper")
    frame = Viewport(tuple(artwork.extent), 1).with_pixels(4 * SIDE**2)
    return Plotter(artwork, frame).coverage(0, 0, *frame.size) > 127


def expected(path):
    scale = 2 * SIDE / pyvips.Image.svgload(str(path)).width
    alpha = pyvips.Image.svgload(str(path), scale=scale)[3].numpy()
    return alpha > min(alpha.max() / 2, 64)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fixtures", type=Path)
    parser.add_argument("--sheet", help="draw each pair: black where both agree")
    options = parser.parse_args()
    counts, pictures = {"agree": 0, "differ": 0, "refused": 0}, []
    for picture in sorted(options.fixtures.glob("*/*.svg")):
        source = next(p for p in picture.parent.glob(f"{picture.stem}.*") if p != picture)
        try:
            (ours, our_aspect) = cropped(drawn(source))
        except InputError as error:
            counts["refused"] += 1
            print(f"{source.name} {error}", file=sys.stderr)
            continue
        theirs, their_aspect = cropped(expected(picture))
        overlap = (ours & theirs).sum() / (ours | theirs).sum()
        agrees = overlap >= AGREES and abs(our_aspect / their_aspect - 1) < 0.02
        counts["agree" if agrees else "differ"] += 1
        if not agrees:
            print(f"{source.name} differs: overlap {overlap:.3f}", file=sys.stderr)
        both = np.dstack([~ours, ~ours, ~theirs]).astype(np.uint8) * 255
        pictures.append(np.pad(both[::4, ::4], ((4, 4), (4, 4), (0, 0)), constant_values=200))
    report("gerber", **counts)
    if options.sheet:
        pictures += [np.zeros_like(pictures[0])] * (-len(pictures) % 10)
        rows = [np.hstack(pictures[n : n + 10]) for n in range(0, len(pictures), 10)]
        cv2.imwrite(options.sheet, np.vstack(rows))


if __name__ == "__main__":
    main()
