"""All that is learnt of a line's codes from its good frames, with no transcription."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.pose import wrapped
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.reader.font import LineFont, learn_font
from aoi.pipeline.tasks.codes.reader.layout import Layout, learn_layouts
from aoi.pipeline.tasks.codes.reader.print_quality import Ink, measure_ink
from aoi.pipeline.tasks.codes.reader.survey import survey

UNREADABLE = "most good frames have no code that can be read"

# Set by hand.
_FREE_SPREAD = np.radians(50)  # of the good frames' angles, beyond which containers turn freely
_FURTHER_TILT = np.radians(25)  # that is allowed beyond what good frames have shown
_LEAST_REACH = 0.8  # of the code's length; the next container's code is further than that
_FURTHER_REACH = 1.5  # times the furthest that a good frame's code lay from the usual place
_RARE = 0.03  # share of the good frames that may be outliers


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


def learn_style(frames: Sequence[np.ndarray], ink: str = "auto") -> CodeStyle | None:
    """The style of the codes in good `frames`; None unless most of them can be read."""
    if not (surveyed := survey(frames, ink)):
        return None
    lettering, sightings = surveyed
    legible = [s for s in sightings if s and s.is_legible]
    if 2 * len(legible) <= len(frames):
        return None
    lines = Counter(len(sighting.rows) for sighting in legible).most_common(1)[0][0]
    whole = [sighting for sighting in legible if len(sighting.rows) == lines]
    codes = [sighting.code for sighting in whole]
    angle = float(np.angle(np.exp(1j * np.array([code.angle for code in codes])).sum()))
    tilt = _nearly_all([abs(wrapped(code.angle - angle)) for code in codes])
    home = np.median([code.centre for code in codes], 0)
    wander = _nearly_all([float(np.linalg.norm(code.centre - home)) for code in codes])
    width, height = np.median([code.size for code in codes], 0).round(1).tolist()
    layouts = [learn_layouts([(s.glyphs, s.rows[n]) for s in whole]) for n in range(lines)]
    return CodeStyle(
        lettering=replace(lettering, size=(width, height)),
        scale=whole[0].glyphs.scale.tolist(),
        angle=angle,
        tilt=np.pi if 2 * tilt > _FREE_SPREAD else tilt + _FURTHER_TILT,
        home=home.tolist(),
        reach=max(_LEAST_REACH * max(width, height), _FURTHER_REACH * wander),
        lines=layouts,
        font=learn_font(
            [
                (sighting.glyphs, row, layout.kinds)
                for sighting in whole
                for row, own in zip(sighting.rows, layouts)
                for layout in own
                if len(layout.kinds) == len(row)
            ]
        ),
        ink=Ink(*np.median([measure_ink(s.glyphs, s.rows) for s in whole], 0).tolist()),
    )


def _nearly_all(values: Sequence[float]) -> float:
    return float(np.quantile(values, 1 - _RARE, method="higher"))
