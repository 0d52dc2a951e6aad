"""From the line's store back into a dataset, and the whole loop."""

import datetime
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import cv2
import pytest

import aoi
from aoi.pipeline.review.database import find_mongod
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.line_model import LineModel, Product
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.recipes import Recipe
from aoi.pipeline.station.station import Station, StationConfig
from aoi.pipeline.station.store.verdicts import open_store
from aoi.pipeline.tasks.codes import TASK as CODES
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.project import params_file
from aoi.project.dataset import Dataset
from aoi.project.guards import pointers
from tests.helpers import needs, put
from tests.station.stations import Darkness, bad, good, judge, served, station_in

STORED = Path(__file__).parents[1] / "stored/1"
LATER = datetime.datetime(2026, 5, 4, 7, 30)
# A process of its own, because FiftyOne binds to one database when it is imported.
ANNOTATOR = """
import json, sys
from aoi.project.dataset import Dataset
from aoi.project.actions.review_tables import ReviewOptions
from aoi.project.actions.review_session import review_session

truth = json.load(open(sys.argv[1]))
with review_session(Dataset.named("line"), may_join=False) as session:
    from aoi.pipeline.review.setup import first_view

    session.load(ReviewOptions())
    queue = first_view(session.store.open())
    assert queue.name == "from the line" and "good" in queue.values("suggested")
    for sample in list(queue):
        sample.tags.append(truth[sample.line_image])
        sample.save()
    assert session.pull()
"""


def collected(project):
    images = aoi.open_dataset("line", project=project.root).images
    images = images[images["image"].str.startswith("collected/")]
    rows = images.to_dict("records")
    return {dict(row["columns"])["line_image"]: row | dict(row["columns"]) for row in rows}


def test_kept_frames_arrive_once_unlabelled_and_only_the_sample_can_count_in_test(empty, tmp_path):
    pixels = cv2.imread(str(STORED / "template.png"), 0)[:200, :200]
    golden, other = put(tmp_path, "raw/golden.png", pixels), put(tmp_path, "b.png", pixels[::-1])

    def scan(template, corner, number):
        own = cv2.imread(str(template), 0)
        own[:8, :8], own[-1, number] = corner, 128
        return cv2.imencode(".png", own)[1].tobytes()

    for day in (1, 2, 3):
        put(tmp_path, f"raw/2026-03-0{day}/a.png", scan(golden, 255, day))
        put(tmp_path, f"raw/2026-03-0{day}/a.txt", "10 10 30 30 1\n")
    empty.aoi(
        "add", "line", tmp_path / "raw", "--task=defects", "--set=split.keep_together=nothing"
    )
    frames = {
        "sample": (scan(golden, 255, 10), golden),
        "=reject": (scan(golden, 0, 11), golden),
        "again": (scan(golden, 0, 11), golden),
        "near miss": (scan(other, 150, 12), other),
        "not kept": (scan(golden, 255, 13), golden),
        "unreadable": (b"junk", golden),
    }
    with station_in(tmp_path / "store") as station:
        for name, (content, template) in frames.items():
            judge(station, content, name, taken=LATER, template=template)
        station.store.mark(2, "false")
        assert "unreadable: is not a" in empty.aoi("collect", "--from", tmp_path / "store").stderr
    rows = collected(empty)
    assert {
        name: (row["kept_for"], row["split"], row.get("suggested")) for name, row in rows.items()
    } == {
        "sample": ("sample", "test", None),
        "=reject": ("reject", "train", "good"),
        "near miss": ("near miss", "train", None),
    }
    for name, row in rows.items():
        assert (row["state"], row["date"]) == ("unlabelled", LATER.date())
        assert (empty.raw / row["image"]).read_bytes() == frames[name][0]
        assert (empty.raw / row["template"]).read_bytes() == frames[name][1].read_bytes()
    assert rows["sample"]["template"] == "golden.png"
    assert "nothing was added" in empty.aoi("collect", "--from", tmp_path / "store").stdout
    assert "no line's store" in empty.aoi("collect", "--from", tmp_path / "raw", status=2).stderr


@pytest.fixture
def frames(empty, tmp_path, monkeypatch):
    """A project with a dataset of frames. DVC, which takes seconds, is left out."""
    monkeypatch.setattr(pointers, "record_folder", lambda _: None)
    put(tmp_path, "raw/2026-03-01/a.png", (64, 64))
    Dataset(empty.root, "line", CODES.params()).local.mkdir(parents=True, exist_ok=True)
    params_file.write_dataset(empty.root, "line", CODES.params())
    shutil.copytree(tmp_path / "raw", empty.raw)
    return empty


def test_no_character_in_a_frames_name_blocks_the_others(frames, tmp_path):
    names = ["a\rb.bmp", "a\nb.bmp", "a\r\nb.bmp", '=a,"b";\t-c\0\u2028.bmp', "# a.bmp"]
    changed = {"caf\udce9.bmp": "caf\\udce9.bmp", "b.bmp\r": "b.bmp", "c" * 200_000: "c" * 4096}
    with station_in(tmp_path / "store") as station:
        for name in (*names, *changed):
            judge(station, bad(), name, taken=LATER)
    frames.aoi("collect", "--from", tmp_path / "store")
    assert collected(frames).keys() == {*names, *changed.values()}


def test_another_machine_collects_one_cameras_frames_over_http(frames, tmp_path):
    recipes = {"cola": {"front": Darkness(), "back": Darkness()}}
    with station_in(tmp_path / "store", recipes=recipes) as station, served(station) as client:
        for name, back in ("a", bad()), ("b", good()):
            for camera, content in ("back", back), ("front", good() if name == "a" else bad()):
                part = judge(station, content, name, camera=camera, taken=LATER).part
            station.store.mark(part, "true")
        command = "collect", "--from", client.base_url
        assert "back, front" in frames.aoi(*command, status=2).stderr
        assert "2 of them new" in frames.aoi(*command, "--camera=back").stdout
    suggested = {name: row.get("suggested") for name, row in collected(frames).items()}
    assert suggested == {"a": "defective", "b": None}


def test_a_mark_arrives_though_its_picture_has_left_the_store(frames, tmp_path):
    with station_in(tmp_path / "store") as station:
        part = judge(station, bad(), "a", taken=LATER).part
        frames.aoi("collect", "--from", tmp_path / "store")
        assert station.store.mark(part, "false")
        station.store._make_room(0)
    frames.aoi("collect", "--from", tmp_path / "store")
    assert collected(frames)["a"]["suggested"] == "good"


def test_marks_that_are_set_changed_or_withdrawn_after_a_collect_arrive(frames, tmp_path):
    def suggested(**marks):
        for name, mark in marks.items():
            assert station.store.mark(parts[name], mark)
        before = {path: path.read_bytes() for path in frames.raw.rglob("*.*")}
        said = frames.aoi("collect", "--from", tmp_path / "store").stdout
        assert all(path.read_bytes() == content for path, content in before.items())
        assert ("nothing was added" in said) == (not marks)
        return {name: row.get("suggested") for name, row in collected(frames).items()}

    with station_in(tmp_path / "store") as station:
        parts = {name: judge(station, bad(), name, taken=LATER).part for name in "ab"}
        assert suggested(a="true") == {"a": "defective", "b": None}
        for _ in range(6):  # past the tenth file, and back to earlier states
            assert suggested(a="false", b="true") == {"a": "good", "b": "defective"}
            assert suggested(a=None, b="false") == {"a": None, "b": "good"}
        parts["c"] = judge(station, bad(), "c", taken=LATER).part
        wanted = {"a": "defective", "b": "good", "c": "good"}
        assert suggested(a="true", c="false") == suggested() == wanted
    frames.stages("ingest", "annotate")
    stored = [dict(cells) for cells in frames.table("images")["columns"]]
    assert {cells["line_image"]: cells["suggested"] for cells in stored if cells} == wanted
    assert frames.table("annotate_findings").empty


@pytest.mark.slow
def test_the_whole_loop_from_an_alarm_to_a_better_model_and_back(bottling, tmp_path):
    needs(find_mongod(), "MongoDB")
    project, live, store = bottling.copy(tmp_path / "project"), tmp_path / "live", tmp_path / "kept"
    project.aoi("deploy", "models/line", live)
    alarms = Alarms(print)
    models = LiveModel(live, partial(LineModel, product=Product()), alarms)
    first, truth = models.current.name, {}

    def run_under_a_dim_lamp(day):
        """The lines of a day's good bottles. The operator marks each reject."""
        models.check(), models.check()
        for frame in BottleLine(1, 80, 0.15, first_day=day).frames():
            jpeg = cv2.imencode(".jpg", cv2.convertScaleAbs(frame.pixels, alpha=0.4))[1].tobytes()
            judged = judge(station, jpeg, str(frame.taken), taken=frame.taken)
            station.store.mark(judged.part, "true" if frame.fault else "false")
            truth[str(frame.taken)] = "defective" if frame.fault else "clean"
            if not frame.fault:
                yield judged.result.to_dict()

    def rejected(lines):
        return sum(line["verdict"] != "pass" for line in lines)

    with open_store(store, 10**9) as opened:
        station = Station([Recipe("", 1, {"": models})], opened, alarms, StationConfig(sample=0.25))
        before = list(run_under_a_dim_lamp(20))
        assert "brightness" in alarms.on and rejected(before) > 20

        project.aoi("collect", "line", "--from", store)
        put(tmp_path, "truth.json", json.dumps(truth))
        project.sh(sys.executable, "-c", ANNOTATOR, tmp_path / "truth.json")
        project.set("train.steps=900")  # the fixture trains too briefly to learn two lamps
        assert "train" in project.repro()
        rows = collected(project).values()
        assert {row["kept_for"] for row in rows if row["split"] == "test"} == {"sample"}
        assert {row["state"] for row in rows} == {"clean", "labelled"}
        compared = json.loads(project.aoi("compare", "HEAD", "--json", status=None).stdout)
        metrics = {each["metric"]: each for each in compared["datasets"]["line"]["metrics"]}
        assert metrics["false_reject_rate"]["verdict"] == "better"

        project.aoi("deploy", "models/line", live)
        after = list(run_under_a_dim_lamp(21))
        assert first not in {line["model"] for line in after}
        assert rejected(after) < rejected(before) / 2 and "brightness" not in alarms.on

        project.aoi("rollback", live)
        assert next(run_under_a_dim_lamp(22))["model"] == first
