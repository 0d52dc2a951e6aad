"""The task anomalies beside anomalib's PatchCore, on a folder with train and test.

Both learn from train's good photos alone. Times are CPU seconds on one core. PatchCore's banks are
kept in WORK, since choosing them takes minutes.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import cv2
from common import peer, report, run, sized
from sklearn.metrics import roc_auc_score

import aoi


def train(data: Path, project: Path) -> float:
    """Make the project if it is new. Returns the seconds of the stage `train`."""
    if not project.exists():
        unused = ["--set=ingest.exclude=train/anomaly"] if (data / "train/anomaly").exists() else []
        run("aoi", "init", project)
        run("aoi", "add", "line", data, "--task", "anomalies", *unused, cwd=project)
    run("dvc", "repro", "synthesize@line", cwd=project)
    return run("aoi", "stage", "train", "line", cwd=project, one_core=True).cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peers", help="a Python with anomalib")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=sized([256, 512], [64]), help="PatchCore's"
    )
    parser.add_argument("--backbone", default="resnet18", help="PatchCore's")
    parser.add_argument(
        "--most", type=int, default=sized(1000, 50), help="features in PatchCore's bank"
    )
    args = parser.parse_args()
    data, work = args.data.resolve(), args.work.resolve()
    photos = [path for path in sorted(data.glob("*/*/*")) if path.suffix in (".jpg", ".png")]
    is_good = {str(path): path.parent.name in ("good", "normal") for path in photos}
    good = [str(path) for path in photos if path.parts[-3] == "train" and is_good[str(path)]]
    test = [str(path) for path in photos if path.parts[-3] == "test"]
    is_bad = [not is_good[path] for path in test]

    train_seconds = train(data, work / "project")
    cv2.setNumThreads(1)
    model, results, times = aoi.load_model(work / "project/models/line"), [], []
    for path in test:
        start = time.process_time()
        results.append(model.inspect(path))
        times.append(time.process_time() - start)
    wrong = [bad for bad, result in zip(is_bad, results) if bad == (result.verdict == "pass")]
    seconds = statistics.median(times)
    report(
        f"anomalies on {data.name}",
        auroc=roc_auc_score(is_bad, [result.score for result in results]),
        escapes=f"{wrong.count(True)} of {is_bad.count(True)}",
        false_rejects=f"{wrong.count(False)} of {is_bad.count(False)}",
        seconds=seconds,
        train_seconds=train_seconds,
    )
    for size in args.sizes if args.peers else ():
        job = {"train": good, "test": test, "size": size, "backbone": args.backbone}
        job |= {"most": args.most, "cache": f"{work}/{args.backbone}-{size}-{args.most}.pt"}
        (work / "job.json").write_text(json.dumps(job))
        theirs = peer(args.peers, "patchcore", work / "job.json")
        report(
            f"PatchCore with {args.backbone} at {size} px",
            auroc=roc_auc_score(is_bad, theirs.pop("scores")),
            **theirs,
            times_ours=theirs["seconds_at_default"] / seconds,
        )


if __name__ == "__main__":
    main()
