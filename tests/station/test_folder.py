"""Every frame that a camera writes gets one verdict, whatever the camera's habits."""

import io
import os
import shutil
import time
from collections import Counter
from datetime import datetime
from pathlib import PureWindowsPath

import pytest
from watchdog.observers.api import BaseObserver

from aoi import InputError
from aoi.pipeline.station.camera import folder_changes, frame_capture, watch_loop
from aoi.pipeline.station.camera.crashes import open_crash_guard
from aoi.pipeline.station.camera.folder_changes import name_within
from aoi.pipeline.station.camera.journal import read_journal
from aoi.pipeline.station.frames import Frame
from aoi.pipeline.station.plc.part_signal import VerdictCode
from tests.basics import put
from tests.station.stations import IS_WINDOWS, bad, good, linux_only, station_in, until, watching

needs_closing_events = linux_only("only Linux tells each time that a file is closed")


@pytest.fixture
def camera(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_capture, "SETTLED", 0.3)
    monkeypatch.setattr(frame_capture, "PATIENCE", 0.8)
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


class Silent(BaseObserver):
    """A network share gives no events."""

    def __init__(self, timeout):
        super().__init__(None, timeout=timeout)

    def schedule(self, *_, **__):
        return None


class WithoutClosing(folder_changes.Observer):
    """Windows and macOS do not say when a file is closed."""

    def schedule(self, handler, path, event_filter, **options):
        kinds = [kind for kind in event_filter if "Closed" not in kind.__name__]
        return super().schedule(handler, path, event_filter=kinds, **options)


@needs_closing_events
def test_reused_names_lose_no_frame_while_the_output_and_the_model_stall(camera):
    with watching(camera) as watcher:
        watcher.reading.clear(), watcher.station.model.running.clear()
        written = [(f"{n % 20}.bmp", "fail" if n % 15 == 7 else "pass") for n in range(150)]
        for count, (name, verdict) in enumerate(written, 1):
            put(camera, name, bad() if verdict == "fail" else good())
            if count % 10 == 0:
                until(lambda: watcher.station.signal.read().waiting == count)  # noqa: B023
        watcher.station.model.running.set()
        until(lambda: watcher.station.signal.part == 150)  # the PLC does not wait for the output
        watcher.reading.set()
        assert watcher.take(150) == written


@pytest.mark.parametrize("how", ["in place", "renamed", "renamed from an image's name", "moved in"])
@needs_closing_events
def test_beyond_the_backlogs_bound_each_missed_frame_is_an_error(camera, monkeypatch, how):
    monkeypatch.setattr(watch_loop, "BACKLOG_BYTES", 1)
    first = {"renamed": camera / "a.tmp", "moved in": camera.parent / "a.jpg"}
    with watching(camera) as watcher:
        watcher.station.model.running.clear()
        put(camera, "1.jpg", good(".jpg")), put(camera, "2.jpg", good(".jpg"))
        until(lambda: watcher.station.signal.read().waiting == 2)
        for number in range(12):
            target = camera / f"ring{number % 3}.jpg"
            path = target if how == "in place" else first.get(how, camera / "new.jpg")
            path.write_bytes(bad(".jpg") if number < 10 else good(".jpg"))
            path.rename(target)
        time.sleep(0.2)
        assert len(list((camera.parent / "store/inbox").iterdir())) == 2
        watcher.station.model.running.set()
        verdicts = Counter(verdict for _, verdict in watcher.take(14))
        assert verdicts == {"pass": 4, "fail": 1, "error": 9}
        assert sum("overwritten" in line.get("reason", "") for line in watcher.lines) == 9


@needs_closing_events
def test_one_name_rewritten_without_a_pause_gives_a_line_for_each_frame(camera):
    with watching(camera) as watcher:
        frames = [bad(".png") for _ in range(60)]
        for frame in frames:
            (camera / "latest.png").write_bytes(frame)
        assert {verdict for _, verdict in watcher.take(60)} <= {"fail", "error"}
        time.sleep(0.3)


@needs_closing_events
def test_a_missed_frames_error_comes_before_the_next_pass_though_events_lag(camera, monkeypatch):
    receive = folder_changes.FolderChanges._receive
    monkeypatch.setattr(
        folder_changes.FolderChanges, "_receive", lambda *all: (time.sleep(0.03), receive(*all))
    )
    with watching(camera, drives_plc=True) as watcher:
        for suffix in (".bmp", ".bmp", ".jpg", ".jpg"):
            put(camera, name := f"a{suffix}", bad(suffix)), put(camera, name, good(suffix))
            assert watcher.take(2) == [(name, "error"), (name, "pass")]


@needs_closing_events
def test_a_frame_is_judged_once_and_whole_however_it_is_written(camera):
    with watching(camera) as watcher:
        slow, appended = good(), good()
        # Its full length is claimed first, so that the half-written file decodes.
        with open(camera / "slow.bmp", "wb", buffering=0) as file:
            file.write(slow[:1200]), file.truncate(len(slow))
            for start in range(0, len(appended), 1000):
                with open(camera / "appended.bmp", "ab") as rest:
                    rest.write(appended[start : start + 1000])
                time.sleep(0.2)
            file.write(slow[1200:])
        put(camera, "renamed.tmp", bad()).rename(camera / "renamed.bmp")
        expected = [("appended.bmp", "pass"), ("slow.bmp", "pass"), ("renamed.bmp", "fail")]
        assert watcher.take(3) == expected

        (camera / "renamed.bmp").rename(camera / "kept.bmp")
        os.utime(camera / "slow.bmp", (1e9, 1e9)), (camera / "appended.bmp").touch()
        shutil.copy2(put(camera.parent, "source.bmp", good()), camera / "dated.bmp")
        put(camera, "new day/first.BMP", good())
        put(camera.parent, "moved.bmp", good()).rename(camera / "moved.bmp")
        put(camera, "a.jfif", bad(".jpg"))
        put(camera, "cut.bmp", good()[:1500])
        put(camera, "Thumbs.db", ""), put(camera, "log.txt", "")
        put(camera, os.fsdecode(b"caf\xe9.bmp"), good())
        os.mkfifo(camera / "pipe.bmp")
        assert dict(watcher.take(7)) == {
            **dict.fromkeys(["dated.bmp", "new day/first.BMP", "moved.bmp"], "pass"),
            **{"caf\\udce9.bmp": "pass", "a.jfif": "fail", "cut.bmp": "error", "pipe.bmp": "error"},
        }
        until(lambda: "log.txt" in "".join(watcher.station.said))


@needs_closing_events
def test_a_broken_frame_is_an_error_though_its_name_is_used_again_at_once(camera):
    with watching(camera) as watcher:
        for broken in (b"", b"junk", good(".jpg")[:700]):
            (camera / "a.jpg").write_bytes(b"x"), time.sleep(0.1)
            (camera / "a.jpg").write_bytes(broken), time.sleep(0.1)
            put(camera, "a.jpg", good(".jpg"))
            assert [verdict for _, verdict in watcher.take(3)] == ["error", "error", "pass"]


@needs_closing_events
def test_a_frame_that_is_deleted_before_it_is_read_is_an_error(camera, monkeypatch):
    monkeypatch.setattr(watch_loop, "BACKLOG_BYTES", 1)
    with watching(camera) as watcher:
        watcher.station.model.running.clear()
        put(camera, "1.bmp", good()), put(camera, "2.bmp", good())
        until(lambda: watcher.station.signal.read().waiting == 2)
        put(camera, "3.bmp", good()).unlink()
        watcher.station.model.running.set()
        assert watcher.take(3)[2] == ("3.bmp", "error") and "deleted" in watcher.lines[2]["reason"]


@pytest.mark.parametrize("observer", [Silent, WithoutClosing])
@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
def test_without_events_of_closing_frames_are_found_by_their_changes(
    camera, monkeypatch, observer, suffix
):
    monkeypatch.setattr(folder_changes, "Observer", observer)
    with watching(camera) as watcher:
        whole = bad(suffix)
        with open(camera / f"a{suffix}", "wb", buffering=0) as file:
            file.write(whole[:700]), time.sleep(0.25), file.write(whole[700:])
        assert watcher.take(1) == [(f"a{suffix}", "fail")]
        os.utime(camera / f"a{suffix}", (1e9, 1e9)), time.sleep(0.25)
        for make in (good, bad, good):
            copies = set(os.listdir(camera.parent / "store/inbox"))
            put(camera, f"a{suffix}", make(suffix))
            until(lambda: set(os.listdir(camera.parent / "store/inbox")) - copies)  # noqa: B023
            time.sleep(0.05)
        assert [verdict for _, verdict in watcher.take(3)] == ["pass", "fail", "pass"]


def test_a_windows_path_has_one_name_whichever_separator_spells_it():
    root = PureWindowsPath(r"D:\camera")
    spellings = r"D:\camera\day\1.bmp", "D:/camera/day/1.bmp", r"D:\camera/day\1.bmp"
    assert {name_within(PureWindowsPath(each), root) for each in spellings} == {"day/1.bmp"}


@needs_closing_events
def test_a_folder_that_is_replaced_is_watched_anew(camera):
    with watching(camera) as watcher:
        for number, remove in enumerate(
            [lambda: camera.rename(f"{camera}-old"), lambda: shutil.rmtree(camera)]
        ):
            remove()
            until(lambda: "folder" in watcher.station.alarms.on)
            put(camera, f"{number}.jpg", bad(".jpg"))
            assert watcher.take(1) == [(f"{number}.jpg", "fail")]
            assert "folder" not in watcher.station.alarms.on
        # Only events can tell that this frame was there.
        (camera / "a.bmp").write_bytes(b"junk"), put(camera, "a.bmp", good())
        assert watcher.take(2) == [("a.bmp", "error"), ("a.bmp", "pass")]


@needs_closing_events
def test_links_are_followed_and_no_frame_is_judged_under_two_names(camera, tmp_path):
    (tmp_path / "side").mkdir(), (camera / "day").mkdir()
    (link := tmp_path / "link").symlink_to(camera)
    for name, target in ("side", tmp_path / "side"), ("today", "day"), ("loop", "."), ("up", ".."):
        (camera / name).symlink_to(target)
    with watching(link) as watcher:
        for name in ("a.bmp", "side/b.bmp", "day/c.bmp"):
            (camera / name).write_bytes(b"junk"), put(camera, name, good())
            assert watcher.take(2) == [(name, "error"), (name, "pass")]
        put(tmp_path, "later/d.jpg", bad(".jpg")), (camera / "new").symlink_to(tmp_path / "later")
        assert watcher.take(1) == [("new/d.jpg", "fail")]
        (camera / "latest.jpg").symlink_to("a.bmp"), time.sleep(0.5)
        assert "up is not watched" in "".join(watcher.station.said)


def test_a_restart_repeats_nothing_skips_nothing_and_gives_the_plc_no_old_pass(camera):
    with watching(camera) as first:
        put(camera, "a.bmp", good()), put(camera, "b.bmp", good())
        assert len(first.take(2)) == 2 and first.station.signal.read().code == VerdictCode.PASS
        (camera / "b.bmp").rename(camera / "renamed.bmp")
        time.sleep(0.1)
    os.utime(camera / "a.bmp", (1e9, 1e9))
    put(camera, "c.jpg", good(".jpg"))
    with open(camera.parent / "journal", "a") as file:
        file.write('["cut off by a power fail')
    with watching(camera) as second:
        assert second.take(1) == [("c.jpg", "pass")]
        assert second.station.signal.read()[:2] == (3, VerdictCode.LATE)
        time.sleep(0.5)


@pytest.mark.parametrize("end", [b"", b'["b.j', b'["b.jpg", [1, 2], null]'])
@pytest.mark.parametrize("after", [b"", b'g", [1, 2], null]\n["c.jpg", [1, 2], null]\n'])
def test_a_journal_with_the_zeros_of_a_power_cut_loses_only_those_lines(tmp_path, end, after):
    journal = put(tmp_path, "journal", b'["a.jpg", [1, 2], null]\n' + end + bytes(4096) + after)
    assert set(read_journal(journal)) == ({"a.jpg", "c.jpg"} if after else {"a.jpg"})
    assert read_journal(put(tmp_path, "zeros", bytes(512))) == {}
    with pytest.raises(InputError, match="no journal"):
        read_journal(put(tmp_path, "image", good()))


@pytest.mark.parametrize("first_name", ["a.jpg", "a.tmp"])
@pytest.mark.parametrize("observer", [folder_changes.Observer, WithoutClosing])
def test_a_file_that_was_begun_before_a_trigger_is_no_pass_for_it(
    camera, monkeypatch, observer, first_name
):
    monkeypatch.setattr(folder_changes, "Observer", observer)
    with watching(camera, hold=60, drives_plc=True) as watcher:
        signal, whole = watcher.station.signal, good(".jpg")
        with open(camera / first_name, "wb", buffering=0) as file:
            file.write(whole[:700]), time.sleep(0.3), signal.trigger(1), file.write(whole[700:])
        (camera / first_name).rename(camera / "a.jpg")
        assert watcher.take(1) == [("a.jpg", "pass")] and signal.read().code == VerdictCode.LATE
        signal.trigger(2), signal.trigger(3)
        put(camera, first_name, good(".jpg")).rename(camera / "top_trigger-002.jpg")
        watcher.take(1)
        put(camera, first_name, good(".jpg")).rename(camera / "top_trigger-003.jpg")
        watcher.take(1)
        assert signal.read().triggers == [(3, 1), (2, 1), (1, 4)]


@pytest.mark.parametrize("observer", [folder_changes.Observer, Silent, WithoutClosing])
def test_each_frame_that_follows_its_trigger_is_a_pass_for_it(camera, monkeypatch, observer):
    monkeypatch.setattr(folder_changes, "Observer", observer)
    with watching(camera, hold=60, drives_plc=True) as watcher:
        for number, name in enumerate(["a.jpg", "a.jpg", "b.bmp", "b.bmp", "a.jpg"], 1):
            watcher.station.signal.trigger(number), put(camera, name, good(name[1:]))
            assert watcher.take(1) == [(name, "pass")]
            assert watcher.station.signal.read().code == VerdictCode.PASS


def test_a_frames_time_is_the_one_in_its_path_but_not_the_watched_folders(camera):
    (camera := camera / "run_20260101_060000").mkdir()
    with watching(camera) as watcher:
        put(camera, "1.jpg", good(".jpg")), watcher.take(1)
        assert (datetime.now() - watcher.station.store.last().taken).total_seconds() < 60
        put(camera, "2026-03-27/134501.jpg", good(".jpg")), watcher.take(1)
        assert watcher.station.store.last().taken == datetime(2026, 3, 27, 13, 45, 1)


def test_a_journal_of_the_first_release_is_read(camera):
    status = put(camera, "a.jpg", good(".jpg")).stat()
    put(
        camera.parent,
        "journal",
        f'["a.jpg", [{status.st_size}, {status.st_mtime_ns}]]\n["b", null]\n',
    )
    with watching(camera) as watcher:
        time.sleep(0.4)
        assert watcher.skipped == 1


def test_frames_that_were_read_are_judged_before_the_end(camera):
    with watching(camera) as watcher:
        watcher.station.model.running.clear()
        for number in range(5):
            put(camera, f"{number}.bmp", bad())
        if IS_WINDOWS:  # where a BMP file is read once it has stopped changing
            until(lambda: watcher.station.signal.read().waiting == 5)
        watcher.stop.set(), watcher.station.model.running.set()
        assert len(watcher.take(5)) == 5


def test_for_a_plc_no_frame_overtakes_a_broken_one(camera, monkeypatch):
    monkeypatch.setattr(folder_changes, "Observer", Silent)
    monkeypatch.setattr(frame_capture, "PATIENCE", 60)
    with watching(camera, drives_plc=True) as watcher:
        put(camera, "1.jpg", good(".jpg")[:800]), put(camera, "2.jpg", good(".jpg"))
        assert watcher.take(2) == [("1.jpg", "error"), ("2.jpg", "pass")]


@pytest.mark.parametrize("just_before", ["is_replaced", "list_files", "_walk"])
def test_a_folder_of_old_frames_that_takes_the_cameras_place_gives_the_plc_no_pass(
    camera, monkeypatch, just_before
):
    old = put(camera.parent, "yesterday/a.jpg", good(".jpg")).parent
    step = getattr(folder_changes.FolderChanges, just_before)

    def after_the_swap(*arguments):
        if old.exists():
            if IS_WINDOWS:  # where a folder cannot be renamed onto another
                camera.rename(camera.with_name("aside"))
            old.replace(camera)
        return step(*arguments)

    with watching(camera, hold=60) as watcher:
        monkeypatch.setattr(folder_changes.FolderChanges, just_before, after_the_swap)
        assert watcher.take(1) == [("a.jpg", "pass")]
        assert watcher.station.signal.read().code == VerdictCode.LATE


def test_a_frame_that_has_crashed_the_station_twice_is_an_error_at_the_third_start(camera):
    put(camera, "1.jpg", content := good(".jpg"))
    with station_in(camera.parent / "store") as station:
        frame = Frame("1.jpg", station.copy(io.BytesIO(content)))
    for _ in range(2):
        with (
            pytest.raises(SystemExit),
            open_crash_guard(camera.parent / "store/inspecting") as guard,
            guard.trying(frame) as tried,
        ):
            assert tried is frame
            raise SystemExit
    with watching(camera) as watcher:
        assert watcher.take(1) == [("1.jpg", "error")] and "ended" in watcher.lines[0]["reason"]
        put(camera, "2.jpg", good(".jpg"))
        assert watcher.take(1) == [("2.jpg", "pass")]
