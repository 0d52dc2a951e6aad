"""Time until a dataset is ready in FiftyOne, against `add_samples` and `evaluate_detections`.

PROJECT has been reproduced. It refuses a dataset that has been reviewed there.
"""

import argparse
import atexit
import shutil
import sys
import time
from pathlib import Path

from common import report

from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.project.actions.review_session import review_session
from aoi.project.actions.review_tables import ReviewOptions
from aoi.project.dataset import Dataset


def plain(dataset: Dataset) -> float:
    """Scan and template as a group, with labels and calls. It draws no difference picture."""
    import fiftyone as fo

    start = time.perf_counter()
    predictions = dataset.read(tables.PREDICTIONS)
    calls = tables.by_image(
        predictions[predictions["score"] >= read_model_manifest(dataset.model).threshold], dict
    )
    labels, samples = tables.by_image(dataset.read(tables.BOXES), dict), []
    for image in tables.records(dataset.read(tables.IMAGES), dict):
        w, h, group = image["width"], image["height"], fo.Group()
        scan, template = (
            fo.Sample(str(dataset.raw / image[side]), pair=group.element(side))
            for side in ("image", "template")
        )
        for field, rows in (("ground_truth", labels), ("predictions", calls)):
            scan[field] = fo.Detections(
                detections=[
                    fo.Detection(
                        label=r["label"],
                        confidence=r.get("score"),
                        bounding_box=[
                            r["x1"] / w,
                            r["y1"] / h,
                            (r["x2"] - r["x1"]) / w,
                            (r["y2"] - r["y1"]) / h,
                        ],
                    )
                    for r in rows[image["image"]]
                ]
            )
        samples += [scan, template]
    peer = fo.Dataset()
    peer.add_samples(samples, progress=False)
    scans = peer.select_group_slices("image")
    scans.evaluate_detections(
        "predictions", "ground_truth", eval_key="eval", iou=0.33, progress=False
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("name")
    args = parser.parse_args()
    dataset = Dataset.named(args.name, args.project)
    if (dataset.local / "review").exists():
        sys.exit(f"{dataset.local / 'review'} exists, and may hold edits")
    atexit.register(shutil.rmtree, dataset.local / "review")  # after the server has stopped
    with review_session(dataset, may_join=False) as session:
        times = []
        for _ in range(2):
            start = time.perf_counter()
            session.pull()
            loaded = session.load(ReviewOptions())
            times.append(time.perf_counter() - start)
        theirs = plain(dataset)
    report(
        "review",
        seconds=times[0],
        plain=theirs,
        ratio=theirs / times[0],
        reopen=times[1],
        reloaded=loaded,
    )


if __name__ == "__main__":
    main()
