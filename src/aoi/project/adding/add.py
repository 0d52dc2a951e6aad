"""Brings files into data/raw, and works out the parameters that suit it."""

import json
import os
import posixpath
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock

from aoi.pipeline.annotations import corrections
from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.annotations.reading import UNOPENED
from aoi.pipeline.catalog.folder_verdicts import IDLE_FOLDER
from aoi.pipeline.catalog.given_splits import UNUSED_SPLIT
from aoi.pipeline.catalog.masks import MASK
from aoi.pipeline.catalog.split_names import HELD_OUT
from aoi.pipeline.schema import deeppcb, tables
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import DatasetParams, SplitParams
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.splits.assignment import check_usable, find_leaks
from aoi.pipeline.splits.suggestion import suggest_params
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import progress
from aoi.project import params_file
from aoi.project.actions.importing import refuse_returned_labels
from aoi.project.adding.add_checks import find_undated, refuse_new_errors
from aoi.project.adding.add_plan import LinkedFolder, link_together, new_files
from aoi.project.adding.designs import pin_new_designs
from aoi.project.adding.flat_folder import place_unlabelled
from aoi.project.adding.image_reader import ImageReader, image_reader
from aoi.project.adding.unknown_folders import report_unknown_folders
from aoi.project.code.ast_digest import outline_cache
from aoi.project.current import Current, current
from aoi.project.dataset import LOCAL, OUTLINES, Dataset, say
from aoi.project.guards import git_setup, outputs, pointers, raw_guard
from aoi.project.guards.ignored_files import refuse_ignored_files
from aoi.stages.split import describe_duplicates

_WORTH_SAYING = (UNUSED_SPLIT, MASK, IDLE_FOLDER)  # findings about ignored input, to print


class Added(NamedTuple):
    """A summary of the dataset after `aoi add`, and whether errors in it would stop a run."""

    summary: str
    has_errors: bool


def add_folder(
    root: Path, name: str, source: Path, task: str | None, settings: Sequence[str], into: str = ""
) -> str:
    """`add_data` that returns only the summary, for commands that build the folder themselves."""
    return add_data(root, name, source, task, settings, into).summary


def add_data(
    root: Path,
    name: str,
    source: Path,
    task: str | None,
    settings: Sequence[str],
    into: str = "",
    *,
    force: bool = False,
) -> Added:
    """Make the dataset, or add to it. `source`, a folder, a zip or one file, is only read.

    Unless `force` is given, files with errors raise InputError before anything is copied.
    """
    params_file.check_name(name)
    git_setup.renew_if_outdated(root)
    # A second `aoi add` waits its turn.
    with FileLock(root / LOCAL / "add.lock"), outline_cache(root / OUTLINES):
        dataset, earlier, contents = _add(root, name, source, task, settings, into, force)
        raw_guard.verify(dataset, just_recorded=True)
        keep_seed = any(setting.strip().startswith("split.seed") for setting in settings)
        with current(dataset, contents) as now:
            now.dataset = dataset = pin_new_designs(now, earlier, keep_seed=keep_seed)
            return Added(_describe(dataset, now, earlier), _report_obstacles(dataset, now))


def _add(
    root: Path,
    name: str,
    source: Path,
    task: str | None,
    settings: Sequence[str],
    into: str,
    force: bool,
) -> tuple[Dataset, pd.Series, RawFolder | None]:
    """Check and copy the files, and write the parameters.

    Returns the dataset, its files from before, and its raw folder as read during the checks (None
    if it was not read, or the parameters have changed since).
    """
    known = params_file.read_datasets(root).get(name)
    if known is None and task is None:
        raise InputError(f"{name} is a new dataset, so it needs --task")
    if known and task not in (None, known.task):
        raise InputError(f"{name} has the task {known.task}; choose another name for {task}")
    # A new dataset's split is settled last, once the data has shown which method suits it.
    early = [setting for setting in settings if not setting.strip().startswith("split.")]
    split_is_chosen = len(early) < len(settings)
    turns_to_given = "split.method=given" in settings and known and known.split.method != "given"
    if known and not turns_to_given:
        early = list(settings)
    params = params_file.with_settings(
        known or get_task(str(task)).params.model_validate({}), early
    )
    dataset = Dataset(root, name, params)
    is_restored = pointers.undo_killed_write(dataset.pointer)
    if dataset.pointer.exists():
        raw_guard.verify(dataset, rewritten_by_dvc=is_restored)
    if known is None:
        outputs.refuse_taken_name(dataset)
    earlier = pd.Series(
        files.walk(dataset.raw) if known and dataset.raw.exists() else (), None, "str"
    )
    with image_reader(dataset) as reader:
        with _scratch(root) as scratch:
            reader.new = new = new_files(source, dataset.raw, into, scratch / "unpacked")
            refuse_returned_labels(dataset, ((path, Path(file)) for path, file in new.items()))
            reader.new = new = place_unlabelled(
                dataset, source, new, reader, scratch / "alone", is_new=known is None
            )
            view = link_together(dataset.raw, new, scratch / "view")
            with _naming(view.folder, source):
                if known is None:
                    params = _suggest(view, reader, params, settings)
                elif turns_to_given:
                    settings = [*_given_split_settings(view, reader, params), *settings]
                    params = params_file.with_settings(known, settings)
                planned, contents = replace(dataset, params=params), None
                if new and not force:
                    read = refuse_new_errors(
                        planned, view, reader, source, split_is_chosen=split_is_chosen
                    )
                    contents = replace(read, path=dataset.raw)
            # So that git ignores the images, even if this command fails.
            if not dataset.raw.exists():
                files.add_lines(dataset.raw.with_name(".gitignore"), [f"/{name}"])
            _copy(new, dataset.raw)
        pointers.record_folder(dataset)
    corrections.make_folder(dataset.corrections)
    outputs.ignore_in_git(root, name)
    if known:  # read again, since the user may have edited params.yaml during the copy
        known = params_file.read_datasets(root).get(name, known)
        params = params_file.with_settings(known, settings)
    if params != known:
        params_file.write_dataset(root, name, params)
    dataset = replace(dataset, params=params)
    return dataset, earlier, contents if dataset == planned else None


@contextmanager
def _scratch(root: Path) -> Iterator[Path]:
    """A scratch folder on the project's disk, emptied before and deleted after the block."""
    folder = root / LOCAL / "adding"
    files.remove(folder)
    try:
        yield folder
    finally:
        files.remove(folder)


@contextmanager
def _naming(view: Path, source: Path) -> Iterator[None]:
    """Make errors name the user's own path in place of the scratch folder `view`."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(view), str(source))) from None


def _given_split_settings(
    view: LinkedFolder, reader: ImageReader, params: DatasetParams
) -> list[str]:
    """The `--set` values that switch an existing dataset to the split that its files give."""
    contents = reader.read_view(view, params)
    split = suggest_params(contents.images, contents.annotations.labels, "given")
    values = split.model_dump(exclude={"seed", "val_share", "test_share", "keep_together"})
    return [f"split.{key}={json.dumps(value)}" for key, value in values.items()]


def _suggest(
    view: LinkedFolder, reader: ImageReader, params: DatasetParams, settings: Sequence[str]
) -> DatasetParams:
    """`params` with classes, split and task settings inferred from the data. `settings` win."""
    chosen = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in settings)}
    open_classes = "annotate.classes" not in chosen
    contents = reader.read_view(view, params, open_classes=open_classes)
    usual = {class_key(name) for name in params.annotate.classes}
    found = sorted(contents.annotations.boxes["label"].unique())
    # A stray number in DeepPCB text is a mistake to report, not a seventh class.
    if "deeppcb" in contents.raw_labels.formats and deeppcb.has_every_class(usual):
        found = [name for name in found if not name.isdigit()]
    if any(class_key(name) not in usual for name in found):
        as_written = {name: spelling for spelling, name in contents.raw_labels.respelt.items()}
        names = [*found, *params.annotate.aliases.values()]
        classes = list({class_key(name): as_written.get(name, name) for name in names}.values())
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
    split = params.split.model_validate(split.model_dump())  # convert to the task's subclass
    params = params_file.with_settings(params.model_copy(update={"split": split}), settings)
    return get_task(params.task).onboarding.suggest(contents, params, chosen)


def _copy(new: Mapping[str, str], raw: Path) -> None:
    """Copy files to their paths within the raw folder."""
    # Staged in a temporary folder, so that an interrupted copy leaves nothing in the dataset.
    staging = raw.with_name(f".{raw.name}{files.UNFINISHED}")
    try:
        staging.mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(progress(new.values(), "copy")):
            shutil.copyfile(file, f"{staging}/{number}")
        for folder in set(map(posixpath.dirname, new)):
            (raw / folder).mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(new):
            os.replace(f"{staging}/{number}", f"{raw}/{path}")
    finally:
        files.remove(staging)


def _rule(split: SplitParams, has_groups: bool) -> str:
    if split.method == "given":
        changes = {
            "its val is used as test": split.val_is_test,
            "images with no split are train": split.rest_is_train,
            "val is carved from train": split.val_from_train,
        }
        return "; ".join(["as given", *(text for text, applies in changes.items() if applies)])
    if split.method == "hash" and split.keep_together == "designs" and split.design_photos:
        return f"by a hash of the design; {counted(len(split.design_photos), 'design')} recognised"
    if split.method == "hash":
        lone = "each image; if several show one board, give them one group in manifest.csv"
        return f"by a hash of {'the group' if has_groups else lone}"
    starts = {"val": split.val_from, "test": split.test_from}
    return ", ".join(["by date", *(f"{name} from {day}" for name, day in starts.items() if day)])


def _describe(dataset: Dataset, found: Current, earlier: pd.Series) -> str:
    """The summary that `aoi add` prints. `earlier` lists the files from before the command."""
    split, task, images = dataset.params.split, dataset.task, found.images
    days = images["date"].dropna()
    rule = _rule(split, has_groups=(images["group"] != images["image"]).any())
    if split.method != "given" and images["given_split"].isin(HELD_OUT).any():
        rule += "; the data's own split is not used, unless you --set split.method=given"
    held = counted(len(images), task.image_noun)
    if templates := images["template"].nunique():
        held += f" and {counted(templates, 'template')}"
    facts = task.onboarding.describe(found.folder, dataset.params)
    if added := images["image"][~tables.is_in(images["image"], earlier)].tolist():
        picture = dataset.local / "added.png"
        facts |= task.onboarding.illustrate(found.folder, dataset.params, added, picture)
    facts |= {"dates": f"{days.min()} to {days.max()}" if len(days) else "none", "split": rule}
    lines = [f"{dataset.name}: {held} in {dataset.raw}"]
    lines += [f"  {heading:<7} {text}" for heading, text in facts.items()]
    lines += [
        f"  {'alike':<7} {text}" for text in describe_duplicates(found.splits, task.image_noun)
    ]
    return "\n".join(lines)


def _report_obstacles(dataset: Dataset, found: Current) -> bool:
    """Print what would stop `dvc repro`. True for errors; having too little data is none."""
    split, images, labels = dataset.params.split, found.images, found.labels
    for finding in found.findings:
        if finding.check in _WORTH_SAYING:
            say(f"{dataset.name}: {finding.file} {finding.cause}")
    unlabelled = set(labels["image"][labels["state"] == "unlabelled"])
    if unopened := [f for f in found.findings if f.check == UNOPENED and f.image in unlabelled]:
        such = f"{counted(len(unopened), 'image')} may not have been looked at"
        say(f"{dataset.name}: {such}, such as {unopened[0].place}: {unopened[0].cause}")
    report_unknown_folders(dataset, images, labels)
    leaks = find_leaks(images, labels, found.splits, split)
    has_errors = True
    try:
        refuse_ignored_files(dataset)
        undated = set(find_undated(found.splits, split)) - set(leaks)
        dataset.stop_on_errors([*found.findings, *leaks, *undated])
        has_errors = False
        check_usable(images, labels, found.boxes, found.splits, split, dataset.task)
    except InputError as error:
        say(f"Added, but `dvc repro` will stop at this: {error}")
    return has_errors
