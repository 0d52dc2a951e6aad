"""Assigns each image to train, val or test by a rule that looks at that image alone.

So adding data never moves an image that is already there.
"""

import datetime
from collections.abc import Sequence

import pandas as pd

from aoi.pipeline import files, tables
from aoi.pipeline.errors import Finding, InputError, counted
from aoi.pipeline.params import SplitParams
from aoi.pipeline.rows import ImageRow, SplitRow
from aoi.pipeline.task import Task

SPLITS = ("train", "val", "test")
SCORED_STATES = ("labelled", "clean")
_FEW_GROUPS = 20


def assign_splits(images: pd.DataFrame, labels: pd.DataFrame, params: SplitParams) -> pd.DataFrame:
    """The `splits` table. `split` is null where the method has nothing to go on."""
    rows = tables.records(images, ImageRow)
    split = pd.Series([split_of(row, params) for row in rows], images.index, "str")
    learnt = images[split.isin(["train", "val"]) & is_scored(images, labels)]
    seen = images["group"].isin(learnt["group"]) | images["hash"].isin(learnt["hash"])
    return pd.DataFrame({"image": images["image"], "split": split, "seen_group": seen})


def is_scored(images: pd.DataFrame, labels: pd.DataFrame) -> pd.Series:
    """For each of `images`, whether it is labelled or clean, and so can be learnt and scored."""
    return images["image"].isin(labels.loc[labels["state"].isin(SCORED_STATES), "image"])


def find_leaks(
    images: pd.DataFrame, labels: pd.DataFrame, splits: pd.DataFrame, params: SplitParams
) -> list[Finding]:
    """Images with no split, and groups or identical images that lie in two splits."""
    table = images[is_scored(images, labels)].merge(splits, on="image")
    lacking = "date; give it one" if params.method == "date" else "split; give it one"
    findings = [
        Finding("error", "no-split", image, f"has no {lacking} in manifest.csv", image=image)
        for image in table.loc[table["split"].isna(), "image"]
    ]
    alone = table["group"] == table["image"]
    if params.method == "hash" and not alone.all():
        cause = "has no group, though others have; it may be split from its own"
        findings += [
            Finding("warning", "no-group", i, cause, image=i) for i in table["image"][alone]
        ]
    for column, check in (("hash", "duplicate"), ("group", "group-leak")):
        spread = table.groupby(column)["split"].transform("nunique") > 1
        for key, members in table[spread].dropna(subset="split").groupby(column):
            first, *others = tables.records(members.drop_duplicates("split"), SplitRow)
            elsewhere = " and ".join(f"{row['image']} in {row['split']}" for row in others)
            relation = "is identical to" if column == "hash" else f"shares group {key} with"
            cause = f"in {first['split']} {relation} {elsewhere}"
            # A given split is someone else's benchmark: it is reported and scored apart.
            image = first["image"]
            if params.method == "given":
                findings.append(Finding("warning", check, image, cause, image=image))
            else:
                findings.append(Finding("error", check, image, cause, image=image))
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
        raise InputError(f"no labelled image is in {' or '.join(empty)}: {_why(table, params)}")


def require_every_class(table: pd.DataFrame, boxes: pd.DataFrame) -> None:
    """Raise InputError if the images in `table` have a class that those in train lack."""
    counts = boxes.merge(table[["image", "split"]], on="image").groupby("label")["split"]
    if lacking := sorted(name for name, used in counts if not (used == "train").any()):
        raise InputError(
            f"train has no box of {', '.join(map(repr, lacking))}, which val or test has; move the "
            "split, label some, or list the class under annotate.ignore"
        )


def suggest_params(
    images: pd.DataFrame, labels: pd.DataFrame, method: str | None = None
) -> SplitParams:
    """What `aoi add` writes: as given, else by date, else by a hash of the group.

    With `method`, only its settings are suggested.
    """
    given = set(images["given_split"].dropna())
    scored = images[is_scored(images, labels)]
    images = images if scored.empty else scored
    complete = (
        images["given_split"].notna().all() and "test" in given and given & {"train", "trainval"}
    )
    if method == "given" or (complete and not method):
        return SplitParams(
            method="given",
            val_from_train=not given & {"val", "trainval"},
            carve_by="group" if images["group"].nunique() >= _FEW_GROUPS else "image",
        )
    if method == "date" or (images["date"].notna().mean() > 0.5 and not method):
        val_from, test_from = _cut_offs(images["date"].dropna().tolist())
        return SplitParams(method="date", val_from=val_from, test_from=test_from)
    groups = images["group"].unique()
    # With few groups, chance can leave a split empty: take the first seed that does not.
    for seed in range(200):
        params = SplitParams(seed=seed)
        if len({_split_by_hash(group, params) for group in groups[:1000]}) == len(SPLITS):
            return params
    return SplitParams()


def _cut_offs(dates: Sequence[datetime.date]) -> tuple[str | None, str | None]:
    """The last days hold about a fifth of the images for test, and those before them val."""
    days, ordered = sorted(set(dates)), sorted(dates)
    if len(days) < len(SPLITS):
        return None, None
    test = max(days.index(ordered[int(0.8 * len(ordered))]), 2)
    val = min(max(days.index(ordered[int(0.65 * len(ordered))]), 1), test - 1)
    return days[val].isoformat(), days[test].isoformat()


def _split_by_hash(group: str, params: SplitParams) -> str:
    draw = _draw(group, params.seed)
    if draw < params.test_share:
        return "test"
    return "val" if draw < params.test_share + params.val_share else "train"


def split_of(row: ImageRow, params: SplitParams) -> str | None:
    """An image's split by the method alone; None if that has nothing to go on."""
    if params.method == "hash":
        return _split_by_hash(row["group"], params)
    if params.method == "given":
        given = row["given_split"]
        if given == "trainval" or (given == "train" and params.val_from_train):
            unit = row["group"] if params.carve_by == "group" else row["hash"]
            return "val" if _draw(unit, params.seed) < params.val_share else "train"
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


def _draw(key: str, seed: int) -> float:
    """A number from 0 to 1 that is the same on every machine and in every release."""
    return int(files.hash_bytes(f"{seed}:{key}".encode())[:12], 16) / 16**12


def _why(table: pd.DataFrame, params: SplitParams) -> str:
    if params.method == "date" and table["date"].notna().any():
        days = sorted(table["date"].dropna().unique())
        span = f"the labelled images span {counted(len(days), 'day')}, {days[0]} to {days[-1]}"
        val_from, test_from = _cut_offs(table["date"].dropna().tolist())
        if val_from:
            return f"{span}. Set split.val_from: '{val_from}' and split.test_from: '{test_from}'"
        return f"{span}, and a date split needs 3. Add more days, or set split.method: hash"
    if params.method == "hash":
        return (
            f"the labelled images form {counted(table['group'].nunique(), 'group')}, and each "
            "split needs one. Add data, or change split.seed, val_share or test_share"
        )
    return "give every split in manifest.csv, or carve val with split.val_from_train: true"
