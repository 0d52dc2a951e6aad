"""Suggests the section `split` of params.yaml for a new dataset."""

import pandas as pd

from aoi.pipeline.catalog.split_names import HELD_OUT
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.splits.assignment import (
    SEEDS,
    SPLITS,
    date_cut_offs,
    scored_or_all,
    split_by_hash,
)

_FEW_GROUPS = 20  # with fewer, val is carved out of train image by image


def suggest_params(
    images: pd.DataFrame, labels: pd.DataFrame, method: str | None = None
) -> SplitParams:
    """The split settings for `aoi add`: the data's own split, else by date, else by hash.

    If `method` is given, the settings are for that method.
    """
    everything, images = images, scored_or_all(images, labels)
    if method == "given" or (has_own_split(images) and not method):
        return _as_given(images, set(everything["given_split"].dropna()))
    if method == "date" or (images["date"].notna().mean() > 0.5 and not method):
        val_from, test_from = date_cut_offs(images["date"].dropna().tolist())
        return SplitParams(method="date", val_from=val_from, test_from=test_from)
    groups = images["group"].unique()
    # With few groups, chance can leave a split empty: take the first seed that does not.
    for seed in SEEDS:
        params = SplitParams(seed=seed)
        if len({split_by_hash(group, params) for group in groups[:1000]}) == len(SPLITS):
            return params
    return SplitParams()


def has_own_split(images: pd.DataFrame) -> bool:
    """Whether the data sets some of its images aside for val or test, and not all of them."""
    is_held_out = images["given_split"].isin(HELD_OUT)
    return bool(is_held_out.any() and not is_held_out.all())


def _as_given(labelled: pd.DataFrame, named: set[str]) -> SplitParams:
    """Settings for the method `given` that derive the splits that are missing from `named`.

    No image that the data holds out is ever trained on.
    """
    scored = set(labelled["given_split"].dropna())
    val_is_test = "val" in scored and "test" not in scored
    return SplitParams(
        method="given",
        val_from_train="trainval" not in scored and (val_is_test or "val" not in named),
        val_is_test=val_is_test,
        rest_is_train=bool(named) and named <= set(HELD_OUT),
        carve_by="group" if labelled["group"].nunique() >= _FEW_GROUPS else "image",
    )
