"""The checks before a run, which keep it from losing data."""

from aoi.pipeline.catalog.listing import check_name
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import raise_errors
from aoi.project.dataset import Dataset, say
from aoi.project.guards import git_setup, merging, outputs, raw_guard
from aoi.project.guards.ignored_files import refuse_ignored_files


def verify(dataset: Dataset) -> None:
    """Raise InputError if a run would use data that is not versioned, or delete a user's file."""
    git_setup.renew_if_outdated(dataset.root)
    if dataset.raw.is_dir():  # DVC would fail at such a name, and not say which it is
        raise_errors(filter(None, map(check_name, files.walk(dataset.raw))), dataset.raw)
    raw_guard.verify(dataset)
    refuse_ignored_files(dataset)
    outputs.refuse_user_files(dataset)
    outputs.refuse_tracked(dataset)
    if merging.kept_one_side(dataset.pointer):
        say(
            f"Warning: the last merge kept only one side's version of {dataset.raw}. "
            "To bring in the other side's files, run: aoi merge"
        )
