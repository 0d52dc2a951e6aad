"""Learns from real labels what synthetic ones must imitate: copper's tone, and a box's slack."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.boxes import XYXY
from aoi.pipeline.classes import class_key
from aoi.pipeline.scans.difference import difference
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.synthesis.defects import EATS_COPPER

_TILES_LOOKED_AT = 150
_DEFAULT_MARGIN = 8.0


@dataclass(frozen=True)
class Conventions:
    bright_copper: bool | None  # None when no label tells
    margin: float  # px between a defect and its box


def learn_conventions(rows: Sequence[dict], store: TileStore) -> Conventions:
    eats = {class_key(kind): value for kind, value in EATS_COPPER.items()}
    labelled = [row for row in rows if len(row["boxes"])]
    votes, margins = [], []
    for row in labelled[:: max(1, len(labelled) // _TILES_LOOKED_AT)]:
        scan, template = store.read_window(row)
        differs = cv2.dilate(difference(scan, template), np.ones((2, 2), np.uint8), anchor=(0, 0))
        for box in row["boxes"]:
            x1, y1, x2, y2 = (round(box[key]) for key in XYXY)
            inside = np.s_[y1:y2, x1:x2]
            if min(x1, y1) < 0 or class_key(box["label"]) not in eats or not differs[inside].any():
                continue
            _, parts, stats, _ = cv2.connectedComponentsWithStats(differs[inside])
            largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
            margins.append((x2 - x1 + y2 - y1 - stats[largest, 2:4].sum()) / 4)
            darkened = (scan[inside] < template[inside])[parts == largest].mean() > 0.5
            votes.append(darkened == eats[class_key(box["label"])])
    if not votes:
        return Conventions(None, _DEFAULT_MARGIN)
    return Conventions(bool(np.mean(votes) > 0.5), max(float(np.median(margins)), 0))
