"""Notices when the line's images, or the model's answers, leave the model's baseline."""

import math
import statistics
from collections import deque
from dataclasses import dataclass

from aoi.pipeline.inference.appearance import Appearance
from aoi.pipeline.inference.baseline import DriftBaseline, Range
from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.station.alarms import AlarmKind

LEARNING_FRAMES = 200  # that stand in for the baseline of a model that has none
_MEDIAN_OF = 25  # frames
# How far a running median may leave its baseline's range. Set on simulated days of bottles.
_BRIGHTNESS_FACTOR, _SHARPNESS_FACTOR, _SCORE_MARGIN = 1.25, 1.12, 0.1
_REJECT_WINDOWS = 25, 250  # frames: one for a sudden change, and one for a slow one
_ALARM_LOG_RATIO = 16  # minus the log of the Chernoff bound on a window's chance: 1 in 9 million
_WILSON_Z = 2  # standard errors by which the line's true reject rate may exceed the baseline's


@dataclass
class _RunningMedian:
    """Raises its alarm beyond `limits`, and ends it halfway back to the range `usual`."""

    message: str  # with places for the median and both ends of the usual range
    usual: Range
    limits: Range

    def __post_init__(self) -> None:
        self._values: deque[float] = deque(maxlen=_MEDIAN_OF)
        self.cause: str | None = None

    def add(self, value: float) -> None:
        self._values.append(value)
        low, high = self.limits
        if self.cause:
            low, high = (low + self.usual[0]) / 2, (high + self.usual[1]) / 2
        median = statistics.median(self._values)
        is_usual = len(self._values) < _MEDIAN_OF or low <= median <= high
        self.cause = None if is_usual else self.message.format(median, *self.usual)


class _RejectRate:
    """A one-sided binomial test on the latest frames. Its alarm ends at half its limit."""

    def __init__(self, baseline: DriftBaseline) -> None:
        self._usual = baseline.rejects / baseline.images
        self._highest = _wilson_upper_bound(baseline.rejects, baseline.images)
        self._windows = [deque[bool](maxlen=length) for length in _REJECT_WINDOWS]
        self.cause: str | None = None

    def add(self, is_reject: bool) -> None:
        limit, self.cause = _ALARM_LOG_RATIO / 2 if self.cause else _ALARM_LOG_RATIO, None
        for window in self._windows:
            window.append(is_reject)
            count, length = window.count(True), len(window)
            if _log_likelihood_ratio(count, length, self._highest) > limit:
                self.cause = (
                    f"{count} of the last {length} parts were rejected; {self._usual:.0%} is usual"
                )


class DriftMonitor:
    """Compares the latest frames with `baseline`. With None, the first frames give the baseline."""

    def __init__(self, baseline: DriftBaseline | None) -> None:
        self.baseline: DriftBaseline | None = None
        self._answers: list[tuple[Verdict, float | None]] = []
        self._appearances: list[Appearance] = []
        self._medians: dict[AlarmKind, _RunningMedian] = {}
        self._rejects: _RejectRate | None = None
        if baseline:
            self._start(baseline)

    def add(self, verdict: Verdict, score: float | None, appearance: Appearance | None) -> None:
        """Take in one frame. `appearance` is None for a frame that cannot be read."""
        verdict = "pass" if verdict == "counted" else verdict  # here, all that is no reject
        if self.baseline is None:
            self._answers.append((verdict, score))
            self._appearances += [appearance] if appearance else []
            if len(self._answers) >= LEARNING_FRAMES:
                self._start(DriftBaseline.measure(self._answers, self._appearances))
            return
        values: dict[AlarmKind, float | None] = {
            "brightness": appearance.brightness if appearance else None,
            "sharpness": appearance.sharpness if appearance else None,
            "score": score if verdict == "pass" else None,
        }
        for kind, median in self._medians.items():
            if (value := values[kind]) is not None:
                median.add(value)
        if self._rejects:
            self._rejects.add(verdict != "pass")

    @property
    def causes(self) -> dict[AlarmKind, str | None]:
        """For each kind of drift, its alarm in words; None where all is as usual."""
        causes: dict[AlarmKind, str | None] = dict.fromkeys(("brightness", "sharpness", "score"))
        causes |= {kind: median.cause for kind, median in self._medians.items()}
        causes["rejects"] = self._rejects.cause if self._rejects else None
        return causes

    def _start(self, baseline: DriftBaseline) -> None:
        self.baseline = baseline
        if usual := baseline.brightness:
            message = "brightness is {:.0f}, and {:.0f} to {:.0f} is usual; check the light"
            self._medians["brightness"] = _RunningMedian(
                message, usual, _widened(usual, _BRIGHTNESS_FACTOR)
            )
        if usual := baseline.sharpness:
            message = "sharpness is {:.2f}, and {:.2f} to {:.2f} is usual; check the focus and lens"
            self._medians["sharpness"] = _RunningMedian(
                message, usual, _widened(usual, _SHARPNESS_FACTOR)
            )
        if usual := baseline.score:
            message = "parts that pass score {:.2f}, and {:.2f} to {:.2f} is usual"
            limits = usual[0] - _SCORE_MARGIN, usual[1] + _SCORE_MARGIN
            self._medians["score"] = _RunningMedian(message, usual, limits)
        if baseline.images:
            self._rejects = _RejectRate(baseline)


def _widened(usual: Range, factor: float) -> Range:
    return usual[0] / factor, usual[1] * factor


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
