"""Writes metrics and a report for another tool's predictions, outside the stages' folders."""

from pathlib import Path

from aoi.pipeline.external.results import PredictionFile
from aoi.pipeline.report.page import write_report
from aoi.pipeline.report.reporting import Evaluation
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.project import git
from aoi.project.actions.comparing import read_file
from aoi.project.current import current
from aoi.project.dataset import Dataset
from aoi.stages.evaluate import count_left_out

_SOURCE = "source.txt"  # names the predictions; a folder that has it may be overwritten


def evaluate_file(
    dataset: Dataset, file: PredictionFile, out: Path | None
) -> tuple[JsonObject, Path]:
    """Score `file` against the current labels. Returns the metrics and the report's path."""
    source = f"{file.path.resolve().name} {_content_hash(file.path)}\n"
    folder = out or _default_folder(dataset, file.path, source)
    reserved = [(dataset.root / name).resolve() for name in ("data", "models")]
    if any(map(folder.resolve().is_relative_to, reserved)):
        raise InputError(
            f"--out {folder} is among the project's data or models; name another folder"
        )
    if folder.resolve().is_relative_to(dataset.reports.resolve()) or (
        folder.exists() and any(folder.iterdir()) and not (folder / _SOURCE).exists()
    ):
        raise InputError(f"{folder} holds other files; name a new or empty folder with --out")
    with current(dataset) as now:
        now.stop_on_errors()
        external = read_file(file, now.without_predictions, dataset.params, dataset.raw)
        tiles = external.results.in_test(now.tiled.tiles)
        evaluation = Evaluation(
            dataset=dataset.name,
            params=dataset.params,
            results=external.results,
            facts=external.facts,
            model=None,
            tiles=tiles,
            alignments=now.tiled.alignments,
            store=now.tile_store(tiles),
            raw=dataset.raw,
            commit=git.head(dataset.root),
            cores=dataset.cores,
        )
        findings = now.audit(external.results)
        left_out = count_left_out(dataset)
        files.write_text(folder / _SOURCE, source)
        return write_report(folder, evaluation, findings, left_out), folder / "report.html"


def _default_folder(dataset: Dataset, path: Path, source: str) -> Path:
    """evaluations/DATASET/STEM, plus a hash if that holds the report of other predictions."""
    folder = dataset.root / "evaluations" / dataset.name / path.resolve().stem
    if (folder / _SOURCE).exists() and files.read_text(folder / _SOURCE) != source:
        return folder.with_name(f"{folder.name}-{files.hash_values(source)[:6]}")
    return folder


def _content_hash(path: Path) -> str:
    if not path.is_dir():
        return files.hash_file(path)
    names = [name for name in files.walk(path) if name.lower().endswith((".txt", ".json", ".csv"))]
    return files.hash_values([(name, files.hash_file(path / name)) for name in names])
