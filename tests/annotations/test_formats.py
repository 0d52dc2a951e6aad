import json
import re

import numpy as np
import pytest
from PIL import Image

from aoi.pipeline.catalog import finder
from aoi.pipeline.tasks.codes import TASK as CODES
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from tests.helpers import Folder, put

IMAGE = {"a.png": (200, 100)}
BOX = ("open", 20, 10, 60, 40)


def voc(*edges, name="open", size=(200, 100), filename="a.png"):
    box = "".join(f"<{tag}>{v}</{tag}>" for tag, v in zip(("xmin", "ymin", "xmax", "ymax"), edges))
    return (
        f"<annotation><filename>{filename}</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size><object><name>{name}</name><bndbox>{box}</bndbox>"
        "</object></annotation>"
    )


def coco(file_name="a.png", category=7, **annotation):
    return json.dumps(
        {
            "images": [{"id": 3, "file_name": file_name, "width": 200, "height": 100}],
            "categories": [{"id": 7, "name": "open"}, {"id": 1, "name": "short"}],
            "annotations": [{"id": 1, "image_id": 3, "category_id": category} | annotation],
        }
    )


def cvat(shape):
    return (
        f'<annotations><image name="a.png" width="200" height="100">{shape}</image></annotations>'
    )


def studio(image="/data/upload/1/0a1b2c3d-a.png", **value):
    result = {"original_width": 200, "original_height": 100, "value": value}
    return json.dumps([{"data": {"image": image}, "annotations": [{"result": [result]}]}])


def labelme(kind, points):
    shapes = [{"label": "open", "shape_type": kind, "points": points}]
    return json.dumps(
        {"shapes": shapes, "imagePath": "..\\x\\a.png", "imageWidth": 200, "imageHeight": 100}
    )


RUNS = [2010, *[30, 70] * 39, 30, 14060]  # down the columns of BOX
NAMES = {"classes.txt": "short\nopen\n"}
RECTANGLE = {"x": 10, "y": 10, "width": 20, "height": 30, "rectanglelabels": ["open"]}
SAME_BOX = {
    "deeppcb": {"a.txt": "20 10 60 40 1\n"},
    "deeppcb commas": {"a.txt": "20,10,60,40,1"},
    "as saved on Windows": {"a.TXT": "\ufeff\r\n20\t10  60 40 1 \r\n\r\n"},
    "swapped corners": {"a.txt": "60 40 20 10 1"},
    "voc": {"Annotations/a.xml": voc(21, 11, 60, 40)},
    "voc decimals": {
        "a.xml": voc("21.0", "11.0", "60.0", "40.0", name=" OPEN ", filename="old.jpg")
    },
    "voc swapped": {"a.xml": voc(60, 40, 21, 11)},
    "voc with no size": {"a.xml": voc(21, 11, 60, 40, size=(0, 0))},
    "voc found by a Windows path": {"7.xml": voc(21, 11, 60, 40, filename=r"D:\work\a.png")},
    "coco": {"annotations/instances.json": coco(bbox=[20, 10, 40, 30])},
    "coco rotated by cvat": {"c.json": coco(bbox=[25, 5, 30, 40], attributes={"rotation": 90})},
    "yolo with a blank line": {
        "classes.txt": "short\n\nopen\n",
        "labels/0a1b2c3d-a.txt": "1 .2 .25 .2 .3",
    },
    "yolo from cvat": {"obj.names": "open", "obj_train_data/a.txt": "0 0.2 0.25 0.2 0.3"},
    "coco polygon": {"c.json": coco(r"C:\x\a.png", segmentation=[[20, 10, 60, 15, 30, 40]])},
    "yolo": NAMES | {"labels/a.txt": "1 0.2 0.25 0.2 0.3"},
    "yolo polygon": {"data.yaml": "names: {0: open}", "a.txt": "0 0.1 0.1 0.3 0.2 0.2 0.4"},
    "cvat": {"annotations.xml": cvat('<box label="open" xtl="20" ytl="10" xbr="60" ybr="40"/>')},
    "cvat rotated": {
        "c.xml": cvat('<box label="open" xtl="25" ytl="5" xbr="55" ybr="45" rotation="90"/>')
    },
    "cvat polygon": {"c.xml": cvat('<polygon label="open" points="20,10;60,20;30,40"/>')},
    "cvat ellipse": {"c.xml": cvat('<ellipse label="open" cx="40" cy="25" rx="20" ry="15"/>')},
    "label studio": {"project.json": studio(**RECTANGLE)},
    "label studio local": {"p.json": studio("/data/local-files/?d=x%5Ca.png", **RECTANGLE)},
    "label studio rotated": {
        "p.json": studio(x=30, y=10, width=15, height=40, rotation=90, rectanglelabels=["open"])
    },
    "label studio polygon": {
        "p.json": studio(points=[[10, 10], [30, 20], [20, 40]], polygonlabels=["open"])
    },
    "label studio min": {
        "p.json": json.dumps([{"image": "a.png", "annotation_id": 1, "label": [RECTANGLE]}])
    },
    "labelme": {"a.json": labelme("rectangle", [[60, 10], [20, 40]])},
    "labelme polygon": {"a.json": labelme("polygon", [[20, 10], [60, 20], [30, 40]])},
    "csv": {"boxes.csv": "image,label,x1,y1,x2,y2\na.png,open,20,10,60,40"},
    "csv from a spreadsheet": {
        "b.csv": "Boxes\nFile Name;Class;XMin;YMin;XMax;YMax\na.png;Open;20,0;10;60;40"
    },
    "yolo with commas": NAMES | {"a.txt": "1,0.2,0.25,0.2,0.3\n"},
    "yolo with commas and spaces": NAMES | {"a.txt": "# class, box\n1, 0.2, 0.25, 0.2, 0.3"},
    "yolo with decimal commas": NAMES | {"a.txt": "1;0,2;0,25;0,2;0,3"},
    "yolo from numpy": NAMES | {"a.txt": "1.000e+00 2.000e-01 2.500E-01 2.000e-01 3.000e-01"},
    "yolo with track 0": NAMES | {"a.txt": "1 0.2 0.25 0.2 0.3 0"},
    "yolo outline with a track": NAMES | {"a.txt": "1 0.1 0.1 0.3 0.2 0.2 0.4 17"},
    "yolo key points": NAMES | {"a.txt": "1 0.2 0.25 0.2 0.3 0.2 0.2 2 0.0 0.0 0"},
    "yolo pose": {"d.yaml": "names: [open]\nkpt_shape: [1, 2]", "a.txt": "0 .2 .25 .2 .3 .9 .9"},
    "yolo by label studio's ids": NAMES
    | {"notes.json": '{"categories": [{"id": 7, "name": "open"}]}', "a.txt": "7 .2 .25 .2 .3"},
    "yolo from labelimg": {"classes.txt": "short\n\nopen", "a.txt": "2 0.2 0.25 0.2 0.3"},
    "yolo named from a url": NAMES | {"9f8e7d6c__%61.txt": "1 0.2 0.25 0.2 0.3"},
    "dota": {"labelTxt/a.txt": "imagesource:x\ngsd:null\n30 10 60 20 50.0 40 20 30 open 0"},
    "dota with commas": NAMES | {"a.txt": "30,10,60,20,50,40,20,30,open"},
    "voc turned": {
        "a.xml": "<annotation><object><name>open</name><robndbox><cx>40</cx><cy>25</cy><w>30</w>"
        "<h>40</h><angle>1.57079633</angle></robndbox></object></annotation>"
    },
    "voc beside a namesake": {"a.jpg": (200, 100), "a.xml": voc(21, 11, 60, 40)},
    "coco mask": {"c.json": coco(segmentation={"size": [100, 200], "counts": RUNS})},
    "cvat group": {
        "c.xml": cvat(
            '<box label="open" xtl="20" ytl="10" xbr="30" ybr="40" group_id="3"/>'
            '<polygon label="open" points="50,20;60,20;55,30" group_id="3"/>'
            '<points label="pin" points="25,25" group_id="3"/>'
        )
    },
    "cvat skeleton": {
        "c.xml": cvat(
            '<skeleton label="open"><points points="20,10"/><points points="60,40"/>'
            '<points points="0,0" outside="1"/></skeleton>'
        )
    },
    "two exports that agree": {"a.txt": "20 10 60 40 1", "a.xml": voc(21, 11, 60, 40)},
}


@pytest.mark.parametrize("case", SAME_BOX)
def test_every_tool_gives_the_same_box(tmp_path, case):
    folder = Folder(tmp_path, IMAGE | SAME_BOX[case])
    assert (folder.errors, folder.boxes) == ([], [("a.png", *BOX)])


@pytest.mark.parametrize(
    ("contents", "params", "expected"),
    [
        (NAMES | {"a.txt": "1 0.9 0.5 0.200004 1.000002"}, {}, ("open", 159.9996, 0, 200, 100)),
        (NAMES | {"a.txt": "1 40 25 40 30"}, {"text_format": "yolo-pixels"}, BOX),
        ({"a.xml": voc(20.5, 11, 60.25, 40)}, {}, ("open", 19.5, 10, 60.25, 40)),
        ({"a.xml": voc(20, 10, 60, 40)}, {"voc_origin": 0}, BOX),
        ({"a.xml": voc(11, 6, 30, 20, size=(100, 50))}, {"rescale": True}, BOX),
        ({"a.xml": voc(21, 11, 60, 40, name="Pin Hole")}, {}, ("pin-hole", *BOX[1:])),
        ({"a.xml": voc(21, 11, 60, 40, name="cut")}, {"aliases": {"cut": "open"}}, BOX),
        ({"a.json": labelme("line", [[20, 9], [60, 9]])}, {}, ("open", 20, 8, 60, 10)),
        ({"a.json": labelme("polygon", [[-9, 9], [9, 9], [5, 120]])}, {}, ("open", 0, 9, 9, 100)),
        (
            {"b.csv": "image;label;x1;y1;x2;y2\na.png;open;1,125;2,5;9;9"},
            {},
            ("open", 1.125, 2.5, 9, 9),
        ),
        ({"a.json": labelme("circle", [[40, 25], [43, 29]])}, {}, ("open", 35, 20, 45, 30)),
    ],
)
def test_units_and_names(tmp_path, contents, params, expected):
    assert Folder(tmp_path, IMAGE | contents, **params).boxes == [("a.png", *expected)]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.txt": "20 10 60 40 1\n\n20 10 60"}, "a.txt:3 expected `x1 y1 x2 y2 class`"),
        ({"a.txt": "hello"}, "a.txt:1 expected"),
        ({"a.txt": "20 10 260 40 1"}, "a.txt:1 .*60 px outside the 200 x 100 image"),
        ({"a.txt": "20 10 20 40 1"}, "has no area"),
        ({"a.txt": "20 10 nan 40 1"}, "not four finite numbers"),
        ({"a.txt": "20 10 60 40 7"}, "class '7' is not in annotate.classes"),
        ({"a.txt": "20 10 60 40 1".encode("utf-16")}, "not UTF-8"),
        ({"a.txt": "20,10,60,40,0.8,open"}, "predictions"),
        ({"b.txt": "20 10 60 40 1"}, "b.txt labels b, but there is no such image"),
        (NAMES | {"a.txt": "1 40 45 50 3"}, "pixel values"),
        (NAMES | {"a.txt": "2 0.5 0.5 0.1 0.1"}, "class number 2"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1"}, "no data.yaml"),
        (
            {"a.xml": voc(21, 11, 60, 40, size=(400, 200))},
            "states 400 x 200 px, but a.png is 200 x 100",
        ),
        ({"a.xml": voc(21, 11, 60, 40, name="scratch")}, "class 'scratch'"),
        ({"a.xml": voc(21, 11, 60, 40), "a.txt": ""}, "differently from a.txt"),
        (
            {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{LAUGHS}]><annotation>&e9;</annotation>'},
            "entities",
        ),
        ({"a.xml": "<annotation>" + "<a>" * 99999 + "</a>" * 99999 + "</annotation>"}, "nested"),
        ({"a.json": "[" * 99999 + "]" * 99999}, "nested"),
        ({"c.json": coco(bbox=[1, 1, 5, 5], category=9)}, "unknown category_id 9"),
        ({"c.json": coco("../../outside.png", bbox=[1, 1, 5, 5])}, "no such image"),
        ({"classes.txt": "a\n\nopen\nspur", "a.txt": "2 .5 .5 .1 .1"}, "could be 'open' or 'spur'"),
        ({"d.yaml": "names: [a b]\nnc: 2", "a.txt": "0 .5 .5 .1 .1"}, "d.yaml:2 nc is 2, but"),
        ({"obj.names": "a", "obj.data": "classes = 2"}, "obj.data says 2"),
        ({"d.yaml": 'names: [a]\npath: "D:\\x"', "a.txt": "0 .5 .5 .1 .1"}, "d.yaml:2 .*backslash"),
        (NAMES | {"a.txt": "1 0.2 0.25 0.2 0.3 0.87"}, "predictions"),
        (NAMES | {"a.txt": "1 0.2 0.25 0.2 0.3 0.87 12"}, "predictions"),
        ({"a.txt": "30 10 60 20 50 40 20 30 open 0.87"}, "predictions"),
        ({"a.txt": "30 10 60 20 50 40 20 30 1 0"}, "a.txt:1 expected"),
        ({"a.txt": "20 10 60 40 open 0.87"}, "a.txt:1 expected"),
        ({"a.json": '{"shapes": [{"label": "open", "score": 0.3}]}'}, "predictions"),
        ({"c.json": coco(segmentation=[[300, 1, 400, 1, 400, 9]])}, "a.png: .*outside"),
        ({"b.csv": "image,label,x,y,width,height\na.png,open,1,1,5,5"}, "lacks the columns x1"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, contents, message):
    (error,) = Folder(tmp_path, IMAGE | contents).errors
    assert re.search(message, error)


def test_two_exports_that_number_classes_differently(tmp_path):
    contents = {}
    for export, names in (("one", "[open, short]"), ("two", "[Short, Open]")):
        contents |= {
            f"{export}/data.yaml": f"names: {names}",
            f"{export}/images/01.png": (200, 100),
        }
        contents[f"{export}/labels/01.txt"] = "0 0.2 0.25 0.2 0.3"
    assert [box[:2] for box in Folder(tmp_path, contents).boxes] == [
        ("one/images/01.png", "open"),
        ("two/images/01.png", "short"),
    ]


def test_a_name_in_two_folders_is_never_mixed_up(tmp_path):
    images = {
        "mon/a.png": (200, 100),
        "tue/a.png": (200, 100),
        "mon/1.png": (9, 9),
        "mon/01.png": (9, 9),
    }
    folder = Folder(tmp_path, images | {"labels/tue/a.txt": "20 10 60 40 1", "mon/01.txt": ""})
    assert folder.states == {
        "mon/01.png": "clean",
        "mon/1.png": "unlabelled",
        "mon/a.png": "unlabelled",
        "tue/a.png": "labelled",
    }
    errors = Folder(tmp_path, {"c.json": coco(bbox=[1, 1, 5, 5]), "wed/1.txt": ""}).errors
    assert "could be mon/a.png or tue/a.png" in errors[0] and "no such image" in errors[1]


def test_clean_against_unlabelled(tmp_path):
    tasks = [
        {"data": {"image": "seen.png"}, "annotations": [{"result": []}]},
        {"data": {"image": "skipped.png"}, "annotations": [{"result": [], "was_cancelled": True}]},
        {"data": {"image": "waiting.png"}, "annotations": [], "predictions": [{"result": []}]},
    ]
    names = ["seen.png", "skipped.png", "waiting.png", "good/a.png", "defective/b.png", "row.png"]
    labels = {"p.json": json.dumps(tasks), "b.csv": "image,label,x1,y1,x2,y2\nrow.png,,,,,"}
    states = Folder(tmp_path, dict.fromkeys(names, (9, 9)) | labels).states
    assert {name for name in names if states[name] == "clean"} == {
        "seen.png",
        "good/a.png",
        "row.png",
    }


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_exif_rotation_follow_their_pixels(tmp_path, orientation):
    from aoi.pipeline.images.raster import read_raster

    pixels, exif = np.zeros((100, 200), np.uint8), Image.Exif()
    pixels[10:40, 20:60], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, quality=100)
    y, x = np.nonzero(read_raster(tmp_path / "a.jpg").window(0, 0, 100, 200) > 127)
    shown = ("a.jpg", "open", x.min(), y.min(), x.max() + 1, y.max() + 1)
    assert Folder(tmp_path, {"a.xml": voc(21, 11, 60, 40)}).boxes == [shown]
    assert Folder(
        tmp_path, {"a.xml": voc(x.min() + 1, y.min() + 1, *shown[4:], size=(100, 200))}
    ).boxes == [shown]


@pytest.mark.parametrize("case", SAME_BOX)
def test_a_mangled_file_never_crashes_or_gives_an_impossible_box(tmp_path, case, rng):
    Folder(tmp_path, IMAGE | SAME_BOX[case])
    name, text = list(SAME_BOX[case].items())[-1]
    tokens = re.findall(r'"[^"]*"|[\w.]+|.', text, re.DOTALL)
    refused = 0
    for _ in range(12):
        mangled = list(tokens)
        mangled[rng.integers(len(tokens))] = rng.choice(
            ["", "null", "[]", "{}", "-1", "1e999", '"x"', "\0"]
        )
        put(tmp_path, name, "".join(mangled))
        folder = Folder(tmp_path)
        refused += bool(folder.errors)
        assert all(
            0 <= x1 < x2 <= 200 and 0 <= y1 < y2 <= 100 for *_, x1, y1, x2, y2 in folder.boxes
        )
    assert refused > 0


@pytest.mark.parametrize("reference", ["2026-04-01/top/a.png", "D:/line/2026-04-01/top/a.png"])
def test_another_days_labels_never_land_on_this_days_image(tmp_path, reference):
    folder = Folder(
        tmp_path, {"2026-04-02/top/a.png": (200, 100), "c.json": coco(reference, bbox=[1, 1, 5, 5])}
    )
    assert folder.boxes == [] and "no such image" in folder.errors[0]


@pytest.mark.parametrize(("tag", "state"), [("Defective", "unlabelled"), ("OK", "clean")])
def test_a_board_tagged_defective_but_not_boxed_is_not_clean(tmp_path, tag, state):
    choice = {
        "data": {"image": "b.png"},
        "annotations": [{"result": [{"value": {"choices": [tag]}}]}],
    }
    labels = {
        "c.xml": cvat(f'<tag label="{tag}"/>'),
        "p.json": json.dumps([choice]),
        "d.json": json.dumps({"shapes": [], "flags": {tag: True, "blurred": False}}),
    }
    folder = Folder(tmp_path, dict.fromkeys(["a.png", "b.png", "d.png"], (200, 100)) | labels)
    assert set(folder.states.values()) == {state}


def test_tags_give_frames_their_verdicts_and_a_cameras_notes_do_no_harm(tmp_path):
    tags = '<tag label="quality"><attribute name="result">NG</attribute></tag>'
    labels = {
        "c.xml": cvat(tags),
        "b.json": '{"shapes": [], "flags": {"ok": true}}',
        "d.json": "{}",
    }
    frames = dict.fromkeys(["a.png", "b.png", "d.png"], (200, 100))
    folder = Folder(tmp_path, frames | labels, task=CODES)
    assert folder.states == {"a.png": "labelled", "b.png": "clean", "d.png": "unlabelled"}
    assert [(f.severity, f.file) for f in folder.findings] == [("note", "d.json")]


def test_an_ignored_class_may_be_a_point(tmp_path):
    contents = IMAGE | {"a.json": labelme("point", [[5, 5]])}
    assert "no area" in Folder(tmp_path, contents).errors[0]
    assert Folder(tmp_path, ignore=["open"]).errors == []


@pytest.mark.parametrize(("ours", "other"), [("2026-03-07", "2026-03-06"), ("lot-b", "lot-a")])
def test_a_label_file_in_one_folder_does_not_reach_into_its_neighbour(tmp_path, ours, other):
    contents = {f"{other}/cam1/a.png": (200, 100), f"{ours}/cam1/b.png": (200, 100)}
    folder = Folder(tmp_path, contents | {f"{ours}/l.json": coco("cam1/a.png", bbox=[1, 1, 9, 9])})
    assert folder.boxes == [] and "no such image" in folder.errors[0]


def test_finding_one_of_many_namesakes_does_not_try_them_all(monkeypatch):
    images = finder.ImageFinder(f"boards/sn{n}/top.png" for n in range(2000))
    assert images.find("top", "labels/sn5/top.txt") == "boards/sn5/top.png"  # builds the index
    looked_at, place = [], finder._place
    monkeypatch.setattr(finder, "_place", lambda folder: looked_at.append(folder) or place(folder))
    assert images.find("top", "labels/sn77/top.txt") == "boards/sn77/top.png"
    assert 0 < len(looked_at) < 10
    looked_at.clear()  # and from a folder that is only part of the path of the image
    assert images.find("top", "sn77/top.txt") == "boards/sn77/top.png"
    assert 0 < len(looked_at) < 10


@pytest.mark.parametrize(
    ("choice", "state"),
    [("Defective", "unlabelled"), ({"choices": ["bent", "ok"]}, "unlabelled"), ("OK", "clean")],
)
def test_a_choice_counts_whatever_its_tag_is_called(tmp_path, choice, state):
    task = {"image": "/data/a.png", "annotation_id": 1, "created_at": "2026", "quality": choice}
    assert Folder(tmp_path, IMAGE | {"l.json": json.dumps([task])}).states == {"a.png": state}


def test_a_label_file_may_be_named_like_a_licence(tmp_path):
    contents = {"license_1.png": (200, 100), "license_1.txt": "20 10 60 40 1", "LICENSE.txt": "MIT"}
    folder = Folder(tmp_path, contents)
    assert folder.boxes == [("license_1.png", *BOX)] and not folder.errors


def test_shares_in_a_format_of_pixels_are_refused(tmp_path):
    folder = Folder(tmp_path, IMAGE | {"l.json": coco(bbox=[0.1, 0.1, 0.3, 0.3])})
    assert "from 0 to 1" in folder.errors[0]


def test_a_populated_board_that_passed_its_test_is_not_taken_for_empty(tmp_path):
    contents = {
        "good/a.png": (200, 100),
        "b.png": (9, 9),
        "manifest.csv": "image,verdict\nb.png,ok",
    }
    assert set(Folder(tmp_path, contents, task=COMPONENTS).states.values()) == {"unlabelled"}


def test_classes_that_differ_at_an_end_or_between_digits_stay_apart(tmp_path):
    names = ["C", "C-", "-C", "R 1-10", "R 11-0"]
    rows = "".join(f"a.png,{name},1,1,9,9\n" for name in [*names, "r_1 10"])
    folder = Folder(tmp_path, IMAGE | {"l.csv": f"image,label,x1,y1,x2,y2\n{rows}"}, classes=names)
    assert sorted(box[1] for box in folder.boxes) == sorted([*names, "R 1-10"])
    assert [f.cause for f in folder.findings] == ["the class 'r_1 10' is read as 'R 1-10'"]
