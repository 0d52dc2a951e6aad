"""`aoi station`."""

from pathlib import Path

import click


@click.command("station")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--check", is_flag=True, help="Check the settings and load the models, then end.")
def command(file: Path, check: bool) -> None:
    """Run a station with the cameras and recipes of a settings file, until Ctrl-C.

    It prints a line of JSON for each frame from a watched folder.
    """
    from aoi.commands.line_setup import check_station, run_station
    from aoi.commands.station_file import read_station_file

    settings = read_station_file(file)
    if check:
        click.echo(check_station(settings))
    else:
        run_station(settings)
