"""Runs the searches for copies and for photos of one design on a dataset's images."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from aoi.pipeline.duplicates.copies import find_copies
from aoi.pipeline.duplicates.designs import find_designs
from aoi.pipeline.duplicates.result_cache import ImageFile, Pair, ResultCache
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.schema.task import Task
from aoi.pipeline.splits.assignment import Duplicates, has_no_group


def find_duplicates(
    images: pd.DataFrame, raw: Path, params: SplitParams, task: Task, cache: ResultCache
) -> Duplicates:
    """Which of `images`, whose files lie in `raw`, are copies, and which show one design."""
    copies = cache.search(find_copies, files_of(images, raw, by_day=True))
    ungrouped = images[has_no_group(images)]
    if params.method != "hash" or not task.cataloguing.groups_by_design or ungrouped.empty:
        return Duplicates(_clusters(copies))
    photos = files_of(ungrouped, raw)
    alone = [(photo, photo) for photo in photos]
    designs = cache.search(find_designs, photos)
    return Duplicates(_clusters(copies), _clusters([*alone, *copies, *designs]))


def files_of(images: pd.DataFrame, raw: Path, *, by_day: bool = False) -> list[ImageFile]:
    """One file for each distinct hash, sorted by hash, or with `by_day` by date and then hash.

    The order does not depend on file names, so renaming a file changes no result.
    """
    order = ["date", "hash"] if by_day else ["hash"]
    distinct = images[["image", "date", "hash", "width", "height"]]
    distinct = distinct.sort_values(order, na_position="first").drop_duplicates("hash")
    columns = (distinct[name].tolist() for name in ("hash", "image", "width", "height"))
    folder = raw.absolute()
    return [
        ImageFile(content, f"{folder}/{image}", width * height)
        for content, image, width, height in zip(*columns)
    ]


def _clusters(pairs: Iterable[Pair]) -> dict[str, str]:
    """The connected components of `pairs`: for each hash, the one that represents its component."""
    linked = DisjointSet()
    for first, second in pairs:
        linked.add(first.hash)
        linked.add(second.hash)
        linked.merge(first.hash, second.hash)
    return {content: linked[content] for content in linked}
