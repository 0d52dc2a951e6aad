"""The report on components also scores the large parts alone, and counts parts by photo."""

from collections import Counter
from pathlib import Path

from aoi.pipeline.evaluation.matching import only_large
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.summary import without_classes
from aoi.pipeline.evaluation.uncertainty import Units, intervals
from aoi.pipeline.report.reporting import Evaluation, ReportSections
from aoi.pipeline.tasks.components.params import LARGE_PART, PartParams

_MOST_PHOTOS = _MOST_PARTS = 100


def report_sections(evaluation: Evaluation[PartParams]) -> ReportSections:
    """Score the parts to which the components paper's method applies, or else list the faults."""
    results, test = evaluation.results, evaluation.results.test
    if test.scoring.has_verdicts:
        return _calls_by_part(evaluation)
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


def _calls_by_part(evaluation: Evaluation[PartParams]) -> ReportSections:
    """The false calls against the number of sound parts, and the parts that are called most."""
    results, test = evaluation.results, evaluation.results.test
    images = results.scored("test").query("not unboxed")
    parts = results.boxes.groupby("image").size().reindex(images["template"])
    faulty = int((test.labels["label"] != "extra").sum())
    # Without labels the model finds a good board's parts, and their number is not stored.
    sound = None if parts.isna().any() else int(parts.sum()) - faulty
    named = test.calls.dropna(subset="part") if "part" in test.calls else test.calls[:0]
    boards = images.set_index("image")["template"]
    keys = list(zip(named["image"].map(boards), named.get("part", ()), named["label"]))
    wrong = Counter(key for key, is_correct in zip(keys, named["correct"]) if not is_correct)
    rows = [(*key, calls, wrong[key]) for key, calls in Counter(keys).most_common(_MOST_PARTS)]
    template = Path(__file__).with_name("faults.html.j2")
    return ReportSections({"sound_parts": sound}, template, {"calls": rows})
