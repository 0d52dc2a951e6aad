"""What `aoi add` works out from a new folder, and what it prints."""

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
    """The default: nothing to suggest beyond the classes and the split."""

    # Where a new dataset's images go if they are in one folder and nothing gives them a label.
    unlabelled_into: str | None = None

    def suggest(self, contents: RawFolder, params: Params, chosen: Collection[str]) -> Params:
        """`params` adjusted to the data. The keys `chosen`, such as tile.size, are the user's."""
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
        """Write a PNG `picture` of what the images `added` show, and return lines on that."""
        return {}


def tally(values: pd.Series) -> str:
    """How often each value occurs, as in "3 clean, 12 labelled"."""
    return ", ".join(f"{count:,} {value}" for value, count in sorted(Counter(values).items()))
