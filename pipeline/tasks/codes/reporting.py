"""The report on codes also has results by kind of defect and on synthetic frames, and heat maps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from aoi.pipeline import tables
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.inference.detector import Detector
from aoi.pipeline.report.reporting import Evaluation, Reporting, Study
from aoi.pipeline.rows import TileRow
from aoi.pipeline.samples import Sample
from aoi.pipeline.scans.windows import View, Window
from aoi.pipeline.synthesis import SyntheticSample
from aoi.pipeline.tasks.codes.explanations import explain
from aoi.pipeline.tasks.codes.locator.lettering import NoCodeFound, lettering_of
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tasks.codes.synthesis import synthesize_split

_KIND_COLUMNS = ("kind", "defect")  # of the manifest


def study(evaluation: Evaluation[CodeParams]) -> Study:
    """Damage test's good frames, and score the model on those too."""
    results, detector = evaluation.results, Detector.load(evaluation.model)
    test = results.test
    synthetic, methods = _score_synthetic(evaluation, detector)
    both = Scorer(
        [*test.images, *synthetic.images],
        pd.concat([test.calls, synthetic.calls]),
        pd.concat([test.labels, synthetic.labels]),
        results.threshold,
        results.task,
    )
    metrics = {
        "by_kind": _errors_by_kind(_stated_kinds(results), test),
        "synthetic": synthetic.summary() | {"by_kind": _errors_by_kind(methods, synthetic)},
        "with_synthetic": both.summary(),
    }
    explanations = []
    if isinstance(detector.runner, FrameRunner):  # only a network has feature maps
        explanations = explain(detector.runner, results, evaluation.tiles, evaluation.store)
    template = Path(__file__).with_name("report.html.j2")
    return Study(metrics, template, {"explanations": explanations})


def _stated_kinds(results: Results) -> list[str | None]:
    """For each test frame, the manifest's kind of defect; None for a good frame."""
    stated = (
        next((value for key, value in pairs if key.casefold() in _KIND_COLUMNS), "not stated")
        for pairs in results.scored("test")["columns"]
    )
    return [kind if bad else None for kind, bad in zip(stated, results.test.per_image.labels)]


def _score_synthetic(
    evaluation: Evaluation[CodeParams], detector: Detector
) -> tuple[Scorer, list[str]]:
    """The scorer of the synthetic frames, and the method that made each."""
    names, methods, predictions, truth = [], [], [], []
    for number, sample in enumerate(_damaged_test_frames(evaluation)):
        name, view = f"/synthetic-{number}", View(sample.source.window.xyxy, sample.planes)
        predictions += [{**box, "image": name} for box in detector.predict([view])]
        truth += [{**box, "image": name} for box in sample.boxes]
        names.append(name)
        methods.append(sample.method)
    scored = (
        tables.from_rows(predictions, tables.PREDICTIONS),
        tables.from_rows(truth, tables.BOXES),
    )
    return Scorer(names, *scored, evaluation.results.threshold, evaluation.results.task), methods


def _damaged_test_frames(evaluation: Evaluation[CodeParams]) -> Iterator[SyntheticSample]:
    test, tiles, store = evaluation.results.test, evaluation.tiles, evaluation.store
    tiles = tiles[tiles["image"].isin(test.images.difference(test.labels["image"]))]
    good = [
        Sample(tile["image"], "test", "labelled", Window.of_tile(tile), [])
        for tile in tables.records(tiles, TileRow)
    ]
    settings = evaluation.params.synthesize.model_copy(update={"frames": "balanced"})
    if good:
        with suppress(NoCodeFound):  # then there is nothing to damage, and the counts show none
            lettering = lettering_of(good, store, settings.ink)
            yield from synthesize_split(good, store, lettering, settings, evaluation.cores)


def _errors_by_kind(kinds: Sequence[str | None], scorer: Scorer) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"frames": 0, "wrong": 0})
    errors = scorer.per_image.escapes + scorer.per_image.false_calls
    for kind, wrong in zip(kinds, errors.tolist()):
        if kind:
            counts[kind]["frames"] += 1
            counts[kind]["wrong"] += wrong
    return dict(sorted(counts.items()))


PLUGIN: Reporting[CodeParams] = study
