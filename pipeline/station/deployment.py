"""Replaces a line's model folder, and keeps the earlier models to go back to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.schema.model_manifest import MANIFEST_FILE, read_model_manifest
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError


def deploy(source: Path, live: Path) -> str:
    """Copy the model in `source` to the folder `live`, and return its name.

    The model that was there is kept for `roll_back`. Raises InputError if the new one is unfit.
    """
    new = load_inspector(source).manifest
    if source.resolve().is_relative_to(live.resolve()) or live.resolve().is_relative_to(
        source.resolve()
    ):
        raise InputError(f"{source} and {live} overlap; give the line a folder of its own")
    has_model = (live / MANIFEST_FILE).is_file()
    if not has_model and live.exists() and any(live.iterdir()):
        raise InputError(f"{live} holds other files than a model; name a new or empty folder")
    if has_model and (task := _task_in(live)) not in (None, new.task.name):
        raise InputError(f"{live} holds a model for {task}, and {source} one for {new.task.name}")
    with _history_of(live) as history:
        if has_model and _hashes(source) == _hashes(live):
            return new.name  # or a roll-back would seem to do nothing
        files.remove(incoming := history / "incoming")
        shutil.copytree(source, incoming, copy_function=shutil.copyfile)
        load_inspector(incoming)
        _swap(live, incoming, history / str(max(_numbers(history), default=0) + 1))
    return new.name


def roll_back(live: Path) -> str:
    """Put back the model that the last `deploy` replaced, and return its name."""
    if not _numbers(_history_path(live)):
        raise InputError(
            f"{live} has no earlier model; `aoi deploy` keeps the one that it replaces"
        )
    with _history_of(live) as history:
        earlier = history / str(max(_numbers(history)))
        name = load_inspector(earlier).manifest.name
        withdrawn = len(list(history.glob("withdrawn-*"))) + 1
        while (history / f"withdrawn-{withdrawn}").exists():
            withdrawn += 1
        _swap(live, earlier, history / f"withdrawn-{withdrawn}")
    return name


def _swap(live: Path, new: Path, aside: Path) -> None:
    """Two renames. A line that runs keeps its model in between."""
    target = live.resolve()
    if target.exists():
        target.rename(aside) if any(target.iterdir()) else target.rmdir()
    new.rename(target)


@contextmanager
def _history_of(live: Path) -> Iterator[Path]:
    history = _history_path(live)
    history.mkdir(parents=True, exist_ok=True)
    with FileLock(history / "lock"):
        yield history


def _history_path(live: Path) -> Path:
    target = live.resolve()
    return target.with_name(f"{target.name}.earlier")


def _numbers(history: Path) -> list[int]:
    return [int(path.name) for path in history.glob("*") if path.name.isdecimal()]


def _hashes(folder: Path) -> dict[str, str]:
    return {path: files.hash_file(folder / path) for path in files.walk(folder)}


def _task_in(folder: Path) -> str | None:
    """None for a damaged model, which any other may replace."""
    try:
        return read_model_manifest(folder).task.name
    except InputError:
        return None
