"""What happened to a dataset's images, labels and split between two revisions, in words."""

from collections import Counter

import pandas as pd

from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.geometry.boxes import VERDICT_BOX, XYXY
from aoi.pipeline.schema import tables
from aoi.pipeline.system.errors import counted


def data_changes(old: Results, new: Results) -> list[str]:
    """One sentence for each kind of change. Images are matched by name, not by hash."""
    before, after = old.table, new.table
    both = before.merge(after, on="image", suffixes=("_old", ""))
    said = []
    for verb, ours, theirs in (("added", after, before), ("removed", before, after)):
        only = ours.loc[~tables.is_in(ours["image"], theirs["image"]), "split"].fillna("no split")
        if len(only):
            where = ", ".join(f"{n} in {split}" for split, n in sorted(Counter(only).items()))
            said.append(f"{counted(len(only), 'image')} {verb} ({where})")
    for column, what in (("hash", "replaced"), ("template_hash", "given another template")):
        if count := int((both[column].fillna("") != both[f"{column}_old"].fillna("")).sum()):
            said.append(f"{counted(count, 'image')} {what}")
    for column, verb in (("split", "split moved"), ("state", "labels corrected")):
        moves = Counter(zip(both[f"{column}_old"].fillna("none"), both[column].fillna("none")))
        said += [
            f"{'labels removed' if target == 'unlabelled' else verb}: "
            f"{counted(count, 'image')} from {source} to {target}"
            for (source, target), count in sorted(moves.items())
            if source != target
        ]
    was, now = (_drawn_boxes(results.boxes, both["image"]) for results in (old, new))
    gone, fresh = was - now, now - was
    if gone or fresh:
        said.append(
            f"labels corrected on {counted(len({box[0] for box in gone + fresh}), 'image')}: "
            f"{counted(gone.total(), 'box', 'boxes')} gone or changed, "
            f"{fresh.total()} new or changed"
        )
    return said


def _drawn_boxes(boxes: pd.DataFrame, images: pd.Series) -> Counter[tuple[object, ...]]:
    drawn = tables.is_in(boxes["image"], images) & (boxes["box_id"] != VERDICT_BOX)
    return Counter(boxes.loc[drawn, ["image", "label", *XYXY]].itertuples(index=False, name=None))
