"""The task anomalies beside anomalib's PatchCore, on products that each have train and test.

Both learn from train's good photos alone, with their defaults. Times are CPU seconds on one core.
With --feedback, the model learns again with five faulty photos of test, and then with up to five
of its false rejects. Both are scored on the rest of test. --sweep is explained in
anomaly_settings.py.
"""

import argparse
import json
import shutil
import statistics
import sys
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from anomaly_settings import Noted, aurocs, noting_distances, report_choices
from common import peer, report
from sklearn.metrics import roc_auc_score

import aoi
from aoi.commands.cli import main as cli

STAGES = "check", "ingest", "tile", "annotate", "split", "select", "synthesize", "train"


def is_good(photo: Path) -> bool:
    return photo.parent.name in ("good", "normal")


def command(*words: str) -> float:
    """Run `aoi` in this process, and return its CPU seconds."""
    start = time.process_time()
    with redirect_stdout(sys.stderr):
        cli.main(words, standalone_mode=False)
    return time.process_time() - start


def train(project: Path, photos: list[Path]) -> float:
    """Make a project that learns `photos`, if it is new. Returns the seconds of `train`."""
    if not (record := project / "seconds").exists():
        shutil.rmtree(project, ignore_errors=True)
        command("init", str(project))
        for photo in photos:
            folder = project / "photos/train" / ("good" if is_good(photo) else "defective")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, folder / f"{photo.parts[-3]}-{photo.parent.name}-{photo.name}")
        with chdir(project):
            command("add", "line", "photos", "--task", "anomalies")
            seconds = [command("stage", name, "line") for name in STAGES]
        record.write_text(str(seconds[-1]))
    return float(record.read_text())


def inspect(project: Path, photos: list[Path], noted: Noted | None = None) -> pd.DataFrame:
    """A row for each photo. One that cannot be judged counts as rejected, with the score 1."""
    model, rows = aoi.load_model(project / "models/line"), {}
    for photo in photos:
        start = time.process_time()
        result = model.inspect(photo)
        score, seconds = 1 if result.score is None else result.score, time.process_time() - start
        maps = noted.last if noted and score < 1 else None
        rows[photo] = not is_good(photo), score, result.verdict != "pass", seconds, maps
    return pd.DataFrame(rows.values(), list(rows), ["bad", "score", "rejected", "seconds", "maps"])


def figures(results: pd.DataFrame) -> dict:
    bad, rejected = results["bad"], results["rejected"]
    return {
        "auroc": roc_auc_score(bad, results["score"]),
        "escapes": int((bad & ~rejected).sum()),
        "faulty": int(bad.sum()),
        "false_rejects": int((~bad & rejected).sum()),
        "good": int((~bad).sum()),
    }


def feedback(project: Path, good: list[Path], before: pd.DataFrame) -> dict[str, dict]:
    """The figures on the photos that were not fed back, before and after each step."""
    shuffled = before.iloc[np.random.default_rng(0).permutation(len(before))]
    faulty = list(shuffled.index[shuffled["bad"]][:5])
    rejects = list(shuffled.index[~shuffled["bad"] & shuffled["rejected"]][:5])
    results = before.drop(faulty + rejects)
    steps = {"before feedback": figures(results)}
    for name, added in ("with faulty photos", faulty), ("and false rejects", faulty + rejects):
        if rejects or len(steps) == 1:
            train(folder := project.with_name(f"{project.name}-{len(added)}"), good + added)
            results = inspect(folder, list(results.index))
        steps[name] = figures(results)
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("products", type=Path, nargs="+")
    parser.add_argument("--peers", help="a Python with anomalib")
    parser.add_argument("--feedback", action="store_true")
    parser.add_argument("--sweep", action="store_true")
    args = parser.parse_args()
    work, rows, swept = args.work.resolve(), [], {}
    work.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    for data in map(Path.resolve, args.products):
        photos = [path for path in sorted(data.glob("*/*/*")) if path.suffix in (".jpg", ".png")]
        good = [path for path in photos if path.parts[-3] == "train" and is_good(path)]
        test = [path for path in photos if path.parts[-3] == "test"]
        if args.sweep:  # which must watch the training
            shutil.rmtree(work / data.name, ignore_errors=True)
        with noting_distances() as noted:
            train_seconds = train(work / data.name, good)
            results = inspect(work / data.name, test, noted)
        if args.sweep:
            swept[data.name] = aurocs(noted.good, results["maps"], results["bad"])
        seconds = statistics.median(results["seconds"])
        found = {"anomalies": figures(results) | {"seconds": seconds, "train": train_seconds}}
        if args.peers:
            job = {"train": good, "test": test, "cache": work / f"{data.name}-patchcore.pt"}
            (work / "job.json").write_text(json.dumps(job, default=str))
            theirs = peer(args.peers, "patchcore", work / "job.json")
            auroc = roc_auc_score(results["bad"], theirs["scores"])
            found["PatchCore"] = {"auroc": auroc, "seconds": theirs["seconds"]}
        if args.feedback:
            found |= feedback(work / data.name, good, results)
        for method, own in found.items():
            report(f"{method} on {data.name}", **own)
            rows.append({"method": method, **own})
    for method, table in pd.DataFrame(rows).groupby("method", sort=False):
        table = table.drop(columns="method").dropna(axis=1)
        means = table.filter(["auroc", "seconds", "train"]).mean().to_dict()
        report(f"{method} on all", **table.sum().astype(int).to_dict() | means)
    if len(swept) > 1:
        report_choices(pd.DataFrame(swept))


if __name__ == "__main__":
    main()
