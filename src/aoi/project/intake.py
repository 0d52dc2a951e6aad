"""Brings a folder into data/raw, and works out the parameters that suit it."""

import filecmp
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import pandas as pd
from filelock import FileLock

from aoi.pipeline import files, tables
from aoi.pipeline.annotations import fixes
from aoi.pipeline.annotations.corrections import annotate
from aoi.pipeline.annotations.reading import read_labels
from aoi.pipeline.catalog.images import catalog_images
from aoi.pipeline.catalog.listing import is_stray, list_folder
from aoi.pipeline.classes import class_key
from aoi.pipeline.codes.lettering import FRAMES_LOOKED_AT, suggest_region
from aoi.pipeline.errors import Finding, InputError, counted, raise_errors
from aoi.pipeline.params import PARAMS, CodeParams, DatasetParams, RegionParams, SplitParams
from aoi.pipeline.scans.header import read_header
from aoi.pipeline.scans.plain import read_view
from aoi.pipeline.splits import assign_splits, check_usable, find_leaks, suggest_params
from aoi.pipeline.tasks import TASKS
from aoi.pipeline.workers import progress
from aoi.project import git_setup, outputs, params_file, pointers, raw_guard
from aoi.project.current import Current, current
from aoi.project.dataset import LOCAL, Dataset, say
from aoi.project.ignored_files import refuse_ignored_files


@dataclass(frozen=True)
class _Contents:
    images: pd.DataFrame
    labels: pd.DataFrame
    boxes: pd.DataFrame
    formats: Counter[str]
    findings: list[Finding]


def add_folder(
    root: Path, name: str, source: Path, task: str | None, settings: Sequence[str], into: str = ""
) -> str:
    """Make the dataset, or add to it, and say what it now holds. `source` is only read."""
    params_file.check_name(name)
    git_setup.renew_if_outdated(root)
    with FileLock(root / LOCAL / "add.lock"):  # a second `aoi add` waits its turn
        dataset = _add(root, name, source, task, settings, into)
        with current(dataset) as now:
            return _describe(dataset, now)


def _add(
    root: Path, name: str, source: Path, task: str | None, settings: Sequence[str], into: str
) -> Dataset:
    known = params_file.read_datasets(root).get(name)
    if known is None and task is None:
        raise InputError(f"{name} is a new dataset, so it needs --task")
    if known and task not in (None, known.task):
        raise InputError(f"{name} has the task {known.task}; choose another name for {task}")
    # A new dataset's split is settled last, once the data has shown which method suits it.
    early = settings if known else [s for s in settings if not s.strip().startswith("split.")]
    params = params_file.with_settings(known or PARAMS[str(task)].model_validate({}), early)
    dataset = Dataset(root, name, params)
    pointers.remove_if_unfinished(dataset)
    if dataset.pointer.exists():
        raw_guard.verify(dataset)
    if known is None:
        outputs.refuse_taken_name(dataset)
        params = _suggest(source, params, settings)
    if not dataset.raw.exists():  # so that git takes no images, even if this command fails
        files.add_lines(dataset.raw.with_name(".gitignore"), [f"/{name}"])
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
    return dataset


def _look(folder: Path, params: DatasetParams, open_classes: bool) -> _Contents:
    """At a folder that is not in the project yet. Only headers are read."""
    listing, task = list_folder(folder, params.ingest.exclude), TASKS[params.task]
    catalog = catalog_images(listing, params.ingest, task, lambda path: [*read_header(path), path])
    raw = read_labels(listing, catalog.rows, params.annotate, task, open_classes=open_classes)
    done = annotate(catalog.rows, raw, {}, params.annotate, task)
    findings = [*catalog.findings, *raw.findings, *done.findings]
    images = tables.from_rows(catalog.rows, tables.IMAGES)
    return _Contents(images, done.labels, done.boxes, raw.formats, findings)


def _suggest(source: Path, params: DatasetParams, settings: Sequence[str]) -> DatasetParams:
    """Classes, region and split to suit the data. What the user set stays."""
    chosen = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in settings)}
    contents = _look(source, params, open_classes="annotate.classes" not in chosen)
    usual = {class_key(name) for name in params.annotate.classes}
    found = sorted(contents.boxes["label"].unique())
    # A stray number in DeepPCB text is a mistake to report, not a seventh class.
    if "deeppcb" in contents.formats:
        found = [name for name in found if not name.isdigit()]
    if any(class_key(name) not in usual for name in found):
        classes = list(dict.fromkeys([*found, *params.annotate.aliases.values()]))
        params = params.model_copy(
            update={"annotate": params.annotate.model_copy(update={"classes": classes})}
        )
    names_days = any(key.endswith(("_days", "val_from", "test_from")) for key in chosen)
    unread_dates = any("date_format" in finding.cause for finding in contents.findings)
    method = chosen.get("split.method") or ("date" if names_days or unread_dates else None)
    split = suggest_params(contents.images, contents.labels, method)
    if any(key.endswith("_days") for key in chosen):
        split = split.model_copy(update={"val_from": None, "test_from": None})
    params = params_file.with_settings(params.model_copy(update={"split": split}), settings)
    if isinstance(params, CodeParams) and "tile.roi" not in chosen:
        return params.model_copy(update={"tile": _suggest_region(source, contents, params)})
    return params


def _suggest_region(source: Path, contents: _Contents, params: CodeParams) -> RegionParams:
    """Around the codes of some good frames not in test; the whole frame if that cannot be told."""
    split = assign_splits(contents.images, contents.labels, params.split)["split"]
    images = contents.images[(contents.labels["verdict"] != "defective") & (split != "test")]
    if len(images.drop_duplicates(["width", "height"])) != 1:
        return params.tile
    try:
        chosen = images["image"].iloc[:: 1 + len(images) // FRAMES_LOOKED_AT]
        frames = [read_view(source / image, params.tile).pixels for image in chosen]
        return RegionParams(roi=suggest_region(frames, params.synthesize.ink))
    except InputError:
        return params.tile  # the stages will say what is wrong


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
    if split.method == "hash":
        lone = "each image; if several show one board, give them one group in manifest.csv"
        return f"by a hash of {'the group' if has_groups else lone}"
    starts = {"val": split.val_from, "test": split.test_from}
    return ", ".join(["by date", *(f"{name} from {day}" for name, day in starts.items() if day)])


def _describe(dataset: Dataset, found: Current) -> str:
    split, task, formats = dataset.params.split, dataset.task, found.raw_labels.formats
    images, states = found.images, Counter(found.labels["state"])
    days = images["date"].dropna()
    rule = _rule(split, has_groups=(images["group"] != images["image"]).any())
    if split.method != "given" and images["given_split"].notna().any():
        rule += "; the data's own split is not used, as it lacks test or leaves images out"
    lines = [
        f"{dataset.name}: {counted(len(images), task.image)}"
        + f" and {counted(images['template'].nunique(), 'template')}" * task.has_templates
        + f" in {dataset.raw}",
        f"  images  {', '.join(f'{n:,} {state}' for state, n in sorted(states.items()))}",
        f"  labels  {counted(len(found.boxes), 'box', 'boxes')}"
        + "".join(f", {counted(n, f'{name} file')}" for name, n in formats.items()),
        f"  classes {', '.join(dataset.params.annotate.classes)}"
        + "".join(f"; {old!r} is read as {new!r}" for old, new in found.raw_labels.respelt.items()),
        f"  dates   {f'{days.min()} to {days.max()}' if len(days) else 'none'}",
        f"  split   {rule}",
    ]
    if isinstance(dataset.params, CodeParams):
        verdicts = Counter(found.labels["verdict"].fillna("with no verdict"))
        lines[1:4] = [
            f"  frames  {', '.join(f'{n:,} {verdict}' for verdict, n in sorted(verdicts.items()))}",
            f"  region  {dataset.params.tile.roi or 'the whole frame'}",
        ]
    try:
        refuse_ignored_files(dataset)
        leaks = find_leaks(images, found.labels, found.splits, split)
        dataset.stop_on_errors(found.findings + leaks)
        check_usable(images, found.labels, found.boxes, found.splits, split, task)
    except InputError as error:
        say(f"Added, but `dvc repro` will stop at this: {error}")
    return "\n".join(lines)
