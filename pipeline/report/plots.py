"""The tables behind the report's curves, which are also written for `dvc plots`."""

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.thresholds import operating_points
from aoi.pipeline.schema.rows import JsonObject

_CURVE_POINTS = 120


def plot_tables(test: Scorer, provenance: JsonObject) -> dict[str, pd.DataFrame]:
    """Each plot's table, by its file name without .csv. `provenance` is from model.json."""
    rule, predictions = test.scoring.match, test.predictions
    curves = []
    for name, labels in test.labels.groupby("label"):
        of_class = predictions[(predictions["label"] == name) | rule.whole_image]
        curves.append(_thin(operating_points(of_class, labels, rule)).assign(label=name))
    curves = curves or [pd.DataFrame(columns=["label", "recall", "precision"])]
    return {
        "precision_recall": pd.concat(curves)[["label", "recall", "precision"]],
        "operating_points": _thin(operating_points(predictions, test.labels, rule)),
        "training": _training_curve(provenance),
    }


def _training_curve(provenance: JsonObject) -> pd.DataFrame:
    """The mean loss of each run of steps, with its last step. Empty if the model is no network."""
    losses = provenance.get("losses", [])
    stretches = np.array_split(range(provenance["recipe"]["steps"]), len(losses)) if losses else []
    return pd.DataFrame({"step": [steps[-1] + 1 for steps in stretches], "loss": losses})


def _thin(points: pd.DataFrame) -> pd.DataFrame:
    """At most _CURVE_POINTS rows, evenly spaced along the curve, to keep git diffs small."""
    if len(points) <= _CURVE_POINTS:
        return points
    travelled = points[["threshold", "precision", "recall"]].diff().abs().sum(axis=1).cumsum()
    wanted = np.searchsorted(travelled, np.linspace(0, travelled.iloc[-1], _CURVE_POINTS))
    return points.iloc[np.unique(wanted)]
