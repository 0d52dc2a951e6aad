"""The report on codes also has results by kind of defect and on synthetic frames, and heat maps."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aoi.pipeline.evaluation.results import Results, stated_kinds
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.inference.inspector import Inspector, load_inspector
from aoi.pipeline.report import pictures
from aoi.pipeline.report.mistakes import MOST_LISTED, Gallery, Mistake
from aoi.pipeline.report.reporting import Evaluation, ReportSections
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.samples.synthesis import SyntheticSample
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.tasks.codes.barcodes.checking import BARCODES, BarcodeSettings
from aoi.pipeline.tasks.codes.explanations import explain
from aoi.pipeline.tasks.codes.locator.lettering import NoCodeFound
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tasks.codes.models.spotter.runner import SpotterRunner
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tasks.codes.synthesis import learn_look, synthesize_split
from aoi.pipeline.tasks.codes.transcripts import reading_metrics, transcripts
from aoi.pipeline.tiles.windows import View, Window

_TEMPLATE = Path(__file__).with_name("report.html.j2")


def report_sections(evaluation: Evaluation[CodeParams]) -> ReportSections:
    """Score by kind of defect. With one of our models, also score damaged copies of test frames."""
    results, test = evaluation.results, evaluation.results.test
    by_kind = {"by_kind": _errors_by_kind(_kinds_of_defect(results), test)}
    if evaluation.model is None:
        return ReportSections(
            by_kind, _TEMPLATE, {"explanations": [], "reader": None, "barcodes": []}
        )
    inspector = load_inspector(evaluation.model)
    synthetic, methods, galleries = _score_synthetic(evaluation, inspector)
    both = Scorer(
        [*test.images, *synthetic.images],
        pd.concat([test.calls, synthetic.calls]),
        pd.concat([test.labels, synthetic.labels]),
        results.threshold,
        results.task,
    )
    metrics = {
        **by_kind,
        "synthetic": synthetic.summary() | {"by_kind": _errors_by_kind(methods, synthetic)},
        "with_synthetic": both.summary(),
    }
    explanations = []
    if isinstance(inspector.runner, FrameRunner):  # only a network has feature maps
        explanations = explain(inspector.runner, results, evaluation.tiles, evaluation.store)
    frames, reader, cautions = transcripts(results), None, []
    if isinstance(inspector.runner, SpotterRunner) and not (reader := inspector.runner.settings):
        cautions.append("the model judges the print alone, and reads no text")
    if not test.labels.size:
        cautions.append("test has no defective frame, so escapes are not measured")
    barcodes = BarcodeSettings(**inspector.manifest.settings.get(BARCODES, {}))
    cautions += barcodes.cautions()
    metrics |= {"reading": reader and reading_metrics(frames), "cautions": cautions}
    values = {"explanations": explanations, "reader": reader, "transcripts": frames[:MOST_LISTED]}
    return ReportSections(metrics, _TEMPLATE, values | {"barcodes": barcodes.profiles}, galleries)


def _kinds_of_defect(results: Results) -> list[str | None]:
    """For each test frame, the manifest's kind of defect; None for a good frame."""
    kinds, test = stated_kinds(results.scored("test")), results.test
    return [
        kinds.get(image, "not stated") if bad else None
        for image, bad in zip(test.images, test.per_image.bad)
    ]


def _score_synthetic(
    evaluation: Evaluation[CodeParams], inspector: Inspector
) -> tuple[Scorer, list[str], list[Gallery]]:
    """The scorer of the synthetic frames, the method that made each, and the mistakes on them."""
    names, methods, predictions, truth = [], [], [], []
    escaped, rejected = _Worst(evaluation, escapes=True), _Worst(evaluation, escapes=False)
    for number, sample in enumerate(_damaged_test_frames(evaluation)):
        name, view = f"/synthetic-{number}", View(sample.source.window.xyxy, sample.planes)
        found = inspector.predict([view])
        predictions += [{**box, "image": name} for box in found]
        truth += [{**box, "image": name} for box in sample.boxes]
        names.append(name)
        methods.append(sample.method)
        score = found[0]["score"] if found else 0.0
        if bool(sample.boxes) != (score >= evaluation.results.threshold):
            (escaped if sample.boxes else rejected).add(sample, score)
    scored = (
        tables.from_rows(predictions, tables.PREDICTIONS),
        tables.from_rows(truth, tables.BOXES),
    )
    scorer = Scorer(names, *scored, evaluation.results.threshold, evaluation.results.task)
    galleries = [
        escaped.gallery("Synthetic defects that escaped"),
        rejected.gallery("Synthetic decoys that were rejected"),
    ]
    return scorer, methods, galleries if names else []


class _Worst:
    """Collects mistakes on synthetic frames, and keeps the pixels of only the worst few."""

    def __init__(self, evaluation: Evaluation[CodeParams], *, escapes: bool) -> None:
        self._most, self._escapes = evaluation.params.evaluate.pictures, escapes
        self._mistakes: list[Mistake] = []

    def add(self, sample: SyntheticSample, score: float) -> None:
        cause, colour = "passed", pictures.MISSED
        if not self._escapes:
            cause, colour = "rejected", pictures.FALSE_CALL
        sign, picture = 1 if self._escapes else -1, None
        rank = bisect(self._mistakes, sign * score, key=lambda mistake: sign * mistake.score)
        if rank < self._most:
            picture = pictures.panels_picture(sample.planes, sample.source.window.xyxy, colour)
        place = f"made from {sample.source.image}"
        self._mistakes.insert(rank, Mistake(sample.method, cause, score, place, picture))
        if len(self._mistakes) > self._most:
            self._mistakes[self._most] = replace(self._mistakes[self._most], picture=None)

    def gallery(self, title: str) -> Gallery:
        return Gallery(title, self._mistakes[:MOST_LISTED], len(self._mistakes))


def _damaged_test_frames(evaluation: Evaluation[CodeParams]) -> Iterator[SyntheticSample]:
    test, tiles, store = evaluation.results.test, evaluation.tiles, evaluation.store
    tiles = tiles[tables.is_in(tiles["image"], test.images[test.per_image.labels == 0])]
    good = [
        Sample(tile["image"], "test", "labelled", Window.of_tile(tile), [])
        for tile in tables.each_record(tiles, TileRow)
    ]
    settings = evaluation.params.synthesize.model_copy(update={"frames": "balanced"})
    if good:
        with suppress(NoCodeFound):  # then there is nothing to damage, and the counts show none
            look = learn_look(good, store, settings.ink)
            yield from synthesize_split(good, store, look, settings, evaluation.cores)


def _errors_by_kind(kinds: Sequence[str | None], scorer: Scorer) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"frames": 0, "wrong": 0})
    errors = scorer.per_image.escapes + scorer.per_image.false_calls
    for kind, wrong in zip(kinds, errors.tolist()):
        if kind:
            counts[kind]["frames"] += 1
            counts[kind]["wrong"] += wrong
    return dict(sorted(counts.items()))
