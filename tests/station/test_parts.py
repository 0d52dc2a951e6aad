"""Several cameras make one part, under the recipe that is live."""

import json
import struct
import time

import pytest

from aoi import Result
from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.station import parts
from aoi.pipeline.station.causes import cause_of, kind_of
from aoi.pipeline.station.frames import Frame
from aoi.pipeline.station.identity import fields_of_barcodes, name_pattern, with_fields_of_name
from aoi.pipeline.station.plc.triggers import VerdictCode
from aoi.pipeline.station.store.verdicts import kept_records
from tests.station.stations import (
    Darkness,
    Reading,
    bad,
    good,
    judge,
    mbpoll,
    plc_of,
    served,
    station_in,
    until,
)

PASS, FAIL, ERROR = VerdictCode.PASS, VerdictCode.FAIL, VerdictCode.ERROR


def recipes():
    return {
        "cola": {"front": Reading("cola-front", "a"), "back": Reading("cola-back")},
        "lime": {"front": Reading("lime-front")},
    }


@pytest.fixture
def station(tmp_path):
    with station_in(tmp_path, recipes=recipes(), hold=60, sample=0, drives_plc=True) as station:
        station.book.select("page", "cola")
        yield station


def send(client, camera, content, name="a", **fields):
    fields = {"camera": camera, **fields}
    return client.post("/inspect", files={"image": (name, content)}, data=fields)


def stored(station):
    query = "SELECT verdict, serial, lot, recipe, cause FROM verdicts"
    return station.store._query(query)


@pytest.mark.parametrize("first", ["front", "back"])
@pytest.mark.parametrize("faulty", ["front", "back", None])
def test_a_part_passes_only_if_each_frame_does(station, first, faulty):
    with served(station) as client:
        answers = []
        for camera in sorted(["front", "back"], key=lambda name: name != first):
            assert station.signal.read().code != PASS
            answers.append(send(client, camera, bad() if camera == faulty else good(), serial="7"))
    verdict = "fail" if faulty else "pass"
    assert [each.json()["part_verdict"] for each in answers] == ["waiting", verdict]
    assert [each.headers.get("Aoi-Part") for each in answers] == [None, "1"]
    repeated = {"serial": "7", "recipe": "cola", "camera": first}
    assert answers[0].json().items() >= repeated.items()
    assert station.signal.read()[:2] == (1, FAIL if faulty else PASS)
    assert stored(station) == [(verdict, "7", None, "cola", faulty and f"{faulty}: stain")]


@pytest.mark.parametrize("missing", ["front", "back"])
@pytest.mark.parametrize("by", ["trigger", "serial", "name"])
def test_a_missing_frame_rejects_its_part_and_shifts_no_other(station, missing, by):
    station.book.select("page", "cola")
    station.book.recipes["cola"].models["front"].current.expect = None
    for number in (1, 2, 3, 4):
        if by == "trigger":
            station.signal.trigger(number)
        known = {"name": f"{number}.bmp"} if by == "name" else {by: str(number)}
        known = {"trigger": number} if by == "trigger" else known
        for camera in ("front", "back"):
            if (number, camera) != (2, missing):
                content = bad() if (number, camera) == (3, "back") else good()
                judge(station, content, camera=camera, **known)
    station.tick(time.monotonic() + 61)
    verdicts = [(row[0], row[4]) for row in stored(station)]
    if by == "trigger":  # there, a part waits on while later ones go by
        verdicts.insert(1, verdicts.pop())
    errors = [("error", f"{missing}: no frame came"), ("fail", "back: stain")]
    assert verdicts == [("pass", None), *errors, ("pass", None)]
    if by == "trigger":
        assert station.signal.read().triggers == [(4, PASS), (3, FAIL), (2, ERROR), (1, PASS)]
        assert station.alarms.on["camera"].startswith(missing)


def test_without_a_plc_callers_may_send_parts_side_by_side(tmp_path):
    with station_in(tmp_path, recipes={"": recipes()["cola"]}, hold=60) as station:
        for camera, serial in ("front", "1"), ("front", "2"), ("back", "2"), ("back", "1"):
            judge(station, good(), "a", camera=camera, serial=serial)
        assert [row[:2] for row in stored(station)] == [("pass", "2"), ("pass", "1")]


def test_cameras_that_count_for_themselves_and_have_slipped_pass_nothing(station, monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_WAIT", 0)
    station.book.recipes["cola"].models["front"].current.expect = None
    now, counts = time.monotonic() + 1000, {"front": 0, "back": 0}
    station.signal.clock = lambda: now
    for number in range(1, 9):
        now += 1
        for camera in ["front"] if number == 5 else ["back", "front"]:
            counts[camera] += 1
            judge(station, good(), f"{camera}_{counts[camera]:04}.bmp", camera=camera)
    station.tick(now + 61)
    assert [row[0] for row in stored(station)] == ["pass"] * 4 + ["error"] * 7


def test_frames_with_one_trigger_and_two_serial_numbers_or_a_second_frame_do_not_pass(station):
    station.signal.trigger(1)
    judge(station, good(), "a", camera="front", serial="A", trigger=1)
    assert judge(station, good(), camera="back", serial="B", trigger=1).verdict == "error"
    station.signal.trigger(2)
    judge(station, good(), "a", camera="front", trigger=2)
    assert judge(station, good(), camera="back", trigger=2).verdict == "pass"
    assert judge(station, good(), camera="back", trigger=2).verdict == "error"
    assert station.signal.read().triggers == [(2, ERROR), (1, ERROR)]


def test_each_camera_freezes_by_itself_also_across_a_restart(tmp_path):
    cameras, frozen = {"": {"front": Darkness(), "back": Darkness()}}, good()
    for verdicts in (["pass", "error"], ["error", "error"]):
        with station_in(tmp_path, recipes=cameras, hold=60) as station:
            for verdict in verdicts:
                judge(station, good(), camera="front")
                assert judge(station, frozen, camera="back").verdict == verdict
    assert station.alarms.on["frozen"].startswith("back: ")


def test_a_rejects_frames_are_kept_and_dropped_together_and_a_mark_is_not_of_a_pass(station):
    frames = good(), bad()
    judge(station, frames[0], "a", camera="front"), judge(station, frames[1], "a", camera="back")
    station.store.mark(1, "true")
    kept = kept_records(station.store.folder)
    assert {(r.line["camera"], r.mark, r.picture.read_bytes()) for r in kept} == {
        ("front", None, frames[0]),
        ("back", "true", frames[1]),
    }
    station.store._make_room(0)
    assert not any((station.store.folder / "pictures").iterdir())


def words(text, registers):
    return [*map(str, struct.unpack(f">{registers}H", text.encode().ljust(2 * registers, b"\0")))]


def test_the_plc_selects_the_recipe_the_lot_and_the_text_and_a_restart_keeps_them(tmp_path):
    with station_in(tmp_path, recipes=recipes(), hold=60) as station, plc_of(station) as plc:
        assert mbpoll(plc, "-r104") == [0] and "no recipe" in station.alarms.on["recipe"]
        assert judge(station, good(), camera="front").verdict == "error"
        assert mbpoll(plc, "-r105", write=["2", *words("L 007", 20), *words("b", 2)]) == []
        assert mbpoll(plc, "-r104", "-c5") == [2, 2, *map(int, words("L 007", 3))]
        assert judge(station, good(), "b", camera="front").result.model == "lime-front"
        assert judge(station, good(), "a", camera="front").verdict == "fail"
        assert "does not use" in judge(station, good(), camera="back").result.reason
        assert mbpoll(plc, "-r107", write=["1"]) is mbpoll(plc, "-r104", write=["1"]) is None
        mbpoll(plc, "-r106", write=words("L8", 1)), mbpoll(plc, "-r105", write=["2"])
    with station_in(tmp_path, recipes=recipes(), hold=60) as station, plc_of(station) as plc:
        assert judge(station, good(), "b", camera="front").verdict == "pass"
        mbpoll(plc, "-r105", write=["7"])
        assert mbpoll(plc, "-r104") == [0] and "number 7" in station.alarms.on["recipe"]
    with station_in(tmp_path, recipes=recipes()) as station, served(station) as client:
        assert send(client, "front", good(), "b").json()["verdict"] == "error"
        assert [row[0] for row in stored(station)] == [
            "error",
            "pass",
            "fail",
            "error",
            "pass",
            "error",
        ]
        assert [row[2] for row in stored(station)] == [None, *["L 007"] * 3, "L8", None]
        changes = [(c["after_part"], c["by"], c["lot"]) for c in client.get("/changes").json()]
    assert changes[::-1] == [
        *[(0, "start", None), (1, "plc", "L 007"), (4, "plc", "L8")],
        *[(4, "start", "L8"), (5, "plc", None), (5, "start", None)],
    ]


def test_a_part_ends_under_the_job_with_which_it_began(station):
    station.book.select("page", lot="old")
    judge(station, good(), "a", camera="front")
    station.book.select("page", "lime", lot="new")
    assert judge(station, good(), "a", camera="back").result.model == "cola-back"
    judge(station, good(), camera="front")
    assert [row[:4] for row in stored(station)] == [
        ("pass", None, "old", "cola"),
        ("pass", None, "new", "lime"),
    ]


def test_a_request_selects_a_recipe_but_not_against_its_part_or_the_plc(station):
    with served(station) as client:
        line = send(client, "front", good(), recipe="lime", lot="L1").json()
        assert (line["verdict"], line["model"], line["lot"]) == ("pass", "lime-front", "L1")
        assert client.get("/health").json()["recipe"] == "lime"
        for fields in ({"recipe": "Lime"}, {"camera": "top"}, {"camera": ""}):
            refused = send(client, **{"camera": "front", "content": good()} | fields)
            assert (refused.status_code, refused.json()["verdict"]) == (400, "error")
            assert station.signal.read().code == ERROR
        send(client, "front", good(), recipe="cola", serial="1")
        assert send(client, "back", good(), recipe="lime", serial="1").json()["verdict"] == "error"
        station.book.select("plc", "cola"), station.signal.trigger(1)
        assert send(client, "front", good(), recipe="lime", trigger=1).json()["verdict"] == "error"
        assert station.book.job.recipe == "cola"


@pytest.mark.parametrize(
    "change", [{"recipe": "orange"}, {"expect": "{"}, {"expect": {"top": "a"}}]
)
def test_after_a_change_that_failed_nothing_passes_until_one_succeeds(station, change):
    with served(station) as client:
        assert client.put("/job", json=change).status_code == 400 and station.alarms.on["recipe"]
        assert send(client, "front", good()).json()["verdict"] == "error"
        job = {"recipe": "cola", "lot": "007", "expect": "b"}
        assert client.put("/job", json=job).json() == job and not station.alarms.on
        assert send(client, "front", good(), "b", serial="1").json()["verdict"] == "pass"
        # The text is for the camera that checks one.
        assert send(client, "back", good(), "c", serial="1").json()["part_verdict"] == "pass"


def test_a_part_that_waits_in_vain_is_rejected_by_itself_and_at_the_end(tmp_path):
    for hold, count in (0.05, 1), (600, 2):
        with station_in(tmp_path, recipes=recipes(), hold=hold) as station:
            station.book.select("page", "cola")
            judge(station, good(), "a", camera="front")
            until(lambda: hold > 1 or station.signal.read().code == ERROR)  # noqa: B023
        assert station.signal.read()[:2] == (count, ERROR)


@pytest.mark.parametrize(
    ("pattern", "name", "fields"),
    [
        (None, "d/top_Serial-A-1.7_lot-0042.jpg", ("A-1.7", "0042", None)),
        (None, "serial-1/slot-3.jpg", (None, None, None)),
        ("{lot}/{serial}_*", r"D:\cam\L 1\00017_a_b.BMP", ("00017", "L 1", None)),
        ("img{trigger}-{serial}.jpg", "x/IMG007-A-1.jpg", ("A-1", None, 7)),
        ("SN{serial}", "other.jpg", (None, None, None)),
    ],
)
def test_a_files_name_gives_the_serial_number_and_the_lot(pattern, name, fields):
    frame = with_fields_of_name(Frame(name, ""), pattern and name_pattern(pattern))
    assert (frame.serial, frame.lot, frame.trigger) == fields


def test_a_barcode_gives_the_serial_number_and_the_lot(tmp_path):
    matrix = Barcode("Data Matrix", "", gs1="010950600013435210A(21)\x1d21007")
    link = Barcode("QR Code", "https://example.com/01/09506000134352/10/L2/21/S2")
    assert fields_of_barcodes([link, Barcode("Code 128", "21X")]) == {"lot": "L2", "serial": "S2"}
    assert fields_of_barcodes([matrix, link]) == {}

    class Scanning(Darkness):
        def inspect(self, path, frame):
            return Result(None, "pass", 0, barcodes=(matrix,))

    with station_in(tmp_path, Scanning()) as station:
        station.book.select("page", lot="live")
        judge(station, good()), judge(station, good(), serial="given")
        assert [row[1:3] for row in stored(station)] == [("007", "A(21)"), ("given", "A(21)")]


@pytest.mark.parametrize(
    ("reason", "cause", "kind"),
    [
        (
            "is truncated or damaged (VipsJpeg: Premature end)",
            "the frame is truncated or damaged",
            0,
        ),
        ("could not be inspected: KeyError('a')", "the frame could not be inspected", 0),
        (
            "was refused: it is larger than 1 MB; see --max-size",
            "the frame was refused: it is larger than 1 MB",
            "the frame was refused",
        ),
        ("line 2 character 14 reads 8 where 3 is expected", 0, "line 2 character … reads …"),
    ],
)
def test_a_cause_is_in_an_operators_words(reason, cause, kind):
    line = json.loads(json.dumps(Result(None, "error", None, reason=reason).to_dict()))
    assert (cause_of([line]), kind_of(line)) == (cause or reason, kind or cause)
