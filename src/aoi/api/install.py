"""A clear message when something is asked of the line PC's small install that it does not have."""

from collections.abc import Iterator
from contextlib import contextmanager

from aoi.pipeline.system.errors import InputError


@contextmanager
def needing_full_install(what: str) -> Iterator[None]:
    """Turn a missing library into an InputError that says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "aoi").partition(".")[0]
        if library == "aoi":
            raise
        raise InputError(
            f"{what} needs {library}, which is not installed. aoi-line only inspects images; "
            "install aoi-pipeline in an environment of its own for the rest"
        ) from None
