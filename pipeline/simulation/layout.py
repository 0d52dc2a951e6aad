"""Plausible copper artwork: footprints, 45-degree traces, vias and pours."""

import cv2
import numpy as np

_PITCH = 26  # px between routing tracks
_HEADINGS = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]


class _Board:
    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        self.rng = rng
        self.copper = np.zeros(size[::-1], np.uint8)
        self.holes: list[tuple[int, int]] = []
        self.used = np.ones((size[1] // _PITCH, size[0] // _PITCH), bool)
        self.used[2:-1, 2:-1] = False

    def place_footprint(self) -> list[tuple[tuple[int, int], int]]:
        """Two rows of pads, if there is room. Returns each pad's cell and the way out of it."""
        through_hole = self.rng.random() < 0.4
        step, gap = (2, 4) if through_hole else (1, int(self.rng.integers(2, 6)))
        pins, upright = self.rng.integers(1, 5 if through_hole else 9), self.rng.random() < 0.5
        y, x = (int(self.rng.integers(side)) for side in self.used.shape)
        width, height = (gap, pins * step - step) if upright else (pins * step - step, gap)
        if self.used[max(y - 2, 0) : y + height + 3, max(x - 2, 0) : x + width + 3].any():
            return []
        self.used[y - 1 : y + height + 2, x - 1 : x + width + 2] = True
        pads = []
        for side in (0, 1):
            for along in range(0, pins * step, step):
                cell = (x + side * gap, y + along) if upright else (x + along, y + side * gap)
                centre = np.array(cell) * _PITCH
                if through_hole:
                    cv2.circle(self.copper, centre.tolist(), 17, 1, -1)
                    self.holes.append((cell[0], cell[1]))
                else:
                    half = np.array((20, 8) if upright else (8, 20))
                    cv2.rectangle(
                        self.copper, (centre - half).tolist(), (centre + half).tolist(), 1, -1
                    )
                pads.append((cell, (4, 0)[side] if upright else (6, 2)[side]))
        return pads

    def route(self, start: tuple[int, int], heading: int, lead_out: int) -> None:
        """Run a trace until it meets something, and end it in a via where one fits."""
        (x, y), path = start, [start]
        for step in range(self.rng.integers(8, 60)):
            turns = [0, *self.rng.permutation([-1, 1])]
            if step > lead_out and self.rng.random() < 0.12:
                turns.reverse()
            for turn in turns:
                dx, dy = _HEADINGS[(heading + turn) % 8]
                crosses = dx and dy and self.used[y, x + dx] and self.used[y + dy, x]
                if step < lead_out or not (self.used[y + dy, x + dx] or crosses):
                    x, y, heading = x + dx, y + dy, (heading + turn) % 8
                    break
            else:
                break
            self.used[y, x] = True
            path.append((x, y))
        if len(path) < 4:
            return
        points = np.array(path) * _PITCH
        cv2.polylines(self.copper, [points], False, 1, int(self.rng.choice([8, 8, 10])))
        for x, y in (path[-1],) if lead_out else (path[0], path[-1]):
            cv2.circle(self.copper, (x * _PITCH, y * _PITCH), 10, 1, -1)
            self.holes.append((x, y))

    def pour(self) -> None:
        height, width = self.copper.shape
        zone = np.zeros_like(self.copper)
        for _ in range(max(2, width * height // 700_000)):
            x, y = self.rng.integers(0, (width, height))
            zone[
                max(y - 260, 30) : min(y + 260, height - 30),
                max(x - 300, 30) : min(x + 300, width - 30),
            ] = 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (25, 25))
        self.copper |= cv2.morphologyEx(
            zone & (1 - cv2.dilate(self.copper, disc)), cv2.MORPH_OPEN, disc
        )


def draw_layout(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A boolean image of `size` (width, height), True where there is copper."""
    board = _Board(size, rng)
    pads = [pad for _ in range(board.used.size // 25) for pad in board.place_footprint()]
    for cell, heading in pads:
        board.route(cell, heading, lead_out=1)
    for _ in range(board.used.size // 40):
        y, x = (int(rng.integers(1, side - 1)) for side in board.used.shape)
        if not board.used[y - 1 : y + 2, x - 1 : x + 2].any():
            board.used[y, x] = True
            board.route((x, y), int(rng.integers(8)), lead_out=0)
    board.pour()
    for x, y in board.holes:
        cv2.circle(board.copper, (x * _PITCH, y * _PITCH), 4, 0, -1)
    return board.copper.astype(bool)
