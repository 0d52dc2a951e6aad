"""Whether a model does better than guessing."""

import numpy as np
from scipy import special

from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.evaluation.scoring import Scorer

# All set by hand. Informedness (Youden's J) is the share of bad parts rejected less that of good.
_FEWEST = 5  # images or labels, below which the answer is None
_NO_INFORMEDNESS, _CLEAR_INFORMEDNESS = 0.1, 0.5
_SIGNIFICANCE = 0.05
_NO_F_SCORE = 0.1


def beats_chance(results: Results) -> bool | None:
    """Whether the model beats guessing on test, or on val if test is inconclusive; else None."""
    verdict = _beats_chance(results.test)
    return _beats_chance(results.val) if verdict is None else verdict


def _beats_chance(scorer: Scorer) -> bool | None:
    """Whether the model beats guessing on one split; None if the sample is inconclusive.

    The boxes must have an F-score above `_NO_F_SCORE`. The verdicts must have an informedness above
    `_NO_INFORMEDNESS` that is significant by Fisher's exact test.
    """
    tally = scorer.per_image
    labels, calls, found = (int(n.sum()) for n in (tally.labels, tally.calls, tally.found))
    by_boxes = 2 * found > _NO_F_SCORE * (labels + calls) if labels >= _FEWEST else None
    bad, passed, good, rejected = (
        int(n.sum()) for n in (tally.bad, tally.bad_passed, tally.good, tally.good_rejected)
    )
    if by_boxes is False or not scorer.scoring.has_verdicts or bad + good < _FEWEST:
        return by_boxes
    if not bad or not good:  # a coin is right half of the time
        return False if 2 * (passed + rejected) >= bad + good else by_boxes
    informedness = 1 - passed / bad - rejected / good
    if informedness <= _NO_INFORMEDNESS:
        return False
    if _fisher_p(bad - passed, bad, rejected, good) < _SIGNIFICANCE:
        return True
    return False if informedness < _CLEAR_INFORMEDNESS else None


def _fisher_p(caught: int, bad: int, rejected: int, good: int) -> float:
    """One-sided Fisher's exact test: the chance that random rejects catch `caught` or more."""

    def log_choices(n: int, k: np.ndarray | int) -> np.ndarray:
        return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)

    rejects = caught + rejected
    ours = np.arange(caught, min(bad, rejects) + 1)
    ways = log_choices(bad, ours) + log_choices(good, rejects - ours)
    return float(np.exp(ways - log_choices(bad + good, rejects)).sum())
