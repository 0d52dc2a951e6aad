"""Checks a frame's barcodes against those of good frames, its print, and the expected text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from aoi.pipeline.images.raster import Raster
from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.tasks.codes.barcodes.contents import GTINS, BarcodeContents, contents_of, name_of
from aoi.pipeline.tasks.codes.barcodes.decoding import FILTERS, centre_of, decode, distinct
from aoi.pipeline.tasks.codes.barcodes.links import FieldLink
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.pattern import WHOLE, ExpectedBarcode

BARCODES = "barcodes"  # the key of BarcodeSettings in a model's settings
_WINDOW = 0.9  # of a symbol's size: from its centre to beyond its quiet zone, at any angle
_MOST_QUOTED = 80  # characters of a barcode's contents, in a reason
_GTIN_LENGTHS = 8, 12, 13, 14


class BarcodeProfile(BaseModel):
    """One barcode that good frames have. Lengths are in px."""

    format: str
    size: float
    follows_code: bool  # if so, `area` is along the printed code and down it, from its centre
    area: tuple[float, float, float, float]  # the xyxy box around its centres in good frames
    reach: float  # how far outside that box it may lie; the next part's lies further
    filter: str = "plain"  # the one of FILTERS to try first
    is_gs1: bool = False
    fields: list[str] = []  # the keys of those that it must have
    fixed: dict[str, list[str]] = {}  # by key, the values that name the product
    links: list[FieldLink] = []

    def offset_of(self, barcode: Barcode, code: Code) -> np.ndarray:
        """The barcode's centre in the coordinates of `area`."""
        centre = centre_of(barcode)
        return code.axes @ (centre - code.centre) if self.follows_code else centre

    def distance_of(self, barcode: Barcode, code: Code) -> float:
        """How far the barcode's centre lies outside `area`."""
        offset = self.offset_of(barcode, code)
        return float(np.linalg.norm(offset - offset.clip(self.area[:2], self.area[2:])))

    def window(self, code: Code, reach: float = 0) -> np.ndarray:
        """The xyxy box in the frame that shows the symbol, if it is within `reach` of `area`."""
        corners = np.array(self.area)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
        corners = corners @ code.axes + code.centre if self.follows_code else corners
        margin = reach + _WINDOW * self.size
        return np.concatenate([corners.min(0) - margin, corners.max(0) + margin])

    def describe(self) -> str:
        """What is checked, in words."""
        product = [f"its {name_of(k) or 'text'} is {' or '.join(v)}" for k, v in self.fixed.items()]
        printed = [f"its {name_of(link.key)} is in line {link.line + 1}" for link in self.links]
        linked = {link.key for link in self.links} | {*self.fixed, *GTINS}
        rest = [
            f"its {name_of(key)} is not in the print" for key in self.fields if key not in linked
        ]
        return "; ".join([self.format, *product, *printed, *rest])


@dataclass(frozen=True)
class CheckedBarcodes:
    """What was decoded, the faults in words, and an xyxy box around the first, or the frame."""

    barcodes: tuple[Barcode, ...]
    faults: list[str]
    box: tuple[float, float, float, float]


class BarcodeSettings(BaseModel):
    """What a model keeps of its good frames' barcodes."""

    profiles: list[BarcodeProfile] = []
    usual_code: tuple[float, float, float] = (0, 0, 0)  # x, y and angle, for a frame without one
    unchecked: list[str] = []  # the formats that too few good frames had

    def cautions(self) -> list[str]:
        """What the good frames show, and is yet not checked."""
        rare = "is not checked, since it decodes in fewer than half of the good frames"
        return [f"the {kind} {rare}" for kind in self.unchecked] + [
            f"nothing in the {profile.format} was found in the print, so the two are not compared"
            for profile in self.profiles
            if not profile.links and set(profile.fields) - set(GTINS)
        ]

    def placed(self, code: Code | None) -> Code:
        """`code`, or else where the printed code usually lies in the frame."""
        return code or Code(np.array(self.usual_code[:2]), np.zeros(2), self.usual_code[2])

    def find(self, profile: BarcodeProfile, frame: Raster, code: Code) -> Barcode | None:
        """The symbol at the profile's place. A good one takes one look at a small window."""
        looks = [(0.0, profile.filter), *((profile.reach, name) for name in FILTERS)]
        for reach, name in looks:
            if found := self.look(profile, frame, code, name, reach):
                return found
        return None

    def look(
        self, profile: BarcodeProfile, frame: Raster, code: Code, name: str, reach: float = 0
    ) -> Barcode | None:
        """One try with the filter `name`. A symbol belongs to the profile that is nearest."""
        x, y, right, bottom = profile.window(code, reach).clip(0, 2 * frame.size).astype(int)
        if x == right or y == bottom:
            return None
        found = [
            replace(each, corners=tuple((u + int(x), v + int(y)) for u, v in each.corners))
            for each in decode(frame.window(x, y, right - x, bottom - y), name, profile.format)
        ]
        rivals = [each for each in self.profiles if each.format == profile.format]
        for barcode in sorted(found, key=lambda each: profile.distance_of(each, code)):
            least = min(rival.distance_of(barcode, code) for rival in rivals)
            if profile.distance_of(barcode, code) <= min(least, profile.reach):
                return barcode
        return None

    def check(
        self,
        frame: Raster,
        code: Code | None,
        lines: Sequence[str],
        expected: Sequence[ExpectedBarcode] = (),
    ) -> CheckedBarcodes:
        """Check a whole frame. `lines` are what its printed `code` reads, if that is known."""
        code, found, faults, box = self.placed(code), list[Barcode](), list[str](), None
        for profile in self.profiles:
            barcode = self.find(profile, frame, code)
            if barcode and barcode.corners not in [each.corners for each in found]:
                found.append(barcode)
                faults += _faults(profile, contents_of(barcode), lines, expected)
            else:
                faults.append(f"the {profile.format} is missing or cannot be decoded")
            if faults and box is None:
                box = profile.window(code)
        if len(expected) > len(self.profiles):
            found = _search(frame, expected, found)
        for wanted in _unmet(expected, found):
            read = " and ".join(_quoted(barcode.text) for barcode in found)
            if read or not faults:
                said = f"the barcode reads {read}" if read else "no barcode is found"
                faults.append(f"{said} where {wanted.shown} is expected")
        corners = np.array([0.0, 0, *frame.size]) if box is None else box.clip(0, 2 * frame.size)
        return CheckedBarcodes(tuple(found), faults, tuple(corners.round().tolist()))


def _faults(
    profile: BarcodeProfile,
    contents: BarcodeContents,
    lines: Sequence[str],
    expected: Sequence[ExpectedBarcode],
) -> Iterator[str]:
    """A field that the expected text names may differ from that of the good frames."""
    symbol, values = f"the {profile.format}", contents.values
    whole = _quoted(values[WHOLE])
    if profile.is_gs1 and not contents.is_valid_gs1:
        yield f"{symbol} reads {whole}, which is not valid GS1 data"
        return
    named = {key for wanted in expected if _meets(contents, wanted) for key in wanted.fields}
    yield from (f"{symbol} has no {name_of(key)}" for key in profile.fields if key not in values)
    for key, allowed in profile.fixed.items():
        if values.get(key) in allowed or named & {key, WHOLE}:
            continue
        if key not in GTINS:
            yield f"{symbol} reads {whole} where good frames have {_quoted(allowed[0])}"
        elif key in values:
            yield f"{symbol} has {contents.describe(key)} where good frames have {allowed[0]}"
    for link in profile.links if lines else ():
        is_absent = link.key not in values
        if (is_absent and link.key.isdigit()) or link.holds(contents, lines):
            continue
        has = f"reads {whole}" if is_absent else f"has {contents.describe(link.key)}"
        read = lines[link.line] if link.line < len(lines) else "nothing"
        yield f"{symbol} {has}, but line {link.line + 1} reads {read}"


def _search(
    frame: Raster, expected: Sequence[ExpectedBarcode], found: list[Barcode]
) -> list[Barcode]:
    """`found`, and what the whole frame shows until all that is `expected` is there."""
    grey = frame.window(0, 0, *frame.size)
    for name in FILTERS:
        if not _unmet(expected, found):
            break
        found = distinct([*found, *decode(grey, name)])
    return found


def _unmet(expected: Sequence[ExpectedBarcode], found: Sequence[Barcode]) -> list[ExpectedBarcode]:
    return [each for each in expected if not any(_meets(contents_of(b), each) for b in found)]


def _meets(contents: BarcodeContents, wanted: ExpectedBarcode) -> bool:
    def spellings(key: str) -> Iterator[str]:
        """A GTIN is the same with or without leading zeros."""
        if value := contents.values.get(key):
            yield value
            if value.isdigit() and (key in GTINS or contents.values.keys() == {WHOLE, "01"}):
                gtin = value.zfill(14)
                yield from (gtin[-n:] for n in _GTIN_LENGTHS if not gtin[:-n].strip("0"))

    return all(any(map(form.fullmatch, spellings(key))) for key, form in wanted.fields.items())


def _quoted(text: str) -> str:
    """On one line, and not too long."""
    line = " ".join(text.split())
    return line if len(line) <= _MOST_QUOTED else line[:_MOST_QUOTED] + "..."
