"""Switches off the usage reports and update checks of the libraries that aoi uses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# Each library reads its variable while it is imported.
OPT_OUTS = {
    "FIFTYONE_DO_NOT_TRACK": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DVC_NO_ANALYTICS": "1",
}


def opt_out() -> None:
    """Set the variables for this process and its children. This is for aoi's own processes."""
    for name, value in OPT_OUTS.items():
        os.environ.setdefault(name, value)


@contextmanager
def opted_out() -> Iterator[None]:
    """Set the variables around an import only, so that a user's process is left as it was."""
    added = OPT_OUTS.keys() - os.environ.keys()
    opt_out()
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
