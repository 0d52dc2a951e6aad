"""`aoi add`: brings a folder, a zip or a file into a dataset."""

from pathlib import Path

import click

from aoi.pipeline.schema.task import TASK_NAMES

settings_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="A parameter, such as train.seed=1.",
)


@click.command("add")
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--task", type=click.Choice(TASK_NAMES), help="Needed for a new dataset.")
@click.option(
    "--into", default="", metavar="FOLDER", help="Put the files in this folder of the dataset."
)
@click.option("--force", is_flag=True, help="Add the files even if some of them have errors.")
@settings_option
def command(
    name: str, path: Path, task: str | None, into: str, force: bool, settings: tuple[str, ...]
) -> None:
    """Copy PATH, a folder, a zip or one file, into the dataset NAME, new or existing.

    If the new files have errors, nothing is copied, and the exit status is 2. It is 1 if they were
    added, but errors would stop `dvc repro`. Having too little data so far is no error.
    """
    from aoi.project.adding.add import add_data
    from aoi.project.dataset import find_root

    added = add_data(find_root(), name, path, task, settings, into, force=force)
    click.echo(added.summary)
    if added.has_errors:
        raise SystemExit(1)
