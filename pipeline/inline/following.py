"""Inspects what a camera writes. A journal lets a restart carry on without repeating an image."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from aoi.pipeline import files
from aoi.pipeline.errors import InputError
from aoi.pipeline.inline.folder import CameraFolder, Stamp
from aoi.pipeline.inline.result import InspectionResult

_SPARE_LINES = 1000  # that the journal may gain, beyond doubling, before it is written anew


def usual_journal(folder: Path) -> Path:
    """The default journal for `folder`. It is in the user's state, as `folder` may be read-only."""
    return platformdirs.user_state_path("aoi") / f"{files.hash_values(folder.resolve())}.jsonl"


def follow(
    folder: Path,
    inspect: Callable[[str], InspectionResult],
    journal: Path,
    *,
    stop: Callable[[], bool],
    ready: Callable[[int], None],
) -> Iterator[tuple[str, InspectionResult]]:
    """Yield the path and result of each image that arrives in `folder`, until `stop` is true.

    An image that stays unreadable gets the verdict `error`. `ready` is called once the folder is
    watched, with the number of its images that the journal lists as inspected.
    """

    def entry(path: str, stamp: Stamp) -> str:
        return json.dumps([path.removeprefix(f"{folder}/"), stamp]) + "\n"

    try:
        lock = FileLock(f"{journal}.lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"{folder} is watched already; a second watcher needs its own --journal"
        ) from None
    earlier = [(f"{folder}/{name}", stamp) for name, stamp in read_journal(journal)]
    with lock, CameraFolder(folder, stop, earlier) as camera:
        ready(len(camera.inspected))
        room = 0
        for arrival in camera:
            result = inspect(arrival.path)
            if (result.verdict != "error" or arrival.last_chance) and camera.settle(arrival):
                yield arrival.path, result
                if room:
                    with journal.open("a") as file:
                        file.write(entry(arrival.path, arrival.stamp))
                    room -= 1
                else:  # anew, without the images that have gone
                    files.write_text(
                        journal, "".join(entry(*each) for each in camera.inspected.items())
                    )
                    room = len(camera.inspected) + _SPARE_LINES


def read_journal(journal: Path) -> list[tuple[str, Stamp]]:
    """The name and stamp of each image inspected so far. Raises InputError if it is damaged."""
    lines = journal.read_bytes().split(b"\n") if journal.exists() else [b""]
    try:
        if not b'["'.startswith(lines.pop()[:2]):  # the half line that a power cut leaves
            raise ValueError
        return [
            (str(name), stamp and (int(stamp[0]), int(stamp[1])))
            for name, stamp in map(json.loads, lines)
        ]
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise InputError(
            f"{journal} is no journal, or is damaged; delete it, or name another"
        ) from None
