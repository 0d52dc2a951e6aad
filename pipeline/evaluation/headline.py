"""How metrics are put into words."""

from pathlib import Path

from aoi.pipeline.errors import counted
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.task import get_task


def headline(name: str, metrics: JsonObject, report: Path) -> str:
    """What was measured, on what, and where to read more."""
    task = get_task(metrics["task"])
    images, things = metrics[f"{task.image_noun}s"], metrics[f"{task.object_noun}s"]
    kind = f"{'simulated ' if metrics['data'] == 'simulated' else ''}test {task.image_noun}"
    lines = [
        f"{name}: {counted(images, kind)} with {counted(things, f'labelled {task.object_noun}')}"
    ]
    if unlabelled := metrics["unlabelled_in_test"]:
        lines[0] += f"; {unlabelled:,} more with no label, and so not scored"
    if metrics["trained_on"] == "synthetic":
        lines.append("  the model was trained on synthetic defects only")
    if things:
        figures = [f"{m.title} {m.show(metrics[key])}" for key, m in task.scoring.headline.items()]
        lines.append(f"  {'; '.join(figures[:3])}")
    if images:
        lines.append(f"  escapes {metrics['escapes']:,}, false calls {metrics['false_calls']:,}")
    if "seen_groups" in metrics:
        key, metric = next(iter(task.scoring.headline.items()))
        seen, unseen = metrics["seen_groups"][f"{task.image_noun}s"], metrics["unseen_groups"][key]
        lines.append(
            f"  {seen:,} of them share a group or their pixels with training; "
            f"on the others: {metric.title} {metric.show(unseen)}"
        )
    return "\n".join([*lines, f"  report: {report}"])
