"""From samples to a finished model folder: train, and choose the threshold on val."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from aoi.pipeline.evaluation.matching import only_large
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.thresholds import choose_threshold
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.inference.inspector import Inspector, make_inspector
from aoi.pipeline.samples.sample import Sample, boxes_within, group_by_image, in_split
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import (
    INHERITED_FILE,
    LEARNT_FILE,
    MANIFEST_FILE,
    WEIGHTS_FILE,
    ModelManifest,
    read_image_hashes,
    read_model_manifest,
)
from aoi.pipeline.schema.params import ONNX
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.training.context import Calibration, TrainingContext


def build_model(folder: Path, context: TrainingContext[Any]) -> ModelManifest:
    """Make the model folder `folder`, and return its manifest.

    Here `context` has the samples of train and of val. The model is given those of train, and
    val's faults if train has none.
    """
    manifest, task = context.manifest, context.manifest.task
    samples = [sample for sample in context.samples if sample.origin != "template"]
    train = in_split(samples, "train")
    val = [sample for sample in in_split(samples, "val") if sample.on_grid]
    synthetic_val = [sample for sample in val if sample.is_synthetic]
    is_imported = manifest.model == ONNX
    has_examples = _has_boxes(val) and (is_imported or _has_boxes(train))
    if not has_examples and not context.params.split.trains_on_good_only:
        raise InputError(f"train and val each need a {task.object_noun}: {task.no_examples_advice}")
    hashes = {LEARNT_FILE: {sample.image_hash for sample in samples if sample.image_hash}}
    if earlier := context.start_from:
        read_model_manifest(earlier)  # to name a folder that is no model before training starts
        hashes[INHERITED_FILE] = {
            *read_image_hashes(earlier, LEARNT_FILE),
            *read_image_hashes(earlier, INHERITED_FILE),
        }

    faulty = [sample for sample in val if sample.boxes and context.params.split.trains_on_good_only]
    trained = task.load_model(manifest.model).train(replace(context, samples=train, faulty=faulty))
    val = [sample for sample in val if sample.image not in trained.learnt_from_val]
    folder.mkdir()
    for name, graph in trained.graphs.items():
        (folder / f"{name}.onnx").write_bytes(graph)
    if trained.weights:
        (folder / WEIGHTS_FILE).write_bytes(trained.weights)
    for name, listed in hashes.items():
        files.write_text(folder / name, "".join(f"{each}\n" for each in sorted(listed)))
    source = "unknown" if is_imported else _source(train)
    facts = {
        "graphs": {name: files.hash_bytes(graph) for name, graph in trained.graphs.items()},
        "settings": trained.settings,
        "trained_on": source if trained.graphs else "nothing",
        "threshold_from": "synthetic" if _has_boxes(synthetic_val) else "labelled",
    }
    manifest = manifest.model_copy(update=facts)

    rule = task.scoring.match
    inspector = make_inspector(manifest, trained.graphs)
    predictions, truth = predict_samples(inspector, val, context.store)
    if trained.fails:
        failed = [each for each in val if not each.is_synthetic and trained.fails(each)]
        predictions = _with_failures(predictions, failed, manifest.classes[0])
    if trained.smallest_box:
        predictions, truth = only_large(predictions, truth, trained.smallest_box, rule)
    provenance = manifest.provenance | trained.provenance
    if trained.calibrate:
        scorer = Scorer(sorted(group_by_image(val)), predictions, truth, 0, task)
        scores, is_bad = scorer.image_scores, scorer.per_image.bad > 0
        chosen = trained.calibrate(scores[~is_bad].tolist(), scores[is_bad].tolist())
        if isinstance(chosen, Calibration):
            threshold, manifest.threshold_from = chosen.threshold, "good"
            provenance |= {"calibration": chosen.evidence, "good_scores": chosen.good_scores}
        else:
            threshold, manifest.threshold_from = chosen, "given"
    else:
        recall = context.params.train.required_recall
        threshold = choose_threshold(predictions, truth, recall, rule)
        if not recall and threshold < trained.least_threshold:
            threshold, provenance["threshold_on_val"] = trained.least_threshold, threshold

    def summary_of(subset: Sequence[Sample]) -> JsonObject:
        return Scorer(sorted(group_by_image(subset)), predictions, truth, threshold, task).summary()

    synthetic = sum(sample.is_synthetic for sample in train)
    provenance |= {
        "val": summary_of([sample for sample in val if not sample.is_synthetic]),
        **({"val_synthetic": summary_of(synthetic_val)} if synthetic_val else {}),
        "train_tiles": {"real": len(train) - synthetic, "synthetic": synthetic},
    }
    manifest = manifest.model_copy(update={"threshold": threshold, "provenance": provenance})
    files.write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json"))
    return manifest


def predict_samples(
    inspector: Inspector, samples: Sequence[Sample], store: TileStore
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables `predictions` and `boxes` of whole images, in the prepared images' pixels."""
    predictions, truth, preparation = [], [], inspector.manifest.task.preparation
    for image, tiles in progress(group_by_image(samples).items(), "validate"):
        views = preparation.stored_views([sample.window for sample in tiles], store)
        predictions += [{**box, "image": image} for box in inspector.predict(views)]
        truth += [{**box, "image": image} for box in boxes_within(tiles)]
    return tables.from_rows(predictions, tables.PREDICTIONS), tables.from_rows(truth, tables.BOXES)


def _with_failures(predictions: pd.DataFrame, failed: Sequence[Sample], label: str) -> pd.DataFrame:
    """Each of `failed` gets one prediction over its whole window, with the score 1."""
    rows = [
        {**Box(label, 0, 0, each.window.width, each.window.height).scored(1), "image": each.image}
        for each in failed
    ]
    others = predictions[~predictions["image"].isin([each.image for each in failed])]
    return pd.concat([others, tables.from_rows(rows, tables.PREDICTIONS)], ignore_index=True)


def _has_boxes(samples: Sequence[Sample]) -> bool:
    return any(sample.boxes for sample in samples)


def _source(samples: Sequence[Sample]) -> str:
    real = [sample for sample in samples if not sample.is_synthetic]
    return "labelled" if _has_boxes(real) or not _has_boxes(samples) else "synthetic"
