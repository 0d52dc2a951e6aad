"""A parallel `map` that computes a few items ahead of its consumer."""

import gc
import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from aoi.pipeline.system.workers import process_pool, use_one_thread

Item = TypeVar("Item")
Made = TypeVar("Made")

_make: Callable[[Any], Any]  # set in each helper process by `_init_helper`


def prefetch_map(
    make: Callable[[Item], Made], items: Iterable[Item], helpers: int, *, fewest: int = 2
) -> Iterator[Made]:
    """Like `map`, in order, on `helpers` processes. They are forked, so `make` is not pickled.

    If `helpers` is below `fewest`, it runs in this process. A single helper only pays off if the
    caller is busy too.
    """
    if helpers < fewest or sys.platform != "linux":  # elsewhere forking is missing or unsafe
        yield from map(make, items)
        return
    use_one_thread()  # a forked process would wait for threads that it does not have
    with process_pool(helpers, multiprocessing.get_context("fork"), _init_helper, make) as pool:
        waiting: deque[Future[Made]] = deque()
        for item in items:
            waiting.append(pool.submit(_make_one, item))
            if len(waiting) > 2 * helpers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _init_helper(make: Callable[[Any], Any]) -> None:
    global _make
    _make = make
    gc.freeze()  # the parent's garbage may hold CUDA memory, which a helper must not free


def _make_one(item: object) -> Any:
    return _make(item)
