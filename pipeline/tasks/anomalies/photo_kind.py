"""The shape, size and colour of the photos that a model learnt. It does not judge any others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

# All set by hand.
_SLACK = 0.03  # by which a photo's shape may always differ
_LEAST_SCALE = 0.8  # of the smallest good photo's side; a smaller one would hide small faults
_GREY = 2  # levels by which the channels of a photo without colour may differ


@dataclass(frozen=True)
class PhotoKind:
    """Sizes are the raw photos', in px."""

    usual_size: list[int]  # width and height
    shapes: list[float]  # the least and the greatest width / height that is allowed
    least_side: float  # the root of the area
    has_colour: bool  # whether every good photo had some

    @classmethod
    def of(cls, sizes: Sequence[Sequence[int]], has_colour: bool) -> Self:
        """The more the good photos' `sizes` vary, the more room is left around them."""
        widths, heights = np.transpose(sizes).astype(float)
        shapes, sides = widths / heights, np.sqrt(widths * heights)
        room = (1 + _SLACK) * shapes.max() / shapes.min()
        return cls(
            np.median(sizes, 0).astype(int).tolist(),
            [float(shapes.min() / room), float(shapes.max() * room)],
            float(_LEAST_SCALE * sides.min() ** 2 / np.median(sides)),
            has_colour,
        )

    def mismatch(self, size: Sequence[int], pixels: np.ndarray) -> str | None:
        """Why a photo is of another kind, if it is."""
        (width, height), (narrowest, widest) = size, self.shapes
        if not narrowest <= width / height <= widest or width * height < self.least_side**2:
            usual = " x ".join(map(str, self.usual_size))
            return f"has the size {width} x {height} px, but the model learnt photos of {usual} px"
        if self.has_colour and not shows_colour(pixels):
            return "has no colour, but the model learnt colour photos"
        return None


def shows_colour(pixels: np.ndarray) -> bool:
    """Whether a BGR photo is other than grey."""
    step = max(1, min(pixels.shape[:2]) // 64)
    return bool(np.ptp(pixels[::step, ::step], axis=2).max() > _GREY)
