"""Finds the layers and drill files in a Gerber file, a folder or a zip. It parses none."""

import codecs
import io
import operator
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO, Literal, cast

from aoi.pipeline.catalog.placement_files import placement_beside
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.zips import check_readable, member_name, open_zip

MAX_BYTES = 200_000_000  # of all Gerber and drill files of a design, and zips within a zip
MAX_ZIP_ENTRIES = 2000
MAX_ZIP_DEPTH = 2  # a zip within a zip, and no deeper

FinishRole = Literal["top mask", "bottom mask", "top legend", "bottom legend", "outline"]
Role = Literal["top", "bottom", "inner", "unknown", "drill", "other"] | FinishRole
COPPER: tuple[Role, ...] = ("top", "bottom", "inner", "unknown")

_HEAD_BYTES = 65536
_GERBER_NAME = re.compile(
    r"\.(gbr|gbx|ger|gerber|pho|art|gdo|g[tb][lsopa]|gko|gml|g[lmp]?\d+|cmp|sol|top|bot|ly\d+"
    r"|st[cs]|pl[cs])$",
    re.IGNORECASE,
)
_DRILL_NAME = re.compile(r"\.(drl|xln|exc|drd|tap|nc|ncd|cnc|txt)$", re.IGNORECASE)
_GERBER_HEAD = re.compile(r"[%*]\s*(FS[LTD]?[AI][NG\d]*X\d|MO(MM|IN)\*)")
# A header, or a line that is a hole: Allegro and PADS write no header.
_DRILL_HEAD = re.compile(r"(^|[\r\n])[ \t]*(M48|X[-+]?[\d.]+ ?Y[-+]?[\d.]+)[ \t]*([\r\n;]|$)")
_FILE_FUNCTION = re.compile(r"TF\.FileFunction,([^*\r\n]*)")
# Patterns for the Gerber X2 attribute FileFunction, in lower case. The first match decides.
_ROLE_BY_FUNCTION: dict[str, Role] = {
    r"^copper,l\d+,top": "top",
    r"^copper,l\d+,bot": "bottom",
    r"^copper": "inner",
    r"^(non)?plated": "drill",
    r"^soldermask,top": "top mask",
    r"^soldermask,bot": "bottom mask",
    r"^legend,top": "top legend",
    r"^legend,bot": "bottom legend",
    r"^profile": "outline",
    "": "other",
}
# Patterns for the name of a file without that attribute: its extension, and then its words.
_ROLE_BY_NAME: dict[str, Role] = {
    r"\.(gtl|cmp|top)$": "top",
    r"\.(gbl|sol|bot)$": "bottom",
    r"\.(g[lp]?\d+|ly\d+)$": "inner",
    r"\.(gts|stc)$": "top mask",
    r"\.(gbs|sts)$": "bottom mask",
    r"\.(gto|plc)$": "top legend",
    r"\.(gbo|pls)$": "bottom legend",
    r"\.(gko|gml)$|(edge.?cuts|outline|profile)\.gm\d+$": "outline",
    r"\.(g[tb][pa]|gm\d+)$": "other",
}
_ROLE_BY_WORDS: dict[str, Role] = {
    r"\bf cu$": "top",
    r"\bb cu$": "bottom",
    r"\bin\d+ cu$": "inner",
    r"paste": "other",
    r"\bf mask$|top ?(solder ?)?mask|mask top$": "top mask",
    r"\bb mask$|bot(tom)? ?(solder ?)?mask|mask bot(tom)?$": "bottom mask",
    r"\bf silks\w*$|top ?(silk|legend|overlay)|(silk\w*|legend) top$": "top legend",
    r"\bb silks\w*$|bot(tom)? ?(silk|legend|overlay)|(silk\w*|legend) bot(tom)?$": "bottom legend",
    r"outline|profile|edge.?cuts": "outline",
    r"mask|silk|legend|overlay|dri?ll?\b|assembly|courtyard"
    r"|\b(fab|crtyd|adhes|user|margin)\b": "other",
}
# The last match in the name decides, since the design's own name comes first and may match too.
_SIDE_WORDS = re.compile(
    r"(?P<inner>\b(?:in(?:ner)?|mid) ?(?:layer|l)? ?\d)"
    r"|(?P<top>top ?layer|\btop\b|\bfront\b)|(?P<bottom>bottom|\bbot\b|\bback\b)"
)


@dataclass(frozen=True)
class CadFile:
    """A layer or a drill file. `name` is its file name, or its path within a zip."""

    name: str
    role: Role
    text: str

    @property
    def is_gerber(self) -> bool:
        """Whether it is in Gerber format, as a drill file can be too."""
        return _GERBER_HEAD.search(self.text[:_HEAD_BYTES]) is not None


def is_cad(template: object) -> bool:
    """Whether a template is a folder, a zip or a Gerber file, and so no image."""
    if not isinstance(template, str | os.PathLike):
        return False
    path = Path(template)
    if not path.is_file():
        return path.is_dir()
    return is_gerber_name(path.name) or _is_zip(path) or _role_on_disk(path) != "other"


def is_gerber_name(name: str) -> bool:
    """Whether a file's extension is one that CAD programs give to Gerber files."""
    return _GERBER_NAME.search(name) is not None


def is_single_layer(template: Path) -> bool:
    """Whether a template names one Gerber file, and not a folder or a zip."""
    return template.is_file() and is_gerber_name(template.name)


def holds_gerber(archive: Path) -> bool:
    """Whether a zip holds a Gerber file or another zip, judging by the names."""
    try:
        with open_zip(archive) as opened:
            names = opened.namelist()
    except (InputError, OSError):
        return False
    return any(is_gerber_name(name) or name.lower().endswith(".zip") for name in names)


def member_files(template: Path) -> list[Path]:
    """The files of a template: a folder's layers and drill files, or a layer and its companions.

    Any other template, such as an image or a zip, is its own only file.
    """
    if template.is_dir():
        return list(roles_in(template))
    if not is_gerber_name(template.name):
        return [template]
    roles = roles_in(template.parent)
    layers = [(str(path), role) for path, role in roles.items() if role in COPPER]
    wanted = "drill", *finish_roles(roles.get(template, "unknown"))
    others = [str(path) for path, role in roles.items() if role in wanted]
    return [template, *map(Path, companions_of(str(template), layers, others))]


def finish_roles(side: Role) -> tuple[str, ...]:
    """The roles of the solder mask, the legend and the outline of an outer copper layer."""
    return (f"{side} mask", f"{side} legend", "outline") if side in ("top", "bottom") else ()


def hash_template(template: Path) -> str:
    """A hash of all the files of a template. For a single file it is that file's hash."""
    members = [*member_files(template), *filter(None, [placement_beside(template)])]
    if members == [template]:
        return files.hash_file(template)
    return files.hash_values([(path.name, files.hash_file(path)) for path in members])


def read_package(template: Path) -> list[CadFile]:
    """Read a template's layers and drill files. Raises InputError if it has no copper."""
    try:
        if template.is_file() and _is_zip(template):
            contents = list(_unzip(template, _Budget(), 1))
        else:
            budget, contents = _Budget(), []
            for path in member_files(template):
                budget.spend(path.stat().st_size)
                contents.append((path.name, path.read_bytes()))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    texts = [(name, _text(data)) for name, data in contents]
    package = [CadFile(name, _role(name, text[:_HEAD_BYTES]), text) for name, text in texts]
    if not any(file.role in COPPER for file in package):
        raise InputError("holds no copper layer in Gerber (RS-274X) format")
    return [file for file in package if file.role != "other"]


def companions_of(
    layer: str, layers: Sequence[tuple[str, Role]], others: Sequence[str]
) -> list[str]:
    """The drill files, masks and the like among `others` that belong to the copper `layer`.

    `layers` has every copper layer's name and role. If those are of several designs, a file belongs
    to the layers whose names share the most leading words with its own.
    """
    if not has_several_designs([role for _, role in layers]):
        return [other for other in others if other != layer]

    def shared(other: str, name: str) -> int:
        return sum(takewhile(bool, map(operator.eq, _words(other), _words(name))))

    def belongs(other: str) -> bool:
        best = max(shared(other, name) for name, _ in layers)
        rivals = [role for name, role in layers if shared(other, name) == best]
        return shared(other, layer) == best and not has_several_designs(rivals)

    return list(filter(belongs, others))


def has_several_designs(roles: Sequence[Role]) -> bool:
    """Whether the roles have two top or two bottom layers, or neither and two unknown ones."""
    outer = max(roles.count("top"), roles.count("bottom"))
    return (outer or roles.count("unknown")) > 1


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", os.path.splitext(name)[0].casefold())


def _role(name: str, head: str) -> Role:
    """A file's role, from its first bytes: by its X2 file function if it has one, else its name."""
    if not _GERBER_HEAD.search(head):
        return "drill" if _DRILL_HEAD.search(head) else "other"
    if function := _FILE_FUNCTION.search(head):
        return _first_found(_ROLE_BY_FUNCTION, function[1].lower()) or "other"
    name = PurePosixPath(name).name.lower()
    words = " ".join(_words(name))
    sides = ["unknown", *(word.lastgroup for word in _SIDE_WORDS.finditer(words))]
    known = _first_found(_ROLE_BY_NAME, name) or _first_found(_ROLE_BY_WORDS, words)
    return known or cast(Role, sides[-1])


def _first_found(roles: dict[str, Role], text: str) -> Role | None:
    return next((role for pattern, role in roles.items() if re.search(pattern, text)), None)


def _role_on_disk(path: Path) -> Role:
    return _role(path.name, _text(_head(path)))


def _text(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def _is_zip(path: Path) -> bool:
    return _head(path).startswith(b"PK") or path.suffix.lower() == ".zip"


def _head(path: Path) -> bytes:
    """A file's first bytes, or none if it cannot be read. The later full read reports that."""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return b""


def _may_be_cad(name: str) -> bool:
    is_hidden = PurePosixPath(name).name.startswith(".")
    return not is_hidden and (is_gerber_name(name) or _DRILL_NAME.search(name) is not None)


def roles_in(folder: Path) -> dict[Path, Role]:
    """The role of each layer and drill file in a folder.

    If it has no drill file, subfolders named like `drill` are searched, and so are such siblings of
    a folder named like `gerber`.
    """

    def roles(where: Path) -> dict[Path, Role]:
        paths = [where / name for name in sorted(os.listdir(where)) if _may_be_cad(name)]
        return {path: role for path in paths if (role := _role_on_disk(path)) != "other"}

    found = roles(folder)
    if found and "drill" not in found.values():
        beside = folder.parent.glob("*") if "gerber" in folder.name.lower() else ()
        for near in sorted([*folder.glob("*"), *beside]):
            if "drill" in near.name.lower() and near.is_dir():
                found |= {path: role for path, role in roles(near).items() if role == "drill"}
    return found


class _Budget:
    """The bytes and zip entries that a design may still use. Spend them before reading."""

    def __init__(self) -> None:
        self.bytes, self.entries = MAX_BYTES, MAX_ZIP_ENTRIES

    def spend(self, size: int = 0, entries: int = 0) -> None:
        self.bytes, self.entries = self.bytes - size, self.entries - entries
        if self.bytes < 0:
            raise InputError(f"holds over {MAX_BYTES // 10**6} MB of CAD files, which is the limit")
        if self.entries < 0:
            raise InputError(f"holds over {MAX_ZIP_ENTRIES:,} files, which is the limit")


def _unzip(archive: Path | IO[bytes], budget: _Budget, depth: int) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each CAD file in a zip, and in the zips within it.

    `zipfile` gives no more bytes than an entry's stated size, so `budget` bounds the memory.
    """
    if depth > MAX_ZIP_DEPTH:
        raise InputError(f"holds zips over {MAX_ZIP_DEPTH} deep, which is the limit; unpack it")
    with open_zip(archive) as opened:
        budget.spend(entries=len(opened.infolist()))
        for entry in sorted(opened.infolist(), key=member_name):
            name = member_name(entry).encode(errors="replace").decode()
            is_zip = name.lower().endswith(".zip") and "__MACOSX" not in name
            if not (is_zip or _may_be_cad(name)):
                continue
            check_readable(entry)
            budget.spend(entry.file_size)
            with opened.open(entry) as file:
                data = file.read(entry.file_size + 1)
            if is_zip:
                inner = _unzip(io.BytesIO(data), budget, depth + 1)
                yield from ((f"{name}/{inner_name}", content) for inner_name, content in inner)
            else:
                yield name, data
