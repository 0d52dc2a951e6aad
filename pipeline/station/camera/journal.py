"""The journal of a watched folder, by which a restart carries on without repeating an image."""

import json
from pathlib import Path

import platformdirs

from aoi.pipeline.station.camera.folder_changes import Stamp
from aoi.pipeline.station.camera.frame_capture import CapturedVersion
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

_SPARE_LINES = 1000  # that the journal may gain, beyond doubling, before it is written anew


def default_journal(folder: Path) -> Path:
    """The default journal for `folder`. It is in the user's state, as `folder` may be read-only."""
    return platformdirs.user_state_path("aoi") / f"{files.hash_values(folder.resolve())}.jsonl"


class Journal:
    """A JSON Lines file of the images that have had a verdict. `captured` has them by name."""

    def __init__(self, path: Path) -> None:
        self.path, self.captured, self._room = path, read_journal(path), 0

    def note(self, name: str, captured: CapturedVersion) -> None:
        """Record that a version of a file has had its verdict."""
        captured.reported = True
        if self._room:
            self._room, room = 0, self._room  # after a failed write, the file is written anew
            with self.path.open("a", encoding="ascii", newline="\n") as file:
                file.write(_line(name, captured))
            self._room = room - 1
        else:
            self.rewrite()

    def rewrite(self) -> None:
        """Write the journal anew, with the files' present names and without those that are gone."""
        lines = [
            _line(name, captured)
            for name, captured in self.captured.copy().items()
            if captured.reported
        ]
        files.write_text(self.path, "".join(lines))
        self._room = len(lines) + _SPARE_LINES


def read_journal(journal: Path) -> dict[str, CapturedVersion]:
    """Each image that has had its verdict, by name. Raises InputError if the file is damaged."""
    content = journal.read_bytes() if journal.exists() else b""
    lines = content.split(b"\n")
    try:
        # A power cut leaves half a line at the end, and zeros for blocks that were not written.
        torn = [lines.pop(), *(line for line in lines if b"\0" in line)]
        if not all(line.isascii() and b'["'.startswith(line.split(b"\0")[0][:2]) for line in torn):
            raise ValueError
        lines = [line for line in lines if b"\0" not in line]
        return {
            str(name): CapturedVersion(
                Stamp(int(stamp[0]), int(stamp[1]), 0), next(iter(digest), None), reported=True
            )
            for name, stamp, *digest in map(json.loads, lines)  # release 0.1 wrote no digest
            if stamp
        }
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise InputError(
            f"{journal} is no journal, or is damaged; delete it, or name another"
        ) from None


def _line(name: str, captured: CapturedVersion) -> str:
    return json.dumps([name, captured.stamp[:2], captured.digest]) + "\n"
