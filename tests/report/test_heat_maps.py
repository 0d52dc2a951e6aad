from dataclasses import replace

import cv2
import numpy as np
import pytest

from aoi.pipeline.inference.heat_maps import HeatMap
from aoi.pipeline.tasks.anomalies.reporting import most_telling
from aoi.pipeline.tasks.codes.explanations import draw
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tasks.codes.models.spotter.runner import Framing
from tests.evaluation.planted import planted
from tests.helpers import box_table


def offset_of(mask):
    """From the middle of a picture to that of the pixels in `mask`, as x and y."""
    return (np.argwhere(mask).mean(0) - (np.array(mask.shape) - 1) / 2)[::-1]


def is_red(picture):
    return picture[..., 2].astype(int) - picture[..., 1] > 100


@pytest.mark.parametrize("degrees", [0, 30, 90, 180, 265])
def test_all_panels_lie_as_the_part_does_in_the_photo(degrees):
    golden = cv2.circle(np.full((61, 101, 3), 50, np.uint8), (80, 15), 5, (255,) * 3, cv2.FILLED)
    affine = cv2.getRotationMatrix2D((50, 30), degrees, 2) + np.array([[0, 0, 150], [0, 0, 120]])
    photo = cv2.warpAffine(golden, affine, (401, 301))
    heat_map = HeatMap(np.float32(golden[..., 0] > 200) * 0.9, golden, affine)
    part, heat, laid = heat_map.panels(photo, 0.5)
    for mask in (part[..., 0] > 200, is_red(heat), laid[..., 0] > 200):
        assert offset_of(mask) == pytest.approx(offset_of(photo[..., 0] > 200) / 2, abs=1)


class SeesInk(FrameRunner):
    """Takes a window at a given pose, and gives dark cells a high logit and the frame 0.3."""

    def __init__(self, pose):
        self.pose, self.framing = pose, Framing({"shrink": 2, "size": (150, 66)})

    def crop(self, region):
        return self.framing.cut(region, self.pose), self.framing.box_at(self.pose)

    def judged_window(self, region):
        return self.crop(region)[0], self.framing.to_region(self.pose)

    def score(self, crop):
        return 0.3

    def explain(self, crop):
        heat = -cv2.resize(np.float32(crop), (48, 24), interpolation=cv2.INTER_AREA) / 20
        return [heat[None]], heat


@pytest.mark.parametrize("degrees", [0, 90, 180, 250])
def test_a_codes_heat_map_lies_as_its_frame_and_is_red_only_if_it_fails(degrees):
    runner = SeesInk(Code(np.array([200, 200]), np.array([150, 66]), np.radians(degrees)))
    frame = cv2.circle(np.full((400, 400), 200, np.uint8), (225, 180), 8, 20, cv2.FILLED)
    heat, maps = draw(runner, frame, threshold=0.2)
    assert offset_of(is_red(heat)) == pytest.approx((50, -40), abs=8)
    x, y = offset_of(maps[1:-1, 1:-1] > 200)
    assert x > 0 > y
    assert not is_red(draw(runner, frame, threshold=0.4)[0]).any()


def test_heat_maps_show_each_outcome_and_kind_however_many_good_parts_come_close():
    results = planted("anomalies", found=3, missed=2, good=20, rejected=20)
    scores = [0.99, 0.95, 0.96, 0.4, 0.1, *[0.499] * 20, *[0.501] * 19, 0.8]
    calls = box_table([(str(n), "defective", 0, 0, 9, 9, s) for n, s in enumerate(scores)])
    kinds = [[("kind", kind)] for kind in ("bridge", "scratch", "scratch")] + [[]] * 42
    results = replace(results, predictions=calls, images=results.images.assign(columns=kinds))
    assert most_telling(results, 4) == [4, 1, 44, 5]
    assert most_telling(results, 6) == [4, 3, 1, 0, 44, 5]
