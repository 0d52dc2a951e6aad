"""A photo is scored by its verdict, wherever on it the model points."""

from aoi.pipeline.evaluation import metrics
from aoi.pipeline.evaluation.metrics import MatchRule, Scoring

SCORING = Scoring(
    match=MatchRule(iou=0, by_class=False, whole_image=True),
    headline={
        "auroc": metrics.AUROC,
        "bad_pass_rate": metrics.BAD_PASS_RATE,
        "good_reject_rate": metrics.GOOD_REJECT_RATE,
    },
    escape_limits=("max_bad_pass_rate",),
)
