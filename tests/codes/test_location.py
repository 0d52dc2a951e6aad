import cv2
import numpy as np
import pytest

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.locator.lettering import Lettering, learn_lettering, suggest_region
from aoi.pipeline.tasks.codes.locator.sift import SiftLocator
from aoi.pipeline.tasks.codes.simulation import BottleLine


def frames(bottle=0, **options):
    return list(
        BottleLine(
            **{"days": 5, "frames_per_day": 8, "defective": 0} | options, bottle=bottle, seed=7
        ).frames()
    )


def overlap(code, box):
    return geometry.iou(code.box, np.array(box)) if code else 0


@pytest.mark.parametrize(
    ("bottle", "light", "zoom"), [(0, False, 1), (1, False, 1), (1, True, 1), (0, True, 3)]
)
def test_finds_the_printed_box_in_either_tone_and_at_any_resolution(bottle, light, zoom):
    good = frames(bottle)
    pixels = [cv2.resize(~f.pixels if light else f.pixels, None, fx=zoom, fy=zoom) for f in good]
    lettering = learn_lettering(pixels[::5])
    assert lettering.light == light and (lettering.shrink > 1) == (zoom > 1)
    fits = [
        overlap(lettering.locate(p), np.multiply(f.code, zoom)) > 0.7 for p, f in zip(pixels, good)
    ]
    assert np.mean(fits) >= 0.95


@pytest.mark.parametrize("degrees", [-12, 5, 15])
def test_recovers_a_tilt(degrees):
    frame = frames(days=1, frames_per_day=1)[0]
    turn = cv2.getRotationMatrix2D(geometry.centres(np.array(frame.code)).tolist(), -degrees, 1)
    level, tilted = (
        Lettering().locate(p)
        for p in (frame.pixels, cv2.warpAffine(frame.pixels, turn, (656, 490)))
    )
    assert np.degrees(tilted.angle - level.angle) == pytest.approx(degrees, abs=2.1)
    assert tilted.size == pytest.approx(level.size, abs=8)


@pytest.mark.parametrize("seed", range(4))
def test_a_code_of_the_usual_size_is_never_shrunk(seed):
    line = BottleLine(days=3, frames_per_day=2, defective=0, bottle=seed % 2, seed=8 + seed)
    assert learn_lettering([frame.pixels for frame in line.frames()]).shrink == 1


def test_a_bottle_with_no_print_has_no_code():
    blank = [f.pixels for f in frames(defective=1) if f.fault == "no print"]
    assert blank and not any(map(Lettering().locate, blank))
    with pytest.raises(InputError, match="found in only 0 of"):
        learn_lettering(blank, "dark")


def test_the_suggested_region_holds_the_codes_of_later_days():
    x, y, width, height = suggest_region([f.pixels for f in frames()], "auto")
    later = np.array([f.code for f in frames(first_day=20)])
    assert geometry.contains(np.array([x, y, x + width, y + height]), later).all()


def test_sift_follows_a_moved_code_and_discards_a_fit_that_no_bottle_could_cause():
    frame = frames(days=1, frames_per_day=1)[0]
    code = Lettering().locate(frame.pixels)
    sift = SiftLocator(frame.pixels, code)
    assert sift.locate(np.roll(frame.pixels, (9, -14), (0, 1))).centre == pytest.approx(
        code.centre + (-14, 9), abs=1
    )
    assert sift.locate(np.ascontiguousarray(frame.pixels[::-1, ::-1])) is None
    assert sift.locate(np.zeros_like(frame.pixels)) is None
