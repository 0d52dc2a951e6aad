"""Any call fails a part. The verdict says so if the part is absent or lies in the wrong place."""

from collections.abc import Sequence

from aoi.pipeline.inference.verdicts import VerdictRule
from aoi.pipeline.rows import ScoredBox, Verdict
from aoi.pipeline.tasks.anomalies.params import MISPLACED, NO_PART

_REASONS = {
    NO_PART: "the part that the model learnt is not to be seen",
    MISPLACED: "the part lies as no good one did: shifted, turned, out of view or of another size",
}


class AnomalyVerdicts(VerdictRule):
    """An absent or misplaced part has a call with the score 1, which no threshold lets pass."""

    def decide(
        self, calls: Sequence[ScoredBox], uncovered: Sequence[list[int]]
    ) -> tuple[Verdict, str | None]:
        return ("fail", _REASONS.get(calls[0]["label"])) if calls else ("pass", None)


PLUGIN = AnomalyVerdicts()
