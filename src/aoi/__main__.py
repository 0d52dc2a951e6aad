"""`python -m aoi`."""

from aoi.commands.cli import main

main(prog_name="aoi")
