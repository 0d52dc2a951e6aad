"""Watches one camera's frames for a frozen picture, and for drift."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress

from aoi.pipeline.inference.appearance import Appearance
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.inference.result import Result
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.drift import DRIFT_KINDS, LEARNING_FRAMES, DriftMonitor, DriftState
from aoi.pipeline.station.frames import Snapshot
from aoi.pipeline.station.line_model import LineModel
from aoi.pipeline.station.store.verdicts import VerdictStore

_FROZEN_ALARM_FROM = 2  # repeats in a row
_SAVE_EVERY = 200  # frames


class CameraHealth:
    """One thread at a time may use it. Each recipe has its own drift, which the store remembers."""

    def __init__(
        self,
        camera: str,
        store: VerdictStore,
        alarms: Alarms,
        on_error: Callable[[Exception], None],
    ) -> None:
        self._camera, self._store, self._on_error = camera, store, on_error
        self._alarms = alarms.of(camera)
        # Hashes of the last frame that could be decoded, and of an unreadable one after it.
        self._previous = self._last_readable = store.last_digests(camera)
        self.repeats = 0  # frames in a row that equal the one before
        self._monitors: dict[str, tuple[LineModel, DriftMonitor]] = {}  # by recipe
        self._unsaved = 0

    def is_frozen(self, snapshot: Snapshot, appearance: Appearance | None) -> bool:
        """Whether a frame has the file or the pixels of the one before it. Sets the alarm.

        Noise makes any two real frames differ. Frozen ones may differ in their headers.
        """
        hashes = {snapshot.digest, appearance.digest} if appearance else {snapshot.digest}
        is_same = not hashes.isdisjoint(self._previous)
        if appearance:
            self._last_readable = hashes
        self._previous = hashes | self._last_readable
        self.repeats = self.repeats + 1 if is_same else 0
        cause = f"the last {self.repeats + 1:,} frames are the same picture; check the camera"
        self._alarms.set("frozen", cause if self.repeats >= _FROZEN_ALARM_FROM else None)
        return is_same

    def monitor(self, recipe: str, model: LineModel) -> DriftMonitor:
        """The drift of this camera under a recipe. Another model starts anew."""
        if recipe not in self._monitors or self._monitors[recipe][0] is not model:
            self._monitors[recipe] = model, self._restored(recipe, model)
        return self._monitors[recipe][1]

    def follow(
        self, recipe: str, model: LineModel, result: Result, appearance: Appearance | None
    ) -> None:
        """Take in a frame, and set the alarms."""
        monitor = self.monitor(recipe, model)
        before = monitor.causes.keys()
        monitor.add(result.verdict, result.score, appearance)
        self._unsaved += 1
        if self._unsaved >= _SAVE_EVERY or monitor.causes.keys() != before:
            self.save()
        self.show(monitor)

    def show(self, monitor: DriftMonitor | None) -> None:
        """Set the alarms to those of `monitor`."""
        for kind in DRIFT_KINDS:
            self._alarms.set(kind, monitor.causes.get(kind) if monitor else None)

    def save(self) -> None:
        """Store what a restart must know."""
        self._unsaved = 0
        try:
            for recipe, (model, monitor) in self._monitors.items():
                monitor.state.model = model.name
                self._store.set_note(self._key(recipe), monitor.state.model_dump_json())
        except sqlite3.Error as error:
            self._on_error(error)

    def _restored(self, recipe: str, model: LineModel) -> DriftMonitor:
        state, baseline = None, model.baseline
        with suppress(sqlite3.Error, ValueError):  # then it starts anew
            if learnt := self._store.note(f"baseline {model.name}"):  # by a store of format 1
                baseline = baseline or DriftBaseline.model_validate_json(learnt)
            state = DriftState.model_validate_json(self._store.note(self._key(recipe)) or "")
        monitor = DriftMonitor(baseline, state if state and state.model == model.name else None)
        if monitor.baseline is None:
            self._alarms.say(
                f"{model.name} has no baseline, so drift is measured against its first "
                f"{LEARNING_FRAMES} frames. Training it again gives it one."
            )
        return monitor

    def _key(self, recipe: str) -> str:
        return f"drift {recipe}/{self._camera}"
