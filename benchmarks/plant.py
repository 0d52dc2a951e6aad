"""Every stage and command on a year of tiny frames, and then on one more day. One core.

The frames are noise and the model is an ink count, so that what is timed is the bookkeeping.
A run that was stopped goes on at the step where it was.
"""

import argparse
import shutil
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
from common import commit, report, run, sized

from aoi.project.code.fingerprints import STAGES

DAYS, SIZE = 365, (64, 40)
SETTINGS = "train.model=ink-count", "tile.roi=0,0,64,40", "synthesize.frames=0"


def write_day(folder: Path, day: int, count: int) -> None:
    rng, own = np.random.default_rng(day), folder / str(date(2025, 1, 1) + timedelta(day))
    own.mkdir(parents=True, exist_ok=True)
    rows = ["image,verdict,shift,origin"]
    for number in range(count):
        pixels = cv2.resize(rng.integers(0, 256, (16, 24), "u1"), SIZE)
        cv2.imwrite(own / f"{number:05}.bmp", pixels)
        verdict = "good" if number % 10 else "defective"
        rows.append(f"{number:05}.bmp,{verdict},{'ABC'[number % 3]},simulated")
    (own / "manifest.csv").write_text("\n".join(rows) + "\n")


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure(work: Path, frames: int) -> None:
    project, per_day = work / "project", round(frames / DAYS)

    def is_due(step: str) -> bool:
        return not (work / "done" / step).exists()

    def timed(step: str, *command: object) -> None:
        if not is_due(step):
            return
        statuses = (0, 1) if step in ("audit", "inspect", "status") else (0,)
        done = run(*command, cwd=project, watch=True, one_core=True, ok=statuses)
        figures = {"cpu_seconds": done.cpu_seconds, "mb": done.peak_mb, "dvc_mb": done.dvc_mb}
        if command[0] == "dvc":
            figures["dvc_cpu_seconds"] = done.own_cpu_seconds
        report(f"{DAYS * per_day} frames: {step}", **{k: round(v, 1) for k, v in figures.items()})
        (work / "done" / step).touch()

    if is_due("add"):
        shutil.rmtree(project, ignore_errors=True)
        for day in range(DAYS + 1):
            write_day(work / ("year" if day < DAYS else "day"), day, per_day)
        run("aoi", "init", project)
        (work / "done").mkdir(exist_ok=True)
    options = "--task=codes", *(f"--set={setting}" for setting in SETTINGS)
    timed("add", "aoi", "add", "line", work / "year", *options)
    shutil.rmtree(work / "year", ignore_errors=True)
    timed("check", "aoi", "stage", "check")
    for stage in STAGES:
        timed(stage, "aoi", "stage", stage, "line")
    timed("dvc commit", "dvc", "commit", "--force", "dvc.yaml")
    commit(project, "year")
    timed("stats", "aoi", "stats", "--where=shift = A and score > 0.1")
    timed("audit", "aoi", "audit", "line")
    one_day = "--format=coco", "--where=date = 2025-12-31", "--out", work / "exported"
    timed("export", "aoi", "export", "line", *one_day)
    timed("status", "aoi", "status")
    timed(
        "inspect", "aoi", "inspect", "models/line", *sorted(work.glob("day/*/*.bmp"))[:1], "--json"
    )

    timed("a day's add", "aoi", "add", "line", work / "day")
    timed("a day's repro before training", "dvc", "repro", "select@line")
    timed("a day's predict", "aoi", "stage", "predict", "line")
    write_day(project / "data/raw/line", DAYS + 1, per_day)
    timed("a day's dvc add", "dvc", "add", "data/raw/line")
    sizes = {f"{kind}_mb": megabytes(project / "data" / kind) for kind in ("raw", "derived")}
    report(f"{DAYS * per_day} frames: on disk", **sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder to work in")
    parser.add_argument("--frames", type=int, nargs="+", default=sized([10_000, 100_000], [1000]))
    args = parser.parse_args()
    for frames in args.frames:
        measure(args.folder.absolute() / str(frames), frames)


if __name__ == "__main__":
    main()
