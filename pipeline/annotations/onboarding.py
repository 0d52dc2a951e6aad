"""The parameters that `aoi add` suggests for a new folder, and the summary that it prints."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd

from aoi.pipeline.annotations.raw_folder import RawFolder
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.system.errors import counted

Params = TypeVar("Params", bound=DatasetParams)


class Onboarding(Generic[Params]):
    """A task's hooks into `aoi add`. By default it suggests only the classes and the split."""

    # The subfolder into which `aoi add` puts a new dataset that is one folder of unlabelled images.
    unlabelled_into: str | None = None

    def suggest(self, contents: RawFolder, params: Params, chosen: Collection[str]) -> Params:
        """`params` adjusted to the data, except the user's `chosen` keys, such as tile.size."""
        return params

    def describe(self, contents: RawFolder, params: Params) -> dict[str, str]:
        """The lines of the summary that are about labels, by their heading."""
        raw = contents.raw_labels
        label_files = (counted(count, f"{name} file") for name, count in raw.formats.items())
        respelt = (f"{old!r} is read as {new!r}" for old, new in raw.respelt.items())
        return {
            "images": tally(contents.annotations.labels["state"]),
            "labels": ", ".join(
                [counted(len(contents.annotations.boxes), "box", "boxes"), *label_files]
            ),
            "classes": "; ".join([", ".join(params.annotate.classes), *respelt]),
        }

    def illustrate(
        self, contents: RawFolder, params: Params, added: Sequence[str], picture: Path
    ) -> dict[str, str]:
        """Write a PNG `picture` of the images `added`, and return summary lines by their heading.

        By default it writes nothing.
        """
        return {}


def tally(values: pd.Series) -> str:
    """How often each value occurs, as in "3 clean, 12 labelled"."""
    return ", ".join(f"{count:,} {value}" for value, count in sorted(Counter(values).items()))
