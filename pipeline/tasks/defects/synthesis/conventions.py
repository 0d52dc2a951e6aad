"""Learns from real labels what synthetic ones must imitate: copper's tone, and a box's margin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.images.kernels import square
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.tasks.defects.kinds import KINDS
from aoi.pipeline.tasks.defects.pixels.colour_difference import ColourDifference, in_grey
from aoi.pipeline.tasks.defects.pixels.difference import difference
from aoi.pipeline.tiles.shards import TileStore

_TILES_LOOKED_AT = 150
_DEFAULT_MARGIN = 8.0  # px


@dataclass(frozen=True)
class Conventions:
    """How a dataset's images and labels look."""

    bright_copper: bool | None  # None when no label tells
    margin: float  # px between a defect and its box


def learn_conventions(
    samples: Sequence[Sample], store: TileStore, classes: Mapping[str, str]
) -> Conventions:
    """Each label votes on copper's tone, by whether its defect darkened the scan.

    The margin is the median gap between a label and the largest difference within it.
    `classes` names the class of each kind of defect.
    """
    effects = {(name, KINDS[kind][1]) for kind, name in classes.items()}
    # A class that merges a gain of copper with a loss says nothing of its tone.
    eats = {name: effect for name, effect in effects if (name, not effect) not in effects}
    labelled = [sample for sample in samples if sample.boxes]
    votes, margins = [], []
    for sample in labelled[:: max(1, len(labelled) // _TILES_LOOKED_AT)]:
        scan, template = store.read_window(sample.window)
        if scan.ndim == 3:
            differs = ColourDifference(scan, template).mask
            scan, template = in_grey((scan, template))
        else:
            differs = cv2.dilate(difference(scan, template), square(2), anchor=(0, 0))
        for box in sample.boxes:
            x1, y1, x2, y2 = map(round, Box.of_row(box).xyxy)
            inside = np.s_[y1:y2, x1:x2]
            if min(x1, y1) < 0 or box["label"] not in classes.values() or not differs[inside].any():
                continue
            _, parts, stats, _ = cv2.connectedComponentsWithStats(differs[inside])
            largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
            margins.append((x2 - x1 + y2 - y1 - stats[largest, 2:4].sum()) / 4)
            darkened = (scan[inside] < template[inside])[parts == largest].mean() > 0.5
            if box["label"] in eats:
                votes.append(darkened == eats[box["label"]])
    margin = max(float(np.median(margins)), 0) if margins else _DEFAULT_MARGIN
    return Conventions(bool(np.mean(votes) > 0.5) if votes else None, margin)
