"""Reads the holes and slots of an Excellon drill file. An unknown command is an error."""

import math
import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.limits import MAX_SHAPES, reporting_syntax, within_reach
from aoi.pipeline.tasks.defects.cad.shapes import GerberShape, Polygon, arc, circle, stroke

INCH = 25.4  # mm

_UNITS = {"METRIC": 1.0, "M71": 1.0, "MM": 1.0, "INCH": INCH, "M72": INCH, "MILS": INCH / 1000}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_XY = rf"(?:X{_NUMBER})?(?:Y{_NUMBER})?"
_WORD = re.compile(rf"([A-Z])({_NUMBER})")
_UNIT = re.compile(r"(METRIC|INCH|M71|M72)(?:,(?:[LT]Z|0+\.0+))*")
_TOOL = re.compile(rf"T(\d+)((?:[BCFHSZ]{_NUMBER})*)")
_MOVE = re.compile(rf"(?:G0?([0-3]))?{_XY}(?:[AIJF]{_NUMBER})*")
_SLOT = re.compile(rf"({_XY})G85({_XY})")
_REPEAT = re.compile(rf"R(\d+)({_XY})")
_ZERO_SET = re.compile(rf"G93({_XY})")
# Settings of the machine, and messages for its operator.
_NO_EFFECT = re.compile(r"(FMAT|VER),?[12]?|(DETECT|ATC|TCST),(ON|OFF)|G40|M0[69]|M47.*|[FS][\d.]+")
# Allegro and EasyEDA give a tool's diameter in a comment.
_TOOL_COMMENT = re.compile(r";.*HOLESIZE (\d+)\.? = +([\d.]+) .*?\b(MILS|MM|INCH|METRIC)\b")
# KiCad, Altium and Siemens give the digits in a comment, and the header may do so after the unit.
_DIGITS_COMMENT = re.compile(r"^; *(?:FILE_)?FORMAT *[=:] *\{?(\d)[:.](\d)", re.MULTILINE)
_DIGITS = re.compile(r"^(?:METRIC|INCH|M7[12]).*,(0+)\.(0+)", re.MULTILINE)
_UNIT_STATED = re.compile(r"^(METRIC|INCH|M71|M72)|^; *FORMAT.*/ *(METRIC|INCH|MM)", re.MULTILINE)
_KEEPS_LEADING = re.compile(r"^[^;\n]*,LZ|^; *FORMAT.*(SUPPRESS TRAILING|/ LEADING)", re.MULTILINE)
_KEEPS_TRAILING = re.compile(r"^[^;\n]*,TZ|^; *FORMAT.*(SUPPRESS LEADING|/ TRAILING)", re.MULTILINE)
_EAGLE_HEADER = re.compile(r"\s*%\s+M48\s+M72\s+T\d+C\d\.(\d+)")


class NumberFormat(NamedTuple):
    """How to read a coordinate that has no decimal point. None is not known."""

    unit: float | None  # in mm
    integers: int | None  # digits before the point
    decimals: int | None
    keeps_leading_zeros: bool | None  # if so the digits count from the left, else from the right

    def filled_from(self, other: "NumberFormat") -> "NumberFormat":
        """This format, with `other` standing in for what it does not know."""
        return other._replace(**{k: v for k, v in self._asdict().items() if v is not None})


def possible_formats(text: str) -> list[NumberFormat]:
    """The number formats that agree with what a drill file states, the customary one first.

    Every file gets a list of the same length and order, in which a format may repeat.
    """
    text = _normalised(text)
    unit, digits = _UNIT_STATED.search(text), _DIGITS.search(text)
    integers, decimals = None, None
    if digits:
        integers, decimals = map(len, digits.groups())
    elif digits := _DIGITS_COMMENT.search(text):
        integers, decimals = map(int, digits.groups())
    leading = True if _KEEPS_LEADING.search(text) else None
    stated = NumberFormat(
        _UNITS[unit[1] or unit[2]] if unit else None,
        integers,
        decimals,
        False if _KEEPS_TRAILING.search(text) else leading,
    )
    if not digits and re.search(r"^[^;\n]*[XY][-+]?\d*\.", text, re.MULTILINE):
        stated = stated._replace(decimals=0, keeps_leading_zeros=False)  # X12 is then X12.0
    customary = (
        NumberFormat(1, 3, 3, False) if stated.unit == 1 else NumberFormat(INCH, 2, 4, False)
    )
    if eagle := _EAGLE_HEADER.match(text):  # positions have as many decimals as the tools
        customary = customary._replace(decimals=len(eagle[1]))
    others = [
        NumberFormat(mm, integers, decimals, leading)
        for mm in (INCH, 1)
        for integers, decimals, leading in (
            *((2, decimals, False) for decimals in range(2, 7)),
            *((integers, 6, True) for integers in range(1, 6)),
        )
    ]
    return [stated.filled_from(guess) for guess in (customary, *others)]


def read_excellon(text: str, number_format: NumberFormat | None = None) -> list[GerberShape]:
    """The holes and slots of a drill file, in mm. Raises InputError if it cannot be read in full.

    `number_format` is one of `possible_formats`, by default the first.
    """
    text = _normalised(text)
    machine = _DrillMachine(text, number_format or possible_formats(text)[0])
    with reporting_syntax("drill"):
        for number, line in enumerate(text.split("\n"), start=1):
            try:
                machine.run(line)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
        if machine.shapes and not machine.has_stopped:
            raise InputError("is truncated: it does not end with M30")
        return within_reach(machine.shapes)


def _normalised(text: str) -> str:
    return "\n".join(line.strip(" \t\0\x1a") for line in text.upper().splitlines())


@lru_cache
def _drill_bit(diameter: float) -> list[Polygon]:
    return [Polygon(circle(diameter))]


class _DrillMachine:
    """Runs a drill program line by line, and collects what it cuts in `shapes`."""

    def __init__(self, text: str, number_format: NumberFormat) -> None:
        self.shapes: list[GerberShape] = []
        self.has_stopped = False  # whether nothing was cut since the last M30 or M00
        self._format, self._unit = number_format, number_format.unit or INCH
        self._diameters: dict[int, float] = {}  # in mm, by the tool's number
        # Allegro may select no tool. It then takes them in turn, with M00 between.
        self._takes_tools_in_turn = not re.search(r"^T\d", text, re.MULTILINE)
        self._tool = int(self._takes_tools_in_turn)
        self._position, self._origin = np.zeros(2), np.zeros(2)
        self._route_mode: str | None = None  # the digit of G00 to G03, or None while drilling
        self._lowers_tool = "M15" in text  # some programs rout with no M15
        self._shapes_when_lowered = 0
        self._is_down = self._in_header = self._has_ended = False
        self._is_incremental = bool(re.search(r"^; *FORMAT.*INCREMENTAL", text, re.MULTILINE))

    def run(self, line: str) -> None:
        if tool := _TOOL_COMMENT.match(line):
            self._diameters[int(tool[1])] = float(tool[2]) * _UNITS[tool[3]]
        command = re.sub(r";.*|\(.*\)|\s", "", line)
        if not command or _NO_EFFECT.fullmatch(command) or self._set_mode(command):
            return
        if move := _MOVE.fullmatch(command):
            self._route_mode = move[1] or self._route_mode
            self._move(command)
        elif unit := _UNIT.fullmatch(command):
            self._unit = _UNITS[unit[1]]
        elif tool := _TOOL.fullmatch(command):
            self._take_tool(int(tool[1]), dict(_WORD.findall(tool[2])).get("C"))
        elif slot := _SLOT.fullmatch(command):
            self._cut(np.array([self._go_to(slot[1]), self._go_to(slot[2])]))
        elif repeat := _REPEAT.fullmatch(command):
            if len(self.shapes) + int(repeat[1]) > MAX_SHAPES:
                raise InputError(f"has too many holes; the limit is {MAX_SHAPES:,}")
            step = self._lengths(repeat[2], "XY", 0)
            for _ in range(int(repeat[1])):
                self._position = self._position + step
                self._cut(self._position[None])
        elif zero := _ZERO_SET.fullmatch(command):
            self._origin = self._lengths(zero[1], "XY", 0)
        else:
            raise ValueError(f"the command {command[:20]} is not supported")

    def _set_mode(self, command: str) -> bool:
        """Obey a command that has no numbers. Returns False for any other."""
        match command:
            case "M48" | "%" | "M95":
                self._in_header = command == "M48"
            case "G90" | "ICI,OFF" | "G91" | "ICI,ON" | "ICI":
                self._is_incremental = command not in ("G90", "ICI,OFF")
            case "G05" | "G5" | "G81":
                self._route_mode, self._is_down = None, False
            case "M15" | "M16" | "M17":
                if self._is_down and len(self.shapes) == self._shapes_when_lowered:
                    self._cut(self._position[None])  # it was lowered and raised on the spot
                self._is_down, self._shapes_when_lowered = command == "M15", len(self.shapes)
            case "M00" | "M30":
                self._tool += self._takes_tools_in_turn
                self.has_stopped, self._has_ended = True, self._has_ended or command == "M30"
            case _:
                return False
        return True

    def _take_tool(self, number: int, diameter: str | None) -> None:
        if diameter is not None:
            if "." not in diameter and len(diameter) > 1 and float(diameter):
                raise ValueError(f"the diameter C{diameter[:20]} has no decimal point")
            self._diameters[number] = float(diameter) * self._unit
        if diameter is None or not self._in_header:
            self._tool = number

    def _move(self, command: str) -> None:
        if not re.search("[XYIJ]", command):
            return
        start, end = self._position, self._go_to(command)
        if self._route_mode is None:
            self._cut(end[None])
        elif self._route_mode != "0" and (self._is_down or not self._lowers_tool):
            is_line = self._route_mode == "1"
            self._cut(np.array([start, end]) if is_line else self._arc(start, end, command))
        elif self._route_mode == "0" and not self._lowers_tool and command[0] != "G":
            raise ValueError("it is unclear whether this drills or moves; G05 is missing")

    def _arc(self, start: np.ndarray, end: np.ndarray, command: str) -> np.ndarray:
        """The points of an arc that is given by its radius A, or by its centre's offset I and J."""
        clockwise = self._route_mode == "2"
        radius, *offset = self._lengths(command, "AIJ", 0).tolist()
        if radius > 0:
            half = complex(*(end - start)) / 2
            height = math.sqrt(max(radius**2 - abs(half) ** 2, 0))
            centre = half + half / abs(half) * height * (-1j if clockwise else 1j)
            offset = [centre.real, centre.imag]
        if not any(offset):
            raise ValueError("an arc has no radius")
        return arc(start, end, start + offset, clockwise)

    def _go_to(self, command: str) -> np.ndarray:
        base = self._position if self._is_incremental else self._origin
        target = base + self._lengths(command, "XY", math.nan)
        self._position = np.where(np.isnan(target), self._position, target)
        return self._position

    def _lengths(self, command: str, letters: str, default: float) -> np.ndarray:
        words = dict(_WORD.findall(command))
        return np.array([self._mm(words[key]) if key in words else default for key in letters])

    def _mm(self, number: str) -> float:
        _, integers, decimals, keeps_leading_zeros = self._format
        assert integers is not None and decimals is not None
        if keeps_leading_zeros:
            decimals = min(len(number.lstrip("+-")) - integers, decimals)
        return float(number) * self._unit / (1 if "." in number else 10**decimals)

    def _cut(self, path: np.ndarray) -> None:
        """Drill at one point, or rout along several."""
        if self._has_ended:
            raise ValueError("a hole follows M30, the end of the program")
        if self._tool not in self._diameters:
            raise ValueError(f"no diameter is given for the tool T{self._tool}")
        self.has_stopped = False
        if diameter := self._diameters[self._tool]:
            self.shapes.append(_swept(_drill_bit(diameter), path))


def _swept(bit: list[Polygon], path: np.ndarray) -> GerberShape:
    if len(path) == 1:
        return GerberShape(bit, tuple(path[0].tolist()))
    return GerberShape([Polygon(stroke(bit[0].points, *ends)) for ends in pairwise(path)])
