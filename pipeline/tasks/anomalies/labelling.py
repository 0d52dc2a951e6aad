"""A photo's label is its verdict, which a folder, a manifest, a box or a mask can give.

A defective photo gets one box, so that the shared code can score, compare and show it: around all
that is marked on it, or else over the whole photo.
"""

from collections.abc import Sequence

import pandas as pd

from aoi.pipeline.annotations.labelling import ImageLabels, Labelling
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.geometry.boxes import VERDICT_BOX, Box
from aoi.pipeline.schema.params import DEFECTIVE, AnnotateParams, SplitParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.tasks.anomalies.masks import add_masks
from aoi.pipeline.tasks.anomalies.params import FEWEST_PHOTOS


class PhotoLabelling(Labelling):
    """Training needs good photos and nothing else."""

    def read(
        self,
        listing: Listing,
        images: Sequence[ImageRow],
        params: AnnotateParams,
        *,
        open_classes: bool = False,
    ) -> RawLabels:
        labels = super().read(listing, images, params, open_classes=True)
        add_masks(labels, listing, images)
        return labels

    def settle(
        self, image: ImageRow, boxes: dict[str, Box] | None, verdict: str | None
    ) -> ImageLabels:
        if verdict == "good":  # a correction overrules the boxes; else they are reported
            return super().settle(
                image, boxes if verdict == image["given_verdict"] else {}, verdict
            )
        if boxes:
            _, x1, y1, x2, y2 = zip(*boxes.values())
            boxes = {VERDICT_BOX: Box(DEFECTIVE, min(x1), min(y1), max(x2), max(y2))}
        elif verdict == "defective":
            boxes = {VERDICT_BOX: Box(DEFECTIVE, 0, 0, image["width"], image["height"])}
        return super().settle(image, boxes, verdict)

    def check_usable(self, images: pd.DataFrame, boxes: pd.DataFrame, params: SplitParams) -> None:
        good = images.loc[images["split"] == "train", "hash"].nunique()
        if good < FEWEST_PHOTOS:
            raise InputError(
                f"train has {counted(good, 'good photo')}; it needs {FEWEST_PHOTOS}, and about 20 "
                "are better. Put them in a folder named good, or say so in manifest.csv"
            )

    def explain_false_call(self, call: Box, missed: Box | None) -> str:
        return f"is marked good, but the model sees {call.describe()}"

    def explain_miss(self, label: Box) -> str:
        return "is marked defective, but the model passes it"
