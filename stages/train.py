from pathlib import Path

from aoi.pipeline import files, tables
from aoi.pipeline.card import WEIGHTS, Card
from aoi.pipeline.evaluation.headline import show
from aoi.pipeline.models.fitting import build_model
from aoi.pipeline.params import FROM_SCRATCH
from aoi.pipeline.scans.shards import TileStore
from aoi.project import git
from aoi.project.dataset import Dataset, say
from aoi.project.fingerprints import stage_hash, with_libraries

_CHECKPOINTS_KEPT = 5


def run(dataset: Dataset) -> None:
    """Fit the model, choose its threshold on val, and export it."""
    params = dataset.params
    real, synthetic, tiles = (
        tables.records(dataset.read(schema))
        for schema in (tables.TRAINSET, tables.SYNTHETIC, tables.TILES)
    )
    store = (
        TileStore()
        .index(dataset.derived / "tiles", tiles)
        .index(dataset.derived / "synthetic", synthetic)
    )
    data = files.hash_values(
        [files.hash_file(dataset.table_path(s)) for s in (tables.TRAINSET, tables.SYNTHETIC)]
    )
    start_from = (
        None if params.train.start_from == FROM_SCRATCH else dataset.root / params.train.start_from
    )
    commit = (git.ask(dataset.root, "rev-parse", "HEAD") or "").strip() or None
    card = Card(
        task=params.task,
        model=params.train.model,
        classes=params.annotate.classes,
        tile=params.tile,
        threshold=0,
        provenance={
            "dataset": dataset.name,
            "data": data,
            "commit": commit,
            "train": params.train.model_dump(),
        },
    )
    with files.atomic(dataset.model) as folder:
        card = build_model(
            folder,
            card,
            params,
            real=real,
            synthetic=synthetic,
            store=store,
            checkpoint=_checkpoint(dataset, data, start_from),
            start_from=start_from,
            cores=dataset.cores,
        )
    metric, title = next(iter(dataset.task.titles.items()))
    figure = show(metric, card.provenance["val"][metric])
    padded = any(row["split"] == "val" for row in synthetic)
    on_val = f"on val{' with its synthetic samples' * padded}: {title} {figure}"
    say(f"{dataset.name}: threshold {card.threshold:.3f}; {on_val}")


def _checkpoint(dataset: Dataset, data: str, start_from: Path | None) -> Path:
    """Outside the stage's output, which DVC deletes, and named by all that shapes the weights."""
    params, folder = dataset.params, dataset.local / "checkpoints"
    for old in sorted(folder.glob("*"), key=lambda path: -path.stat().st_mtime)[_CHECKPOINTS_KEPT:]:
        old.unlink()
    earlier = (
        start_from and (start_from / WEIGHTS).is_file() and files.hash_file(start_from / WEIGHTS)
    )
    settings = params.train.model_dump(exclude={"required_recall"}), params.annotate.classes
    code = with_libraries(stage_hash("train", params), "torch", "albumentations")
    key = files.hash_values(data, earlier, settings, params.synthesize.model_dump(), code)
    return folder / f"{key}.pt"
