"""Serves a station's signal to a PLC over Modbus TCP. docs/plc.md has the map of registers."""

import os
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from pyModbusTCP.constants import EXP_DATA_ADDRESS, EXP_DATA_VALUE, EXP_ILLEGAL_FUNCTION, EXP_NONE
from pyModbusTCP.server import DataBank, DataHandler, ModbusServer

from aoi.pipeline.station.alarms import ALARM_KINDS, Alarms
from aoi.pipeline.station.plc.part_signal import PartSignal
from aoi.pipeline.station.plc.triggers import HISTORY, VerdictCode
from aoi.pipeline.station.recipes import RecipeBook
from aoi.pipeline.system.errors import InputError

_VERDICT_REGISTER, _TRIGGER_REGISTER = 0, 40
_LIVE_REGISTER, _RECIPE_REGISTER = 104, 105
# Two characters each, the first in the high byte. With the recipe, they fit one request to write.
_TEXT_REGISTERS = {"lot": range(106, 126), "expect": range(126, 226)}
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

    def __init__(self, signal: PartSignal, alarms: Alarms, book: RecipeBook) -> None:
        super().__init__(DataBank(virtual_mode=True))  # which refuses all that is not served here
        self._signal, self._alarms, self._book = signal, alarms, book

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
        if address + count > _LIVE_REGISTER:
            registers += self._job_registers()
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
        recipe = self._book.recipe_of(self._book.job)
        cameras = recipe.models.keys() if recipe else ()
        if (address, words_l) == (_VERDICT_REGISTER, [VerdictCode.NONE]):
            self._signal.trigger(None, cameras)
        elif (address, len(words_l)) == (_TRIGGER_REGISTER, 1):
            self._signal.trigger(words_l[0], cameras)
        else:
            return DataHandler.Return(self._write_job(address, words_l))
        return DataHandler.Return(EXP_NONE)

    def _job_registers(self) -> list[int]:
        job = self._book.job
        live, asked = self._book.recipe_of(job), self._book.recipes.get(job.recipe or "")
        registers = [live.number if live else 0, asked.number if asked else 0]
        for key, span in _TEXT_REGISTERS.items():
            text = getattr(job, key)
            data = text.encode("latin-1", "replace") if isinstance(text, str) else b""
            registers += struct.unpack(f">{len(span)}H", struct.pack(f"{2 * len(span)}s", data))
        return registers

    def _write_job(self, address: int, words: list[int]) -> int:
        """A text is written whole, from its first register. Returns the exception's code."""
        starts = _RECIPE_REGISTER, *(span.start for span in _TEXT_REGISTERS.values())
        if address not in starts or address + len(words) > _TEXT_REGISTERS["expect"].stop:
            return EXP_DATA_ADDRESS
        texts = {}
        for key, span in _TEXT_REGISTERS.items():
            if span.start >= address and (own := words[span.start - address :][: len(span)]):
                data = struct.pack(f">{len(own)}H", *own)
                texts[key] = data.partition(b"\0")[0].decode("latin-1").strip()
        recipe = self._book.name_of(words[0]) if address == _RECIPE_REGISTER else None
        self._book.select("plc", recipe, **texts)
        return EXP_NONE


class _Connection(BaseRequestHandler):
    """The library's own handler hangs up on a request of one byte, or a short one."""

    server: "_Server"

    def handle(self) -> None:
        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(ModbusServer.Error, OSError, struct.error),
            self.request.makefile("rb") as file,
        ):
            while True:
                number, protocol, length, unit = _HEADER.unpack(file.read(_HEADER.size))
                if protocol or not 1 <= length - 1 <= _LONGEST_PDU:
                    return  # this is not Modbus
                if len(request := file.read(length - 1)) < length - 1 or self.server.has_ended:
                    return
                answer = self._answer_to(request)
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


class _Server(ThreadingTCPServer):
    """The library's own always sets SO_REUSEADDR, with which Windows lets two share a port."""

    allow_reuse_address = os.name == "posix"
    daemon_threads, has_ended = True, False

    def __init__(self, host: str, port: int, registers: Registers) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.engine = ModbusServer(data_hdl=registers)._engine
        super().__init__((host, port), _Connection)


@contextmanager
def serve_plc(registers: Registers, host: str, port: int) -> Iterator[str]:
    """Answer Modbus requests in threads, and yield the address. Port 0 is any free one."""
    try:
        server = _Server(host, port, registers)
    except OSError as error:
        raise InputError(f"--plc {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"{host}:{server.server_address[1]}"
        finally:
            server.has_ended = True
            server.shutdown()


def _answer(values: list[int], address: int, count: int) -> DataHandler.Return:
    if address + count > len(values):
        return DataHandler.Return(EXP_DATA_ADDRESS)
    return DataHandler.Return(EXP_NONE, values[address : address + count])
