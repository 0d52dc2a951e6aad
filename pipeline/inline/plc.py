"""Serves a station's signal to a PLC over Modbus TCP. docs/line.md has the map of registers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyModbusTCP.constants import EXP_DATA_ADDRESS, EXP_NONE
from pyModbusTCP.server import DataBank, DataHandler, ModbusServer

from aoi.pipeline.errors import InputError
from aoi.pipeline.inline.alarms import ALARM_KINDS
from aoi.pipeline.inline.part_signal import Code
from aoi.pipeline.inline.station import Station

_VERDICT_REGISTER = 0
_WORD = 2**16
_BEATS_PER_SECOND = 10
_SCORE_SCALE = 10_000


class _Registers(DataHandler):
    """Each request is answered from the station as it is then, so no stale copy can be read."""

    def __init__(self, station: Station) -> None:
        super().__init__(DataBank(virtual_mode=True))  # which refuses all that is not served here
        self._station = station

    def read_i_regs(self, address: int, count: int, srv_info: object) -> DataHandler.Return:
        now, alarms = self._station.signal.read(), self._station.alarms.on
        registers = [
            now.code,
            *divmod(now.part % _WORD**2, _WORD),
            int(time.monotonic() * _BEATS_PER_SECOND) % _WORD,
            sum(1 << ALARM_KINDS.index(kind) for kind in alarms),
            round((now.score or 0) * _SCORE_SCALE),
            now.age * 1000,
            now.waiting,
            *now.history,
        ]
        return _answer([int(min(value, _WORD - 1)) for value in registers], address, count)

    read_h_regs = read_i_regs

    def read_d_inputs(self, address: int, count: int, srv_info: object) -> DataHandler.Return:
        return _answer([self._station.signal.read().code == Code.PASS], address, count)

    read_coils = read_d_inputs

    def write_h_regs(
        self, address: int, words_l: list[int], srv_info: object
    ) -> DataHandler.Return:
        if (address, words_l) != (_VERDICT_REGISTER, [Code.NONE]):
            return DataHandler.Return(EXP_DATA_ADDRESS)
        self._station.signal.clear()
        return DataHandler.Return(EXP_NONE)


@contextmanager
def serve_plc(station: Station, host: str, port: int) -> Iterator[str]:
    """Answer Modbus requests in threads, and yield the address. Port 0 is any free one."""
    server = ModbusServer(host, port, no_block=True, ipv6=":" in host, data_hdl=_Registers(station))
    try:
        server.start()
    except ModbusServer.NetworkError as error:
        raise InputError(f"--plc {host}:{port}: {error}") from None
    try:
        yield f"{host}:{server._service.server_address[1]}"
    finally:
        server.stop()


def _answer(values: list[int], address: int, count: int) -> DataHandler.Return:
    if address + count > len(values):
        return DataHandler.Return(EXP_DATA_ADDRESS)
    return DataHandler.Return(EXP_NONE, values[address : address + count])
