"""`aoi deploy`: copies a model to the folder that a station runs."""

from pathlib import Path

import click


@click.command("deploy")
@click.argument("source", metavar="MODEL_DIR", type=click.Path(path_type=Path))
@click.argument("live", metavar="LIVE_DIR", type=click.Path(file_okay=False, path_type=Path))
def command(source: Path, live: Path) -> None:
    """Copy a model to the folder that a line runs, and keep the one that was there.

    A line that runs LIVE_DIR takes the model up within a second, between two frames.
    """
    from aoi.pipeline.station.deployment import deploy

    click.echo(f"{live} now holds {deploy(source, live)}")
