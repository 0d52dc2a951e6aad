"""Pictures of what a network for codes sees in a frame, as the inkjet paper shows them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from aoi.pipeline import tables
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.report.pictures import png
from aoi.pipeline.rows import TileRow
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.windows import Window
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner

_MAP_WIDTH = 120  # px


@dataclass(frozen=True)
class Explanation:
    """One frame, with two PNG pictures."""

    title: str
    image: str
    score: float
    heat_map: bytes
    feature_maps: bytes


def explain(
    runner: FrameRunner, results: Results, tiles: pd.DataFrame, store: TileStore
) -> list[Explanation]:
    """For three test frames: a good one, a typical defective one, and the closest to passing."""
    test = results.test
    scores = results.predictions.set_index("image")["score"].reindex(test.images, fill_value=0)
    defective = test.images.isin(test.labels["image"])
    good, bad = (scores[mask].sort_values(kind="stable").index for mask in (~defective, defective))
    chosen = {
        "A good frame": good[:1],
        "A defective frame": bad[len(bad) // 2 :][:1],
        "The defective frame with the lowest score": bad[:1],
    }
    explanations = []
    for title, names in chosen.items():
        for tile in tables.records(tiles[tiles["image"].isin(names)], TileRow):
            crop, stages, heat = runner.explain(store.read_window(Window.of_tile(tile))[0])
            pictures = png(_heat_map(crop, heat)), png(_mosaic(stages))
            explanations.append(Explanation(title, tile["image"], scores[tile["image"]], *pictures))
    return explanations


def _heat_map(crop: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The crop, tinted red where the logit of a fault is above 0."""
    size = 2 * crop.shape[1], 2 * crop.shape[0]
    strength = cv2.resize(heat.clip(0) / max(heat.max(), 4), size, interpolation=cv2.INTER_CUBIC)
    weight = 0.55 * strength.clip(0, 1)[..., None]
    grey = cv2.resize(crop, size)[..., None]
    return (grey * (1 - weight) + weight * (0, 0, 255)).astype(np.uint8)


def _mosaic(stages: Sequence[np.ndarray]) -> np.ndarray:
    """A row of feature maps for each stage, from the first down."""

    def cell(values: np.ndarray) -> np.ndarray:
        size = _MAP_WIDTH, _MAP_WIDTH * values.shape[0] // values.shape[1]
        grey = cv2.normalize(values, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return np.pad(
            cv2.resize(grey, size, interpolation=cv2.INTER_NEAREST), 1, constant_values=255
        )

    shown = min(map(len, stages))
    return np.vstack([np.hstack([cell(values) for values in maps[:shown]]) for maps in stages])
