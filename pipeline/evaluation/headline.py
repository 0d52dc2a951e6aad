"""The names of the metrics, and how they are put into words."""

from pathlib import Path

TITLES = {
    "map33": "mAP at IoU 0.33",
    "map50": "mAP at IoU 0.5",
    "map50_95": "mAP at IoU 0.5:0.95",
    "precision": "Precision",
    "recall": "Recall",
    "f_score": "F-score",
    "escapes_per_scan": "Escapes per scan",
    "false_calls_per_scan": "False calls per scan",
}
LOWER_IS_BETTER = ("escapes_per_scan", "false_calls_per_scan")


def show(metric: str, value: float | None, sign: str = "") -> str:
    """A figure as people read it. With `sign` "+" it is a difference, in points."""
    if value is None:
        return "n/a"
    if metric in LOWER_IS_BETTER:
        return f"{value:{sign}.3f}"
    return f"{100 * value:{sign}.2f}" + ("" if sign else "%")


def headline(name: str, metrics: dict, report: Path) -> str:
    """What was measured, on what, and where to read more."""
    kind = "simulated test scans" if metrics["data"] == "simulated" else "test scans"
    lines = [f"{name}: {metrics['scans']:,} {kind} with {metrics['defects']:,} labelled defects"]
    if metrics["trained_on"] == "synthetic":
        lines.append("  the model was trained on synthetic defects only")
    if metrics["defects"]:
        figures = (
            f"{TITLES[key]} {show(key, metrics[key])}" for key in ("map33", "map50_95", "f_score")
        )
        lines.append(f"  {', '.join(figures)}")
    if metrics["scans"]:
        lines.append(f"  escapes {metrics['escapes']:,}, false calls {metrics['false_calls']:,}")
    return "\n".join([*lines, f"  report: {report}"])
