"""`aoi merge`: finishes a merge of raw data at which git stopped."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from aoi.project.guards.merging import Side


@click.command("merge")
@click.option(
    "--keep",
    type=click.Choice(["ours", "theirs"]),
    help="Whose version holds of a file that both sides changed. In a rebase, yours is `theirs`.",
)
def command(keep: "Side | None") -> None:
    """Finish a git merge or rebase of raw data, with the files of both sides."""
    from aoi.pipeline.system import files
    from aoi.project import git
    from aoi.project.dataset import find_root, say
    from aoi.project.dvc_store import DvcStore
    from aoi.project.guards import checkout, merging

    found = {p: merging.unfinished_merge(p) for p in sorted(find_root().glob("data/raw/*.dvc"))}
    unfinished = {pointer: sides for pointer, sides in found.items() if sides}
    if not unfinished:
        say("There is no raw data to merge.")
        return
    merged = {p: merging.merge_pointer(p, sides, keep) for p, sides in unfinished.items()}
    for pointer, text in merged.items():
        files.write_edited(pointer, text)
        git.git(pointer.parent, "add", "--", pointer.name)
        click.echo(f"{pointer.with_suffix('')} is merged")
    say("Next: `git commit` or `git rebase --continue`, then `dvc repro` and `dvc push`.")
    # Only now, because DVC reads every pointer, and fails on one with conflict markers.
    for pointer in merged:
        checkout.follow_raw(DvcStore(pointer.parent), pointer)
