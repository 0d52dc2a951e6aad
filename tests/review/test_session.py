"""`aoi review` as a real process with a real MongoDB, edited as a script would."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from aoi.pipeline.annotations.corrections import Correction, add_corrections
from aoi.pipeline.review import database
from aoi.pipeline.system import files
from tests.helpers import put
from tests.review.driving import PATIENCE, Review, boxes_of, corrections_of


def corrections(project):
    return {
        path.name: path.read_text() for path in (project.root / "data/corrections").rglob("*.jsonl")
    }


def test_the_round_trip_through_a_crash_a_merge_and_a_rebuild(project, start):
    metrics = json.loads((project.root / "reports/line/metrics.json").read_text())
    first, second, third, *_ = project.scans("test")
    app = Review(start(project))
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
    assert len(app.dataset["saved_views"]) == 9 and app.samples.find_one({"shift": "late"})
    assert (
        app.samples.find_one({"synthetic": True, "method": "topology"})["source"]
        in project.table("images")["image"].tolist()
    )
    mongod = database._running((project.root / ".aoi/datasets/line/review").resolve())[0]
    family = [mongod, *psutil.Process(app.process.pid).children(recursive=True)]
    assert {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert app.end() == "No new edits.\n"
    assert corrections(project) == {} and not database._is_up(mongod)

    app = Review(start(project))
    assert "unchanged" in app.said
    tile = app.tile_with_a_box(first)
    box = tile["ground_truth"]["detections"][0]
    label = "short" if box["label"] != "short" else "open"
    app.edit(tile, {"$set": {"ground_truth.detections.0.label": label}})
    assert "Saved 1 correction" in project.sh("aoi", "review", "--pull")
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

    app = Review(start(project, "--against", "relabelled"))
    assert "0 newly missed" in app.said
    assert app.samples.find_one(
        {
            "image": first,
            "ground_truth.detections": {"$elemMatch": {"box_id": box["box_id"], "label": label}},
        }
    )
    assert app.samples.find_one({"image": third})["tags"] == ["exclude"]
    assert "No new edits" in app.end()


@pytest.fixture
def small(empty, tmp_path):
    """Four labelled photos, never trained on. Their manifest has awkward column names."""
    rows = ["image,pk,clean,reload,Save,to_dict,id,conflicts"]
    for name in "abcd":
        put(tmp_path / "source", f"{name}.png", (200, 100))
        rows.append(f"{name}.png,{name}1,2,3,4,5,6,7")
    put(tmp_path / "source", "manifest.csv", "\n".join(rows))
    boxes = [f"{name}.png,{label},{x},10,{x + 40},40" for name in "abcd" for label, x in PARTS]
    put(tmp_path / "source", "labels.csv", "\n".join(["image,label,x1,y1,x2,y2", *boxes]))
    empty.aoi("add", "line", tmp_path / "source", "--task", "components")
    return empty


PARTS = (("chip", 20), ("diode", 120))


@pytest.mark.slow
def test_what_an_annotator_made_outlives_a_reload_on_a_server_of_their_own(small, start, mongodb):
    app = Review(start(small, FIFTYONE_DATABASE_URI=mongodb))
    assert app.uri == mongodb and app.name.startswith("line-")
    assert not (small.root / ".aoi/datasets/line/review/data").exists()
    photo = app.samples.find_one({"image": "a.png"})
    names = ("pk", "clean", "reload", "save", "to_dict", "id", "conflicts")
    assert [photo[f"manifest_{name}"] for name in names] == ["a1", *"234567"]
    assert app.end() == "No new edits.\n"

    script = Path(__file__).with_name("annotator_script.py")
    said = small.sh("env", f"{database.URI_VARIABLE}={mongodb}", sys.executable, script)
    assert "The tag 'clean' in ground_truth (1) is no correction" in said
    assert sorted((correction.file, correction.now[0]) for correction in corrections_of(small)) == [
        ("a.png.jsonl", "diode"),
        ("b.png.jsonl", "diode"),  # made while the dataset was loading
    ]
    for image in ("moved/a.png", "b.png"):
        assert [box["label"] for box in boxes_of(app.samples.find_one({"image": image}))] == [
            "diode"
        ] * 2
    assert app.database.client.admin.command("ping")["ok"]  # aoi has not stopped this server


def test_fixes_whose_labels_or_image_have_changed_are_settled_in_the_review(small, start):
    about = {"who": "ann", "when": "", "subject": "gone"}
    stale = {
        "a.png": {"was": ("chip", 21, 10, 60, 40), "now": ("diode", 21, 10, 60, 40)},
        "b.png": {"was": None, "now": ("chip", 70, 50, 90, 70), "image_hash": "0" * 12},
        "c.png": {"was": None, "now": ("no such class", 70, 50, 90, 70)},
    }
    for image, change in stale.items():
        own = about | {"image_hash": files.hash_file(small.raw / image)[:12]} | change
        add_corrections(small.root / "data/corrections/line", image, [Correction(**own, id=image)])
    app = Review(start(small))
    assert "3 conflicts to settle" in app.said
    first, *others = app.samples.find({"conflicts.0": {"$exists": True}})
    app.edit(first, {"$set": {"proposals.detections.0.tags": ["accept"]}})
    for sample in others:
        app.edit(sample, {"$set": {"tags": ["settled"]}})
    assert "conflict" not in app.end()
    small.stages("ingest", "annotate")
    assert small.table("boxes").groupby("image")["label"].agg(sorted).tolist() == [
        ["diode", "diode"],
        ["chip", "chip", "diode"],
        ["chip", "diode"],
        ["chip", "diode"],
    ]


def test_another_tools_predictions_are_shown_and_compared_with_no_model(small, start, tmp_path):
    put(small.raw, "test.txt", "a.png\nb.png")
    put(small.raw, "train.txt", "c.png\nd.png")
    small.set("split.method=given")
    small.sh("dvc", "add", "data/raw/line")
    small.commit()
    header, chip, diode = "image,label,x1,y1,x2,y2,score", "chip,20,10,60,40", "diode,120,10,160,40"
    put(tmp_path, "old.csv", f"{header}\na.png,{chip},.9\na.png,{diode},.9\nb.png,{chip},.2")
    put(tmp_path, "new.csv", f"{header}\na.png,{chip},.9\nb.png,{chip},.9\nb.png,chip,0,0,9,9,.8")
    files = "--predictions", tmp_path / "new.csv", "--against", tmp_path / "old.csv"
    app = Review(start(small, *files))
    assert "1 newly missed, 1 newly found" in app.said
    a, b = (app.samples.find_one({"image": name}) for name in ("a.png", "b.png"))
    assert (a["misses"], a["false_calls"], a["change"]) == (1, 0, ["newly missed"])
    assert (b["misses"], b["false_calls"], b["change"]) == (1, 1, ["newly found"])
    app.end()


def test_dvc_repro_applies_a_fix_to_its_image_after_two_images_swap_names(small):
    image_hash = files.hash_file(small.raw / "a.png")[:12]
    correction = Correction(
        subject="excluded", was=None, now=True, who="", when="", image_hash=image_hash, id="1"
    )
    add_corrections(small.root / "data/corrections/line", "a.png", [correction])
    for old, new in ("ax", "ba", "xb"):
        (small.raw / f"{old}.png").rename(small.raw / f"{new}.png")
    small.repro("annotate@line")
    assert "a.png.jsonl is applied to b.png" in small.log
    assert small.table("labels").query("state == 'excluded'")["image"].tolist() == ["b.png"]


@pytest.mark.parametrize("sign", ["server.json", "media"])  # while importing, and while loading
def test_ctrl_c_during_the_start_ends_quietly(small, start, sign):
    folder = (small.root / ".aoi/datasets/line/review").resolve()
    process, deadline = start(small), time.monotonic() + PATIENCE
    while not (folder / sign).exists():
        assert time.monotonic() < deadline and process.poll() is None
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=PATIENCE)[0]
    assert said.endswith("No new edits.\n") and "Traceback" not in said and process.returncode == 0
    assert database.running_uri(folder) is None


def test_with_no_mongodb_two_lines_say_how_to_get_one(project, monkeypatch):
    monkeypatch.delenv(database.URI_VARIABLE, raising=False)
    monkeypatch.setattr(database, "find_mongod", lambda: None)
    first, second = project.aoi("review", status=2).stderr.splitlines()
    assert "needs MongoDB" in first and "conda-forge" in second
