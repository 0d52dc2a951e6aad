"""Applies `--where` and `--top` to a dataset as it is now."""

from dataclasses import dataclass
from typing import get_args

from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.curation.expressions import parse_filter
from aoi.pipeline.curation.filtering import filtered
from aoi.pipeline.curation.picking import Method, pick_at_random, pick_flagged, pick_uncertain
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.schema import tables
from aoi.pipeline.system.errors import InputError, counted
from aoi.project.current import Current


@dataclass(frozen=True)
class Selection:
    """A choice of images: the filter `where`, then `top` unlabelled ones by the method `pick`."""

    where: str | None = None
    top: int | None = None
    pick: Method = "flagged"

    def __post_init__(self) -> None:
        if self.where is not None:
            parse_filter(self.where)  # so that a syntax error shows before the dataset is read
        if self.top is not None and self.top < 1:
            raise InputError("top must be at least 1")
        if self.pick not in get_args(Method):
            raise InputError(f"pick must be one of {', '.join(get_args(Method))}")

    @property
    def is_everything(self) -> bool:
        """Whether it leaves no image out."""
        return self.where is None and self.top is None


def contents_of(now: Current, results: Results | None = None) -> Contents:
    """The whole dataset's tables, with `results`, or else the model's up-to-date predictions."""
    results, classes = results or now.results, now.dataset.params.annotate.classes
    images = now.images.merge(now.labels, on="image").merge(now.splits, on="image")
    predicted = tables.is_in(images["image"], results.images["image"] if results else [])
    return Contents(
        classes=classes,
        predicted_labels=now.dataset.task.predicted_labels(classes),
        images=images.assign(predicted=predicted),
        boxes=now.boxes,
        predictions=(results or now.without_predictions).predictions.reset_index(drop=True),
        threshold=results.threshold if results else None,
    )


def select(now: Current, selection: Selection, contents: Contents | None = None) -> Contents:
    """The selected images of `contents`, by default of the whole dataset."""
    contents = contents or contents_of(now)
    if selection.where is not None:
        contents = filtered(contents, selection.where)
    if selection.top is None:
        return contents
    pool = contents.only(contents.images[contents.images["state"] == "unlabelled"])
    if selection.pick == "flagged":
        return pool.only(pick_flagged(pool, selection.top))
    if selection.pick == "random" or pool.images.empty:
        return pool.only(pick_at_random(pool, selection.top))
    if lacking := int((~pool.images["predicted"]).sum()):
        raise InputError(
            f"picking by uncertainty needs up-to-date predictions for {counted(lacking, 'image')}; "
            "run `dvc repro`"
        )
    return pool.only(pick_uncertain(pool, selection.top, now.thumbnails()))
