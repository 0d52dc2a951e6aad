"""Whether `--top` picks better images to label than chance does, on DeepPCB.

PROJECT is a finished run of `accuracy.py`, and is only read. For each seed, a first model learns
a few random train pairs. Each method then picks more from the rest, and a new model learns both
sets in the same number of steps, with no synthesis. All are scored on val.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from common import report, sized

from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.curation.picking import pick_at_random, pick_flagged, pick_uncertain
from aoi.pipeline.inference.inspector import Inspector, load_inspector
from aoi.pipeline.samples.sample import Sample, in_split
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.rows import TrainsetRow
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.model_folder import build_model, predict_samples
from aoi.project import params_file
from aoi.project.dataset import Dataset


def train(params, samples, store, images) -> Inspector:
    """A model that has learnt `images`, with its figures on val in the manifest."""
    manifest = ModelManifest(
        task=params.task,
        model=params.train.model,
        classes=params.annotate.classes,
        tile=params.tile,
        threshold=0,
    )
    own = [sample for sample in samples if sample.split == "val" or sample.image in images]
    with tempfile.TemporaryDirectory() as scratch:
        context = TrainingContext(manifest, params, own, store, Path(scratch, "checkpoint"), None)
        build_model(Path(scratch, "model"), context)
        return load_inspector(Path(scratch, "model"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(sized(3, 1)))
    parser.add_argument("--first", type=int, default=5, help="pairs that the first model learns")
    parser.add_argument("--top", type=int, default=10)
    parser.add_argument("--pool", type=int, default=sized(400, 20), help="pairs to pick from")
    parser.add_argument("--steps", type=int, default=sized(400, 20))
    args = parser.parse_args()
    dataset = Dataset.named("deeppcb", args.project)
    store = dataset.tile_store()
    samples = [*map(Sample.of_trainset, dataset.read_rows(tables.TRAINSET, TrainsetRow))]
    images, boxes = dataset.read(tables.IMAGES), dataset.read(tables.BOXES)
    images = images[images["image"].isin([sample.image for sample in in_split(samples, "train")])]
    thumbnails = dataset.read(tables.ALIGNMENTS).set_index("image")["look"].to_dict()
    classes, nothing = dataset.params.annotate.classes, tables.from_rows([], tables.PREDICTIONS)
    everything = Contents(classes, classes, images.assign(predicted=True), boxes, nothing, None)

    for seed in args.seeds:
        settings = ["train.preset=quick", f"train.steps={args.steps}", f"train.seed={seed}"]
        params = params_file.with_settings(dataset.params, settings)
        drawn = pick_at_random(everything, args.first + args.pool, seed)
        first, pool = set(drawn["image"][: args.first]), drawn[args.first :]
        models = {"first": train(params, samples, store, first)}
        names = set(pool["image"])
        unseen = [sample for sample in samples if sample.on_grid and sample.image in names]
        contents = replace(
            everything.only(pool),
            predictions=predict_samples(models["first"], unseen, store)[0],
            threshold=models["first"].manifest.threshold,
        )
        picks = {
            "uncertain": set(pick_uncertain(contents, args.top, thumbnails)["image"]),
            "flagged": set(pick_flagged(contents, args.top, seed)["image"]),
            "random": set(pick_at_random(contents, args.top, seed)["image"]),
        }
        for name, own in picks.items():  # the same picks would give the same model
            twin = next(other for other in picks if picks[other] == own)
            models[name] = models.get(twin) or train(params, samples, store, first | own)
        for name, model in models.items():
            learnt = first | picks.get(name, set())
            figures = model.manifest.provenance["val"]
            report(
                "picking",
                method=name,
                seed=seed,
                pairs=len(learnt),
                boxes=int(boxes["image"].isin(learnt).sum()),
                **{key: value for key, value in figures.items() if key != "classes"},
            )


if __name__ == "__main__":
    main()
