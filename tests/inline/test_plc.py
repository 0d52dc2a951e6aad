"""The PLC's registers, as an independent Modbus client reads them."""

import time

import pytest

from aoi.pipeline.inline.frames import Frame
from aoi.pipeline.inline.plc import serve_plc
from tests.inline.stations import bad, good, judge, mbpoll, station_in


@pytest.fixture
def plc(tmp_path):
    with station_in(tmp_path, hold=60) as station, serve_plc(station, "127.0.0.1", 0) as address:
        yield station, address


def test_the_registers_count_parts_and_give_their_verdicts(plc):
    station, address = plc
    assert mbpoll(address, "-r0", "-c3") == [0, 0, 0]
    station.signal.part = 2**16 - 2
    judge(station, bad()), judge(station, b"junk"), judge(station, good())
    station.alarms.set("sharpness", "is low")
    for table in ("-t3", "-t4"):
        code, high, low, _, alarms, score, age, waiting, *history = mbpoll(
            address, table, "-r0", "-c40"
        )
        assert (code, high, low, alarms, score, waiting) == (1, 1, 1, 2, 1000, 0) and age < 20_000
        assert history == [1, 3, 2] + [0] * 29
    assert mbpoll(address, "-t0", "-r0") == mbpoll(address, "-t1", "-r0") == [1]
    beat = mbpoll(address, "-r3")
    time.sleep(0.11)
    assert mbpoll(address, "-r3") != beat and mbpoll(address, "-r39", "-c2") is None


def test_only_a_fresh_pass_of_the_latest_frame_reads_as_a_pass(plc):
    station, address = plc

    def reads():
        (code,), (coil,) = mbpoll(address, "-r0"), mbpoll(address, "-t0", "-r0")
        assert coil == (code == 1)
        return code

    judge(station, good())
    station.announce()
    assert reads() == 0
    station.judge(Frame("a", "was missed"))
    assert reads() == 3
    assert mbpoll(address, "-r0", write=["1"]) is mbpoll(address, "-t0", "-r0", write=["1"]) is None
    judge(station, good(), arrived=time.monotonic() - 61)
    assert reads() == 4 and "late" in station.alarms.on
    judge(station, good())
    assert reads() == 1 and mbpoll(address, "-r0", write=["0"]) == [] and reads() == 0


def test_a_pass_lapses_when_the_camera_stops_and_the_counter_outlasts_a_restart(tmp_path):
    with station_in(tmp_path, hold=0.2) as station, serve_plc(station, "127.0.0.1", 0) as address:
        judge(station, good(), arrived=time.monotonic() + 60)
        time.sleep(0.21)
        assert mbpoll(address, "-r0", "-c3") + mbpoll(address, "-r8") == [0, 0, 1, 1]
    with station_in(tmp_path) as station, serve_plc(station, "127.0.0.1", 0) as address:
        assert mbpoll(address, "-r0", "-c3") + mbpoll(address, "-r8") == [0, 0, 1, 0]
