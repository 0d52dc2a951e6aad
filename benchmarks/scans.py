"""Registration error, tiling speed and memory, and incremental reruns, on factory-size scans.

MAKER is a script that takes `PCBDATA OUT --seed N --tiles N --angle A --scale S` and writes
golden.tif, scan.tif, scan.txt and truth.csv (template_x, template_y, scan_x, scan_y).
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import peer, report, run, sized
from scipy.interpolate import RegularGridInterpolator

from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.project import params_file

POSES = [(0.3, 1.0005), (90.4, 1.03), (-179.2, 0.96)][: sized(None, 1)]


def project_of(scan: Path, *settings: str) -> Path:
    project = scan.with_name(f"{scan.name}-project")
    run("aoi", "init", project)
    raw = project / "data/raw/line"
    raw.mkdir(parents=True)
    for name in ("golden.tif", "scan.tif"):
        (raw / name).hardlink_to(scan / name)
    params_file.write_dataset(project, "line", params_file.with_settings(DefectParams(), settings))
    return project


def tile(project: Path, **how):
    run("aoi", "stage", "ingest", "line", cwd=project)
    return run("aoi", "stage", "tile", "line", cwd=project, **how)


def registration(scan: Path, **about) -> None:
    done = run("aoi", "align", scan / "scan.tif", "--template", scan / "golden.tif", "--json")
    points = np.array(json.loads(done.output)["points"])
    xs, ys = np.unique(points[:, 0]), np.unique(points[:, 1])
    warp = RegularGridInterpolator((ys, xs), points[:, 2:].reshape(len(ys), len(xs), 2))
    truth = np.loadtxt(scan / "truth.csv", delimiter=",", skiprows=1)
    errors = np.linalg.norm(warp(truth[:, 1::-1]) - truth[:, 2:], axis=1)
    report(
        "registration",
        **about,
        median=np.median(errors),
        p99=np.quantile(errors, 0.99),
        seconds=done.seconds,
    )


def one_more(scan: Path, count: int) -> None:
    """Copies that differ in one pixel: each is new work, and they need not all be simulated."""
    project = project_of(scan)

    def add(number: int) -> None:
        with open(
            shutil.copy(scan / "scan.tif", project / f"data/raw/line/{number}.tif"), "r+b"
        ) as file:
            file.seek(5000 + number)
            file.write(b"\0")

    for number in range(1, count):
        add(number)
    full = tile(project).seconds
    add(count)
    again = tile(project).seconds
    report("one-more-scan", scans=count, full_seconds=full, seconds=again, share=again / full)
    shutil.rmtree(project)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcbdata", type=Path)
    parser.add_argument("maker", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has SAHI")
    parser.add_argument(
        "--scans", type=int, default=sized(50, 2), help="to add one to; 0 skips that"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for seed, (angle, scale) in enumerate(POSES, 1):
            large, small = work / f"large-{seed}", work / f"small-{seed}"
            pose = "--seed", seed, "--angle", angle, "--scale", scale
            run(sys.executable, args.maker, args.pcbdata, large, *pose, "--tiles", sized(25, 6))
            run(sys.executable, args.maker, args.pcbdata, small, *pose, "--tiles", sized(8, 2))
            registration(large, seed=seed, angle=angle, scale=scale)
            projects = [project_of(scan, "tile.overlap=128") for scan in (large, small)]
            ours, tenth = (tile(project, one_core=True, watch=True) for project in projects)
            inputs = large / "scan.tif", large / "scan.txt"
            stored = peer(args.peers, "sahi", *inputs, work / "sahi")["seconds"]
            in_memory = peer(args.peers, "sahi", *inputs)["seconds"]
            report(
                "tiling",
                seed=seed,
                seconds=ours.seconds,
                peak_mb=ours.peak_mb,
                sahi=stored,
                ratio=stored / ours.seconds,
                sahi_in_memory=in_memory,
            )
            report(
                "9.8x-pixels",
                seed=seed,
                time=ours.seconds / tenth.seconds,
                private=ours.private_mb / tenth.private_mb,
            )
            for used in (*projects, work / "sahi"):
                shutil.rmtree(used)
        if args.scans:
            one_more(work / "large-1", args.scans)


if __name__ == "__main__":
    main()
