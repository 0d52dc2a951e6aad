"""A frame's label is its verdict.

A defective frame gets one box over the whole frame, so that the shared code for boxes can score,
compare and show it.
"""

from collections.abc import Sequence

import pandas as pd

from aoi.pipeline.annotations.labelling import ImageLabels, Labelling
from aoi.pipeline.annotations.reading import RawLabels, read_tags
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.geometry.boxes import VERDICT_BOX, Box
from aoi.pipeline.schema.params import DEFECTIVE, AnnotateParams, SplitParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.splits.assignment import require_every_split
from aoi.pipeline.system.errors import Finding, InputError


class FrameLabelling(Labelling):
    """Verdicts come from manifests, folders, tags and corrections. Boxes are not read."""

    def read(
        self,
        listing: Listing,
        images: Sequence[ImageRow],
        params: AnnotateParams,
        *,
        open_classes: bool = False,
    ) -> RawLabels:
        tagged = read_tags(listing, images, params)
        cause = "is not used: verdicts come from manifest.csv, tags, or folders good and defective"
        unused = sorted(set(listing.others) - set(tagged.sources.values()))
        tagged.findings += [Finding("note", "unused-file", path, cause) for path in unused]
        return tagged

    def settle(
        self, image: ImageRow, boxes: dict[str, Box] | None, verdict: str | None
    ) -> ImageLabels:
        whole = Box(DEFECTIVE, 0.0, 0.0, float(image["width"]), float(image["height"]))
        own = {VERDICT_BOX: whole} if verdict == "defective" else None
        return super().settle(image, own, verdict)

    def check_usable(self, images: pd.DataFrame, boxes: pd.DataFrame, params: SplitParams) -> None:
        how = "give verdicts in manifest.csv, or sort the frames into folders good and defective"
        require_every_split(images, params, f"no frame is labelled: {how}")
        if images.loc[images["split"] == "train", "image"].isin(boxes["image"]).all():
            raise InputError("train has no good frame; move the split, or give some that verdict")

    def explain_false_call(self, call: Box, missed: Box | None) -> str:
        return "is marked good, but the model fails it"

    def explain_miss(self, label: Box) -> str:
        return "is marked defective, but the model passes it"
