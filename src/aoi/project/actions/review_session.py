"""One dataset's review: its database, what is loaded into it, and saving the edits."""

import atexit
import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from pymongo.errors import PyMongoError

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.review.database import URI_VARIABLE, database, running_uri
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.project import git
from aoi.project.actions.review_tables import ReviewOptions, material_of
from aoi.project.code.fingerprints import code_hash
from aoi.project.current import Current, current
from aoi.project.dataset import Dataset, say

if TYPE_CHECKING:
    from aoi.pipeline.review.store import ReviewStore


class ReviewSession:
    """A dataset of the project, with its review `store` on the MongoDB server at `uri`."""

    def __init__(self, dataset: Dataset, store: "ReviewStore", uri: str) -> None:
        self.dataset, self.store, self.uri = dataset, store, uri
        self._who = git.setting(dataset.root, "user.name") or getpass.getuser()
        self._saved = 0
        self._remarks: list[str] = []

    def pull(self) -> int:
        """Save the edits as corrections, and return how many there were."""
        pulled = self.store.pull(self.dataset.corrections, self._who)
        if pulled.corrections:
            count = counted(pulled.corrections, "correction")
            saved = f"{count} on {counted(pulled.images, 'image')}"
            say(f"Saved {saved} in {self.dataset.corrections}. Commit them, and run `dvc repro`.")
        self._saved += pulled.corrections
        self._remarks = pulled.remarks
        return pulled.corrections

    def report(self) -> None:
        """Print the edits that were not saved, and the number of conflicts that remain."""
        for remark in self._remarks:
            say(remark)
        if not self._saved:
            say("No new edits.")
            return
        with current(self.dataset) as now:
            self._check(now)

    def load(self, options: ReviewOptions) -> bool:
        """Bring the FiftyOne dataset up to date. False if it already was."""
        while True:
            with current(self.dataset) as now:
                self._check(now)
                material, pixels = material_of(now, options)
                code = code_hash("aoi.pipeline.review.store", self.dataset.params)
                key = files.hash_values(material.digest(), self.dataset.local.resolve(), code)
                if self.store.holds(key):
                    return False
                prepared = self.store.prepare(material, pixels)
            with self.store.lock:
                # If a script has edited the old samples meanwhile, the tables are stale: build them
                # again.
                if (
                    not self.pull()
                    and read_corrections(self.dataset.corrections)[0] == now.corrections
                ):
                    self.store.replace(key, prepared)
                    return True

    def _check(self, now: Current) -> None:
        now.stop_on_errors(allow_conflicts=True)
        if count := sum(len(image.conflicts) for image in now.corrected.values()):
            command = f"aoi review {self.dataset.name}"
            say(f"{counted(count, 'conflict')} to settle in the queue `conflicts` of `{command}`.")


def has_been_reviewed(dataset: Dataset) -> bool:
    """Whether a database may hold edits of `dataset`."""
    return bool(os.environ.get(URI_VARIABLE)) or (dataset.local / "review").exists()


@contextmanager
def review_session(dataset: Dataset, *, may_join: bool) -> Iterator[ReviewSession]:
    """Start the dataset's database, or with `may_join` use that of a review that is open."""
    dataset.local.mkdir(parents=True, exist_ok=True)
    lock, name = FileLock(dataset.local / "review.lock"), dataset.name
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not may_join:
            raise InputError(f"a review of {name} is open already") from None
    if os.environ.get(URI_VARIABLE) == running_uri(dataset.local / "review"):
        # That is our own server, whose address was printed for scripts.
        os.environ.pop(URI_VARIABLE, None)
    if os.environ.get(URI_VARIABLE):
        name = _name_on_a_shared_server(dataset)
    # FiftyOne tidies its database when Python exits, and waits a minute if that has gone. Exit
    # handlers run last first, so this one, set before the import, stops the server after it.
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    until_exit.callback(lock.release)
    uri = until_exit.enter_context(database(dataset.local / "review", manage=lock.is_locked))
    os.environ[URI_VARIABLE] = uri
    try:
        from aoi.pipeline.review.store import ReviewStore

        media, edit_lock = dataset.local / "review" / "media", FileLock(dataset.local / "pull.lock")
        yield ReviewSession(dataset, ReviewStore(name, media, edit_lock), uri)
    except PyMongoError as error:
        raise InputError(f"MongoDB failed: {str(error).partition(', Timeout')[0]}") from None


def _name_on_a_shared_server(dataset: Dataset) -> str:
    """NAME plus a hash of host and project path. It is stored, so it survives a move."""
    record = dataset.local / "review-name"
    if not record.exists():
        place = files.hash_values(socket.gethostname(), dataset.root.resolve())
        files.write_text(record, f"{dataset.name}-{place[:6]}")
    return files.read_text(record)
