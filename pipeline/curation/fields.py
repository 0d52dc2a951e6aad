"""The fields of an image that a filter can test and a count can group by."""

import difflib
from collections.abc import Iterable
from typing import Literal, NamedTuple

import pandas as pd

from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.splits.assignment import SPLITS
from aoi.pipeline.system.errors import InputError

STATES = ("labelled", "clean", "unlabelled", "excluded")
OWN_COLUMN = "manifest."  # prefixes a manifest column that has a built-in field's name
_CHOICES = {"state": STATES, "split": SPLITS, "verdict": ("good", "defective")}
_TEXTS = ("image", "group", "template")
BUILT_IN = (*_CHOICES, "date", "day", "class", "boxes", "score", "prediction", *_TEXTS)
_MOST_NAMED = 30  # choices that an error lists


class Field(NamedTuple):
    """One field's values, indexed by image name. An image may have no value, or several."""

    name: str
    kind: Literal["text", "choice", "day", "number"]
    values: pd.Series  # days are ISO text
    choices: tuple[str, ...] = ()
    needs_predictions: bool = False


def field_of(contents: Contents, spelling: str) -> Field:
    """The built-in field or the manifest's column of that name, whatever its case."""
    images, name = contents.images.set_index("image", drop=False), spelling.casefold()
    if name in _CHOICES:
        return Field(name, "choice", images[name].dropna(), _CHOICES[name])
    if name in _TEXTS:
        return Field(name, "text", images[name].dropna())
    if name in ("date", "day"):
        return Field(name, "day", images["date"].dropna().astype("str"))
    if name == "class":
        return Field(name, "choice", _labels(contents.boxes), tuple(contents.classes))
    if name == "prediction":
        choices = tuple(contents.predicted_labels)
        return Field(name, "choice", _labels(contents.calls), choices, needs_predictions=True)
    if name == "boxes":
        counts = contents.boxes["image"].value_counts()
        return Field(name, "number", counts.reindex(images.index, fill_value=0))
    if name == "score":
        best = contents.predictions.groupby("image")["score"].max()
        scores = best.reindex(images.index, fill_value=0)[images["predicted"]]
        return Field(name, "number", scores, needs_predictions=True)
    column_of = {OWN_COLUMN + column: column for column in contents.manifest}
    column_of |= {column: column for column in contents.manifest}
    try:
        column = column_of[
            choose(spelling, column_of, "field", [*BUILT_IN, *manifest_fields(contents)])
        ]
    except InputError as error:
        rule = "A manifest's column is a field only if some image has a value in it"
        raise InputError(f"{error}\n{rule}") from None
    return Field(spelling, "text", contents.manifest[column].set_axis(images.index).dropna())


def manifest_fields(contents: Contents) -> list[str]:
    """The field names of the manifests' columns: with `manifest.` if a built-in has the name."""
    return [OWN_COLUMN + c if c.casefold() in BUILT_IN else c for c in contents.manifest]


def choose(spelling: str, names: Iterable[str], what: str, offered: Iterable[str] = ()) -> str:
    """The one of `names` that `spelling` means. If none, the error lists `offered`, or `names`."""
    names = list(names)
    same = [name for name in names if class_key(name) == class_key(spelling)]
    if same:
        return spelling if spelling in same else same[0]
    shown = list(offered) or names
    close = difflib.get_close_matches(spelling[:100], shown, 1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(shown[:_MOST_NAMED])}"
    raise InputError(f"there is no {what} {spelling[:100]!r}; {hint}")


def _labels(boxes: pd.DataFrame) -> pd.Series:
    return boxes.set_index("image")["label"]
