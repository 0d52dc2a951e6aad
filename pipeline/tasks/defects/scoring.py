"""DeepPCB's measures: a match needs the right class and an IoU above 0.33."""

from aoi.pipeline.evaluation import metrics
from aoi.pipeline.evaluation.metrics import MatchRule, Metric, Scoring, ratio

SCORING = Scoring(
    match=MatchRule(iou=0.33),
    headline={
        "map33": metrics.MAP33,
        "f_score": metrics.F_SCORE,
        "map50_95": metrics.MAP50_95,
        "map50": metrics.MAP50,
        "precision": metrics.PRECISION,
        "recall": metrics.RECALL,
        "escapes_per_scan": Metric(
            "Escapes per scan",
            lambda t: ratio(t.escapes, t.images),
            lower_is_better=True,
            is_share=False,
            events=lambda t: t.escapes,
            trials=lambda t: t.images,
        ),
        "false_calls_per_scan": Metric(
            "False calls per scan",
            lambda t: ratio(t.false_calls, t.images),
            lower_is_better=True,
            is_share=False,
            needs=lambda t: t.images,
            rests_on=lambda t: t.images,
            events=lambda t: t.false_calls,
            trials=lambda t: t.images,
        ),
        "bad_pass_rate": metrics.BAD_PASS_RATE,
        "good_reject_rate": metrics.GOOD_REJECT_RATE,
    },
    class_ap="ap33",
    aliases={"defective_scans_passed": "bad_passed", "clean_scans_failed": "good_rejected"},
    escape_limits=("min_recall",),
)
