"""A hash of the code that each stage uses, so that DVC reruns a stage when just that changes."""

import posixpath
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path

from aoi.pipeline.schema.params import ONNX, DatasetParams, imported_files
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project.code.ast_digest import ModuleOutline, outline_of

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
# A source file's text by its path, such as pipeline/geometry/boxes.py; None if there is none.
Reader = Callable[[str], str | None]

_HASHED = ("aoi.pipeline", "aoi.stages")
# Modules that cannot change a result, and so are not hashed.
PLUMBING = tuple(
    f"aoi.pipeline.system.{name}" for name in ("errors", "workers", "prefetch", "privacy")
)
_BASIC_LIBRARIES = ("numpy", "opencv-python-headless")


@cache
def installed(path: str) -> str | None:
    """The text of the installed aoi source file at `path`, or None. The default `Reader`."""
    source = Path(__file__).parents[2] / path
    return source.read_text("utf-8", "surrogateescape") if source.is_file() else None


def sources(
    module: str, params: DatasetParams | None = None, read: Reader = installed
) -> dict[str, str]:
    """By path, a digest of each file that `module` uses, directly or through others.

    With `params`, code that uses a member of the task, such as `task.inspector`, also uses what
    that member imports. Of the task's models, only the one that `params` name counts.
    """
    members = _task_members(params, read) if params else {}
    found: dict[str, str] = {}
    skipped, pending = set(PLUMBING), [module, *([_task_package(params)] if params else [])]
    while pending:
        name = pending.pop()
        if name in skipped or not name.startswith(_HASHED):
            continue
        skipped.add(name)
        base = name.removeprefix("aoi.").replace(".", "/")
        for path in (f"{base}.py", f"{base}/__init__.py"):
            if (text := read(path)) is None:
                continue
            folder, outline = posixpath.dirname(path), _outline(path, text)
            found[path] = outline.digest
            beside = (f"{folder}/{file}" for file in outline.data_files)
            found |= {file: files.hash_values(data) for file in beside if (data := read(file))}
            pending += outline.imports
            pending += chain(*(members[used] for used in members.keys() & outline.attributes))
    return found


def code_hash(module: str, params: DatasetParams | None = None) -> str:
    """A hash of an installed module, with all its `sources`."""
    return files.hash_values(sources(module, params))


def stage_hash(stage: str, params: DatasetParams, read: Reader = installed) -> str:
    """A hash of a stage's code, with what this dataset's task and model plug into it."""
    return files.hash_values(sources(f"aoi.stages.{stage}", params, read))


def with_libraries(code: str, *libraries: str) -> str:
    """A cache key: the hash `code` with the versions of NumPy, OpenCV and `libraries`.

    DVC never sees it, so a colleague with other versions has nothing to rerun. But a stage that
    does run reuses no results that other versions cached.
    """
    from importlib.metadata import version

    return files.hash_values(code, [version(name) for name in (*_BASIC_LIBRARIES, *libraries)])


def fingerprint(
    stage: str, params: DatasetParams, read: Reader = installed, root: Path = Path()
) -> str:
    """The text of the file on which a stage depends in place of its code.

    For `train` it also covers another tool's model file in the project `root`, with the names for
    its classes. dvc.yaml cannot name that file, since most datasets have none.
    """
    hashes = [stage_hash(stage, params, read)]
    if stage == "train" and params.train.model == ONNX:
        hashes += map(files.hash_file, imported_files(root / str(params.train.weights)))
        hashes.append(files.hash_values(params.annotate.aliases, params.annotate.ignore))
    return "".join(f"{each}\n" for each in hashes)


def identify(stage: str, params: DatasetParams, shared_folder: Path) -> tuple[str, bool]:
    """The stage's code hash, and whether `shared_folder` exists. A Dask worker's must match."""
    return stage_hash(stage, params), shared_folder.is_dir()


def _task_package(params: DatasetParams) -> str:
    return f"aoi.pipeline.tasks.{params.task}"


def _task_members(params: DatasetParams, read: Reader) -> dict[str, list[str]]:
    """The modules that each method of the task imports; for `load_model`, the chosen model's."""
    members: dict[str, list[str]] = {}
    for path in ("pipeline/schema/task.py", f"pipeline/tasks/{params.task}/__init__.py"):
        members |= _outline(path, read(path) or "").member_imports
    return members | {"load_model": members.get(f"load_model:{params.train.model}", [])}


def _outline(path: str, text: str) -> ModuleOutline:
    try:
        return outline_of(text, "aoi." + posixpath.dirname(path).replace("/", "."))
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno} is not valid Python: {error.msg}") from None
