"""Reads the dataset description of Ultralytics YOLO, which is usually named data.yaml."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.nodes import Node

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, LineError
from aoi.pipeline.system.yaml_nodes import compose_yaml

SUFFIXES = (".yaml", ".yml")
MAX_BYTES = 1_000_000
_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_DATASET_KEY = re.compile(r"\b(names|train|val)[\"']?\s*:")
# A training run's args.yaml has `val: true`.
_NO_VALUES = ("", "~", "null", "none", "true", "false")


@dataclass(frozen=True)
class DataYaml:
    """The content of a data.yaml. A field is empty if the file does not give it."""

    names: dict[str, str] = field(default_factory=dict)  # of the classes, by number
    keypoint_values: int = 0  # how many numbers follow each box in a pose dataset
    root: str = ""  # the folder from which the paths in `splits` start
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders and lists of images


def read_data_yaml(path: Path) -> DataYaml:
    """Read a YAML file. One that describes no dataset gives an empty result."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError("is too large to describe a dataset")
    text = files.read_text(path)
    sections = _sections(text) if _DATASET_KEY.search(text) else {}
    shape = _texts(sections.get("kpt_shape"))
    if shape and not (len(shape) == 2 and re.fullmatch(r"[0-9]{1,4} [23]", " ".join(shape))):
        raise LineError(_line(sections["kpt_shape"]), "kpt_shape is not like [17, 3]")
    return DataYaml(
        names=_names(sections),
        keypoint_values=int(shape[0]) * int(shape[1]) if shape else 0,
        root="".join(_texts(sections.get("path"))),
        splits={
            split: places
            for key, split in _SPLIT_KEYS.items()
            if (places := _texts(sections.get(key)))
        },
    )


def _sections(text: str) -> dict[str, Node]:
    content = compose_yaml(text)
    pairs = content.value if isinstance(content, MappingNode) else []
    return {key.value: node for key, node in pairs if isinstance(key, ScalarNode)}


def _names(sections: dict[str, Node]) -> dict[str, str]:
    node = sections.get("names")
    if node is None or not node.value:
        return {}
    if isinstance(node, SequenceNode) and all(isinstance(n, ScalarNode) for n in node.value):
        names = {str(number): name.value for number, name in enumerate(node.value)}
    elif isinstance(node, MappingNode) and all(
        isinstance(part, ScalarNode) for pair in node.value for part in pair
    ):
        names = {key.value: name.value for key, name in node.value}
    else:
        raise LineError(_line(node), "its names are not a list of class names")
    if len(names) < len(node.value):
        raise LineError(_line(node), "gives one number to two classes")
    count = "".join(_texts(sections.get("nc"))).removesuffix(".0")
    if count and count != str(len(names)):
        cause = f"nc is {count}, but names lists {len(names)}, so a name may be missing or split"
        raise LineError(_line(sections["nc"]), cause)
    return names


def _texts(node: Node | None) -> list[str]:
    """The text of a scalar, or that of each scalar in a list."""
    parts = node.value if isinstance(node, SequenceNode) else [node]
    return [
        p.value for p in parts if isinstance(p, ScalarNode) and p.value.lower() not in _NO_VALUES
    ]


def _line(node: Node) -> int:
    return node.start_mark.line + 1
