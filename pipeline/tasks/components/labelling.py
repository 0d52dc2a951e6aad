"""Boxes mark parts, and the photo has no verdict. On a photo with a good board they mark faults."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from aoi.pipeline.annotations.labelling import ImageLabels, Labelling
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.placement_files import PLACEMENT_ENDS
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.params import AnnotateParams, SplitParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.splits.assignment import require_every_class, require_every_split
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.components.params import FAULTS


class PartLabelling(Labelling):
    """With no good board, a manifest's verdict is passed over: a sound board still has parts."""

    def read(
        self,
        listing: Listing,
        images: Sequence[ImageRow],
        params: AnnotateParams,
        *,
        open_classes: bool = False,
    ) -> RawLabels:
        others = [path for path in listing.others if not path.endswith(PLACEMENT_ENDS)]
        listing = replace(listing, others=others)
        return super().read(listing, images, params, open_classes=open_classes)

    def settle(
        self, image: ImageRow, boxes: dict[str, Box] | None, verdict: str | None
    ) -> ImageLabels:
        if image["template"]:
            return super().settle(image, boxes, verdict)
        corrected = None if verdict == image["given_verdict"] else verdict
        return replace(super().settle(image, boxes, corrected), verdict=None)

    def learnt_from(self, images: pd.DataFrame) -> pd.DataFrame:
        return images[images["template"].isna()]

    def check_usable(self, images: pd.DataFrame, boxes: pd.DataFrame, params: SplitParams) -> None:
        learnt = self.learnt_from(images)
        faults = boxes[boxes["image"].isin(images["image"].drop(learnt.index))]
        if len(strays := faults[~faults["label"].isin(FAULTS)]):
            image, label = strays.iloc[0][["image", "label"]]
            raise InputError(
                f"{image} has a template, so its boxes mark faults ({', '.join(FAULTS)}), but one "
                f"is {label!r}; rename that with annotate.aliases, or leave the template out"
            )
        tested = images[images["split"] == "test"]
        advice = "no photo has its parts labelled: add label files"
        require_every_split(pd.concat([learnt, tested]) if len(learnt) else learnt, params, advice)
        require_every_class(learnt, boxes)
