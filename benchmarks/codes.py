"""Codes on the simulated bottling line, through `dvc repro`. Every figure is on simulated frames.

`line` is trained on six days and tested on six later ones. `second` is another bottle, with 1,000
frames to learn from. Each run is committed in PROJECT, and its model is kept in PROJECT/kept.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import commit, report, reproduce, run, sized

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.schema.model_manifest import read_graphs, read_model_manifest
from aoi.pipeline.tasks.codes.locator.lettering import Lettering, learn_lettering
from aoi.pipeline.tasks.codes.locator.sift import SiftLocator
from aoi.pipeline.tasks.codes.models import spotter
from aoi.pipeline.tasks.codes.simulation import BottleLine

# By dataset: its train, val and test days.
DAYS = {
    "line": [
        BottleLine(6, 700, 0.02),
        BottleLine(3, 700, 0.06, first_day=6),
        BottleLine(6, 900, 0.06, first_day=9),
    ],
    "second": [
        BottleLine(3, 250, 0.08, bottle=1),
        BottleLine(1, 250, 0.08, bottle=1, first_day=3),
        BottleLine(6, 900, 0.06, bottle=1, first_day=4),
    ],
}
DAYS = {
    name: [sized(part, replace(part, frames_per_day=25, defective=0.2)) for part in parts]
    for name, parts in DAYS.items()
}
TRANSFER = "train.preset=transfer"
SCRATCH = [f"train.steps={spotter.PRESETS['transfer'].steps}"]
RUNS = {
    "default": ("line", []),
    "ink-count": ("line", ["train.model=ink-count"]),
    "shufflenet-1.0": ("line", ["train.model=shufflenet"]),
    "transfer": ("second", [TRANSFER, "train.start_from=kept/default"]),
    "scratch": ("second", SCRATCH),
    "scratch-no-synthesis": ("second", [*SCRATCH, "synthesize.frames=0"]),
}


def add(project: Path, name: str) -> None:
    if not project.exists():
        run("aoi", "init", project)
    if not (project / "data/raw" / name).exists():
        with tempfile.TemporaryDirectory() as folder:
            for part in DAYS[name]:
                part.write(Path(folder))
            days = sorted(os.listdir(folder))
            val, test = (days[part.first_day] for part in DAYS[name][1:])
            split = f"--set=split.val_from={val}", f"--set=split.test_from={test}"
            run("aoi", "add", name, folder, "--task", "codes", *split, cwd=project)


def train(project: Path, name: str) -> None:
    dataset, settings = RUNS[name]
    add(project, dataset)
    seconds = reproduce(project, dataset, settings)
    shutil.copytree(project / "models" / dataset, project / "kept" / name, dirs_exist_ok=True)
    commit(project, name)
    report(
        name, **seconds, **json.loads((project / "reports" / dataset / "metrics.json").read_text())
    )


def location() -> None:
    """The share of good frames whose code is located to an IoU of 0.7, on days never tuned to."""
    for bottle in (0, 1):
        frames = list(BottleLine(10, sized(50, 5), 0, bottle, first_day=100).frames())
        for ink, pixels in (
            ("dark", [f.pixels for f in frames]),
            ("light", [~f.pixels for f in frames]),
        ):
            lettering = learn_lettering(pixels[::10])
            locators = {"strokes": lettering.locate}
            if ink == "dark":
                locators["sift"] = SiftLocator(pixels[0], lettering.locate(pixels[0])).locate
            for name, locate in locators.items():
                codes = zip(map(locate, pixels), frames)
                found = sum(
                    bool(c and geometry.iou(c.box, np.array(f.code)) > 0.7) for c, f in codes
                )
                report(
                    "location", bottle=bottle, ink=ink, locator=name, found=found, of=len(frames)
                )


def speed(project: Path) -> None:
    """One thread. The two networks take turns, so that a busy moment slows both."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    folders = {name: project / "kept" / name for name in ("default", "shufflenet-1.0")}
    ours, theirs = (
        open_session(read_graphs(f, read_model_manifest(f))["judge"]) for f in folders.values()
    )
    inspector = load_inspector(folders["default"])
    model = aoi.load_model(folders["default"])
    frames = [frame.pixels for frame in BottleLine(4, 250, first_day=200).frames()]
    x, y, width, height = inspector.manifest.tile.roi
    small, large = np.zeros((1, 1, 96, 192), np.float32), np.zeros((1, 1, 224, 224), np.float32)

    def locate_and_judge(region: np.ndarray) -> float:
        return inspector.runner.score(inspector.runner.crop(region)[0])

    times = [
        [
            _seconds(ours, window=small),
            _seconds(locate_and_judge, frame[y : y + height, x : x + width]),
            _seconds(theirs, window=large),
        ]
        for frame in frames
    ]
    network, located, shufflenet = 1000 * np.median(times, 0)
    report(
        "inference",
        network_ms=network,
        with_location_ms=located,
        shufflenet_ms=shufflenet,
        ratio=shufflenet / located,
    )
    for suffix in (".bmp", ".jpg", ".png"):
        with tempfile.TemporaryDirectory() as folder:
            paths = [f"{folder}/{number}{suffix}" for number in range(len(frames))]
            for path, frame in zip(paths, frames):
                cv2.imwrite(path, frame)
            latency = [_seconds(lambda p: model.inspect(p).to_dict(), p) for p in paths]
            command = run("aoi", "inspect", folders["default"], *paths, "--json", ok=(0, 1))
        report(
            f"file-to-verdict{suffix}",
            frames_per_second=1 / np.mean(latency),
            p99_ms=1000 * np.quantile(latency, 0.99),
            command_frames_per_second=len(paths) / command.seconds,
        )


def real(project: Path, folder: Path) -> None:
    """What the model of the simulated line, which has seen no real frame, says of real ones."""
    for path in sorted(folder.rglob("*.bmp")):
        code = Lettering().locate(cv2.imread(str(path), 0))
        done = run("aoi", "inspect", project / "kept/default", path, "--json", ok=(0, 1))
        line = json.loads(done.output)
        box = code and code.box.round().tolist()
        report("real", frame=path.name, code=box, verdict=line["verdict"], score=line["score"])


def _seconds(function, *arguments, **options) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("runs", nargs="+", choices=[*RUNS, "location", "speed"])
    parser.add_argument("--real", type=Path, help="a folder of real frames")
    args = parser.parse_args()
    for name in args.runs:
        if name in RUNS:
            train(args.project, name)
        else:
            location() if name == "location" else speed(args.project)
    if args.real:
        real(args.project, args.real)


if __name__ == "__main__":
    main()
