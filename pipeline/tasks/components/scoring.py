"""Parts are scored as in the components paper: at an IoU above 0.5, whatever their class.

Faults, on photos that have a good board, need the right label.
"""

from dataclasses import replace

from aoi.pipeline.evaluation import metrics
from aoi.pipeline.evaluation.metrics import MatchRule, Scoring

SCORING = Scoring(
    match=MatchRule(iou=0.5, by_class=False),
    headline={
        "precision": replace(metrics.PRECISION, title="Precision, any class"),
        "recall": replace(metrics.RECALL, title="Recall, any class"),
        "map50": metrics.MAP50,
        "f_score": replace(metrics.F_SCORE, title="F-score, any class"),
        "map50_95": metrics.MAP50_95,
    },
    class_ap="ap50",
    has_verdicts=False,
    escape_limits=("min_recall",),
)

FAULT_SCORING = Scoring(
    match=MatchRule(iou=0.33),  # a fault's box may be drawn around the part, or around its place
    headline={
        "recall": replace(metrics.RECALL, title="Faults found and named"),
        "precision": metrics.PRECISION,
        "f_score": metrics.F_SCORE,
        "bad_pass_rate": metrics.BAD_PASS_RATE,
        "good_reject_rate": metrics.GOOD_REJECT_RATE,
    },
    class_ap="ap33",
    escape_limits=("min_recall",),
)
