"""`aoi evaluate`: scores another tool's predictions."""

import json
from pathlib import Path

import click

names_option = click.option(
    "--names",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The COCO annotations or YOLO class list that the predictions' numbers refer to.",
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="For the predictions, in place of one chosen on val.",
)


@click.command("evaluate")
@click.argument("name")
@click.option(
    "--predictions",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    help="COCO results, a CSV file, or a folder of YOLO text with scores.",
)
@names_option
@threshold_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write the report. By default a folder under evaluations/NAME.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the metrics as JSON.")
def command(
    name: str,
    predictions: Path,
    names: Path | None,
    threshold: float | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Score another tool's predictions on the dataset NAME, with the same metrics and report."""
    from aoi.pipeline.evaluation.headline import headline
    from aoi.pipeline.external.results import PredictionFile
    from aoi.project.actions.evaluating import evaluate_file
    from aoi.project.dataset import Dataset

    file = PredictionFile(predictions, names, threshold)
    metrics, report = evaluate_file(Dataset.named(name), file, out)
    click.echo(json.dumps(metrics) if as_json else headline(name, metrics, report))
