"""Confidence intervals for metrics, and for the differences between two models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from aoi.pipeline.evaluation.metrics import NOT_MEASURED, Metric, rounded
from aoi.pipeline.evaluation.scoring import Scorer

CONFIDENCE = 0.95
ENOUGH_GROUPS = 20
FEWEST_UNITS = 6  # with fewer, all units change one way by chance more than 5% of the time
SAME, INCONCLUSIVE = "no detectable change", "cannot tell"
_TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
_DRAWS = 1000
_MOST_DRAWS, _MOST_WEIGHTS = 200, 2_000_000  # in one batch of resamples, to bound the memory


@dataclass(frozen=True)
class Units:
    """The bootstrap's resampling units: whole groups, whose images are correlated, or images.

    `name` is "group" or "image", and `of_image` has the number of each image's unit.
    """

    name: str
    of_image: np.ndarray
    count: int

    @classmethod
    def of(cls, images: pd.DataFrame) -> "Units":
        """Groups, if there are enough and they hold several images. Otherwise images."""
        numbers, groups = pd.factorize(images["group"], sort=True)
        if ENOUGH_GROUPS <= len(groups) < len(images):
            return cls("group", numbers, len(groups))
        return cls("image", np.arange(len(images)), len(images))

    def rate_limits(self, events: np.ndarray, trials: np.ndarray) -> tuple[float, float]:
        """The 95% interval of a rate, from each image's events and trials.

        Trials in one unit tend to fail together, so they count as fewer: their number is divided
        by the design effect, and lowered further if the units are few (Korn and Graubard, 1998).
        With one trial in each unit, this is `exact_limits`.
        """
        events, trials = (np.bincount(self.of_image, counts) for counts in (events, trials))
        total, units = trials.sum(), np.count_nonzero(trials)
        if total == units:
            return exact_limits(events.sum(), total)
        rate = events.sum() / total
        spread = total * rate * (1 - rate)  # the variance of the events, were they independent
        design_effect = max(np.square(events - rate * trials).sum() / spread, 1) if spread else 1
        wide, narrow = special.stdtrit([units - 1, total - 1], _TAILS[1])
        least = total**2 / np.square(trials).sum()  # as if a unit's trials all went one way
        effective = np.fmax(total / design_effect * (narrow / wide) ** 2, least)
        return exact_limits(rate * effective, effective)

    def count_limits(self, events: np.ndarray, images: np.ndarray) -> tuple[float, float]:
        """The 95% interval of events per image, from each image's events and whether it counts.

        It is the exact Poisson one, for a count that is divided by its overdispersion.
        """
        events, images = (np.bincount(self.of_image, counts) for counts in (events, images))
        count, total = events.sum(), images.sum()
        dispersion = max(np.square(events - count / total * images).sum() / max(count, 1), 1)
        low = special.gammaincinv(count / dispersion, _TAILS[0]) if count else 0
        high = special.gammaincinv(count / dispersion + 1, _TAILS[1])
        return low * dispersion / total, high * dispersion / total


@dataclass(frozen=True)
class MetricChange:
    """One metric's old and new value. `low` and `high` bound `new - old`; None if units are few."""

    metric: str
    old: float | None
    new: float | None
    difference: float | None
    low: float | None
    high: float | None
    verdict: str


def is_gain(metric: Metric, difference: float) -> bool:
    """Whether a change of `metric` by `difference` is for the better."""
    return (difference < 0) == metric.lower_is_better


def exact_limits(events: float, trials: float) -> tuple[float, float]:
    """The two-sided 95% Clopper-Pearson interval of a rate. For 0 of 300 it is 0 to 1.2%.

    Both limits are NaN if there is no trial.
    """
    if not trials:
        return np.nan, np.nan
    low = special.betaincinv(events, trials - events + 1, _TAILS[0]) if events else 0
    high = special.betaincinv(events + 1, trials - events, _TAILS[1]) if events < trials else 1
    return float(low), float(high)


def intervals(scorer: Scorer, units: Units) -> dict[str, tuple[float, float]]:
    """The 95% interval of each headline figure that has one.

    A figure that counts events gets limits for that count. Any other gets a percentile bootstrap.
    """
    tally, bounds, others = scorer.per_image, {}, []
    total = scorer.tally(np.ones((1, len(scorer.images))))
    for name, metric in scorer.scoring.headline.items():
        if metric.trials is None or metric.events is None:
            others.append(name)
        elif np.isfinite(metric.measure(total)[0]):
            limits = units.rate_limits if metric.is_share else units.count_limits
            bounds[name] = [
                *map(metric.from_rate, limits(metric.events(tally), metric.trials(tally)))
            ]
    if others and units.count >= FEWEST_UNITS:
        (draws,) = _resample([scorer], units)
        bounds |= {
            name: np.nanquantile(draws[name], _TAILS).tolist()
            for name in others
            if np.isfinite(draws[name]).any()
        }
    return {name: (float(low), float(high)) for name, (low, high) in bounds.items() if low < high}


def changes(old: Scorer, new: Scorer, units: Units) -> list[MetricChange]:
    """Paired differences, with intervals that hold for all metrics and classes at once.

    Each is `difference +- q * its bootstrap error`, where q bounds the largest such deviation of
    any metric in 95% of resamples. So more classes widen the intervals, not the false alarms.
    """
    before, after = (scorer.measure(np.ones((1, len(units.of_image)))) for scorer in (old, new))
    class_aps = [name for name in after if name.startswith(f"{new.scoring.class_ap}/")]
    names = [*new.scoring.headline, *class_aps]
    observed = np.array([after[name][0] - before[name][0] for name in names])
    half_widths = np.full(len(names), np.nan)
    if units.count >= FEWEST_UNITS:
        old_draws, new_draws = _resample([old, new], units)
        differences = np.array([new_draws[name] - old_draws[name] for name in names])
        deviations = differences - observed[:, None]
        defined = np.isfinite(deviations)
        deviations = np.where(defined, deviations, 0)
        errors = np.sqrt((deviations**2).sum(1) / np.maximum(defined.sum(1), 1))
        largest = (np.abs(deviations) / np.maximum(errors, 1e-6)[:, None]).max(0)
        q = max(np.quantile(largest, CONFIDENCE), special.ndtri(_TAILS[1]))
        # The errors are estimates themselves, which matters with few units: Student's correction.
        freedom = units.count - 1
        q = special.stdtrit(freedom, special.ndtr(q)) * (units.count / freedom) ** 0.5
        # A metric that only a few units affect gets no interval: its bootstrap error is too low.
        support = [
            len(set(units.of_image[old.bears_on(name) | new.bears_on(name)])) for name in names
        ]
        half_widths = np.where(np.array(support) >= FEWEST_UNITS, q * errors, np.nan)

    result = []
    for name, difference, half in zip(names, observed, half_widths):
        verdict = NOT_MEASURED if np.isnan(difference) else SAME
        if abs(difference) > half + 1e-6:
            verdict = "better" if is_gain(new.scoring.metric(name), difference) else "worse"
        elif np.isnan(half) and abs(difference) > 1e-6:
            verdict = INCONCLUSIVE
        values = before[name][0], after[name][0], difference, difference - half, difference + half
        old_value, new_value, gap, low, high = map(rounded, values)
        result.append(MetricChange(name, old_value, new_value, gap, low, high, verdict))
    return result


def _resample(scorers: Sequence[Scorer], units: Units) -> list[dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    parts, chances = [], np.full(units.count, 1 / units.count)
    at_a_time = min(math.ceil(_MOST_WEIGHTS / len(units.of_image)), _MOST_DRAWS)
    for done in range(0, _DRAWS, at_a_time):
        counts = rng.multinomial(units.count, chances, min(at_a_time, _DRAWS - done))
        weights = counts[:, units.of_image].astype(float)
        parts.append([scorer.measure(weights) for scorer in scorers])
    return [
        {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        for chunks in zip(*parts)
    ]
