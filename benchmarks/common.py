"""Running and timing commands, for every benchmark."""

import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from aoi.project import params_file

ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    peak_mb: float  # resident, mapped files included
    private_mb: float
    cpu_seconds: float


def run(*command: object, cwd: Path | None = None, one_core=False, watch=False, ok=(0,)) -> Run:
    """Time a command from start to exit. With `watch`, also sample its largest process."""
    pin = (lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])) if one_core else None
    with open(os.memfd_create("out"), "w+") as out, open(os.memfd_create("err"), "w+") as err:
        start, used = time.perf_counter(), sum(os.times()[2:4])
        process = psutil.Popen(
            [str(part) for part in command],
            cwd=cwd,
            env=ENVIRONMENT,
            stdout=out,
            stderr=err,
            preexec_fn=pin,
        )
        peak = private = 0
        while watch and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for each in (process, *process.children(recursive=True)):
                    memory = each.memory_info()
                    peak, private = max(peak, memory.rss), max(private, memory.rss - memory.shared)
            time.sleep(0.02)
        status, seconds = process.wait(), time.perf_counter() - start
        out.seek(0), err.seek(0)
        if status not in ok:
            sys.exit(
                f"{command[:4]} ended with {status}:\n{out.read()[-2000:]}{err.read()[-2000:]}"
            )
        return Run(seconds, out.read(), peak / 1e6, private / 1e6, sum(os.times()[2:4]) - used)


def reproduce(project: Path, name: str, settings: list[str]) -> dict:
    """Run a dataset with the default synthesis and training but for `settings`, and time it."""
    params = params_file.read_datasets(project)[name]
    defaults = type(params)()
    params = params.model_copy(update={"train": defaults.train, "synthesize": defaults.synthesize})
    params_file.write_dataset(project, name, params_file.with_settings(params, settings))
    stages = "select", "synthesize", "train", "evaluate"
    seconds = {s: run("dvc", "repro", f"{s}@{name}", cwd=project).seconds for s in stages}
    return {
        "cores": len(os.sched_getaffinity(0)),
        "seconds": {s: round(t) for s, t in seconds.items()},
    }


def commit(project: Path, tag: str) -> None:
    run("git", "add", "-A", cwd=project)
    identity = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
    run("git", *identity, "commit", "--allow-empty", "-m", tag, cwd=project)
    run("git", "tag", "-f", tag, cwd=project)


def report(name: str, **figures: object) -> None:
    tidy = {key: round(v, 4) if isinstance(v, float) else v for key, v in figures.items()}
    print(json.dumps({"benchmark": name, **tidy}), flush=True)


def peer(python: str, *arguments: object) -> dict:
    """Run a function of peers.py on one core, and return its figures."""
    script = Path(__file__).with_name("peers.py")
    return json.loads(run(python, script, *arguments, one_core=True).output.splitlines()[-1])
