"""The plug-in `scoring`: when a prediction matches a label, and what is measured from that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

# The limits at which average precision is measured: DeepPCB's, and then COCO's ten.
IOUS = (0.33, *(percent / 100 for percent in range(50, 100, 5)))


@dataclass(frozen=True)
class MatchRule:
    """When a prediction has found a label, for precision, recall and the threshold."""

    iou: float  # which their overlap must exceed
    by_class: bool = True  # whether it must also name the label's class


@dataclass(frozen=True)
class Tally:
    """Counts at the threshold, as parallel arrays: an entry for each image, or each set of them."""

    images: np.ndarray
    found: np.ndarray  # true positives
    escapes: np.ndarray  # false negatives
    false_calls: np.ndarray  # false positives
    mean_ap: np.ndarray = field(
        default_factory=lambda: np.empty(0)
    )  # for sets: a row for each IOUS

    @property
    def labels(self) -> np.ndarray:
        """How many labelled objects there are."""
        return self.found + self.escapes

    @property
    def calls(self) -> np.ndarray:
        """How many predictions reach the threshold."""
        return self.found + self.false_calls


Formula = Callable[[Tally], np.ndarray]


@dataclass(frozen=True)
class Metric:
    """One figure of metrics.json. Its formula gives NaN where there is nothing to count."""

    title: str
    formula: Formula
    lower_is_better: bool = False
    is_share: bool = True  # and so shown as a percentage
    rests_on: Formula = lambda tally: tally.labels  # above 0 for the images that can move it
    trials: Formula | None = None  # if it is a binomial proportion: of how many

    def show(self, value: float | None, sign: str = "") -> str:
        """The figure as people read it. With `sign` "+" it is a difference, in points."""
        return percent(value, sign) if self.is_share or value is None else f"{value:{sign}.3f}"


@dataclass(frozen=True)
class Scoring:
    """How a task's predictions are scored."""

    match: MatchRule
    headline: Mapping[str, Metric]  # by key in metrics.json, the most telling first
    class_ap: str | None = None  # ap33 or ap50, by which a class is compared; None for no classes
    image_counts: Mapping[str, Formula] = field(default_factory=dict)  # true for images to count

    def metric(self, key: str) -> Metric:
        """A headline metric, or one class's average precision, whose key is like ap33/spur."""
        return self.headline.get(key) or Metric(f"AP of {key.partition('/')[2]}", MAP50.formula)


def percent(value: float | None, sign: str = "") -> str:
    """A share as a percentage. With `sign` "+" it is a difference, in points."""
    if value is None:
        return "n/a"
    return f"{100 * value:+.2f}" if sign else f"{100 * value:.2f}%"


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part` over `whole`, and NaN where `whole` is 0."""
    return np.where(whole > 0, part / np.maximum(whole, 1e-12), np.nan)


def proportion(title: str, part: Formula, whole: Formula, *, lower_is_better: bool) -> Metric:
    """The metric for so many events in so many trials."""
    return Metric(
        title, lambda t: ratio(part(t), whole(t)), lower_is_better, rests_on=whole, trials=whole
    )


MAP33 = Metric("mAP at IoU 0.33", lambda t: t.mean_ap[0])
MAP50 = Metric("mAP at IoU 0.5", lambda t: t.mean_ap[1])
MAP50_95 = Metric("mAP at IoU 0.5:0.95", lambda t: t.mean_ap[1:].mean(0))
F_SCORE = Metric("F-score", lambda t: ratio(2 * t.found, t.labels + t.calls))
PRECISION = proportion("Precision", lambda t: t.found, lambda t: t.calls, lower_is_better=False)
RECALL = proportion("Recall", lambda t: t.found, lambda t: t.labels, lower_is_better=False)
