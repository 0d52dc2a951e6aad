"""The report's curves, as SVG that is the same on every run."""

import io
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "svg.hashsalt": "aoi",
    "svg.fonttype": "none",
    "text.parse_math": False,  # a class may have $ in its name
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


@matplotlib.rc_context(_STYLE)
def precision_recall(curves: pd.DataFrame, iou: float) -> bytes:
    """A curve for each class, from the columns label, recall and precision."""
    title = f"Precision against recall, IoU {iou}" if iou else "Precision against recall"
    axes = _axes(title, "Recall", "Precision")
    by_class = dict(list(curves.groupby("label")))
    lines = [axes.plot(c["recall"], c["precision"], marker=".", ms=3)[0] for c in by_class.values()]
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
    if 0 < len(lines) <= 12:
        axes.legend(lines, list(by_class), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return _svg(axes)


@matplotlib.rc_context(_STYLE)
def operating_point(points: pd.DataFrame, threshold: float) -> bytes:
    """Escapes and false calls at each threshold, with the chosen one marked."""
    axes = _axes("Escapes against false calls", "Threshold", "Count on the test split")
    for column, name in (("escapes", "escapes"), ("false_calls", "false calls")):
        axes.step(points["threshold"], points[column], where="post", label=name)
    axes.axvline(threshold, color="black", linestyle=":", label="threshold in use")
    axes.set_yscale("symlog", linthresh=10)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlim=(0, 1), ylim=(0, None))
    axes.legend(framealpha=1, edgecolor="none")
    return _svg(axes)


@matplotlib.rc_context(_STYLE)
def training(curve: pd.DataFrame) -> bytes:
    """The loss over the steps, from the columns step and loss."""
    axes = _axes("Training", "Step", "Mean loss on train")
    axes.plot(curve["step"], curve["loss"], marker=".", ms=3)
    axes.set(xlim=(0, None), ylim=(0, None))
    return _svg(axes)


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(figsize=(5.4, 3.7), layout="tight").subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    return axes


def _svg(axes: Axes) -> bytes:
    svg = io.BytesIO()
    axes.figure.canvas.print_figure(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
