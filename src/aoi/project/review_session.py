"""One dataset's review: its database, what is loaded into it, and saving the edits."""

import atexit
import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
from filelock import FileLock, Timeout
from pymongo.errors import PyMongoError

from aoi.pipeline import files, tables
from aoi.pipeline.errors import InputError, counted
from aoi.pipeline.evaluation.comparison import flipped, score_alike
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.review.database import URI_VARIABLE, database, running_uri
from aoi.pipeline.review.samples import Material
from aoi.project import git
from aoi.project.current import Current, current
from aoi.project.dataset import Dataset, say
from aoi.project.fingerprints import code_hash

if TYPE_CHECKING:
    from aoi.pipeline.review.store import ReviewStore


class ReviewSession:
    def __init__(self, dataset: Dataset, store: "ReviewStore", uri: str) -> None:
        self.dataset, self.store, self.uri = dataset, store, uri

    def pull(self) -> int:
        """Save the edits as corrections, and return how many there were."""
        who = (git.ask(self.dataset.root, "config", "user.name") or "").strip() or getpass.getuser()
        with FileLock(self.dataset.local / "pull.lock"):
            pulled = self.store.pull(self.dataset.corrections, who)
        if pulled.fixes:
            saved = f"{counted(pulled.fixes, 'fix', 'fixes')} on {counted(pulled.images, 'image')}"
            say(f"Saved {saved} in {self.dataset.corrections}. Commit them, and run `dvc repro`.")
        for tag, count in pulled.idle_tags.items():
            say(
                f"The tag {tag} ({count}) is no fix. Samples take clean, defective and exclude; "
                "predictions take accept."
            )
        return pulled.fixes

    def load(self, against: str | None, all_tiles: bool) -> bool:
        """Bring the FiftyOne dataset up to date. False if it already was."""
        dataset = self.dataset
        with current(dataset) as now:
            now.stop_on_errors()
            tiles, alignments, pixels, refused = now.tiled
            for finding in refused:
                say(f"Not shown: {finding.file} {finding.cause}")
            synthetic = tables.from_rows([], tables.SYNTHETIC)
            if dataset.table_path(tables.SYNTHETIC).exists():
                synthetic = dataset.read(tables.SYNTHETIC)
                pixels.index(dataset.derived / "synthetic", tables.records(synthetic))
            images = now.images.merge(now.labels, on="image").merge(now.splits, on="image")
            material = Material(
                task=dataset.task,
                images=images.merge(alignments[["image", "warp"]], on="image"),
                boxes=now.boxes,
                tiles=tiles,
                synthetic=synthetic,
                raw_boxes=now.raw_labels.boxes,
                fixes=now.fixes,
                absorbed=now.absorbed,
                findings=now.audit(),
                predicted=now.predicted,
                changes={},
                all_tiles=all_tiles,
            )
            if against:
                material = replace(material, changes=_changes(now, against))
            media, classes = dataset.local / "review" / "media", dataset.params.annotate.classes
            key = files.hash_values(
                _digest(material), classes, media.resolve(), code_hash("aoi.pipeline.review.store")
            )
            if self.store.holds(key, media):
                return False
            with FileLock(dataset.local / "pull.lock"):
                self.store.load(key, material, classes, pixels, media)
            return True


@contextmanager
def review_session(dataset: Dataset, *, may_join: bool) -> Iterator[ReviewSession]:
    """With `may_join`, a review that is open already is joined and not refused."""
    dataset.local.mkdir(parents=True, exist_ok=True)
    lock, name = FileLock(dataset.local / "review.lock"), dataset.name
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not may_join:
            raise InputError(f"a review of {name} is open already") from None
    if os.environ.get(URI_VARIABLE) == running_uri(dataset.local / "review"):
        os.environ.pop(URI_VARIABLE, None)  # only the address that the review printed for scripts
    if os.environ.get(URI_VARIABLE):
        name = _name_on_a_shared_server(dataset)
    # FiftyOne tidies its database when Python exits, and waits a minute if that has gone. Exit
    # handlers run last first, so this one, set before the import, stops the server after it.
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    until_exit.callback(lock.release)
    uri = until_exit.enter_context(database(dataset.local / "review", own=lock.is_locked))
    os.environ[URI_VARIABLE] = uri
    try:
        from aoi.pipeline.review.store import ReviewStore

        yield ReviewSession(dataset, ReviewStore(name), uri)
    except PyMongoError as error:
        raise InputError(f"MongoDB failed: {str(error).partition(', Timeout')[0]}") from None


def _name_on_a_shared_server(dataset: Dataset) -> str:
    """Apart from other projects' names; and remembered, so edits are found after a move."""
    record = dataset.local / "review-name"
    if not record.exists():
        place = files.hash_values(socket.gethostname(), dataset.root.resolve())
        files.write_text(record, f"{dataset.name}-{place[:6]}")
    return files.read_text(record)


def _changes(now: Current, against: str) -> dict[tuple[str, str], str]:
    from aoi.project.dvc_store import DvcStore
    from aoi.project.revisions import Revision

    root, name = now.dataset.root, now.dataset.name
    old = Revision(root, DvcStore(root), against)
    if now.predicted is None or not old.has_results(name):
        raise InputError(f"--against needs results for {name} both here and at {against}")
    predictions, inspections, threshold = now.predicted
    judged = now.images[now.images["image"].isin(inspections["image"])]
    new = Results(
        judged, now.labels, now.boxes, now.splits, predictions, threshold, now.dataset.task
    )
    missed, found = flipped(*score_alike(old.results(name, now.dataset.params), new)[1:])
    say(f"Against {against}: {len(missed):,} newly missed, {len(found):,} newly found.")
    return {
        key: change
        for change, boxes in (("newly missed", missed), ("newly found", found))
        for key in zip(boxes["image"], boxes["box_id"])
    }


def _digest(material: Material) -> list:
    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return [plain(part) for part in value]
        if isinstance(value, pd.DataFrame):
            value = value.drop(
                columns=["boxes", "scan_shard", "template_shard"], errors="ignore"
            ).to_csv()
        return files.hash_bytes(repr(value).encode())

    return [plain(value) for value in vars(material).values()]
