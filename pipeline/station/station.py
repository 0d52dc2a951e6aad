"""An inspection station: each part gets one numbered verdict, which is stored and signalled."""

import math
import re
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from aoi.pipeline.catalog.sampling_columns import KeptFor
from aoi.pipeline.images.raster import DecodedOnce
from aoi.pipeline.inference.appearance import Appearance, measure_appearance
from aoi.pipeline.inference.result import Result
from aoi.pipeline.schema.rows import REJECTS, Verdict
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.camera_health import CameraHealth
from aoi.pipeline.station.drift import DriftMonitor
from aoi.pipeline.station.frames import Frame, Snapshot, printable
from aoi.pipeline.station.identity import fields_of_barcodes, with_fields_of_name
from aoi.pipeline.station.judged import JudgedFrame, JudgedPart
from aoi.pipeline.station.line_model import LineModel
from aoi.pipeline.station.parts import MISSING, Admission, OpenPart, PartTracker
from aoi.pipeline.station.plc.part_signal import PartSignal, Ticket
from aoi.pipeline.station.recipes import Job, Recipe, RecipeBook
from aoi.pipeline.station.settings import UNNAMED
from aoi.pipeline.station.stalls import StallDetector
from aoi.pipeline.station.store.verdicts import VerdictStore
from aoi.pipeline.system.errors import InputError

_FROZEN = "is the same picture as the one before it; the camera may be frozen"
_UNMATCHED = (
    "a frame may be of another part than its trigger's, and cannot pass; each trigger needs one "
    "frame, after it and before the next"
)
_NO_FRAME = (
    "a part got no frame from this camera; a part's frames must come together, with one trigger, "
    "serial number or name"
)
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and follow no machine's cycle


@dataclass(frozen=True)
class StationConfig:
    """How a station treats its frames. `cameras` has the pattern of each one's file names."""

    hold: float = 2.0  # seconds that a frame may wait for the model, and that a pass then stands
    sample: float = 0.01  # the share of all parts whose pictures are kept
    allow_repeats: bool = False
    drives_plc: bool = False
    cameras: Mapping[str, re.Pattern[str] | None] = field(default_factory=lambda: {UNNAMED: None})


class Station:
    """For each frame, call `announce`, `admit` and `judge`. Threads may share a station.

    Call `tick` several times a second, for the parts that lack a frame, and `close` at the end.
    """

    def __init__(
        self, recipes: Sequence[Recipe], store: VerdictStore, alarms: Alarms, config: StationConfig
    ) -> None:
        self.store, self.alarms, self.config = store, alarms, config
        self.signal = PartSignal(
            store.last_part, config.hold, store.is_restart, cameras=config.cameras
        )
        self.stalls, self.started = StallDetector(), time.monotonic()
        self.latest: JudgedPart | None = None
        self.counts = Counter[Verdict]()  # of parts, since this process started
        self.on_delay: Callable[[float], None] = lambda seconds: None  # arrival to verdict
        self._lock, self._shown_job = threading.Lock(), Job(problem="")
        self._health = {
            camera: CameraHealth(camera, store, alarms, self._raise_disk_alarm)
            for camera in config.cameras
        }
        last = store.last_job()
        if last and (last.recipe == UNNAMED) != (recipes[0].name == UNNAMED):
            last = None  # the store has passed between a settings file and a short form
        self.book = RecipeBook(recipes, last, self._note_job)
        self._parts = PartTracker(self.signal, self.book, config.drives_plc)
        self._show_drift()

    @property
    def models(self) -> dict[str, LineModel]:
        """The live recipe's model for each of its cameras."""
        recipe = self.book.recipe_of(self.book.job)
        return {camera: live.current for camera, live in recipe.models.items()} if recipe else {}

    def copy(self, source: BinaryIO) -> Snapshot:
        """Take a frame's bytes from an open file. An OSError also raises an alarm."""
        try:
            return self.store.inbox.copy(source)
        except OSError as error:
            self._raise_disk_alarm(error)
            raise

    def announce(self, begun: float | None = None, camera: str | None = None) -> Ticket:
        """Say that a frame is on its way, since `begun` or now. No earlier pass stands then.

        A frame from an unknown camera counts as one from the first.
        """
        begun = time.monotonic() if begun is None else begun
        known = camera if camera in self._health else next(iter(self._health))
        return self.signal.announce(begun - self.stalls.delay_of(begun), known or UNNAMED)

    def admit(self, frame: Frame, ticket: Ticket) -> Admission:
        """Give a frame its part, and with that its recipe. This does not wait for any model."""
        pattern = self.config.cameras.get(frame.camera)
        return self._parts.admit(with_fields_of_name(frame, pattern), ticket)

    def judge(self, admission: Admission) -> JudgedFrame:
        """Give a frame its verdict, and its part too if that was the last one it waited for.

        Whatever goes wrong, the verdict is `error`.
        """
        frame, job = admission.frame, admission.part.job
        recipe, queued = self.book.recipe_of(job), time.monotonic() - frame.arrived
        live = recipe.models.get(frame.camera) if recipe else None
        model, is_refused = live.current if live else None, False
        try:
            frame = self._as_asked(admission, model)
        except InputError as error:
            frame, is_refused = replace(frame, content=f"was refused: {error}"), True
        result, appearance = _examine(model, frame)
        read, examined = fields_of_barcodes(result.barcodes or ()), time.monotonic()
        with self._lock:
            is_near_miss = False
            if recipe and live and model and isinstance(frame.content, Snapshot):
                health = self._health[frame.camera]
                if not self.config.allow_repeats and health.is_frozen(frame.content, appearance):
                    result = result if result.verdict in REJECTS else model.refuse(frame, _FROZEN)
                elif model is live.current and recipe.name == self.book.job.recipe:
                    health.follow(recipe.name, model, result, appearance)
                    is_near_miss = _is_near_miss(result, model, health.monitor(recipe.name, model))
            template = model.template_of(result) if model else None
            judged = JudgedFrame(
                frame, result, template, read, is_near_miss, is_refused, queued, examined
            )
            self._parts.add(admission.part, judged)
            self._conclude_ready()
        return judged

    def tick(self, now: float | None = None) -> None:
        """Reject the parts whose frames are overdue at `now`, by `time.monotonic`."""
        self._parts.close_due(time.monotonic() if now is None else now)
        with self._lock:
            self._show_drift()
            self._conclude_ready()

    def accept_drift(self) -> None:
        """Take the line as it is now for its usual state, as after a change of lamp."""
        with self._lock:
            for camera, model in self.models.items():
                health = self._health[camera]
                (monitor := health.monitor(self.book.job.recipe or UNNAMED, model)).accept()
                health.show(monitor)
                health.save()

    def close(self) -> None:
        """Reject the parts that still lack a frame, and store what a restart must know."""
        self.tick(math.inf)
        with self._lock:
            for health in self._health.values():
                health.save()

    def _as_asked(self, admission: Admission, model: LineModel | None) -> Frame:
        """The frame with its template and its expected text. Raises InputError if it is refused."""
        frame = admission.frame
        if isinstance(frame.content, str):
            return frame
        if admission.refusal or model is None:
            raise InputError(admission.refusal)
        if frame.template_name:
            frame = replace(frame, template=model.product.template_named(frame.template_name))
        if frame.expect is not None:
            model.check_expect(frame.expect)
        elif expect := self.book.expected_texts(admission.part.job).get(frame.camera):
            frame = replace(frame, expect=expect)
        return frame

    def _conclude_ready(self) -> None:
        for open_part in self._parts.ready():
            part = self._parts.conclude(open_part)
            part.kept_for = self._reason_to_keep(part)
            self._store(part)
            self._signal(open_part, part)
            open_part.outcome.set_result(part)

    def _signal(self, open_part: OpenPart, part: JudgedPart) -> None:
        # All the time that was not the model's: in the queue, on the disk, or suspended.
        now, frames = time.monotonic(), open_part.judged
        arrived = min(each.frame.arrived for each in frames)
        waited = max(each.queued for each in frames) + now - max(each.at for each in part.frames)
        waited = max(waited, *(self.stalls.delay_of(each.frame.arrived) for each in frames))
        part.is_late, self.latest = waited > self.config.hold, part
        self.counts[part.verdict] += 1
        is_matched = self.signal.give(open_part.tickets, part.verdict, part.score, part.is_late)
        self.alarms.set("trigger", None if is_matched else _UNMATCHED)
        if len(open_part.cameras) > 1:
            missing = {each.frame.camera for each in part.frames if each.result.reason == MISSING}
            for camera in self._health:
                self.alarms.of(camera).set("camera", _NO_FRAME if camera in missing else None)
        if math.isfinite(waited):
            late = f"frames wait {waited:,.1f} s for their verdict" if part.is_late else None
            self.alarms.set("late", late)
            self.on_delay(now - arrived)

    def _show_drift(self) -> None:
        """After a change of job, show the alarms of the new one's recipe."""
        if (job := self.book.job) is not self._shown_job:
            self._shown_job, models = job, self.models
            for camera, health in self._health.items():
                model = models.get(camera)
                health.show(health.monitor(job.recipe or UNNAMED, model) if model else None)
                self.alarms.of(camera).set("camera", None)

    def _note_job(self, job: Job) -> None:
        self.alarms.set("recipe", job.problem and f"no part can pass: {job.problem}")
        if not job.problem and (job.recipe or job.lot or job.expect or job.by != "start"):
            texts = {"recipe": job.recipe, "lot": job.lot, "expected text": job.expect}
            told = ", ".join(f"{key} {text}" for key, text in texts.items() if text)
            self.alarms.say(f"Live: {told or 'no lot'} (by {job.by}).")
        try:
            self.store.add_change(self.signal.part, job)
        except (sqlite3.Error, InputError) as error:
            self._raise_disk_alarm(error)

    def _store(self, part: JudgedPart) -> None:
        """A full disk raises an alarm, and does not hold back the verdict."""
        try:
            self.store.add(part)
        except (OSError, sqlite3.Error, InputError) as error:
            self._raise_disk_alarm(error)
        else:
            if part.kept_for and any(isinstance(f.frame.content, Snapshot) for f in part.frames):
                self.alarms.set("disk", None)

    def _raise_disk_alarm(self, error: Exception) -> None:
        self.alarms.set("disk", f"the store in {self.store.folder} cannot keep all: {error}")

    def _reason_to_keep(self, part: JudgedPart) -> KeptFor | None:
        if (part.number - 1) * _GOLDEN_RATIO % 1 < self.config.sample:
            return "sample"
        if part.verdict in REJECTS:
            return "reject"
        return "near miss" if any(each.is_near_miss for each in part.frames) else None


def _is_near_miss(result: Result, model: LineModel, drift: DriftMonitor) -> bool:
    usual = drift.baseline and drift.baseline.score
    return (
        max(model.threshold / 2, usual[1] if usual else 0) < (result.score or 0) < model.threshold
    )


def _examine(model: LineModel | None, frame: Frame) -> tuple[Result, Appearance | None]:
    """A frame's result and its appearance. No single image may end the line."""
    if model is None:
        name = frame.name and printable(frame.name)
        return Result(name, "error", None, reason=printable(str(frame.content))), None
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
