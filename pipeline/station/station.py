"""An inspection station: each frame gets one numbered verdict, which is stored and signalled."""

import math
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from aoi.pipeline.catalog.sampling_columns import KeptFor
from aoi.pipeline.images.raster import DecodedOnce
from aoi.pipeline.inference.appearance import Appearance, measure_appearance
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.inference.result import Result
from aoi.pipeline.schema.rows import REJECTS, Verdict
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.drift import LEARNING_FRAMES, DriftMonitor
from aoi.pipeline.station.frames import Frame, Snapshot
from aoi.pipeline.station.line_model import LineModel
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.plc.part_signal import PartSignal, Ticket
from aoi.pipeline.station.stalls import StallDetector
from aoi.pipeline.station.store.verdicts import VerdictStore
from aoi.pipeline.system.errors import InputError

_FROZEN = "is the same picture as the one before it; the camera may be frozen"
_UNMATCHED = (
    "a frame may be of another part than its trigger's, and cannot pass; each trigger needs one "
    "frame, after it and before the next"
)
_FROZEN_ALARM_FROM = 2  # repeats in a row
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and follow no machine's cycle


@dataclass(frozen=True)
class StationConfig:
    """How a station treats its frames."""

    hold: float = 2.0  # seconds that a frame may wait for the model, and that a pass then stands
    sample: float = 0.01  # the share of all frames whose pictures are kept
    allow_repeats: bool = False
    drives_plc: bool = False


class JudgedFrame(NamedTuple):
    """A frame with its number and its result."""

    part: int
    frame: Frame
    result: Result
    template: Path | None
    at: float  # by `time.monotonic`
    is_late: bool


class Station:
    """Call `announce` when a frame arrives, and then `judge`. Threads may share a station."""

    def __init__(
        self, models: LiveModel, store: VerdictStore, alarms: Alarms, config: StationConfig
    ) -> None:
        self.models, self.store, self.alarms, self.config = models, store, alarms, config
        self.signal = PartSignal(store.last_part, config.hold, store.is_restart)
        self.stalls = StallDetector()
        self.latest: JudgedFrame | None = None
        self.counts = Counter[Verdict]()  # since this process started
        self.on_delay: Callable[[float], None] = lambda seconds: None  # arrival to verdict
        self._lock = threading.Lock()
        # Hashes of the last frame that could be decoded, and of an unreadable one after it.
        self._previous = self._last_readable = store.last_digests()
        self._repeats = 0  # frames in a row that equal the one before
        self._monitored, self._drift = models.current, self._monitor_for(models.current)

    def copy(self, source: BinaryIO) -> Snapshot:
        """Take a frame's bytes from an open file. An OSError also raises an alarm."""
        try:
            return self.store.inbox.copy(source)
        except OSError as error:
            self._raise_disk_alarm(error)
            raise

    def announce(self, begun: float | None = None) -> Ticket:
        """Say that a frame is on its way, since `begun` or now. No earlier pass stands then."""
        begun = time.monotonic() if begun is None else begun
        return self.signal.announce(begun - self.stalls.delay_of(begun))

    def judge(self, frame: Frame, ticket: Ticket) -> JudgedFrame:
        """Give `frame` its verdict, by one model. Whatever goes wrong, that verdict is `error`."""
        model, queued = self.models.current, time.monotonic() - frame.arrived
        result, appearance = _examine(model, frame)
        examined = time.monotonic()
        with self._lock:
            if isinstance(frame.content, Snapshot):
                if self._is_frozen(frame.content, appearance):
                    result = result if result.verdict in REJECTS else model.refuse(frame, _FROZEN)
                elif model is self.models.current and not self._repeats:
                    self._follow_drift(model, result, appearance)
            part, template = self.signal.part + 1, model.template_of(result)
            self._store(part, frame, result, template, model)
            # All the time that was not the model's: in the queue, on the disk, or suspended.
            now = time.monotonic()
            waited = max(queued + now - examined, self.stalls.delay_of(frame.arrived))
            self.latest = judged = JudgedFrame(
                part, frame, result, template, now, waited > self.config.hold
            )
            self.counts[result.verdict] += 1
            is_matched = self.signal.give(
                ticket, result.verdict, result.score, judged.is_late, frame.trigger
            )
            self.alarms.set("trigger", None if is_matched else _UNMATCHED)
            if math.isfinite(waited):
                late = f"frames wait {waited:,.1f} s for their verdict" if judged.is_late else None
                self.alarms.set("late", late)
                self.on_delay(now - frame.arrived)
        return judged

    def _is_frozen(self, snapshot: Snapshot, appearance: Appearance | None) -> bool:
        """Whether a frame has the file or the pixels of the one before it. Sets the alarm.

        Noise makes any two real frames differ. Frozen ones may differ in their headers.
        """
        hashes = {snapshot.digest, appearance.digest} if appearance else {snapshot.digest}
        is_same = not hashes.isdisjoint(self._previous)
        if appearance:
            self._last_readable = hashes
        self._previous = hashes | self._last_readable
        self._repeats = self._repeats + 1 if is_same and not self.config.allow_repeats else 0
        cause = f"the last {self._repeats + 1:,} frames are the same picture; check the camera"
        self.alarms.set("frozen", cause if self._repeats >= _FROZEN_ALARM_FROM else None)
        return self._repeats > 0

    def _monitor_for(self, model: LineModel) -> DriftMonitor:
        learnt = self.store.note(f"baseline {model.name}")
        baseline = model.baseline or (DriftBaseline.model_validate_json(learnt) if learnt else None)
        if baseline is None:
            self.alarms.say(
                f"{model.name} has no baseline, so drift is measured against its first "
                f"{LEARNING_FRAMES} frames. Training it again gives it one."
            )
        return DriftMonitor(baseline)

    def _follow_drift(
        self, model: LineModel, result: Result, appearance: Appearance | None
    ) -> None:
        try:
            if model is not self._monitored:
                self._monitored, self._drift = model, self._monitor_for(model)
            was_learning = self._drift.baseline is None
            self._drift.add(result.verdict, result.score, appearance)
            if was_learning and (learnt := self._drift.baseline):
                self.store.set_note(f"baseline {model.name}", learnt.model_dump_json())
        except sqlite3.Error as error:
            self._raise_disk_alarm(error)
        for kind, cause in self._drift.causes.items():
            self.alarms.set(kind, cause)

    def _store(
        self, part: int, frame: Frame, result: Result, template: Path | None, model: LineModel
    ) -> None:
        """A full disk raises an alarm, and does not hold back the verdict."""
        kept_for = self._reason_to_keep(part, result, model)
        try:
            self.store.add(part, frame, result, kept_for, template)
        except (OSError, sqlite3.Error, InputError) as error:
            self._raise_disk_alarm(error)
        else:
            if kept_for and isinstance(frame.content, Snapshot):
                self.alarms.set("disk", None)

    def _raise_disk_alarm(self, error: Exception) -> None:
        self.alarms.set("disk", f"the store in {self.store.folder} cannot keep all: {error}")

    def _reason_to_keep(self, part: int, result: Result, model: LineModel) -> KeptFor | None:
        if (part - 1) * _GOLDEN_RATIO % 1 < self.config.sample:
            return "sample"
        if result.verdict in REJECTS:
            return "reject"
        usual = self._drift.baseline and self._drift.baseline.score
        unusual_from = max(model.threshold / 2, usual[1] if usual else 0)
        return "near miss" if unusual_from < (result.score or 0) < model.threshold else None


def _examine(model: LineModel, frame: Frame) -> tuple[Result, Appearance | None]:
    """A frame's result and its appearance. No single image may end the line."""
    if isinstance(frame.content, str):
        return model.refuse(frame, frame.content), None
    image, appearance = DecodedOnce(frame.content.path), None
    try:
        result = model.inspect(image, frame)
        with suppress(InputError):  # the result says why it cannot be read
            appearance = measure_appearance(image, model.region)
    except InputError as error:
        result = model.refuse(frame, str(error))
    except Exception as error:
        result = model.refuse(frame, f"could not be inspected: {error!r}")
    return result, appearance
