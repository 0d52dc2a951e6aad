"""What the tasks' simulated lines share. Such a line is seeded, and serves for trials and tests."""

from datetime import date
from pathlib import Path
from typing import Protocol

FIRST_DAY = date(2026, 3, 2)
# A manifest column and its value. Every simulated image has it, so that a report can say that its
# data is simulated wherever the images go.
ORIGIN = "origin", "simulated"


class SimulatedLine(Protocol):
    """The plug-in `simulation`: a production line that writes a raw folder."""

    def write(self, folder: Path) -> None:
        """Fill `folder` with images and labels, as a plant would keep them."""
