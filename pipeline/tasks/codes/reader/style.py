"""All that is learnt of a line's codes from its good frames."""

import numpy as np
from pydantic import BaseModel

from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.font import LineFont
from aoi.pipeline.tasks.codes.reader.layout import Layout
from aoi.pipeline.tasks.codes.reader.own_print import OwnPrint
from aoi.pipeline.tasks.codes.reader.print_quality import Ink
from aoi.pipeline.tasks.codes.reader.surroundings import Surroundings


class CodeStyle(BaseModel):
    """Lengths are in px of the region of interest, and angles in radians, clockwise."""

    lettering: Lettering  # its `size` is along the text and down it
    scale: tuple[float, float]  # px to one of the reader's, along the text and down it
    angle: float
    tilt: float  # the most that a good code differs from `angle`; half a turn if any will do
    home: tuple[float, float]  # where the code of the container at the trigger position lies
    reach: float  # how far from there it is looked for
    lines: list[list[Layout]]  # for each line, the layouts that it can have
    ink: Ink
    font: LineFont | None = None
    own_print: OwnPrint | None = None
    surroundings: Surroundings | None = None
    needs_recogniser: bool = False  # whether our network alone misreads this print

    @property
    def turns_freely(self) -> bool:
        """Whether a code is good at any angle, as on a cap."""
        return self.tilt >= np.pi

    @property
    def room(self) -> np.ndarray:
        """The width and height of the area around `home` that holds every code within reach."""
        size = np.array(self.lettering.size)
        box = Code(np.zeros(2), size, self.angle).box
        return 2 * self.reach + (np.full(2, size.max()) if self.turns_freely else box[2:] - box[:2])

    def describe(self) -> str:
        """The layout and the angles that are good, as `aoi add` and the report give them."""
        layout = "|".join(" or ".join(each.describe() for each in own) for own in self.lines)
        low, high = np.degrees([self.angle - self.tilt, self.angle + self.tilt]).round()
        angles = (
            "at any angle" if self.turns_freely else f"turned by {low:.0f} to {high:.0f} degrees"
        )
        return f"{layout}, in {'light' if self.lettering.light else 'dark'} ink, {angles}"
