"""Caches the results of functions of image files, keyed by the hashes of those files."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from aoi.pipeline.system import files
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import Workers

_JOBS_PER_SAVE = 5_000
_LOCK_TIMEOUT = 600  # s


class ImageFile(NamedTuple):
    """An image on disk. `pixels` is its width times its height."""

    hash: str
    path: str
    pixels: int


Pair = tuple[ImageFile, ImageFile]
Measure = Callable[..., bytes]  # takes the paths of a job's images
Search = Callable[[Sequence[ImageFile], "ResultCache"], list[Pair]]


@dataclass(frozen=True)
class ResultCache:
    """A cache of results in SQLite, and the workers that compute the missing ones.

    A key is the function's name and the hashes of its images.
    """

    database: sqlite3.Connection
    workers: Workers
    _failed_jobs: list[Sequence[ImageFile]] = field(default_factory=list)

    def search(self, find: Search, images: Sequence[ImageFile]) -> list[Pair]:
        """Return `find(images, self)`, cached unless an image could not be read."""
        if (stored := self.get(find, images)) is not None:
            return [(images[first], images[second]) for first, second in json.loads(stored)]
        pairs = find(images, self)
        paired = set(chain.from_iterable(pairs))
        index_of = {image: n for n, image in enumerate(images) if image in paired}
        if not self._failed_jobs:
            numbers = [[index_of[image] for image in pair] for pair in pairs]
            self.store(find, [(images, json.dumps(numbers).encode())])
        return pairs

    def map(
        self, measure: Measure, jobs: Iterable[Sequence[ImageFile]], title: str
    ) -> Iterator[bytes | None]:
        """Yield `measure` of each job's images, or None if one of them cannot be read."""
        rest = iter(jobs)
        while batch := list(islice(rest, _JOBS_PER_SAVE)):
            known = self._get_many(measure, batch)
            new = [job for job, result in zip(batch, known) if result is None]
            paths = [[image.path for image in job] for job in new]
            pixels = sum(image.pixels for job in new for image in job)
            results = self.workers.map(partial(_attempt, measure), paths, title, pixels)
            self.store(measure, zip(new, results))
            self._failed_jobs.extend(job for job, result in zip(new, results) if result is None)
            fresh = iter(results)
            yield from (next(fresh) if result is None else result for result in known)

    def get(self, measure: Callable[..., object], job: Sequence[ImageFile]) -> bytes | None:
        """The cached result of `measure` for the images `job`, or None."""
        return self._get_many(measure, [job])[0]

    def _get_many(
        self, measure: Callable[..., object], jobs: Sequence[Sequence[ImageFile]]
    ) -> list[bytes | None]:
        keys = [_key(measure, job) for job in jobs]
        query = "SELECT key, value FROM results WHERE key IN (SELECT value FROM json_each(?))"
        return list(map(dict(self.database.execute(query, [json.dumps(keys)])).get, keys))

    def store(
        self,
        measure: Callable[..., object],
        results: Iterable[tuple[Sequence[ImageFile], bytes | None]],
    ) -> None:
        """Store results of `measure`, each with its images."""
        rows = [(_key(measure, job), result) for job, result in results]
        with self.database:
            self.database.executemany("REPLACE INTO results VALUES (?, ?)", rows)


@contextmanager
def open_cache(folder: Path, code: str, workers: Workers) -> Iterator[ResultCache]:
    """Open the cache in `folder` for the code hash `code`, and delete those of other versions."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir():
        if not stale.name.startswith(code):
            files.remove(stale)
    try:
        with closing(sqlite3.connect(folder / f"{code}.sqlite", _LOCK_TIMEOUT)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB)"
            )
            yield ResultCache(database, workers)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{folder} cannot be used ({error}); it is safe to delete") from None


def _key(measure: Callable[..., object], job: Sequence[ImageFile]) -> str:
    return files.hash_bytes(" ".join([measure.__name__, *[image.hash for image in job]]).encode())


def _attempt(measure: Measure, paths: Sequence[str]) -> bytes | None:
    try:
        with single_threaded_blas():
            return measure(*paths)
    except InputError:  # the stage `tile` and the audit report an unreadable image
        return None
