"""Draws random, plausible copper artwork: footprints, 45-degree traces, vias and pours."""

import cv2
import numpy as np

# Set by hand. Lengths are in px.
_PITCH = 26  # of the routing grid
_TRACE_WIDTHS = [8, 8, 10]
_PAD_RADIUS, _VIA_RADIUS, _DRILL_RADIUS = 17, 10, 4
_SMD_PAD = 20, 8  # half its length and half its width
_POUR_CLEARANCE = 12
_THROUGH_HOLE_PROBABILITY = 0.4
_TURN_PROBABILITY = 0.12  # at each step of a trace
_CELLS_PER_FOOTPRINT, _CELLS_PER_LOOSE_TRACE = 25, 40  # of the routing grid, for each attempt
_PIXELS_PER_POUR = 700_000

_HEADINGS = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]


class _Board:
    """A layout being drawn. `occupied` marks the cells of the routing grid that are taken."""

    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        self.rng = rng
        self.copper = np.zeros(size[::-1], np.uint8)
        self.holes: list[tuple[int, int]] = []
        self.occupied = np.ones((size[1] // _PITCH, size[0] // _PITCH), bool)
        self.occupied[2:-1, 2:-1] = False

    def place_footprint(self) -> list[tuple[tuple[int, int], int]]:
        """Draw two rows of pads at a random place, if there is room.

        Returns each pad's cell (x, y), and the index in `_HEADINGS` by which a trace leaves it.
        """
        through_hole = self.rng.random() < _THROUGH_HOLE_PROBABILITY
        step, gap = (2, 4) if through_hole else (1, int(self.rng.integers(2, 6)))
        pins, vertical = self.rng.integers(1, 5 if through_hole else 9), self.rng.random() < 0.5
        y, x = (int(self.rng.integers(side)) for side in self.occupied.shape)
        width, height = (gap, pins * step - step) if vertical else (pins * step - step, gap)
        if self.occupied[max(y - 2, 0) : y + height + 3, max(x - 2, 0) : x + width + 3].any():
            return []
        self.occupied[y - 1 : y + height + 2, x - 1 : x + width + 2] = True
        pads = []
        for side in (0, 1):
            for along in range(0, pins * step, step):
                cell = (x + side * gap, y + along) if vertical else (x + along, y + side * gap)
                centre = np.array(cell) * _PITCH
                if through_hole:
                    cv2.circle(self.copper, centre.tolist(), _PAD_RADIUS, 1, -1)
                    self.holes.append((cell[0], cell[1]))
                else:
                    half = np.array(_SMD_PAD if vertical else _SMD_PAD[::-1])
                    cv2.rectangle(
                        self.copper, (centre - half).tolist(), (centre + half).tolist(), 1, -1
                    )
                pads.append((cell, (4, 0)[side] if vertical else (6, 2)[side]))
        return pads

    def route(self, start: tuple[int, int], heading: int, escape_steps: int) -> None:
        """Draw a trace as a random walk until it is blocked, and end it in a via.

        Its first `escape_steps` may cross occupied cells, to leave its own footprint.
        """
        (x, y), path = start, [start]
        for step in range(self.rng.integers(8, 60)):
            turns = [0, *self.rng.permutation([-1, 1])]
            if step > escape_steps and self.rng.random() < _TURN_PROBABILITY:
                turns.reverse()
            for turn in turns:
                dx, dy = _HEADINGS[(heading + turn) % 8]
                crosses = dx and dy and self.occupied[y, x + dx] and self.occupied[y + dy, x]
                if step < escape_steps or not (self.occupied[y + dy, x + dx] or crosses):
                    x, y, heading = x + dx, y + dy, (heading + turn) % 8
                    break
            else:
                break
            self.occupied[y, x] = True
            path.append((x, y))
        if len(path) < 4:
            return
        points = np.array(path) * _PITCH
        cv2.polylines(self.copper, [points], False, 1, int(self.rng.choice(_TRACE_WIDTHS)))
        for x, y in (path[-1],) if escape_steps else (path[0], path[-1]):
            cv2.circle(self.copper, (x * _PITCH, y * _PITCH), _VIA_RADIUS, 1, -1)
            self.holes.append((x, y))

    def pour(self) -> None:
        """Fill a few random rectangles with copper, keeping clear of pads and traces."""
        height, width = self.copper.shape
        zone = np.zeros_like(self.copper)
        for _ in range(max(2, width * height // _PIXELS_PER_POUR)):
            x, y = self.rng.integers(0, (width, height))
            zone[
                max(y - 260, 30) : min(y + 260, height - 30),
                max(x - 300, 30) : min(x + 300, width - 30),
            ] = 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _POUR_CLEARANCE + 1,) * 2)
        self.copper |= cv2.morphologyEx(
            zone & (1 - cv2.dilate(self.copper, disc)), cv2.MORPH_OPEN, disc
        )


def draw_layout(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Draw a layout of `size` (width, height): boolean (height, width), True for copper."""
    board = _Board(size, rng)
    pads = [
        pad
        for _ in range(board.occupied.size // _CELLS_PER_FOOTPRINT)
        for pad in board.place_footprint()
    ]
    for cell, heading in pads:
        board.route(cell, heading, escape_steps=1)
    for _ in range(board.occupied.size // _CELLS_PER_LOOSE_TRACE):
        y, x = (int(rng.integers(1, side - 1)) for side in board.occupied.shape)
        if not board.occupied[y - 1 : y + 2, x - 1 : x + 2].any():
            board.occupied[y, x] = True
            board.route((x, y), int(rng.integers(8)), escape_steps=0)
    board.pour()
    for x, y in board.holes:
        cv2.circle(board.copper, (x * _PITCH, y * _PITCH), _DRILL_RADIUS, 0, -1)
    return board.copper.astype(bool)
