"""The marker that keeps a model's boxes from passing for labels until a person has checked them.

It is a small box, and not a tag, because every format that an annotation tool exports keeps boxes.
"""

from aoi.pipeline.annotations.documents import Entry
from aoi.pipeline.geometry.boxes import Box

UNCHECKED, CHECKED = MARKERS = ("aoi-unchecked", "aoi-checked")
_MARKER_SHARE = 0.05  # of the image's shorter side


def unchecked_marker(width: int, height: int) -> Box:
    """The marker for the top-left corner of an image of this size."""
    side = max(2, round(_MARKER_SHARE * min(width, height)))
    return Box(UNCHECKED, 0, 0, side, side)


def without_markers(entry: Entry) -> Entry | None:
    """The entry without marker boxes. None if the image is unchecked, and so has no labels."""
    if any(shape.label == UNCHECKED for shape in entry.shapes):
        return None
    shapes = [shape for shape in entry.shapes if shape.label != CHECKED]
    return entry._replace(shapes=shapes, maybe_unopened=None) if shapes != entry.shapes else entry
