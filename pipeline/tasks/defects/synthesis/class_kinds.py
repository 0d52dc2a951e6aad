"""Tells the kind of defect that a class stands for from its labels, whatever it is called."""

from collections import Counter
from collections.abc import Collection, Sequence

import cv2
import numpy as np

from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.tasks.defects.kinds import KINDS, Shape
from aoi.pipeline.tasks.defects.pixels.colour_difference import ColourDifference, largest_channel
from aoi.pipeline.tasks.defects.synthesis.canvas import Canvas
from aoi.pipeline.tiles.shards import TileStore

# Set by hand.
_LABELS_LOOKED_AT, _FEWEST_LABELS = 40, 3  # of each class
_MAJORITY = 0.6
_TOUCH = np.ones((7, 7), np.uint8)
_SHAPES: tuple[Shape, ...] = "clear", "edge", "across"  # by the stretches of edge that it touches
_KIND_OF = {effect: kind for kind, effect in KINDS.items()}


def kinds_of_classes(
    samples: Sequence[Sample], store: TileStore, classes: Collection[str], bright_copper: bool
) -> dict[str, str]:
    """For each kind that most labels of one of `classes` show in colour tiles, that class."""
    votes: dict[str, Counter[str | None]] = {name: Counter() for name in classes}
    for sample in samples:
        wanted = {name for name, tally in votes.items() if tally.total() < _LABELS_LOOKED_AT}
        if boxes := [box for box in sample.boxes if box["label"] in wanted]:
            photo, template = store.read_window(sample.window)
            canvas, differs = Canvas.of_photo(template), ColourDifference(photo, template).mask
            brighter = largest_channel(photo) > largest_channel(template)
            for box in boxes:
                x1, y1, x2, y2 = (max(round(edge), 0) for edge in Box.of_row(box).xyxy)
                changed = np.zeros_like(differs)
                changed[y1:y2, x1:x2] = differs[y1:y2, x1:x2]
                if changed.any():
                    votes[box["label"]][_kind(changed, brighter, canvas, bright_copper)] += 1
    return {
        kind: name
        for name, tally in votes.items()
        for kind, count in tally.most_common(1)
        if kind and count >= max(_FEWEST_LABELS, _MAJORITY * tally.total())
    }


def _kind(
    changed: np.ndarray, brighter: np.ndarray, canvas: Canvas, bright_copper: bool
) -> str | None:
    """The kind of the defect in the mask `changed`; None unless it lies under the solder mask."""
    if canvas.paintable[changed > 0].mean() < 0.5:
        return None
    turns_bright = bool(brighter[changed > 0].mean() > 0.5)
    touched = cv2.dilate(changed, _TOUCH) * (canvas.bright == turns_bright)
    stretches = cv2.connectedComponents(touched)[0] - 1
    return _KIND_OF[_SHAPES[min(stretches, 2)], turns_bright != bright_copper]
