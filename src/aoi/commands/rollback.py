"""`aoi rollback`: undoes the last `aoi deploy`."""

from pathlib import Path

import click


@click.command("rollback")
@click.argument("live", metavar="LIVE_DIR", type=click.Path(file_okay=False, path_type=Path))
def command(live: Path) -> None:
    """Put back the model that the last `aoi deploy` replaced. Repeat it to go further back."""
    from aoi.pipeline.station.deployment import roll_back

    click.echo(f"{live} now holds {roll_back(live)}")
