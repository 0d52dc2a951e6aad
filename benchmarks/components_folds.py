"""Components, cross-validated over the designs of train and val. Test is never touched.

PROJECT has the dataset `fics`, reproduced up to the stage `select`. Each fold's model is kept
in PROJECT/folds/LABEL.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import SHORT_TRAINING, report, sized
from sklearn.model_selection import GroupKFold

from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.thresholds import choose_threshold
from aoi.pipeline.inference.inspector import make_inspector
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.samples.synthesis import store_samples
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import (
    MANIFEST_FILE,
    ModelManifest,
    read_graphs,
    read_model_manifest,
)
from aoi.pipeline.schema.rows import TrainsetRow
from aoi.pipeline.system import files
from aoi.pipeline.tasks.components import TASK
from aoi.pipeline.tasks.components.models.pyramid.runner import EXPERT
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.model_folder import predict_samples
from aoi.project import params_file
from aoi.project.dataset import Dataset

RULE = TASK.scoring.match


def train_fold(folder: Path, params, samples: list[Sample], store: TileStore) -> None:
    """Synthesize and train as the stages do, on `samples` alone."""
    samples = [replace(sample, split="train") for sample in samples]
    manifest = ModelManifest(
        task=TASK.name,
        model=params.train.model,
        classes=params.annotate.classes,
        tile=params.tile,
        threshold=0.5,
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rows = store_samples(
            TASK.synthetic_samples(samples, store, params, 1), scratch, params.tile.encoding
        )
        store, samples = store.index(scratch, rows), [*samples, *map(Sample.of_synthetic, rows)]
        context = TrainingContext(manifest, params, samples, store, folder / "checkpoint", None)
        trained = TASK.load_model(params.train.model).train(context)
    folder.mkdir(parents=True, exist_ok=True)
    for name, graph in trained.graphs.items():
        (folder / f"{name}.onnx").write_bytes(graph)
    manifest.graphs = {name: files.hash_bytes(graph) for name, graph in trained.graphs.items()}
    manifest.settings = trained.settings
    files.write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json"))


def score(title: str, predictions: pd.DataFrame, truth: pd.DataFrame, designs: pd.Series) -> None:
    """Each design is judged at the threshold that the others give."""
    found = calls = 0
    for design in designs.unique():
        own = designs.index[designs == design]
        others = (table[~table["image"].isin(own)] for table in (predictions, truth))
        scorer = Scorer(own, predictions, truth, choose_threshold(*others, None, RULE), TASK)
        found, calls = found + scorer.per_image.found.sum(), calls + len(scorer.calls)
    classes = Scorer(designs.index, predictions, truth, 0.5, TASK).summary()["classes"]
    report(
        title,
        photos=len(designs),
        parts=len(truth),
        precision=float(found / calls),
        recall=float(found / len(truth)),
        ap50={name: (own["ap50"], own["parts"]) for name, own in classes.items()},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("label", help="a name for this run")
    parser.add_argument("--folds", type=int, default=sized(3, 2))
    parser.add_argument("--first", type=int, help="run only so many of the folds")
    parser.add_argument("--set", action="append", default=[], help="such as train.steps=2500")
    args = parser.parse_args()
    params = params_file.with_settings(
        params_file.read_datasets(args.project)["fics"], [*args.set, *SHORT_TRAINING]
    )
    derived = args.project / "data/derived/fics"
    images, trainset = (
        pd.read_parquet(derived / f"{name}.parquet") for name in ("images", "trainset")
    )
    store = Dataset.named("fics", args.project).tile_store()
    samples = list(map(Sample.of_trainset, tables.records(trainset, TrainsetRow)))
    on_grid = [sample for sample in samples if sample.on_grid]
    groups = images.set_index("image")["group"][trainset["image"].unique()]
    folds = list(GroupKFold(args.folds).split(groups, groups=groups))[: args.first]
    results = defaultdict(list)
    for fold, (_, own) in enumerate(folds):
        held = set(groups.index[own])
        folder = args.project / "folds" / args.label / f"{fold + 1}-of-{args.folds}"
        if not (folder / MANIFEST_FILE).exists():
            train_fold(folder, params, [s for s in samples if s.image not in held], store)
        manifest, tested = read_model_manifest(folder), [s for s in on_grid if s.image in held]
        graphs = read_graphs(folder, manifest)
        alone = {name: graph for name, graph in graphs.items() if name != EXPERT}
        for title, used in (args.label, graphs), (f"{args.label} without the expert", alone):
            results[title].append(predict_samples(make_inspector(manifest, used), tested, store))
    designs = groups.iloc[np.concatenate([own for _, own in folds])]
    for title, each_fold in results.items():
        score(title, *(pd.concat(own, ignore_index=True) for own in zip(*each_fold)), designs)


if __name__ == "__main__":
    main()
