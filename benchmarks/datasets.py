"""A first `dvc repro` and an idle one, with one tiny dataset and with many. One core.

DVC's own process is timed apart from the stages that it starts.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from common import report, run, sized
from plant import SETTINGS, write_day

from aoi.pipeline.annotations import corrections
from aoi.project import params_file
from aoi.project.dataset import Dataset


def make(project: Path, frames: Path, count: int) -> None:
    """Add one dataset, and copy it."""
    run("aoi", "init", project)
    options = "--task=codes", *(f"--set={setting}" for setting in SETTINGS)
    run("aoi", "add", "line-0", frames, *options, cwd=project)
    first = Dataset.named("line-0", project)
    for dataset in (Dataset(project, f"line-{n}", first.params) for n in range(1, count)):
        params_file.write_dataset(project, dataset.name, first.params)
        shutil.copytree(first.raw, dataset.raw)
        corrections.make_folder(dataset.corrections)
    run("dvc", "add", *(f"data/raw/line-{number}" for number in range(count)), cwd=project)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=sized([1, 5, 20], [2]))
    counts = parser.parse_args().counts
    with tempfile.TemporaryDirectory() as folder:
        for day in range(5):
            write_day(Path(folder, "frames"), day, 10)
        for count in counts:
            make(project := Path(folder, str(count)), Path(folder, "frames"), count)
            for kind in "first", "idle":
                done = run("dvc", "repro", cwd=project, one_core=True)
                ours = done.cpu_seconds - done.own_cpu_seconds
                report(f"{count} datasets, {kind}", stages=ours, dvc=done.own_cpu_seconds)


if __name__ == "__main__":
    main()
