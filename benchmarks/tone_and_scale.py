"""F with the right class on DeepPCB's pairs, inverted and resized, through `aoi.load_model`.

PROJECT has the dataset `deeppcb` after `dvc repro`, as accuracy.py leaves it.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import report, sized

import aoi
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.task import get_task

CASES = ["1", "inverted", "0.6", "1.5", "2", "4"]


def changed(path: Path, inverted: bool, size: float) -> np.ndarray:
    pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    method = cv2.INTER_AREA if size < 1 else cv2.INTER_LINEAR
    pixels = cv2.resize(pixels, None, fx=size, fy=size, interpolation=method)
    return ~pixels if inverted else pixels


def measure(args: argparse.Namespace, images: pd.DataFrame, truth: pd.DataFrame, case: str) -> None:
    inverted = case.startswith("inverted")
    size = float(case.removeprefix("inverted").lstrip("-") or 1)
    stated = {
        "nothing": {},
        "truth": {"copper": "bright" if inverted else "dark", "scale": size},
        "unchanged": {"copper": "dark", "scale": 1},
    }[args.state]
    model = aoi.load_model(args.model or args.project / "models/deeppcb", **stated)
    raw, rows, errors, doubts = args.project / "data/raw/deeppcb", [], 0, 0
    for image, template in zip(images["image"], images["template"]):
        result = model.inspect(*(changed(raw / name, inverted, size) for name in (image, template)))
        errors += result.score is None
        doubts += "--copper" in (result.reason or "")
        rows += [
            {**Box(call.label, *np.divide(call.box, size)).scored(call.score), "image": image}
            for call in result.detections
        ]
    calls, task = tables.from_rows(rows, tables.PREDICTIONS), get_task("defects")
    right, found = (
        Scorer(images["image"].tolist(), *pair, model.threshold, task).summary()
        for pair in ((calls, truth), (calls.assign(label="any"), truth.assign(label="any")))
    )
    figures = {key: right[key] for key in ("f_score", "precision", "recall")}
    report(case, **figures, f_any_class=found["f_score"], refused=errors, tone_in_doubt=doubts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument(
        "cases",
        nargs="*",
        default=sized(CASES, ["inverted-2"]),
        help="a size, inverted, inverted-SIZE",
    )
    parser.add_argument("--model", type=Path, help="another model folder")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--every", type=int, default=sized(4, 50), help="take every Nth pair")
    parser.add_argument(
        "--state",
        choices=["nothing", "truth", "unchanged"],
        default="nothing",
        help="what is stated of tone and scale",
    )
    args = parser.parse_args()
    derived = args.project / "data/derived/deeppcb"
    images, splits, boxes = (
        pd.read_parquet(derived / f"{name}.parquet") for name in ("images", "splits", "boxes")
    )
    chosen = splits.loc[splits["split"] == args.split, "image"].iloc[:: args.every]
    images, truth = (table[table["image"].isin(chosen)] for table in (images, boxes))
    for case in args.cases:
        measure(args, images, truth, case)


if __name__ == "__main__":
    main()
