"""Components on the FICS-PCB photos, through `dvc repro`, and the components paper's tables.

Each run is committed in PROJECT, and its model is kept in PROJECT/kept. `tables` and
`validation` need the run `classical`, and `speed` the run `default`.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from functools import cache
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import commit, peer, report, reproduce, run, sized
from matplotlib.figure import Figure

import aoi
from aoi.pipeline.evaluation.matching import only_large
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import Units, intervals
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.images.raster import read_colour
from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from aoi.pipeline.tasks.components.models.classical import candidates, preparation
from aoi.pipeline.tasks.components.params import LARGE_PART

RUNS = {"default": [], "classical": ["train.model=classical", *sized([], ["train.preset=quick"])]}
METHODS = {"GC": "graph-cut", "FH": "fh", "MS": "mean-shift"}


def table(project: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(project / f"data/derived/fics/{name}.parquet")


def held_out(project: Path) -> list[str]:
    return table(project, "splits").query("split == 'test'")["image"].tolist()


def few(photos: Path) -> list[str]:
    """For a short run, an option that leaves one photo of val, of test and of each design."""
    rows = pd.read_csv(photos / "manifest.csv")
    others = rows["image"][
        rows["group"].where(rows["split"] == "train", rows["split"]).duplicated()
    ]
    names = [f"{Path(image).stem}.*" for image in others]
    return sized([], [f"--set=ingest.exclude={json.dumps(names)}"])


def train(photos: Path, project: Path, name: str) -> None:
    if not project.exists():
        run("aoi", "init", project)
        run("aoi", "add", "fics", photos.resolve(), "--task=components", *few(photos), cwd=project)
    seconds = reproduce(project, "fics", RUNS[name])
    shutil.copytree(project / "models/fics", project / "kept" / name, dirs_exist_ok=True)
    metrics = json.loads((project / "reports/fics/metrics.json").read_text())
    (project / "kept" / f"{name}.json").write_text(json.dumps(metrics))
    commit(project, name)
    names, tables = held_out(project), (table(project, "predictions"), table(project, "boxes"))
    units = Units("image", np.arange(len(names)), len(names))
    spans = {
        key: intervals(Scorer(names, *own, metrics["threshold"], COMPONENTS), units)
        for key, own in (
            ("all", tables),
            ("large", only_large(*tables, LARGE_PART, COMPONENTS.scoring.match)),
        )
    }
    report(name, **seconds, **metrics, intervals=spans)


def paper_tables(photos: Path, project: Path, figure: Path | None) -> None:
    """Candidates before validation, on the test photos. A part is found by any that fits it."""
    runner = load_inspector(project / "kept/classical").runner
    names = held_out(project)
    truth = table(project, "boxes")
    images = {n: preparation.prepare(read_colour(photos / n), "median", False) for n in names}
    substrates = {name: runner.substrate(image) for name, image in images.items()}
    for name, segment in list(candidates.SEGMENTERS.items()):
        candidates.SEGMENTERS[name] = _remembering(segment)

    @cache
    def boxes_of(
        name: str, method: str, removal: bool, scales=(0,), coarseness=(1,), features=("lab",)
    ):
        switches = {
            "segmenters": [method],
            "scales": scales,
            "coarseness": coarseness,
            "features": features,
        }
        params = runner.params.model_copy(update=switches)
        return candidates.propose(images[name], substrates[name] if removal else None, params)

    def score(row: str, methods: list[str], removal: bool = True, **switches) -> dict:
        found = parts = right = total = 0
        for name in names:
            boxes = candidates.distinct(
                np.concatenate([boxes_of(name, m, removal, **switches) for m in methods])
            )
            own = truth.loc[truth["image"] == name, XYXY].to_numpy()
            large = geometry.sizes(own).min(1) >= LARGE_PART
            fits = geometry.iou(own[:, None], boxes[None]) > 0.5
            counted = ~fits.any(0) & (geometry.sizes(boxes).min(1) >= LARGE_PART) | fits[large].any(
                0
            )
            found, parts = found + fits[large].any(1).sum(), parts + large.sum()
            right, total = right + fits[large].any(0).sum(), total + counted.sum()
        figures = {"recall": found / parts, "precision": right / max(total, 1)}
        report(
            row, **figures, found=int(found), parts=int(parts), candidates=round(total / len(names))
        )
        return figures

    steps = {}
    for short, method in METHODS.items():
        steps[f"{short}-"] = score(f"table-1 {short}-", [method], removal=False)
        steps[f"{short}+"] = score(f"table-1 {short}+", [method])
    score("table-2 selective search", ["selective-search"], removal=False, features=("lab", "hsv"))
    for short, method in METHODS.items():
        score(f"table-3 {short} settings", [method], coarseness=(0.5, 1, 2))
        score(f"table-3 {short} scales", [method], scales=(0, 1, 2))
    for chosen in (*combinations(METHODS, 2), tuple(METHODS)):
        score(f"table-4 {','.join(chosen)}", [METHODS[short] for short in chosen])
    usual = {"scales": tuple(runner.params.scales), "features": tuple(runner.params.features)}
    steps = {
        "FH": steps["FH-"],
        "+ background\nremoval": steps["FH+"],
        "+ scales and\ncolour spaces": score("figure-4 diversified", ["fh"], **usual),
        "+ validation": json.loads((project / "kept/classical.json").read_text())["large_parts"],
    }
    if figure:
        axes = Figure(figsize=(6, 3.2), layout="tight").subplots()
        for shift, metric in ((-0.2, "recall"), (0.2, "precision")):
            bars = axes.bar(
                np.arange(4) + shift, [step[metric] for step in steps.values()], 0.4, label=metric
            )
            axes.bar_label(bars, fmt="%.2f")
        axes.set(xticks=range(4), xticklabels=list(steps), ylim=(0, 1.1))
        axes.legend(frameon=False, ncols=2, loc="upper left")
        axes.figure.savefig(figure)


def validation(photos: Path, project: Path) -> None:
    """Where the large test parts are lost after the candidates, by our count and by the paper's.

    The paper suppresses no candidate, and each that fits a part counts as right.
    """
    inspector, truth = load_inspector(project / "kept/classical"), table(project, "boxes")
    threshold, scores, is_right, best_fitting, kept = inspector.manifest.threshold, [], [], [], 0
    for name in held_out(project):
        found = inspector.runner.validate(read_colour(photos / name))
        own = truth.loc[truth["image"] == name, XYXY].to_numpy()
        large = geometry.sizes(own).min(1) >= LARGE_PART
        fits = geometry.iou(own[:, None], found.boxes[None]) > 0.5
        counted = ~fits.any(0) & (geometry.sizes(found.boxes).min(1) >= LARGE_PART)
        counted |= fits[large].any(0)
        scores += found.scores[counted].tolist()
        is_right += fits[large].any(0)[counted].tolist()
        best_fitting += np.where(fits[large], found.scores, -1).max(1, initial=-1).tolist()
        survivors = inspector.runner.suppress(found)
        survivors = survivors.boxes[survivors.scores >= threshold]
        kept += (geometry.iou(own[large, None], survivors[None]) > 0.5).any(1).sum()
    scores, is_right, best_fitting = map(np.array, (scores, is_right, best_fitting))
    report(
        "validation",
        parts=len(best_fitting),
        among_candidates=int((best_fitting >= 0).sum()),
        validated=int((best_fitting >= threshold).sum()),
        after_suppression=int(kept),
    )
    papers_recall = np.quantile(best_fitting, 1 - 0.808, method="lower")
    for title, least in ("our threshold", threshold), ("the paper's recall", papers_recall):
        report(
            f"counted as in the paper, at {title}",
            precision=float(is_right[scores >= least].mean()),
            recall=float((best_fitting >= least).mean()),
        )


def _remembering(segment):
    known = {}

    def remembered(image: np.ndarray, coarseness: float) -> np.ndarray:
        key = hash(image.tobytes()), coarseness
        if key not in known:
            known[key] = segment(image, coarseness).astype(np.int32)
        return known[key]

    return remembered


def speed(photos: Path, project: Path, peers: str) -> None:
    """One thread, photo by photo in turn. The peer has the fewest tiles that cover the photo."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        peer(peers, "yolo", Path(folder) / "yolo.onnx")
        yolo = open_session((Path(folder) / "yolo.onnx").read_bytes())
    models = {name: aoi.load_model(project / "kept" / name) for name in RUNS}
    seconds = {name: [] for name in (*RUNS, "yolo")}
    for path in (photos / name for name in held_out(project)):
        for name, model in models.items():
            start = time.perf_counter()
            model.inspect(path).to_dict()
            seconds[name].append(time.perf_counter() - start)
        start, photo = time.perf_counter(), cv2.imread(str(path))
        for x1, y1, x2, y2 in tile_grid(photo.shape[1::-1], 640, 0):
            yolo(images=cv2.dnn.blobFromImage(photo[y1:y2, x1:x2], 1 / 255))
        seconds["yolo"].append(time.perf_counter() - start)
    means = {name: float(np.mean(own)) for name, own in seconds.items()}
    report(
        "photo",
        **means,
        slowest_classical=max(seconds["classical"]),
        ratio=means["yolo"] / means["default"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("runs", nargs="+", choices=[*RUNS, "tables", "validation", "speed"])
    parser.add_argument("--peers", help="the Python that has Ultralytics")
    parser.add_argument("--figure", type=Path, help="where to draw the paper's figure 4")
    args = parser.parse_args()
    for name in args.runs:
        if name in RUNS:
            train(args.photos, args.project, name)
        elif name == "tables":
            paper_tables(args.photos, args.project, args.figure)
        elif name == "validation":
            validation(args.photos, args.project)
        else:
            speed(args.photos, args.project, args.peers)


if __name__ == "__main__":
    main()
