"""The precision-recall curve, and the choice of the threshold on it."""

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.matching import UNMATCHED, as_counted, headline_match
from aoi.pipeline.evaluation.metrics import MatchRule
from aoi.pipeline.system.errors import InputError

DEFAULT_THRESHOLD = 0.5


def operating_points(
    predictions: pd.DataFrame, truth: pd.DataFrame, rule: MatchRule
) -> pd.DataFrame:
    """Counts and rates with each distinct score as the threshold, from the highest down."""
    ranked = as_counted(predictions, rule).sort_values("score", ascending=False, kind="stable")
    hits = headline_match(ranked, truth, rule) != UNMATCHED
    found, false = hits.cumsum(), (~hits).cumsum()
    points = pd.DataFrame(
        {
            "threshold": ranked["score"].to_numpy(),
            "escapes": len(truth) - found,
            "false_calls": false,
            "precision": found / (found + false),
            "recall": found / len(truth) if len(truth) else np.nan,
            "f_score": 2 * found / (found + false + len(truth)) if len(truth) else np.nan,
        }
    )
    return points.drop_duplicates("threshold", keep="last").reset_index(drop=True)


def choose_threshold(
    predictions: pd.DataFrame, truth: pd.DataFrame, required_recall: float | None, rule: MatchRule
) -> float:
    """The middle of the thresholds that reach `required_recall` and have nearly the best F-score.

    F-score is almost flat over a wide range, so its peak is noisy. Nearly the best means within two
    standard errors. If val is separated perfectly, the result is the middle of the gap. If no
    prediction matches a label, it is DEFAULT_THRESHOLD, or InputError with a `required_recall`.
    """
    points = operating_points(predictions, truth, rule)
    points["span"] = points["threshold"] - points["threshold"].shift(-1, fill_value=0)
    allowed = points[points["recall"] >= (required_recall or 1e-9)]
    if allowed.empty and required_recall:
        raise InputError(
            f"no threshold reaches train.required_recall {required_recall:g} on val; the most is "
            f"{np.max(points['recall'].to_numpy(), initial=0):.4f}. Lower it, or train for longer"
        )
    if allowed.empty:
        return DEFAULT_THRESHOLD
    calls = len(truth) - allowed["escapes"] + allowed["false_calls"]
    best = allowed["f_score"].idxmax()
    shortfall = (allowed["f_score"][best] - allowed["f_score"]) * (calls + len(truth))  # in errors
    # Two thresholds differ only in the calls between them, which bounds the variance.
    errors = allowed["escapes"][best] + allowed["false_calls"][best]
    good = allowed[shortfall <= 2 * np.sqrt(np.minimum((calls - calls[best]).abs(), errors))]
    return round(float(np.average(good["threshold"] - good["span"] / 2, weights=good["span"])), 7)


def uncertainty(scores: np.ndarray, threshold: float) -> np.ndarray:
    """For each score: 1 right on the threshold, falling linearly to 0 at a score of 0 or 1."""
    return np.interp(scores, [0, threshold, 1], [0, 1, 0])
