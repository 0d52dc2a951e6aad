"""Another tool's predictions, in each form that tools write."""

import json

import numpy as np
import pytest

from aoi.pipeline.annotations.formats import coco
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.external.results import PredictionFile, read_results
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.splits.assignment import split_of
from aoi.pipeline.system.errors import InputError
from tests.helpers import Folder, put

CLASSES = ["chip", "diode"]
IMAGES = {
    "test/a.png": "20 10 60 30 chip",
    "test/b.png": "",
    "val/c.png": "0 0 9 9 diode",
    "train/d.png": "",
}
EXPECTED = [["test/a.png", "diode", 0.75, 20, 10, 60, 30]]
RESULT = {"bbox": [20, 10, 40, 20], "score": 0.75}
GROUND_TRUTH = {
    "images": [{"id": 7, "file_name": "a.png"}],
    "annotations": [],
    "categories": [{"id": 5, "name": "Diode"}],
}


def read(tmp_path, files, raw=None, task="components", **options):
    """The first of `files` holds the predictions, or lies in the folder that does."""
    task, contents = get_task(task), dict.fromkeys(IMAGES, (200, 100))
    classes = CLASSES if task.name == "components" else ["defective"]
    contents |= {name.replace(".png", ".txt"): text for name, text in IMAGES.items()}
    contents["manifest.csv"] = "image,verdict\n" + "".join(
        f"{n},{'bad' if t else 'good'}\n" for n, t in IMAGES.items()
    )
    folder = Folder(tmp_path / "raw", contents, task=task, classes=classes)
    for name, content in (raw or {}).items():
        put(tmp_path / "raw", name, content if isinstance(content, str) else json.dumps(content))
    for name, content in files.items():
        put(tmp_path / "tool", name, content if isinstance(content, str) else json.dumps(content))
    rows = list(folder.images.values())
    splits = [
        row | {"split": split_of(row, SplitParams(method="given")), "seen_group": False}
        for row in rows
    ]
    dataset = Results(
        tables.from_rows(rows, tables.IMAGES),
        folder.done.labels,
        folder.done.boxes,
        tables.from_rows(splits, tables.SPLITS),
        None,
        1,
        task,
    )
    path = tmp_path / "tool" / next(iter(files)).split("/")[0]
    names = options.pop("names", None)
    file = PredictionFile(path, names and tmp_path / "tool" / names, **options)
    return read_results(file, dataset, task.params(annotate={"classes": classes}), tmp_path / "raw")


def rows_of(external):
    return external.results.predictions[["image", "label", "score", *XYXY]].round(6).values.tolist()


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"r.json": [RESULT | {"image_id": coco.image_id("test/a.png"), "category_id": 2}]}, {}),
        ({"r.json": [RESULT | {"image_id": 7, "category_id": 5}], "gt.json": GROUND_TRUTH}, {}),
        (
            {"r.json": [RESULT | {"image_id": 7, "category_id": 5}]},
            {"raw": {"test/_gt.json": GROUND_TRUTH}},
        ),
        (
            {"r.json": [RESULT | {"image_id": 7, "category_id": 5}], "x/gt.json": GROUND_TRUTH},
            {"names": "x/gt.json"},
        ),
        (
            {
                "r.json": GROUND_TRUTH
                | {"annotations": [RESULT | {"image_id": 7, "category_id": 5}]}
            },
            {},
        ),
        ({"r.json": [RESULT | {"image_id": "a", "file_name": "a.png", "category_id": 2}]}, {}),
        ({"r.json": [RESULT | {"image_id": "a", "category_id": 9, "category_name": "diode"}]}, {}),
        ({"predict/labels/a.txt": "1 0.2 0.2 0.2 0.2 0.75\r\n\r\n"}, {}),
        ({"labels/a.txt": "0 0.2 0.2 0.2 0.2 7.5e-1", "classes.txt": "diode\nchip"}, {}),
        (
            {"labels/a.txt": "0 0.2 0.2 0.2 0.2 0.75", "x/d.yaml": "names: [diode]"},
            {"names": "x/d.yaml"},
        ),
        ({"p.csv": "image,label,x1,y1,x2,y2,score\ntest/a.png,diode,20,10,60,30,0.750"}, {}),
        (
            {
                "p.csv": "Run 3\n\nFile;Class;Confidence;xmin;ymin;xmax;ymax\n"
                "C:\\d\\test\\a.png;DIODE;0,750;20;10;60;30\n;;;;;;\n"
            },
            {},
        ),
    ],
)
def test_every_form_gives_the_same_predictions(tmp_path, files, options):
    external = read(tmp_path, files, **options)
    assert rows_of(external) == EXPECTED and external.unmentioned == 1
    assert (external.results.threshold, external.facts.threshold_from) == (0.5, "default")
    assert external.results.val.summary()["escapes"] is None  # the tool was not run there


@pytest.mark.parametrize(
    ("files", "raw", "message"),
    [
        ({"r.json": [RESULT | {"image_id": 1, "category_id": 1}]}, {}, "by number.*--names"),
        ({"r.json": [RESULT | {"image_id": "a", "category_id": 1}]}, {}, "from 0 or from 1"),
        (
            {"r.json": [RESULT | {"image_id": 7, "category_id": 5}], "gt.json": GROUND_TRUTH},
            {"val.json": GROUND_TRUTH | {"images": [{"id": 7, "file_name": "c.png"}]}},
            "read differently",
        ),
        (
            {"labels/a.txt": "1 0.2 0.2 0.2 0.2 0.75"},
            {"data.yaml": "names: [diode, chip]"},
            "read differently",
        ),
        ({"labels/a.txt": "1 0.2 0.2 0.2 0.2"}, {}, "a.txt:1 .*save_conf"),
        ({"labels/a.txt": "2 0.2 0.2 0.2 0.2 0.5"}, {}, "class number 2"),
        ({"labels/a.txt": "1 40 20 40 20 0.5"}, {}, "pixel values"),
        ({"labels/z.txt": ""}, {}, "no image 'z'"),
        ({"labels/c.txt": ""}, {}, "none of the 2 labelled test images"),
        (
            {"r.json": [{"image_id": "a", "category_id": 2, "bbox": [1, 1, 5, 5]}]},
            {},
            "lacks 'score'",
        ),
        ({"r.json": {"a": 1}}, {}, "not a list of COCO results"),
        (
            {"p.csv": "image,label,x1,y1,x2,y2,score\na.png,diode,1,1,5,5,75"},
            {},
            "p.csv:2 .*not from 0 to 1",
        ),
        (
            {"p.csv": "image,label,x1,y1,x2,y2,score\na.png,diode,1,1,5,5,nan"},
            {},
            "not from 0 to 1",
        ),
        ({"p.csv": "image,label,x1,y1,x2,y2,score\na.png,led,1,1,5,5,1"}, {}, "class 'led'"),
        ({"p.csv": "image,label,x1,y1,x2,y2,score\na.png,chip,.1,.1,.5,.5,1"}, {}, "needs pixels"),
        (
            {"p.csv": "image,label,x1,y1,x2,y2,score\na.png,chip,300,1,400,5,1"},
            {},
            "outside its image",
        ),
        ({"p.csv": "image,label,x,y,width,height,score\na.png,chip,3,1,4,5,1"}, {}, "two corners"),
        ({"p.csv": "image,score\na.png,1"}, {}, "has no box"),
        ({"p.xml": "<a/>"}, {}, "is not COCO results"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, files, raw, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files, raw)


def test_the_threshold_comes_from_val_and_never_from_test(tmp_path):
    def threshold(test_score, **options):
        lines = f"a.png,chip,20,10,60,30,{test_score}\n"
        lines += "c.png,diode,0,0,9,9,0.3\nc.png,diode,50,50,90,90,0.1"
        external = read(tmp_path, {"p.csv": "image,label,x1,y1,x2,y2,score\n" + lines}, **options)
        return external.results.threshold, external.facts.threshold_from

    assert threshold(0.01) == threshold(0.99) and threshold(0.01)[1] == "labelled"
    assert 0 < threshold(0.01)[0] <= 0.3 and threshold(0.5, threshold=0.8) == (0.8, "given")


def test_a_frame_needs_only_a_score_and_counts_once(tmp_path):
    external = read(
        tmp_path, {"p.csv": "image,score\na.png,0.6\na.png,0.9\nb.png,0.2"}, task="codes"
    )
    assert np.array_equal(external.results.predictions["score"], [0.9, 0.2])
    assert external.results.test.summary()["accuracy"] == 1
