"""Checks another tool's predictions against a dataset, and chooses their threshold."""

import math
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

from aoi.pipeline.annotations.placing import class_namer
from aoi.pipeline.catalog.finder import ImageFinder
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.evaluation.summary import ModelFacts
from aoi.pipeline.evaluation.thresholds import DEFAULT_THRESHOLD, choose_threshold
from aoi.pipeline.external.formats import ParsedPredictions, RawPrediction, parse
from aoi.pipeline.external.numbering import Numbering
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import PredictionRow
from aoi.pipeline.system.errors import InputError, raise_errors

_MOST_PROBLEMS = 50  # that are listed; a file for another dataset has one on every line
_LARGEST_SHARE = 2  # a normalised coordinate above this is taken for pixels, and refused


@dataclass(frozen=True)
class PredictionFile:
    """A file or folder of predictions, with the user's options for it."""

    path: Path
    names: Path | None = None  # a class list or COCO file that says what its numbers stand for
    threshold: float | None = None


@dataclass(frozen=True)
class ExternalResults:
    """Another tool's predictions joined with the dataset's tables, ready to be scored."""

    results: Results
    facts: ModelFacts
    unmentioned: int  # test images that the file says nothing of, which count as having no call


def read_results(
    file: PredictionFile, dataset: Results, params: DatasetParams, raw: Path
) -> ExternalResults:
    """`dataset` with the predictions of `file` in place of its own.

    Each split, and the set of unlabelled images, is kept only if the file names one of its images.
    The threshold is the user's, or else is chosen on val, or else is DEFAULT_THRESHOLD.
    """
    predictions, named = _read(file, dataset, params, raw)
    table, test = dataset.table, dataset.scored("test")
    if not test["image"].isin(named).any():
        raise InputError(f"{file.path} names none of the {len(test):,} labelled test images")
    is_unlabelled = (table["state"] == "unlabelled") & ~table["unboxed"]
    parts = table["split"].fillna("").mask(is_unlabelled, "unlabelled")
    kept = table.loc[parts.isin(parts[table["image"].isin(named)]), "image"]
    images = dataset.images[dataset.images["image"].isin(kept)]
    results = replace(
        dataset, images=images, predictions=predictions, inspections=None, inherited=frozenset()
    )
    threshold, source = file.threshold, "given"
    if threshold is None:
        val, threshold, source = results.val, DEFAULT_THRESHOLD, "default"
        if len(val.labels) and len(val.predictions):
            recall, rule = params.train.required_recall, val.scoring.match
            threshold = choose_threshold(val.predictions, val.labels, recall, rule)
            source = "labelled"
    return ExternalResults(
        replace(results, threshold=threshold),
        ModelFacts(f"Predictions from {file.path.name}", "unknown", source),
        int((~test["image"].isin(named)).sum()),
    )


def _read(
    file: PredictionFile, dataset: Results, params: DatasetParams, raw: Path
) -> tuple[pd.DataFrame, set[str]]:
    """The table `predictions`, and the images that the file names."""
    images, classes = dataset.images, params.annotate.classes
    numbering = Numbering(file.names, file.path.parent, raw, images["image"].tolist(), classes)
    try:
        parsed = parse(file.path, numbering)
    except InputError as error:
        raise InputError(f"{file.path} {error}") from None
    sizes = dict(zip(images["image"], zip(images["width"], images["height"])))
    listing = list_folder(raw, params.ingest.exclude)
    finder = ImageFinder({*sizes, *listing.images, *listing.excluded_images})
    find, class_of = cache(_image_finder(finder, parsed)), class_namer(params.annotate, False)
    by_place = dataset.task.scoring.match.iou > 0
    rows: list[PredictionRow] = []
    named = set()
    for stated in parsed.stated:
        try:
            image = find(stated.image)
            if image not in sizes:  # a template, or an excluded image
                continue
            named.add(image)
            if stated.score is None:
                continue
            if stated.box is None and by_place:
                raise InputError(
                    f"has no box, and a {dataset.task.object_noun} is scored by its place"
                )
            box = _in_pixels(stated, classes[0], *sizes[image])
            label = class_of(box.label)
            if label is None and box.label in dataset.task.finding_names:
                label = box.label
            if label is None:
                raise InputError(
                    f"class {box.label!r} is not in annotate.classes, aliases or ignore"
                )
            if label and box.x1 < box.x2 and box.y1 < box.y2:
                rows.append({**box._replace(label=label).scored(stated.score), "image": image})
        except InputError as error:
            parsed.refuse(stated.file, stated.line, str(error))
    problems = list(dict.fromkeys(parsed.findings))
    more = len(problems) - _MOST_PROBLEMS
    raise_errors(
        problems[:_MOST_PROBLEMS], file.path, f"There are {more:,} more." if more > 0 else ""
    )
    predictions = tables.from_rows(rows, tables.PREDICTIONS)
    predictions = predictions.sort_values("score", ascending=False, kind="stable")
    if not by_place:  # an image then has one answer, however many boxes a tool draws on it
        predictions = predictions.drop_duplicates("image")
    return predictions.reset_index(drop=True), named


def _image_finder(finder: ImageFinder, parsed: ParsedPredictions) -> Callable[[str], str]:
    """Make a function from a name in the predictions to the dataset's image.

    It tries the name as given, and then without the leading folders that all names share.
    """
    names = [stated.image.replace("\\", "/") for stated in parsed.stated]
    shared = posixpath.commonprefix(names).rpartition("/")[0]

    def find(name: str) -> str:
        path = name.replace("\\", "/")
        for reference in (path, path.removeprefix(f"{shared}/")):
            if reference and (image := finder.find(reference, "", deeppcb_names=True)):
                return image
        raise InputError(f"the dataset has no image {name!r}")

    return find


def _in_pixels(stated: RawPrediction, only_class: str, width: int, height: int) -> Box:
    """The prediction's box in px, clipped to its image. With no box, it is the whole image."""
    if stated.score is None or not 0 <= stated.score <= 1:
        raise InputError(f"the score {stated.score} is not from 0 to 1")
    if stated.box is None:
        return Box(only_class, 0, 0, width, height)
    label, x1, y1, x2, y2 = stated.box
    if not math.isfinite(x1 + y1 + x2 + y2) or x1 > x2 or y1 > y2:
        raise InputError("has a box whose corners are not finite, or are swapped")
    if stated.relative:
        if max(x2, y2) > _LARGEST_SHARE:
            raise InputError("has pixel values where YOLO has shares from 0 to 1")
        x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
    elif x1 < x2 <= 1 and y1 < y2 <= 1:
        raise InputError(
            "has a box from 0 to 1, like shares of the image; this format needs pixels"
        )
    if x1 > width or y1 > height:
        raise InputError(f"has a box outside its image, which is {width} x {height} px")
    return Box(label, max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
