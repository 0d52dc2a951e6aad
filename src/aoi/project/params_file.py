"""Reads, checks and edits params.yaml, with the YAML parser that DVC uses."""

import datetime
import difflib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedBase
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from aoi.pipeline.schema.params import DatasetParams, params_class
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError, raise_errors
from aoi.project import params_text
from aoi.project.params_text import KeyPath

FILE = "params.yaml"
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")
_MAX_BYTES = 5_000_000
_MAX_DEPTH = 32
_MAX_VALUES = 200_000  # counted with aliases expanded
# The parameters that dvc.yaml names. DVC fails if one is missing.
_REQUIRED = (
    *("ingest.exclude", "tile", "annotate.classes", "split.method"),
    *("synthesize", "train.start_from", "evaluate"),
)


def check_name(name: object) -> None:
    """Refuse a name that DVC cannot use: it fails on a dot, and skips a number."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a dataset: use a lower-case letter, then letters, digits, - or _"
        )


def parse(text: str, what: str = FILE, *, as_text: bool = False) -> Any:
    """Parse YAML. Errors name the source as `what`. With `as_text`, all scalars stay strings."""
    try:
        if len(text) > _MAX_BYTES:
            raise InputError(f"{what} is larger than {_MAX_BYTES // 10**6} MB")
        return YAML(typ="base" if as_text else "safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{what}:{mark.line + 1}" if mark else what
        cause = getattr(error, "problem", error)
        advice = ". Write a text with marks such as {, %, * or @ in quotes" if what == FILE else ""
        raise InputError(f"{place} is not valid YAML: {cause}{advice}") from None


def dataset_names(root: Path) -> list[str]:
    """The datasets' names, also while their parameters hold mistakes."""
    content = parse(_read(root))
    entries = content.get("datasets") if isinstance(content, dict) else None
    names = entries if isinstance(entries, dict) else ()
    return [name for name in names if isinstance(name, str) and _NAME.fullmatch(name)]


def read_datasets(root: Path) -> dict[str, DatasetParams]:
    """Every dataset's parameters. All mistakes are listed at once."""
    text = _read(root)
    content = parse(text)
    if not isinstance(content, dict) or not isinstance(content.get("datasets"), dict):
        raise InputError(f"{FILE} must hold `datasets:`, with an entry for each dataset")
    problems = [
        (path, f"{value} is an unquoted date, which crashes DVC; write '{value}'")
        for path, value in _values(content)
        if isinstance(value, datetime.date)
    ]
    schemas: dict[str, type[BaseModel]] = {}
    for name, entry in content["datasets"].items():
        with suppress(ValidationError):  # which is reported below
            schemas[name] = params_class(entry)
    problems += params_text.find_altered(text, schemas)
    datasets = {}
    for name, entry in content["datasets"].items() if not problems else ():
        check_name(name)
        try:
            datasets[name] = params_class(entry).model_validate(entry)
        except ValidationError as error:
            mistakes = _explain(error, entry)
            problems += [(("datasets", name, *path), cause) for path, cause in mistakes]
            continue
        for key in _REQUIRED:
            section, _, setting = key.partition(".")
            if section not in entry or (setting and setting not in entry[section]):
                problems.append((("datasets", name), f"lacks {key}, which DVC needs"))
    findings = [
        Finding(
            "error", "params", FILE, f"{'.'.join(map(str, path[1:]))}: {cause}", _line(text, path)
        )
        for path, cause in problems
    ]
    raise_errors(findings, "the parameters")
    return datasets


def with_settings(params: DatasetParams, settings: Sequence[str]) -> DatasetParams:
    """`params` changed by settings such as `train.steps=500`. A text is kept as typed."""
    entry = params.model_dump()
    for setting in settings:
        key, equals, text = setting.partition("=")
        section, _, name = key.strip().partition(".")
        if not equals or not name:
            raise InputError(
                f"--set {setting}: expected SECTION.KEY=VALUE, such as train.steps=500"
            )
        if not isinstance(entry.setdefault(section, {}), dict):
            raise InputError(f"--set {setting}: {section} is not a section")
        annotation = params_text.annotation_of(type(getattr(params, section, None)), name)
        entry[section][name] = _value_of(text, annotation, f"--set {key}")
    try:
        return type(params).model_validate(entry)
    except ValidationError as error:
        causes = (
            f"--set {'.'.join(map(str, path))}: {cause}" for path, cause in _explain(error, entry)
        )
        raise InputError("\n".join(causes)) from None


def _value_of(text: str, annotation: Any, what: str) -> object:
    """The value that `--set` gives to a parameter of the type `annotation`."""

    def unquoted(item: str) -> object:
        return parse(item, what) if re.fullmatch(params_text.QUOTED, item) else item

    container = params_text.container_of(annotation)
    if text == "null" or not (text or container):
        return None
    if not params_text.holds_text(annotation):
        lacks_brackets = container is list and not text.lstrip().startswith("[")
        return parse(f"[{text}]" if lacks_brackets else text, what)
    if container is dict:
        return parse(text, what, as_text=True)
    return list(map(unquoted, params_text.split_list(text))) if container else unquoted(text)


def editing_yaml() -> YAML:
    """A reader and writer that keeps comments, order and quotes."""
    yaml = YAML()
    yaml.Representer = params_text.CommentSafeRepresenter
    yaml.preserve_quotes, yaml.width = True, 1000
    return yaml


def write_dataset(root: Path, name: str, params: DatasetParams) -> None:
    """Store every setting of `params`, and keep the file's comments and order."""
    content = editing_yaml().load(_read(root))
    content["datasets"].fa.set_block_style()
    if _is_shared(content["datasets"].get(name)):  # editing it would change another dataset too
        content["datasets"][name] = {}
    entry = content["datasets"].setdefault(name, {})
    for section, values in params.model_dump().items():
        if isinstance(values, dict) and section in entry:
            for key, value in values.items():
                if entry[section].get(key, ...) != value:
                    # Without quotes, `find_altered` would take a comment for a cut-off part of the
                    # pattern.
                    needs_quotes = isinstance(value, str) and key in entry[section].ca.items
                    entry[section][key] = SingleQuotedScalarString(value) if needs_quotes else value
        else:
            entry[section] = values
    _write(root, content)


def remove_dataset(root: Path, name: str) -> None:
    """Delete a dataset's entry, and keep the file's comments and order."""
    content = editing_yaml().load(_read(root))
    del content["datasets"][name]
    if not content["datasets"]:
        content["datasets"] = {}
    _write(root, content)


def _write(root: Path, content: object) -> None:
    editing_yaml().dump(content, text := io.StringIO())
    files.write_edited(root / FILE, text.getvalue())


def _is_shared(node: Any) -> bool:
    """Whether anything in `node` has a YAML anchor, or is merged from one."""
    if not isinstance(node, CommentedBase):
        return False
    within = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return bool(node.anchor.value or getattr(node, "merge", None) or any(map(_is_shared, within)))


def differences(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """Each setting that differs, as `train.seed: 0 -> 1`."""

    def flat(entry: Mapping[str, object]) -> dict[str, object]:
        nested = {s: v if isinstance(v, dict) else {"": v} for s, v in entry.items()}
        return {
            f"{s}.{k}".rstrip("."): v for s, values in nested.items() for k, v in values.items()
        }

    before, after = flat(old), flat(new)
    return [
        f"{key}: {before.get(key)} -> {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _read(root: Path) -> str:
    try:
        return files.read_text(root / FILE)
    except InputError as error:
        raise InputError(f"{FILE} {error}") from None


def _values(content: object) -> Iterator[tuple[KeyPath, object]]:
    pending: list[tuple[KeyPath, object]] = [((), content)]
    for _ in range(_MAX_VALUES):
        if not pending:
            return
        path, value = pending.pop()
        if len(path) > _MAX_DEPTH:
            break
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, key), item) for key, item in items]
        else:
            yield path, value
    raise InputError(f"{FILE} is too large or nested too deeply")


def _explain(error: ValidationError, entry: object) -> Iterator[tuple[KeyPath, str]]:
    for each in error.errors():
        path, cause = each["loc"], each["msg"].removeprefix("Value error, ")
        if each["type"] == "extra_forbidden":
            owner: Any = params_class(entry)
            owner = owner.model_fields[str(path[0])].annotation if path[1:] else owner
            assert issubclass(owner, BaseModel)
            close = difflib.get_close_matches(str(path[-1]), owner.model_fields, 1)
            hint = (
                f"did you mean {close[0]}?"
                if close
                else f"there are {', '.join(owner.model_fields)}"
            )
            cause = f"no such parameter; {hint}"
        yield path, cause


def _line(text: str, path: KeyPath) -> int | None:
    node: Any = YAML().load(text)
    line = None
    for key in path:
        places = getattr(getattr(node, "lc", None), "data", None) or {}
        if key in places:
            node, line = node[key], places[key][0] + 1
    return line
