"""A trained model's speed against YOLO26n, on DeepPCB's test pairs and on 16k scans. One core.

MAKER is as in scans.py, and also takes --list, --defective and --whole-tiles.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import peer, report, run, sized
from scipy.spatial import KDTree

import aoi
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.schema.deeppcb import CLASSES as DEFECT_CLASSES
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.pipeline.tiles.windows import PreparedImage, View

SEAM = 16  # px
SCANS = {"defective": [], "clean": ["--defective", 0], "whole-tiles": ["--whole-tiles"]}


def as_yolo_input(grey: np.ndarray) -> np.ndarray:
    return np.repeat((grey * np.float32(1 / 255))[None, None], 3, axis=1)


def pairs(pcbdata: Path, model: Path, yolo) -> None:
    """Both in turn on each pair, so that a busy moment slows both."""
    inspector, whole, ours, theirs = load_inspector(model), np.array([0, 0, 640, 640]), [], []
    for line in (pcbdata / "test.txt").read_text().splitlines()[: sized(None, 20)]:
        stem = pcbdata / line.split()[0].removesuffix(".jpg")
        pair = [
            np.uint8(255) * (cv2.imread(f"{stem}_{kind}.jpg", 0) > 127) for kind in ("test", "temp")
        ]
        image, start = as_yolo_input(pair[0]), time.perf_counter()
        inspector.judge(PreparedImage([View(whole, pair)], Warp.rigid((640, 640)), (640, 640)))
        ours.append(time.perf_counter() - start)
        if len(ours) % 10 == 0:
            start = time.perf_counter()
            yolo(images=image)
            theirs.append(time.perf_counter() - start)
    ms, peer_ms = 1000 * np.mean(ours), 1000 * np.median(theirs)
    report(
        "pair", mean_ms=ms, median_ms=1000 * np.median(ours), yolo_ms=peer_ms, ratio=peer_ms / ms
    )


def pyramid(grey: np.ndarray) -> dict[int, np.ndarray]:
    return {
        factor: cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        for factor in (64, 32, 16)
    }


def usual_way(folder: Path, yolo) -> tuple[float, float]:
    """Decode, one ECC transform from a pyramid, warp, and YOLO26n on tiles at 20% overlap.

    Returns the seconds for a first board, and for a later one, whose template is ready.
    """
    first = time.perf_counter()
    golden_levels = pyramid(golden := cv2.imread(str(folder / "golden.tif"), 0))
    later, affine = time.perf_counter(), np.eye(2, 3, dtype=np.float32)
    for factor, small in pyramid(scan := cv2.imread(str(folder / "scan.tif"), 0)).items():
        affine[:, 2] /= factor
        cv2.findTransformECC(golden_levels[factor], small, affine, cv2.MOTION_AFFINE, (3, 30, 1e-4))
        affine[:, 2] *= factor
    warped = cv2.warpAffine(
        scan, affine, golden.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    for x1, y1, x2, y2 in tile_grid(golden.shape[::-1], 640, 128):
        yolo(images=as_yolo_input(warped[y1:y2, x1:x2]))
    end = time.perf_counter()
    return end - first, end - later


def later_board(folder: Path, model: Path) -> float:
    """The seconds for a scan whose template has been used before, as on a line."""
    loaded, files = aoi.load_model(model), (folder / "scan.tif", folder / "golden.tif")
    loaded.inspect(*files)
    start = time.perf_counter()
    loaded.inspect(*files)
    return time.perf_counter() - start


def whole_scan(folder: Path, model: Path) -> dict:
    command = (
        "aoi",
        "inspect",
        model,
        folder / "scan.tif",
        "--template",
        folder / "golden.tif",
        "--json",
    )
    done, watched = (run(*command, ok=(0, 1), watch=watch) for watch in (False, True))
    rows = [
        [call["label"], call["score"], *call["box"]]
        for call in json.loads(done.output)["detections"]
    ]
    calls = pd.DataFrame(rows, columns=["label", "score", *XYXY]).assign(image="scan")
    rows = [
        [int(field) for field in line.split()]
        for line in (folder / "scan.txt").read_text().splitlines()
    ]
    truth = pd.DataFrame(
        [[*row[:4], DEFECT_CLASSES[row[4] - 1]] for row in rows], columns=[*XYXY, "label"]
    )
    figures = {"seconds": min(done.seconds, watched.seconds), "peak_mb": watched.peak_mb}
    # The mosaic's tiles were cut from boards that lay differently, so they differ at their seams.
    points = pd.read_csv(folder / "truth.csv").to_numpy()
    centres = geometry.centres(calls[XYXY].to_numpy(float))
    nearest = points[KDTree(points[:, 2:]).query(centres)[1]]
    to_seam = np.abs((centres + nearest[:, :2] - nearest[:, 2:] + 320) % 640 - 320).min(1)
    is_false = geometry.iou(calls[XYXY].to_numpy(float)[:, None], truth[XYXY].to_numpy(float))
    is_false = is_false.max(1, initial=0) <= DEFECTS.scoring.match.iou
    figures["false_calls_at_seams"] = int(np.sum(is_false & (to_seam < SEAM)))
    for kind, change in (("by_class", {}), ("any_class", {"label": "defect"})):
        tables = calls.assign(**change), truth.assign(image="scan", **change)
        summary = Scorer(["scan"], *tables, read_model_manifest(model).threshold, DEFECTS).summary()
        figures[kind] = {
            key: summary[key]
            for key in ("defects", "escapes", "false_calls", "recall", "precision", "f_score")
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcbdata", type=Path)
    parser.add_argument("maker", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has Ultralytics")
    args = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        peer(args.peers, "yolo", work / "yolo.onnx")
        yolo = open_session((work / "yolo.onnx").read_bytes())
        pairs(args.pcbdata, args.model, yolo)
        theirs = None
        for seed, (name, options) in enumerate(SCANS.items(), 11):
            run(
                sys.executable,
                args.maker,
                args.pcbdata,
                work,
                "--list",
                "test.txt",
                "--seed",
                seed,
                *options,
                *sized([], ["--tiles", 4]),
            )
            theirs = theirs or usual_way(work, yolo)  # its cost does not depend on the content
            figures = whole_scan(work, args.model)
            ours = figures.pop("seconds"), later_board(work, args.model)
            for board, seconds, peer_seconds in zip(("first", "later"), ours, theirs):
                figures[f"{board}_board"] = {"seconds": seconds, "ratio": peer_seconds / seconds}
            report(f"16k-{name}", **figures)


if __name__ == "__main__":
    main()
