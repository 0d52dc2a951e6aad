"""A line camera's view of a bottle's neck: a patterned sleeve, curved, in uneven, glaring light."""

from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.simulation.printer import Drops, Printer, lay_down

WIDTH, HEIGHT = 656, 490
_AROUND = 1100  # px of sleeve around the bottle
_PLAY = 60  # px by which a bottle may stand off its place


@dataclass(frozen=True)
class Bottle:
    outline: tuple[tuple[int, int], ...]  # heights in the frame, and the radius there
    cap: int  # the height at which it ends
    code: int  # the height of the code's middle
    pattern: str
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


class Station:
    """One day's set-up. Light, focus, the camera's aim and the ink all drift between days."""

    def __init__(self, bottle: Bottle, rng: np.random.Generator) -> None:
        self._bottle, self._aim = bottle, rng.normal(0, (9, 7))
        self._exposure, self._blur = rng.uniform(0.75, 1.3), rng.uniform(0.55, 0.95)
        usual = bottle.printer
        pitch = usual.pitch * rng.normal(1, 0.03, 2)
        radius = usual.radius * rng.uniform(0.9, 1.12)
        density = usual.density * rng.uniform(0.9, 1.15)
        self.printer = Printer((pitch[0], pitch[1]), radius, density, rng.normal(usual.slant, 0.03))
        self._sleeve, self._backdrop = _sleeve(bottle), _backdrop(rng)
        self._noise = rng.standard_normal((2 * HEIGHT, 2 * WIDTH), np.float32)

        x = np.arange(-_PLAY, WIDTH + _PLAY, dtype=np.float32) - WIDTH / 2
        y = np.arange(-_PLAY, HEIGHT + _PLAY, dtype=np.float32)[:, None]
        radii = cv2.blur(np.interp(y, *np.array(bottle.outline).T), (1, 25)).astype(np.float32)
        self._radius = float(radii[bottle.code + _PLAY, 0])
        self._inside = (np.abs(x) < radii).astype(np.uint8)
        angle = np.arcsin((x / radii).clip(-1, 1))
        self._across = angle * self._radius
        self._down = y + _PLAY + 22 * (1 - np.cos(angle))
        slope = np.gradient(radii, axis=0)
        light = (0.22 + 0.78 * np.cos(angle - rng.normal(0, 0.1)) ** 2) * (
            1 + 0.7 * slope.clip(-0.6, 0.25)
        )
        ribs = 1 + 0.25 * np.sin(angle * 42) * (y < bottle.cap - 35)
        self._light = (light * np.where(y < bottle.cap, rng.uniform(1, 1.7) * ribs, 1)).astype(
            np.float32
        )

    def photograph(
        self, drops: Drops, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[float] | None]:
        """The frame, and the box of the ink in it."""
        dx, dy = (self._aim + rng.normal(0, (13, 5))).clip(-_PLAY, _PLAY).astype(int)
        view = np.s_[_PLAY - dy : _PLAY - dy + HEIGHT, _PLAY - dx : _PLAY - dx + WIDTH]
        turned = self._across[view] + np.float32(_AROUND * (0.5 + rng.random()))
        skin = cv2.remap(
            self._sleeve, turned, self._down[view], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
        )
        light = self._light[view].copy()
        for _ in range(rng.integers(1, 4)):  # glare, on the code as often as anywhere
            x, y = WIDTH / 2 + dx + rng.normal(0, 60), rng.uniform(self._bottle.cap, HEIGHT)
            wide, high = rng.permutation([rng.uniform(5, 25), rng.uniform(25, 90)])
            across = np.exp(-(((np.arange(WIDTH) - x) / wide) ** 2)) * rng.uniform(0.1, 0.7)
            down = np.exp(-(((np.arange(HEIGHT) - y) / high) ** 2))
            light += np.outer(down.astype(np.float32), across.astype(np.float32))
        seen = skin * light

        box = None
        if len(drops.radii):
            along, down = (drops.places + rng.normal(0, (12, 7)).clip(-28, 28)).T
            angle = along / self._radius
            x = WIDTH / 2 + dx + self._radius * np.sin(angle)
            places = np.column_stack([x, self._bottle.code + dy + down - 22 * (1 - np.cos(angle))])
            box = [*(places.min(0) - 2).tolist(), *(places.max(0) + 3).tolist()]
            (left, top) = places.min(0).astype(int) - 30
            (right, bottom) = places.max(0).astype(int) + 30
            inked = seen[top:bottom, left:right]
            inked *= 1 - lay_down(drops, places - (left, top), inked.shape)
        for _ in range(rng.poisson(5)):  # dirt, and beads of water
            spot = rng.integers((190, 150), (470, HEIGHT))
            tone = float(seen[spot[1], spot[0]]) * rng.choice([0.45, 0.7, 1.5])
            cv2.circle(seen, spot.tolist(), int(rng.integers(1, 3)), tone, -1)

        frame = cv2.copyTo(seen, self._inside[view], self._backdrop.copy())
        frame = cv2.GaussianBlur(frame, (5, 5), self._blur * rng.uniform(0.9, 1.15))
        y, x = rng.integers((HEIGHT, WIDTH))
        noise = self._noise[y : y + HEIGHT, x : x + WIDTH]
        return cv2.addWeighted(
            frame, self._exposure * rng.normal(1, 0.07), noise, 2.2, 0, dtype=cv2.CV_8U
        ), box


def _sleeve(bottle: Bottle) -> np.ndarray:
    """The printed sleeve, unrolled. It is the same on every bottle of a type."""
    rng, height = np.random.default_rng(bottle.code), HEIGHT + 2 * _PLAY + 30
    y = np.arange(height)[:, None] - _PLAY

    def field(columns: int, rows: int) -> np.ndarray:
        knots = np.tile(rng.normal(size=(rows, columns)), 3)  # so that it joins up at the back
        wide = cv2.resize(knots, (3 * _AROUND, height), interpolation=cv2.INTER_CUBIC)
        return wide[:, _AROUND : 2 * _AROUND]

    if bottle.pattern == "splashes":
        sleeve = np.where(field(26, 3) + 0.35 * field(40, 12) > 0.25, 112.0, 186.0)
        sleeve[field(60, 2) > 1.5] = 135
        sleeve[y > bottle.code + 125 - 30 * field(50, 1).clip(-3, 2.2)] = 26
    else:
        sleeve = 150 + 14 * field(8, 4)
        for _ in range(70):
            centre = rng.integers((0, 150), (_AROUND, height)).tolist()
            axes = rng.integers(12, 55, 2).tolist()
            turn = rng.uniform(0, 180)
            cv2.ellipse(sleeve, centre, axes, turn, 0, 360, rng.uniform(95, 215), -1)
            cv2.ellipse(sleeve, centre, axes, turn, 0, 360, rng.uniform(90, 130), 2)
    sleeve[y[:, 0] < bottle.cap] = 200
    grain = cv2.GaussianBlur(rng.normal(0, 0.1, sleeve.shape), (0, 0), 1.4)
    return (cv2.GaussianBlur(sleeve, (0, 0), 0.7) * (1 + grain)).astype(np.float32)


def _backdrop(rng: np.random.Generator) -> np.ndarray:
    backdrop = cv2.resize(rng.uniform(8, 60, (2, 9)).astype(np.float32), (WIDTH, HEIGHT))
    x, y = rng.integers(-15, 15, 2).tolist()
    cv2.rectangle(backdrop, (95 + x, 80 + y), (565 + x, 175 + y), 330, -1)  # the far lamp
    return cv2.GaussianBlur(backdrop, (0, 0), 5)
