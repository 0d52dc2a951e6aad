"""The inkjet paper's measures. A frame has at most one label and one call, which always match."""

from aoi.pipeline.evaluation.metrics import MatchRule, Scoring, proportion

SCORING = Scoring(
    match=MatchRule(iou=0),
    headline={
        "accuracy": proportion(
            "Accuracy",
            lambda t: t.images - t.escapes - t.false_calls,
            lambda t: t.images,
            lower_is_better=False,
            needs=lambda t: t.bad * t.good,
        ),
        "omission_rate": proportion(
            "Omission rate", lambda t: t.escapes, lambda t: t.labels, lower_is_better=True
        ),
        "false_reject_rate": proportion(
            "False reject rate",
            lambda t: t.false_calls,
            lambda t: t.images - t.labels,
            lower_is_better=True,
        ),
        "false_detection_rate": proportion(
            "False detection rate",
            lambda t: t.false_calls,
            lambda t: t.images,
            lower_is_better=True,
            needs=lambda t: t.good,
        ),
    },
    escape_limits=("max_omission_rate",),
)
