"""Kills `dvc repro` at random moments until it gets through, and compares it with a calm run."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from common import ENVIRONMENT, report, run, sized

from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from aoi.pipeline.tasks.defects.simulation import BoardLine

SHORT = "train.preset=quick", "train.steps=60"
LINES = {
    "defects": (BoardLine(2, 3, 6, (900, 700)), [*SHORT, "synthesize.tiles=50"]),
    "codes": (BottleLine(3, 20, 0.2), SHORT),
    "components": (AssemblyLine(6, 1, (900, 700)), [*SHORT, "synthesize.tiles=10"]),
}
# DVC overwrites these in place. The manual says to delete the one that DVC then complains of.
DVC_FILES = "dvc.lock", ".dvc/tmp/rwlock"


def outputs(project: Path) -> dict[str, bytes]:
    paths = (
        p for name in ("data/derived", "models", "reports") for p in (project / name).rglob("*")
    )
    return {
        str(path.relative_to(project)): path.read_bytes()
        for path in paths
        if path.is_file() and path.name != ".gitignore"
    }


def kill_until_through(project: Path, seconds: float, rng: random.Random) -> dict:
    kills, mended = 0, []
    while True:
        command, quiet = ["dvc", "repro"], {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            command, cwd=project, env=ENVIRONMENT, start_new_session=True, text=True, **quiet
        )
        try:
            said = process.communicate(timeout=rng.uniform(0.05, 0.25 + 0.04 * kills) * seconds)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            kills += 1
            continue
        torn = [name for name in DVC_FILES if name in said and (project / name).exists()]
        if not process.returncode or not torn:
            said = said[-300:] if process.returncode else ""
            return {"kills": kills, "mended": mended, "status": process.returncode, "said": said}
        (project / torn[0]).unlink()
        mended.append(torn[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=sized(2, 1))
    parser.add_argument(
        "--tasks", nargs="*", default=sized([*LINES], ["defects"]), choices=list(LINES)
    )
    args = parser.parse_args()
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as folder:
            work, (line, settings) = Path(folder), LINES[task]
            line.write(work / "source")
            run("aoi", "init", work / "new")
            options = f"--task={task}", *(f"--set={setting}" for setting in settings)
            run("aoi", "add", "line", work / "source", *options, cwd=work / "new")
            calm = shutil.copytree(work / "new", work / "calm")
            seconds = run("dvc", "repro", cwd=calm).seconds
            for seed in range(args.seeds):
                project = shutil.copytree(work / "new", work / str(seed))
                course = kill_until_through(project, seconds, random.Random(f"{task} {seed}"))
                differing = {path for path, _ in outputs(project).items() ^ outputs(calm).items()}
                report("kills", task=task, seed=seed, **course, differing=sorted(differing))


if __name__ == "__main__":
    main()
