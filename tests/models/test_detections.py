"""Merging and suppressing detections never lowers the score that a threshold applies to."""

import numpy as np
import pytest

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.detections import Detections, merge_tiles
from aoi.pipeline.scans.tiling import tile_grid

GRID = np.array([[0, 0, 100, 100], [60, 0, 160, 100]])


def one(box, score, probs):
    return Detections(np.array([box], float), np.array([score]), np.array([probs]))


SURE, UNSURE = (0.55, [1.0, 0.0]), (0.6, [0.5, 0.5])  # they score 0.55 and 0.42


@pytest.mark.parametrize("right", [90, 99], ids=["whole in both tiles", "cut by the first"])
@pytest.mark.parametrize(("first", "second"), [(SURE, UNSURE), (UNSURE, SURE)])
def test_two_tiles_calls_of_one_object_merge_to_the_higher_score(right, first, second):
    found = [one([70, 20, right, 40], *first), one([10, 20, right - 60, 40], *second)]
    assert merge_tiles(GRID, found).best_scores.tolist() == [0.55]


def test_a_call_suppresses_one_that_is_surer_to_be_something_but_scores_lower():
    both = Detections.joined([one([0, 0, 9, 9], *UNSURE), one([1, 0, 9, 9], *SURE)])
    assert both.without_overlaps(0.5).best_scores.tolist() == [0.55]


@pytest.mark.parametrize("seed", range(20))
def test_the_highest_score_of_any_tile_is_the_highest_of_the_image(seed):
    rng, grid, found = np.random.default_rng(seed), tile_grid((300, 300), 128, 48), []
    objects = geometry.around(rng.uniform(60, 240, (6, 2)), rng.uniform(15, 60, (6, 2)))
    for tile in grid:
        seen = geometry.intersection(objects, tile)
        seen = seen[geometry.areas(seen) > 0] - np.tile(tile[:2], 2)
        found.append(Detections(seen, rng.random(len(seen)), rng.dirichlet([1] * 3, len(seen))))
    highest = Detections.joined(found).best_scores.max()
    assert merge_tiles(grid, found).best_scores.max() == highest
