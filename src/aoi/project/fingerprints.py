"""A hash of the code that each stage uses, so that DVC reruns a stage when just that changes."""

import posixpath
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from aoi.pipeline import files
from aoi.pipeline.errors import InputError
from aoi.pipeline.params import DatasetParams
from aoi.pipeline.task import PLUGINS, get_task, package_of, plugin_module
from aoi.project.outlines import outline_of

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
# A source file's text by its path, such as pipeline/boxes.py; None if there is none.
Reader = Callable[[str], str | None]

_HASHED = ("aoi.pipeline", "aoi.stages")
# Plumbing that decides no result. The defaults of the parameters are hashed by value.
PLUMBING = tuple(
    f"aoi.pipeline.{name}"
    for name in ("params", "task", "rows", "errors", "workers", "prefetch", "privacy")
)
_BASIC_LIBRARIES = ("numpy", "opencv-python-headless")


@cache
def installed(path: str) -> str | None:
    """The Reader for the code that is running."""
    source = Path(__file__).parents[1] / path
    return source.read_text("utf-8", "surrogateescape") if source.is_file() else None


def sources(
    module: str, params: DatasetParams | None = None, read: Reader = installed
) -> dict[str, str]:
    """By path, a digest of each file that `module` uses, directly or through others.

    With `params`, code that reads a plug-in of its task, or loads a model, uses that module too.
    """
    plugged, skipped = _plugged_in(params) if params else {}, set(PLUMBING)
    if params:
        skipped |= {package_of(params.task), f"{package_of(params.task)}.params"}
    found: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name in skipped or not name.startswith(_HASHED):
            continue
        skipped.add(name)
        base = name.removeprefix("aoi.").replace(".", "/")
        for path in (f"{base}.py", f"{base}/__init__.py"):
            if (text := read(path)) is None:
                continue
            folder = posixpath.dirname(path)
            try:
                outline = outline_of(text, "aoi." + folder.replace("/", "."))
            except SyntaxError as error:
                raise InputError(
                    f"{path}:{error.lineno} is not valid Python: {error.msg}"
                ) from None
            found[path] = outline.digest
            beside = (f"{folder}/{file}" for file in outline.data_files)
            found |= {file: files.hash_values(data) for file in beside if (data := read(file))}
            pending += outline.imports
            pending += [plugged[attribute] for attribute in plugged.keys() & outline.attributes]
    return found


def code_hash(module: str, params: DatasetParams | None = None) -> str:
    """A hash of an installed module, with all its `sources`."""
    return files.hash_values(sources(module, params))


def stage_hash(stage: str, params: DatasetParams, read: Reader = installed) -> str:
    """A hash of a stage's code, with what this dataset's task and model plug into it."""
    return files.hash_values(sources(f"aoi.stages.{stage}", params, read))


def with_libraries(code: str, *libraries: str) -> str:
    """The hash `code` with the versions of libraries, to name work that is kept between runs.

    DVC never sees this, so a colleague with other versions has nothing to rerun. But a stage that
    does run mixes no old results with new ones.
    """
    from importlib.metadata import version

    return files.hash_values(code, [version(name) for name in (*_BASIC_LIBRARIES, *libraries)])


def fingerprint(stage: str, params: DatasetParams, read: Reader = installed) -> str:
    """The text of the file on which a stage depends in place of its code.

    Defaults that params.yaml leaves out are hidden from DVC, so they count as code.
    """
    section = getattr(params, stage, None)
    defaults = section.model_dump(exclude=section.model_fields_set) if section else {}
    return files.hash_values(stage_hash(stage, params, read), params.task, defaults) + "\n"


def identify(stage: str, params: DatasetParams, shared_folder: Path) -> tuple[str, bool]:
    """What a cluster worker must have in common with this machine."""
    return stage_hash(stage, params), shared_folder.is_dir()


def _plugged_in(params: DatasetParams) -> Mapping[str, str]:
    """By attribute of Task, the module that it loads for this dataset."""
    modules = {plugin: plugin_module(params.task, plugin) for plugin in PLUGINS}
    return modules | {"load_model": get_task(params.task).model_module(params.train.model)}
