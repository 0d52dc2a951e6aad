"""Renders a camera's view of a bottle's neck: a curved, patterned sleeve in uneven light."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.simulation.printer import Drops, Printer, render_ink

# Set by hand, as are the bottles and the ranges of the random draws. Lengths are in px.
WIDTH, HEIGHT = 656, 490
_CIRCUMFERENCE = 1100  # of the unrolled sleeve
_MAX_OFFSET = 60  # of a bottle from its nominal position
_SAG = 22  # by which perspective bends a level line between the middle and the side
_AMBIENT, _DIFFUSE = 0.22, 0.78  # fractions of the light
_CAP_RIBS = 42  # around the cap
_NOISE_SIGMA = 2.2  # grey levels
_MEAN_SPECKS = 5  # in a frame


@dataclass(frozen=True)
class Bottle:
    """A type of bottle, in px of the frame, with the nominal settings of its printer."""

    outline: tuple[tuple[int, int], ...]  # pairs of y and the radius there
    cap: int  # y of its lower edge
    code: int  # y of the code's centre
    pattern: Literal["splashes", "fruit"]
    printer: Printer


BOTTLES = (
    Bottle(
        ((0, 146), (118, 152), (135, 162), (200, 158), (235, 148), (490, 192)),
        118,
        335,
        "splashes",
        Printer(),
    ),
    Bottle(
        ((0, 118), (85, 122), (100, 108), (170, 118), (330, 215), (490, 232)),
        85,
        300,
        "fruit",
        Printer((2.8, 3.7), 1.45, 0.64, -0.04),
    ),
)


class DayConditions:
    """The camera, light and printer on one day. Exposure, focus, aim and ink drift between days."""

    def __init__(self, bottle: Bottle, rng: np.random.Generator) -> None:
        self._bottle, self._aim = bottle, rng.normal(0, (9, 7))
        self._exposure, self._blur = rng.uniform(0.75, 1.3), rng.uniform(0.55, 0.95)
        self.printer = bottle.printer.drifted(rng)
        self._sleeve, self._backdrop = _sleeve(bottle), _backdrop(rng)
        self._noise = rng.standard_normal((2 * HEIGHT, 2 * WIDTH), np.float32)

        x = np.arange(-_MAX_OFFSET, WIDTH + _MAX_OFFSET, dtype=np.float32) - WIDTH / 2
        y = np.arange(-_MAX_OFFSET, HEIGHT + _MAX_OFFSET, dtype=np.float32)[:, None]
        radii = cv2.blur(np.interp(y, *np.array(bottle.outline).T), (1, 25)).astype(np.float32)
        self._radius = float(radii[bottle.code + _MAX_OFFSET, 0])
        self._silhouette = (np.abs(x) < radii).astype(np.uint8)
        angle = np.arcsin((x / radii).clip(-1, 1))
        self._sleeve_x = angle * self._radius
        self._sleeve_y = y + _MAX_OFFSET + _SAG * (1 - np.cos(angle))
        slope = np.gradient(radii, axis=0)
        light = (_AMBIENT + _DIFFUSE * np.cos(angle - rng.normal(0, 0.1)) ** 2) * (
            1 + 0.7 * slope.clip(-0.6, 0.25)
        )
        ribs = 1 + 0.25 * np.sin(angle * _CAP_RIBS) * (y < bottle.cap - 35)
        self._light = (light * np.where(y < bottle.cap, rng.uniform(1, 1.7) * ribs, 1)).astype(
            np.float32
        )

    def photograph(
        self, drops: Drops, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[float] | None]:
        """Render a bottle printed with `drops`, with glare, dirt, blur and sensor noise.

        Returns the uint8 (HEIGHT, WIDTH) frame, and the xyxy box of the ink, or None if it has
        none.
        """
        dx, dy = (self._aim + rng.normal(0, (13, 5))).clip(-_MAX_OFFSET, _MAX_OFFSET).astype(int)
        view = np.s_[
            _MAX_OFFSET - dy : _MAX_OFFSET - dy + HEIGHT,
            _MAX_OFFSET - dx : _MAX_OFFSET - dx + WIDTH,
        ]
        sleeve_x = self._sleeve_x[view] + np.float32(_CIRCUMFERENCE * (0.5 + rng.random()))
        albedo = cv2.remap(
            self._sleeve,
            sleeve_x,
            self._sleeve_y[view],
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_WRAP,
        )
        light = self._light[view].copy()
        for _ in range(rng.integers(1, 4)):  # glare, on the code as often as anywhere
            x, y = WIDTH / 2 + dx + rng.normal(0, 60), rng.uniform(self._bottle.cap, HEIGHT)
            wide, high = rng.permutation([rng.uniform(5, 25), rng.uniform(25, 90)])
            across = np.exp(-(((np.arange(WIDTH) - x) / wide) ** 2)) * rng.uniform(0.1, 0.7)
            down = np.exp(-(((np.arange(HEIGHT) - y) / high) ** 2))
            light += np.outer(down.astype(np.float32), across.astype(np.float32))
        radiance = albedo * light

        box = None
        if len(drops.radii):
            along, down = (drops.positions + rng.normal(0, (12, 7)).clip(-28, 28)).T
            angle = along / self._radius
            x = WIDTH / 2 + dx + self._radius * np.sin(angle)
            positions = np.column_stack(
                [x, self._bottle.code + dy + down - _SAG * (1 - np.cos(angle))]
            )
            box = [*(positions.min(0) - 2).tolist(), *(positions.max(0) + 3).tolist()]
            (left, top) = positions.min(0).astype(int) - 30
            (right, bottom) = positions.max(0).astype(int) + 30
            inked = radiance[top:bottom, left:right]
            inked *= 1 - render_ink(drops, positions - (left, top), inked.shape)
        for _ in range(rng.poisson(_MEAN_SPECKS)):  # dirt, and beads of water
            spot = rng.integers((190, 150), (470, HEIGHT))
            tone = float(radiance[spot[1], spot[0]]) * rng.choice([0.45, 0.7, 1.5])
            cv2.circle(radiance, spot.tolist(), int(rng.integers(1, 3)), tone, -1)

        frame = cv2.copyTo(radiance, self._silhouette[view], self._backdrop.copy())
        frame = cv2.GaussianBlur(frame, (5, 5), self._blur * rng.uniform(0.9, 1.15))
        y, x = rng.integers((HEIGHT, WIDTH))
        noise = self._noise[y : y + HEIGHT, x : x + WIDTH]
        return cv2.addWeighted(
            frame, self._exposure * rng.normal(1, 0.07), noise, _NOISE_SIGMA, 0, dtype=cv2.CV_8U
        ), box


def _sleeve(bottle: Bottle) -> np.ndarray:
    """Draw the unrolled sleeve in float32 grey. It is the same on every bottle of a type."""
    rng, height = np.random.default_rng(bottle.code), HEIGHT + 2 * _MAX_OFFSET + 30
    y = np.arange(height)[:, None] - _MAX_OFFSET

    def smooth_noise(columns: int, rows: int) -> np.ndarray:
        knots = np.tile(rng.normal(size=(rows, columns)), 3)  # so that it joins up at the back
        wide = cv2.resize(knots, (3 * _CIRCUMFERENCE, height), interpolation=cv2.INTER_CUBIC)
        return wide[:, _CIRCUMFERENCE : 2 * _CIRCUMFERENCE]

    if bottle.pattern == "splashes":
        sleeve = np.where(smooth_noise(26, 3) + 0.35 * smooth_noise(40, 12) > 0.25, 112.0, 186.0)
        sleeve[smooth_noise(60, 2) > 1.5] = 135
        sleeve[y > bottle.code + 125 - 30 * smooth_noise(50, 1).clip(-3, 2.2)] = 26
    else:
        sleeve = 150 + 14 * smooth_noise(8, 4)
        for _ in range(70):
            centre = rng.integers((0, 150), (_CIRCUMFERENCE, height)).tolist()
            axes = rng.integers(12, 55, 2).tolist()
            turn = rng.uniform(0, 180)
            cv2.ellipse(sleeve, centre, axes, turn, 0, 360, rng.uniform(95, 215), -1)
            cv2.ellipse(sleeve, centre, axes, turn, 0, 360, rng.uniform(90, 130), 2)
    sleeve[y[:, 0] < bottle.cap] = 200
    grain = cv2.GaussianBlur(rng.normal(0, 0.1, sleeve.shape), (0, 0), 1.4)
    return (cv2.GaussianBlur(sleeve, (0, 0), 0.7) * (1 + grain)).astype(np.float32)


def _backdrop(rng: np.random.Generator) -> np.ndarray:
    """Draw the dark, defocused background, float32 (HEIGHT, WIDTH)."""
    backdrop = cv2.resize(rng.uniform(8, 60, (2, 9)).astype(np.float32), (WIDTH, HEIGHT))
    x, y = rng.integers(-15, 15, 2).tolist()
    cv2.rectangle(backdrop, (95 + x, 80 + y), (565 + x, 175 + y), 330, -1)  # the far lamp
    return cv2.GaussianBlur(backdrop, (0, 0), 5)
