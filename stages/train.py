"""The stage `train`: real and synthetic samples to the model folder."""

from pathlib import Path

from aoi.pipeline.evaluation.headline import mistake_counts
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import WEIGHTS_FILE, ModelManifest
from aoi.pipeline.schema.params import FROM_SCRATCH
from aoi.pipeline.schema.rows import SyntheticRow, TrainsetRow
from aoi.pipeline.system import files
from aoi.pipeline.training.baseline import store_baseline
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.model_folder import build_model
from aoi.project import git
from aoi.project.code.fingerprints import stage_hash, with_libraries
from aoi.project.dataset import Dataset, say

_CHECKPOINTS_KEPT = 5


def run(dataset: Dataset) -> None:
    """Fit the model, choose its threshold on val, and export it."""
    params = dataset.params
    real = dataset.read_rows(tables.TRAINSET, TrainsetRow)
    synthetic = list(dataset.read_rows(tables.SYNTHETIC, SyntheticRow))
    samples = [*map(Sample.of_trainset, real), *map(Sample.of_synthetic, synthetic)]
    store = dataset.tile_store().index(dataset.derived / "synthetic", synthetic)
    data = files.hash_values(
        [files.hash_file(dataset.table_path(s)) for s in (tables.TRAINSET, tables.SYNTHETIC)]
    )
    start_from = (
        None if params.train.start_from == FROM_SCRATCH else dataset.root / params.train.start_from
    )
    manifest = ModelManifest(
        task=params.task,
        model=params.train.model,
        classes=params.annotate.classes,
        tile=params.tile,
        threshold=0,
        provenance={
            "dataset": dataset.name,
            "data": data,
            "commit": git.head(dataset.root),
            "train": params.train.model_dump(),
        },
    )
    checkpoint = _checkpoint(dataset, data, start_from)
    context = TrainingContext(
        manifest, params, samples, store, checkpoint, start_from, dataset.cores
    )
    with files.atomic(dataset.model) as folder:
        manifest = build_model(folder, context)
        store_baseline(folder, samples, store, dataset.raw)
    lines = [f"{dataset.name}: threshold {manifest.threshold:.3f}"]
    for key, samples_are in (("val", "labelled images"), ("val_synthetic", "synthetic samples")):
        if manifest.provenance.get(key, {}).get(f"{dataset.task.image_noun}s"):
            counts = mistake_counts(manifest.provenance[key], dataset.task)
            lines.append(f"on val's {samples_are}: {counts}")
    say("\n  ".join(lines))


def _checkpoint(dataset: Dataset, data: str, start_from: Path | None) -> Path:
    """The checkpoint's path, named by a hash of the training's inputs. Prunes old checkpoints.

    It lies outside the stage's output, which DVC deletes before a run.
    """
    params, folder = dataset.params, dataset.local / "checkpoints"
    for old in sorted(folder.glob("*"), key=lambda path: -path.stat().st_mtime)[_CHECKPOINTS_KEPT:]:
        old.unlink()
    earlier = (
        start_from
        and (start_from / WEIGHTS_FILE).is_file()
        and files.hash_file(start_from / WEIGHTS_FILE)
    )
    settings = params.train.model_dump(exclude=params.train.after_training), params.annotate.classes
    code = with_libraries(stage_hash("train", params), "torch", "albumentations")
    key = files.hash_values(data, earlier, settings, params.synthesize.model_dump(), code)
    return folder / f"{key}.pt"
