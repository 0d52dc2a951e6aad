"""Trains models on DeepPCB through `dvc repro`, and scores its official test list.

Each run is committed in PROJECT, and tagged with its name.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import commit, report, reproduce, run

from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.geometry.boxes import corners_of, moved_to
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.tiles.windows import Window
from aoi.project.dataset import Dataset

QUICK, PLAIN = "train.preset=quick", "synthesize.tiles=0"
# By name: the settings, and how many train pairs keep their labels (None: all).
RUNS = {
    **{f"default-{seed}": ([f"train.seed={seed}"], None) for seed in range(3)},
    "accurate": (["train.preset=accurate"], None),
    "synthetic-only": (["synthesize.copper=dark", "synthesize.tiles=2000", "train.steps=4000"], 0),
    "gpp-max": (["train.model=gpp", PLAIN], None),
    "gpp-average": (["train.model=gpp", "train.pooling=average", PLAIN], None),
    "gpp-resnet18": (["train.model=gpp", "train.backbone=resnet18", PLAIN], None),
    "gpp-ungrouped": (["train.model=gpp-ungrouped", PLAIN], None),
    "ssd-fpn": (["train.model=ssd-fpn", PLAIN], None),
    "image-processing": (["train.model=image-processing", PLAIN], None),
    **{f"labelled-{n or 'all'}": ([QUICK, PLAIN], n) for n in (10, 100, None)},
    **{f"labelled-{n or 'all'}-synthesis": ([QUICK], n) for n in (10, 100, None)},
}


def withheld_labels(project: Path, keep: int | None) -> list[str]:
    """With some train pairs kept, val keeps its labels for the threshold. With none it does not."""
    if keep is None:
        return []
    splits = pd.read_parquet(project / "data/derived/deeppcb/splits.parquet")
    images = splits.loc[
        splits["split"].isin(["train"] if keep else ["train", "val"]), "image"
    ].tolist()
    random.Random(0).shuffle(images)
    paths = [Path(image) for image in images[keep:]]
    return [f"{path.parent}_not/{path.stem.removesuffix('_test')}.txt" for path in paths]


def model_alone(project: Path) -> dict:
    """The test figures of the model's own predictions, without the checks of the copper."""
    dataset = Dataset.named("deeppcb", project)
    inspector, store, rows = load_inspector(dataset.model), dataset.tile_store(), []
    names = dataset.read(tables.SPLITS).query("split == 'test'")["image"].tolist()
    tiles = tables.by_image(dataset.read(tables.TILES), TileRow)
    warps = dataset.read(tables.ALIGNMENTS).set_index("image")["warp"]
    for name in names:
        views = dataset.task.preparation.stored_views([*map(Window.of_tile, tiles[name])], store)
        found = inspector.predict(views)
        corners = Warp.from_bytes(warps[name]).boxes_to_scan(corners_of(found)).round().tolist()
        rows += [moved_to(box, own) | {"image": name} for box, own in zip(found, corners)]
    both = tables.from_rows(rows, tables.PREDICTIONS), dataset.read(tables.BOXES)
    summary = Scorer(names, *both, inspector.manifest.threshold, dataset.task).summary()
    return {key: summary[key] for key in ("map33", "map50_95", "f_score", "false_calls")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcbdata", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("runs", nargs="+", choices=list(RUNS))
    parser.add_argument("--scorer", type=Path, help="an independent scorer: SCRIPT PCBDATA FOLDER")
    args = parser.parse_args()
    project = args.project
    for name in args.runs:
        settings, keep = RUNS[name]
        start = time.perf_counter()
        if not project.exists():
            run("aoi", "init", project)
            run("aoi", "add", "deeppcb", args.pcbdata.resolve(), "--task", "defects", cwd=project)
        if keep is not None:
            run("dvc", "repro", "split@deeppcb", cwd=project)
        excluded = json.dumps(withheld_labels(project, keep))
        seconds = reproduce(project, "deeppcb", [*settings, f"ingest.exclude={excluded}"])
        total = time.perf_counter() - start
        commit(project, name)

        metrics = json.loads((project / "reports/deeppcb/metrics.json").read_text())
        figures = {key: value for key, value in metrics.items() if key != "classes"}
        figures["ap33"] = {label: row["ap33"] for label, row in metrics["classes"].items()}
        figures["model_alone"] = model_alone(project)
        if args.scorer:
            with tempfile.TemporaryDirectory() as out:
                export = "--format", "deeppcb", "--predictions", "--split", "test", "--out", out
                run("aoi", "export", "deeppcb", *export, cwd=project)
                figures["scorer"] = json.loads(
                    run(sys.executable, args.scorer, args.pcbdata, out).output
                )
        report(name, **seconds, total_seconds=total, **figures)


if __name__ == "__main__":
    main()
