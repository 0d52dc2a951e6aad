"""An idle `dvc repro` with one dataset and with many, and DVC's own time for the same graph.

The datasets are tiny, and their outputs are placeholders that `dvc commit` records, since an idle
run reads none of them.
"""

import argparse
from pathlib import Path

from common import commit, report, run

from aoi.pipeline import files
from aoi.pipeline.annotations import fixes
from aoi.pipeline.task import get_task
from aoi.project import params_file
from aoi.project.dataset import Dataset
from aoi.stages import check


def make(project: Path, count: int) -> None:
    run("aoi", "init", project)
    stages = params_file.parse((project / "dvc.yaml").read_text())["stages"].values()
    kinds = "outs", "metrics", "plots"
    outputs = [o for stage in stages for kind in kinds for o in stage.get("do", {}).get(kind, ())]
    paths = [output if isinstance(output, str) else next(iter(output)) for output in outputs]
    params = get_task("defects").params()
    datasets = [Dataset(project, f"line-{number}", params) for number in range(count)]
    for dataset in datasets:
        params_file.write_dataset(project, dataset.name, params)
        files.write_text(dataset.raw / "scan.png", dataset.name)
        fixes.make_folder(dataset.corrections)
        for path in (project / path.replace("${key}", dataset.name) for path in paths):
            if path.suffix:
                files.write_text(path, "{}")
            else:
                path.mkdir(parents=True, exist_ok=True)
    run("dvc", "add", *(dataset.raw.relative_to(project) for dataset in datasets), cwd=project)
    check.run_all(project)
    run("dvc", "commit", "--force", cwd=project)
    commit(project, "first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the projects are made, or are already")
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 5, 20])
    args = parser.parse_args()
    for count in args.counts:
        project = args.folder.absolute() / str(count)
        if not project.exists():
            make(project, count)
        ours, theirs = (run("dvc", command, cwd=project) for command in ("repro", "status"))
        report(
            f"{count} idle datasets",
            seconds=ours.seconds,
            cpu_seconds=ours.cpu_seconds,
            dvc_status_cpu_seconds=theirs.cpu_seconds,
        )


if __name__ == "__main__":
    main()
