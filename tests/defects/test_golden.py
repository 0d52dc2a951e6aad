import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from aoi.commands.cli import main
from tests.defects.test_copper import BOARD, FAULTS, photographed


@pytest.fixture
def scans(tmp_path):
    """Three scans of one design, each with a fault of its own, and in a place of its own."""
    faults = {"a plane gone": (0, 0), "a trace gone": (7.5, -4), "a stain": (-9, 3.3)}
    for fault, shift in faults.items():
        cv2.imwrite(str(tmp_path / f"{fault}.png"), photographed(FAULTS[fault][0], shift))
    return [str(tmp_path / f"{fault}.png") for fault in faults]


def golden(*arguments):
    return CliRunner().invoke(main, ["golden", *map(str, arguments)], catch_exceptions=False)


def test_no_scans_fault_is_left_in_the_golden_image(scans, tmp_path):
    assert golden(*scans, "--out", tmp_path / "golden.png").exit_code == 0
    made = cv2.imread(str(tmp_path / "golden.png"), 0)[20:-20, 20:-20]
    differs = (made > 115) != (BOARD > 127)
    assert not cv2.erode(differs.view(np.uint8), np.ones((2, 2), np.uint8)).any()


def test_what_would_spoil_it_is_refused_and_nothing_is_overwritten(scans, tmp_path):
    out, blank = tmp_path / "golden.png", tmp_path / "blank.png"
    cv2.imwrite(str(blank), np.full_like(BOARD, 200))
    assert "from 3 to 25" in golden(*scans[:2], "--out", out).stderr
    assert "repeats" in golden(*scans[:2], scans[0], "--out", out).stderr
    assert "blank.png: " in golden(*scans, blank, "--out", out).stderr
    assert not out.exists()
    assert "must be a new file" in golden(*scans, "--out", blank).stderr
