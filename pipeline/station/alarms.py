"""What is wrong with the line itself, as against a single part."""

import threading
from collections.abc import Callable
from typing import Literal, get_args

# The order gives each kind its bit in the PLC's register, so new kinds go at the end.
AlarmKind = Literal[
    "brightness", "sharpness", "score", "rejects", "frozen", "late", "folder", "model", "disk",
    "upload", "trigger",
]  # fmt: skip
ALARM_KINDS: tuple[AlarmKind, ...] = get_args(AlarmKind)


class Alarms:
    """The alarms that are on, each with its cause in words. `say` is told of each start and end."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self._on: dict[AlarmKind, str] = {}
        self._lock = threading.Lock()

    def set(self, kind: AlarmKind, cause: str | None) -> None:
        """Raise an alarm or renew its words; with None, end it."""
        with self._lock:
            was_on = self._on.pop(kind, None) is not None
            if cause:
                self._on[kind] = cause
        if cause and not was_on:
            self.say(f"Alarm ({kind}): {cause}")
        elif was_on and not cause:
            self.say(f"The alarm ({kind}) is over.")

    @property
    def on(self) -> dict[AlarmKind, str]:
        """The cause of each alarm that is on."""
        with self._lock:
            return {kind: self._on[kind] for kind in ALARM_KINDS if kind in self._on}
