"""Pictures of what a network for codes sees in a frame, as the inkjet paper shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import pandas as pd
from scipy import special

from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.inference.heat_maps import HeatMap
from aoi.pipeline.report.pictures import png
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.windows import Window

_MAP_SIDE = 84  # px of a feature map's longer side
_ZOOM = 2  # of a heat map, against the network's input
_MOST_TRIED = 12  # caught frames, among which the clearest is shown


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
    """For up to four test frames: a caught fault, the faintest one, and two good frames."""
    test = results.test
    scores = pd.Series(test.image_scores, test.images)
    is_bad, fails = test.per_image.bad > 0, scores >= results.threshold

    def ranked(mask: np.ndarray) -> list[str]:
        return scores[mask].sort_values(kind="stable").index.tolist()

    @cache
    def region_of(image: str) -> np.ndarray:
        (tile,) = tables.records(tiles[tiles["image"] == image], TileRow)
        return store.read_window(Window.of_tile(tile))[0]

    # A wrong text fails a frame too, and leaves nothing for the network to see.
    caught = ranked(is_bad & fails)
    caught = caught[:: 1 + len(caught) // _MOST_TRIED]
    caught.sort(key=lambda image: runner.score(runner.judged_window(region_of(image))[0]))
    chosen = {
        "A fault that was caught": caught[-1:],
        "The defective frame with the lowest score": ranked(is_bad)[:1],
        "A good frame that was rejected": ranked(~is_bad & fails)[:1],
        "A good frame that passed": ranked(~is_bad & ~fails)[:1],
    }
    explanations: dict[str, Explanation] = {}
    for title, images in chosen.items():
        for image in set(images) - explanations.keys():
            pictures = map(png, draw(runner, region_of(image), results.threshold))
            explanations[image] = Explanation(title, image, scores[image], *pictures)
    return list(explanations.values())


def draw(
    runner: FrameRunner, region: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The code's heat map, as the code lies in `region`, and the network's feature maps.

    The hottest place has the network's score, so some place is red if the network fails the print.
    The feature maps are turned in quarters, to lie as nearly as they can like the code.
    """
    crop, affine = runner.judged_window(region)
    stages, heat = runner.explain(crop)
    logits = cv2.resize(heat, np.multiply(crop.shape[::-1], _ZOOM), interpolation=cv2.INTER_CUBIC)
    score = np.clip(runner.score(crop), 1e-6, 1 - 1e-6)
    scores = special.expit(logits - logits.max() + special.logit(score))
    zoomed = affine @ [[1 / _ZOOM, 0, 0], [0, 1 / _ZOOM, 0], [0, 0, 1]]
    heat_map = HeatMap(scores, np.zeros_like(scores), zoomed)
    _, tinted, _ = heat_map.panels(cv2.cvtColor(region, cv2.COLOR_GRAY2BGR), threshold)
    turns = -round(np.arctan2(affine[1, 0], affine[0, 0]) / (np.pi / 2))
    return tinted, _mosaic([np.rot90(maps, turns, (1, 2)) for maps in stages])


def _mosaic(stages: Sequence[np.ndarray]) -> np.ndarray:
    """A row of feature maps for each stage, from the first down."""

    def cell(values: np.ndarray) -> np.ndarray:
        size = _MAP_SIDE * np.array(values.shape[::-1]) // max(values.shape)
        grey = cv2.normalize(values, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return np.pad(
            cv2.resize(grey, size, interpolation=cv2.INTER_NEAREST), 1, constant_values=255
        )

    shown = min(map(len, stages))
    return np.vstack([np.hstack([cell(values) for values in maps[:shown]]) for maps in stages])
