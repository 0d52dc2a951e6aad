"""`aoi leave-out`: leaves whole days out of a dataset."""

import click


@click.command("leave-out")
@click.argument("name")
@click.argument("days", metavar="DAY...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Take these days back in.")
def command(name: str, days: tuple[str, ...], undo: bool) -> None:
    """Leave each DAY, such as 2026-03-04, out of dataset NAME. Its files and corrections stay."""
    from aoi.pipeline.system.errors import counted
    from aoi.project.actions.editing import leave_out_days
    from aoi.project.dataset import Dataset, say

    edited = leave_out_days(Dataset.named(name), days, undo=undo)
    click.echo(f"{name}: {counted(edited.images, 'image')} {'taken back' if undo else 'left out'}")
    if edited.problem:
        say(f"`dvc repro` will stop at this: {edited.problem}")
    else:
        say("Run `dvc repro`, and commit.")
