"""Every stage and command of each task, on a small simulated line and on one ten times as large.

Training is cut to a few steps: its length is set by its recipe, and not by the data.
"""

import argparse
import tempfile
from pathlib import Path

from common import commit, report, run, sized

from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from aoi.pipeline.tasks.defects.simulation import BoardLine
from aoi.project.fingerprints import STAGES

LINES = {
    "defects": lambda times: BoardLine(scans_per_day=4 * times, seed=41),
    "codes": lambda times: BottleLine(frames_per_day=80 * times, seed=41),
    "components": lambda times: AssemblyLine(designs=8 * times, seed=41),
}


def measure(work: Path, task: str, times: int) -> None:
    source, project, figures = work / f"{task}-{times}-source", work / f"{task}-{times}", {}
    LINES[task](times).write(source)
    run("aoi", "init", project)

    def timed(name: str, *arguments: object) -> None:
        done = run("aoi", *arguments, cwd=project, watch=True, one_core=True, ok=(0, 1))
        figures[name] = [round(done.cpu_seconds, 1), round(done.private_mb)]

    settings = "--set=train.preset=quick", "--set=train.steps=100"
    timed("add", "add", "line", source, "--task", task, *settings)
    for stage in ("check", *STAGES):
        timed(stage, "stage", stage, "line")
    run("dvc", "commit", "-f", cwd=project)
    commit(project, "first")
    images = sorted(source.rglob("*.jpg")) or sorted(source.rglob("design-a_*.png"))
    template = ["--template", source / "templates/design-a.png"] * (task == "defects")
    timed("inspect", "inspect", "models/line", *images, *template, "--json")
    timed("audit", "audit", "line")
    timed("export", "export", "line", "--format=coco", "--out", work / f"{task}-{times}-export")
    timed("stats", "stats", "line")
    timed("compare", "compare", "HEAD")
    timed("status", "status")
    report(f"{task} x{times}", cpu_seconds_and_private_mb=figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", default=list(LINES), choices=list(LINES))
    args = parser.parse_args()
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as folder:
            for times in sized([1, 10], [1]):
                measure(Path(folder), task, times)


if __name__ == "__main__":
    main()
