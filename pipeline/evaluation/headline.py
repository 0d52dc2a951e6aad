"""How metrics are put into words."""

from pathlib import Path

from aoi.pipeline.errors import counted
from aoi.pipeline.tasks import TASKS


def lower_is_better(metric: str) -> bool:
    return "/" not in metric and metric.endswith(("_per_scan", "_rate"))


def show(metric: str, value: float | None, sign: str = "") -> str:
    """A figure as people read it. With `sign` "+" it is a difference, in points."""
    if value is None:
        return "n/a"
    if "/" not in metric and metric.endswith("_per_scan"):
        return f"{value:{sign}.3f}"
    return f"{100 * value:{sign}.2f}" + ("" if sign else "%")


def headline(name: str, metrics: dict, report: Path) -> str:
    """What was measured, on what, and where to read more."""
    task = TASKS[metrics["task"]]
    images, things = metrics[f"{task.image}s"], metrics[f"{task.thing}s"]
    kind = "simulated " * (metrics["data"] == "simulated") + f"test {task.image}"
    lines = [f"{name}: {counted(images, kind)} with {counted(things, f'labelled {task.thing}')}"]
    if unlabelled := metrics["unlabelled_in_test"]:
        lines[0] += f"; {unlabelled:,} more with no label, and so not scored"
    if metrics["trained_on"] == "synthetic":
        lines.append("  the model was trained on synthetic defects only")
    if things:
        figures = [f"{title} {show(key, metrics[key])}" for key, title in task.titles.items()]
        lines.append(f"  {'; '.join(figures[:3])}")
    if images:
        lines.append(f"  escapes {metrics['escapes']:,}, false calls {metrics['false_calls']:,}")
    if "seen_groups" in metrics:
        key, title = next(iter(task.titles.items()))
        seen, unseen = metrics["seen_groups"][f"{task.image}s"], metrics["unseen_groups"][key]
        lines.append(
            f"  {seen:,} of them share a group or their pixels with training; "
            f"on the others: {title} {show(key, unseen)}"
        )
    return "\n".join([*lines, f"  report: {report}"])
