"""Barcodes: decoding real photos, and checking a simulated line that prints a Data Matrix.

photos SYMBOLS [PLAIN...]  SYMBOLS has images with their contents in a .txt or .bin file of the same
                           name, as ZXing's test samples do. Those in PLAIN show no barcode.
line WORK                  trains on 24 good frames of one day, and judges frames of later days
"""

import argparse
import re
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import zxingcpp
from common import SHORT_TRAINING, report, run, sized

import aoi
from aoi.pipeline.tasks.codes.barcodes import read_barcodes
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.codes.simulation.data_matrix import SYMBOL_FAULTS, with_data_matrix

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


def photos(symbols: Path, plain: list[Path]) -> None:
    report("barcodes", folder=symbols.name, **score(symbols))
    for folder in plain:
        images = images_in(folder)
        false = [path.name for path, grey in images.items() if read_barcodes(grey)]
        report("no barcodes", folder=folder.name, images=len(images), false=false)


def line(work: Path) -> None:
    """A faulty symbol counts as caught only if the reason names it, since its print is sound."""
    if not (work / "project/models/line").exists():
        (work / "frames/good").mkdir(parents=True)
        for number, frame in enumerate(BottleLine(1, 24, defective=0).frames()):
            cv2.imwrite(str(work / f"frames/good/{number}.png"), with_data_matrix(frame))
        run("aoi", "init", project := work / "project")
        settings = (f"--set={setting}" for setting in SHORT_TRAINING)
        run("aoi", "add", "line", work / "frames", "--task=codes", *settings, cwd=project)
        run("dvc", "repro", "train@line", cwd=project)
    model = aoi.load_model(work / "project/models/line")
    frames = list(BottleLine(sized(40, 1), 10, defective=0, first_day=500).frames())
    for fault in None, *SYMBOL_FAULTS:
        images = [with_data_matrix(frame, fault) for frame in frames[:: 2 if fault else 1]]
        start, results = time.process_time(), list(map(model.inspect, images))
        ms = 1000 * (time.process_time() - start) / len(images)
        reasons = [result.reason for result in results if result.reason]
        report(
            "line with a barcode",
            fault=fault,
            passed=sum(result.verdict == "pass" for result in results),
            of=len(results),
            failed_by_symbol=sum("Data Matrix" in reason for reason in reasons),
            reasons=Counter(re.sub(r"\d", "", reason) for reason in reasons).most_common(4),
            ms=round(ms, 1),
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["photos", "line"])
    parser.add_argument("folders", nargs="+", type=lambda path: Path(path).absolute())
    args = parser.parse_args()
    cv2.setNumThreads(1)
    if args.what == "photos":
        photos(args.folders[0], args.folders[1:])
    else:
        line(args.folders[0])


if __name__ == "__main__":
    main()
