"""Takes a dataset out of a project. Its files are moved aside, so that nothing is lost."""

import io
import shutil
from contextlib import ExitStack
from datetime import datetime
from itertools import count
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import params_file
from aoi.project.dataset import LOCAL, Dataset
from aoi.project.guards import pipeline_file

_LOCK_FILE = "dvc.lock"


def remove_dataset(dataset: Dataset) -> Path:
    """Remove the dataset's entry, stages and files, and return the folder that has them now."""
    root = dataset.root
    places = [
        *(dataset.pointer, dataset.raw, dataset.corrections, dataset.handoffs),
        *(dataset.derived, dataset.model, dataset.reports),
    ]
    _refuse_if_needed(dataset, [place.relative_to(root).as_posix() for place in places])
    stamp = f"{dataset.name}-{datetime.now():%Y-%m-%d}"
    folders = (root / LOCAL / "removed" / f"{stamp}-{number}" for number in count(1))
    aside = next(folder for folder in folders if not folder.exists())
    with ExitStack() as held:
        for lock, user in (("stage", "a stage"), ("review", "a review"), ("pull", "an import")):
            try:
                held.enter_context(FileLock(dataset.local / f"{lock}.lock", timeout=0))
            except Timeout:
                raise InputError(f"{user} of {dataset.name} is running; end it first") from None
        files.write_edited(
            aside / params_file.FILE, files.read_for_editing(root / params_file.FILE)
        )
        for place in places:
            _move(place, root, aside)
        # The entry goes after the files, so a killed command is finished by running it again.
        _drop_stages(root, dataset.name)
        params_file.remove_dataset(root, dataset.name)
    _move(dataset.local, root, aside)
    return aside


def _refuse_if_needed(dataset: Dataset, places: list[str]) -> None:
    """Raise InputError if another dataset, or a stage of the user's, depends on one of `places`."""
    root = dataset.root
    needs = [
        (f"train.start_from of {name}", params.train.start_from)
        for name, params in params_file.read_datasets(root).items()
        if name != dataset.name
    ]
    pipeline = params_file.parse(files.read_for_editing(root / pipeline_file.FILE)) or {}
    needs += [
        (f"the stage {name} in {pipeline_file.FILE}", str(path))
        for name, stage in (pipeline.get("stages") or {}).items()
        for path in stage.get("do", stage).get("deps") or ()
    ]
    for user, path in needs:
        if any(PurePosixPath(path).is_relative_to(place) for place in places):
            raise InputError(f"{user} needs {path}; change that first. Nothing was removed.")


def _move(place: Path, root: Path, aside: Path) -> None:
    if place.exists() or place.is_symlink():
        target = aside / place.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(place, target)


def _drop_stages(root: Path, name: str) -> None:
    """Delete the dataset's stages from dvc.lock, where DVC would keep them for ever."""
    yaml = params_file.editing_yaml()
    lock = yaml.load(files.read_for_editing(root / _LOCK_FILE)) or {}
    recorded = {f"{stage}@{name}" for stage in pipeline_file.stage_names()} & {
        *lock.get("stages", ())
    }
    for stage in recorded:
        del lock["stages"][stage]
    if recorded:
        yaml.dump(lock, text := io.StringIO())
        files.write_edited(root / _LOCK_FILE, text.getvalue())
