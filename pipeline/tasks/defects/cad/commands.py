"""Splits Gerber text into single commands, each in the one spelling that gerbonara reads in full.

gerbonara takes the start of a block for its command, and ignores the rest. Here every character
of a file belongs to a command that is passed on, to one that is known to draw nothing, or to an
error.
"""

import re
from collections.abc import Iterator

from aoi.pipeline.system.errors import InputError

# A comment, which may hold a percent sign; a block of extended commands; a word; or a stray rest.
_BLOCK = re.compile(r"\s*(?:((?:G04|G4(?!\d))[^*]*)\*|%([^%]*)%|([^*%]*)\*|(\S[^*%]*))")
_EXTENDED = re.compile(
    r"FS[LTD]?[AI][NG\d]*X\d[1-9]Y\d[1-9][DM\d]*|MO(MM|IN)|LP[DC]|ADD\d+[^,]+(,[^,]*,?)?"
    r"|OF(A[-+]?\d+(\.\d+)?)?(B[-+]?\d+(\.\d+)?)?"
)
# Names, attributes, the plotter's settings, and transforms that change nothing.
_NO_EFFECT = re.compile(
    r"(IN|LN|PF|I[CJO]|T[FAOD]|G0?4).*|AS(AXBY|AYBX)|IPPOS|IR0+|MI(A0)?(B0)?|SF([AB]1(\.0*)?)*"
    r"|LMN|LR0(\.0*)?|LS1(\.0*)?|KO|"
)
_REFUSED = {
    "IPNEG": "a negative image",
    "MI": "a mirrored image",
    "IR": "a turned image",
    "SF": "a scaled image",
}
_NEGATIVE = re.compile(r"TF\.FilePolarity, *Negative", re.IGNORECASE)
_STEP_REPEAT = re.compile(r"SR(?:X(\d+))?(?:Y(\d+))?(?:I([-+\d.]+))?(?:J([-+\d.]+))?")
_SQUARE_HOLE = re.compile(r"ADD\d+(C,([\d.]+X){2}|[RO],([\d.]+X){3}|P,([-\d.]+X){4})")
_LOWER_LEFT_LINE = re.compile(r"(?<=\*)22" + r",([^,*]+)" * 6)  # a macro's primitive
_AS_CENTRE_LINE = r"21,\1,\2,\3,(\4)+(\2)/2,(\5)+(\3)/2,\6"
_CODE = re.compile(r"([GMD])(\d+)")
_KNOWN_CODE = re.compile(r"G(0[123]|3[67]|7[0145])|M0[02]|D\d+")
_IDLE_CODES = ("G54", "G55", "G90", "M01")
_SWALLOWED = re.compile(r"\n\s*(%[A-Z]{2}.*|[GDMXY]\d[-+\dGDXYIJ]*|[XY][-+].*)$")  # by a comment
_COORDINATES = re.compile(r"(?:[XYIJ][-+]?\d+)+")
_WORD = re.compile(rf"(?:N\d+)?((?:G\d+|D0*[1-9]\d+)*)({_COORDINATES.pattern})?((?:[DM]\d+)*)")


def split_commands(text: str) -> Iterator[tuple[int, str]]:
    """Each command that affects the image, with its line. Raises ValueError at an unknown one."""
    text = re.sub(r"\r\n?", "\n", text).replace("\0", "").rstrip("\x1a \n\t")
    line, counted_to = 1, 0
    for block in _BLOCK.finditer(text):
        start = block.start(block.lastindex or 0)
        line, counted_to = line + text.count("\n", counted_to, start), start
        comment, extended, word, rest = block.groups()
        if rest and rest != "M02" and "M02" not in text[start:]:
            raise InputError("is truncated: it does not end with M02")
        try:
            if _NEGATIVE.search(comment or extended or ""):
                raise _export_without("a negative image")
            if _SWALLOWED.search(comment or "") or rest not in (None, "M02"):
                raise ValueError(f"{(comment or rest)[:20]} does not end with *")
            if extended is not None:
                yield from ((line, command) for command in _extended_commands(extended))
            elif comment is None:
                yield from ((line, command) for command in _word_commands(word or rest or ""))
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None


def _extended_commands(block: str) -> Iterator[str]:
    """The commands between two percent signs. A macro runs up to the next command's letters."""
    for command in re.split(r"\*(?=\s*[A-Z])", block):
        if command.lstrip().startswith("AM"):
            name, *body = (part.strip() for part in command.split("*"))
            kept = ["".join(part.split()) for part in body if not re.match(r"0(?![\d.])|$", part)]
            yield _LOWER_LEFT_LINE.sub(_AS_CENTRE_LINE, f"{name}*{'*'.join(kept)}")
            continue
        for part in command.split("*"):
            yield from _extended_command("".join(part.split()))


def _extended_command(command: str) -> Iterator[str]:
    if _SQUARE_HOLE.match(command):
        raise _export_without("an aperture with a square hole")
    if repeat := _STEP_REPEAT.fullmatch(command):
        columns, rows, *steps = repeat.groups()
        step_x, step_y = (float(step or 0) for step in steps)
        yield f"SRX{columns or 1}Y{rows or 1}I{step_x:f}J{step_y:f}"
    elif _EXTENDED.fullmatch(command):
        yield command
    elif not _NO_EFFECT.fullmatch(command):
        what = _REFUSED.get(command) or _REFUSED.get(command[:2])
        raise _export_without(what) if what else _unsupported(command)


def _word_commands(word: str) -> Iterator[str]:
    """The commands of a word such as G54D10X0Y0D03, in the order in which they take effect."""
    if not (parts := _WORD.fullmatch("".join(word.split()))):
        raise _unsupported(word.strip())
    coordinates = parts[2] or ""
    for letter, digits in _CODE.findall(parts[1] + parts[3]):
        code = f"{letter}{int(digits):02}"
        if code in ("D01", "D02", "D03"):
            yield coordinates + code
            coordinates = ""
        elif letter == "M" and coordinates:
            raise _unsupported(word.strip())
        elif code == "G91":
            raise _export_without("incremental coordinates")
        elif _KNOWN_CODE.fullmatch(code):
            yield code
        elif code not in _IDLE_CODES:
            raise _unsupported(code)
    if coordinates:
        yield coordinates


def _unsupported(command: str) -> ValueError:
    return ValueError(f"the command {command[:20]} is not supported")


def _export_without(what: str) -> ValueError:
    return ValueError(f"it has {what}, which is not supported; export it without")
