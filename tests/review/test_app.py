"""`aoi review` as a real process, with a real MongoDB and the real App."""

import json
import re
import shutil
import signal
import subprocess

import cv2
import numpy as np
import psutil
import pymongo
import pytest

from aoi.pipeline.boxes import XYXY
from aoi.pipeline.review import database
from tests.helpers import ENVIRONMENT, browser, needs, put


class Open:
    def __init__(self, project, *options):
        needs(database.find_mongod(), "MongoDB")
        environment = {k: v for k, v in ENVIRONMENT.items() if k != database.URI_VARIABLE}
        self.process = subprocess.Popen(
            ["aoi", "review", "--no-browser", *options],
            cwd=project.root,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.said = ""
        while "Ctrl-C" not in self.said:
            self.said += (line := self.process.stdout.readline())
            assert line, self.said
        self.address = re.search(r"http://127\.0\.0\.1:\d+", self.said)[0]
        self.database = pymongo.MongoClient(re.search(r"mongodb://[\d.:]+", self.said)[0]).fiftyone
        self.dataset = self.database.datasets.find_one({"name": "line"})
        self.samples = self.database[self.dataset["sample_collection_name"]]

    def tile_with_a_box(self, image):
        tiles = self.samples.find({"image": image})
        return next(t for t in tiles if any(d["counted"] for d in t["ground_truth"]["detections"]))

    def edit(self, tile, change):
        self.samples.update_one({"_id": tile["_id"]}, change)

    def end(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait(60)
        return self.process.stdout.read() if how == signal.SIGINT else ""


@pytest.fixture
def review(project):
    opened = []
    yield lambda *options: opened.append(Open(project, *options)) or opened[-1]
    for each in opened:
        each.process.kill()
    if server := database._running((project.root / ".aoi/datasets/line/review").resolve()):
        server[0].kill()


def corrections(project):
    return {
        path.name: path.read_text() for path in (project.root / "data/corrections").rglob("*.jsonl")
    }


def test_the_round_trip_through_a_crash_a_merge_and_a_rebuild(project, review):
    metrics = json.loads((project.root / "reports/line/metrics.json").read_text())
    first, second, third, *_ = project.scans("test")
    app = review()
    marks = [
        (field, detection["eval"])
        for tile in app.samples.find({"split": "test"})
        for field in ("ground_truth", "predictions")
        for detection in tile[field]["detections"]
        if detection["counted"]
    ]
    expected = [metrics["defects"] - metrics["escapes"], metrics["escapes"], metrics["false_calls"]]
    assert [
        marks.count(m)
        for m in (("ground_truth", "tp"), ("ground_truth", "fn"), ("predictions", "fp"))
    ] == expected
    assert len(app.dataset["saved_views"]) == 6 and app.samples.find_one({"shift": "late"})
    assert (
        app.samples.find_one({"synthetic": True, "method": "topology"})["source"]
        in project.table("images")["image"].tolist()
    )
    mongod = database._running((project.root / ".aoi/datasets/line/review").resolve())[0]
    family = [mongod, *psutil.Process(app.process.pid).children(recursive=True)]
    assert {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert (
        "No new edits" in app.end() and corrections(project) == {} and not database._is_up(mongod)
    )

    app = review()
    assert "unchanged" in app.said
    tile = app.tile_with_a_box(first)
    box = tile["ground_truth"]["detections"][0]
    label = "short" if box["label"] != "short" else "open"
    app.edit(tile, {"$set": {"ground_truth.detections.0.label": label}})
    assert "Saved 1 fix" in project.sh("aoi", "review", "--pull")
    saved = corrections(project)
    assert "No new edits" in project.sh("aoi", "review", "--pull") and corrections(project) == saved
    project.sh("git", "checkout", "-qb", "relabelled")
    project.commit()

    # Unsaved edits, a crash, and another branch.
    app.edit(app.tile_with_a_box(second), {"$push": {"tags": "clean"}})
    app.edit(app.tile_with_a_box(third), {"$push": {"tags": "exclude"}})
    app.edit(tile, {"$push": {"tags": "defective"}})
    app.end(signal.SIGKILL)
    project.sh("git", "checkout", "-q", "-")
    assert "on 3 images" in project.sh("aoi", "review", "--pull")
    project.commit()
    project.sh("git", "merge", "--no-edit", "relabelled")
    assert project.repro() == {"annotate", "split", "select", "evaluate"}
    states = project.table("labels").set_index("image")["state"]
    assert (states[second], states[third]) == ("clean", "excluded")
    assert project.table("boxes").set_index("box_id")["label"][box["box_id"]] == label

    app = review("--against", "relabelled")
    assert "0 newly missed" in app.said
    assert app.samples.find_one(
        {
            "image": first,
            "ground_truth.detections": {"$elemMatch": {"box_id": box["box_id"], "label": label}},
        }
    )
    assert app.samples.find_one({"image": third})["tags"] == ["exclude"]
    assert "No new edits" in app.end()


def test_a_box_dragged_in_the_app_before_any_training_moves_in_the_table(project, review):
    needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    image = project.scans("train")[0]
    # Large, so that its middle is clear of the handles that resize it.
    put(project.raw, image.replace(".png", ".txt"), "430 330 550 450 1")
    project.stages("annotate")
    before = project.table("boxes").set_index("box_id")
    shutil.rmtree(project.root / "models/line")
    app = review()
    tile = app.tile_with_a_box(image)
    box = next(d for d in tile["ground_truth"]["detections"] if d["counted"])
    x, y, width, height = box["bounding_box"]

    def stored():
        detections = app.samples.find_one({"_id": tile["_id"]})["ground_truth"]["detections"]
        return next(d["bounding_box"] for d in detections if d["_id"] == box["_id"])

    with browser(app.address) as page:
        page.get_by_text("Dismiss").click()
        page.goto(f"{app.address}/datasets/line?id={tile['_id']}")
        page.get_by_text("Annotate", exact=True).click()
        canvas = page.locator("[data-cy=lighter-sample-renderer-canvas]")
        page.locator("[data-cy=modal]").get_by_text(box["label"], exact=True).first.wait_for()
        page.wait_for_timeout(2000)
        # The picture is wider than the canvas, so it fills the width and is centred in height.
        area = canvas.bounding_box()
        zoom = area["width"] / tile["metadata"]["width"]
        left = area["x"] + (x + width / 2) * area["width"]
        top = area["y"] + area["height"] / 2 + (y + height / 2 - 0.5) * 640 * zoom
        page.mouse.click(left, top)
        page.wait_for_timeout(1500)
        page.mouse.down()
        page.mouse.move(left + 12, top - 20, steps=8)
        page.mouse.up()
        for _ in range(120):  # the App saves a moment after an edit
            if stored() != box["bounding_box"]:
                break
            page.wait_for_timeout(250)
    assert "Saved 1 fix" in app.end()
    project.stages("annotate")
    after = project.table("boxes").set_index("box_id")
    moved = after[XYXY] - before[XYXY]
    turn = np.cos(np.radians(project.table("alignments").set_index("image")["angle"][image]))
    np.testing.assert_allclose(
        moved.loc[box["box_id"]], turn * np.array([12, -20] * 2) / zoom, atol=2.5
    )
    assert len(after) == len(before) and not moved.drop(box["box_id"]).to_numpy().any()


@pytest.fixture
def review_of(tmp_path):
    opened = []

    def start(trained):
        project = trained.copy(tmp_path / "project")
        opened.append(Open(project))
        return project, opened[-1]

    yield start
    for each in opened:
        each.end()


def test_verdicts_on_codes_come_back_by_tag_and_by_box(bottling, review_of):
    project, app = review_of(bottling)
    (good, other, *_), (bad, *_) = project.scans("test", "clean"), project.scans("test")
    frames = list(app.samples.find({"split": "test"}))
    assert [sum(f[key] for f in frames) for key in ("misses", "false_calls")] == [
        project.metrics()[key] for key in ("escapes", "false_calls")
    ]
    box = app.tile_with_a_box(bad)["ground_truth"]
    app.edit(app.samples.find_one({"image": good}), {"$set": {"tags": ["defective"]}})
    app.edit(app.samples.find_one({"image": other}), {"$set": {"ground_truth": box}})
    app.edit(app.tile_with_a_box(bad), {"$set": {"ground_truth.detections": []}})
    assert "Saved 3 fixes" in project.sh("aoi", "review", "--pull")
    project.stages("annotate")
    verdicts = project.table("labels").set_index("image")["verdict"]
    assert verdicts[[good, other, bad]].tolist() == ["defective", "defective", "good"]


def test_a_photo_is_one_sample_and_its_boxes_move_in_its_own_pixels(assembly, review_of):
    project, app = review_of(assembly)
    image, before = project.scans("test")[0], project.table("boxes").set_index(["image", "box_id"])
    (photo,) = app.samples.find({"image": image})
    assert cv2.imread(photo["filepath"]).shape == (800, 1100, 3)
    misses = sum(each["misses"] for each in app.samples.find({"split": "test"}))
    assert misses == project.metrics()["escapes"]
    app.edit(photo, {"$inc": {"ground_truth.detections.0.bounding_box.0": 5 / 1100}})
    assert "Saved 1 fix" in project.sh("aoi", "review", "--pull")
    project.stages("annotate")
    moved = project.table("boxes").set_index(["image", "box_id"])[XYXY] - before[XYXY]
    assert moved[moved.any(axis=1)].to_numpy().tolist() == [[5, 0, 5, 0]]


def test_with_no_mongodb_two_lines_say_how_to_get_one(project, monkeypatch):
    monkeypatch.delenv(database.URI_VARIABLE, raising=False)
    monkeypatch.setattr(database, "find_mongod", lambda: None)
    first, second = project.aoi("review", status=2).stderr.splitlines()
    assert "needs MongoDB" in first and "conda-forge" in second
