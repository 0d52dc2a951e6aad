"""Finds the commit, the data, the parameters and the report of the model that a verdict names."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.project import git
from aoi.project.code.fingerprints import STAGES
from aoi.project.dataset import LOCAL
from aoi.project.dvc_store import DvcStore
from aoi.project.revisions import WORKSPACE, Revision

_NAME = re.compile(r"[a-z][a-z0-9_-]*@[0-9a-f]{12}")
_UP_TO_TRAINING = STAGES[: STAGES.index("train") + 1]


@dataclass(frozen=True)
class Trace:
    """Where a model came from. `aoi trace --json` prints these fields."""

    model: str
    commit: str | None  # None if only the workspace has the model
    date: str | None
    author: str | None
    subject: str | None
    data: dict[str, str]  # DVC's md5 of the raw folder and of the corrections, by path
    parameters: JsonObject  # as the stages up to training ran with them, by section
    metrics: JsonObject | None  # None if this revision did not evaluate the model
    report: str | None  # the path of a copy; None if DVC's cache lacks it
    stale: list[str]  # how the revision's own files differ from what the model was made with


def trace(root: Path, name: str, fetch: bool = False) -> Trace:
    """The first commit on any branch or experiment that has the model `name`, or the workspace.

    A commit whose data and parameters are those of the model goes before one that is stale.
    With `fetch`, what the local cache lacks is downloaded from the DVC remote.
    """
    if not _NAME.fullmatch(name := name.strip().lower()):
        raise InputError(f"{name!r} is no model's name, such as line-3@68ab3dd4e594")
    dataset, store, unknown = name.partition("@")[0], DvcStore(root), 0
    found: list[Revision] = []
    for candidates in _candidates(root, name, dataset):
        for revision in (Revision(root, store, each, fetch) for each in candidates):
            try:
                is_it = revision.model_name(dataset) == name
            except InputError:
                is_it, unknown = False, unknown + 1
            if is_it and not revision.staleness(dataset):
                return _describe(revision, name, dataset)
            found += [revision] if is_it else []
    if found:
        return _describe(found[0], name, dataset)
    advice = "`git fetch` brings other people's branches"
    if unknown:
        advice += f", and --fetch the models of {counted(unknown, 'commit')} that the cache lacks"
    raise InputError(f"no commit of this project has the model {name}; {advice}")


def _candidates(root: Path, name: str, dataset: str) -> Iterator[list[str]]:
    """Lists of revisions to look in, each with the oldest first, and the quickest list first."""

    def commits(*options: str) -> list[str]:
        log = "log", "--all", "--full-history", "--date-order", "--reverse", "--format=%H"
        return (git.ask(root, *log, *options) or "").split()

    yield (naming := commits(f"-S{name}", "--", f"reports/{dataset}/metrics.json"))
    # A model that was never evaluated, or that an earlier release made, is in no metrics.json.
    yield [commit for commit in commits("--", "dvc.lock") if commit not in naming]
    yield [WORKSPACE]


def _describe(revision: Revision, name: str, dataset: str) -> Trace:
    root = revision.root
    about = revision.commit and git.ask(root, "log", "-1", "--format=%aI%n%an%n%s", revision.commit)
    date, author, subject = about.split("\n")[:3] if about else (None, None, None)
    inputs = revision.inputs("ingest", dataset) | revision.inputs("annotate", dataset)
    sources = f"data/raw/{dataset}", f"data/corrections/{dataset}"
    parameters: JsonObject = {}
    for stage in _UP_TO_TRAINING:
        used = revision.used_params(stage, dataset)
        parameters |= {key: value for key, value in used.items() if "." not in key}
    is_evaluated = revision.has_evaluated_model(dataset)
    report = None
    if is_evaluated and (stored := revision.output(f"reports/{dataset}/report.html")):
        report = root / LOCAL / "traces" / f"{name}.html"
        with files.atomic(report) as scratch:
            shutil.copyfile(stored, scratch)
    return Trace(
        model=name,
        commit=revision.commit,
        date=date,
        author=author,
        subject=subject,
        data={path: inputs[path] for path in sources if path in inputs},
        parameters=parameters,
        metrics=revision.metrics(dataset) if is_evaluated else None,
        report=str(report) if report else None,
        stale=revision.staleness(dataset),
    )
