"""Imports run one way, and shared code knows no task."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

from aoi.pipeline.schema.task import TASK_NAMES, Task, get_task

ROOT = Path(__file__).parents[1]
# Each may import from those before it. docs/architecture.md draws the same order.
LAYERS = [
    *("system", "schema", "geometry", "images", "tiles", "catalog", "splits", "duplicates"),
    *("samples", "annotations", "simulation", "evaluation", "external", "inference", "training"),
    *("imported", "placement", "networks", "audit", "report", "review", "curation", "station"),
    "tasks",
]
LIBRARY = sorted((ROOT / "pipeline").rglob("*.py"))
SHARED = [
    path
    for folder in ("pipeline", "stages", "src/aoi/api", "src/aoi/commands", "src/aoi/project")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if "tasks" not in path.relative_to(ROOT).parts
]


def imports(path):
    """What a module imports when it runs."""
    text = re.sub(r"^if TYPE_CHECKING:.*\n(    .*\n|\n)+", "", path.read_text(), flags=re.M)
    if path.name == "task.py":  # its members import their defaults, and only when they are used
        text = re.sub(r"^        from aoi.*\n", "", text, flags=re.M)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)


def test_the_library_imports_only_from_lower_layers_and_knows_no_click_or_dvc():
    wrong = []
    for path in LIBRARY:
        own = path.relative_to(ROOT / "pipeline").parts[0].removesuffix(".py")
        for name in imports(path):
            top, *rest = name.split(".")
            is_ours = top == "aoi" and rest[0] == "pipeline"
            if (
                LAYERS.index(rest[1]) > LAYERS.index(own)
                if is_ours
                else top in ("aoi", "click", "dvc")
            ):
                wrong.append((path.name, name))
    assert len(LIBRARY) > 100 and not wrong


def test_no_task_imports_another():
    for task in TASK_NAMES:
        for path in (ROOT / "pipeline/tasks" / task).rglob("*.py"):
            used = {n.split(".")[3] for n in imports(path) if n.startswith("aoi.pipeline.tasks.")}
            assert used <= {task}, path


def test_shared_code_names_no_task():
    """But for the list of tasks, and the three commands that are about bare boards."""
    naming = {
        path.relative_to(ROOT).as_posix()
        for path in SHARED
        if any(name.startswith("aoi.pipeline.tasks.") for name in imports(path))
        or any(
            isinstance(node, ast.Constant) and node.value in TASK_NAMES
            for node in ast.walk(ast.parse(path.read_text()))
        )
    }
    naming.remove("pipeline/catalog/verdict_words.py")  # "defects" is also a word for a verdict
    assert naming == {
        "pipeline/schema/task.py",
        "src/aoi/api/reading.py",
        "src/aoi/commands/align.py",
        "src/aoi/commands/fetch.py",
        "src/aoi/commands/golden.py",
    }


@pytest.mark.parametrize("name", TASK_NAMES)
def test_a_task_has_every_part_and_model_that_it_names(name):
    task = get_task(name)
    assert task.name == task.params().task == name
    parts = [name for name, member in vars(Task).items() if isinstance(member, property)]
    assert parts and all(getattr(task, part) is not None for part in parts)
    assert all(callable(task.load_model(model).runner) for model in task.params().train.models)


def test_no_modules_import_each_other_in_a_circle():
    package = ROOT / "src/aoi"
    paths = [*LIBRARY, *(path for path in SHARED if path not in LIBRARY)]
    names = {
        ".".join(["aoi", *path.relative_to(package if package in path.parents else ROOT).parts])
        .removesuffix(".py")
        .removesuffix(".__init__"): path
        for path in paths
    }
    graph = {
        name: {used if used in names else used.rpartition(".")[0] for used in imports(path)}
        - {name}
        for name, path in names.items()
    }
    assert graph["aoi.stages.predict"] >= {"aoi.project.dataset", "aoi.pipeline.schema.tables"}
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def test_no_two_classes_have_one_name():
    paths = {*LIBRARY, *SHARED}
    defined = (ast.parse(path.read_text()).body for path in paths)
    names = Counter(n.name for body in defined for n in body if isinstance(n, ast.ClassDef))
    assert len(names) > 200 and [name for name, count in names.items() if count > 1] == []
