"""Notices when a camera's images, or the model's answers, leave the baseline or their own past."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from aoi.pipeline.inference.appearance import Appearance
from aoi.pipeline.inference.baseline import DriftBaseline, Range
from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.station.alarms import AlarmKind

DRIFT_KINDS: tuple[AlarmKind, ...] = "brightness", "sharpness", "score", "rejects"
LEARNING_FRAMES = 200  # that stand in for the baseline of a model that has none
_MEDIAN_OF = 25  # frames
_STEP_OF = 35  # frames, whose trimmed mean is compared with the past
_PAST_RUNS = 7  # of that many frames each
# How far a running median may leave its baseline's range. Set on simulated days of bottles.
_BRIGHTNESS_FACTOR, _SHARPNESS_FACTOR, _SCORE_MARGIN = 1.25, 1.12, 0.1
# How far it may leave the recent past. Each lies between the largest change from one of 60 such
# days to another, and the least that half the light or a blur of 1 px made on any of them.
_BRIGHTNESS_STEP, _SHARPNESS_STEP, _BLUR_STEP = 1.86, 1.15, 4.7
_REJECT_WINDOWS = 25, 250  # frames: one for a sudden change, and one for a slow one
_ALARM_LOG_RATIO = 16  # minus the log of the Chernoff bound on a window's chance: 1 in 9 million
_WILSON_Z = 2  # standard errors by which the line's true reject rate may exceed a measured one
# Set by hand. The reject rate may exceed its own past by this much, as from one lot to the next.
_RATE_MARGIN = 0.05
_LEAST_PAST, _MOST_PAST = 50, 4000  # frames
_HIGHEST_AT_FIRST = 0.2  # the reject rate that counts as usual at most, until the line has a past


class _MedianState(BaseModel):
    latest: list[float] = []
    past: list[float] = []  # the trimmed mean of each earlier run of frames, oldest first
    count: int = 0


class _RateState(BaseModel):
    latest: list[bool] = []
    past_frames: int = 0  # before `latest`
    past_rejects: int = 0


class DriftState(BaseModel):
    """All that a monitor knows, so that a restart forgets no alarm."""

    model: str = ""
    learnt: DriftBaseline | None = None  # for a model that has no baseline
    medians: dict[AlarmKind, _MedianState] = {}
    rates: dict[int, _RateState] = {}  # by the window's length
    causes: dict[AlarmKind, str] = {}


@dataclass(frozen=True)
class _MedianTest:
    """Alarms beyond `limits`, or a whole step from the past. The alarm ends halfway back."""

    words: str  # before the median
    digits: int
    advice: str
    usual: Range
    limits: Range
    steps: Callable[[float, float], float] = lambda level, past: 0

    def add(self, state: _MedianState, value: float, is_on: bool) -> str | None:
        state.latest.append(value)
        del state.latest[:-_STEP_OF]
        if len(state.latest) < _MEDIAN_OF:
            return None
        median, (low, high) = statistics.median(state.latest[-_MEDIAN_OF:]), self.limits
        if is_on:
            low, high = (low + self.usual[0]) / 2, (high + self.usual[1]) / 2
        if not low <= median <= high:
            return self._cause(median, "{} to {} is usual", *self.usual)
        level = statistics.fmean(sorted(state.latest)[_STEP_OF // 5 : -_STEP_OF // 5])
        # The newest run may hold the start of the change.
        past = statistics.median(state.past[:-1] or state.past or [level])
        if self.steps(level, past) > (0.5 if is_on else 1):
            return self._cause(level, "it was {} before", past)
        if state.count % _STEP_OF == 0:
            state.past = [*state.past, level][-_PAST_RUNS:]
        state.count += 1
        return None

    def _cause(self, median: float, against: str, *values: float) -> str:
        now, *others = (f"{value:.{self.digits}f}" for value in (median, *values))
        return f"{self.words} {now}, and {against.format(*others)}{self.advice}"


class DriftMonitor:
    """Compares the latest frames with `baseline`. With None, the first frames give the baseline.

    The past learns nothing while its alarm is on, so a fault never comes to count as usual.
    """

    def __init__(self, baseline: DriftBaseline | None, state: DriftState | None = None) -> None:
        self.state = state or DriftState()
        self.baseline = baseline or self.state.learnt
        self._answers: list[tuple[Verdict, float | None]] = []
        self._appearances: list[Appearance] = []
        self._tests = _tests_for(self.baseline) if self.baseline else {}

    @property
    def causes(self) -> dict[AlarmKind, str]:
        """The alarms that are on, in words."""
        return self.state.causes

    def add(self, verdict: Verdict, score: float | None, appearance: Appearance | None) -> None:
        """Take in one frame. `appearance` is None for a frame that cannot be read."""
        verdict = "pass" if verdict == "counted" else verdict  # here, all that is no reject
        if self.baseline is None:
            self._answers.append((verdict, score))
            self._appearances += [appearance] if appearance else []
            if len(self._answers) >= LEARNING_FRAMES:
                self.baseline = DriftBaseline.measure(self._answers, self._appearances)
                self.state.learnt, self._tests = self.baseline, _tests_for(self.baseline)
            return
        values: dict[AlarmKind, float | None] = {
            "brightness": appearance.brightness if appearance else None,
            "sharpness": appearance.sharpness if appearance else None,
            "score": score if verdict == "pass" else None,
        }
        causes: dict[AlarmKind, str | None] = dict(self.causes)
        for kind, test in self._tests.items():
            if (value := values[kind]) is not None:
                state = self.state.medians.get(kind) or _MedianState()
                causes[kind] = test.add(state, value, kind in self.causes)
                self.state.medians[kind] = state
        if self.baseline.images:
            causes["rejects"] = self._test_rejects(self.baseline, verdict != "pass")
        self.state.causes = {kind: cause for kind, cause in causes.items() if cause}

    def accept(self) -> None:
        """Make the latest frames the past. An alarm against the baseline comes back."""
        for median in self.state.medians.values():
            median.past = []
        newest = self.state.rates.get(min(_REJECT_WINDOWS), _RateState()).latest
        times = math.ceil(_LEAST_PAST / max(len(newest), 1))
        past = {"past_frames": len(newest) * times, "past_rejects": sum(newest) * times}
        self.state.rates = {length: _RateState(latest=[], **past) for length in _REJECT_WINDOWS}
        self.state.causes = {}

    def _test_rejects(self, baseline: DriftBaseline, is_reject: bool) -> str | None:
        """A one-sided binomial test on each window. Its alarm ends at half its limit."""
        cause, is_on = None, "rejects" in self.causes
        for length in _REJECT_WINDOWS:
            state = self.state.rates[length] = self.state.rates.get(length) or _RateState()
            state.latest.append(is_reject)
            left = state.latest.pop(0) if len(state.latest) > length else None
            if left is not None and not is_on:
                state.past_frames += 1
                state.past_rejects += left
                if state.past_frames > _MOST_PAST:
                    state.past_frames //= 2
                    state.past_rejects //= 2
            highest, usual = _usual_rate(baseline, state)
            count, total = state.latest.count(True), len(state.latest)
            if _log_likelihood_ratio(count, total, highest) > _ALARM_LOG_RATIO / (1 + is_on):
                cause = f"{count} of the last {total} parts were rejected"
                cause += "" if usual is None else f"; {usual:.0%} is usual"
        return cause


def _tests_for(baseline: DriftBaseline) -> dict[AlarmKind, _MedianTest]:
    tests: dict[AlarmKind, _MedianTest] = {}
    if usual := baseline.brightness:
        limits = usual[0] / _BRIGHTNESS_FACTOR, usual[1] * _BRIGHTNESS_FACTOR
        advice = "; check the light"
        tests["brightness"] = _MedianTest("brightness is", 0, advice, usual, limits, _light_steps)
    if usual := baseline.sharpness:
        limits = usual[0] / _SHARPNESS_FACTOR, usual[1] * _SHARPNESS_FACTOR
        advice = "; check the focus and lens"
        tests["sharpness"] = _MedianTest("sharpness is", 2, advice, usual, limits, _blur_steps)
    if usual := baseline.score:
        limits = usual[0] - _SCORE_MARGIN, usual[1] + _SCORE_MARGIN
        tests["score"] = _MedianTest("parts that pass score", 2, "", usual, limits)
    return tests


def _light_steps(brightness: float, past: float) -> float:
    return abs(math.log(max(brightness, 1) / max(past, 1), _BRIGHTNESS_STEP))


def _blur_steps(sharpness: float, past: float) -> float:
    """A blur adds about the same to 1 / sharpness cubed, however sharp the image was."""
    sharpness, past = max(sharpness, 0.01), max(past, 0.01)
    return min((sharpness**-3 - past**-3) / _BLUR_STEP, math.log(past / sharpness, _SHARPNESS_STEP))


def _usual_rate(baseline: DriftBaseline, state: _RateState) -> tuple[float, float | None]:
    """The highest reject rate that is usual, and the measured rate that it comes from, if any."""
    of_val = _wilson_upper_bound(baseline.rejects, baseline.images)
    if state.past_frames < _LEAST_PAST:
        own, measured = _HIGHEST_AT_FIRST, None
    else:
        own = _wilson_upper_bound(state.past_rejects, state.past_frames) + _RATE_MARGIN
        measured = state.past_rejects / state.past_frames
    return (own, measured) if own < of_val else (of_val, baseline.rejects / baseline.images)


def _wilson_upper_bound(count: int, total: int) -> float:
    spread = _WILSON_Z * math.sqrt(count * (total - count) / total + _WILSON_Z**2 / 4)
    return (count + _WILSON_Z**2 / 2 + spread) / (total + _WILSON_Z**2)


def _log_likelihood_ratio(count: int, total: int, rate: float) -> float:
    """The log-likelihood ratio of `count` in `total` against `rate`; 0 if that is no excess."""
    if count <= rate * total or rate >= 1:
        return 0
    rest = total - count
    return count * math.log(count / total / rate) + (
        rest * math.log(rest / total / (1 - rate)) if rest else 0
    )
