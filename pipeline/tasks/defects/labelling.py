"""A line with no labelled defect can still train, on defects painted into its templates."""

import pandas as pd

from aoi.pipeline.annotations.labelling import Labelling
from aoi.pipeline.samples.sample import TEMPLATE_STATE
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.schema.rows import SplitRow, TileRow, TrainsetRow
from aoi.pipeline.tiles.windows import Window


class _SplitTile(TileRow, SplitRow):
    pass


class ScanLabelling(Labelling):
    """Boxes mark defects. Where train has none, the templates stand in for scans."""

    def check_usable(self, images: pd.DataFrame, boxes: pd.DataFrame, params: SplitParams) -> None:
        if images.loc[images["split"] != "test", "image"].isin(boxes["image"]).any():
            super().check_usable(images, boxes, params)

    def stand_ins(self, tiles: pd.DataFrame, images: pd.DataFrame) -> list[TrainsetRow]:
        usable = images[images["split"].isin(["train", "val"])]
        splits = (images if usable.empty else usable)[["image", "split", "seen_group"]]
        distinct = tiles.merge(splits, on="image").drop_duplicates("template")
        rows = tables.records(distinct, _SplitTile)
        if {tile["split"] for tile in rows} == {"train", "val"}:
            return [_stand_in(tile, str(tile["split"])) for tile in rows]
        # One design serves every split. Val's synthetic defects still differ from train's.
        return [_stand_in(tile, split) for split in ("train", "val") for tile in rows]


def _stand_in(tile: TileRow, split: str) -> TrainsetRow:
    """A clean sample whose scan is its template."""
    window = Window.of_stored(tile)
    return {
        "image": tile["image"],
        "hash": None,
        "split": split,
        "state": TEMPLATE_STATE,
        **window.rectangle,
        "on_grid": True,
        "parts": [{**part, "scan": str(part["template"])} for part in window.parts],
        "boxes": [],
    }
