"""Trains on colour photos of bare boards, and times inspection against YOLO26n over tiles.

PHOTOS is a raw folder whose manifest gives each photo's template and split. A PROJECT that exists
already is not trained again.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import peer, report, reproduce, run

import aoi
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.inference.runner import open_session


def yolo_over_tiles(photo: Path, yolo) -> None:
    """Decode, and run the network alone on tiles at 20% overlap."""
    pixels = cv2.imread(str(photo))
    for x1, y1, x2, y2 in tile_grid(pixels.shape[1::-1], 640, 128):
        yolo(images=cv2.dnn.blobFromImage(pixels[y1:y2, x1:x2], 1 / 255))


def speed(photos: Path, model: aoi.Model, yolo) -> None:
    """Both in turn on every fourth test photo, on one core, once the template has been read."""
    rows = pd.read_csv(photos / "manifest.csv").query("split == 'test'")[::4]
    ours, theirs = [], []
    for image, template in rows[["image", "template"]].to_numpy():
        start = time.perf_counter()
        model.inspect(photos / image, photos / template)
        middle = time.perf_counter()
        yolo_over_tiles(photos / image, yolo)
        ours.append(middle - start), theirs.append(time.perf_counter() - middle)
    ms, peer_ms = 1000 * np.mean(ours[1:]), 1000 * np.mean(theirs[1:])
    report("photo", first_ms=1000 * ours[0], ms=ms, yolo_ms=peer_ms, ratio=peer_ms / ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has Ultralytics")
    args = parser.parse_args()
    if not args.project.exists():
        run("aoi", "init", args.project)
        run("aoi", "add", "photos", args.photos.resolve(), "--task", "defects", cwd=args.project)
        seconds = reproduce(args.project, "photos", ["train.model=difference"])
        metrics = json.loads((args.project / "reports/photos/metrics.json").read_text())
        report("photos", **seconds, **metrics)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        peer(args.peers, "yolo", graph := Path(folder) / "yolo.onnx")
        yolo = open_session(graph.read_bytes())
    speed(args.photos, aoi.load_model(args.project / "models/photos"), yolo)


if __name__ == "__main__":
    main()
