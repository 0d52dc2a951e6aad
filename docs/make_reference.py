"""Writes docs/reference.md from the commands' help and the API's docstrings.

Run `./run python docs/make_reference.py` after changing either. A test fails until you have.
"""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import click

import aoi
from aoi.commands.cli import main

PAGE = Path(__file__).with_name("reference.md")
_LINE_LENGTH = 100  # a longer signature gets a line for each parameter
_INTRODUCTION = """\
<!-- Written by docs/make_reference.py. Edit the code's help texts and docstrings, and run that. -->

# Reference

This page lists every [command](#commands) and all of the [Python API](#python-api). If you are new
to aoi, start with the [tutorial](tutorial.md).

## Commands

`aoi COMMAND --help` prints the same text. Results go to stdout, and messages go to stderr.

| Exit status | Means |
| --- | --- |
| 0 | All is well. |
| 1 | The answer is no: a part failed, a model got worse, or the audit found errors. |
| 2 | The input or the call is wrong, or the program failed. |"""
_API_INTRODUCTION = """\
## Python API

These are the names that `import aoi` gives. No other module is public.
[Using aoi from Python](python.md) has examples. In the signatures, `Place` is a path, and
`ImageSource` is a path or a NumPy array."""

Definition = ast.ClassDef | ast.FunctionDef


def reference() -> str:
    """The whole page, as Markdown."""
    blocks = [_INTRODUCTION]
    for name, command in sorted(main.commands.items()):
        if not command.hidden:
            blocks += describe_command(name, command)
    blocks.append(_API_INTRODUCTION)
    for name in sorted(aoi.__all__, key=lambda name: (name[0].isupper(), name)):
        (definition,) = ast.parse(inspect.getsource(getattr(aoi, name))).body
        assert isinstance(definition, Definition)
        blocks += describe_definition(f"aoi.{name}", definition)
    return "\n\n".join(blocks) + "\n"


def describe_command(name: str, command: click.Command) -> Iterator[str]:
    """The paragraphs about one command: its usage, its help, and a table of its options."""
    context = click.Context(command)
    yield f"### aoi {name}"
    yield f"```\n{' '.join(['aoi', name, *command.collect_usage_pieces(context)])}\n```"
    yield inspect.cleandoc(command.help or "")
    options = (each for each in command.params if isinstance(each, click.Option))
    if records := list(filter(None, (option.get_help_record(context) for option in options))):
        yield _table("Option", records)


def describe_definition(title: str, definition: Definition) -> Iterator[str]:
    """The paragraphs about a function, or about a class with its attributes and methods."""
    yield f"### {title}"
    if isinstance(definition, ast.FunctionDef):
        yield f"```python\n{_signature(definition)}\n```"
    yield ast.get_docstring(definition) or ""
    if isinstance(definition, ast.ClassDef):
        if attributes := list(_attributes(definition)):
            yield _table("Attribute", attributes)
        for method in _public_functions(definition):
            if not method.decorator_list:
                yield from describe_definition(f"{title}.{method.name}", method)


def _public_functions(owner: ast.ClassDef) -> list[ast.FunctionDef]:
    functions = (node for node in owner.body if isinstance(node, ast.FunctionDef))
    return [function for function in functions if not function.name.startswith("_")]


def _attributes(owner: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Each public field and property, with its docstring. A field's is the string after it."""
    for node, after in pairwise([*owner.body, None]):
        if isinstance(node, ast.AnnAssign) and not ast.unparse(node.target).startswith("_"):
            text = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
            yield f"{ast.unparse(node.target)}: {_annotation(node.annotation)}", text
    for function in _public_functions(owner):
        if function.decorator_list and function.returns:
            name = f"{function.name}: {_annotation(function.returns)}"
            yield name, ast.get_docstring(function) or ""


def _annotation(node: ast.expr) -> str:
    """A type as it is written, without the quotes of a forward reference."""
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)


def _signature(function: ast.FunctionDef) -> str:
    arguments = function.args
    plain = [None] * (len(arguments.args) - len(arguments.defaults)) + [*arguments.defaults]
    parts = [_parameter(*each) for each in zip(arguments.args, plain) if each[0].arg != "self"]
    if arguments.vararg:
        parts.append(f"*{_parameter(arguments.vararg, None)}")
    elif arguments.kwonlyargs:
        parts.append("*")
    parts += map(_parameter, arguments.kwonlyargs, arguments.kw_defaults)
    returns = f" -> {_annotation(function.returns)}" if function.returns else ""
    if len(line := f"{function.name}({', '.join(parts)}){returns}") <= _LINE_LENGTH:
        return line
    return "\n".join([f"{function.name}(", *(f"    {part}," for part in parts), f"){returns}"])


def _parameter(argument: ast.arg, default: ast.expr | None) -> str:
    annotation = f": {_annotation(argument.annotation)}" if argument.annotation else ""
    return argument.arg + annotation + (f" = {ast.unparse(default)}" if default else "")


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    def cell(text: str) -> str:
        return " ".join(text.split()).replace("|", r"\|")

    lines = (f"| `{cell(name)}` | {cell(text)} |" for name, text in rows)
    return "\n".join([f"| {heading} | Meaning |", "| --- | --- |", *lines])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
