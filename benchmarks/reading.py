"""Reading and verifying codes: misprints on simulated lines, real frames, and RapidOCR beside us.

misprints MODEL     the model of a simulated line from codes.py, on each misprint
spoilt [INKJET]     the reader alone on painted faults: on the simulated line, or the real frames
real INKJET WORK    trains on all but one of the real cans or caps, and judges that one
peer INKJET PYTHON  misread lines and speed of both, on the real bottles and cans
"""

import argparse
import csv
import os
import shutil
import string
import sys
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from common import SHORT_TRAINING, peer, report, run, sized

sys.path.append(str(Path(__file__).resolve().parents[1]))

import aoi
from aoi.commands.cli import main as command
from aoi.pipeline.tasks.codes.pattern import stated_text
from aoi.pipeline.tasks.codes.reader.learning import learn_style
from aoi.pipeline.tasks.codes.reader.networks import shipped_networks
from aoi.pipeline.tasks.codes.reader.reading import CodeReader
from aoi.pipeline.tasks.codes.reader.verification import faults_of
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.codes.simulation.misprints import MISPRINTS, WRONG_CHARACTER
from tests.codes.spoiling import SPOILERS, half_wiped

STAGES = "ingest", "tile", "annotate", "split", "select", "synthesize", "train"
FIRST_DAY = 500  # far from the days on which anything was chosen


def misprints(model: Path, bottle: int) -> None:
    """Only a wrong character is given its expected text. The others must fail with no setting."""
    judge = aoi.load_model(model)
    for number, fault in enumerate(MISPRINTS):
        is_wrong = fault == WRONG_CHARACTER
        line = BottleLine(
            sized(10, 1), 100 if is_wrong else 20, 1, bottle, FIRST_DAY, number, misprints=(fault,)
        )
        results = [
            judge.inspect(f.pixels, expect=f.text if is_wrong else None) for f in line.frames()
        ]
        tally(fault, results)
    good = list(BottleLine(sized(20, 1), 100, 0, bottle, FIRST_DAY, seed=99).frames())
    tally("good", [judge.inspect(frame.pixels) for frame in good])
    tally("good, with its text expected", [judge.inspect(f.pixels, expect=f.text) for f in good])
    x, _, width, _ = judge.region
    outside, resized = [], []
    for number, frame in enumerate(good[::10]):
        left, _, right, _ = frame.code
        shift = (
            x - left - (right - left) / 4 if number % 2 else x + width - right + (right - left) / 4
        )
        outside.append(judge.inspect(np.roll(frame.pixels, round(shift), 1)))
        resized.append(judge.inspect(cv2.resize(frame.pixels, None, fx=1.1, fy=1.1)))
    tally("a quarter outside the region", outside)
    tally("a frame of another size", resized)


def spoilt(inkjet: Path | None, first_day: int) -> None:
    """With no expected text and no print model. Real frames are judged by the others' style."""
    cases = []
    if inkjet:
        for group in "cans", "caps":
            frames = [cv2.imread(str(path), 0) for path in known_texts(inkjet, group)]
            for half in 0, 1:
                reader = CodeReader(shipped_networks(), learn_style(frames[half::2]))
                cases += [(reader, frame) for frame in frames[1 - half :: 2]]
    else:
        style = learn_style([frame.pixels for frame in BottleLine(4, 15, 0).frames()])
        reader = CodeReader(shipped_networks(), style)
        days = BottleLine(sized(20, 1), sized(100, 10), 0, first_day=first_day, seed=99)
        cases, rejects = [], Counter()
        for frame in days.frames():
            reading = reader.read(frame.pixels)
            rejects["rejects"] += not reading.is_good
            rejects["rejects_with_text"] += bool(faults_of(reading, [stated_text(frame.text)]))
            cases.append((reader, frame.pixels))
        report("good", of=len(cases), **rejects)
        cases = cases[::10]
    read = [(reader, frame, reader.read(frame)) for reader, frame in cases]
    good, rng = [each for each in read if each[2].is_good], np.random.default_rng(first_day)
    report("unspoilt", passed=len(good), of=len(read))
    for spoil in SPOILERS:
        passed = misread = 0
        for reader, frame, before in islice(cycle(good), count := sized(200, 5)):
            after = reader.read(spoil(frame, before, rng))
            passed += after.is_good
            misread += after.is_good and spoil is half_wiped and after.text != before.text
        report("spoilt", fault=spoil.__name__, passed=passed, as_another=misread, of=count)


def tally(name: str, results: list[aoi.Result]) -> None:
    words = Counter(
        r.reason.split(";")[0].translate(str.maketrans("", "", string.digits))
        for r in results
        if r.reason
    )
    passed = sum(result.verdict == "pass" for result in results)
    report(
        "misprint",
        fault=name,
        passed=passed,
        of=len(results),
        failed_by_reading=sum(result.score == 1 for result in results),
        reasons=words.most_common(2),
    )


def known_texts(inkjet: Path, group: str) -> dict[Path, str]:
    with open(inkjet / "text.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["image"].startswith(f"{group}/")]
    return {inkjet / row["image"]: row["text"] for row in rows}


def changed(text: str) -> list[str]:
    """Every text with one digit or letter replaced by another digit or capital."""
    return [
        text[:place] + other + text[place + 1 :]
        for place, character in enumerate(text)
        if character.isalnum()
        for other in (string.digits + string.ascii_uppercase).replace(character, "")
    ]


def real(
    inkjet: Path, work: Path, groups: list[str], folds: list[int], settings: list[str]
) -> None:
    """The whole pipeline for each of `folds`, and the reader alone for every frame left out."""
    for group in groups:
        texts = known_texts(inkjet, group)
        for number, (path, text) in enumerate(texts.items()):
            others = [other for other in texts if other != path]
            style = learn_style([cv2.imread(str(other), 0) for other in others])
            reading = style and CodeReader(shipped_networks(), style).read(cv2.imread(str(path), 0))
            figures = {"frame": f"{group}/{path.name}", "read": reading and reading.text}
            if reading:
                wrong = [faults_of(reading, [stated_text(other)]) for other in changed(text)]
                figures["faults"] = faults_of(reading, [stated_text(text)])
                figures |= {"changes": len(wrong), "changes_passed": wrong.count([])}
            if number in folds:
                result = trained_on(others, work / f"{group}-{number}", settings).inspect(
                    path, expect=text
                )
                figures |= {
                    "verdict": result.verdict,
                    "score": result.score,
                    "reason": result.reason,
                }
            report("left-out", **figures)


def trained_on(paths: list[Path], project: Path, settings: list[str]) -> aoi.Model:
    run("aoi", "init", project)
    (project / "frames/good").mkdir(parents=True)
    for path in paths:
        shutil.copyfile(path, project / "frames/good" / path.name)
    os.chdir(project)
    options = [f"--set={setting}" for setting in (*SHORT_TRAINING, *settings)]
    command(["add", "line", "frames", "--task=codes", *options], standalone_mode=False)
    for stage in STAGES:
        command(["stage", stage, "line"], standalone_mode=False)
    return aoi.load_model("models/line")


def against_peer(inkjet: Path, python: str, model: Path) -> None:
    """`model` has learnt the cans, and is timed on them. Marks and spaces do not count."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    for group in "bottles", "cans":
        texts = known_texts(inkjet, group)
        frames = [cv2.imread(str(path), 0) for path in texts]
        reader = CodeReader(shipped_networks(), learn_style(frames))
        theirs = peer(python, "rapidocr", *texts)
        report(
            "misread-lines",
            frames=group,
            lines=2 * len(texts),
            ours=misread(texts.values(), [reader.read(frame).text for frame in frames]),
            rapidocr=misread(texts.values(), theirs["texts"]),
        )
    judge, start = aoi.load_model(model), time.process_time()
    results = [judge.inspect(path, expect=text).to_dict() for path, text in [*texts.items()] * 200]
    seconds = (time.process_time() - start) / len(results)
    report(
        "file-to-verdict",
        frames_per_second=1 / seconds,
        rapidocr_ms=1000 * theirs["seconds"],
        ratio=theirs["seconds"] / seconds,
    )


def misread(texts, readings) -> int:
    def plain(lines):
        return ["".join(filter(str.isalnum, line)) for line in lines]

    pairs = zip(texts, readings)
    return sum(line not in plain(read) for text, read in pairs for line in plain(text.split("|")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    simulated, own, other = (parts.add_parser(name) for name in ("misprints", "real", "peer"))
    painted = parts.add_parser("spoilt")
    painted.add_argument("inkjet", type=Path, nargs="?")
    painted.add_argument("--first-day", type=int, default=FIRST_DAY)
    simulated.add_argument("model", type=Path)
    simulated.add_argument("--bottle", type=int, default=0)
    for each in own, other:
        each.add_argument("inkjet", type=Path)
    own.add_argument("work", type=Path, help="a new folder")
    own.add_argument("--groups", nargs="+", default=sized(["cans", "caps"], ["cans"]))
    own.add_argument("--folds", nargs="*", type=int, default=range(sized(6, 1)))
    own.add_argument("--set", action="append", default=[])
    other.add_argument("python", help="a Python with RapidOCR")
    other.add_argument("model", type=Path, help="of the cans, from `real`")
    args = parser.parse_args()
    if args.part == "misprints":
        misprints(args.model, args.bottle)
    elif args.part == "spoilt":
        spoilt(args.inkjet, args.first_day)
    elif args.part == "real":
        real(args.inkjet.resolve(), args.work.resolve(), args.groups, args.folds, args.set)
    else:
        against_peer(args.inkjet, args.python, args.model)


if __name__ == "__main__":
    main()
