"""Assigns each image to train, val or test, by a rule that looks at that image alone.

So new data moves no existing image, except to prevent a leak: copies, and the photos of one design,
can be kept in one split.
"""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pandas as pd

from aoi.pipeline.catalog.sampling_columns import was_chosen_by_a_model
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.schema.rows import SplitRow
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError, Severity, counted

SPLITS = ("train", "val", "test")
SCORED_STATES = ("labelled", "clean")
SEEDS = range(200)  # the values of split.seed that `aoi add` tries
_DEFECTIVE_IN_TEST = 0.5  # the share of defective images in test, if train takes only good ones
# The shares of the photos that must lie outside the largest design, and outside the two largest.
_BEYOND_LARGEST, _BEYOND_TWO_LARGEST = 0.15, 0.04


class SplitBasis(TypedDict):
    """The columns of `images` that `split_of` reads."""

    date: datetime.date | None
    group: str
    hash: str
    given_split: str | None


@dataclass(frozen=True)
class Duplicates:
    """The clusters of duplicate images. Each mapping goes from an image's hash to its cluster.

    `copies` has only the images with a copy. `designs` has every photo whose design was looked for.
    """

    copies: Mapping[str, str] = field(default_factory=dict)
    designs: Mapping[str, str] = field(default_factory=dict)


def assign_splits(
    images: pd.DataFrame,
    labels: pd.DataFrame,
    params: SplitParams,
    duplicates: Duplicates | None = None,
) -> pd.DataFrame:
    """Build the `splits` table. `split` is null for an image that cannot be placed."""
    duplicates = duplicates or Duplicates()
    split = by_method = _by_method(images, params)
    if params.trains_on_good_only:
        split = by_method = _train_on_good_only(split, images, labels, params)

    design = design_names(images, duplicates, params.design_photos)
    units = design.fillna(images["group"])[scored_or_all(images, labels).index]
    if params.keep_together == "designs":
        split = _look_up(design, images, by_method).fillna(by_method)
    elif not has_enough_designs(units.value_counts(normalize=True)):
        design = design.where(design.isna())

    # Frames that a station kept as rejects or near misses are a biased sample: none may be in test.
    is_picked = _is_model_picked(images)
    is_bound = ~has_no_group(images) | (design.notna() & (params.keep_together == "designs"))
    split, by_method = (each.mask(is_picked & ~is_bound, "train") for each in (split, by_method))

    copy_of = _originals(images, split, duplicates)
    if params.keep_together != "nothing" and params.method != "given":
        earliest = _look_up(copy_of, images, split)
        split = split.mask(has_no_group(images) & split.notna() & earliest.notna(), earliest)

    split = split.mask(is_picked & (split == "test"))  # no split: in train it would leak its group
    if params.trains_on_good_only:  # the steps above may have moved a defective image to train
        split = split.mask(_is_defective(images, labels) & (split == "train"), "val")

    # Where a template is itself a labelled image, that is learnt and the others only test it.
    is_good, is_compared = _good_and_compared(images)
    is_test = is_compared & (images["given_split"] == "test") & ~is_picked
    split, by_method = (s.mask(is_good, "train").mask(is_test, "test") for s in (split, by_method))

    is_learnt = ~is_compared & split.isin(["train", "val"]) & is_scored(images, labels)
    seen = pd.Series(False, images.index)
    for key in images["group"], images["hash"], copy_of, design:
        seen |= tables.is_in(key, key[is_learnt].dropna())
    return pd.DataFrame(
        {
            "image": images["image"],
            "split": split,
            "seen_group": seen,
            "copy_of": copy_of,
            "design": design,
            "moved_from": by_method.where(by_method != split),
        }
    )


def design_names(images: pd.DataFrame, duplicates: Duplicates, pinned: Sequence[str]) -> pd.Series:
    """For each image with a design and no group, the photo that names that design.

    That is the first of its photos in `pinned`, or else its oldest one.
    """
    key = images["hash"].map(duplicates.designs).where(has_no_group(images))
    places = {photo: place for place, photo in enumerate(dict.fromkeys(pinned))}
    return _first_images(images.assign(key=key, rank=images["image"].map(places)))


def has_enough_designs(shares: pd.Series) -> bool:
    """Whether designs with these shares of the photos, largest first, can fill three splits."""
    beyond_one, beyond_two = shares.iloc[1:].sum(), shares.iloc[2:].sum()
    return bool(beyond_one >= _BEYOND_LARGEST and beyond_two >= _BEYOND_TWO_LARGEST)


def has_no_group(images: pd.DataFrame) -> pd.Series:
    """For each of `images`, whether it was given no group, so that `group` is its own name."""
    return images["group"] == images["image"]


def scored_or_all(images: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The labelled or clean images, or all images if there are none yet."""
    scored = images[is_scored(images, labels)]
    return images if scored.empty else scored


def is_scored(images: pd.DataFrame, labels: pd.DataFrame) -> pd.Series:
    """For each of `images`, whether it is labelled or clean, and so can be learnt and scored."""
    return tables.is_in(images["image"], labels.loc[labels["state"].isin(SCORED_STATES), "image"])


def find_unplaced(splits: pd.DataFrame, params: SplitParams) -> list[Finding]:
    """An error for each row of `splits` whose image the method cannot place."""
    cause = "has no split; give it one in manifest.csv, or set split.rest_is_train"
    if params.method == "date":
        cause = "has no date; give it one in manifest.csv or in its folder's name"
    unplaced = splits.loc[splits["split"].isna(), "image"]
    return [Finding("error", "no-split", image, cause, image=image) for image in unplaced]


def find_leaks(
    images: pd.DataFrame, labels: pd.DataFrame, splits: pd.DataFrame, params: SplitParams
) -> list[Finding]:
    """Findings for images with no split, and for groups or identical images in two splits."""
    is_good, is_compared = _good_and_compared(images)
    table = images[is_scored(images, labels) & ~is_compared & ~is_good].merge(splits, on="image")
    findings = find_unplaced(table[~_is_model_picked(table)], params)
    alone = has_no_group(table)
    if params.method == "hash" and not alone.all():
        cause = "has no group, though others have; it may be split from its own"
        findings += [
            Finding("warning", "no-group", i, cause, image=i) for i in table["image"][alone]
        ]
    # With `trains_on_good_only` a group may span train and val, so those two count as one.
    sides = table["split"].replace("val", "train") if params.trains_on_good_only else table["split"]
    for column, check in (("hash", "duplicate"), ("group", "group-leak")):
        parted = sides if column == "group" else table["split"]
        spread = parted.groupby(table[column]).transform("nunique") > 1
        for key, members in table[spread].dropna(subset="split").groupby(column):
            first, *others = tables.records(members.drop_duplicates("split"), SplitRow)
            elsewhere = " and ".join(f"{row['image']} in {row['split']}" for row in others)
            relation = "is identical to" if column == "hash" else f"shares group {key} with"
            cause = f"in {first['split']} {relation} {elsewhere}"
            # A given split is someone else's benchmark: it is reported and scored apart.
            severity: Severity = "warning" if params.method == "given" else "error"
            findings.append(Finding(severity, check, first["image"], cause, image=first["image"]))
    return findings


def check_usable(
    images: pd.DataFrame,
    labels: pd.DataFrame,
    boxes: pd.DataFrame,
    splits: pd.DataFrame,
    params: SplitParams,
    task: Task,
) -> None:
    """Raise InputError if the task cannot train and score a model with this split."""
    scored = images[is_scored(images, labels)].merge(splits, on="image")
    task.labelling.check_usable(scored, boxes, params)


def require_every_split(table: pd.DataFrame, params: SplitParams, if_empty: str) -> None:
    """Raise InputError unless each split has some of the labelled images in `table`."""
    if table.empty:
        raise InputError(if_empty)
    if empty := [split for split in SPLITS if not (table["split"] == split).any()]:
        raise InputError(f"no labelled image is in {' or '.join(empty)}: {_advice(table, params)}")


def require_every_class(table: pd.DataFrame, boxes: pd.DataFrame) -> None:
    """Raise InputError if the images in `table` have a class that those in train lack."""
    counts = boxes.merge(table[["image", "split"]], on="image").groupby("label")["split"]
    if lacking := sorted(name for name, used in counts if not (used == "train").any()):
        raise InputError(
            f"train has no box of {', '.join(map(repr, lacking))}, which val or test has; move the "
            "split, label some, or list the class under annotate.ignore"
        )


def _good_and_compared(images: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """For each image, whether it is another's template, and whether its own is such an image."""
    templates = images["template"].mask(images["template"] == images["image"])
    is_good = tables.is_in(images["image"], templates.dropna()) & images["template"].isna()
    return is_good, tables.is_in(templates, images["image"][is_good])


def _by_method(images: pd.DataFrame, params: SplitParams) -> pd.Series:
    """`split_of` for each image. With the method `date`, it is computed once for each day."""
    kinds = images["date"] if params.method == "date" else images.index
    _, firsts, places = np.unique(pd.factorize(kinds)[0], return_index=True, return_inverse=True)
    rows = tables.each_record(images.iloc[firsts], SplitBasis)
    splits = np.array([split_of(row, params) for row in rows], object)
    return pd.Series(splits[places], images.index, "str")


def _look_up(names: pd.Series, images: pd.DataFrame, values: pd.Series) -> pd.Series:
    """For each image name in `names`, the entry of `values` in that image's row."""
    is_named = tables.is_in(images["image"], names.dropna())
    return names.map(dict(zip(images["image"][is_named], values[is_named]))).astype("str")


def _is_model_picked(images: pd.DataFrame) -> pd.Series:
    return images["columns"].map(was_chosen_by_a_model, na_action="ignore").eq(True)


def _train_on_good_only(
    split: pd.Series, images: pd.DataFrame, labels: pd.DataFrame, params: SplitParams
) -> pd.Series:
    """Return `split` with the defective images of train moved to val.

    With the method `hash`, the other images of val also move to train, and half of the ungrouped
    defective images go to test.
    """
    is_defective = _is_defective(images, labels)
    moved = split.mask(is_defective & (split == "train"), "val")
    if params.method != "hash":
        return moved
    draws = images["group"].map(lambda group: _hash_fraction(group, params.seed))
    moved = moved.mask(is_defective & has_no_group(images) & (draws < _DEFECTIVE_IN_TEST), "test")
    return moved.mask(~is_defective & (split == "val"), "train")


def _is_defective(images: pd.DataFrame, labels: pd.DataFrame) -> pd.Series:
    return tables.is_in(images["image"], labels.loc[labels["verdict"] == "defective", "image"])


def _originals(images: pd.DataFrame, split: pd.Series, duplicates: Duplicates) -> pd.Series:
    """For each image with copies, the name of the copy in the first of train, val and test."""
    rank = split.map({name: place for place, name in enumerate(SPLITS)})
    return _first_images(images.assign(key=images["hash"].map(duplicates.copies), rank=rank))


def _first_images(table: pd.DataFrame) -> pd.Series:
    """For each row, the first image with its `key`: by `rank`, then by date, then by name."""
    ordered = table.dropna(subset="key").sort_values(["rank", "date", "image"])
    first = ordered.drop_duplicates("key")
    return table["key"].map(dict(zip(first["key"], first["image"]))).astype("str")


def date_cut_offs(dates: Sequence[datetime.date]) -> tuple[str | None, str | None]:
    """The days `val_from` and `test_from` that give about 15% of the images to val, 20% to test.

    `dates` has one entry for each image. Both are None if there are fewer than three days.
    """
    days, ordered = sorted(set(dates)), sorted(dates)
    if len(days) < len(SPLITS):
        return None, None
    test = max(days.index(ordered[int(0.8 * len(ordered))]), 2)
    val = min(max(days.index(ordered[int(0.65 * len(ordered))]), 1), test - 1)
    return days[val].isoformat(), days[test].isoformat()


def split_by_hash(group: str, params: SplitParams) -> str:
    """The split that the method `hash` gives to a group."""
    draw = _hash_fraction(group, params.seed)
    if draw < params.test_share:
        return "test"
    return "val" if draw < params.test_share + params.val_share else "train"


def split_of(row: SplitBasis, params: SplitParams) -> str | None:
    """An image's split by `params.method` alone. None if it lacks the date or the given split."""
    if params.method == "hash":
        return split_by_hash(row["group"], params)
    if params.method == "given":
        given = row["given_split"] or ("train" if params.rest_is_train else None)
        if given == "val" and params.val_is_test:
            return "test"
        if given == "trainval" or (given == "train" and params.val_from_train):
            unit = row["group"] if params.carve_by == "group" else row["hash"]
            return "val" if _hash_fraction(unit, params.seed) < params.val_share else "train"
        return given
    if row["date"] is None:
        return None
    day = row["date"].isoformat()
    for split, days in zip(SPLITS, (params.train_days, params.val_days, params.test_days)):
        if day in days:
            return split
    if params.test_from and day >= params.test_from:
        return "test"
    return "val" if params.val_from and day >= params.val_from else "train"


def _hash_fraction(key: str, seed: int) -> float:
    """Hash `key` to a number from 0 to 1 that is the same on every machine and in every release."""
    return int(files.hash_bytes(f"{seed}:{key}".encode())[:12], 16) / 16**12


def _advice(table: pd.DataFrame, params: SplitParams) -> str:
    """Why a split has no labelled image, and which parameter to change."""
    if params.method == "date" and table["date"].notna().any():
        days = sorted(table["date"].dropna().unique())
        span = f"the labelled images span {counted(len(days), 'day')}, {days[0]} to {days[-1]}"
        val_from, test_from = date_cut_offs(table["date"].dropna().tolist())
        if val_from:
            return f"{span}. Set split.val_from: '{val_from}' and split.test_from: '{test_from}'"
        return f"{span}, and a date split needs 3. Add more days, or set split.method: hash"
    if params.method == "hash":
        groups = table["design"].fillna(table["group"]).nunique()
        return (
            f"the labelled images form {counted(groups, 'group')}, and each "
            "split needs one. Add data, or change split.seed, val_share, test_share or "
            "keep_together"
        )
    return "give every split in manifest.csv, or carve val with split.val_from_train: true"
