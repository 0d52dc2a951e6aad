"""What sets the three tasks apart. All else exists once, and asks here."""

from dataclasses import dataclass

DEFECTIVE = "defective"  # the one class of `codes`


@dataclass(frozen=True)
class Task:
    name: str
    image: str  # what an image is called
    thing: str  # and what is looked for in it
    iou: float  # a prediction must overlap a label by more than this
    by_class: bool  # whether it must also name the class, to count in precision and recall
    titles: dict[str, str]  # the headline metrics, the most telling first
    class_ap: str | None  # the average precision by which a class is judged
    # Modules, named and not imported, so that a stage loads only its own task's.
    cutting: str
    synthesis: str

    @property
    def has_templates(self) -> bool:
        return self.name == "defects"

    @property
    def by_verdict(self) -> bool:
        """Whether labels are verdicts. A defective image then has one box, over all of it."""
        return self.name == "codes"

    @property
    def finds_faults(self) -> bool:
        return self.name != "components"


DEFECTS = Task(
    name="defects",
    image="scan",
    thing="defect",
    iou=0.33,
    by_class=True,
    titles={
        "map33": "mAP at IoU 0.33",
        "f_score": "F-score",
        "map50_95": "mAP at IoU 0.5:0.95",
        "map50": "mAP at IoU 0.5",
        "precision": "Precision",
        "recall": "Recall",
        "escapes_per_scan": "Escapes per scan",
        "false_calls_per_scan": "False calls per scan",
    },
    class_ap="ap33",
    cutting="aoi.pipeline.scans.survey",
    synthesis="aoi.pipeline.synthesis.boards",
)
CODES = Task(
    name="codes",
    image="frame",
    thing="defect",
    iou=0,
    by_class=True,
    titles={
        "accuracy": "Accuracy",
        "omission_rate": "Omission rate",
        "false_reject_rate": "False reject rate",
        "false_detection_rate": "False detection rate",
    },
    class_ap=None,
    cutting="aoi.pipeline.scans.plain",
    synthesis="aoi.pipeline.synthesis.codes",
)
COMPONENTS = Task(
    name="components",
    image="photo",
    thing="part",
    iou=0.5,
    by_class=False,
    titles={
        "precision": "Precision, any class",
        "recall": "Recall, any class",
        "map50": "mAP at IoU 0.5",
        "f_score": "F-score, any class",
        "map50_95": "mAP at IoU 0.5:0.95",
    },
    class_ap="ap50",
    cutting="aoi.pipeline.scans.plain",
    synthesis="aoi.pipeline.synthesis.parts",
)
TASKS = {task.name: task for task in (DEFECTS, CODES, COMPONENTS)}
