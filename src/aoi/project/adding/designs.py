"""Pins each board design to a split in params.yaml, so that later photos cannot move it."""

from dataclasses import replace

import pandas as pd

from aoi.pipeline.duplicates.pinning import balance_designs, pin_designs
from aoi.pipeline.splits.assignment import has_no_group
from aoi.project import params_file
from aoi.project.current import Current
from aoi.project.dataset import Dataset, say


def pin_new_designs(now: Current, earlier: pd.Series, *, keep_seed: bool) -> Dataset:
    """Pin each new design, and the first time choose a seed. Returns the dataset as it then is.

    `earlier` names the files that the dataset held before.
    """
    dataset, before = now.dataset, now.dataset.params.split
    if before.keep_together != "designs" or not now.duplicates.designs:
        return dataset
    split = pin_designs(now.images, now.duplicates, before, set(earlier))
    # The seed may change only while no earlier image has its split from a hash of its group.
    grouped = now.images["image"][~has_no_group(now.images)]
    if not before.design_photos and not grouped.isin(earlier).any():
        split = balance_designs(now.images, now.labels, now.duplicates, split)
    changes = split.model_dump(include={"design_photos", "keep_together", "seed"})
    if split.keep_together != "designs":
        say(f"{dataset.name}: too few designs for three splits, so it is split photo by photo")
        del changes["design_photos"]
    if keep_seed:
        del changes["seed"]
    # Read again, since the user may have edited params.yaml during the search.
    known = params_file.read_datasets(dataset.root)[dataset.name]
    params = known.model_copy(update={"split": known.split.model_copy(update=changes)})
    if params != known:
        params_file.write_dataset(dataset.root, dataset.name, params)
    return replace(dataset, params=params)
