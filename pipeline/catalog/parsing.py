"""Parses a JSON, XML or text file within limits."""

import json
import os
from typing import Any
from xml.etree import ElementTree

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, LineError

MAX_BYTES = 500_000_000
MAX_DEPTH = 32  # of nested XML elements


def load(path: str, suffix: str) -> Any:
    """Parse a file by its suffix: a JSON value, an XML root element, or else its text."""
    if os.path.getsize(path) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES // 10**6} MB; export it in parts")
    text = files.read_text(path)
    return {"json": _parse_json, "xml": _parse_xml}.get(suffix, str)(text)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise LineError(error.lineno, f"is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("is nested too deeply to be a label file") from None
    except ValueError as error:
        raise InputError(f"is not valid JSON: {error}") from None


def _parse_xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text or "\0" in text:
        raise InputError("declares XML entities or holds binary data, which no label file does")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise LineError(error.position[0], f"is not valid XML: {error}") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        if not (level := [child for parent in level for child in parent if len(child)]):
            return root
    raise InputError(f"is nested more than {MAX_DEPTH} deep, too deeply to be a label file")
