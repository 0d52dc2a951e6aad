"""DeepPCB's class numbers and file names hold for its own format alone."""

import re

import pytest

from aoi.pipeline.schema import deeppcb
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.project import params_file
from tests.annotations.test_formats import BOX, IMAGE, NAMES, coco, voc
from tests.helpers import Folder, Project, put


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({}, ["open", "short"]),
        ({"classes": ["1", "2"]}, ["1", "2"]),
        ({"classes": ["1", "2", "open"]}, ["1", "2"]),
        ({"classes": ["Open", "2"]}, ["2", "Open"]),
        ({"classes": ["cut"], "aliases": {"open": "cut"}, "ignore": ["short"]}, ["cut"]),
        ({"aliases": {"1": "spur"}}, ["short", "spur"]),
    ],
)
def test_a_number_means_deeppcbs_class_only_where_the_dataset_has_it(tmp_path, params, labels):
    folder = Folder(tmp_path, IMAGE | {"a.txt": "20 10 60 40 1\n20 50 60 80 2"}, **params)
    assert (folder.errors, [box[1] for box in folder.boxes]) == ([], labels)


@pytest.mark.parametrize(
    ("task", "classes"), [(COMPONENTS, ["1", "7"]), (DEFECTS, list(deeppcb.CLASSES))]
)
def test_the_classes_of_a_new_dataset_with_numbered_labels(tmp_path, task, classes):
    contents = {
        "a_test.png": (200, 100),
        "a_temp.png": (200, 100),
        "a.txt": "1 1 9 9 1\n9 9 20 20 7",
    }
    for name, content in contents.items():
        put(tmp_path / "source", name, content)
    project = Project(tmp_path / "project")
    project.root.mkdir()
    project.aoi("init", ".")
    add = "add", "line", tmp_path / "source", "--task", task.name, "--force"
    said = project.aoi(*add, status=int(task is DEFECTS)).stderr
    assert params_file.read_datasets(project.root)["line"].annotate.classes == classes
    assert ("class '7' is not in annotate.classes" in said) == (task is DEFECTS)


CALLED_A = {
    "voc": {"01/a.xml": voc(21, 11, 60, 40)},
    "voc in 01_not": {"01_not/a_test.xml": voc(21, 11, 60, 40, filename="")},
    "yolo": NAMES | {"01_not/a.txt": "1 0.2 0.25 0.2 0.3"},
    "empty yolo": NAMES | {"01/a.txt": ""},
    "coco": {"c.json": coco("01/a.png", bbox=[20, 10, 40, 30])},
    "manifest": {"manifest.csv": "image,verdict\n01/a.png,good"},
}


@pytest.mark.parametrize("case", CALLED_A)
def test_other_formats_use_deeppcbs_names_only_for_a_pair(tmp_path, case):
    alone = Folder(tmp_path / "alone", {"01/a_test.png": (200, 100)} | CALLED_A[case])
    assert alone.states == {"01/a_test.png": "unlabelled"}
    assert re.search("no such image|not in the folder", *alone.errors)
    pair = {"01/a_test.png": (200, 100), "01/a_temp.png": (200, 100)}
    paired = Folder(tmp_path / "paired", pair | CALLED_A[case])
    assert paired.errors == [] and paired.states["01/a_test.png"] != "unlabelled"


def test_deeppcbs_own_files_need_no_pair(tmp_path):
    labels = {"01_not/a.txt": "20 10 60 40 1", "test.txt": "01/a.jpg 01_not/a.txt"}
    folder = Folder(tmp_path, {"01/a_test.jpg": (200, 100), "02/a_test.jpg": (200, 100)} | labels)
    assert (folder.errors, folder.boxes) == ([], [("01/a_test.jpg", *BOX)])
    assert [row["given_split"] for row in folder.images.values()] == ["test", None]


@pytest.mark.parametrize("labels", [{"a.txt": "20 10 60 40 1"}, {"a.xml": voc(21, 11, 60, 40)}])
def test_a_folder_that_merely_ends_in_not_is_its_own(tmp_path, labels):
    contents = {"washed/a.png": (200, 100), "washed_not/b.png": (200, 100)}
    contents |= {f"labels/washed_not/{name}": text for name, text in labels.items()}
    folder = Folder(tmp_path, contents)
    assert folder.boxes == [] and "no such image" in folder.errors[0]
    assert Folder(tmp_path, {"washed_not/a.png": (200, 100)}).boxes == [("washed_not/a.png", *BOX)]


def test_a_stray_image_among_deeppcbs_labels_changes_nothing(tmp_path):
    images = dict.fromkeys(["01/a_test.png", "01/a_temp.png", "01_not/preview.png"], (200, 100))
    folder = Folder(tmp_path, images | {"01_not/a.txt": "20 10 60 40 1"})
    assert folder.boxes == [("01/a_test.png", *BOX)]
