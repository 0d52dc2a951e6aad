"""`aoi remove`: takes a dataset out of the project."""

import click


@click.command("remove")
@click.argument("name")
def command(name: str) -> None:
    """Remove the dataset NAME, with its model and report. Its files are moved aside."""
    from aoi.project.actions.removal import remove_dataset
    from aoi.project.dataset import Dataset, say

    aside = remove_dataset(Dataset.named(name))
    click.echo(f"{name}: removed; its files are in {aside}")
    say("Commit with `git add -A`. Delete that folder once you no longer need it.")
