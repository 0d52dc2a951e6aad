"""Chooses the split settings with which `aoi add` keeps each design in one split for good."""

from collections.abc import Collection

import pandas as pd

from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.splits.assignment import (
    SEEDS,
    SPLITS,
    Duplicates,
    design_names,
    has_enough_designs,
    scored_or_all,
    split_by_hash,
)

_ENOUGH = 0.5  # the fraction of its target share that each split must get


def pin_designs(
    images: pd.DataFrame, duplicates: Duplicates, params: SplitParams, earlier: Collection[str]
) -> SplitParams:
    """Return `params` with one photo of each new design added to `design_photos`.

    That photo's name decides the design's split. Designs are first named among the `earlier`
    photos, so that those keep their splits.
    """
    pinned = params.design_photos
    for photos in images[images["image"].isin(earlier)], images:
        names = design_names(photos, duplicates, pinned)
        known = images["hash"].map(duplicates.designs)[images["image"].isin(pinned)]
        new = names[~photos["hash"].map(duplicates.designs).isin(known)].dropna()
        pinned = [*pinned, *sorted(new.unique())]
    return params.model_copy(update={"design_photos": pinned})


def balance_designs(
    images: pd.DataFrame, labels: pd.DataFrame, duplicates: Duplicates, params: SplitParams
) -> SplitParams:
    """Return `params` with a seed that spreads the labelled photos well over the splits.

    Each split must get at least half of its target share. If no seed does that, the closest is
    taken. With too few designs for three splits, it sets `keep_together` to `copies` instead.
    """
    units = design_names(images, duplicates, params.design_photos).fillna(images["group"])
    sizes = units[scored_or_all(images, labels).index].value_counts(normalize=True)
    if not has_enough_designs(sizes):
        return params.model_copy(update={"keep_together": "copies"})
    goals = 1 - params.val_share - params.test_share, params.val_share, params.test_share

    def balance(candidate: SplitParams) -> float:
        shares = sizes.groupby([split_by_hash(unit, candidate) for unit in sizes.index]).sum()
        return min(_ENOUGH, *(shares.get(split, 0) / share for split, share in zip(SPLITS, goals)))

    if balance(params) == _ENOUGH:
        return params
    return max((params.model_copy(update={"seed": seed}) for seed in SEEDS), key=balance)
