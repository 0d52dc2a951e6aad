"""Each task through every command, the Python API and the server. One core.

Each is timed on a small simulated line, and on one ten times as large. Training is cut to a few
steps: its length is set by its recipe, and not by the data.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import cv2
from common import commit, report, run, sized

import aoi
from aoi.pipeline.tasks.anomalies.simulation import ModuleLine
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from aoi.pipeline.tasks.defects.simulation import BoardLine
from aoi.project.code.fingerprints import STAGES
from line import FORM, caller, cpu_of, station

LINES = {
    "defects": lambda times: BoardLine(scans_per_day=4 * times, seed=41),
    "codes": lambda times: BottleLine(frames_per_day=80 * times, seed=41),
    "components": lambda times: AssemblyLine(designs=8 * times, seed=41),
    "anomalies": lambda times: ModuleLine(12 * times, 6 * times, times, seed=41),
}
SHORTENED = "--set=train.preset=quick", "--set=train.steps=200"
MOST_INSPECTED = 200


def commands(source: Path, project: Path, task: str) -> dict[str, list[float]]:
    """By command, its processor seconds and the private MB of its largest process."""
    figures, out = {}, project.with_name("out")

    def timed(name: str, *arguments: object) -> None:
        done = run("aoi", *arguments, cwd=project, watch=True, ok=(0, 1))
        figures[name] = [round(done.cpu_seconds, 1), round(done.private_mb)]

    run("aoi", "init", project)
    timed("add", "add", "line", source, "--task", task, *SHORTENED * (task != "anomalies"))
    timed("check", "stage", "check")
    for stage in STAGES:
        timed(stage, "stage", stage, "line")
    run("dvc", "commit", "-f", cwd=project)
    commit(project, "first")
    timed("audit", "audit", "line")
    timed("stats", "stats", "line", "--where=score > 0.1")
    timed("compare", "compare", "HEAD")
    timed("status", "status")
    timed("export", "export", "line", "--format=coco", "--out", out / "coco")
    timed("export cvat", "export", "line", "--format=cvat", "--out", out / "cvat")
    timed("import", "import", "line", out / "cvat/annotations.xml")
    start = time.process_time()
    aoi.open_dataset("line", project).predictions.to_csv(theirs := out / "theirs.csv", index=False)
    figures["open_dataset"] = [round(time.process_time() - start, 1)]
    timed("evaluate another's", "evaluate", "line", "--predictions", theirs)
    timed("deploy", "deploy", "models/line", out / "live")
    return figures


def inspection(source: Path, project: Path, task: str) -> dict[str, float]:
    """Processor ms for an image by each way in, without the start. Then the start, in seconds."""
    images = sorted(source.rglob("*.jpg")) or sorted(source.rglob("design-a_*.png"))
    first, *rest = images[: MOST_INSPECTED + 1]
    folder, store = project / "models/line", project.with_name("store")
    template = source / "templates/design-a.png" if task == "defects" else None
    options = ["--template", template] if template else []

    model = aoi.load_model(folder)
    model.inspect(first, template)
    start = time.process_time()
    for image in rest:
        model.inspect(image, template).to_dict()
    seconds = {"python": time.process_time() - start}
    one, every = (
        run("aoi", "inspect", folder, *own, *options, "--json", ok=(0, 1, 2)).cpu_seconds
        for own in ([first], [first, *rest])
    )
    seconds["command"] = every - one
    with station("serve", folder, *options, "--port=0", "--store", store) as (server, said):
        (post := caller(said))(FORM % first.read_bytes())
        start = cpu_of(server)
        for image in rest:
            post(FORM % image.read_bytes())
        seconds["server"] = cpu_of(server) - start
    collect = run("aoi", "collect", "line", "--from", store, cwd=project).cpu_seconds
    figures = {f"{way}_ms": round(1000 * own / len(rest), 1) for way, own in seconds.items()}
    return figures | {"images": len(rest), "start_seconds": one, "collect_seconds": collect}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", default=sized([*LINES], ["anomalies"]), choices=LINES)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    for task in parser.parse_args().tasks:
        for times in sized([1, 10], [1]):
            with tempfile.TemporaryDirectory() as folder:
                source, project = Path(folder, "source"), Path(folder, "project")
                LINES[task](times).write(source)
                report(f"{task} x{times}", **commands(source, project, task))
                report(f"{task} x{times}, inspection", **inspection(source, project, task))


if __name__ == "__main__":
    main()
