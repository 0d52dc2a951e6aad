"""A task's rules for reading an image's labels, and for which labels training needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from aoi.pipeline.annotations.reading import RawLabels, read_labels
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.params import AnnotateParams, SplitParams
from aoi.pipeline.schema.rows import ImageRow, TrainsetRow
from aoi.pipeline.splits.assignment import require_every_class, require_every_split


@dataclass(frozen=True)
class ImageLabels:
    """One image's final state, verdict and boxes, for the tables `labels` and `boxes`."""

    state: str  # labelled, clean or unlabelled
    verdict: str | None
    boxes: dict[str, Box]  # by id


class Labelling:
    """A task's label rules. By default boxes mark defects, and an image with none is good."""

    def read(
        self,
        listing: Listing,
        images: Sequence[ImageRow],
        params: AnnotateParams,
        *,
        open_classes: bool = False,
    ) -> RawLabels:
        """Read the label files. With `open_classes`, any class name is accepted."""
        return read_labels(listing, images, params, open_classes=open_classes)

    def settle(
        self, image: ImageRow, boxes: dict[str, Box] | None, verdict: str | None
    ) -> ImageLabels:
        """Combine an image's corrected boxes (None if it has no label file) and verdict."""
        if boxes:
            return ImageLabels("labelled", "defective", boxes)
        # A defective image with no box must not pass for a clean one.
        if verdict == "defective" or (boxes is None and verdict is None):
            return ImageLabels("unlabelled", verdict, {})
        return ImageLabels("clean", "good", {})

    def learnt_from(self, images: pd.DataFrame) -> pd.DataFrame:
        """The rows of `images` whose labels a model may learn, if their split allows it."""
        return images

    def check_usable(self, images: pd.DataFrame, boxes: pd.DataFrame, params: SplitParams) -> None:
        """Raise InputError if no model can be trained and scored.

        `images` holds the labelled and clean images, joined with `splits`.
        """
        require_every_split(images, params, "no image is labelled: add label files")
        require_every_class(images, boxes)

    def stand_ins(self, tiles: pd.DataFrame, images: pd.DataFrame) -> list[TrainsetRow]:
        """Extra `trainset` rows, such as template tiles, to paint defects on if train has no box.

        `images` has each image's split. By default there are none.
        """
        return []

    def explain_false_call(self, call: Box, missed: Box | None) -> str:
        """The audit's message for a false call. `missed` is a missed label that it overlaps."""
        if missed:
            return f"labelled {missed.describe()}, but the model sees {call.describe()}"
        return f"no label where the model sees {call.describe()}"

    def explain_miss(self, label: Box) -> str:
        """The audit's message for a label where the model predicts nothing."""
        return f"the model sees nothing of {label.describe()}"
