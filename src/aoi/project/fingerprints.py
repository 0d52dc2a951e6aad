"""A hash of the code that each stage uses, so that DVC reruns a stage when just that changes."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from aoi.pipeline import files
from aoi.pipeline.params import DatasetParams
from aoi.pipeline.registry import MODELS
from aoi.pipeline.tasks import TASKS

STAGES = (
    "ingest",
    "tile",
    "annotate",
    "split",
    "select",
    "synthesize",
    "train",
    "predict",
    "evaluate",
)
Reader = Callable[[str], str | None]  # a source file's text by its path, None if there is none

# Plumbing that every stage imports, and that decides no result.
_IGNORED = (
    "aoi.project",
    "aoi.pipeline.params",
    "aoi.pipeline.registry",
    "aoi.pipeline.errors",
    "aoi.pipeline.workers",
    "aoi.pipeline.ahead",
)
_BASICS = ("numpy", "opencv-python-headless")
_IMPORT = re.compile(r"^ *from (aoi[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NAMED_FILE = re.compile(r'"(pipeline/[\w/]+\.[\w.]+)"')
_TYPES_ONLY = re.compile(r"^if TYPE_CHECKING:\n(    .*\n|\n)+", re.MULTILINE)


@cache
def installed(path: str) -> str | None:
    source = Path(__file__).parents[1] / path
    return source.read_text(encoding="utf-8") if source.is_file() else None


def sources(*modules: str, read: Reader = installed) -> dict[str, str]:
    """The text, by path, of `modules` and of all of this product that they import or name."""
    found: dict[str, str] = {}
    pending, seen = list(modules), set()
    while pending:
        module = pending.pop()
        if module in seen or module.startswith(_IGNORED):
            continue
        seen.add(module)
        base = module.removeprefix("aoi.").replace(".", "/")
        for path in (f"{base}.py", f"{base}/__init__.py"):
            if (text := read(path)) is not None:
                named, imported = _references(text)
                found |= {path: text} | {name: read(name) or "" for name in named}
                pending += imported
    return found


@cache
def _references(text: str) -> tuple[list[str], list[str]]:
    """The files that a source names, and what it imports that may be a module."""
    imported = []
    for package, names in _IMPORT.findall(_TYPES_ONLY.sub("", text)):
        imported += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return _NAMED_FILE.findall(text), imported


def code_hash(*modules: str, read: Reader = installed) -> str:
    return files.hash_values(sources(*modules, read=read))


def stage_hash(stage: str, params: DatasetParams, read: Reader = installed) -> str:
    """Of a stage's code, with the modules that this dataset's task and model plug into it."""
    task, model = TASKS[params.task], MODELS[params.train.model].module
    plugged = {"tile": task.cutting, "synthesize": task.synthesis, "train": model, "predict": model}
    return code_hash(f"aoi.stages.{stage}", plugged.get(stage, f"aoi.stages.{stage}"), read=read)


def with_libraries(code: str, *libraries: str) -> str:
    """To name work that is kept between runs. DVC never sees this, so a colleague with other
    versions has nothing to rerun; but a stage that does run mixes no old results with new ones.
    """
    from importlib.metadata import version

    return files.hash_values(code, [version(name) for name in (*_BASICS, *libraries)])


def fingerprint(stage: str, params: DatasetParams, read: Reader = installed) -> str:
    """Defaults that params.yaml leaves out are hidden from DVC, so they count as code."""
    section = getattr(params, stage, None)
    defaults = section.model_dump(exclude=section.model_fields_set) if section else {}
    return files.hash_values(stage_hash(stage, params, read), params.task, defaults) + "\n"


def identify(stage: str, params: DatasetParams, shared_folder: Path) -> tuple[str, bool]:
    """What a cluster worker must have in common with this machine."""
    return stage_hash(stage, params), shared_folder.is_dir()
