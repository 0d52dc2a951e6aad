"""`aoi fetch`: adds a public dataset."""

import tempfile
from pathlib import Path

import click

from aoi.commands.add import settings_option


@click.command("fetch")
@click.argument("name", type=click.Choice(["deeppcb"]))
@click.option("--from", "source", metavar="URL_OR_PATH", help="A git mirror, or a copy on disk.")
@settings_option
def command(name: str, source: str | None, settings: tuple[str, ...]) -> None:
    """Get a public dataset at a pinned commit, verify it, and add it."""
    from aoi.project.actions import deeppcb
    from aoi.project.adding.add import add_folder
    from aoi.project.dataset import find_root, say

    root = find_root()
    say(deeppcb.TERMS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = deeppcb.obtain(source or deeppcb.URL, Path(scratch))
        click.echo(add_folder(root, name, folder, "defects", settings))
