"""When a prediction matches a label, and what is measured from that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

# The IoU thresholds at which average precision is measured: DeepPCB's, and then COCO's ten.
IOUS = (0.33, *(percent / 100 for percent in range(50, 100, 5)))
NOT_MEASURED = "not measured"
_DECIMALS = 5


@dataclass(frozen=True)
class MatchRule:
    """When a prediction has found a label, for precision, recall and the threshold."""

    iou: float  # the IoU that a prediction and a label must exceed
    by_class: bool = True  # whether it must also name the label's class
    whole_image: bool = False  # whether only an image's best prediction counts, wherever it lies


@dataclass(frozen=True)
class Tally:
    """Counts at the threshold, as parallel arrays: an entry for each image, or each set of them.

    The first four are about boxes, and leave out images that are marked defective but not boxed.
    """

    images: np.ndarray
    found: np.ndarray  # true positives
    escapes: np.ndarray  # false negatives
    false_calls: np.ndarray  # false positives
    bad: np.ndarray  # images that should not pass
    bad_passed: np.ndarray
    good: np.ndarray
    good_rejected: np.ndarray
    mean_ap: np.ndarray = field(default_factory=lambda: np.empty(0))  # (len(IOUS), sets)
    auroc: np.ndarray = field(default_factory=lambda: np.empty(0))  # (sets,)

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
    """One figure of metrics.json: its formula, and how its confidence interval is found."""

    title: str
    formula: Formula
    lower_is_better: bool = False
    is_share: bool = True  # from 0 to 1, and shown as a percentage
    needs: Formula = lambda tally: tally.labels  # where this is 0, there is nothing to measure
    rests_on: Formula = lambda tally: tally.labels  # above 0 for the images that can move it
    events: Formula | None = None  # the numerator, if the metric is a rate
    trials: Formula | None = None  # the denominator: trials, or images if not `is_share`
    from_rate: Callable[[float], float] = lambda rate: rate  # maps that rate to the metric; rising

    def measure(self, tally: Tally) -> np.ndarray:
        """The figure for each set of images; NaN where there is nothing to count."""
        return np.where(self.needs(tally) > 0, self.formula(tally), np.nan)

    def show(self, value: float | None, sign: str = "") -> str:
        """Format a value as a percentage or to 3 decimals. `sign` "+" formats a difference."""
        if self.is_share or value is None:
            return percent(value, sign)
        return "<0.001" if 0 < value < 0.0005 and not sign else f"{rounded(value):{sign}.3f}"


@dataclass(frozen=True)
class Scoring:
    """How a task's predictions are scored."""

    match: MatchRule
    headline: Mapping[str, Metric]  # by key in metrics.json, the most important first
    class_ap: str | None = None  # ap33 or ap50, by which a class is compared; None for no classes
    has_verdicts: bool = True  # whether an image is good or bad, and not merely counted
    aliases: Mapping[str, str] = field(default_factory=dict)  # extra summary key: the key it copies
    escape_limits: tuple[str, ...] = ()  # keys of `limits` that bound escapes, beside max_escapes

    def metric(self, key: str) -> Metric:
        """A headline metric, or one class's average precision, whose key is like ap33/spur."""
        return self.headline.get(key) or Metric(f"AP of {key.partition('/')[2]}", MAP50.formula)


def rounded(value: float) -> float | None:
    """Round to 5 decimals for metrics.json. NaN is None, and a value near 0 or 1 stays off them."""
    if not np.isfinite(value):
        return None
    near = round(float(value), _DECIMALS)
    if near in (0, 1) and abs(value - near) > 1e-7:  # more than the error of float32 sums
        return round(near + np.sign(value - near).item() * 10**-_DECIMALS, _DECIMALS)
    return near + 0.0  # which turns -0.0 into 0.0


def percent(value: float | None, sign: str = "") -> str:
    """A share as a percentage. With `sign` "+" it is a difference, in points.

    It is rounded as metrics.json rounds it first, so that one figure always reads the same.
    """
    if value is None or (share := rounded(value)) is None:
        return NOT_MEASURED
    if sign:
        return f"{100 * share:+.2f}"
    text = f"{100 * share:.2f}%"
    return text if share in (0, 1) else {"0.00%": "<0.01%", "100.00%": ">99.99%"}.get(text, text)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part` over `whole`, and NaN where `whole` is 0."""
    return np.where(whole > 0, part / np.maximum(whole, 1e-12), np.nan)


def proportion(
    title: str,
    part: Formula,
    whole: Formula,
    *,
    lower_is_better: bool,
    needs: Formula | None = None,
) -> Metric:
    """The metric `part / whole`. It is not measured where `needs`, by default `whole`, is 0."""
    return Metric(
        title,
        lambda t: ratio(part(t), whole(t)),
        lower_is_better,
        needs=needs or whole,
        rests_on=whole,
        events=part,
        trials=whole,
    )


MAP33 = Metric("mAP at IoU 0.33", lambda t: t.mean_ap[0])
MAP50 = Metric("mAP at IoU 0.5", lambda t: t.mean_ap[1])
MAP50_95 = Metric("mAP at IoU 0.5:0.95", lambda t: t.mean_ap[1:].mean(0))
AUROC = Metric("AUROC", lambda t: t.auroc, needs=lambda t: t.bad * t.good, rests_on=lambda t: t.bad)
F_SCORE = Metric(
    "F-score",
    lambda t: ratio(2 * t.found, t.labels + t.calls),
    events=lambda t: t.found,
    trials=lambda t: t.labels + t.false_calls,
    from_rate=lambda jaccard: 2 * jaccard / (1 + jaccard),
)
PRECISION = proportion(
    "Precision",
    lambda t: t.found,
    lambda t: t.calls,
    lower_is_better=False,
    needs=lambda t: t.labels,
)
RECALL = proportion("Recall", lambda t: t.found, lambda t: t.labels, lower_is_better=False)
BAD_PASS_RATE = proportion(
    "Bad parts passed", lambda t: t.bad_passed, lambda t: t.bad, lower_is_better=True
)
GOOD_REJECT_RATE = proportion(
    "Good parts rejected", lambda t: t.good_rejected, lambda t: t.good, lower_is_better=True
)
