"""Keeps text parameters as they were typed, where YAML would see a comment or a number."""

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import RoundTripRepresenter

KeyPath = tuple[str | int, ...]  # the keys that lead to a value, from the top of the file
QUOTED = r"""'(?:[^']|'')*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"\s*({QUOTED}|[^,]*?)\s*(?:,|$)", re.DOTALL)
_TAG = "tag:yaml.org,2002:"
# Not checked here, since validation refuses an unknown value.
_FIXED_WORDS = ("task", "model", "preset")
_PATTERNS = ("_pattern", "_format")


def holds_text(annotation: Any) -> bool:
    """Whether a type is `str`, or has it within, as `list[str] | None` does."""
    return annotation is str or any(map(holds_text, get_args(annotation)))


def container_of(annotation: Any) -> type | None:
    """`list` or `dict` if the type is one, or an optional one."""
    origins = [get_origin(each) for each in (annotation, *get_args(annotation))]
    return next((kind for kind in (dict, list) if kind in origins), None)


def split_list(text: str) -> list[str]:
    """The items of `a, 'b,c'` or `[a, 'b,c']`, each with its quotes."""
    inner = re.sub(r"^\[(.*)\]$", r"\1", text.strip(), flags=re.DOTALL)
    return [item for item in _ITEM.findall(inner) if item]


def find_altered(text: str, schemas: dict[str, type[BaseModel]]) -> Iterator[tuple[KeyPath, str]]:
    """Each text parameter in params.yaml that YAML does not read as typed, and what to do.

    `schemas` has the class of each dataset's entry.
    """
    yaml = YAML(typ="safe", pure=True)
    for name, entry in _entries(_entries(yaml.compose(text)).get("datasets")).items():
        for section, values in _entries(entry).items() if name in schemas else ():
            fields = getattr(annotation_of(schemas[name], section), "model_fields", {})
            for key, node in _entries(values).items():
                if key in fields and key not in _FIXED_WORDS and holds_text(fields[key].annotation):
                    for scalar in _text_nodes(node, fields[key].annotation):
                        if cause := _alteration(scalar, key, text, yaml):
                            yield ("datasets", name, section, key), cause


def annotation_of(schema: Any, key: str) -> Any:
    """The type of a section or a parameter. None if `schema` has no such key."""
    field = getattr(schema, "model_fields", {}).get(key)
    return field and field.annotation


def _entries(node: Node | None) -> dict[str, Node]:
    """A mapping's values by key, with those that `<<` merges in."""
    if isinstance(node, SequenceNode):
        return {key: value for each in node.value[::-1] for key, value in _entries(each).items()}
    pairs = node.value if isinstance(node, MappingNode) else ()
    entries = {
        key.value: _placed(key, value) for key, value in pairs if isinstance(key, ScalarNode)
    }
    return _entries(entries.pop("<<")) | entries if "<<" in entries else entries


def _placed(key: Node, value: Node) -> Node:
    """`value`. An empty one is placed right after its key, where ruamel has it at the next key."""
    is_empty = isinstance(value, ScalarNode) and not value.value and not value.style
    return ScalarNode(value.tag, "", key.end_mark, key.end_mark) if is_empty else value


def _text_nodes(node: Node, annotation: Any) -> list[Node]:
    """The nodes within a parameter that should each be one text."""
    if isinstance(node, SequenceNode) and container_of(annotation) is list:
        return list(node.value)
    if isinstance(node, MappingNode) and container_of(annotation) is dict:
        are_text = get_args(annotation)[1] is str
        return [each for pair in node.value for each in (pair if are_text else pair[:1])]
    return [] if container_of(annotation) else [node]


def _alteration(node: Node, key: str, text: str, yaml: YAML) -> str | None:
    start, end = node.start_mark.index, node.end_mark.index
    typed = text[start:end]
    if not isinstance(node, ScalarNode):
        return f"YAML does not read {typed.strip()} as one text; write it in quotes"
    if node.style:  # it is quoted
        return None
    if node.tag in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool"):
        value = yaml.load(node.value)
        if isinstance(value, bool) or str(value) != node.value:
            return f"YAML reads {node.value} as {value}; write '{node.value}'"
    # The text of an empty value may also be on the next line, further in than its key.
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = len(line) - len(line.lstrip())
    gap = r"[ \t]*" if node.value else rf" *:[ \t]*(?:\n {{{indent + 1},}})?"
    if not (comment := re.compile(rf"{gap}(#.*)").match(text, end)):
        return None
    is_pattern = key == "expect" or (key.endswith(_PATTERNS) and node.value not in ("", "auto"))
    is_unset = node.value and node.tag == f"{_TAG}null"
    if is_unset or not (is_pattern or re.match(r"#\S", comment[1])):
        return None
    whole = _in_quotes((text[start : comment.end()] if node.value else comment[1]).strip())
    return (
        f"YAML takes {comment[1].strip()} for a comment. If it is part of the text, write {whole}; "
        f"if not, write {_in_quotes(node.value) if node.value else 'null'} before it"
    )


def _in_quotes(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class CommentSafeRepresenter(RoundTripRepresenter):
    """Writes None as `null` before a comment, since `key: # x` would be refused as a cut text."""

    def represent_mapping(self, tag: Any, mapping: Any, flow_style: Any = None) -> MappingNode:
        node: MappingNode = super().represent_mapping(tag, mapping, flow_style)
        for _, value in node.value:
            comment = value.comment and value.comment[0]
            if value.tag == f"{_TAG}null" and comment and comment.value.startswith("#"):
                value.value = "null"
        return node
