"""What `aoi add` writes so that each design has one split, now and after more photos arrive."""

from collections.abc import Collection

import pandas as pd

from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.splits.assignment import (
    SEEDS,
    SPLITS,
    Likeness,
    design_names,
    has_enough_designs,
    scored_or_all,
    split_by_hash,
)

_FAIR = 0.5  # of the share that a split is meant to have


def pin_designs(
    images: pd.DataFrame, likeness: Likeness, params: SplitParams, earlier: Collection[str]
) -> SplitParams:
    """`params` with a photo of each new design in `design_photos`.

    The photos in `earlier` were there before the others, and so they keep their splits.
    """
    pinned = params.design_photos
    for photos in images[images["image"].isin(earlier)], images:
        names = design_names(photos, likeness, pinned)
        known = images["hash"].map(likeness.designs)[images["image"].isin(pinned)]
        new = names[~photos["hash"].map(likeness.designs).isin(known)].dropna()
        pinned = [*pinned, *sorted(new.unique())]
    return params.model_copy(update={"design_photos": pinned})


def suit_designs(
    images: pd.DataFrame, labels: pd.DataFrame, likeness: Likeness, params: SplitParams
) -> SplitParams:
    """`params` with a seed that gives each split a fair share of the labelled photos.

    With too few designs for that, only copies are kept together.
    """
    units = design_names(images, likeness, params.design_photos).fillna(images["group"])
    sizes = units[scored_or_all(images, labels).index].value_counts(normalize=True)
    if not has_enough_designs(sizes):
        return params.model_copy(update={"keep_together": "copies"})
    meant = 1 - params.val_share - params.test_share, params.val_share, params.test_share

    def fairness(candidate: SplitParams) -> float:
        shares = sizes.groupby([split_by_hash(unit, candidate) for unit in sizes.index]).sum()
        return min(_FAIR, *(shares.get(split, 0) / share for split, share in zip(SPLITS, meant)))

    if fairness(params) == _FAIR:
        return params
    return max((params.model_copy(update={"seed": seed}) for seed in SEEDS), key=fairness)
