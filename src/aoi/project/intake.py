"""Brings a folder into data/raw, and works out the parameters that suit it."""

import filecmp
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from filelock import FileLock

from aoi.pipeline import deeppcb, files
from aoi.pipeline.annotations import fixes
from aoi.pipeline.annotations.raw_folder import read_raw_folder
from aoi.pipeline.catalog.images import FileInfo
from aoi.pipeline.catalog.listing import is_stray
from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import Finding, InputError, counted, raise_errors
from aoi.pipeline.params import DatasetParams, SplitParams
from aoi.pipeline.scans.header import read_header
from aoi.pipeline.splits import check_usable, find_leaks, suggest_params
from aoi.pipeline.task import get_task
from aoi.pipeline.workers import progress
from aoi.project import git_setup, outputs, params_file, pointers, raw_guard
from aoi.project.current import Current, current
from aoi.project.dataset import LOCAL, Dataset, say
from aoi.project.designs import settle_designs
from aoi.project.ignored_files import refuse_ignored_files
from aoi.stages.split import describe_likeness


def add_folder(
    root: Path, name: str, source: Path, task: str | None, settings: Sequence[str], into: str = ""
) -> str:
    """Make the dataset, or add to it, and say what it now holds. `source` is only read."""
    params_file.check_name(name)
    git_setup.renew_if_outdated(root)
    with FileLock(root / LOCAL / "add.lock"):  # a second `aoi add` waits its turn
        dataset, earlier = _add(root, name, source, task, settings, into)
        keep_seed = any(setting.strip().startswith("split.seed") for setting in settings)
        with current(dataset) as now:
            now.dataset = dataset = settle_designs(now, earlier, keep_seed=keep_seed)
            return _describe(dataset, now)


def _add(
    root: Path, name: str, source: Path, task: str | None, settings: Sequence[str], into: str
) -> tuple[Dataset, set[str]]:
    """Returns the dataset, and the files that it held before."""
    known = params_file.read_datasets(root).get(name)
    if known is None and task is None:
        raise InputError(f"{name} is a new dataset, so it needs --task")
    if known and task not in (None, known.task):
        raise InputError(f"{name} has the task {known.task}; choose another name for {task}")
    # A new dataset's split is settled last, once the data has shown which method suits it.
    early = settings if known else [s for s in settings if not s.strip().startswith("split.")]
    params = params_file.with_settings(
        known or get_task(str(task)).params.model_validate({}), early
    )
    dataset = Dataset(root, name, params)
    pointers.remove_if_unfinished(dataset)
    if dataset.pointer.exists():
        raw_guard.verify(dataset)
    if known is None:
        outputs.refuse_taken_name(dataset)
        params = _suggest(source, params, settings)
    if not dataset.raw.exists():  # so that git takes no images, even if this command fails
        files.add_lines(dataset.raw.with_name(".gitignore"), [f"/{name}"])
    earlier = set(files.walk(dataset.raw)) if known and dataset.raw.exists() else set()
    _copy(source, dataset.raw, into)
    pointers.record_folder(dataset)
    fixes.make_folder(dataset.corrections)
    outputs.ignore_in_git(root, name)
    if known:  # read again, since the user may have edited params.yaml during the copy
        known = params_file.read_datasets(root).get(name, known)
        params = params_file.with_settings(known, settings)
    if params != known:
        params_file.write_dataset(root, name, params)
    dataset = replace(dataset, params=params)
    raw_guard.verify(dataset)
    return dataset, earlier


def _read_header(path: str) -> FileInfo:
    """As `describe_file`, but quick: the path stands in for the file's hash."""
    return FileInfo(*read_header(path), path)


def _suggest(source: Path, params: DatasetParams, settings: Sequence[str]) -> DatasetParams:
    """Classes, split and the task's own settings to suit the data. What the user set stays."""
    chosen = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in settings)}
    open_classes = "annotate.classes" not in chosen
    contents = read_raw_folder(source, params, {}, describe=_read_header, open_classes=open_classes)
    usual = {class_key(name) for name in params.annotate.classes}
    found = sorted(contents.annotations.boxes["label"].unique())
    # A stray number in DeepPCB text is a mistake to report, not a seventh class.
    if "deeppcb" in contents.raw_labels.formats and deeppcb.has_every_class(usual):
        found = [name for name in found if not name.isdigit()]
    if any(class_key(name) not in usual for name in found):
        classes = list(dict.fromkeys([*found, *params.annotate.aliases.values()]))
        params = params.model_copy(
            update={"annotate": params.annotate.model_copy(update={"classes": classes})}
        )
    names_days = any(key.endswith(("_days", "val_from", "test_from")) for key in chosen)
    unread_dates = any("date_format" in finding.cause for finding in contents.findings)
    method = chosen.get("split.method") or ("date" if names_days or unread_dates else None)
    split = suggest_params(contents.images, contents.annotations.labels, method)
    by_design = split.method == "hash" and get_task(params.task).cataloguing.groups_by_design
    split = split.model_copy(update={"keep_together": "designs" if by_design else "copies"})
    if any(key.endswith("_days") for key in chosen):
        split = split.model_copy(update={"val_from": None, "test_from": None})
    params = params_file.with_settings(params.model_copy(update={"split": split}), settings)
    return get_task(params.task).onboarding.suggest(contents, params, chosen)


def _copy(source: Path, raw: Path, into: str) -> None:
    """Copy new files into the dataset. Refuses all if one would replace another content."""
    if PurePosixPath(into).is_absolute() or ".." in PurePosixPath(into.replace("\\", "/")).parts:
        raise InputError(f"--into {into} must be a folder within the dataset")
    target = raw / into
    if source.resolve() == target.resolve():
        return
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds the project itself; name the folder with the images")
    paths = [path for path in files.walk(source) if not is_stray(path)]
    broken = [
        Finding("error", "copy", path, "is a link to a folder or to nothing; put the files there")
        for path in paths
        if not (source / path).is_file()
    ]
    raise_errors(broken, source, "Nothing was added.")
    present = {path for path in paths if (target / path).exists()}
    clashes = [
        Finding("error", "copy", path, f"is in {target} already, with other content")
        for path in present
        if not filecmp.cmp(source / path, target / path, shallow=False)
    ]
    raise_errors(
        clashes, source, f"Nothing was added. To keep both, add `--into {source.resolve().name}`."
    )
    blocked = [
        Finding("error", "copy", str(folder), f"is a folder, but a file in {target}")
        for folder in {folder for path in paths for folder in PurePosixPath(path).parents}
        if (target / folder).is_file()
    ]
    raise_errors(blocked, source, "Nothing was added.")
    # Copied aside first, so that an interrupted copy leaves no part of itself in the dataset.
    staging = raw.with_name(f".{raw.name}{files.UNFINISHED}")
    new = [path for path in paths if path not in present]
    try:
        staging.mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(progress(new, "copy")):
            shutil.copyfile(source / path, staging / str(number))
        for number, path in enumerate(new):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (staging / str(number)).replace(target / path)
    finally:
        files.remove(staging)


def _rule(split: SplitParams, has_groups: bool) -> str:
    if split.method == "given":
        return "as given"
    if split.method == "hash" and split.keep_together == "designs" and split.design_photos:
        return f"by a hash of the design; {counted(len(split.design_photos), 'design')} recognised"
    if split.method == "hash":
        lone = "each image; if several show one board, give them one group in manifest.csv"
        return f"by a hash of {'the group' if has_groups else lone}"
    starts = {"val": split.val_from, "test": split.test_from}
    return ", ".join(["by date", *(f"{name} from {day}" for name, day in starts.items() if day)])


def _describe(dataset: Dataset, found: Current) -> str:
    """What `aoi add` prints of the dataset."""
    split, task, images = dataset.params.split, dataset.task, found.images
    days = images["date"].dropna()
    rule = _rule(split, has_groups=(images["group"] != images["image"]).any())
    if split.method != "given" and images["given_split"].notna().any():
        rule += "; the data's own split is not used, as it lacks test or leaves images out"
    held = counted(len(images), task.image_noun)
    if templates := images["template"].nunique():
        held += f" and {counted(templates, 'template')}"
    facts = task.onboarding.describe(found.folder, dataset.params)
    facts |= {"dates": f"{days.min()} to {days.max()}" if len(days) else "none", "split": rule}
    lines = [f"{dataset.name}: {held} in {dataset.raw}"]
    lines += [f"  {heading:<7} {text}" for heading, text in facts.items()]
    lines += [f"  {'alike':<7} {text}" for text in describe_likeness(found.splits, task.image_noun)]
    try:
        refuse_ignored_files(dataset)
        leaks = find_leaks(images, found.labels, found.splits, split)
        dataset.stop_on_errors(found.findings + leaks)
        check_usable(images, found.labels, found.boxes, found.splits, split, task)
    except InputError as error:
        say(f"Added, but `dvc repro` will stop at this: {error}")
    return "\n".join(lines)
