import json
import shutil
import sys

import cv2
import numpy as np
import pytest

from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import Workers
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.pipeline.tasks.defects.params import DefectParams, ScanTiling
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.tiler import tile_images
from aoi.pipeline.tiles.windows import Window
from aoi.project import params_file
from aoi.project.actions import deeppcb
from tests.helpers import Folder, put


def template_of(project, image):
    return project.raw / project.table("images").set_index("image")["template"][image]


def test_inspect_agrees_with_predict_and_needs_no_torch(project):
    image = project.scans("test")[0]
    command = (
        "inspect",
        "models/line",
        project.raw / image,
        "--template",
        template_of(project, image),
        "--json",
    )
    printed = project.sh(sys.executable, "-X", "importtime", "-m", "aoi", *command, status=1)
    assert "onnxruntime" in printed and "torch" not in printed
    line = json.loads(printed.splitlines()[0])
    threshold = json.loads((project.root / "models/line/model.json").read_text())["threshold"]
    stored = project.table("predictions").query(f"image == @image and score >= {threshold}")
    assert line["verdict"] == "fail" and len(stored)
    assert [[d["label"], d["score"], *d["box"]] for d in line["detections"]] == stored[
        ["label", "score", *XYXY]
    ].to_numpy().tolist()


def test_what_cannot_be_judged_never_passes(project, tmp_path):
    template = project.raw / "templates/design-a.png"
    pixels = cv2.imread(str(template), 0)
    spoilt = {
        "half.png": pixels[:450],
        "mirror.png": pixels[::-1].copy(),
        "cut.png": template.read_bytes()[:999],
    }
    images = [
        template,
        *(put(tmp_path, name, content) for name, content in spoilt.items()),
        tmp_path / "none.png",
    ]
    printed = project.aoi(
        "inspect", "models/line", *images, "--template", template, "--json", status=2
    ).stdout
    lines = [json.loads(line) for line in printed.splitlines()]
    assert [line["image"] for line in lines] == [str(image) for image in images]
    assert [line["verdict"] for line in lines] == ["pass", *["error"] * 4]
    for line, reason in zip(
        lines[1:], ("does not cover", "mirrored", "truncated", "cannot be read")
    ):
        assert reason in line["reason"]
    (project.root / "models/line/judge.onnx").write_bytes(b"x")
    assert "damaged" in project.sh(
        "aoi", "inspect", "models/line", template, "--template", template, status=2
    )


def test_align_prints_the_warp_and_draws_it(trained, tmp_path):
    template = trained.raw / "templates/design-a.png"
    scan = put(
        tmp_path,
        "scan.png",
        np.pad(np.rot90(cv2.imread(str(template), 0), -1), 30, constant_values=255),
    )
    fit = json.loads(
        trained.aoi(
            "align", scan, "--template", template, "--json", "--overlay", tmp_path / "o.png"
        ).stdout
    )
    x, y, u, v = np.array(fit["points"]).T
    np.testing.assert_allclose([u, v], [729 - y, x + 30], atol=0.2)
    assert np.diff(np.unique(x)).max() <= 320 and fit["angle"] == pytest.approx(90, abs=0.01)
    assert np.ptp(cv2.imread(str(tmp_path / "o.png")), axis=2).mean() < 0.5


def test_add_leaves_its_source_alone_writes_the_split_and_takes_a_new_day(trained, empty, tmp_path):
    source = shutil.copytree(trained.raw, tmp_path / "source")
    before = {path: path.read_bytes() for path in source.rglob("*.*")}
    assert (
        "32 scans and 2 templates" in empty.aoi("add", "line", source, "--task", "defects").stdout
    )
    assert {path: path.read_bytes() for path in source.rglob("*.*")} == before
    assert "test_from: '2026-03-05'" in (empty.root / "params.yaml").read_text()

    put(tmp_path, "day/1.png", (200, 200))
    put(
        tmp_path, "day/manifest.csv", "image,template,date\n1.png,templates/design-a.png,2026-04-01"
    )
    assert "--into day" in empty.aoi("add", "line", tmp_path / "day", status=2).stderr
    assert "33 scans" in empty.aoi("add", "line", tmp_path / "day", "--into", "day").stdout
    empty.aoi("add", "line", tmp_path / "day", "--into", "../out", status=2)


def test_add_takes_classes_from_the_labels_and_checks_settings_first(empty, tmp_path):
    Folder(
        tmp_path / "in",
        {
            "a.png": (99, 99),
            "b.csv": "image,label,x1,y1,x2,y2\na.png,no,1,1,5,5\na.png,007,1,1,9,9",
        },
    )
    add = "add", "line", tmp_path / "in", "--task", "defects"
    assert "did you mean steps" in empty.aoi(*add, "--set", "train.step=1", status=2).stderr
    assert not empty.raw.exists()
    empty.aoi(*add, "--set", "split.test_days=[2026-01-02]", "--into", "2026-01-02")
    params = params_file.read_datasets(empty.root)["line"]
    assert (params.annotate.classes, params.split.method, params.split.test_days) == (
        ["007", "no"],
        "date",
        ["2026-01-02"],
    )


def test_fetch_takes_the_pinned_commit_and_verifies_it(empty, tmp_path, monkeypatch):
    mirror = type(empty)(tmp_path / "mirror")
    data = mirror.root / "PCBData"
    Folder(
        data,
        {
            "a_test.jpg": (99, 99),
            "a_temp.jpg": (99, 99),
            "trainval.txt": "a.jpg a.txt",
            "a.txt": "",
        },
    )
    mirror.sh("git", "init", "-q")
    mirror.commit()
    monkeypatch.setattr(deeppcb, "COMMIT", mirror.sh("git", "rev-parse", "HEAD").strip())
    monkeypatch.setattr(deeppcb, "DIGEST", deeppcb.digest(data))
    put(data, "a.txt", "1 1 9 9 1")
    mirror.commit()
    assert (
        "not DeepPCB as published" in empty.aoi("fetch", "deeppcb", "--from", data, status=2).stderr
    )
    result = empty.aoi("fetch", "deeppcb", "--from", mirror.root.as_uri())
    assert "research use only" in result.stderr and "1 clean" in result.stdout


@pytest.mark.parametrize("name", ["coco", "voc", "yolo", "csv", "deeppcb"])
def test_export_then_import_returns_every_box_and_state(empty, tmp_path, rng, name):
    classes = ["=cmd|'/c calc'!A1", 'a <b> & "c"', "划痕"]
    images = ["mon/007.PNG", "-tue/b c.png", "板.png", "clean.png", "unseen.png"]
    rows = [
        [
            image,
            rng.choice(classes).replace('"', '""'),
            *rng.uniform(0, 90, 2),
            *rng.uniform(95, 150, 2),
        ]
        for image in images[:3] * 4
    ]
    table = "".join('"{}","{}",{},{},{},{}\n'.format(*row) for row in rows)
    contents = dict.fromkeys(images, (4001, 150)) | {
        "clean.txt": "",
        "b.csv": "image,label,x1,y1,x2,y2\n" + table,
    }
    source = Folder(tmp_path / "in", contents, classes=classes)
    empty.aoi("add", "line", tmp_path / "in", "--task", "defects")
    empty.aoi("export", "line", "--format", name, "--out", tmp_path / "out")
    empty.aoi("export", "line", "--format", name, "--out", tmp_path / "out", status=2)
    back = Folder(
        tmp_path / "out",
        dict.fromkeys(images if name == "deeppcb" else (), (4001, 150)),
        classes=classes,
    )

    def bare(image):
        return image.removeprefix("images/").removeprefix("JPEGImages/")

    assert (
        back.errors == []
        and {bare(image): state for image, state in back.states.items()} == source.states
    )
    assert len(back.boxes) == len(source.boxes) == 12
    for image, label, *corners in source.boxes:
        rivals = np.array(
            [box[2:] for box in back.boxes if (bare(box[0]), box[1]) == (image, label)]
        )
        assert np.abs(rivals - corners).max(1).min() <= (0.5 if name == "deeppcb" else 0.01)
    if name == "csv":
        cells = (tmp_path / "out/boxes.csv").read_text().replace("\n", ",").split(",")
        assert not [cell for cell in cells if cell.startswith(("=", "-", "+", "@"))]


def test_export_of_tiles_and_predictions_by_split(project, tmp_path):
    project.aoi(
        "export",
        "line",
        "--format",
        "yolo",
        "--tiles",
        "--split",
        "val",
        "--out",
        tmp_path / "tiles",
    )
    tiles = Folder(tmp_path / "tiles")
    assert (
        tiles.errors == []
        and len(tiles.images) == 4 * (project.table("splits")["split"] == "val").sum()
    )
    whole = [box for box in tiles.boxes if min(box[2:]) > 0 and max(box[2:]) < 640]
    assert whole
    for image, _, *corners in whole:
        x1, y1, x2, y2 = map(round, corners)
        scan, template = (
            cv2.imread(str(tmp_path / "tiles" / p), 0)
            for p in (image, tiles.images[image]["template"])
        )
        assert np.count_nonzero((scan != template)[y1:y2, x1:x2]) > 10

    project.aoi("export", "line", "--format", "coco", "--predictions", "--out", tmp_path / "coco")
    written = json.loads((tmp_path / "coco/annotations.json").read_text())["annotations"]
    assert [a["score"] for a in written] == project.table("predictions")["score"].tolist()


def test_a_difference_too_large_for_any_training_sample_fails_for_certain(trained, tmp_path):
    template = trained.raw / "templates/design-a.png"
    pixels = cv2.imread(str(template), 0)
    pixels[200:320, 300:450] ^= 255
    command = "inspect", "models/line", put(tmp_path, "a.png", pixels), "--template", template
    calls = json.loads(trained.aoi(*command, "--json", status=1).stdout)["detections"]
    assert (calls[0]["label"], calls[0]["score"]) == ("short", 1)  # the patch joins several nets
    corners = np.array([call["box"] for call in calls]).reshape(-1, 2)
    assert [*corners.min(0), *corners.max(0)] == pytest.approx([300, 200, 450, 320], abs=20)


def test_a_refused_scan_does_not_cost_the_others_their_template(layout, tmp_path):
    board = ~(layout[:300, :300] * np.uint8(255))
    rows = Folder(
        tmp_path / "raw", {"a.png": (300, 300), "b.png": board, "templates/t.png": board}
    ).images
    shards, options = tmp_path / "tiles", {"code": "", "workers": Workers()}
    images = tables.from_rows(rows.values(), tables.IMAGES)
    tiled = tile_images(images, tmp_path / "raw", shards, ScanTiling(), DEFECTS, **options)
    assert [finding.image for finding in tiled.findings] == ["a.png"]
    tiles = tables.records(tables.joined(tiled.tiles(), tables.TILES), TileRow)
    store = TileStore(tmp_path).index(shards, tiles)
    scan, template = store.read_window(Window.of_tile(tiles[0]))
    assert np.array_equal(template, board) and np.array_equal(scan, board)


@pytest.mark.parametrize("change", ["tile.overlap=96", "annotate.classes", "threshold"])
def test_predictions_that_are_out_of_date_are_not_exported(project, tmp_path, change):
    if change == "threshold":
        card = project.root / "models/line/model.json"
        card.write_text(json.dumps(json.loads(card.read_text()) | {"threshold": 0.123}))
    elif change == "annotate.classes":
        project.set("annotate.classes=[open, short, mousebite, spur, copper]")
        project.set("annotate.ignore=[pin-hole]")
    else:
        project.set(change)
    options = "--format=coco", "--predictions", "--out", tmp_path / "out"
    assert "up-to-date" in project.aoi("export", "line", *options, status=2).stderr


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{train: &t {seed: 1}}", "{train: *t}"),
        ("&a {train: {seed: 1}}", "*a"),
        ("&a {train: {seed: 1}}", "{<<: *a}"),
    ],
)
@pytest.mark.parametrize(("changed", "other"), ["ab", "ba"])
def test_a_setting_stays_within_its_dataset_despite_anchors(
    tmp_path, first, second, changed, other
):
    path = put(tmp_path, "params.yaml", f"datasets:\n  a: {first}\n  b: {second}\n")
    params_file.write_dataset(tmp_path, changed, DefectParams(train={"seed": 5}))
    entries = params_file.parse(path.read_text())["datasets"]
    assert (entries[changed]["train"]["seed"], entries[other]["train"]["seed"]) == (5, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["train.model=ink-count", "train.steps=9"], "no use for steps"),
        (["train.preset=transfer"], "needs a model to start_from"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        params_file.with_settings(CodeParams(), settings)


@pytest.mark.parametrize("text", ["0,2", "[0, 2]", " 0, 2"])
def test_a_list_may_be_set_without_brackets(text):
    settings = ["train.model=classical", "train.scales=[1]", f"train.scales={text}"]
    assert params_file.with_settings(PartParams(), settings).train.scales == [0, 2]
