"""Gerber and drill files are drawn with the area that geometry gives them, or refused."""

from math import pi, sqrt

import numpy as np
import pytest

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.drawing import Plotter, Viewport
from aoi.pipeline.tasks.defects.cad.excellon import read_excellon
from aoi.pipeline.tasks.defects.cad.reading import read_gerber
from aoi.pipeline.tasks.defects.cad.shapes import Artwork
from tests.gerbers import at, gerber

FLASH = f"D10*{at(10, 20)}D03*"
PEN = f"%ADD10C,1*%D10*{at(0, 0)}D02*"


def measured(shapes):
    """The area in square mm, and the box."""
    artwork = Artwork(shapes)
    frame = Viewport(tuple(artwork.extent), 1).with_pixels(200_000)
    coverage = Plotter(artwork, frame).coverage(0, 0, *frame.size)
    return coverage.sum() / 255 / frame.pixels_per_mm**2, artwork.extent


@pytest.mark.parametrize(
    ("body", "area", "box"),
    [
        (f"%ADD10C,4X2*%{FLASH}", 3 * pi, (8, 18, 12, 22)),
        (f"%ADD10O,2X6*%{FLASH}", 8 + pi, (9, 17, 11, 23)),
        (f"%ADD10P,2X4X45*%{FLASH}", 2, (9.293, 19.293, 10.707, 20.707)),
        (f"%AMOC*5,1,4,1,0,2X$1,90*%%ADD10OC,2*%{FLASH}", 8, (8, 19, 12, 23)),
        (f"%AMBAR*21,1,4,2,2,0,90*%%ADD10BAR*%{FLASH}", 8, (9, 20, 11, 24)),
        (f"%AMBAR*22,1,4,2,0,0,0*%%ADD10BAR*%{FLASH}", 8, (10, 20, 14, 22)),
        (f"%AMBAR*$2=$1+1*20,1,2,0,0,0,$2,0*%%ADD10BAR,3*%{FLASH}", 8, (9, 20, 11, 24)),
        (f"%AMTRI*4,1,3,0,0,4,0,0,2,0,0,0*%%ADD10TRI*%{FLASH}", 4, (10, 20, 14, 22)),
        (f"%AMHEAT*7,0,0,4,2,0,0*%%ADD10HEAT*%{FLASH}", 3 * pi, (8, 18, 12, 22)),
        # A hole in an aperture shows the copper beneath, where clear polarity erases it.
        (f"%ADD11R,6X6*%D11*{at(10, 20)}D03*%ADD10C,4X2*%{FLASH}", 36, (7, 17, 13, 23)),
        (f"%ADD11R,6X6*%D11*{at(10, 20)}D03*%ADD10C,2*%%LPC*%{FLASH}", 36 - pi, (7, 17, 13, 23)),
        (f"%ADD10R,2X2*%D10*{at(0, 0)}D02*{at(3, 3)}D01*", 16, (-1, -1, 4, 4)),
        (f"{PEN}G75*G02{at(8, 0)}I40000J0D01*", 4.25 * pi, (-0.5, -0.5, 8.5, 4.5)),
        (f"{PEN}G75*G3{at(8, 0)}I40000J0D01*", 4.25 * pi, (-0.5, -4.5, 8.5, 0.5)),
        (f"G75*G36*{at(0, 0)}D02*G03{at(0, 0)}I20000J0D01*G37*", 4 * pi, (0, -2, 4, 2)),
        (f"%ADD10R,2X2*%%SRX3Y2I4J5*%{FLASH}%SR*%{at(0, 20)}D03*", 28, (-1, 19, 19, 26)),
        (f"%ADD10R,2X2*%%LMN*%%SRX2Y1I4J0*%{FLASH}", 8, (9, 19, 15, 21)),
    ],
)
def test_an_object_has_its_area_and_place(body, area, box):
    found_area, found_box = measured(read_gerber(gerber(body)))
    assert found_area == pytest.approx(area, rel=0.02)
    assert found_box == pytest.approx(box, abs=0.01)


def test_inches_apply_to_macros_and_steps():
    body = f"%AMOC*5,1,4,0,0,$1,0*%%ADD10OC,1*%%SRX2Y1I2J0*%D10*{at(1, 0)}D03*"
    area, box = measured(read_gerber(gerber(body, unit="IN")))
    assert area == pytest.approx(25.4**2, rel=0.02)
    assert box == pytest.approx(np.array([0.5, -0.5, 3.5, 0.5]) * 25.4)


@pytest.mark.parametrize(
    ("text", "area", "box"),
    [
        ("M48\nMETRIC\nT1C2.0\n%\nT1\nX1.0Y-2.0\nM30", pi, (0, -3, 2, -1)),
        ("M48\nMETRIC\nT1C2.0\n%\nT1\nX0.0Y0.0G85X4.0Y0.0\nM30", 8 + pi, (-1, -1, 5, 1)),
        (
            "M48\nMETRIC\nT1C1.0\n%\nT1\nG00X0.0Y0.0\nG02X4.0Y4.0A4.0\nM30",
            2.25 * pi,
            (-0.5, -0.5, 4.5, 4.5),
        ),
        (
            "%\nM48\nM72\nT01C0.10000\n%\nT01\nX50000Y0\nM30",
            pi * 1.27**2,
            (11.43, -1.27, 13.97, 1.27),
        ),
    ],
)
def test_a_hole_has_its_area_and_place(text, area, box):
    found_area, found_box = measured(read_excellon(text))
    assert found_area == pytest.approx(area, rel=0.02)
    assert found_box == pytest.approx(box, abs=0.01)


def test_a_mirrored_frame_swaps_left_and_right():
    triangle = Artwork(read_gerber(gerber(f"%AMTRI*4,1,3,0,0,4,0,0,2,0,0,0*%%ADD10TRI*%{FLASH}")))
    front, back = (
        Plotter(triangle, Viewport(tuple(triangle.extent), 10, mirrored)).coverage(0, 0, 40, 20)
        for mirrored in (False, True)
    )
    assert front[-2, 1] == 255 and front[1, -2] == 0
    assert sqrt(np.mean((front[:, ::-1] / 255 - back / 255) ** 2)) < 0.05


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (gerber(f"%ADD10C,1*%{FLASH}").removesuffix("M02*\n"), "truncated"),
        (gerber(FLASH), "undefined aperture"),
        (gerber(f"%ADD10C,1*%%LR45*%{FLASH}"), "LR45 is not supported"),
        (gerber(f"%ABD11*%%ADD10C,1*%{FLASH}%AB*%"), "ABD11 is not supported"),
        (gerber("%IFother.gbr*%"), "not supported"),
        (gerber(f"%IPNEG*%%ADD10C,1*%{FLASH}"), "negative"),
        (gerber(f"%ADD10C,1*%G91*{FLASH}"), "incremental"),
        (gerber(f"%ADD10C,1X0.2X0.2*%{FLASH}"), "square hole"),
        (gerber(f"%ADD10C,1*%%SRX99999Y99999I1J1*%{FLASH}"), "too many"),
        (gerber(f"%ADD10P,1X999999999*%{FLASH}"), "sides"),
        (gerber(f"%ADD10C,99999999*%{FLASH}"), "from its origin"),
        (gerber(f"%AMDOT*1,1,$999999999,0,0*%%ADD10DOT,1*%{FLASH}"), "variable beyond"),
        (gerber(f"{at(1, 1)}D03*"), "cannot be read"),
    ],
)
def test_what_cannot_be_drawn_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_gerber(text)


def test_a_hole_that_is_repeated_without_end_is_refused():
    with pytest.raises(InputError, match="too many holes"):
        read_excellon("M48\nMETRIC\nT1C2.0\n%\nT1\nX1.0Y2.0\nR999999999X1.0\nM30")
