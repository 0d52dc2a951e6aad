"""Every stage and command on a year of tiny frames, and then on one more day.

The frames are noise, so that what is timed is the bookkeeping. Nothing is trained: the model is an
ink count, whose model.json lists every train and val frame as a trained one does.
"""

import argparse
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
from common import commit, report, run

from aoi.pipeline import files, tables
from aoi.pipeline.model_manifest import MANIFEST_FILE, ModelManifest
from aoi.project.dataset import Dataset

DAYS = 365
EARLY_STAGES = "check", "ingest", "tile", "annotate", "split", "select"


def write_day(folder: Path, day: int, count: int) -> None:
    rng, own = np.random.default_rng(day), folder / str(date(2025, 1, 1) + timedelta(day))
    own.mkdir(parents=True)
    rows = ["image,verdict,shift,origin"]
    for number in range(count):
        pixels = cv2.resize(rng.integers(0, 256, (16, 24), "u1"), (96, 64))
        cv2.imwrite(own / f"{number:05}.jpg", pixels)
        verdict = "good" if number % 10 else "defective"
        rows.append(f"{number:05}.jpg,{verdict},{'ABC'[number % 3]},simulated")
    (own / "manifest.csv").write_text("\n".join(rows) + "\n")


def write_model(dataset: Dataset) -> None:
    lettering = {"light": False, "shrink": 1, "size": [48, 24]}
    manifest = ModelManifest(
        task="codes",
        model="ink-count",
        classes=dataset.params.annotate.classes,
        tile=dataset.params.tile,
        threshold=0.5,
        settings={"lettering": lettering, "usual": 300, "spread": 200},
        learnt=sorted(dataset.read(tables.TRAINSET)["hash"]),
    )
    files.write_json(dataset.model / MANIFEST_FILE, manifest.model_dump(mode="json"))


def measure(work: Path, frames: int) -> None:
    project, per_day, figures = work / "project", frames // DAYS, {}
    for day in range(DAYS + 1):
        write_day(work / ("year" if day < DAYS else "day"), day, per_day)
    run("aoi", "init", project)

    def timed(name: str, *command: object) -> None:
        done = run(
            *command, cwd=project, watch=True, one_core=True, ok=(0, 1) if name == "audit" else (0,)
        )
        figures[name] = [round(done.cpu_seconds, 1), round(done.private_mb)]

    def stages(*names: str) -> None:
        for stage in names:
            timed(stage, "aoi", "stage", stage, "line")

    settings = "train.model=ink-count", "tile.roi=0,0,96,64", "synthesize.frames=0"
    timed(
        "add",
        "aoi",
        "add",
        "line",
        work / "year",
        "--task=codes",
        *(f"--set={s}" for s in settings),
    )
    run("aoi", "stage", "check", cwd=project)
    stages(*EARLY_STAGES)
    run("dvc", "commit", "--force", "--with-deps", "select@line", cwd=project)
    write_model(Dataset.named("line", project))
    stages("predict", "evaluate")
    timed("stats", "aoi", "stats", "--where=shift = A and score > 0.1")
    timed("audit", "aoi", "audit", "line")
    timed(
        "export",
        "aoi",
        "export",
        "line",
        "--format=coco",
        "--where=date = 2025-12-31",
        "--out",
        work / "out",
    )
    commit(project, "year")
    report(f"{DAYS * per_day} frames", cpu_seconds_and_private_mb=figures)

    figures.clear()
    timed("add", "aoi", "add", "line", work / "day")
    timed("dvc repro before training", "dvc", "repro", "select@line")
    stages("predict")
    write_day(project / "data/raw/line", DAYS + 1, per_day)
    timed("dvc add", "dvc", "add", "data/raw/line")
    report(f"{per_day} frames more", cpu_seconds_and_private_mb=figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("--frames", type=int, nargs="+", default=[10_000, 100_000])
    args = parser.parse_args()
    for frames in args.frames:
        measure(args.folder.absolute() / str(frames), frames)


if __name__ == "__main__":
    main()
