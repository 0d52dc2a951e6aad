"""A hash of a Python module's syntax tree, with the modules, names and files that it refers to."""

import ast
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeGuard

from aoi.pipeline.system import files

_DATA_SUFFIXES = (".j2", ".html", ".js", ".onnx")
# AST fields with these values are not hashed, as newer versions of Python add them.
_ABSENT: tuple[object, ...] = ([], "None")
_known: dict[str, "ModuleOutline"] = {}  # by a hash of the source and its package


class ModuleOutline(NamedTuple):
    """A module's hash and references. It ignores comments, docstrings and TYPE_CHECKING blocks."""

    digest: str
    imports: list[str]  # absolute names of what it imports; some may not be modules
    # What each method of a task imports, by the method's name; under `case "x"`, by "name:x".
    member_imports: dict[str, list[str]]
    attributes: list[str]  # every name that follows a dot
    data_files: list[str]  # strings that look like the name of a file beside it


def outline_of(source: str, package: str) -> ModuleOutline:
    """Parse `source`, with a cache. `package` resolves its relative imports."""
    key = files.hash_values(source, package)
    if key not in _known:
        _known[key] = _read(source, package)
    return _known[key]


@contextmanager
def outline_cache(path: Path) -> Iterator[None]:
    """Keep outlines in a file between runs, since parsing is most of an idle `dvc repro`."""
    version, stored = files.hash_file(__file__), {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = {
            key: ModuleOutline(*fields)
            for key, fields in json.loads(path.read_bytes())[version].items()
        }
    _known.update(stored)
    yield
    if len(_known) > len(stored):
        files.write_text(path, json.dumps({version: _known}))


def _read(source: str, package: str) -> ModuleOutline:
    tree, member_of = ast.parse(source), dict[ast.AST, list[str]]()
    for task in filter(_is_task, tree.body):
        for method in task.body:
            member_of |= dict(_members(method)) if isinstance(method, ast.FunctionDef) else {}
    # By task method; "" for all other imports.
    imports: defaultdict[str, set[str]] = defaultdict(set)
    attributes: set[str] = set()
    data_files: set[str] = set()

    def note(node: ast.AST, names: list[str]) -> None:
        for member in member_of.get(node, [""]):
            imports[member].update(names)

    def canonical(node: object) -> object:
        """Nested lists that are the same in every version of Python, which `ast.dump` is not."""
        if isinstance(node, list):
            return [canonical(item) for item in node if not _is_inert(item)]
        if not isinstance(node, ast.AST):
            return repr(node)
        match node:
            case ast.If(test=ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                return canonical(node.orelse)
            case ast.Import(names):
                note(node, [name.name for name in names])
            case ast.ImportFrom(module, names, level):
                parents = package.split(".")[: package.count(".") + 2 - level] if level else []
                base = ".".join([*parents, *filter(None, [module])])
                note(node, [base, *(f"{base}.{name.name}" for name in names)])
            case ast.Attribute(attr=name):
                attributes.add(name)
            case ast.JoinedStr(values):  # some versions of Python add empty pieces
                node.values = [v for v in values if not isinstance(v, ast.Constant) or v.value]
            case ast.Constant(value):
                if isinstance(value, str) and value.endswith(_DATA_SUFFIXES):
                    data_files.add(value)
                return ascii(value)
        fields = ((name, canonical(value)) for name, value in ast.iter_fields(node))
        return [
            type(node).__name__,
            *([name, value] for name, value in fields if value not in _ABSENT),
        ]

    digest = files.hash_values(canonical(tree))
    always, by_member = sorted(imports.pop("", ())), {k: sorted(v) for k, v in imports.items()}
    return ModuleOutline(digest, always, by_member, sorted(attributes), sorted(data_files))


def _is_task(node: ast.AST) -> TypeGuard[ast.ClassDef]:
    """Whether `node` defines the class Task, or a direct subclass of it."""
    return isinstance(node, ast.ClassDef) and "Task" in (
        node.name,
        *(ast.unparse(base).partition("[")[0] for base in node.bases),
    )


def _members(method: ast.FunctionDef) -> Iterator[tuple[ast.AST, list[str]]]:
    """Each node of `method` with its keys in `member_imports`. A node's last pair overrides."""
    yield from ((node, [method.name]) for node in ast.walk(method))
    for case in ast.walk(method):
        if isinstance(case, ast.match_case):
            texts = [
                each.value for each in ast.walk(case.pattern) if isinstance(each, ast.Constant)
            ]
            keys = [f"{method.name}:{text!s}" for text in texts] or [method.name]
            yield from ((node, keys) for node in ast.walk(case))


def _is_inert(node: object) -> bool:
    """Whether `node` is a docstring, or another statement that does nothing."""
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )
