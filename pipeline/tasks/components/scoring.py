"""The components paper's measures: a part is found at an IoU above 0.5, whatever its class."""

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
