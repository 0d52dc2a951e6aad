import json

import pytest

from aoi.pipeline.catalog.images import FileInfo, catalog_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.splits.assignment import assign_splits, find_leaks
from aoi.pipeline.splits.suggestion import suggest_params
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from tests.helpers import Folder, put

SPLITS = ("train", "val", "test")
FLAT = ["images/a 1.png", "images/b.png", "images/c.png"]
LOTS = ["images/mon/a.png", "images/tue/a.png", "images/wed/a.png"]


def catalog(root, images, others=()):
    for name, content in (dict.fromkeys(images, "") | dict(others)).items():
        put(root, name, content)
    return catalog_images(
        list_folder(root), IngestParams(), COMPONENTS, lambda path: FileInfo(9, 9, 1, None, path)
    )


def each(name, text, words=SPLITS):
    """A file for each split, which names that split's image in FLAT."""
    return {name.format(word): text(image[7:]) for word, image in zip(words, FLAT)}


def coco(name):
    return json.dumps({"images": [{"id": 1, "file_name": name}], "annotations": []})


def in_folders(*folders):
    return [f"{folder}/a.png" for folder in folders], {}


LAYOUTS = {
    "plain folders": in_folders("train_imgs", "Validation Set", "Testing"),
    "joined words": in_folders("trainset", "valImages", "images_test2017"),
    "folders with other words": in_folders("pcb_train", "pcb_dev", "final-holdout"),
    "all in a folder named test": in_folders("test/train", "test/val", "test/test"),
    "boards under test": in_folders(*(f"{split}/test_imgs" for split in SPLITS)),
    "cvat's subsets": in_folders(*(f"obj_{word.title()}_data" for word in SPLITS)),
    "cvat's default subset": (
        [f"{split}/obj_train_data/a.png" for split in SPLITS],
        {f"{split}/train.txt": "data/obj_train_data/a.png" for split in SPLITS},
    ),
    "file names": ([f"{split}_001.png" for split in SPLITS], {}),
    "coco": (FLAT, each("annotations/instances_{}2017.json", coco)),
    "coco with other words": (FLAT, each("boards.{}.v2.json", coco)),
    "coco with one name thrice": (
        [f"{split}2017/a.png" for split in SPLITS],
        {f"annotations/instances_{split}2017.json": coco("a.png") for split in SPLITS},
    ),
    "label studio": (FLAT, each("{}.json", lambda n: json.dumps([{"data": {"image": n}}]))),
    "csv": (FLAT, each("{}_labels.csv", "filename,class\n{},chip".format)),
    "a column": (FLAT, {"parts.csv": "file,Subset\na 1.png,Training\nb.png,valid\nc.png,TEST"}),
    "a manifest": (FLAT, {"manifest.csv": "image,set\na 1.png,train\nb.png,dev\nc.png,test set"}),
    "json lists": (FLAT, {"split.json": json.dumps(dict(zip(SPLITS, ([n] for n in FLAT))))}),
    "a cvat project": (
        FLAT,
        {
            "annotations.xml": "<annotations>"
            + "".join(f'<image name="{n[7:]}" subset="{s.title()}"/>' for n, s in zip(FLAT, SPLITS))
            + "</annotations>"
        },
    ),
    "label folders": (FLAT, {f"labels/{s}/{n[7:-4]}.txt": "" for n, s in zip(FLAT, SPLITS)}),
    "lists": (FLAT, each("{}_list.txt", "# by hand\r\n./images/{}\r\n".format)),
    "lists as csv": (FLAT, each("{}.csv", "{}\n".format)),
    "lists of ids": (FLAT, each("{}.csv", lambda name: f"image_id\n{name[:-4]}")),
    "lists of darknet": (FLAT, each("2026_{}.txt", "/home/x/images/{}".format)),
    "lists of paddle": (FLAT, each("{}.txt", "images/{} ann/x.xml".format)),
    "lists with classes": (FLAT, each("{}.txt", "images/{}\t0".format)),
    "lists of voc": (
        FLAT,
        each("ImageSets/Main/{}.txt", lambda name: name[:-4])
        | each("ImageSets/Layout/{}.txt", lambda name: f'"{name[:-4]}" 1')
        | {"ImageSets/Main/trainval.txt": "a 1\nb", "ImageSets/Main/chip_test.txt": "b -1"},
    ),
    "yaml": (LOTS, {"data.yaml": "train: images/mon\nval: [./images/tue/]\ntest: images/wed"}),
    "yaml from another machine": (
        LOTS,
        {"cfg/d.yml": "path: D:\\x\ntrain: images\\mon\nval: ../images/tue\ntest: /x/images/wed"},
    ),
    "yaml with lists": (
        FLAT,
        each("{}.txt", "images/{}".format, "xyz")
        | {"d.yaml": "train: x.txt\nval: y.txt\ntest: z.txt"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_split_is_found_wherever_it_is_given(tmp_path, layout):
    images, others = LAYOUTS[layout]
    found = catalog(tmp_path, images, others)
    assert found.findings == []
    assert {row["image"]: row["given_split"] for row in found.rows} == dict(zip(images, SPLITS))


@pytest.mark.parametrize(
    ("images", "others", "severity", "cause"),
    [
        (["ict_test/a.png", "b.png"], {}, "warning", "may name a split"),
        (FLAT, {"data.yaml": "val: gone/images/val"}, "warning", "names gone/images/val for val"),
        (FLAT, {"fold1.txt": "images/b.png"}, "warning", "its name is no split"),
        (FLAT, {"test.json": coco("b.png"), "train.txt": "b"}, "error", "but also for train"),
        (FLAT, {"train.txt": "b.png 1,1,9,9,0"}, "error", "has boxes"),
        (FLAT, {"test.txt": "b.png\nd.png"}, "error", "image d.png is not in the folder"),
    ],
)
def test_a_split_that_cannot_be_used_is_pointed_out(tmp_path, images, others, severity, cause):
    (finding,) = catalog(tmp_path, images, others).findings
    assert finding.severity == severity and cause in finding.cause


def test_words_that_only_contain_a_split_are_none(tmp_path):
    images, _ = in_folders("latest", "valve", "contest", "trainee", "train_test_split", "dev")
    assert {row["given_split"] for row in catalog(tmp_path, images).rows} == {None}


@pytest.mark.parametrize("labels", ["valid_labels", "anns_val", "labels/Validation"])
def test_labels_in_a_twin_folder_reach_their_own_split(tmp_path, labels):
    contents = {f"{split}_imgs/a.png": (99, 99) for split in ("train", "valid")}
    folder = Folder(tmp_path, contents | {f"{labels}/a.txt": "1 1 9 9 1"})
    assert [box[0] for box in folder.boxes] == ["valid_imgs/a.png"]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (("train", "valid"), [{"train", "val"}, {"test"}]),
        (("boards", "test"), [{"train", "val"}, {"test"}]),
        (("train", "test", "more"), [{"train", "val"}, {"test"}, {""}]),
    ],
)
def test_an_incomplete_split_never_trains_on_what_it_holds_out(tmp_path, folders, expected):
    rows = catalog(tmp_path, [f"{folder}/{n}.png" for folder in folders for n in range(40)]).rows
    images = tables.from_rows(rows, tables.IMAGES)
    labels = images[["image"]].assign(state="labelled")
    params = suggest_params(images, labels)
    splits = assign_splits(images, labels, params)
    by_folder = splits["split"].fillna("").groupby(splits["image"].str.split("/").str[0]).agg(set)
    assert [by_folder[folder] for folder in folders] == expected
    assert len(find_leaks(images, labels, splits, params)) == 40 * expected.count({""})
