"""Label Studio's exports, in the forms that its converter writes."""

import json

import numpy as np
import pytest
from PIL import Image

from aoi.pipeline.tasks.components import TASK as COMPONENTS
from tests.helpers import Folder

SIZE = {"original_width": 200, "original_height": 100}
INFO = {"info": {"contributor": "Label Studio"}}


def region(x, label="open", **result):
    value = {"x": x, "y": 10, "width": 10, "height": 10, "rectanglelabels": [label]}
    return SIZE | {"id": f"r{x}", "value": value} | result


def task(*results, number=1, **data):
    return {"id": number, "data": data or {"image": "a.png"}, "annotations": [{"result": results}]}


def read(tmp_path, *tasks, images=("a.png", "b.png"), **options):
    contents = dict.fromkeys(images, (200, 100)) | {"export.json": json.dumps(tasks)}
    return Folder(tmp_path, contents, **options)


def lefts(folder):
    assert folder.errors == []
    return [(image, x1) for image, _, x1, *_ in folder.boxes]


def test_each_region_goes_to_the_image_that_it_was_drawn_on(tmp_path):
    both = task(
        region(10, to_name="back_img"), region(20, to_name="front"), front="a.png", back="b.png"
    )
    assert lefts(read(tmp_path, both)) == [("a.png", 40), ("b.png", 20)]
    gallery = task(region(30, item_index=1), pages=["a.png", "b.png"])
    folder = read(tmp_path, gallery)
    assert lefts(folder) == [("b.png", 60)] and folder.states["a.png"] == "clean"


def test_an_image_that_is_only_shown_is_not_labelled(tmp_path):
    beside_golden = task(region(10, to_name="img2"), image="golden.png", shot="a.png")
    assert lefts(read(tmp_path, beside_golden)) == [("a.png", 20)]
    folder = read(tmp_path, task(region(10, to_name="now"), before="b.png", now="a.png"))
    assert folder.states == {"a.png": "labelled", "b.png": "unlabelled"}


def test_a_region_that_could_be_on_either_image_is_an_error(tmp_path):
    (error,) = read(tmp_path, task(region(10, to_name="img1"), front="a.png", back="b.png")).errors
    assert "task 1" in error and "front, back" in error


@pytest.mark.parametrize(("first", "left"), [({}, 40), ({"ground_truth": True}, 20)])
def test_the_ground_truth_counts_or_else_the_latest_annotation(tmp_path, first, left):
    annotations = [
        {"result": [region(10)], "updated_at": "2026-03-01T10:00:00Z"} | first,
        {"result": [region(20)], "updated_at": "2026-03-03T10:00:00Z"},
        {"result": [], "updated_at": "2026-03-04T10:00:00Z", "was_cancelled": True},
        {"result": [region(30)], "updated_at": "2026-03-02T10:00:00Z"},
    ]
    assert lefts(read(tmp_path, task() | {"annotations": annotations})) == [("a.png", left)]


def test_json_min_repeats_a_task_for_each_annotation(tmp_path):
    records = [
        {"id": 1, "image": "a.png", "annotation_id": n, "label": [region(10 * n)["value"]]}
        for n in (2, 1)
    ]
    assert lefts(read(tmp_path, *records)) == [("a.png", 40)]


def test_a_bad_region_names_its_image_and_spoils_no_other(tmp_path):
    bad = region(10)
    bad["value"]["rectanglelabels"] = []
    tasks = task(bad, number=7), task(region(20), number=8, image="b.png")
    (error,) = read(tmp_path, *tasks).errors
    assert "a.png" in error and "task 7" in error
    assert lefts(read(tmp_path, *tasks, ingest={"exclude": ["a.png"]})) == [("b.png", 40)]


def brush(mask):
    """Label Studio's encoding of a mask, with a block for each run of equal values."""
    values = np.repeat(mask.ravel() * 255, 4)
    bits = f"{len(values):032b}{7:05b}" + "1111" * 4
    for run in np.split(values, np.flatnonzero(np.diff(values)) + 1):
        bits += f"100{len(run) - 1:016b}{run[0]:08b}"
    return np.packbits(np.array([*bits], np.uint8)).tolist()


def test_a_brush_gives_the_box_around_it_and_a_broken_one_can_be_ignored(tmp_path):
    mask = np.zeros((100, 200), int)
    mask[10:40, 20:30] = mask[30:35, 50:60] = 1
    painted = SIZE | {"value": {"rle": brush(mask), "brushlabels": ["open"]}}
    broken = SIZE | {"value": {"rle": [0, 9], "brushlabels": ["glare"]}}
    assert "a.png: a shape of class 'glare'" in read(tmp_path, task(painted, broken)).errors[0]
    folder = read(tmp_path, task(painted, broken), ignore=["glare"])
    assert (folder.errors, folder.boxes) == ([], [("a.png", "open", 20, 10, 60, 40)])


@pytest.mark.parametrize(
    ("value", "state", "verdict"),
    [
        ({"taxonomy": [["NG", "Bridge"]]}, "unlabelled", "defective"),
        ({"choices": ["No defects"]}, "clean", "good"),
        ({"choices": ["Blurred"]}, "unlabelled", None),
        ({"text": ["bridge near U3"]}, "unlabelled", None),
    ],
)
def test_a_tag_gives_the_verdict_of_an_image_with_no_box(tmp_path, value, state, verdict):
    labels = read(tmp_path, task({"value": value}), images=["a.png"]).done.labels
    assert labels["state"].item() == state and labels["verdict"].fillna("").item() == (
        verdict or ""
    )


def test_a_populated_board_that_is_tagged_good_is_not_empty(tmp_path):
    folder = read(tmp_path, task({"value": {"choices": ["OK"]}}), task=COMPONENTS)
    assert folder.states["a.png"] == "unlabelled"


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_an_empty_task_in_another_format_is_clean_only_with_a_verdict(tmp_path, form):
    categories = {"categories": [{"id": 0, "name": "open"}]} | INFO
    images = [{"id": name, "file_name": f"{name}.png"} for name in "ab"]
    exports = {
        "yolo": {
            "classes.txt": "open",
            "notes.json": json.dumps(categories),
            "a.txt": "",
            "b.txt": "",
        },
        "coco": {"result.json": json.dumps(categories | {"images": images, "annotations": []})},
    }
    contents = {"a.png": (9, 9), "b.png": (9, 9), "manifest.csv": "image,verdict\nb.png,good"}
    folder = Folder(tmp_path, contents | exports[form])
    assert folder.states == {"a.png": "unlabelled", "b.png": "clean"}
    assert [f.image for f in folder.findings if f.severity == "warning"] == ["a.png"]


def test_its_coco_states_the_stored_size_but_follows_the_displayed_image(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    # Both are at 10% to 30% across and 50% to 90% down. It scales polygons by the stored size.
    shapes = [{"bbox": [10, 100, 20, 80]}, {"bbox": [20, 50, 40, 40], "segmentation": [[20, 50]]}]
    export = INFO | {
        "images": [{"id": 0, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 0, "name": "open"}],
        "annotations": [shape | {"image_id": 0, "category_id": 0} for shape in shapes],
    }
    boxes = Folder(tmp_path, {"result.json": json.dumps(export)}).boxes
    assert boxes == [("a.jpg", "open", 10, 100, 30, 180)] * 2
