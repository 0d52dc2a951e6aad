"""`aoi export`: a dataset in another tool's format."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aoi.commands.stats import selection_options

if TYPE_CHECKING:
    from aoi.pipeline.curation.picking import Method


@click.command("export")
@click.argument("name")
@click.option(
    "--format",
    "format_name",
    required=True,
    metavar="F",
    help="Such as coco, voc, yolo, cvat or label-studio.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder.",
)
@click.option(
    "--predictions",
    is_flag=True,
    help="Write the predictions, with scores, in place of the labels.",
)
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    help="Leave out weaker predictions. For pre-labels it is the model's threshold by default.",
)
@click.option("--tiles", is_flag=True, help="Write registered tiles in place of whole images.")
@click.option(
    "--split",
    "splits",
    multiple=True,
    type=click.Choice(["train", "val", "test"]),
    help="Only these.",
)
@click.option(
    "--placement",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="For cvat and label-studio: take the pre-labels from this pick-and-place file.",
)
@click.option(
    "--points", metavar='"R1=X,Y C7=X,Y U2=X,Y"', help="Three of its parts in the photos."
)
@selection_options
def command(
    name: str,
    format_name: str,
    out: Path,
    predictions: bool,
    min_score: float | None,
    tiles: bool,
    splits: tuple[str, ...],
    placement: Path | None,
    points: str | None,
    where: str | None,
    top: int | None,
    pick: "Method",
) -> None:
    """Write the labels or predictions of the dataset NAME for other tools.

    For cvat and label-studio, an unlabelled image gets the model's boxes as pre-labels.
    `aoi import` takes the result back.
    """
    from aoi.pipeline.system.errors import counted
    from aoi.project.actions.exporting import ExportOptions, export_dataset
    from aoi.project.actions.selecting import Selection
    from aoi.project.dataset import Dataset, say

    selection = Selection(where, top, pick)
    options = ExportOptions(predictions, min_score, tiles, splits, placement, points)
    # So that `kill` cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    done = export_dataset(Dataset.named(name), out, format_name, selection, options)
    held = f"{counted(done.boxes, 'box', 'boxes')} on "
    held += counted(done.images, "tile" if tiles else "image")
    if done.unchecked:
        held += f"; {done.unchecked:,} to check"
    if done.unlabelled:
        held += f"; {done.unlabelled:,} unlabelled"
    click.echo(f"{out}: {held}")
    if done.unpredicted:
        say(f"No pre-labels on {counted(done.unpredicted, 'image')}: run `dvc repro` first.")
    if done.record:
        say(f"Commit {done.record}. Then `aoi import {name} FILE` takes the tool's export back.")
