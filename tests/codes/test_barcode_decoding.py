import numpy as np
import pytest

from aoi.pipeline.tasks.codes.barcodes import read_barcodes
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.codes.simulation.data_matrix import with_data_matrix
from tests.codes.symbols import GTIN, stamp, symbol

GS1 = f"(01){GTIN}(17)280318(10)AB12"
GROUND = np.full((360, 400), 190, np.uint8)


@pytest.mark.parametrize(
    ("kind", "text", "module", "dot"),
    [
        ("Data Matrix", GS1, 2, 0),
        ("Data Matrix", GS1, 4, 0),
        ("Data Matrix", GS1, 8, 0.55),
        ("QR Code", "Größe 42", 6, 0.7),
        ("EAN-13", GTIN[1:], 2, 0),
        ("Code 128", "L4471-AB/2028", 2, 0),
    ],
)
def test_a_symbol_is_read_once_at_any_angle_and_its_corners_are_its_own(kind, text, module, dot):
    rng, pixels = np.random.default_rng(0), symbol(text, kind, module, dot)
    for number, angle in enumerate(rng.uniform(0, 360, 4)):
        centre = rng.uniform(170, 200, 2)
        frame = stamp(GROUND, pixels, centre, angle)
        is_light = number % 2 and kind in ("Data Matrix", "QR Code")
        (found,) = read_barcodes(~frame if is_light else frame)
        assert (found.format, found.text) == (kind, text)
        assert np.linalg.norm(np.mean(found.corners, 0) - centre) < 0.4 * len(pixels)


def test_several_symbols_are_given_from_top_to_bottom_even_if_two_are_alike():
    frame = stamp(GROUND, symbol(GTIN[1:], "EAN-13", 2), (200, 280))
    for centre in (100, 60), (300, 140):
        frame = stamp(frame, symbol(GS1), centre)
    assert [found.text for found in read_barcodes(frame)] == [GS1, GS1, GTIN[1:]]


def test_dotted_print_noise_and_tiny_images_have_none(rng):
    printed = next(BottleLine(frames_per_day=1).frames()).pixels
    for grey in printed, rng.integers(0, 256, (120, 120), np.uint8), GROUND[:1, :1], GROUND[:0]:
        assert read_barcodes(grey) == []


def test_a_symbol_on_a_patterned_ground_is_read():
    for frame in BottleLine(days=2, frames_per_day=5, defective=0, first_day=3).frames():
        (found,) = read_barcodes(with_data_matrix(frame)[160:310, 200:460])
        assert found.text.endswith(f"(11){frame.taken:%y%m%d}(10){frame.text[-3:]}")
