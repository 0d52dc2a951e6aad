"""`aoi collect`: adds the frames that a station stored to a dataset."""

import click


@click.command("collect")
@click.argument("name", required=False)
@click.option(
    "--from",
    "store",
    metavar="STORE",
    required=True,
    help="The line's store, a copy of it, or the station's address, such as http://line-3:5152.",
)
@click.option("--recipe", help="Take the frames of this recipe, if the store has several.")
@click.option("--camera", help="Take the frames of this camera, if the store has several.")
@click.option(
    "--most",
    metavar="N",
    type=click.IntRange(1),
    help="Take at most so many of each kind: marked frames first, and the rest spread over time.",
)
def command(name: str | None, store: str, most: int | None, **wanted: str | None) -> None:
    """Bring the frames that a line kept into a dataset, to be labelled in the review."""
    from aoi.project.actions.collecting import collect
    from aoi.project.dataset import Dataset

    click.echo(collect(Dataset.named(name), store, most, wanted))
