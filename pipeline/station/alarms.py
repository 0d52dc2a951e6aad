"""What is wrong with the line itself, as against a single part."""

import copy
import threading
from collections.abc import Callable
from typing import Literal, Self, get_args

# The order gives each kind its bit in the PLC's register, so new kinds go at the end.
AlarmKind = Literal[
    "brightness", "sharpness", "score", "rejects", "frozen", "late", "folder", "model", "disk",
    "upload", "trigger", "recipe", "camera", "archive",
]  # fmt: skip
ALARM_KINDS: tuple[AlarmKind, ...] = get_args(AlarmKind)


class Alarms:
    """The alarms that are on, each with its cause in words. `say` is told of each start and end."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say, self._source = say, ""
        self._on: dict[tuple[AlarmKind, str], str] = {}
        self._lock = threading.Lock()

    def of(self, source: str) -> Self:
        """The same alarms, as one camera sets them: apart from the others', and under its name."""
        view = copy.copy(self)
        view._source = source
        return view

    def set(self, kind: AlarmKind, cause: str | None) -> None:
        """Raise an alarm or renew its words; with None, end it."""
        key, prefix = (kind, self._source), self._source and f"{self._source}: "
        if not cause and key not in self._on:
            return
        with self._lock:
            was_on = self._on.pop(key, None) is not None
            if cause:
                self._on[key] = prefix + cause
        if cause and not was_on:
            self.say(f"Alarm ({kind}): {prefix}{cause}")
        elif was_on and not cause:
            self.say(f"{prefix}The alarm ({kind}) is over.")

    @property
    def on(self) -> dict[AlarmKind, str]:
        """The causes of each kind of alarm that is on."""
        with self._lock:
            on = sorted(self._on.items())
        causes = {kind: [cause for key, cause in on if key[0] == kind] for kind in ALARM_KINDS}
        return {kind: "; ".join(each) for kind, each in causes.items() if each}
