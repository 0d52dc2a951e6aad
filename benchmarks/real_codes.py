"""Real printed codes, one crop of each: read with no training, and verified after learning.

The folder holds text.csv, with the columns image, text and print. Its even rows, from 0, are the
half on which the reader was tuned.
"""

import argparse
import csv
import re
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
from common import peer, report, sized
from reading import changed

import aoi
from aoi.pipeline.tasks.codes.pattern import stated_text
from aoi.pipeline.tasks.codes.reader.learning import learn_style
from aoi.pipeline.tasks.codes.reader.networks import shipped_networks
from aoi.pipeline.tasks.codes.reader.reading import CodeReader
from aoi.pipeline.tasks.codes.reader.verification import faults_of

HALVES = "tuning", "held out"


def plain(text: str) -> str:
    return re.sub("[^A-Z0-9|]", "", text.upper()).replace("O", "0")


def disturbed(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another frame of the same part: turned, moved, resized, exposed anew, blurred and noisy."""
    size = np.array(grey.shape[::-1])
    move = cv2.getRotationMatrix2D((size / 2).tolist(), rng.uniform(-2, 2), rng.uniform(0.98, 1.02))
    move[:, 2] += rng.uniform(-4, 4, 2)
    moved = cv2.warpAffine(grey, move, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    lit = cv2.GaussianBlur(moved, (0, 0), rng.uniform(0.2, 0.6)) * rng.uniform(0.9, 1.1)
    return (lit + rng.normal(0, 2, grey.shape)).clip(0, 255).astype(np.uint8)


def read(path: Path, text: str) -> dict:
    lines = "|".join(aoi.read_code(path).text)
    return {"read": lines, "exact": plain(lines) == plain(text)}


def verify(path: Path, text: str) -> dict:
    """Learn from six disturbed copies, and judge a seventh. The print model has no part in this."""
    rng, grey = np.random.default_rng(0), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    *frames, frame = (disturbed(grey, rng) for _ in range(7))
    if not (style := learn_style(frames)):
        return {"faults": ["no style"], "passed": False}
    reader, start = CodeReader(shipped_networks(), style), time.process_time()
    reading = reader.read(frame)
    seconds = time.process_time() - start
    faults = faults_of(reading, [stated_text(text)])
    others = [other for other in changed(text) if plain(other) != plain(text)]
    return {
        "read": "|".join(reading.text),
        "faults": faults,
        "passed": not faults,
        "changes": len(others),
        "changes_passed": sum(not faults_of(reading, [stated_text(other)]) for other in others),
        "needs_recogniser": style.needs_recogniser,
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["read", "verify"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--halves", nargs="+", choices=HALVES, default=HALVES)
    parser.add_argument("--peer", metavar="PYTHON", help="a Python with RapidOCR")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with open(args.folder / "text.csv") as file:
        rows = list(csv.DictReader(file))[: sized(None, 2)]
    for half in args.halves:
        own, totals, seconds = (
            rows[HALVES.index(half) :: 2],
            defaultdict(Counter),
            defaultdict(list),
        )
        paths = [args.folder / row["image"] for row in own]
        theirs = args.peer and peer(args.peer, "rapidocr_unscaled", *paths)
        for number, (row, path) in enumerate(zip(own, paths)):
            figures = (read if args.part == "read" else verify)(path, row["text"])
            if theirs:  # it gives words and not lines, so the ends of lines do not count for it
                words = "".join(theirs["texts"][number])
                figures["rapidocr_exact"] = plain(words) == plain(row["text"].replace("|", ""))
            report("code", image=row["image"], **figures)
            totals[row["print"]].update(
                {k: int(v) for k, v in figures.items() if isinstance(v, int)}, codes=1
            )
            seconds[row["print"]] += [figures["seconds"]] if "seconds" in figures else []
        for kind, total in totals.items():
            times = {"median_ms": 1000 * np.median(seconds[kind])} if seconds[kind] else {}
            times |= {"rapidocr_ms": 1000 * theirs["seconds"]} if theirs else {}
            report(args.part, half=half, print=kind, **total, **times)


if __name__ == "__main__":
    main()
