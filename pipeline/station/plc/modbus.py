"""Serves a station's signal to a PLC over Modbus TCP. docs/line.md has the map of registers."""

import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyModbusTCP.constants import EXP_DATA_ADDRESS, EXP_DATA_VALUE, EXP_ILLEGAL_FUNCTION, EXP_NONE
from pyModbusTCP.server import DataBank, DataHandler, ModbusServer

from aoi.pipeline.station.alarms import ALARM_KINDS, Alarms
from aoi.pipeline.station.plc.part_signal import PartSignal
from aoi.pipeline.station.plc.triggers import HISTORY, VerdictCode
from aoi.pipeline.system.errors import InputError

_VERDICT_REGISTER, _TRIGGER_REGISTER = 0, 40
_WORD = 2**16
_INT = 2**15  # a PLC's INT is signed, and reads this and more as negative
_COILS = 2000  # the most that one request can read
_BEATS_PER_SECOND = 10
_SCORE_SCALE = 10_000
_HEADER = struct.Struct(">HHHB")  # transaction, protocol, length of the rest, unit
_LONGEST_PDU = 253  # bytes
_EXCEPTION = 0x80  # the bit of a function's code that marks a refusal


class Registers(DataHandler):
    """Each request is answered from the station as it is then, so no stale copy can be read."""

    def __init__(self, signal: PartSignal, alarms: Alarms) -> None:
        super().__init__(DataBank(virtual_mode=True))  # which refuses all that is not served here
        self._signal, self._alarms = signal, alarms

    def read_i_regs(self, address: int, count: int, srv_info: object) -> DataHandler.Return:
        now = self._signal.read()
        triggers = now.triggers + [(0, VerdictCode.NONE)] * (HISTORY - len(now.triggers))
        registers = [
            now.code,
            *divmod(now.part % _WORD**2, _WORD),
            int(time.monotonic() * _BEATS_PER_SECOND) % _INT,
            sum(1 << ALARM_KINDS.index(kind) for kind in self._alarms.on),
            round((now.score or 0) * _SCORE_SCALE),
            int(min(now.age * 1000, _INT - 1)),
            min(now.waiting, _INT - 1),
            *now.history,
            *(value for pair in triggers for value in pair),
        ]
        return _answer(registers, address, count)

    read_h_regs = read_i_regs

    def read_d_inputs(self, address: int, count: int, srv_info: object) -> DataHandler.Return:
        return _answer(
            [self._signal.read().code == VerdictCode.PASS] + [0] * (_COILS - 1), address, count
        )

    read_coils = read_d_inputs

    def write_h_regs(
        self, address: int, words_l: list[int], srv_info: object
    ) -> DataHandler.Return:
        if (address, words_l) == (_VERDICT_REGISTER, [VerdictCode.NONE]):
            self._signal.trigger()
        elif (address, len(words_l)) == (_TRIGGER_REGISTER, 1):
            self._signal.trigger(words_l[0])
        else:
            return DataHandler.Return(EXP_DATA_ADDRESS)
        return DataHandler.Return(EXP_NONE)


class _Server(ModbusServer):
    class ModbusService(ModbusServer.ModbusService):
        """One connection. The library's own hangs up on a request of one byte, or a short one."""

        def handle(self) -> None:
            with suppress(ModbusServer.Error, OSError):
                while True:
                    number, protocol, length, unit = _HEADER.unpack(self._recv_all(_HEADER.size))
                    if protocol or not 1 <= length - 1 <= _LONGEST_PDU:
                        return  # this is not Modbus
                    answer = self._answer_to(self._recv_all(length - 1))
                    self.request.sendall(_HEADER.pack(number, 0, len(answer) + 1, unit) + answer)

        def _answer_to(self, request: bytes) -> bytes:
            session, function = ModbusServer.SessionData(), request[0]
            session.request.pdu.raw = request
            try:
                self.server.engine(session)
            except ModbusServer.DataFormatError:
                cause = EXP_ILLEGAL_FUNCTION if function & _EXCEPTION else EXP_DATA_VALUE
                return bytes([function | _EXCEPTION, cause])
            return bytes(session.response.pdu.raw)


@contextmanager
def serve_plc(registers: Registers, host: str, port: int) -> Iterator[str]:
    """Answer Modbus requests in threads, and yield the address. Port 0 is any free one."""
    server = _Server(host, port, no_block=True, ipv6=":" in host, data_hdl=registers)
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
