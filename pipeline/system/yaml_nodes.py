"""Parses YAML into nodes, which keep each value as it was typed, with its line."""

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import Node

from aoi.pipeline.system.errors import InputError, LineError


def compose_yaml(text: str) -> Node | None:
    """The root node, in which `007` stays text. None for an empty file. Raises InputError."""
    try:
        return YAML(typ="safe", pure=True).compose(text)
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        cause = f"is not valid YAML: {problem or 'it holds a control character'}"
        if "escape" in cause:
            cause += "; a backslash in double quotes starts an escape, so use single quotes"
        raise LineError(mark.line + 1 if mark else None, cause) from None
    except (RecursionError, AssertionError, ValueError, OverflowError):
        raise InputError("is not valid YAML, or is nested too deeply") from None
