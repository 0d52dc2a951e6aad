"""Adds the line's barcodes to any model for codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from aoi.pipeline.images.raster import Raster, read_raster
from aoi.pipeline.inference.runner import Runner, Sessions, open_session
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.codes.barcodes.checking import BARCODES, BarcodeSettings
from aoi.pipeline.tasks.codes.barcodes.learning import GoodFrame, learn_barcodes
from aoi.pipeline.tasks.codes.good_frames import some_of
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tasks.codes.pattern import date_fields_of
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

if TYPE_CHECKING:
    from aoi.pipeline.tasks.codes.models.spotter.runner import SpotterRunner

_Context = TrainingContext[CodeParams]


def with_barcodes(model: ModelCode[CodeParams]) -> ModelCode[CodeParams]:
    """`model`, with BARCODES among its settings for the inspector, if good frames show any."""

    def runner(sessions: Sessions, manifest: ModelManifest) -> Runner:
        settings = {key: value for key, value in manifest.settings.items() if key != BARCODES}
        return model.runner(sessions, manifest.model_copy(update={"settings": settings}))

    return ModelCode(partial(_train, model), runner)


def _train(model: ModelCode[CodeParams], context: _Context) -> TrainedModel:
    """A frame whose fault is its barcode must not teach the model that its print is defective."""
    # Not at the top, since the package `spotter` imports this module.
    from aoi.pipeline.tasks.codes.models.spotter.runner import SpotterRunner

    if not context.params.train.barcodes or not (placed := _learn(context, None)):
        return model.train(context)
    faulty = (sample for sample in context.real_samples if sample.boxes)
    explained = {sample.image for sample in faulty if _fails(placed, context, None, sample)}
    samples = [sample for sample in context.samples if sample.image not in explained]
    trained = model.train(replace(context, samples=samples) if _has_faults(samples) else context)
    sessions = {name: open_session(graph) for name, graph in trained.graphs.items()}
    runner = model.runner(
        sessions, context.manifest.model_copy(update={"settings": trained.settings})
    )
    reader = runner if isinstance(runner, SpotterRunner) and runner.settings else None
    learnt = (reader and _learn(context, reader)) or placed
    return replace(
        trained,
        settings=trained.settings | {BARCODES: learnt.model_dump(mode="json")},
        fails=partial(_fails, learnt, context, reader),
    )


def _has_faults(samples: Sequence[Sample]) -> bool:
    return any(sample.boxes for sample in samples)


def _learn(context: _Context, reader: SpotterRunner | None) -> BarcodeSettings | None:
    good = some_of([sample for sample in context.real_samples if not sample.boxes])
    frames = [
        GoodFrame(partial(_frame, context, each), partial(_printed, context, reader, each))
        for each in good
    ]
    fields = date_fields_of(context.params.train.expect or "")
    return learn_barcodes(frames, [field.months for field in fields])


def _fails(
    barcodes: BarcodeSettings, context: _Context, reader: SpotterRunner | None, sample: Sample
) -> bool:
    return bool(barcodes.check(_frame(context, sample), *_printed(context, reader, sample)).faults)


def _frame(context: _Context, sample: Sample) -> Raster:
    return read_raster(context.store.raw / sample.image)


def _printed(
    context: _Context, reader: SpotterRunner | None, sample: Sample
) -> tuple[Code | None, Sequence[str]]:
    if not reader:
        return None, ()
    judged = reader.judge(context.store.read_window(sample.window)[0], ())
    origin = (context.params.tile.roi or (0, 0))[:2]
    return judged.pose and replace(judged.pose, centre=judged.pose.centre + origin), judged.text
