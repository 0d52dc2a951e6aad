"""What a designator and a package's name say of a part: its kind, and the size of its body."""

import re
from collections.abc import Sequence

from aoi.pipeline.placement.reading import PlacedPart
from aoi.pipeline.schema.classes import class_key

Size = tuple[float, float]  # mm along x and y, at the angle 0 of KiCad's and IPC-7351's libraries

# By a designator's letters, the words that a class for it may start with, the best first.
_KINDS = {
    "R": "resistor res",
    "RN RA RP": "resistornetwork resistorarray resistor res",
    "C": "capacitor cap",
    "L": "inductor coil",
    "FB": "ferrite inductor",
    "D CR ZD TVS": "diode",
    "LED DS": "led diode",
    "Q T": "transistor mosfet",
    "U IC": "ic chip integrated",
    "J P CN CON USB": "connector",
    "Y X XTAL OSC": "crystal oscillator",
    "S SW": "switch button",
    "F": "fuse",
}
_CHIPS = {  # by the imperial code
    "01005": (0.4, 0.2),
    "0201": (0.6, 0.3),
    "0402": (1.0, 0.5),
    "0404": (1.0, 1.0),
    "0603": (1.6, 0.8),
    "0805": (2.0, 1.25),
    "1206": (3.2, 1.6),
    "1210": (3.2, 2.5),
    "1812": (4.5, 3.2),
    "2010": (5.0, 2.5),
    "2512": (6.3, 3.2),
}
_METRIC_CHIPS = "1005|1608|2012|2016|2520|3216|3225|3528|4532|5032|6032|7343"
_NAMED = {
    "SOT.?223": (3.5, 6.5),
    "SOT.?89": (2.5, 4.5),
    "SOT.?3[256]3|SC.?70": (1.25, 2.0),
    "SOT.?23": (1.5, 2.9),
    "SOD.?123": (2.7, 1.6),
    "SOD.?323": (1.7, 1.25),
    "SOD.?523": (1.2, 0.8),
    r"(?<![A-Z])SMA(?![A-Z])|DO.?214AC": (4.3, 2.6),
    r"(?<![A-Z])SMB(?![A-Z])|DO.?214AA": (4.3, 3.6),
    r"(?<![A-Z])SMC(?![A-Z])|DO.?214AB": (6.9, 5.9),
    "TO.?252|DPAK": (6.1, 6.6),
    "TO.?263|D2PAK": (9.2, 10.0),
}
_NUMBER = r"(\d+(?:\.\d+)?)"


def class_of(part: PlacedPart, classes: Sequence[str]) -> str | None:
    """The one of `classes` that the part's designator stands for, as `resistors` for R12."""
    letters = re.split(r"[^A-Z]", part.name.upper())[0]
    words = next((words for kinds, words in _KINDS.items() if letters in kinds.split()), "")
    for word in words.split():
        if fitting := [name for name in classes if class_key(name).startswith(word)]:
            return min(fitting, key=len)
    return next((name for name in classes if name.upper() == letters), None)


def body_size(package: str | None) -> Size | None:
    """The size that a package's name states or stands for. None if it does neither."""
    name = (package or "").upper()
    if found := re.search(rf"(\d)X({'|'.join(_CHIPS)})", name):  # an array of chips
        length, width = _CHIPS[found[2]]
        return length, width * int(found[1])
    if found := re.search(r"(?<!\d)(\d\d)(\d\d)_?METRIC", name):
        return int(found[1]) / 10, int(found[2]) / 10
    if found := re.match(r"(?:RES|CAP|IND|DIO|LED|FUS)[CM]P?(\d\d)(\d\d)X", name):  # IPC-7351
        return int(found[1]) / 10, int(found[2]) / 10
    if found := re.search(rf"L{_NUMBER}-W{_NUMBER}", name):  # EasyEDA
        return float(found[1]), float(found[2])
    if found := re.search(rf"CP_ELEC_{_NUMBER}X|RADIAL_D{_NUMBER}MM", name):  # a can's diameter
        return (float(found[1] or found[2]),) * 2
    # Not an exposed pad, as in EP2x2mm, nor rows of pins, as in 2x05.
    if found := re.search(
        rf"[_ -]{_NUMBER}X{_NUMBER}(?:X[\d.]+)?MM|[_ -](\d+\.\d+)X(\d+\.\d+)", name
    ):
        return float(found[1] or found[3]), float(found[2] or found[4])
    if found := re.search(rf"(?<!\d)({'|'.join(_CHIPS)})(?!\d)", name):
        return _CHIPS[found[1]]
    if found := re.search(rf"(?<!\d)({_METRIC_CHIPS})(?!\d)", name):
        return int(found[1][:2]) / 10, int(found[1][2:]) / 10
    if found := re.match(r"(TSSOP|SOIC|SOP?)[_ -]?(\d\d?)(?!\d)", name):
        width, pitch = (4.4, 0.65) if found[1] == "TSSOP" else (3.9, 1.27)
        return width, int(found[2]) / 2 * pitch
    return next((size for pattern, size in _NAMED.items() if re.search(pattern, name)), None)
