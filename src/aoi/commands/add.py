"""`aoi add`: brings a folder into a dataset."""

from pathlib import Path

import click

from aoi.pipeline.task import TASK_NAMES

settings_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="A parameter, such as train.seed=1.",
)


@click.command("add")
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--task", type=click.Choice(TASK_NAMES), help="Needed for a new dataset.")
@click.option(
    "--into", default="", metavar="FOLDER", help="Put the files in this folder of the dataset."
)
@settings_option
def command(name: str, path: Path, task: str | None, into: str, settings: tuple[str, ...]) -> None:
    """Copy the folder PATH into the dataset NAME, new or existing."""
    from aoi.project.dataset import find_root
    from aoi.project.intake import add_folder

    click.echo(add_folder(find_root(), name, path, task, settings, into))
