"""Runs every check on a dataset's tables."""

from collections.abc import Iterable

import pandas as pd

from aoi.pipeline.audit import labels as label_checks
from aoi.pipeline.audit import pixels
from aoi.pipeline.evaluation.chance import beats_chance
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.schema.task import Task
from aoi.pipeline.splits.assignment import find_leaks
from aoi.pipeline.system.errors import SEVERITIES, Finding


def audit(
    *,
    task: Task,
    images: pd.DataFrame,
    labels: pd.DataFrame,
    boxes: pd.DataFrame,
    splits: pd.DataFrame,
    tiles: pd.DataFrame,
    alignments: pd.DataFrame,
    split_params: SplitParams,
    results: Results | None,
    earlier: Iterable[Finding],
) -> list[Finding]:
    """All findings, gravest first. `earlier` has the findings from reading the raw files."""
    findings = [
        *earlier,
        *find_leaks(images, labels, splits, split_params),
        *_check_scans(images, splits, tiles, alignments),
        *label_checks.check_boxes(boxes, labels),
        *label_checks.check_balance(boxes, images, splits),
    ]
    if results:
        findings += suspect_labels(results)
    return sorted(findings, key=lambda finding: (SEVERITIES.index(finding.severity), finding.check))


def _check_scans(
    images: pd.DataFrame, splits: pd.DataFrame, tiles: pd.DataFrame, alignments: pd.DataFrame
) -> list[Finding]:
    measures = alignments.drop(columns=["pair", "warp"])
    scans = images.merge(splits, on="image").merge(measures, on="image", how="left")
    return [
        *pixels.check_copies(scans),
        *pixels.check_alignment(scans.dropna(subset="template"), tiles),
        *pixels.check_outliers(scans),
    ]


def suspect_labels(results: Results) -> list[Finding]:
    """`likely_label_errors`, or no findings if the model is no better than chance."""
    return [] if beats_chance(results) is False else label_checks.likely_label_errors(results)
