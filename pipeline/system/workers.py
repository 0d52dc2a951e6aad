"""Runs one function over many jobs: on this machine's cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any, TypeVar

from tqdm import tqdm

from aoi.pipeline.system.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

# Below this many pixels, starting processes costs more than it saves.
_WORTH_PROCESSES = 40_000_000
# Small jobs go to a process in batches of about this many pixels, and at most this many jobs.
_BATCH_PIXELS = 10_000_000
_BATCH_JOBS = 32
_SCHEDULER_TIMEOUT = 15  # seconds to wait for a Dask scheduler to answer
_WORKER_TIMEOUT = 120  # seconds to wait while a Dask cluster has no worker


def progress(items: Iterable[Any], title: str, total: int | None = None, initial: int = 0) -> Any:
    """A progress bar on stderr that shows only on long work, and redraws rarely in a log."""
    interval = 0.2 if os.isatty(2) else 20
    return tqdm(items, title, total, initial=initial, delay=1.5, mininterval=interval, unit="")


def cores() -> int:
    """How many cores this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _usual_count() -> int:
    """The processes for a command that has no --workers: AOI_WORKERS, or else one a core."""
    stated = os.environ.get("AOI_WORKERS", "").strip()
    if stated and not (stated.isdecimal() and int(stated)):
        raise InputError(f"AOI_WORKERS is a number from 1, not {stated!r}")
    return int(stated or cores())


@dataclass(frozen=True)
class Workers:
    """Runs jobs on local processes or on a Dask cluster. The results are the same on either.

    `count` is the number of local processes, and `scheduler` the address of a Dask cluster.
    `identify` returns a fingerprint of the code. A Dask worker whose answer differs from this
    machine's is refused.
    """

    count: int | None = None
    scheduler: str | None = None
    identify: Callable[[], object] = str

    def map(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], title: str, pixels: int
    ) -> list[Result]:
        """`function` of each job, in order. `pixels` is the size of all jobs together."""
        if not jobs:
            return []
        count = min(self.count or (_usual_count() if pixels > _WORTH_PROCESSES else 1), len(jobs))
        batch = max(1, min(_BATCH_JOBS, _BATCH_PIXELS * len(jobs) // max(pixels, 1)))
        if self.scheduler:
            results = self._on_cluster(function, jobs)
        elif count > 1:
            results = _on_processes(function, jobs, count, min(batch, len(jobs) // count))
        else:
            results = map(function, jobs)
        return list(progress(results, title, len(jobs)))

    def _on_cluster(
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[Result]:
        import distributed

        identify, ours = self.identify, self.identify()

        # A nested function is pickled by value, so it runs even on a worker with another aoi.
        def checked(job: Job) -> Result:
            if identify() != ours:
                raise InputError("a Dask worker runs other code than this machine")
            return function(job)

        # Dask logs a traceback for each lost connection; the error below says it in one line.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            client = distributed.Client(self.scheduler, timeout=_SCHEDULER_TIMEOUT)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {self.scheduler}: {error}") from None
        try:
            with client:
                client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
                self._refuse_other_code(client)
                for future in client.map(checked, jobs, pure=False):
                    yield self._result(client, future)
        except (CancelledError, distributed.comm.CommClosedError):
            raise InputError(
                f"the Dask scheduler at {self.scheduler} was lost; start it, and run again"
            ) from None
        except (distributed.KilledWorker, OSError) as error:
            raise InputError(f"Dask cluster at {self.scheduler}: {error}") from None

    def _result(self, client: Any, future: Any) -> Any:
        """Wait for one job, for as long as the cluster has a worker."""
        while not future.done():
            try:
                future.exception(timeout=_SCHEDULER_TIMEOUT)
            except TimeoutError:
                client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
        if future.status == "error":
            self._refuse_other_code(client)  # a worker may have joined since the start
        return future.result()

    def _refuse_other_code(self, client: Any) -> None:
        ours = self.identify()
        for address, theirs in client.run(self.identify, on_error="return").items():
            if theirs != ours:
                raise InputError(
                    f"the Dask worker {address} runs other code than this machine, or cannot see "
                    "this project; install the same aoi on every worker, and mount the project "
                    "at the same path"
                )


def _on_processes(
    function: Callable[[Job], Result], jobs: Sequence[Job], count: int, batch: int
) -> Iterator[Result]:
    # Forking after libvips or ONNX Runtime has started its threads can deadlock.
    with process_pool(count, multiprocessing.get_context("spawn"), use_one_thread) as pool:
        yield from pool.map(function, jobs, chunksize=batch)


@contextmanager
def process_pool(
    count: int, context: BaseContext, prepare: Callable[..., None], *arguments: object
) -> Iterator[ProcessPoolExecutor]:
    """A process pool whose workers call `prepare(*arguments)` first, and exit with their parent."""
    pool = ProcessPoolExecutor(count, context, _start, (prepare, arguments))
    try:
        yield pool
    except BrokenProcessPool:
        raise InputError(
            "a worker process was killed, perhaps for lack of memory; run again with a lower "
            "AOI_WORKERS"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(prepare: Callable[..., None], arguments: tuple[object, ...]) -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # on Ctrl-C, end at once with no traceback
    threading.Thread(target=exit_with_parent, daemon=True).start()
    prepare(*arguments)


def use_one_thread() -> None:
    """Keep OpenCV to one thread, in a process that shares the cores with others."""
    import cv2

    cv2.setNumThreads(1)
