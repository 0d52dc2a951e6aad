"""Results with planted mistakes, for any task."""

from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.task import get_task

BOX = {"x1": 0, "y1": 0, "x2": 9, "y2": 9}
# By kind of image: its state, its verdict, and whether the model calls it.
KINDS = {
    "found": ("labelled", "defective", True),
    "missed": ("labelled", "defective", False),
    "good": ("clean", "good", False),
    "rejected": ("clean", "good", True),
    "unboxed_caught": ("unlabelled", "defective", True),
    "unboxed_passed": ("unlabelled", "defective", False),
    "unlabelled": ("unlabelled", None, False),
    "unlabelled_failed": ("unlabelled", None, True),
    "excluded": ("excluded", "defective", False),
}


def planted(task="defects", label=None, val=None, train=None, **test):
    """Each split has so many images of each of KINDS. Images are numbered in the order of KINDS."""
    task = get_task(task)
    label = label or task.params().annotate.classes[0]
    rows, boxes, calls = [], [], []
    for split, counts in (("test", test), ("val", val or {}), ("train", train or {})):
        for kind, (state, verdict, called) in KINDS.items():
            for _ in range(counts.get(kind, 0)):
                name = str(len(rows))
                about = {"image": name, "hash": name, "group": f"g{len(rows) // 2}", "columns": []}
                verdict = verdict if task.scoring.has_verdicts else None
                rows.append(
                    about
                    | {"split": split, "state": state, "verdict": verdict, "seen_group": False}
                    | {"width": 20, "height": 20}
                )
                box = {"image": name, "box_id": "b", "label": label, "score": 0.9, **BOX}
                boxes += [box] if state in ("labelled", "excluded") else []
                calls += [box] if called else []
    images, labels, splits = (
        tables.from_rows(rows, s) for s in (tables.IMAGES, tables.LABELS, tables.SPLITS)
    )
    boxes, calls = (
        tables.from_rows(boxes, tables.BOXES),
        tables.from_rows(calls, tables.PREDICTIONS),
    )
    return Results(images, labels, boxes, splits, calls, 0.5, task)
