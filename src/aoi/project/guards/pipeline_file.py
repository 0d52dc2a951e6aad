"""Puts aoi's stages into a project's dvc.yaml, and leaves every other line as the user wrote it."""

import itertools
import textwrap
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import params_file
from aoi.project.dataset import say

FILE = "dvc.yaml"
_COMMAND = "aoi stage "
_OLD_HEADING = "# `aoi init` writes this file, and writes it again after an upgrade."
_HEADING = "# `aoi init` renews these stages after an upgrade. It keeps the stages that you add."


def stage_names() -> list[str]:
    """The names of aoi's stages, in the order in which they run."""
    return list(_stages(_template()))


def runs_aoi(path: Path) -> bool:
    """Whether a dvc.yaml has aoi's stages."""
    return _COMMAND in files.read_for_editing(path)


def renewed(root: Path) -> str:
    """The text of the project's dvc.yaml with aoi's current stages. Nothing is written.

    Raises InputError if a stage of the user's has the name of one of aoi's.
    """
    text = files.read_for_editing(root / FILE)
    if not text.strip():
        return _template()
    present, current = _stages(text), _stages(_template())
    is_aois = _OLD_HEADING in text or _HEADING in text
    of_user = [
        name for name, stage in present.items() if not is_aois and _COMMAND not in str(stage)
    ]
    if clashes := [name for name in of_user if name in current]:
        raise InputError(
            f"{root / FILE} has a stage of its own named {', '.join(clashes)}, as aoi does. "
            f"Rename it, or give aoi a subfolder: aoi init {root / 'inspection'}"
        )
    result = text.replace(_OLD_HEADING, _HEADING)
    for name in current:
        if present.get(name) != current[name]:
            result = _with_stage(result, name)
    intended = (params_file.parse(text) or {}) | {"stages": present | current}
    if params_file.parse(result, FILE) != intended:
        raise InputError(f"aoi cannot add its stages to {root / FILE}; write `stages:` as a block")
    return result


def write(root: Path, text: str) -> None:
    """Write dvc.yaml. If that changes an existing stage, the earlier file is backed up."""
    before = files.read_for_editing(root / FILE)
    if text == before:
        return
    after = _stages(text)
    if replaced := [name for name, stage in _stages(before).items() if stage != after[name]]:
        numbered = (f"{FILE}.old.{number}" for number in itertools.count(2))
        names = itertools.chain([f"{FILE}.old"], numbered)
        backup = next(name for name in names if not (root / name).exists())
        files.write_edited(root / backup, before)
        say(f"In {root / FILE}, renewed {', '.join(replaced)}; the earlier file is {backup}")
    files.write_edited(root / FILE, text)


@cache
def _template() -> str:
    return (resources.files("aoi.project") / "scaffold" / "pipeline.yaml").read_text("utf-8")


def _stages(text: str) -> dict[str, Any]:
    content = params_file.parse(text, FILE) or {}
    if not isinstance(content, dict) or not isinstance(content.get("stages") or {}, dict):
        raise InputError(f"{FILE} is no DVC pipeline: it must hold `stages:`, by name")
    return content.get("stages") or {}


def _with_stage(text: str, name: str) -> str:
    """`text` with aoi's stage `name` in place of the one that it has, or after its last stage."""
    if "stages" not in (params_file.parse(text, FILE) or {}):
        text = text.rstrip("\n") + "\nstages:\n"
    lines, template = text.splitlines(), _template().splitlines()
    places = _places(text)
    start, end, _ = _places(_template())[name]
    block = textwrap.dedent("\n".join(template[start:end]))
    if name in places:
        start, end, indent = places[name]
    elif places:
        _, end, indent = max(places.values())
        start, block = end, f"\n{block}"
    else:
        heading = YAML().load(text).lc.key("stages")[0]
        start, end, indent = heading + 1, heading + 1, 2
        lines[heading] = lines[heading].replace(" {}", "")
    lines[start:end] = textwrap.indent(block, " " * indent).split("\n")
    line_end = "\r\n" if "\r\n" in text else "\n"
    return "".join(line + line_end for line in lines)


def _places(text: str) -> dict[str, tuple[int, int, int]]:
    """For each stage: its first line, the line after its last, and its indentation."""
    stages, lines, places = YAML().load(text)["stages"], text.splitlines(), {}
    if stages and stages.fa.flow_style():
        raise InputError(f"aoi cannot add its stages to {FILE}; write `stages:` as a block")
    for name in stages or ():
        start, indent = stages.lc.key(name)
        end = start + 1
        for number, line in enumerate(lines[end:], end):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            if not line.startswith(" " * (indent + 1)):
                break
            end = number + 1
        places[name] = start, end, indent
    return places
