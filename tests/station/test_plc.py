"""The PLC's registers, as an independent Modbus client reads them."""

import socket
import time

import pytest

from aoi.pipeline.station.alarms import ALARM_KINDS
from aoi.pipeline.station.frames import Frame
from tests.station.stations import bad, good, judge, judge_frame, mbpoll, plc_of, station_in


@pytest.fixture
def plc(tmp_path):
    with station_in(tmp_path, hold=60) as station, plc_of(station) as address:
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
    assert mbpoll(address, "-r3") != beat and mbpoll(address, "-r225", "-c2") is None


def test_only_a_fresh_pass_of_the_latest_frame_reads_as_a_pass(plc):
    station, address = plc

    def reads():
        (code,), (coil,) = mbpoll(address, "-r0"), mbpoll(address, "-t0", "-r0")
        assert coil == (code == 1)
        return code

    judge(station, good())
    ticket = station.announce()
    assert reads() == 0
    judge_frame(station, Frame("a", "was missed"), ticket)
    assert reads() == 3
    assert mbpoll(address, "-r0", write=["1"]) is mbpoll(address, "-t0", "-r0", write=["1"]) is None
    judge(station, good(), arrived=time.monotonic() - 61)
    assert reads() == 4 and "late" in station.alarms.on
    judge(station, good())
    assert reads() == 1 and mbpoll(address, "-r0", write=["0"]) == [] and reads() == 0


def test_a_pass_lapses_when_the_camera_stops_and_the_counter_outlasts_a_restart(tmp_path):
    with station_in(tmp_path, hold=0.2) as station, plc_of(station) as address:
        judge(station, good(), arrived=time.monotonic() + 60)
        time.sleep(0.21)
        assert mbpoll(address, "-r0", "-c3") + mbpoll(address, "-r8") == [0, 0, 1, 1]
    with station_in(tmp_path) as station, plc_of(station) as address:
        assert mbpoll(address, "-r0", "-c3") + mbpoll(address, "-r8") == [0, 0, 1, 0]


def test_a_trigger_number_comes_back_with_its_own_verdict(plc):
    station, address = plc
    for number, content in (17, good()), (18, bad()), (65535, good()):
        assert mbpoll(address, "-r40", write=[str(number)]) == []
        assert mbpoll(address, "-r40", "-c2") == [number, 0] and mbpoll(address, "-r0") == [0]
        judge(station, content)
    mbpoll(address, "-r40", write=["65535"]), mbpoll(address, "-r40", write=["0"])  # no triggers
    assert mbpoll(address, "-r40", "-c64") == [65535, 1, 18, 2, 17, 1] + [0] * 58
    assert mbpoll(address, "-r0") == [1] and not station.alarms.on
    assert mbpoll(address, "-r41", write=["1"]) is mbpoll(address, "-r40", write=["1", "1"]) is None

    mbpoll(address, "-r40", write=["1"]), mbpoll(address, "-r40", write=["2"])
    judge(station, good())  # of either part
    assert mbpoll(address, "-r40", "-c4") == [2, 4, 1, 0] and "trigger" in station.alarms.on
    judge(station, good(), trigger=1)
    assert mbpoll(address, "-r40", "-c4") == [2, 4, 1, 1] and mbpoll(address, "-r0") == [4]


def test_coils_are_read_in_blocks_and_no_register_is_negative_as_an_int(plc, monkeypatch):
    station, address = plc
    monkeypatch.setattr(
        "aoi.pipeline.station.plc.modbus._BEATS_PER_SECOND", 40_000 / time.monotonic()
    )
    for kind in ALARM_KINDS:
        station.alarms.set(kind, "is on")
    registers = mbpoll(address, "-r0", "-c104")
    assert registers[6] == max(registers) == 32_767
    judge(station, good())
    for table in ("-t0", "-t1"):
        assert mbpoll(address, table, "-r0", "-c8") == [1] + [0] * 7
        assert mbpoll(address, table, "-r0", "-c125") == [1] + [0] * 124


def test_a_request_that_is_not_served_gets_its_exception_and_the_connection_stays(plc):
    """Exception 1 is an illegal function, 2 an illegal address, and 3 an illegal length."""
    answers = {
        **{f"{code:02x}": f"{code | 0x80:02x} 01" for code in (0, 7, 11, 12, 17, 65, 0x83, 0xFF)},
        "08 0000 1234": "88 01",
        "16 0000 ffff 0001": "96 01",
        "03": "83 03",
        "03 0000 00": "83 03",
        "03 0000 0000": "83 03",
        "03 0000 007e": "83 03",
        "10 0028 0001 02": "90 03",
        "03 00e2 0001": "83 02",
        "05 0000 ff00": "85 02",
        "01 07d0 0001": "81 02",
        "01 0000 07d0": "01 fa" + "00" * 250,
        "17 0028 0002 0028 0001 02 0009": "17 04 0009 0000",
    }
    host, port = plc[1].split(":")
    with socket.create_connection((host, port), 20) as client, client.makefile("rb") as stream:
        for number, pair in enumerate(answers.items()):
            request, answer = (
                bytes([0, number, 0, 0, 0, len(pdu) + 1, 255]) + pdu
                for pdu in map(bytes.fromhex, pair)
            )
            client.sendall(request)
            assert stream.read(len(answer)) == answer
