"""Selects the images that match a filter."""

import fnmatch
import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce

import pandas as pd

from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.curation.expressions import Condition, Filter, parse_filter
from aoi.pipeline.curation.fields import Field, choose, field_of
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import check_day
from aoi.pipeline.system.errors import InputError, counted

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_JOINS = {"and": operator.and_, "or": operator.or_}
_NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_LONGEST_NUMBER = 40  # characters


def filtered(contents: Contents, where: str) -> Contents:
    """The contents restricted to the images that match the filter `where`.

    Raises InputError if the answer for some image depends on predictions that it lacks.
    """
    holds = _evaluate(parse_filter(where), contents, cache(partial(field_of, contents)))
    if undecided := int(holds.isna().sum()):
        raise InputError(
            f"the filter needs up-to-date predictions for {counted(undecided, 'image')}; "
            "run `dvc repro`"
        )
    return contents.only(contents.images[holds.astype(bool)])


def _evaluate(tree: Filter, contents: Contents, field: Callable[[str], Field]) -> pd.Series:
    """For each image true, false or unknown, which combine by Kleene's three-valued logic."""
    if isinstance(tree, Condition):
        return _test(tree, field(tree.field), contents.images)
    parts = [_evaluate(part, contents, field) for part in tree.parts]
    return ~parts[0] if tree.operator == "not" else reduce(_JOINS[tree.operator], parts)


def _test(condition: Condition, field: Field, images: pd.DataFrame) -> pd.Series:
    """Whether any of an image's values meets the condition."""
    wanted = [value for value in condition.values if value is not None]
    if not wanted and condition.operator != "=":
        raise InputError(f"`none` goes only with =, != and in, and not with {condition.operator}")
    distinct = field.values.drop_duplicates()
    meeting = distinct[_meets(distinct, field, condition.operator, wanted).to_numpy(bool)]
    holds = tables.is_in(images["image"], field.values.index[field.values.isin(meeting)])
    if None in condition.values:
        holds |= ~tables.is_in(images["image"], field.values.index)
    holds = holds.astype("boolean")
    return holds.where(images["predicted"]) if field.needs_predictions else holds


def _meets(values: pd.Series, field: Field, sign: str, wanted: Sequence[str]) -> pd.Series:
    if sign == "~":
        if field.kind == "number":
            raise InputError(f"{field.name} is a number, and ~ matches text")
        # Only * and ? are wildcards, since file names often have square brackets.
        pattern = re.compile(fnmatch.translate(wanted[0].casefold().replace("[", "[[]")))
        return values.map(lambda value: pattern.match(value.casefold()) is not None)
    if field.kind == "choice":
        if sign != "=":
            raise InputError(f"{field.name} has no order; use =, != or in")
        return values.isin([choose(value, field.choices, field.name) for value in wanted])
    targets: Sequence[str | float]
    if field.kind == "day":
        targets = [_day(value) for value in wanted]
    elif field.kind == "number":
        targets = [_number(value) for value in wanted]
        if unread := [text for text, n in zip(wanted, targets) if math.isnan(float(n))]:
            raise InputError(f"{field.name} is a number, and {unread[0][:100]!r} is not")
    elif sign != "=" and not math.isnan(_number(wanted[0])):  # or 10 would come before 9
        values, targets = values.map(_number), [_number(wanted[0])]
    else:
        values, targets = values.map(str.casefold), [value.casefold() for value in wanted]
    return values.isin(targets) if sign == "=" else _ORDERS[sign](values, targets[0])


def _number(text: str) -> float:
    """NaN unless `text` is a number, with a decimal point or comma."""
    is_number = len(text) <= _LONGEST_NUMBER and re.fullmatch(_NUMBER, text)
    return float(text.replace(",", ".")) if is_number else math.nan


def _day(text: str) -> str:
    try:
        return check_day(text[:100])
    except ValueError as error:
        raise InputError(str(error)) from None
