"""Kills `dvc repro` at random moments until it gets through, and compares it with a calm run."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from common import ENVIRONMENT, report, run

from pipeline.simulation.board_line import BoardLine


def outputs(project: Path) -> dict[str, bytes]:
    folders = (project / name for name in ("data/derived/line", "models/line", "reports/line"))
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {str(p.relative_to(project)): p.read_bytes() for p in paths if p.name != ".gitignore"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        BoardLine(designs=2, days=3, scans_per_day=8, size=(900, 700)).write(work / "source")
        run("aoi", "init", work / "new")
        settings = "--set=train.model=image-processing", "--set=synthesize.tiles=50"
        run("aoi", "add", "line", work / "source", "--task", "defects", *settings, cwd=work / "new")
        calm = shutil.copytree(work / "new", work / "calm")
        seconds = run("dvc", "repro", cwd=calm).seconds
        for seed in range(parser.parse_args().seeds):
            project, rng = shutil.copytree(work / "new", work / str(seed)), random.Random(seed)
            kills = 0
            while True:
                process = subprocess.Popen(
                    ["dvc", "repro", "-q"],
                    cwd=project,
                    env=ENVIRONMENT,
                    start_new_session=True,
                    stderr=subprocess.PIPE,
                )
                try:
                    status = process.wait(rng.uniform(0.1, 0.3 + 0.02 * kills) * seconds)
                    break
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                    kills += 1
            differing = sorted(
                {path for path, _ in outputs(project).items() ^ outputs(calm).items()}
            )
            report(
                "kills",
                seed=seed,
                kills=kills,
                status=status,
                differing=differing,
                said=process.stderr.read().decode()[-300:],
            )


if __name__ == "__main__":
    main()
