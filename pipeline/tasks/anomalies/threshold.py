"""Sets the threshold from good parts that were left out, with faults as a help.

A score is `heat / (heat + 1)`, where the hottest place of a usual good part has the heat 1. A good
part's level, which is `log(heat + 1)`, is taken to be normally distributed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import special

from aoi.pipeline.evaluation.uncertainty import exact_limits
from aoi.pipeline.tasks.anomalies.params import AnomalyTraining
from aoi.pipeline.training.context import Calibration

# All set by hand.
_LEAST_SPREAD = 0.06  # of the levels; a few photos taken in a row vary less than the line will
_OUTLIER = 4.5  # robust standard deviations
_FEWER, _MORE = 10, 2  # times the wanted false rejects, between which faults move the threshold
_FAINT = 0.1  # the share of synthetic faults that may be too faint to count
_HIGHEST = 0.99  # so that an absent or misplaced part, with its score of 1, always fails
_MAD_TO_DEVIATION = 1.4826


class Caught(TypedDict):
    """How many synthetic faults of one kind reach the threshold."""

    caught: int
    of: int


class Evidence(TypedDict):
    """What the threshold rests on, as model.json and metrics.json hold it."""

    good_left_out: int
    good_left_out_rejected: int
    vouched_false_reject_rate: float  # the upper limit of its 95% interval
    synthetic: dict[str, Caught]


def far_above(values: np.ndarray, least_spread: float) -> np.ndarray:
    """A mask of the values that are too high to be of one kind with the others."""
    usual = np.median(values)
    spread = _MAD_TO_DEVIATION * float(np.median(np.abs(values - usual)))
    return values > usual + _OUTLIER * max(spread, 1.5 * least_spread)


def outliers(scores: np.ndarray) -> np.ndarray:
    """A mask of the scores that are too high to be those of good parts like the others."""
    return far_above(_levels(scores), _LEAST_SPREAD)


@dataclass(frozen=True)
class Calibrator:
    """Holds the scores of train's good photos, and of synthetic faults on them by kind.

    Each was scored with its own fold of photos left out of the model.
    """

    left_out: Sequence[float]
    synthetic: Mapping[str, Sequence[float]]
    params: AnomalyTraining

    def __call__(self, good: Sequence[float], faulty: Sequence[float]) -> Calibration:
        """The threshold, given the scores of val's photos as well."""
        scores = np.array([*self.left_out, *good])
        usual, rate = _levels(scores[~outliers(scores)]), self.params.false_reject_rate
        painted = _levels([score for own in self.synthetic.values() for score in own])
        faint = [*_levels(faulty), *([np.quantile(painted, _FAINT)] if len(painted) else [])]
        level = wanted = _prediction_bound(usual, rate)
        if faint:
            # Only a real fault is worth more false rejects than the user has asked for.
            is_worth = min(_levels(faulty), default=np.inf) < wanted
            lowest = _prediction_bound(usual, rate * _MORE) if is_worth else wanted
            highest = _prediction_bound(usual, rate / _FEWER)
            level = np.clip((wanted + min(faint)) / 2, lowest, highest)
        threshold = min(float(-np.expm1(-level)), _HIGHEST)
        faults = faulty if len(faulty) else -np.expm1(-painted)
        if (recall := self.params.required_recall) and len(faults):
            threshold = min(threshold, sorted(faults)[-int(np.ceil(recall * len(faults)))])
        threshold = round(threshold - 5e-7, 6)  # down, as scores have six decimals
        evidence = dict(self._evidence(scores, threshold))
        return Calibration(threshold, evidence, np.sort(scores).round(6).tolist())

    def _evidence(self, good: np.ndarray, threshold: float) -> Evidence:
        rejected = int((good >= threshold).sum())
        return Evidence(
            good_left_out=len(good),
            good_left_out_rejected=rejected,
            vouched_false_reject_rate=round(exact_limits(rejected, len(good))[1], 5),
            synthetic={
                kind: Caught(caught=sum(score >= threshold for score in own), of=len(own))
                for kind, own in self.synthetic.items()
            },
        )


def _levels(scores: Sequence[float] | np.ndarray) -> np.ndarray:
    return -np.log1p(-np.minimum(np.asarray(scores, float), 1 - 1e-6))


def _prediction_bound(levels: np.ndarray, rate: float) -> float:
    """Student's upper prediction bound: the share `rate` of further good parts will exceed it."""
    # Parts with a near twin score very low, which says nothing of how high others score.
    upward = np.sqrt(2 * np.mean(np.maximum(levels - np.median(levels), 0) ** 2))
    count, spread = len(levels), max(min(levels.std(ddof=1), upward), _LEAST_SPREAD)
    reach = special.stdtrit(count - 1, 1 - rate) * np.sqrt(1 + 1 / count)
    return np.median(levels) + reach * spread
