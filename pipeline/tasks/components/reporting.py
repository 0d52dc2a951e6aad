"""The report on components also scores the large parts alone, and counts parts by photo."""

from collections import Counter
from pathlib import Path

from aoi.pipeline.evaluation.matching import only_large
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.summary import without_classes
from aoi.pipeline.evaluation.uncertainty import Units, intervals
from aoi.pipeline.report.reporting import Evaluation, ReportSections
from aoi.pipeline.tasks.components.params import LARGE_PART, PartParams

_MOST_PHOTOS = 100


def report_sections(evaluation: Evaluation[PartParams]) -> ReportSections:
    """Score the parts to which the components paper's method applies."""
    results, test = evaluation.results, evaluation.results.test
    tables = only_large(results.scored_predictions, results.boxes, LARGE_PART, test.scoring.match)
    large = Scorer(test.images, *tables, results.threshold, results.task)
    found, labelled = (Counter(zip(t["image"], t["label"])) for t in (test.calls, test.labels))
    classes = evaluation.params.annotate.classes
    values = {
        "large_side": LARGE_PART,
        "large_intervals": intervals(large, Units.of(results.scored("test"))),
        "classes": classes,
        "inventory": {
            image: [(found[image, name], labelled[image, name]) for name in classes]
            for image in test.images[:_MOST_PHOTOS]
        },
    }
    metrics = {"large_parts": without_classes(large.summary())}
    return ReportSections(metrics, Path(__file__).with_name("report.html.j2"), values)
