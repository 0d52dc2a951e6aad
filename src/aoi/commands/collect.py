"""`aoi collect`: adds the frames that a station stored to a dataset."""

from pathlib import Path

import click


@click.command("collect")
@click.argument("name", required=False)
@click.option(
    "--from",
    "store",
    metavar="STORE",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The line's store, or a copy of it.",
)
@click.option(
    "--most",
    metavar="N",
    type=click.IntRange(1),
    help="Take at most so many of each kind: marked frames first, and the rest spread over time.",
)
def command(name: str | None, store: Path, most: int | None) -> None:
    """Bring the frames that a line kept into a dataset, to be labelled in the review."""
    from aoi.project.actions.collecting import collect
    from aoi.project.dataset import Dataset

    click.echo(collect(Dataset.named(name), store, most))
