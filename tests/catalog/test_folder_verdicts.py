"""Which folders give verdicts, and which photo a mask belongs to."""

import numpy as np
import pytest

from aoi.pipeline.annotations.raw_folder import read_raw_folder
from aoi.pipeline.schema.task import get_task
from tests.helpers import put

GOOD, BAD, NONE = ("good", None), ("defective", None), (None, None)
MVTEC = {"train/good": GOOD, "test/good": GOOD}


def read(root, task, contents, **ingest):
    for name, content in contents.items():
        put(root, name, content)
    if task == "defects":
        put(root, "golden.png", (40, 40))
    return read_raw_folder(root, get_task(task).params(ingest=ingest), {})


def verdicts(root, task, folders, **ingest):
    photos = {f"{folder}/{n}.png": (40, 40) for n, folder in enumerate(folders)}
    images = read(root, task, photos, **ingest).images
    given = images["given_verdict"].to_numpy(object, na_value=None)
    kinds = [dict(cells).get("kind") for cells in images["columns"]]
    return dict(zip(images["image"].str.rpartition("/")[0], zip(given, kinds)))


@pytest.mark.parametrize("task", ["anomalies", "codes", "defects"])
def test_an_unknown_or_contradictory_folder_gives_no_verdict(tmp_path, task):
    unknown = ["good2", "good_lot7", "ok_morning", "normal_test", "monday", "mask", "scratch"]
    unknown += ["good/rejected", "good/not ok", "good/NG_2", "good/masks", "defective/ok_morning"]
    expected = dict.fromkeys(unknown, NONE) | {"good": GOOD, "defective": BAD}
    expected |= {"Good/monday": GOOD, "good/defect-free": GOOD, "good/lot1/defective": BAD}
    assert verdicts(tmp_path, task, expected) == expected


@pytest.mark.parametrize(
    "expected",
    [
        MVTEC | {f"test/{k}": ("defective", k) for k in ("cut_lead", "line_scratch", "color")},
        MVTEC | {"validation/good": GOOD, "test/odd_anomalies": ("defective", "odd_anomalies")},
        MVTEC | {f"test/{n}": NONE for n in ("good2", "ok_morning", "monday", "mask", "lot_a")},
        MVTEC | {f"test/{n}": NONE for n in ("no_defects", "set2", "unsorted", "2027-01-04")},
        MVTEC | {"train/blue": NONE, "test/blue": NONE, "crack": NONE, "nut/test/crack": NONE},
        {"defects/good": GOOD, "defects/blue": NONE, "NG/crack": ("defective", "crack")},
        {"anomaly/train/good": GOOD, "anomaly/test/good": GOOD, "anomaly/test/blue2": NONE},
        {"normal_dir": GOOD, "abnormal_dir": BAD, "bad/monday": BAD},
    ],
)
def test_only_known_layouts_give_kinds_of_fault(tmp_path, expected):
    assert verdicts(tmp_path, "anomalies", expected) == expected


def test_parameters_give_folders_a_verdict_by_name_or_by_path(tmp_path):
    expected = {"good2": GOOD, "mon/Good2/cam1": GOOD, "tue/good2": ("defective", "good2")}
    expected |= {"scratch": ("defective", "scratch"), "scratches": NONE, "bad": GOOD}
    listed = {"good_folders": ["GOOD2/", "bad"], "defective_folders": ["scratch", "tue\\good2"]}
    assert verdicts(tmp_path, "anomalies", expected, **listed) == expected
    found = read(tmp_path, "anomalies", {}, good_folders=["good3", "mon"]).findings
    assert [(finding.check, finding.file) for finding in found] == [("idle-folder", "good3")]
    with pytest.raises(ValueError, match="A is in both"):
        read(tmp_path, "anomalies", {}, good_folders=["A"], defective_folders=["a/"])


def mask(x):
    pixels = np.zeros((40, 40), "u1")
    pixels[8:16, x : x + 8] = 238
    return pixels


@pytest.mark.parametrize(
    "masks",
    [
        {"NG/colour/0.png": "mask/colour/0.png", "NG/crack/0.png": "mask/crack/0.png"},
        {"NG/colour/0.png": "GT/Colour/0.png", "NG/crack/0.png": "GT/Crack/0.png"},
        {"bad/0.png": "mask/0.png", "bad/1.png": "mask/1.png"},
        {"abnormal_dir/a.png": "mask_dir/a.png", "abnormal_dir/b.png": "mask_dir/b.png"},
        {"test/odd/000.png": "ground_truth/odd/000/000.png"}
        | {"test/odd/001.png": "ground_truth/odd/001/000.png"},
        {"test/odd/007.png": "ground_truth/odd/007/000.png"}
        | {"test/bent/007.png": "ground_truth/bent/007/001.png"},
        {"bad/a.png": "masks/a/0.png", "bad/b.png": "masks/b/0.png"},
        {"bad/1/1.png": "masks/1/1.png", "bad/1/2.png": "masks/1/2.png"},
    ],
)
def test_each_mask_goes_to_its_own_photo(tmp_path, masks):
    good = ["train/good/0.png", "train/good/000.png", "test/good/001.png"]
    contents = dict.fromkeys([*good, *masks], (40, 40))
    contents |= {path: mask(16 * n) for n, path in enumerate(masks.values())}
    folder = read(tmp_path, "anomalies", contents)
    assert not folder.findings and set(folder.images["image"]) == {*good, *masks}
    boxes = folder.annotations.boxes.set_index("image")[["x1", "y1", "x2", "y2"]]
    assert boxes.loc[list(masks)].to_numpy().tolist() == [[0, 8, 8, 16], [16, 8, 24, 16]]


def test_a_photos_masks_are_joined_and_those_of_a_deleted_photo_go_to_no_other(tmp_path):
    photos = ["train/good/000.png", "test/good/000.png", "test/odd/000.png", "test/cut/001.png"]
    orphans = ["ground_truth/odd/001_mask.png", "ground_truth/odd/002/000.png"]
    contents = dict.fromkeys(photos, (40, 40)) | dict.fromkeys(orphans, mask(32))
    contents |= {f"ground_truth/odd/000/00{n}.png": mask(16 * n) for n in (0, 1)}
    folder = read(tmp_path, "anomalies", contents)
    assert [(f.check, f.file) for f in folder.findings] == [("orphan-file", o) for o in orphans]
    boxes = folder.annotations.boxes[["image", "x1", "y1", "x2", "y2"]].to_numpy().tolist()
    assert boxes == [["test/cut/001.png", 0, 0, 40, 40], ["test/odd/000.png", 0, 8, 24, 16]]
