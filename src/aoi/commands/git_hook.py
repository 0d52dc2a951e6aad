"""`aoi git-hook`: what the hooks and merge drivers of `aoi init` call. Git runs it, not people."""

import os
from pathlib import Path

import click

_FILE = click.Path(path_type=Path)


@click.group("git-hook", hidden=True)
def command() -> None:
    """Called by git, from the top of the repository."""
    # With these set, a git command in a subfolder would take that folder for the top.
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        os.environ.pop(name, None)


@command.command("merge")
@click.argument("base", type=_FILE)
@click.argument("ours", type=_FILE)
@click.argument("theirs", type=_FILE)
@click.argument("path", type=_FILE)
def merge(base: Path, ours: Path, theirs: Path, path: Path) -> None:
    """Merge three versions of the file PATH into OURS. Exit status 1 leaves it to git."""
    from aoi.pipeline.system import files
    from aoi.project.guards.merging import Sides, merge_file

    merged = merge_file(path, Sides(*map(files.read_for_editing, (base, ours, theirs))))
    if merged is None:
        raise SystemExit(1)
    files.write_edited(ours, merged)


@command.command("post-checkout")
@click.argument("old")
@click.argument("new")
@click.argument("is_branch", type=bool)
def post_checkout(old: str, new: str, is_branch: bool) -> None:
    """Check out the data after git has moved from OLD to NEW, unless a rebase is running."""
    from aoi.project import git

    rebase = git.place(Path(), "--git-path", "rebase-merge")
    if is_branch and old != new and not (rebase and rebase.exists()):
        _follow(old)


@command.command("post-merge")
@click.argument("is_squash")
def post_merge(is_squash: str) -> None:
    """Check out the data after a merge or a pull."""
    _follow("ORIG_HEAD")


@command.command("post-rewrite")
@click.argument("cause")
def post_rewrite(cause: str) -> None:
    """Check out the data after a rebase. An amended commit needs nothing."""
    if cause == "rebase":
        _follow("ORIG_HEAD")


def _follow(earlier: str) -> None:
    from aoi.pipeline.system.errors import InputError
    from aoi.project.dataset import say
    from aoi.project.guards import checkout

    for root in checkout.projects(Path()):
        try:
            checkout.follow(root, earlier)
        except InputError as error:  # git has done its part, so this must not fail its command
            say(f"The data did not follow: {error}")
