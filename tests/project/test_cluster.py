"""A real Dask scheduler and workers on this machine, which come and go during the work."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from aoi.pipeline.review.database import free_port
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import Workers
from tests.helpers import ENVIRONMENT

LOCAL = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"


@pytest.fixture
def cluster(tmp_path):
    """A scheduler, a way to start workers, and a `map` that is running on the first of them."""
    port, processes = free_port(), []
    address = f"tcp://127.0.0.1:{port}"

    def start(*arguments, **variables):
        command = [sys.executable, "-m", "dask", *arguments, *LOCAL]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes.append(subprocess.Popen(command, env=ENVIRONMENT | variables, **quiet))
        return processes[-1]

    def job(number):
        (tmp_path / f"ran-{os.getenv('CODE', 'same')}").touch()
        time.sleep(0.2)

    scheduler = start("scheduler", "--port", str(port))
    start_worker = partial(start, "worker", address, "--nthreads", "1", "--no-nanny")
    start_worker()
    workers = Workers(scheduler=address, identify=partial(os.getenv, "CODE"))
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(workers.map, job, range(300), "test", 0)
            while not (tmp_path / "ran-same").exists():
                assert not running.done(), running.result()
                time.sleep(0.05)
            yield scheduler, start_worker, running
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_worker_with_other_code_that_joins_late_does_no_job(cluster, tmp_path):
    _, start_worker, running = cluster
    start_worker(CODE="other")
    with pytest.raises(InputError, match=r"worker tcp://.* runs other code"):
        running.result(90)
    assert not (tmp_path / "ran-other").exists()


def test_a_scheduler_that_dies_gives_a_message(cluster, capfd):
    scheduler, _, running = cluster
    scheduler.kill()
    with pytest.raises(InputError, match="Dask"):
        running.result(90)
    assert "Traceback" not in capfd.readouterr().err
