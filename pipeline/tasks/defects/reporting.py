"""The report on boards also counts whole scans, and those that miss part of their template."""

from pathlib import Path

from aoi.pipeline.report.reporting import Evaluation, ReportSections
from aoi.pipeline.tasks.defects.params import DefectParams


def report_sections(evaluation: Evaluation[DefectParams]) -> ReportSections:
    """Count the test scans that cannot pass because they do not cover their template."""
    uncovered = evaluation.alignments.query("uncovered > 0")["image"]
    metrics = {"scans_not_fully_covered": int(uncovered.isin(evaluation.results.test.images).sum())}
    return ReportSections(metrics, Path(__file__).with_name("report.html.j2"))
