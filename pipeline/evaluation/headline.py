"""Metrics as text for the terminal. Escapes and false rejects come first."""

from pathlib import Path

from aoi.pipeline.evaluation.metrics import NOT_MEASURED, percent
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import Task, get_task
from aoi.pipeline.system.errors import counted

_METRICS_SHOWN = 3


def out_of(part: int | None, whole: int) -> str:
    """A count with what it is out of, as in "2 of 20"."""
    return f"{part:,} of {whole:,}" if whole and part is not None else NOT_MEASURED


def mistake_counts(summary: JsonObject, task: Task) -> str:
    """The counts of bad parts passed and good ones rejected, or else of escapes and false calls."""
    if "bad_images" not in summary:
        return _box_mistakes(summary, task)
    return (
        f"bad parts passed {out_of(summary['bad_passed'], summary['bad_images'])}; "
        f"good parts rejected {out_of(summary['good_rejected'], summary['good_images'])}"
    )


def cautions(metrics: JsonObject) -> list[str]:
    """Warnings that qualify the figures in metrics.json. The report shows the same ones."""
    task, said = get_task(metrics["task"]), []
    image, objects = task.image_noun, f"{task.object_noun}s"
    if metrics.get("better_than_chance") is False:
        said.append("this model is no better than chance")
    if metrics["trained_on"] == "synthetic":
        said.append(f"the model was trained on synthetic {objects} only")
    if metrics["threshold_from"] == "synthetic" and (counts := metrics.get("threshold_rests_on")):
        said.append(
            f"the threshold rests on {counts['real']:,} real and {counts['synthetic']:,} synthetic "
            f"{objects} in val"
        )
    if metrics["threshold_from"] == "default":
        said.append("the threshold is a default, since val has nothing to choose one on")
    if (imported := metrics.get("imported")) and (count := imported["may_have_learnt_in_test"]):
        seen, day = counted(count, f"test {image}"), imported["exported"]
        later = f"; only those dated after its export on {day} are sure to be new" if day else ""
        said.append(f"the model was trained elsewhere, and may have learnt from {seen}{later}")
    not_scored = {
        "unboxed_in_test": "marked defective with no box, and so scored by verdict alone",
        "unlabelled_in_test": "with no label, and so not scored",
        "excluded_in_test": "excluded, and so not scored",
    }
    for key, how in not_scored.items():
        if metrics.get(key):
            said.append(f"{counted(metrics[key], f'test {image}')} {how}")
    return said + metrics.get("cautions", [])


def headline(name: str, metrics: JsonObject, report: Path | None) -> str:
    """The summary of metrics.json that `evaluate` and `aoi status` print."""
    task = get_task(metrics["task"])
    noun, headline_metrics = task.image_noun, list(task.scoring.headline.items())
    images = metrics[f"{noun}s"] + metrics.get("unboxed_in_test", 0)
    kind = "simulated test" if metrics["data"] == "simulated" else "test"
    objects = counted(metrics[f"{task.object_noun}s"], f"labelled {task.object_noun}")
    lines = [
        f"{name}: {mistake_counts(metrics, task)}",
        f"on {counted(images, f'{kind} {noun}')} with {objects}",
    ]
    if unlabelled := metrics.get("unlabelled"):
        failed = metrics["unlabelled_failed"]
        share = f"{out_of(failed, unlabelled)} ({percent(failed / unlabelled)})"
        lines.append(f"unlabelled {noun}s that fail: {share}")
    shown = headline_metrics[:_METRICS_SHOWN]
    lines.append("; ".join(f"{metric.title} {metric.show(metrics[key])}" for key, metric in shown))
    if "bad_images" in metrics:
        lines.append(_box_mistakes(metrics, task))
    if "seen_groups" in metrics:
        key, metric = headline_metrics[0]
        seen, unseen = metrics["seen_groups"][f"{noun}s"], metrics["unseen_groups"][key]
        lines.append(
            f"{seen:,} of them share a group or their pixels with training; "
            f"on the others: {metric.title} {metric.show(unseen)}"
        )
    lines += cautions(metrics)
    lines += [f"model: {model}"] if (model := metrics.get("model_name")) else []
    return "\n  ".join([*lines, f"report: {report}"] if report else lines)


def _box_mistakes(summary: JsonObject, task: Task) -> str:
    escapes = out_of(summary["escapes"], summary[f"{task.object_noun}s"])
    false_calls = f"{summary['false_calls']:,}" if summary[f"{task.image_noun}s"] else NOT_MEASURED
    return f"escapes {escapes}; false calls {false_calls}"
