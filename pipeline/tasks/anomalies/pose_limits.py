"""Pose limits: where, at which turn and how large the good parts lie in their photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from aoi.pipeline.tasks.anomalies.registration import EVERY_TURN, TURN_STEP, turn_between

# All set by hand, so that 20 photos of an evenly or normally scattered line reject next to none.
_RANGE_SHARE = 0.5  # of the range seen, by which it is widened at each end
_LEAST_SLACK = 0.08, 0.08, 0.05  # and by this: of the part's size along x and y, and of its scale
_LEAST_TURN = 5  # degrees
_GAP_QUANTILE, _GAP_TIMES = 0.8, 4  # of the gaps between neighbouring turns
_LEAST_UNSEEN, _UNSEEN_TIMES = 0.005, 1.5


class Placement(NamedTuple):
    """How one part lies."""

    x: float  # of its centre from the photo's, in part sizes
    y: float
    scale: float  # 1 for the size of the golden picture
    turn: float  # degrees
    unseen: float  # the share of it that is outside the photo


@dataclass(frozen=True)
class PoseLimits:
    """`low` and `high` bound x, y and scale. A turn must be within `slack` degrees of one seen."""

    low: list[float]
    high: list[float]
    turns: list[float]
    slack: float
    most_unseen: float

    @classmethod
    def of(cls, good: Sequence[Placement]) -> Self:
        """The limits that two or more placements show, with room for those not yet seen."""
        places, turns, unseen = np.split(np.array(good), [3, 4], axis=1)
        room = _RANGE_SHARE * np.ptp(places, axis=0) + _LEAST_SLACK
        nearest = np.partition(turn_between(turns, turns.T), 1)[:, 1]
        return cls(
            (places.min(0) - room).tolist(),
            (places.max(0) + room).tolist(),
            np.unique(turns.round(1)).tolist(),
            float(_LEAST_TURN + _GAP_TIMES * np.quantile(nearest, _GAP_QUANTILE)),
            float(_LEAST_UNSEEN + _UNSEEN_TIMES * unseen.max()),
        )

    def allows(self, placement: Placement) -> bool:
        """Whether a part lies as good ones do."""
        is_in_range = all(a <= own <= b for a, own, b in zip(self.low, placement, self.high))
        is_seen = placement.unseen <= self.most_unseen
        return is_in_range and is_seen and self._from_nearest(placement.turn) <= self.slack

    @property
    def turns_to_try(self) -> list[int]:
        """Those of EVERY_TURN from which registration reaches each turn that is allowed."""
        reach = self.slack + TURN_STEP / 2
        return [turn for turn in EVERY_TURN if self._from_nearest(turn) <= reach]

    def _from_nearest(self, turn: float) -> float:
        return float(turn_between(np.array(self.turns), turn).min())
