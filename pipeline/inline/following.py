"""Judges what a camera writes, and keeps a log from which a restart carries on."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from pipeline.errors import InputError
from pipeline.inline.folder import CameraFolder, Stamp


def follow(
    folder: Path,
    judge: Callable[[str], dict],
    log: Path | None,
    *,
    stop: Callable[[], bool],
    ready: Callable[[], None],
) -> Iterator[dict]:
    """One line for each image. One that stays unreadable gets the verdict `error`."""
    with ExitStack() as stack:
        camera = stack.enter_context(CameraFolder(folder, stop, _logged(log)))
        record = log and stack.enter_context(log.open("a", encoding="utf-8", buffering=1))
        ready()
        for arrival in camera:
            line = judge(arrival.path)
            if (line["verdict"] != "error" or arrival.last_chance) and camera.settle(arrival):
                yield line
                if record:
                    record.write(json.dumps(line | {"file": arrival.stamp}) + "\n")


def _logged(log: Path | None) -> list[tuple[str, Stamp]]:
    if log is None or not log.exists():
        return []
    with log.open("r+b") as file:
        judged, end = [], 0
        for number, text in enumerate(file, 1):
            if not text.endswith(b"\n") and text.startswith(b'{"'):
                file.truncate(end)  # the half line that a power cut left
                break
            try:
                line = json.loads(text)
                judged.append((line["image"], line["file"] and tuple(line["file"])))
            except (ValueError, KeyError, TypeError, RecursionError):
                raise InputError(
                    f"{log}:{number} is no line of an inspection log; name another file"
                ) from None
            end += len(text)
    return judged
