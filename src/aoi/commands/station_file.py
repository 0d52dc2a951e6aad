"""Reads a station's settings file. Its keys are the options of `aoi serve`, with their checks."""

import difflib
import re
from collections.abc import Callable, Collection, Sequence
from datetime import time
from pathlib import Path
from typing import Any

import click
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aoi.commands.line_options import (
    line_options,
    parameters_of,
    product_options,
    take_product,
    upload_options,
)
from aoi.commands.stage import workers_option
from aoi.pipeline.station.identity import name_pattern
from aoi.pipeline.station.settings import CameraSettings, RecipeSettings, StationSettings
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError, raise_errors
from aoi.pipeline.system.yaml_nodes import compose_yaml

_MOST_BYTES = 1_000_000
_CAMERA_NAME = re.compile(r"\w[\w -]{0,39}")  # it becomes part of a file's name
_PATH = click.Path(path_type=Path)
_MODEL = click.Option(["--model"], type=_PATH, required=True)
_NUMBER = click.Option(["--number"], type=click.IntRange(1, 32767), required=True)


def _file_name(text: str) -> str:
    name_pattern(text)
    return text


def _shift(text: str) -> time:
    if not (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ValueError(f"{text} is not a time such as 06:00")
    return time(int(found[1]), int(found[2]))


_SHIFTS = click.Option(["--shifts"], type=_shift, multiple=True)
_CAMERA = [
    click.Option(["--watch"], type=_PATH),
    click.Option(["--journal"], type=_PATH),
    click.Option(["--file-name"], type=_file_name),
]


def read_station_file(path: Path) -> StationSettings:
    """Raises one InputError that lists all mistakes. Relative paths start at its folder."""
    reader = _SettingsReader(path)
    try:
        if path.is_file() and path.stat().st_size > _MOST_BYTES:
            raise InputError("is too large to be a station's settings")
        settings = reader.station(files.read_text(path))
    except InputError as error:
        reader.findings.append(Finding.of_error("settings", path.name, error))
    raise_errors(reader.findings, path)
    return settings


class _SettingsReader:
    """Notes each mistake in `findings`, and goes on."""

    def __init__(self, path: Path) -> None:
        self._path, self._text, self.findings = path, "", list[Finding]()

    def station(self, text: str) -> StationSettings:
        self._text, root = text, compose_yaml(text)
        if not isinstance(root, MappingNode):
            raise InputError("must hold settings, such as `cameras:` and `recipes:`")
        options: list[Callable[[Any], Any]] = [line_options, upload_options, workers_option]
        own = [*(option for each in options for option in parameters_of(each)), _SHIFTS]
        values, sections = self._values(root, own, ("cameras", "recipes"))
        for key in ("cameras", "recipes"):
            if not sections.get(key) or not sections[key].value:
                raise InputError(f"names no {key}")
        if values["store"] is None:
            self._note(root, "`store` is missing; name a folder for the verdicts")
        cameras = self._cameras(sections["cameras"])
        recipes = self._recipes(sections["recipes"], cameras)
        return StationSettings(**values, cameras=cameras, recipes=recipes)

    def _cameras(self, section: Node) -> dict[str, CameraSettings]:
        cameras, watched = {}, dict[Path, str]()
        for name, node in self._entries(section).items():
            cameras[name] = camera = CameraSettings(**self._values(node, _CAMERA)[0])
            if not _CAMERA_NAME.fullmatch(name) or name == "number":
                self._note(node, f"a camera cannot be called {name!r}; use letters and digits")
            if camera.watch and not camera.watch.is_dir():
                self._note(node, f"{camera.watch} is not a folder")
            elif folder := camera.watch and camera.watch.resolve():
                for other, owner in watched.items():
                    if folder.is_relative_to(other) or other.is_relative_to(folder):
                        self._note(node, f"the folders of {owner} and {name} overlap")
                watched[folder] = name
        return cameras

    def _recipes(self, section: Node, cameras: Collection[str]) -> dict[str, RecipeSettings]:
        recipes, numbers = {}, dict[int, str]()
        for name, node in self._entries(section).items():
            values, used = self._values(node, [_NUMBER], cameras)
            if not name.strip():
                self._note(node, "a recipe needs a name")
            if not used:
                self._note(node, f"the recipe {name} has a model for no camera")
            if (number := values["number"]) and numbers.setdefault(number, name) != name:
                self._note(node, f"{numbers[number]} and {name} have the same number")
            options, models = [_MODEL, *parameters_of(product_options)], {}
            for camera in (camera for camera in cameras if camera in used):
                own = self._values(used[camera], options)[0]
                models[camera] = own["model"], take_product(own)
            recipes[name] = RecipeSettings(number, models)
        return recipes

    def _values(
        self, node: Node, options: Sequence[click.Parameter], sections: Collection[str] = ()
    ) -> tuple[dict[str, Any], dict[str, Node]]:
        """The value of each option, by its parameter's name, and the nodes of the `sections`."""
        by_key = {each.opts[0].removeprefix("--").replace("-", "_"): each for each in options}
        optional = [each for each in options if not each.required]
        values = dict.fromkeys(str(each.name) for each in options)
        values |= click.Command(None, params=optional).make_context(None, []).params
        entries, known = self._entries(node), [*by_key, *sections]
        given = {key.replace("-", "_") for key in entries}
        for key, child in entries.items():
            if key in sections:
                continue
            if option := by_key.get(key.replace("-", "_")):
                values[str(option.name)] = self._value(key, child, option)
            else:
                near = difflib.get_close_matches(key.lower(), known, 1)
                advice = f"did you mean {near[0]}?" if near else f"there are {', '.join(known)}"
                self._note(child, f"there is no setting or camera `{key}` here; {advice}")
        for key in [key for key, each in by_key.items() if each.required and key not in given]:
            self._note(node, f"`{key}` is missing")
        return values, {key: child for key, child in entries.items() if key in sections}

    def _value(self, key: str, node: Node, option: click.Parameter) -> Any:
        nodes = node.value if option.multiple and isinstance(node, SequenceNode) else [node]
        try:
            values = tuple(option.type(self._text_of(each, option)) for each in nodes)
        except (click.BadParameter, InputError) as error:
            self._note(node, f"{key}: {str(error).rstrip('.')}")
            return () if option.multiple else None
        return values if option.multiple else values[0]

    def _text_of(self, node: Node, option: click.Parameter) -> str:
        if not isinstance(node, ScalarNode):
            raise InputError("give one value, in quotes if it has { or [")
        if not node.value.strip() or str(node.tag).endswith(":null"):
            raise InputError("it is empty; give a value, or leave it out")
        rest = self._text[node.end_mark.index :].partition("\n")[0]
        # `LOT ####` would become `LOT`, and `LOT # A` cannot be told from a comment.
        if not node.style and re.match(r"\s+#" if option.name == "expect" else r"\s+#\S", rest):
            raise InputError("put it in single quotes, since # starts a comment")
        if isinstance(option.type, click.Path):
            if not node.value.isprintable():
                raise InputError("put a path with backslashes in single quotes")
            return str(self._path.parent / Path(node.value).expanduser())
        return str(node.value)

    def _entries(self, node: Node) -> dict[str, Node]:
        """A mapping's values by key. Those that `<<` merges in give way to its own."""
        if not isinstance(node, MappingNode):
            if node.value:
                self._note(node, "settings such as `key: value` belong here")
            return {}
        merged, entries = dict[str, Node](), dict[str, Node]()
        for key, child in node.value:
            if not isinstance(key, ScalarNode):
                self._note(key, "a name belongs here")
            elif key.value == "<<" and child.end_mark.index <= key.start_mark.index:
                merged |= self._entries(child)
            elif key.value in entries:
                self._note(key, f"`{key.value}` is given twice")
            else:
                entries[key.value] = child
        return merged | entries

    def _note(self, node: Node, cause: str) -> None:
        line = node.start_mark.line + 1
        self.findings.append(Finding("error", "settings", self._path.name, cause, line))
