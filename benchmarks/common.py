"""Running and timing commands, for every benchmark."""

import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from aoi.pipeline.system.errors import InputError
from aoi.project import params_file

ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


IS_SHORT = bool(os.environ.get(SHORT := "SHORT_BENCHMARKS"))
Size = TypeVar("Size")


def sized(full: Size, short: Size) -> Size:
    """`full`, unless this is a short run, which only shows that the scripts work."""
    return short if IS_SHORT else full


SHORT_TRAINING = sized([], ["train.steps=150"])


@dataclass(frozen=True)
class Run:
    """What a command cost. Memory is that of its largest process, and DVC's counts apart."""

    seconds: float
    output: str
    cpu_seconds: float
    own_cpu_seconds: float  # without the processes that it started
    peak_mb: float  # resident, mapped files included
    private_mb: float
    dvc_mb: float


def run(*command: object, cwd: Path | None = None, one_core=False, watch=False, ok=(0,)) -> Run:
    """Time a command from start to exit. With `watch`, also sample its memory."""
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
        peaks = dict.fromkeys(("peak_mb", "private_mb", "dvc_mb"), 0.0)
        # The ended process is left unreaped, so that its own time can still be read.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG * watch):
            _sample_memory(process, peaks)
            time.sleep(min(0.02 + (time.perf_counter() - start) / 200, 0.25))
        seconds, own = time.perf_counter() - start, sum(process.cpu_times()[:2])
        status = process.wait()
        out.seek(0), err.seek(0)
        if status not in ok:
            sys.exit(
                f"{command[:4]} ended with {status}:\n{out.read()[-2000:]}{err.read()[-2000:]}"
            )
        return Run(seconds, out.read(), sum(os.times()[2:4]) - used, own, **peaks)


def _sample_memory(process: psutil.Process, peaks: dict[str, float]) -> None:
    with suppress(psutil.Error, OSError, IndexError):  # a process may end at any moment
        for each in (process, *process.children(recursive=True)):
            status = Path(f"/proc/{each.pid}/status").read_text()
            peak, private = (
                int(status.split(key)[1].split()[0]) * 1024 / 1e6 for key in ("VmHWM:", "RssAnon:")
            )
            is_dvc = "dvc" in (Path(word).name for word in each.cmdline()[:4])
            found = {"dvc_mb": peak} if is_dvc else {"peak_mb": peak, "private_mb": private}
            peaks.update({name: max(peaks[name], value) for name, value in found.items()})


def reproduce(project: Path, name: str, settings: list[str]) -> dict:
    """Run a dataset with the default synthesis and training but for `settings`, and time it."""
    params = params_file.read_datasets(project)[name]
    defaults = type(params)()
    params = params.model_copy(update={"train": defaults.train, "synthesize": defaults.synthesize})
    params = params_file.with_settings(params, settings)
    with suppress(InputError):  # raised for a model that is not trained in steps
        params = params_file.with_settings(params, SHORT_TRAINING)
    params_file.write_dataset(project, name, params)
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
    print(json.dumps({"benchmark": name, **sized({}, {"short": True}), **tidy}), flush=True)


def peer(python: str, *arguments: object) -> dict:
    """Run a function of peers.py on one core, and return its figures."""
    script = Path(__file__).with_name("peers.py")
    return json.loads(run(python, script, *arguments, one_core=True).output.splitlines()[-1])
