"""Compares two sides of one dataset. Each is a revision, or another tool's predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from aoi.pipeline.evaluation.comparison import (
    MORE_ESCAPES,
    RunModel,
    class_renamer,
    compare,
    limits_on_escapes,
)
from aoi.pipeline.evaluation.comparison_text import Assessment
from aoi.pipeline.evaluation.data_changes import data_changes
from aoi.pipeline.evaluation.headline import cautions
from aoi.pipeline.evaluation.results import Results, is_simulated
from aoi.pipeline.evaluation.summary import broken_limits, summarise
from aoi.pipeline.external.results import ExternalResults, PredictionFile, read_results
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import ImageRow, JsonObject
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import progress
from aoi.project.dataset import Dataset, say
from aoi.project.dvc_store import DvcStore
from aoi.project.params_file import differences
from aoi.project.revisions import WORKSPACE, Revision

Side = Revision | PredictionFile


@dataclass(frozen=True)
class OldSide:
    """The baseline of a comparison, with its classes renamed to those of the new side."""

    results: Results
    run: RunModel | None = None  # runs the old model on images that it has no results for


def side_named(
    root: Path,
    store: DvcStore,
    name: str,
    names: Path | None,
    threshold: float | None,
    fetch: bool = False,
) -> Side:
    """The git revision `name`, or else the file. `names` and `threshold` apply to a file only."""
    try:
        return Revision(root, store, name, fetch)
    except InputError:
        if not Path(name).exists():
            raise InputError(f"{name!r} is no commit, branch, tag, experiment or file") from None
    return PredictionFile(Path(name), names, threshold)


def read_file(
    file: PredictionFile, tables: Results, params: DatasetParams, raw: Path
) -> ExternalResults:
    """Read another tool's predictions, and print how many test images they do not mention."""
    external = read_results(file, tables, params, raw)
    if external.unmentioned:
        images = counted(external.unmentioned, "test image")
        say(f"{file.path} says nothing of {images}: no call there.")
    return external


def baseline(old: Side, dataset: Dataset, tables: Results, images_at: Revision) -> OldSide:
    """The old side, for the images of `tables`. Their files are those of `images_at`."""
    if isinstance(old, PredictionFile):
        return OldSide(read_file(old, tables, dataset.params, dataset.raw).results)
    name = dataset.name
    if not old.has_results(name):
        raise InputError(f"{name} has no results at {old.name}")
    if (task := old.params(name).task) != dataset.params.task:
        raise InputError(f"its task changed from {task} to {dataset.params.task}")
    rename = class_renamer(old.params(name).annotate, dataset.params.annotate)
    results = old.results(name)
    results = replace(results, boxes=rename(results.boxes), predictions=rename(results.predictions))
    return OldSide(results, partial(_run_old_model, old, images_at, name, rename))


def assess(root: Path, name: str, old: Side, new: Side, store: DvcStore) -> Assessment:
    """Compare the two sides of the dataset `name`. An InputError is returned in `error`."""
    assessment = Assessment(name)
    try:
        if isinstance(new, Revision):
            _assess_revision(assessment, root, old, new)
        else:
            _assess_file(assessment, old, new, Revision(root, store, WORKSPACE))
    except InputError as error:
        assessment.error = str(error)
    return assessment


def _assess_revision(assessment: Assessment, root: Path, old: Side, new: Revision) -> None:
    name = assessment.dataset
    if new.has_results(name):
        assessment.stale["new"] = new.staleness(name)
        _note_metrics(assessment, new.metrics(name), new.params(name))
    elif name in new.entries:
        assessment.stale["new"] = ["it has not been evaluated"]
    revisions = [side for side in (old, new) if isinstance(side, Revision)]
    if lacking := [side.name for side in revisions if not side.has_results(name)]:
        assessment.changes = [f"not compared: there are no results at {' or '.join(lacking)}"]
        return
    dataset, after = Dataset(root, name, new.params(name)), new.results(name)
    before = baseline(old, dataset, after, new)
    if isinstance(old, Revision):
        changed = differences(old.entries[name], new.entries[name])
        assessment.changes = [f"parameter {each}" for each in changed]
        if edited := [s for s, code in new.code(name).items() if code != old.code(name)[s]]:
            assessment.changes.append(f"the code of {', '.join(edited)} changed")
        assessment.changes += data_changes(before.results, after)
    _compare(assessment, old, before, after, dataset.params)


def _assess_file(
    assessment: Assessment, old: Side, new: PredictionFile, workspace: Revision
) -> None:
    from aoi.project.current import current

    dataset = Dataset.named(assessment.dataset)
    with current(dataset) as now:
        now.stop_on_errors()
        tables = now.without_predictions
    after = read_file(new, tables, dataset.params, dataset.raw)
    _note_metrics(assessment, summarise(after.results, after.facts), dataset.params)
    assessment.simulated = is_simulated(tables.images)
    _compare(
        assessment, old, baseline(old, dataset, tables, workspace), after.results, dataset.params
    )


def _note_metrics(assessment: Assessment, metrics: JsonObject, params: DatasetParams) -> None:
    assessment.simulated = metrics["data"] == "simulated"
    assessment.broken_limits = broken_limits(metrics, params.limits)
    assessment.cautions = cautions(metrics)


def _compare(
    assessment: Assessment, old: Side, before: OldSide, after: Results, params: DatasetParams
) -> None:
    if isinstance(old, Revision):
        assessment.stale["old"] = old.staleness(assessment.dataset)
    assessment.comparison = comparison = compare(before.results, after, before.run)
    if comparison.verdict == MORE_ESCAPES and not assessment.broken_limits:
        assessment.allowed_by = limits_on_escapes(comparison, params.limits, after.task)


def _run_old_model(
    old: Revision,
    images_at: Revision,
    dataset: str,
    rename: Callable[[pd.DataFrame], pd.DataFrame],
    images: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    from aoi.pipeline.inference.inspector import inspect_all, load_inspector
    from aoi.pipeline.inference.prediction import as_tables

    pairs = images_at.raw_files(dataset, images)
    with old.model(dataset) as folder:
        say(f"{dataset}: running the model of {old.name} on {counted(len(images), 'new image')}")
        inspector = load_inspector(folder)
    rows = tables.records(images, ImageRow)
    requests = [inspector.request_for(row, *pair) for row, pair in zip(rows, pairs)]
    answers = list(progress(inspect_all(inspector.inspect, requests), "inspect", len(requests)))
    predictions, inspections = as_tables(images["image"], answers)
    return rename(predictions), inspections
