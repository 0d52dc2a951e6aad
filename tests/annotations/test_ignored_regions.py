"""Crowd, difficult and ignore regions are neither learnt nor scored."""

import json
from dataclasses import replace

import numpy as np
import pytest

from aoi.pipeline.annotations.exporting import export, whole_image
from aoi.pipeline.evaluation.matching import outside_regions
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.samples.masking import rectangles_to_mask
from aoi.pipeline.samples.sample import Sample, whole_window
from aoi.pipeline.samples.selection import select_trainset
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.schema.rows import BoxRow, LabelledImage, TileRow, TrainsetRow
from aoi.pipeline.splits.assignment import assign_splits
from aoi.pipeline.system.workers import Workers
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.tiler import tile_images
from tests.helpers import Folder, box_table

PART, REGION = (20, 10, 60, 40), (100, 20, 180, 90)


def coco(**marks):
    boxes = [{"bbox": [20, 10, 40, 30], "iscrowd": 0}, {"bbox": [100, 20, 80, 70]} | marks]
    return {
        "l.json": json.dumps(
            {
                "images": [{"id": 1, "file_name": "a.png"}],
                "categories": [{"id": 1, "name": "open"}],
                "annotations": [box | {"image_id": 1, "category_id": 1} for box in boxes],
            }
        )
    }


def voc(*objects):
    def element(edges, extra):
        x1, y1, x2, y2 = edges
        box = f"<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        return f"<object><name>open</name>{extra}<bndbox>{box}</bndbox></object>"

    return {"a.xml": f"<annotation>{''.join(element(*each) for each in objects)}</annotation>"}


def labelme(**second):
    shapes = [
        {"label": "open", "points": [PART[:2], PART[2:]]},
        {"label": "open", "points": [REGION[:2], REGION[2:]]} | second,
    ]
    return {"a.json": json.dumps({"shapes": shapes})}


MASK = {"iscrowd": 1, "segmentation": {"counts": [], "size": [100, 200]}}
CVAT_BOX = '<box label="open" xtl="{}" ytl="{}" xbr="{}" ybr="{}">'
MARKED = {
    "coco crowd": (coco(iscrowd=1), "open"),
    "coco crowd with its mask": (coco(**MASK), "open"),
    "coco ignore": (coco(ignore=1), "open"),
    "coco attribute": (coco(attributes={"occluded": False, "is_crowd": True}), "open"),
    "voc": (voc((PART, "<difficult>0</difficult>"), (REGION, "<difficult>1</difficult>")), "open"),
    "labelme": (labelme(label="__ignore__"), ""),
    "x-anylabeling": (labelme(difficult=True), "open"),
    "dota": (
        {"a.txt": "20 10 60 10 60 40 20 40 open 0\n100 20 180 20 180 90 100 90 open 1"},
        "open",
    ),
    "cvat": (
        {
            "l.xml": f'<annotations><image name="a.png">{CVAT_BOX.format(*PART)}</box>'
            f'{CVAT_BOX.format(*REGION)}<attribute name="Difficult">true</attribute></box>'
            "</image></annotations>"
        },
        "open",
    ),
    "csv": (
        {
            "l.csv": "image,label,x1,y1,x2,y2,iscrowd\n"
            "a.png,open,20,10,60,40,0\na.png,open,100,20,180,90,1"
        },
        "open",
    ),
}


def read(tmp_path, contents, size=(200, 100)):
    return Folder(tmp_path, {"a.png": size} | contents, task=COMPONENTS)


@pytest.mark.parametrize("case", MARKED)
def test_a_marked_shape_is_a_region_and_no_box(tmp_path, case):
    contents, label = MARKED[case]
    folder = read(tmp_path, contents)
    assert (folder.errors, folder.boxes) == ([], [("a.png", "open", *PART)])
    assert folder.raw.ignored == {"a.png": [(label, *REGION)]}


def test_a_plain_mask_from_cvat_is_a_box_though_it_has_iscrowd(tmp_path):
    folder = read(tmp_path, coco(**MASK, attributes={"occluded": False}))
    assert [box[2:] for box in folder.boxes] == [PART, REGION]


def test_a_board_with_only_a_difficult_defect_is_not_clean(tmp_path):
    contents = {"a.png": (200, 100)} | voc((REGION, "<difficult>1</difficult>"))
    assert Folder(tmp_path, contents).states == {"a.png": "unlabelled"}


@pytest.mark.parametrize("name", ["coco", "voc", "csv"])
@pytest.mark.parametrize("case", ["voc", "labelme"])
def test_a_region_survives_an_export(tmp_path, case, name):
    folder = read(tmp_path / "raw", MARKED[case][0])
    images, labels, splits = tables_of(folder, "train")
    (image,) = tables.records(images.merge(labels).merge(splits), LabelledImage)
    item = whole_image(image, tables.records(folder.done.boxes, BoxRow), False, tmp_path / "raw")
    export(iter([item]), name, ["open"], tmp_path / "out")
    back = Folder(tmp_path / "out", task=COMPONENTS)
    assert [box[1:] for box in back.boxes] == [("open", *PART)] and not back.errors
    assert [*back.raw.ignored.values()] == [*folder.raw.ignored.values()]


def tables_of(folder, split):
    rows = [row | {"given_split": split} for row in folder.images.values()]
    images, labels = tables.from_rows(rows, tables.IMAGES), folder.done.labels
    return images, labels, assign_splits(images, labels, SplitParams(method="given"))


@pytest.mark.parametrize(("case", "left_by_class"), [("voc", 3), ("labelme", 2)])
def test_a_call_in_a_region_is_neither_found_nor_false(tmp_path, case, left_by_class):
    folder = read(tmp_path, MARKED[case][0])
    images, labels, splits = tables_of(folder, "test")
    tables.write(tmp_path / "labels", labels, tables.LABELS)
    calls = [
        ("open", *PART),
        ("open", *REGION),
        ("open", 110, 30, 120, 40),
        ("short", 130, 30, 140, 40),  # of another class
        ("open", 0, 60, 30, 90),  # false
    ]
    predictions = box_table([("a.png", *call, 0.9) for call in calls])
    labels = tables.read(tmp_path / "labels", tables.LABELS)
    results = Results(images, labels, folder.done.boxes, splits, predictions, 0.5, COMPONENTS)
    summary = results.test.summary()
    assert (summary["escapes"], summary["false_calls"]) == (0, 1)
    regions = box_table([("a.png", *region) for region in folder.raw.ignored["a.png"]])
    by_class = replace(COMPONENTS.scoring.match, by_class=True)
    assert len(outside_regions(predictions, folder.done.boxes, regions, by_class)) == left_by_class


def test_training_sees_none_of_a_region_but_the_labelled_parts_in_it(tmp_path):
    region, part = (50, 50, 900, 250), (500, 100, 700, 200)
    folder = read(
        tmp_path / "raw", voc((part, ""), (region, "<difficult>1</difficult>")), (990, 300)
    )
    images, labels, splits = tables_of(folder, "train")
    settings = COMPONENTS.params().tile.model_copy(update={"size": 256})
    made = tile_images(
        images, tmp_path / "raw", tmp_path, settings, COMPONENTS, code="", workers=Workers(1)
    )
    tiles = tables.joined(made.tiles(), tables.TILES)
    alignments = tables.joined(made.alignments(), tables.ALIGNMENTS)
    store = TileStore(tmp_path).index(tmp_path, tables.records(tiles, TileRow))

    def seen(labels):
        inputs = images, tiles, alignments, labels, folder.done.boxes, splits
        tables.write_parts(
            tmp_path / "t", select_trainset(*inputs, task=COMPONENTS), tables.TRAINSET
        )
        trainset = tables.records(tables.read(tmp_path / "t", tables.TRAINSET), TrainsetRow)
        return store.read_window(whole_window([*map(Sample.of_trainset, trainset)]))[0]

    expected = seen(labels.assign(ignored=None))
    kept = expected[100:200, 500:700].copy()
    expected[50:250, 50:900] = 128
    expected[100:200, 500:700] = kept
    assert kept.std() > 20 and len(tiles) > 4
    np.testing.assert_array_equal(seen(labels), expected)


def test_the_masked_rectangles_cover_exactly_the_regions_without_the_boxes(rng):
    def painted(boxes):
        canvas = np.zeros((80, 80), bool)
        for x1, y1, x2, y2 in boxes:
            canvas[y1:y2, x1:x2] = True
        return canvas

    for count in range(20):
        corners = rng.integers(0, 50, (3 + count, 2))
        boxes = np.hstack([corners, corners + rng.integers(1, 30, corners.shape)])
        hidden = painted(rectangles_to_mask(boxes[:3], boxes[3:]))
        np.testing.assert_array_equal(hidden, painted(boxes[:3]) & ~painted(boxes[3:]))
