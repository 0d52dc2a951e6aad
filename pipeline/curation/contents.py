"""A dataset's images with their labels and predictions, or a selection of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.schema import tables


@dataclass(frozen=True)
class Contents:
    """The tables that filters, counts and exports work on."""

    classes: Sequence[str]
    predicted_labels: Sequence[str]  # the classes, and the other labels that a prediction can have
    images: pd.DataFrame  # joined with `labels` and `splits`, and with a column `predicted`
    boxes: pd.DataFrame
    predictions: pd.DataFrame  # also those below the threshold
    threshold: float | None  # None if there are no up-to-date predictions
    all_cells: pd.Series | None = None  # in a selection, the unfiltered `images["columns"]`

    @cached_property
    def manifest(self) -> pd.DataFrame:
        """The manifests' own columns as text, with the index of `images`.

        A selection has every column of the whole dataset, even if it has no value there.
        """
        cells = pd.DataFrame([dict(pairs) for pairs in self.images["columns"]], self.images.index)
        others = () if self.all_cells is None else self.all_cells
        names = {*cells, *(name for pairs in others for name, _ in pairs)}
        return cells.reindex(columns=sorted(names)).astype("str")

    @cached_property
    def best_predictions(self) -> pd.DataFrame:
        """Each predicted box once, under its most likely class."""
        table = self.predictions
        corners, images = table[geometry.XYXY].to_numpy(), pd.factorize(table["image"])[0]
        return table[geometry.is_top_class(corners, table["score"].to_numpy(), images)]

    @property
    def calls(self) -> pd.DataFrame:
        """The `best_predictions` that reach the model's threshold."""
        return self.best_predictions[self.best_predictions["score"] >= (self.threshold or 0)]

    def only(self, images: pd.DataFrame) -> Self:
        """These contents restricted to the rows `images`, in their order."""

        def on_them(table: pd.DataFrame) -> pd.DataFrame:
            return table[tables.is_in(table["image"], images["image"])].reset_index(drop=True)

        return replace(
            self,
            images=images.reset_index(drop=True),
            boxes=on_them(self.boxes),
            predictions=on_them(self.predictions),
            all_cells=self.images["columns"] if self.all_cells is None else self.all_cells,
        )
