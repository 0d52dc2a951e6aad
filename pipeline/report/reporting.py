"""A task's own metrics, and its own sections of the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd

from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.evaluation.summary import ModelFacts
from aoi.pipeline.report.mistakes import Gallery
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.tiles.shards import TileStore

Params = TypeVar("Params", bound=DatasetParams, covariant=True)


@dataclass(frozen=True)
class Evaluation(Generic[Params]):
    """All that a report is made from."""

    dataset: str
    params: Params
    results: Results
    facts: ModelFacts
    model: Path | None  # the model folder; None for another tool's predictions
    tiles: pd.DataFrame
    alignments: pd.DataFrame
    store: TileStore
    raw: Path
    commit: str | None  # the git commit that was checked out
    cores: int


@dataclass(frozen=True)
class ReportSections:
    """A task's additions to the report. The Jinja `template` extends "base"; `own` is `values`."""

    metrics: JsonObject = field(default_factory=dict)  # further keys of metrics.json
    template: Path | None = None
    values: JsonObject = field(default_factory=dict)
    galleries: Sequence[Gallery] = ()
