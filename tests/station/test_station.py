"""A station's verdicts: frozen cameras, the store and its budget, and a change of model."""

import json
import shutil
import sqlite3
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from aoi import InputError
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.frames import Frame
from aoi.pipeline.station.line_model import LineModel, Product
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.plc.part_signal import VerdictCode
from aoi.pipeline.station.store.verdicts import kept_records, open_store
from tests.basics import put, run_aoi
from tests.station.stations import (
    Counting,
    Darkness,
    bad,
    good,
    judge,
    judge_frame,
    picture,
    station_in,
)

STORED = Path(__file__).parents[1] / "stored/1"


def verdicts(station, frames, **known):
    return [judge(station, frame, **known).result.verdict for frame in frames]


def with_comment(jpeg, text):
    return jpeg[:2] + b"\xff\xfe" + (len(text) + 2).to_bytes(2) + text + jpeg[2:]


def test_a_frozen_camera_gets_one_pass_also_with_new_headers_and_across_a_restart(tmp_path):
    frame = good(".jpg")
    with station_in(tmp_path) as station:
        frozen = [frame, frame, with_comment(frame, b"12:00:01"), with_comment(frame, b"12:00:02")]
        assert verdicts(station, frozen) == ["pass", "error", "error", "error"]
        assert "last 4 frames" in station.alarms.on["frozen"]
        assert verdicts(station, [good(), frame]) == ["pass"] * 2 and not station.alarms.on
    with station_in(tmp_path) as station:
        assert "frozen" in judge(station, frame).result.reason
    with station_in(tmp_path, allow_repeats=True) as station:
        assert verdicts(station, [frame, frame]) == ["pass"] * 2


def test_a_damaged_or_missing_frame_does_not_let_a_frozen_camera_pass_again(tmp_path):
    frame = good(".png")
    with station_in(tmp_path) as station:
        frames = [frame, frame[:60], frame, frame[:60]]
        assert verdicts(station, frames) == ["pass", "error", "error", "error"]
        judge_frame(station, Frame(None, "was refused: the station ended"))
    with station_in(tmp_path) as station:
        assert verdicts(station, [frame, good()]) == ["error", "pass"]


def test_a_model_that_crashes_on_a_frame_gives_error_and_the_line_goes_on(tmp_path):
    class Crashing(Darkness):
        def inspect(self, path, frame):
            return super().inspect(path, frame) if frame.name == "frame" else 1 / 0

    with station_in(tmp_path, Crashing()) as station:
        assert "ZeroDivisionError" in judge(station, good(), "odd").result.reason
        assert verdicts(station, [good()]) == ["pass"]


def test_rejects_near_misses_and_a_sample_blind_to_the_verdict_are_kept(tmp_path):
    frames = [picture((0.9, 0.4, 0.1, 0.1)[n % 4]) for n in range(200)]
    with station_in(tmp_path, sample=0.1) as station:
        verdicts(station, frames)
    kept = kept_records(tmp_path)
    assert all(record.picture.read_bytes() == frames[record.part - 1] for record in kept)
    kinds = Counter((record.kept_for, record.line["score"]) for record in kept)
    assert kinds["reject", 0.9] + kinds["sample", 0.9] == 50 and 4 <= kinds["sample", 0.9] <= 6
    assert kinds["near miss", 0.4] + kinds["sample", 0.4] == 50
    assert 9 <= kinds["sample", 0.1] <= 11 and len(kinds) == 5
    assert len(list((tmp_path / "inbox").iterdir())) <= 1


def test_the_store_stays_within_its_budget_and_gives_up_marked_pictures_last(tmp_path):
    store, peak = tmp_path / "store", 0
    with station_in(store, budget=10**6) as station:
        for number in range(1500):
            template = put(tmp_path, "golden.png", (60, 60 + number)) if number % 100 == 1 else None
            judge(station, bad() if number % 3 else good(), template=template)
            station.store.mark(2, "false")
            if number % 100 == 99:
                peak = max(peak, sum(path.stat().st_size for path in store.rglob("*.*")))
        assert station.store.shift().counts == {"pass": 500, "fail": 1000, "error": 0, "counted": 0}
        assert station.store.record(4) is None and station.store.record(1400)
        assert not station.alarms.on
    kept = kept_records(store)
    assert 400_000 < peak < 10**6 and kept[-1].part == 1500
    assert sum(record.kept_for == "sample" for record in kept) == 15  # no flood displaces them
    assert [record.mark for record in kept if record.part == 2] == ["false"]
    assert {record.picture for record in kept} == set((store / "pictures").iterdir())
    assert {record.template for record in kept} - {None} == set(store.glob("templates/*/*"))


def test_pictures_do_not_fill_a_disk_that_is_smaller_than_the_budget(tmp_path, monkeypatch):
    def disk_usage(folder):
        used = sum(path.stat().st_size + 4096 for path in (folder / "pictures").iterdir())
        return SimpleNamespace(total=100_000, free=100_000 - used)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    with station_in(tmp_path) as station:
        verdicts(station, [bad() for _ in range(30)])
    assert 10_000 <= disk_usage(tmp_path).free < 20_000 and kept_records(tmp_path)[-1].part == 30


def test_a_store_that_cannot_be_written_raises_an_alarm_and_holds_back_no_verdict(tmp_path):
    with station_in(tmp_path) as station:
        station.store._database.execute("PRAGMA query_only = 1")
        assert (
            verdicts(station, [good(), bad()]) == ["pass", "fail"] and "disk" in station.alarms.on
        )
        station.store._database.execute("PRAGMA query_only = 0")
        assert judge(station, bad()).part == 3 and not station.alarms.on
        assert [station.store.record(part).line["verdict"] for part in (1, 2)] == ["pass", "fail"]


def test_a_store_is_never_another_folder_nor_shared(tmp_path):
    own = put(tmp_path, "mine/pictures/holiday.jpg", "mine")
    put(tmp_path, "damaged/verdicts.sqlite", "x" * 200)
    with station_in(tmp_path / "newer"):
        pass
    sqlite3.connect(tmp_path / "newer/verdicts.sqlite").execute("PRAGMA user_version = 4").close()
    refusals = {"mine": "other files", "used": "in use", "damaged": "opened", "newer": "newer"}
    with station_in(tmp_path / "used"):
        for name, message in refusals.items():
            with pytest.raises(InputError, match=message), open_store(tmp_path / name, 10**6):
                pass
    assert own.exists()


def test_a_store_of_the_first_format_opens_whole(tmp_path):
    store = shutil.copytree(STORED.with_name("2-line"), tmp_path / "store")
    with station_in(store) as station:
        assert station.store.shift().counts == {"pass": 2, "fail": 1, "error": 1, "counted": 0}
        assert judge(station, good()).part == 5
    kept = [(r.part, r.kept_for, r.mark, r.picture.is_file()) for r in kept_records(store)]
    assert kept == [(1, "sample", None, True), (2, "reject", "false", True)]


def test_a_counted_part_is_neither_a_pass_nor_a_reject(tmp_path):
    model = Counting()
    model.baseline = model.baseline.model_copy(update={"images": 100})
    with station_in(tmp_path, model, sample=0) as station:
        assert verdicts(station, frames := [bad() for _ in range(30)]) == ["counted"] * 30
        assert (
            station.signal.read().code != VerdictCode.PASS
            and VerdictCode.PASS not in station.signal.read().history
        )
        assert not station.alarms.on and not station.store.mark(30, "true")
        assert verdicts(station, frames[-1:]) == ["error"]  # a frozen camera counts nothing
        assert station.store.shift().counts == {"pass": 0, "fail": 0, "error": 1, "counted": 30}
        assert [record.part for record in station.store.rejects(6)] == [31]
        assert [sum(column) for column in zip(*station.store.trend())] == [1, 1]
        station.store.start_shift()
        assert not any(station.store.shift().counts.values())
    assert [record.part for record in kept_records(tmp_path)] == [31]


def test_a_plc_gets_no_model_that_only_counts(tmp_path):
    options = "--port=0", "--plc=0", "--store=store"
    refused = run_aoi(tmp_path, "serve", STORED / "models/components", *options, status=2)
    assert "only counts" in refused.stderr
    assert LineModel(STORED / "models/codes", Product()).can_pass

    loaded, alarms = iter([Darkness(), Counting()]), Alarms(print)
    models = LiveModel(tmp_path / "live", lambda _: next(loaded), alarms, drives_plc=True)
    put(tmp_path, "live/model.json", "{}"), models.check(), models.check()
    assert models.current.can_pass and "only counts" in alarms.on["model"]


def retuned(folder, threshold):
    shutil.copytree(STORED / "models/codes", folder)
    manifest = json.loads((folder / "model.json").read_text()) | {"threshold": threshold}
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder


def test_a_deployed_model_goes_live_a_damaged_one_does_not_and_both_roll_back(tmp_path):
    aoi, live, said = partial(run_aoi, tmp_path), tmp_path / "live", []
    aoi("deploy", retuned(tmp_path / "a", 0.1), live)
    assert "no earlier" in aoi("rollback", live, status=2).stderr
    models = LiveModel(live, partial(LineModel, product=Product()), alarms := Alarms(said.append))

    def threshold():
        models.check(), models.check()
        return models.current.threshold

    printed = aoi("deploy", retuned(tmp_path / "b", 0.2), live).stdout
    assert threshold() == 0.2 and models.current.name in printed and "is live" in said[0]
    aoi("deploy", tmp_path / "b", live)
    (retuned(tmp_path / "c", 0.3) / "judge.onnx").write_bytes(b"cut")
    assert "damaged" in aoi("deploy", tmp_path / "c", live, status=2).stderr
    assert "components" in aoi("deploy", STORED / "models/components", live, status=2).stderr
    assert (
        "other files"
        in aoi("deploy", tmp_path / "b", put(tmp_path, "mine/a", "").parent, status=2).stderr
    )
    assert "overlap" in aoi("deploy", live, live, status=2).stderr
    shutil.copytree(tmp_path / "c", live, dirs_exist_ok=True)
    assert threshold() == 0.2 and "damaged" in alarms.on["model"]
    aoi("rollback", live)
    assert threshold() == 0.1 and not alarms.on


@pytest.mark.parametrize(
    ("templates", "message"),
    [([], "add --template"), (["none.png"], "does not exist"), (["cut.png"], "cut.png is")],
)
def test_a_template_that_is_missing_or_damaged_is_refused_at_the_start(
    tmp_path, templates, message
):
    put(tmp_path, "cut.png", (STORED / "template.png").read_bytes()[:999])
    options = [f"--template={template}" for template in templates]
    for command in (["inspect", "--watch", "."], ["serve", "--port=0"]):
        journal = ["--journal=journal"] if "--watch" in command else []
        refused = run_aoi(
            tmp_path, *command, STORED / "models/defects", *journal, *options, status=2
        )
        assert message in refused.stderr
