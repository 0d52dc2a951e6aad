"""A part's serial number and lot, as a file's name or a GS1 barcode gives them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.station.frames import Frame, printable
from aoi.pipeline.system.errors import InputError

_LABELLED = re.compile(r"(?:^|_)(serial|lot)-([^_]+)", re.IGNORECASE)
_FIELDS = {"{serial}": "(?P<serial>[^/]+?)", "{lot}": "(?P<lot>[^/]+?)", "*": "[^/]*?"}
_FIELDS["{trigger}"] = "(?P<trigger>[0-9]{1,9})"
_GS1_FIELDS = {"21": "serial", "10": "lot"}  # by application identifier


def name_pattern(file_name: str) -> re.Pattern[str]:
    """Compile a setting such as "{lot}/{serial}_*". Raises InputError if it is unfit."""
    pieces = re.split(r"(\{[^{}]*\}|\*)", file_name.replace("\\", "/"))
    fields = [piece for piece in pieces if piece.startswith("{")]
    if not fields or len(set(fields)) < len(fields) or set(fields) - _FIELDS.keys():
        raise InputError("give one or more of {serial}, {lot} and {trigger}, each once")
    if any(not between for between in pieces[2:-1:2]):
        raise InputError("put a separator such as _ between two fields")
    pattern = "".join(_FIELDS.get(piece) or re.escape(piece) for piece in pieces)
    extension = "" if re.search(r"\.\w{3,4}$", file_name) else r"\.\w+"
    return re.compile(f"(?:^|/){pattern}{extension}$", re.IGNORECASE)


def with_fields_of_name(frame: Frame, pattern: re.Pattern[str] | None) -> Frame:
    """`frame` with what its name says, by `pattern` or as in serial-A17_lot-4471.jpg."""
    if pattern is None:
        fields = {key.lower(): value for key, value in _LABELLED.findall(stem_of(frame))}
    else:
        found = pattern.search(printable(frame.name or "").replace("\\", "/"))
        fields = found.groupdict() if found else {}
    if not fields:
        return frame
    return replace(
        frame,
        serial=frame.serial or fields.get("serial"),
        lot=frame.lot or fields.get("lot"),
        trigger=frame.trigger or int(fields.get("trigger", 0)) or None,
    )


def stem_of(frame: Frame) -> str:
    """A frame's name without its folders and its extension."""
    return re.split(r"[/\\]", printable(frame.name or ""))[-1].rsplit(".", 1)[0]


def fields_of_barcodes(barcodes: Iterable[Barcode]) -> dict[str, str]:
    """The `serial` and the `lot` in GS1 data or a GS1 Digital Link, where there is one of each."""
    values: dict[str, set[str]] = {}
    for barcode in barcodes:
        # biip loads tables, which a line without barcodes has no use for.
        from biip import ParseError
        from biip.gs1_digital_link_uris import GS1DigitalLinkURI
        from biip.gs1_messages import GS1Message

        with suppress(ParseError, ValueError):
            if barcode.gs1:
                elements = GS1Message.parse(barcode.gs1).element_strings
            else:
                elements = GS1DigitalLinkURI.parse(barcode.text).element_strings
            for element in elements:
                if key := _GS1_FIELDS.get(element.ai.ai):
                    values.setdefault(key, set()).add(element.value)
    return {key: found.pop() for key, found in values.items() if len(found) == 1}
