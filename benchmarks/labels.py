"""Parsing label files with every check on: against Datumaro, and at a million boxes. One core."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import peer, report, run, sized

from aoi.pipeline.annotations.formats import EXPORT_FORMATS
from aoi.pipeline.annotations.label_tables import annotate
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.annotations.reading import read_labels
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.deeppcb import CLASSES as DEFECT_CLASSES
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.pipeline.tasks.defects.params import DefectClasses, DefectParams
from aoi.project import params_file

DATUMARO_NAMES = {"voc": "voc_detection", "yolo": "yolo"}


def make(folder: Path, name: str, files: int, boxes: int) -> list[JsonObject]:
    """Write a dataset, and return the rows that ingest would give it."""
    rng, module = np.random.default_rng(0), EXPORT_FORMATS[name]
    corners = rng.integers(0, 600, (files, boxes, 2)).tolist()
    pictures = [
        Picture(
            f"{n:06}.jpg",
            640,
            640,
            "train",
            [Box(DEFECT_CLASSES[x % 6], x, y, x + 30, y + 35) for x, y in own],
        )
        for n, own in enumerate(corners)
    ]
    contents = {path: text.encode() for path, text in module.write(pictures, DEFECT_CLASSES)}
    blank = cv2.imencode(".jpg", np.zeros((640, 640) if files < 9999 else (8, 8), np.uint8))[
        1
    ].tobytes()
    contents |= {f"{module.IMAGE_FOLDER}/{picture.name}": blank for picture in pictures}
    if name == "voc":
        contents["labelmap.txt"] = "".join(f"{label}:::\n" for label in DEFECT_CLASSES).encode()
    else:  # Datumaro wants Darknet's layout
        contents = {
            f"obj_train_data/{Path(p).name}": data for p, data in contents.items() if "/" in p
        }
        contents["train.txt"] = "".join(
            f"data/{p}\n" for p in contents if p.endswith(".jpg")
        ).encode()
        contents["obj.names"] = "\n".join(DEFECT_CLASSES).encode()
        contents["obj.data"] = b"classes = 6\ntrain = data/train.txt\nnames = data/obj.names\n"
    for path, data in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    facts = {"width": 640, "height": 640, "orientation": 1, "template": None, "given_verdict": None}
    return [
        {"image": path, "columns": []} | facts for path in sorted(contents) if path.endswith(".jpg")
    ]


def main() -> None:
    """Time both formats, and report the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has Datumaro")
    args = parser.parse_args()
    for name, their_name in DATUMARO_NAMES.items():
        with tempfile.TemporaryDirectory() as folder:
            small, project = Path(folder) / "small", Path(folder) / "project"
            images, params, times = make(small, name, 1500, 7), DefectClasses(), []
            for _ in range(5):
                start = time.perf_counter()
                done = annotate(
                    images,
                    read_labels(list_folder(small), images, params),
                    {},
                    params,
                    DEFECTS,
                )
                times.append(time.perf_counter() - start)
            theirs = peer(args.peers, "datumaro", small, their_name)
            if len(done.boxes) != theirs["boxes"]:
                sys.exit(f"read {len(done.boxes)} boxes, but Datumaro {json.dumps(theirs)}")
            report(
                f"1500-{name}",
                seconds=min(times),
                datumaro=theirs["seconds"],
                ratio=theirs["seconds"] / min(times),
            )

            run("aoi", "init", project)
            params_file.write_dataset(project, "line", DefectParams())
            images = tables.from_rows(
                make(project / "data/raw/line", name, sized(100_000, 100), 10), tables.IMAGES
            )
            tables.write(project / "data/derived/line/images.parquet", images, tables.IMAGES)
            stage = run("aoi", "stage", "annotate", "line", cwd=project, one_core=True, watch=True)
            boxes = len(tables.read(project / "data/derived/line/boxes.parquet", tables.BOXES))
            report(f"100000-{name}", boxes=boxes, seconds=stage.seconds, peak_mb=stage.peak_mb)


if __name__ == "__main__":
    main()
