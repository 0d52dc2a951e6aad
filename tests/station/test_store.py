"""A store that meets a full disk, a power cut, a damaged database or a newer release."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from aoi import InputError
from aoi.pipeline.station.frames import Frame
from aoi.pipeline.station.store import part_counter
from aoi.pipeline.station.store.verdicts import kept_records
from tests.basics import put
from tests.station.stations import Darkness, bad, good, judge, judge_frame, linux_only, station_in

STORED = Path(__file__).parents[1] / "stored"


@contextmanager
def no_file_growing(store):
    """As on a full disk, a write fails if it goes beyond the database's present size."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = max(path.stat().st_size for path in store.glob("verdicts.*"))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with patch("shutil.disk_usage", lambda _: SimpleNamespace(total=10**9, free=0)):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def missed(station):
    return judge_frame(station, Frame("a", "cannot be copied"))


def stored_parts(store):
    with closing(sqlite3.connect(store / "verdicts.sqlite")) as database:
        return [part for (part,) in database.execute("SELECT part FROM verdicts")]


@linux_only("it limits the size of files")
def test_verdicts_have_room_of_their_own_and_wait_in_memory_beyond_it(tmp_path):
    with station_in(tmp_path, budget=10**7) as station:
        with no_file_growing(tmp_path):
            while not station.alarms.on:
                part = missed(station).part
            assert part > 1000 and stored_parts(tmp_path) == list(range(1, part))
            part = [missed(station) for _ in range(300)][-1].part
        missed(station)
    assert stored_parts(tmp_path) == list(range(1, part + 2))


def test_waiting_verdicts_are_written_also_if_the_station_ends_with_an_error(tmp_path):
    with pytest.raises(BrokenPipeError), station_in(tmp_path) as station:
        station.store._database.execute("PRAGMA query_only = 1")
        judge(station, good())
        station.store._database.execute("PRAGMA query_only = 0")
        raise BrokenPipeError
    assert stored_parts(tmp_path) == [1]


def test_no_number_is_used_again_though_its_verdict_was_never_stored(tmp_path, monkeypatch):
    with station_in(store := tmp_path / "store") as station:
        judge(station, good())
        station.store._database.execute("PRAGMA query_only = 1")
        assert [judge(station, good()).part for _ in range(3)] == [2, 3, 4]
        killed, cut = (shutil.copytree(store, tmp_path / name) for name in ("killed", "cut"))
    with station_in(killed) as station:
        assert judge(station, good()).part == 5
    monkeypatch.setattr(part_counter, "_boot_time", lambda: 0)
    with station_in(store) as station:  # which ended in good order before the machine did
        assert judge(station, good()).part == 5
    with station_in(cut) as station:  # where the last numbers may not have reached the disk
        assert judge(station, good()).part == 1002
    put(store, "counter", bytes(64))
    with station_in(store) as station:
        assert judge(station, good()).part == 6


@pytest.mark.parametrize("left", [b"", b"\n"])
def test_an_emptied_database_is_refused_and_nothing_is_deleted(tmp_path, left):
    store = shutil.copytree(STORED / "2-line-templates", tmp_path / "store")
    (
        put(store, "verdicts.sqlite", left),
        put(store, "verdicts.sqlite-wal", b"log"),
        put(store, "lock", ""),
    )
    before = set(store.rglob("*"))
    with pytest.raises(InputError, match=r"verdicts\.sqlite is empty"), station_in(store):
        pass
    with pytest.raises(InputError, match="is empty"):
        kept_records(store)
    assert set(store.rglob("*")) | {store / "lock"} == before
    with station_in(put(tmp_path, "killed at its first start/verdicts.sqlite", b"").parent):
        pass


def test_pictures_that_an_older_copy_of_the_database_lacks_are_set_aside(tmp_path):
    store, golden, frame = tmp_path / "store", put(tmp_path, "golden.png", (8, 8)), bad()
    with station_in(store) as station:
        judge(station, bad())
    older = (store / "verdicts.sqlite").read_bytes()
    with station_in(store) as station:
        judge(station, frame, template=golden)
    put(store, "verdicts.sqlite", older), (store / "counter").unlink()
    with station_in(store) as station:
        assert station.store.recovered == 1 and judge(station, bad()).part == 3
    assert (store / "recovered/2.bmp").read_bytes() == frame
    assert len(list(store.glob("recovered/*/golden.png"))) == 1
    assert [record.part for record in kept_records(store) if record.picture.exists()] == [1, 3]


def test_a_store_of_the_first_format_keeps_its_templates_marks_and_notes(tmp_path):
    store = shutil.copytree(STORED / "2-line-templates", tmp_path / "store")
    before = kept_records(store)
    with station_in(store) as station:
        assert station.store.shift().counts == {"pass": 3, "fail": 1, "error": 1, "counted": 0}
        assert [(r.part, r.mark) for r in station.store.rejects(6)] == [(4, None), (2, "true")]
        assert station.store.note("baseline darkness@1") == Darkness.baseline.model_dump_json()
        assert judge(station, good()).part == 6
    assert kept_records(store) == before and stored_parts(store) == [1, 2, 3, 4, 5, 6]
    assert [r.kept_for for r in before] == ["sample", "reject", "near miss", "reject"]
    assert all(r.picture.is_file() for r in before) and before[1].template.is_file()
