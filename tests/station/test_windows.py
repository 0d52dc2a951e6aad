"""Imitations of what real Windows does, and Wine does not."""

import asyncio
import mimetypes
import os
import queue
import socket
import time
from types import SimpleNamespace

import pytest

from aoi import InputError
from aoi.pipeline.station.camera import folder_changes, frame_capture
from aoi.pipeline.station.plc.modbus import Registers, serve_plc
from aoi.pipeline.station.web import monitoring
from tests.basics import put
from tests.station.stations import IS_WINDOWS, bad, good, plc_of, served, station_in, watching


@pytest.fixture
def camera(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_capture, "SETTLED", 0.3)
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


def test_frames_are_judged_once_though_stat_and_fstat_disagree(camera, monkeypatch):
    class SlowShare(folder_changes.Observer):
        def schedule(self, *_, **__):
            raise queue.Empty

    def fstat_with_another_time_of_change(descriptor, fstat=os.fstat):
        status = fstat(descriptor)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": status.st_ctime_ns + 10**7})

    monkeypatch.setattr(folder_changes, "Observer", SlowShare)
    monkeypatch.setattr(os, "fstat", fstat_with_another_time_of_change)
    with watching(camera) as watcher:
        for content, verdict in (good(), "pass"), (bad(), "fail"):
            put(camera, "a.tmp", content).replace(camera / "a.bmp")
            assert watcher.take(1) == [("a.bmp", verdict)]
        time.sleep(0.5)
        assert next(watcher.station.store.inbox._numbers) <= 4  # copies
        assert "slow to open" in "".join(watcher.station.said)


def test_events_are_not_held_back_for_a_second(camera):
    changes = folder_changes.FolderChanges(camera, camera / "store", print)
    changes.close()
    assert changes._observer.timeout < 0.05


def test_two_stations_cannot_share_the_plcs_port(tmp_path, monkeypatch):
    options, set_option = [], socket.socket.setsockopt
    monkeypatch.setattr(
        socket.socket, "setsockopt", lambda *all: (options.append(all[2]), set_option(*all))
    )
    with station_in(tmp_path) as station, plc_of(station) as address:
        registers, port = Registers(station.signal, station.alarms, station.book), address[10:]
        with pytest.raises(InputError, match=port), serve_plc(registers, "127.0.0.1", int(port)):
            pass
    assert (socket.SO_REUSEADDR in options) != IS_WINDOWS


def test_the_server_needs_neither_the_proactor_loop_nor_the_registry(tmp_path, monkeypatch):
    loops, health_of = [], monitoring.health_of
    monkeypatch.setattr(
        monitoring,
        "health_of",
        lambda it: (loops.append(asyncio.get_running_loop()), health_of(it))[1],
    )
    mimetypes.add_type("text/plain", ".js")
    with station_in(tmp_path) as station, served(station) as client:
        assert client.get("/page/main.js").headers["Content-Type"].startswith("text/javascript")
        assert client.get("/health").is_success and isinstance(loops[0], asyncio.SelectorEventLoop)
