"""Colour photos of bare copper against their artwork. The model here finds nothing at all."""

import cv2
import numpy as np
import pytest

from aoi.api.model import Model
from aoi.pipeline.tasks.defects.inspector import ScanInspector
from tests.defects.test_copper import BOARD, Blind, painted

SUBSTRATE, COPPER, SHEEN = np.float32([(205, 165, 85), (20, 35, 25), (125, 150, 120)])  # RGB
SOLDER = 215, 205, 235


def photo_of(board, scale=1, solder=None):
    """Around 300, 200, the copper shines almost as brightly as the substrate."""
    y, x = np.mgrid[: board.shape[0], : board.shape[1]]
    sheen = np.exp(-((x - 300) ** 2 + (y - 200) ** 2) / (2 * 60**2))[..., None]
    share = board[..., None] / 255
    photo = share * SUBSTRATE + (1 - share) * (COPPER + sheen * (SHEEN - COPPER))
    if solder:
        cv2.circle(photo, solder, 8, SOLDER, cv2.FILLED)
    photo = cv2.GaussianBlur(photo * np.linspace(0.75, 1, x.shape[1])[:, None], (0, 0), 0.8)
    photo = cv2.resize(photo, None, fx=scale, fy=scale)
    return (photo + np.random.default_rng(0).normal(0, 2, photo.shape)).astype(np.uint8)


@pytest.fixture
def model(rules):
    return Model(ScanInspector(rules().manifest, Blind()))


@pytest.mark.parametrize("scale", [1, 2])
def test_a_sheen_is_no_fault_in_colour_though_it_is_in_grey(model, scale):
    photo = photo_of(BOARD, scale)
    assert model.inspect(photo, BOARD).verdict == "pass"
    assert model.inspect(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), BOARD).verdict == "fail"


@pytest.mark.parametrize(
    ("box", "grey", "name"),
    [
        ((300, 204, 302, 214), 255, "open"),
        ((300, 204, 330, 214), 255, "open"),
        ((300, 204, 312, 214), 120, "open"),
        ((300, 214, 302, 228), 0, "short"),
        ((300, 214, 308, 228), 150, "short"),
        ((0, 201, 1100, 217), 255, "missing copper"),
    ],
)
def test_a_fault_within_the_sheen_still_shows(model, box, grey, name):
    found = model.inspect(photo_of(painted(box, grey=grey)), BOARD).detections[0]
    assert found.label == name and found.box[0] < 301 < found.box[2]


def test_solder_on_a_trace_fails_the_board_but_is_no_open(model):
    calls = model.inspect(photo_of(BOARD, solder=(700, 209)), BOARD).detections
    assert [call.label for call in calls] == ["unexplained"]
