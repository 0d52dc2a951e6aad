"""Each of our own parsers, on seeded damage: a result or an InputError, and never a crash."""

import json
import random
import re
import time
from pathlib import Path

import cv2
import pytest

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.annotations.formats import EXPORT_FORMATS
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.images.raster import read_colour, read_raster
from aoi.pipeline.schema.deeppcb import CLASSES as DEFECT_CLASSES
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.station.camera.journal import read_journal
from aoi.pipeline.system.errors import InputError, raise_errors
from aoi.project import params_file
from tests.helpers import Folder, put

STORED = Path(__file__).with_name("stored") / "1"
ROUNDS = 100
ODD = [
    "",
    "-1",
    "1e999",
    "nan",
    "null",
    "[]",
    "{}",
    "true",
    '"x"',
    "9" * 400,
    "\0",
    "../..",
    "\n",
    '"',
    "<",
    ",",
    "٣",
    "0",
]
PICTURES = [
    Picture(
        "a.png",
        100,
        100,
        "train",
        [Box("open", 10, 10, 30, 40), Box("spur", 50, 5, 70, 25)],
    )
]
REGION = {"type": "rectanglelabels", "original_width": 100, "original_height": 100}
VALUE = {"x": 10, "y": 10, "width": 20, "height": 30, "rotation": 5, "rectanglelabels": ["open"]}
SHAPE = {"label": "open", "shape_type": "rectangle", "points": [[10, 10], [30, 40]]}
FOLDERS = {
    **{
        name: dict(EXPORT_FORMATS[name].write(PICTURES, DEFECT_CLASSES))
        for name in ("coco", "voc", "yolo", "csv")
    },
    "deeppcb": {"a.txt": "10 10 30 40 1\n50,5,70,25,4\n"},
    "cvat": {
        "annotations.xml": "<annotations><version>1.1</version>"
        '<image name="a.png" width="100" height="100">'
        '<box label="open" xtl="10" ytl="10" xbr="30" ybr="40" rotation="5"/>'
        '<polygon label="spur" points="5,5;9,5;9,9"/></image></annotations>'
    },
    "label-studio": {
        "t.json": json.dumps(
            [{"data": {"image": "a.png"}, "annotations": [{"result": [REGION | {"value": VALUE}]}]}]
        )
    },
    "labelme": {
        "a.json": json.dumps(
            {"imagePath": "a.png", "imageWidth": 100, "imageHeight": 100, "shapes": [SHAPE]}
        )
    },
    "dota": {"a.txt": "gsd:0.1\n10 10 30 12 28 40 8 38 open 0\n50 5 70 5 70 25 50 25 spur 1\n"},
    "pose": {
        "data.yaml": "path: .\ntest: [images]\nnc: 1\nnames: {0: open}\nkpt_shape: [1, 3]\n",
        "a.txt": "0,0.5,0.5,0.2,0.2,0.5,0.5,2,7\n",
    },
    "splits": {
        "a.txt": "10 10 30 40 1\n",
        "test_list.txt": "# held out\nimages/a.png a.txt\n",
        "split.json": '{"test": ["a.png"], "train": []}',
        "split.csv": "file,subset\na.png,test\n",
    },
    "manifest": {
        "manifest.csv": "Lot 7\nimage;date;split;verdict\na.png;13/04/2026 02:00;train;good\n"
    },
}


def damaged(text, rng):
    """One or two tokens are replaced, dropped or doubled, and now and then the end is lost."""
    tokens = re.findall(r'"[^"\n]*"|[\w.]+|\W', text)
    for _ in range(rng.randint(1, 2)):
        at = rng.choice([n for n, token in enumerate(tokens) if token.strip()] or [0])
        tokens[at] = rng.choice(
            [rng.choice(ODD), rng.choice(ODD), rng.choice(tokens), tokens[at] * 2]
        )
    return "".join(tokens[: rng.randrange(len(tokens)) if rng.random() < 0.1 else None])


@pytest.mark.parametrize("name", FOLDERS)
def test_labels_and_manifests(tmp_path, name):
    rng, contents = random.Random(0), FOLDERS[name]
    whole = Folder(tmp_path, {"images/a.png": (100, 100), **contents})
    assert not whole.errors and (whole.boxes or name == "manifest")
    refused = 0
    for _ in range(ROUNDS):
        path = rng.choice([path for path in sorted(contents) if contents[path].strip()])
        folder = Folder(tmp_path, contents | {path: damaged(contents[path], rng)})
        refused += bool(folder.errors)
        for _, label, x1, y1, x2, y2 in folder.boxes:
            assert label in DEFECT_CLASSES and 0 <= x1 < x2 <= 100 and 0 <= y1 < y2 <= 100
    assert 0 < refused < ROUNDS


FILLINGS = ["1", "1 ", "0.1,", " ", "\n", ", 1:11"]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.txt", ""),
        ("a.txt", "1 1 9 9 "),
        ("a.txt", "1 1 9 1 9 9 1 9 open"),
        ("test.txt", "a"),
        ("manifest.csv", 'image,date\na.png,"2026-04-03'),
        ("b.csv", 'image,label,x1,y1,x2,y2\na.png,open,1,1,9,"'),
    ],
)
def test_an_endless_line_takes_time_in_proportion(tmp_path, name, start):
    begun = time.process_time()
    for filling in FILLINGS:
        text = start + filling * (100_000 // len(filling)) + "x!" + ('"' if '"' in start else "")
        assert Folder(tmp_path, {"a.png": (9, 9), name: text}).errors
    assert time.process_time() - begun < 10  # quadratic time would take minutes


def checked_corrections(root):
    corrections, findings = read_corrections(root)
    raise_errors(findings, root)
    return corrections


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("params.yaml", lambda: (STORED / "params.yaml").read_text(), params_file.read_datasets),
        (
            "model.json",
            lambda: (STORED / "models/codes/model.json").read_text(),
            read_model_manifest,
        ),
        ("a.jsonl", lambda: next(STORED.rglob("*.jsonl")).read_text(), checked_corrections),
        (
            "journal",
            lambda: '["a.bmp", [3, 17]]\n["b.bmp", null]\n',
            lambda root: read_journal(root / "journal"),
        ),
    ],
)
def test_stored_text(tmp_path, name, text, read):
    rng, refused = random.Random(0), 0
    put(tmp_path, name, text())
    assert read(tmp_path)
    for _ in range(ROUNDS // 3):
        put(tmp_path, name, damaged(text(), rng))
        try:
            read(tmp_path)
        except InputError as error:
            assert name in str(error) or "dataset" in str(error)
            refused += 1
    assert refused > 0


@pytest.mark.parametrize("suffix", [".bmp", ".png", ".jpg", ".tif"])
@pytest.mark.parametrize("read", [read_raster, read_colour])
def test_images(tmp_path, rng, suffix, read):
    whole, refused = cv2.imencode(suffix, rng.integers(0, 256, (24, 32), "u1"))[1], 0
    read(put(tmp_path, f"a{suffix}", whole.tobytes()))
    for _ in range(ROUNDS):
        data = whole.copy()
        data[rng.integers(-120, 120, 2)] = rng.choice([0, 1, 127, 255], 2)
        try:
            read(put(tmp_path, f"a{suffix}", data.tobytes()))
        except InputError:
            refused += 1
    # PNG has checksums, so only a byte that kept its value or lies after the pixels can pass.
    assert refused > 0.9 * ROUNDS if suffix == ".png" else 0 < refused < ROUNDS
