"""A station's history: searched, summed up, exported and archived."""

import csv
import io
import json
import shutil
import sqlite3
import zipfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from aoi import InputError
from aoi.pipeline.station.store import database, history
from aoi.pipeline.station.store.archive import archive_oldest
from aoi.pipeline.station.store.remote import RemoteStore
from aoi.pipeline.station.store.verdicts import kept_records
from tests.basics import put, run_aoi
from tests.station.stations import (
    IS_WINDOWS,
    Darkness,
    bad,
    good,
    judge,
    linux_only,
    served,
    station_in,
)

STORED = Path(__file__).parents[1] / "stored"
SERIALS = "007", "=1+1", "Größe;1", "A17", "a18", None
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """A running station. Parts 2 and 5 failed, 6 is an error, and a shift and a lot began at 4."""
    folder = tmp_path_factory.mktemp("a #1 %20 store")
    with station_in(folder, recipes={"cola": {"top": Darkness()}}) as station:
        frames = good(), bad(), good(), good(), bad(), good(".jpg")[:800]
        for number, (serial, content) in enumerate(zip(SERIALS, frames), 1):
            if number == 4:
                station.store.start_shift(), station.book.select("page", lot="L2")
            template = put(folder.parent, "golden.png", (8, 8)) if number == 2 else None
            judge(station, content, camera="top", serial=serial, template=template)
        for part, mark in (2, "true"), (2, "false"), (5, "true"), (6, "true"), (6, None):
            station.store.mark(part, mark)
        with served(station) as client:
            yield station, client


def exported(folder, store, *options):
    text = run_aoi(folder, "history", store, *options).stdout_bytes.decode()
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize(
    ("filters", "parts"),
    [
        ({}, [1, 2, 3, 4, 5, 6]),
        ({"part": "2"}, [2]),
        ({"part": "0"}, []),
        ({"serial": "a17"}, [4]),
        ({"serial": "A1*"}, [4, 5]),
        ({"serial": "7"}, []),
        ({"serial": "' OR 1 --"}, []),
        ({"lot": "L2", "verdict": "reject"}, [5, 6]),
        ({"recipe": "lime"}, []),
        ({"cause": "STAIN"}, [2, 5]),
        ({"cause": "%"}, []),
        ({"since": "2000-01-01", "until": "2100-01-01T00:00+09:00", "verdict": "error"}, [6]),
        ({"until": "2000-01-01"}, []),
    ],
)
def test_the_page_the_folder_and_the_address_find_the_same_parts(line, tmp_path, filters, parts):
    station, client = line
    assert [each["part"] for each in client.get("/history", params=filters).json()] == parts[::-1]
    options = [f"--{key}={value}" for key, value in filters.items()]
    local = exported(tmp_path, station.store.folder, *options)
    assert [int(row["part"]) for row in local] == parts
    assert exported(tmp_path, client.base_url, *options) == local
    download = client.get("/history.csv", params=filters).content.decode("utf-8-sig")
    assert list(csv.DictReader(io.StringIO(download))) == local


def test_a_day_as_the_end_is_included_and_a_wrong_filter_is_refused(line, tmp_path):
    station, client = line
    day = station.store.last().line["time"][:10]
    assert (
        exported(tmp_path, station.store.folder, "--since", day, "--until", day)[-1]["part"] == "6"
    )
    for wrong in ({"since": "04/01/2027"}, {"part": "-1"}, {"verdict": "ok"}, {"lots": "1"}):
        assert client.get("/history", params=wrong).status_code == 400
    assert "is empty" in run_aoi(tmp_path, "history", ".", "--lot=", status=2).stderr
    assert "no line's store" in run_aoi(tmp_path, "history", ".", status=2).stderr


def test_text_stays_text_in_a_spreadsheet(line, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_PAGE", 4)
    for name in ("a.csv", "a.xlsx"):
        assert "6 rows" in run_aoi(tmp_path, "history", line[0].store.folder, "--out", name).stderr
    rows = list(csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig"))))
    assert list(rows[0]) == [
        "part",
        "time",
        "serial",
        "lot",
        "recipe",
        "verdict",
        "cause",
        "model",
        "mark",
    ]
    assert [row["serial"] for row in rows] == ["007", "'=1+1", "Größe;1", "A17", "a18", ""]
    assert rows[5]["cause"] == "top: the frame is truncated or damaged"
    assert (rows[1]["model"], rows[1]["mark"]) == ("darkness@1", "false")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert "<t>007</t>" in sheet and "<t>=1+1</t>" in sheet and "<f>" not in sheet
    changes = exported(tmp_path, line[1].base_url, "--changes")
    assert [(row["after_part"], row["lot"]) for row in changes] == [("0", ""), ("3", "L2")]


@linux_only("the small install writes no Parquet")
def test_parquet_has_each_value_as_it_was_given(line, tmp_path):
    import pyarrow.parquet as pq

    run_aoi(tmp_path, "history", line[1].base_url, "--out=a.parquet")
    table = pq.read_table(tmp_path / "a.parquet").to_pydict()
    assert table["serial"] == list(SERIALS) and table["part"] == [1, 2, 3, 4, 5, 6]
    assert table["time"][5] == datetime.fromisoformat(line[0].store.last().line["time"])


def test_the_summary_has_the_yield_the_marks_the_causes_and_their_places(line):
    def summary(**query):
        return line[1].get("/summary", params=query).json()

    counts = "pass", "fail", "error", "marked_true", "marked_false"
    for by in ("shift", "lot"):
        groups = [[group[key] for key in counts] for group in summary(by=by)["groups"]]
        assert groups == [[1, 1, 1, 1, 0], [2, 1, 0, 0, 1]]
    assert sum(group["pass"] for group in summary(by="hour")["groups"]) == 3
    assert [tuple(each.values()) for each in summary()["causes"]] == [
        ("top: stain", 2, 1),
        ("top: the frame is truncated or damaged", 1, 0),
    ]
    only = {"recipe": "cola", "camera": "top", "part": 5, "points": [[4, 4]]}
    assert summary(lot="L2")["maps"] == [only] and summary(cause="damaged")["maps"] == []
    later = summary(since=(datetime.now() + timedelta(hours=2)).isoformat())
    assert later["total"]["pass"] == 0 and later["causes"] == []


def test_a_copy_that_cannot_be_written_is_read_with_its_log(line, tmp_path, monkeypatch):
    copy, connect = tmp_path / "copy", sqlite3.connect
    copy.mkdir()
    for name in ("verdicts.sqlite", "verdicts.sqlite-wal"):
        shutil.copyfile(line[0].store.folder / name, copy / name)

    def connect_without_writing(path, **options):  # since the tests may run as root
        return connect(path.replace("mode=ro", "mode=ro&readonly_shm=1"), **options)

    monkeypatch.setattr(sqlite3, "connect", connect_without_writing)
    before = {path: path.read_bytes() for path in copy.iterdir()}
    assert len(exported(tmp_path, copy)) == 6 and len(kept_records(copy)) == 4
    if IS_WINDOWS:  # where SQLite makes this file even so, since the folder is in truth writable
        before[copy / "verdicts.sqlite-shm"] = b""
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_a_store_of_the_first_format_has_one_history_before_and_after_its_upgrade(tmp_path):
    store = shutil.copytree(STORED / "2-line-templates", tmp_path / "store")
    before, content = exported(tmp_path, store), (store / database.DATABASE).read_bytes()
    assert content == (STORED / "2-line-templates" / database.DATABASE).read_bytes()
    assert [(row["verdict"], row["mark"]) for row in before][:2] == [("pass", ""), ("fail", "true")]
    assert (len(before), before[1]["cause"], before[1]["model"]) == (5, "stain", "darkness@1")
    with station_in(store) as station, served(station) as client:
        assert exported(tmp_path, store) == before
        assert len(client.get("/history", params={"since": "2027-01-04T21:08Z"}).json()) == 5
        station.store.mark(2, "false")
        (shift,) = client.get("/summary", params={"by": "shift"}).json()["groups"]
    assert list(shift.values())[1:] == [3, 1, 1, 0, 0, 1]


def test_another_machine_fetches_the_kept_files_and_no_others(line, tmp_path, monkeypatch):
    station = line[0]
    with served(station, token=TOKEN) as client:
        remote = RemoteStore(str(client.base_url))
        with pytest.raises(InputError, match="set AOI_TOKEN"):
            remote.kept_records(tmp_path)
        monkeypatch.setenv("AOI_TOKEN", TOKEN)
        for fetched, own in zip(remote.kept_records(tmp_path), kept_records(station.store.folder)):
            remote.fetch(fetched.picture)
            assert (fetched.line, fetched.mark, fetched.taken) == (own.line, own.mark, own.taken)
            for copy, path in (fetched.picture, own.picture), (fetched.template, own.template):
                assert copy == path is None or copy.read_bytes() == path.read_bytes()
        assert len(list(tmp_path.rglob("*.*"))) == 5
    for name in ("counter", "pictures/%2E%2E/counter", "pictures/..%5Ccounter", "pictures"):
        assert line[1].get(f"/kept/{name}").status_code == 404
    assert "does not answer" in run_aoi(tmp_path, "history", client.base_url, status=2).stderr


def test_no_verdict_is_pushed_out_before_it_is_archived(tmp_path):
    store, archive, count = tmp_path / "store", tmp_path / "archive", 0

    def run(station, parts):
        nonlocal count
        for count in range(count + 1, count + parts + 1):  # noqa: B020
            judge(station, bad() if count % 9 == 0 else good(), serial=f"S{count}")
            if count % 50 == 0:
                archive_oldest(station.store, archive, station.alarms)

    with station_in(store, budget=10**6, is_archived=True) as station:
        run(station, 700)  # the share is not mounted
        assert len(exported(tmp_path, store)) == 700 and "archive" in station.alarms.on
        archive.mkdir(), run(station, 100)
        assert not station.alarms.on
    with station_in(store, budget=10**6, is_archived=True) as station:
        run(station, 300)
    tables = (io.StringIO(path.read_text("utf-8-sig")) for path in archive.glob("*.csv"))
    archived = [row for table in tables for row in csv.DictReader(table)]
    left = {row["serial"] for row in exported(tmp_path, store)}
    assert 200 < len(left) < 600 and max(Counter(row["part"] for row in archived).values()) == 1
    assert left | {row["serial"] for row in archived} == {f"S{n}" for n in range(1, 1101)}
    assert all(json.loads(row["frames"])[0]["serial"] == row["serial"] for row in archived)
    assert len(archived) < 900 and any(archive.glob("changes/*.csv"))
