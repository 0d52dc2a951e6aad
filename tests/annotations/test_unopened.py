"""CVAT exports an image that nobody opened just as it does a clean one."""

import json

import pytest

from aoi.pipeline.tasks.components import TASK as COMPONENTS
from tests.helpers import Folder

BOX = '<box label="open" xtl="20" ytl="10" xbr="60" ybr="40"/>'
LINE = "0 0.2 0.25 0.2 0.3"
OBJECT = (
    "<object><name>open</name>"
    "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>40</ymax></bndbox></object>"
)
UNKNOWN = "<database>Unknown</database><annotation>Unknown</annotation><image>Unknown</image>"
YAML = "names:\n  0: open\npath: .\ntrain: train.txt\n"


def xml(a=BOX, b=""):
    images = f'<image name="a.png">{a}</image><image name="b.png">{b}</image>'
    return {"annotations.xml": f"<annotations>{images}</annotations>"}


def coco(licenses):
    content = {
        "licenses": licenses,
        "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
        "categories": [{"id": 1, "name": "open"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 30]}],
    }
    return {"annotations/instances_default.json": json.dumps(content)}


def voc(source):
    return {
        f"Annotations/{stem}.xml": f"<annotation><source>{source}</source>{own}</annotation>"
        for stem, own in (("a", OBJECT), ("b", ""))
    }


def darknet(folder):
    return {"obj.names": "open", f"{folder}/a.txt": LINE, f"{folder}/b.txt": ""}


def ultralytics(prefix):
    listed = "".join(f"{prefix}images/train/{stem}.png\n" for stem in "ab")
    labels = {"labels/train/a.txt": LINE, "labels/train/b.txt": ""}
    return {"data.yaml": YAML, "train.txt": listed} | labels


FROM_CVAT = {
    "xml": xml(),
    "coco": coco([{"name": "", "id": 0, "url": ""}]),
    "voc": voc(UNKNOWN),
    "labelme": voc("<sourceImage/><sourceAnnotation>Datumaro</sourceAnnotation>"),
    "yolo": darknet("obj_Train_data"),
    "ultralytics": ultralytics("data/"),
}
FROM_OTHERS = {
    "coco": coco([]),
    "labelImg": voc("<database>Unknown</database>"),
    "darknet": darknet("labels"),
    "ultralytics": ultralytics("./"),
}


def read(root, export, **options):
    """The state of b.png, which has no box, and the images that are warned of."""
    contents = export | {f"images/train/{stem}.png": (200, 100) for stem in "ab"}
    folder = Folder(root, {f"task [1]/{name}": own for name, own in contents.items()}, **options)
    assert not folder.errors and folder.states["task [1]/images/train/a.png"] == "labelled"
    warned = [f.image[-5:] for f in folder.findings if f.check == "unopened-task"]
    return folder.states["task [1]/images/train/b.png"], warned


@pytest.mark.parametrize("export", FROM_CVAT.values(), ids=FROM_CVAT)
def test_an_empty_image_from_cvat_is_unlabelled_unless_the_task_is_finished(tmp_path, export):
    assert read(tmp_path, export) == ("unlabelled", ["b.png"])
    assert read(tmp_path, export, finished=["task", "other/*"]) == ("unlabelled", ["b.png"])
    for pattern in ("task [1]", "./task [1]/", "task*"):
        assert read(tmp_path, export, finished=[pattern]) == ("clean", [])
    assert read(tmp_path, export, task=COMPONENTS, finished=["*"]) == ("clean", [])


@pytest.mark.parametrize("export", FROM_OTHERS.values(), ids=FROM_OTHERS)
def test_an_empty_image_from_another_tool_is_clean(tmp_path, export):
    assert read(tmp_path, export) == ("clean", [])


@pytest.mark.parametrize(
    "export",
    [
        xml(b='<tag label="OK"/>'),
        xml(b=BOX.replace("open", "aoi-checked")),
        xml() | {"manifest.csv": "image,verdict\nb.png,good"},
    ],
)
def test_a_tag_a_marker_or_a_verdict_shows_that_it_was_looked_at(tmp_path, export):
    assert read(tmp_path, export) == ("clean", [])


def test_two_exports_of_a_task_that_was_labelled_in_turns_do_not_disagree(tmp_path):
    later = {"later.xml": xml(a="", b=BOX)["annotations.xml"]}
    assert read(tmp_path, xml() | later) == ("labelled", [])
