"""The ways in which an image comes over HTTP: plainly, slowly, and once more."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

import pytest

from aoi.pipeline.station.plc.part_signal import VerdictCode
from aoi.pipeline.station.stalls import repeating
from aoi.pipeline.station.web import deadline, inspection
from tests.station.stations import bad, good, linux_only, served, station_in, until

MULTIPART = {"Content-Type": 'multipart/form-data; boundary="b"'}


@pytest.fixture
def server(tmp_path):
    with station_in(tmp_path, hold=60) as station, served(station) as client:
        yield station, client


@pytest.mark.parametrize("kind", ["image/bmp", "application/octet-stream", None])
def test_the_body_may_be_the_image_with_the_fields_in_the_query(server, kind):
    station, client = server
    station.signal.trigger(7), station.signal.trigger(8)
    fields = {"name": "a.bmp", "expect": "LOT #1", "trigger": 7}
    headers = {"Content-Type": kind} if kind else {}
    answer = client.post("/inspect", content=good(), params=fields, headers=headers).json()
    assert (answer["image"], answer["verdict"]) == ("a.bmp", "pass")
    assert station.latest.frames[0].frame.expect == "LOT #1" and station.signal.read().triggers[
        1
    ] == (7, 1)


def test_a_files_name_is_read_as_each_client_spells_it(server):
    names = {
        "": None,
        '; filename="größe 1.bmp"': "größe 1.bmp",
        "; filename=\"=?utf-8?B?w6QvYi5ibXA=?=\"; filename*=utf-8''%E5%9B%B3.bmp": "図.bmp",
        "; filename*=UTF-8''%E5%9B%B3.bmp": "図.bmp",
        '; filename="=?utf-8?B?5ZuzLmJtcA==?="': "図.bmp",
        '; filename="=?none?B?x?="': "=?none?B?x?=",
        '; filename="a;b %20.bmp"': "a;b %20.bmp",
    }
    for spelt, name in names.items():
        head = f"--b\r\nContent-Disposition: form-data; name=image{spelt}\r\n\r\n".encode()
        body = head + good() + b"\r\n--b--\r\n"
        line = server[1].post("/inspect", content=body, headers=MULTIPART).json()
        assert (line["image"], line["verdict"]) == (name, "pass")


@linux_only("it changes the time zone")
def test_a_frames_time_is_the_given_one_or_else_its_names_in_the_stations_zone(server, tokyo):
    station, client = server
    for name, given, taken in [
        ("a.bmp", "2026-01-04T23:30:00Z", datetime(2026, 1, 5, 8, 30)),
        ("20250101_000000.bmp", "20260105", datetime(2026, 1, 5, 12)),
        ("D:\\2026-03-27\\134501.bmp", "", datetime(2026, 3, 27, 13, 45, 1)),
    ]:
        client.post("/inspect", files={"image": (name, good())}, data={"time": given})
        assert station.latest.frames[0].frame.taken == station.store.last().taken == taken


def send(client, content, key=None, **fields):
    headers = {"Idempotency-Key": key} if key else {}
    answer = client.post("/inspect", files={"image": ("a", content)}, data=fields, headers=headers)
    return int(answer.headers["Aoi-Part"]), answer.json()["verdict"]


def test_the_same_file_is_a_frozen_camera_unless_its_key_says_that_it_is_a_retry(
    server, monkeypatch
):
    (station, client), frame = server, good()
    assert [send(client, frame) for _ in range(2)] == [(1, "pass"), (2, "error")]
    assert [send(client, frame := good(), "a"), send(client, frame, "a")] == [(3, "pass")] * 2
    assert station.signal.read()[:2] == (3, VerdictCode.PASS) and station.counts["pass"] == 2
    assert send(client, frame, "b") == (4, "error") and send(client, frame, "a") == (3, "pass")
    assert station.signal.read()[:2] == (4, VerdictCode.ERROR)
    assert send(client, frame, "a", expect="other") == (5, "error")
    assert send(client, bad(), "a") == (6, "fail") and send(client, frame, "a") == (7, "pass")
    monkeypatch.setattr(inspection, "_RETRY_WITHIN", 0)
    assert send(client, frame, "a") == (8, "error")


def test_a_retry_waits_for_its_first_attempt(server, monkeypatch):
    (station, client), frame, inspected = server, good(), []
    model = station.model
    inspect = model.inspect
    monkeypatch.setattr(model, "inspect", lambda *both: (inspected.append(1), inspect(*both))[1])
    model.running.clear()
    with ThreadPoolExecutor(2) as callers:
        first = callers.submit(send, client, frame, "a")
        until(lambda: inspected), time.sleep(0.05)
        second = callers.submit(send, client, frame, "a")
        time.sleep(0.1), model.running.set()
    assert first.result() == second.result() == (1, "pass") and len(inspected) == 1


@contextmanager
def trickling(client, route="POST /inspect"):
    """A request that sends a byte every 50 ms. Yields a function that waits for its status."""
    with socket.create_connection((client.base_url.host, client.base_url.port), 20) as caller:

        def drip():
            with suppress(OSError):
                caller.send(b" ")

        head = f"{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n"
        caller.sendall(head.encode())
        with repeating(drip, 0.05):
            yield lambda: int(caller.recv(12)[-3:])


def test_an_upload_that_trickles_raises_an_alarm_holds_up_no_part_and_ends(tmp_path, monkeypatch):
    with station_in(tmp_path, hold=1) as station, served(station) as client:
        with trickling(client):
            until(lambda: "upload" in station.alarms.on)
            assert (
                send(client, good()) == (1, "pass")
                and station.signal.read().code == VerdictCode.PASS
            )
        until(lambda: station.signal.part == 2)
        monkeypatch.setattr(deadline, "PATIENCE", 0.3)
        with trickling(client) as status:
            assert status() == 408 and station.signal.read()[:2] == (3, VerdictCode.ERROR)
        assert "upload" not in station.alarms.on


def test_no_trickling_request_outlives_the_server(tmp_path, monkeypatch):
    (
        monkeypatch.setattr(deadline, "PATIENCE", 600),
        monkeypatch.setattr(deadline, "_SHUTDOWN_GRACE", 0.2),
    )
    with station_in(tmp_path) as station, ExitStack() as callers:
        with served(station) as client:
            routes = "PUT /parts/1/mark", "POST /inspect"
            statuses = [callers.enter_context(trickling(client, route)) for route in routes]
            until(lambda: station.signal.read().waiting)
        assert [status() for status in statuses] == [408, 408] and station.counts == {"error": 1}
