"""Planted copies that are found, images that are flagged falsely, and the time of the search.

DATA holds deeppcb, fics-pcb, inkjet, transistors and assembled-boards. Without it, only simulated
lines are measured.
"""

import argparse
import csv
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import combinations, cycle
from pathlib import Path

import cv2
import numpy as np
from common import report, sized

sys.path.append(str(Path(__file__).resolve().parents[1]))

from aoi.pipeline.tasks.codes import TASK as CODES
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from tests.lookalikes import ALIKE_LINES, EDITS, alike_frames, likeness_of, on_backdrop, sets_of

PLANTED = 30
REAL = {
    "deeppcb": "deeppcb/**/*_test.jpg",
    "transistors": "transistors/**/*.jpg",
    "inkjet": "inkjet/*/*.[bj][mp][pg]",
    "assembled-boards": "assembled-boards/**/*.jpg",
}


@contextmanager
def raw_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        (raw := Path(scratch) / "raw").mkdir()
        yield raw


def judge(name: str, raw: Path, designs: bool = False) -> None:
    """Search `raw`, in which the names of images that belong together start alike, up to `_`."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        images, likeness = likeness_of(raw, COMPONENTS if designs else CODES, raw.parent / "memory")
        seconds.append(round(time.perf_counter() - start, 1))
    names = images.drop_duplicates("hash")["image"]
    true = pairs_in(same for _, same in names.groupby(names.str.partition("_")[0]))
    keys = likeness.designs if designs else likeness.copies
    found = pairs_in(sets_of(images.drop_duplicates("hash"), keys))
    counts = {"pairs": len(true), "found": len(found & true), "false": len(found - true)}
    report(name, images=len(images), **counts, first_s=seconds[0], again_s=seconds[1])


def pairs_in(sets: Iterable[Iterable[str]]) -> set[tuple[str, str]]:
    return {pair for names in sets for pair in combinations(sorted(names), 2)}


def copies(name: str, frames: Iterable[np.ndarray], suffix: str, planted: int = PLANTED) -> None:
    """Write `frames`, and for the first ones a copy by each kind of edit in turn."""
    with raw_folder() as raw:
        for number, (frame, edit) in enumerate(zip(frames, cycle(EDITS.values()))):
            cv2.imwrite(path := f"{raw}/{number}_original.{suffix}", frame)
            if number < planted:
                pixels = 1 + (number + number // len(EDITS)) % 5
                copy = edit(cv2.imread(path, cv2.IMREAD_UNCHANGED), pixels)
                cv2.imwrite(f"{raw}/{number}_copy.{suffix}", copy)
        judge(f"copies: {name}, {suffix}", raw)


def bottles(count: int) -> Iterator[np.ndarray]:
    return (frame.pixels for frame in BottleLine(days=10, frames_per_day=count // 10).frames())


def designs(data: Path | None) -> None:
    with raw_folder() as raw:
        AssemblyLine(designs=sized(30, 3), photos_per_design=3).write(raw)
        judge("designs: simulated", raw / "photos", designs=True)
        with raw_folder() as posed:
            rng = np.random.default_rng(0)
            for path in sorted((raw / "photos").iterdir()):
                cv2.imwrite(str(posed / path.name), on_backdrop(cv2.imread(str(path), 0), rng))
            judge("designs: simulated, turned on one bold backdrop", posed, designs=True)
    if data:
        with raw_folder() as raw, open(data / "fics-pcb/manifest.csv") as manifest:
            for row in list(csv.DictReader(manifest))[: sized(None, 4)]:
                (raw / f"{row['group']}_{row['image']}").symlink_to(
                    data / "fics-pcb" / row["image"]
                )
            judge("designs: fics-pcb", raw, designs=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument(
        "--frames", type=int, default=sized(10_000, 100), help="of the line that is timed"
    )
    args = parser.parse_args()
    data = args.data and args.data.resolve()
    copies("bottles", bottles(args.frames), "jpg")
    copies("bottles", bottles(sized(500, 30)), "bmp")
    for name, pattern in REAL.items() if data else ():
        paths = sorted(data.glob(pattern))[: sized(None, 4)]
        copies(name, (cv2.imread(str(path)) for path in paths), "jpg")
    designs(data)
    for name, settings in list(ALIKE_LINES.items())[: sized(None, 1)]:
        copies(name, alike_frames(sized(300, 20), **settings), "png", planted=0)
        copies(name, alike_frames(40, **settings), "png", planted=len(EDITS))


if __name__ == "__main__":
    main()
