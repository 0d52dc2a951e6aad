"""However a Gerber file spells its commands, each one is obeyed or the file is refused."""

import random
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.drawing import Plotter, Viewport
from aoi.pipeline.tasks.defects.cad.excellon import read_excellon
from aoi.pipeline.tasks.defects.cad.reading import read_gerber
from aoi.pipeline.tasks.defects.cad.shapes import Artwork
from tests.gerbers import at, gerber
from tests.helpers import needs

SIDE, PER_MM = 25.4, 20  # of the window, whose lower left corner is the origin
PADS = "%ADD10R,4X4*%%ADD11C,2*%"
PAD, DOT = f"D10*{at(5, 5)}D03*", f"D11*{at(5, 5)}D03*"
TRACE = f"D11*{at(5, 5)}D02*{at(9, 5)}D01*"

# The usual spelling, and another of the same image.
SPELLINGS = {
    "name-and-polarity": (f"{PAD}%LPC*%{DOT}", f"{PAD}%LNCUT*LPC*%{DOT}"),
    "polarity-and-repeat": (f"%SRX3Y1I5.0J0*%{PAD}", f"%LPD*SRX3Y1I5.0J0*%{PAD}"),
    "short-repeat": (f"%SRX3Y1I5.5J0*%{PAD}", f"%SRX3I5.5*%{PAD}"),
    "select-and-flash": (PAD, f"G54D10{at(5, 5)}D03*"),
    "two-apertures": (PAD + DOT, f"%ADD12C,9*ADD13R,4X4*%D13*{at(5, 5)}D03*"),
    "macro-and-aperture": (PAD, f"%AMSQ*0 a square*21,1,4,4,0,0,0*ADD12SQ*%D12*{at(5, 5)}D03*"),
    "repeated-flash": (f"{PAD}{at(15, 5)}D03*", f"{PAD}X150000*"),
    "mode-and-arc": (
        f"D11*{at(5, 5)}D02*G75*G02*{at(15, 5)}I50000J0D01*",
        f"D11*{at(5, 5)}D2*G75G2{at(15, 5)}I50000D1*",
    ),
    "back-to-lines": (f"G75*G02*G01*{TRACE}", f"G75*G2*G1*{TRACE}"),
    "region-in-one-word": (
        f"G36*{at(1, 1)}D02*{at(9, 1)}D01*{at(9, 9)}D01*{at(1, 1)}D01*G37*",
        f"G36{at(1, 1)}D02*{at(9, 1)}D01*Y90000*{at(1, 1)}*G37*",
    ),
    "broken-lines": (PAD, "D10*X50000\r\nY50000D03*"),
    "idle-commands": (PAD, f"%IR0*IPPOS*OFA0.0B0.0*MIA0B0*SFA1.0B1.0*%%TD.x*%G04 5% more*{PAD}"),
}


def picture(shapes):
    frame = Viewport((0, 0, SIDE, SIDE), PER_MM)
    return Plotter(Artwork(shapes), frame).coverage(0, 0, *frame.size) > 127


@pytest.mark.parametrize(("usual", "other"), SPELLINGS.values(), ids=SPELLINGS)
def test_another_spelling_gives_the_same_image(usual, other):
    expected, found = (picture(read_gerber(gerber(PADS + body))) for body in (usual, other))
    assert expected.any() and np.sum(expected != found) < 0.005 * expected.sum()


@pytest.mark.parametrize(
    "header",
    [
        f"%FSLAX44Y44*MOIN*{PADS[1:].replace('%%', '')}",
        f"%FSLAX44Y44*%{PADS}G70*",
        f"%FSLAX23Y23*%G71*%FSLAX44Y44*%%MOIN*%{PADS}",
    ],
)
def test_the_unit_and_format_may_come_anywhere_in_the_header(header):
    box = Artwork(read_gerber(f"{header}{PAD}M02*")).extent
    assert box == pytest.approx(np.array([3, 3, 7, 7]) * 25.4)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%FSLAX44Y44*IPNEG*%", "negative"),
        ("G04 #@! TF.FilePolarity,Negative*", "negative"),
        ("%TF.Part,Single*TF.FilePolarity,Negative*%", "negative"),
        ("%LPD*MIA1*%", "mirrored"),
        ("%LNA*SFA2B2*%", "scaled"),
        ("%LPD*LR45*%", "line 3: the command LR45"),
        ("%LPCX*%", "LPCX is not supported"),
        ("%KODX0Y0I5J5*%", "KODX0Y0I5J5 is not supported"),
        ("%SRX0Y1I1J1*%", "no copies"),
        ("G41*", "G41 is not supported"),
        ("M09*", "M09 is not supported"),
        ("D10Q*", "D10Q is not supported"),
        ("M02*", "follows the end"),
        (f"G36*{at(1, 1)}D02*{at(9, 1)}D01*{at(9, 9)}D01*G36*G37*", "lacks its end"),
        (f"D10*{at(1, 1)}D03%LPD*%", r"does not end with \*"),
        (f"D10*G04 no star\n{at(1, 1)}D03*", r"does not end with \*"),
        (f"%AMTWO*1,1,2,0,0*1,1,2,0,4*%%ADD12TWO*%D12*{at(1, 1)}D01*", "Non-circular aperture"),
    ],
)
def test_a_command_that_is_not_obeyed_is_refused(body, cause):
    with pytest.raises(InputError, match=cause):
        read_gerber(gerber(PADS + body + PAD))


def random_layer(seed):
    """Pads, traces, arcs and regions of both polarities, with a command to a block."""
    rng = random.Random(seed)
    body = [PADS, "%ADD12O,1X3*%%ADD13P,3X5X10*%%ADD14C,0.6*%G75*%SRX2Y1I12J0*%"]
    for number in range(12):
        x, y = rng.randint(3, 8), rng.randint(3, 20)
        start = f"{at(x, y)}D02*"
        body.append(f"%LNPART{number}*%%LP{'C' if number % 4 == 3 else 'D'}*%G01*")
        body += rng.sample(
            [
                f"G54*D{rng.randint(10, 13)}*{at(x, y)}D03*",
                f"D14*{start}{at(x + 2, y - 1)}D01*{at(x, y + 2)}D01*",
                f"D14*{start}G0{rng.choice('23')}*{at(x + 2, y)}I10000J0D01*",
                f"D14*{start}G74*G02*{at(x + 2, y + 2)}I20000J0D01*G75*",
                f"G36*{start}{at(x + 3, y)}D01*{at(x, y + 3)}D01*{at(x, y)}D01*G37*",
            ],
            1,
        )
    return gerber("".join(body))


def packed(text):
    """The same commands, in as few blocks and words as old programs use."""
    return re.sub(r"(G54|G0[123]|D1\d)\*(?=[XD])", r"\1", re.sub(r"%\s*%", "", text))


@pytest.mark.parametrize("seed", range(5))
def test_packing_the_commands_changes_nothing(seed):
    text = random_layer(seed)
    assert "*LP" in packed(text)
    np.testing.assert_array_equal(*(picture(read_gerber(each)) for each in (text, packed(text))))


ROUTES = (
    "M48\nMETRIC,TZ\nT1C1.0\nT2C2.0\n%\nG90\nG05\nT1\nX2.0Y2.0\nR3X2.0\nY6.0\n"
    "T2\nX5.0Y12.0G85X15.0Y14.0\nX20.0Y20.0\nM30\n"
)
FOR_GERBV = {
    **{f"random-{seed}.gbr": packed(random_layer(seed)) for seed in range(3)},
    **{
        f"{name}.gbr": gerber(PADS + SPELLINGS[name][1])
        for name in ("name-and-polarity", "polarity-and-repeat", "select-and-flash")
    },
    "routes.drl": ROUTES,
    "no-header.drl": "%\nT1C.04F0S0\nX002000Y003000\nX008000\nM30\n",
}


@pytest.mark.parametrize("name", FOR_GERBV)
def test_gerbv_draws_the_same(tmp_path, name):
    (tmp_path / name).write_text(FOR_GERBV[name])
    window = "--origin=0x0", "--window_inch=1x1", f"--dpi={SIDE * PER_MM:.0f}", "--border=0"
    gerbv = needs(shutil.which("gerbv"), "gerbv"), "--export=png", "--foreground=#FFFFFFFF"
    subprocess.run([*gerbv, *window, "-o", "out.png", name], cwd=tmp_path, check=True)
    theirs = cv2.imread(str(tmp_path / "out.png"), cv2.IMREAD_GRAYSCALE) > 127
    ours = picture((read_excellon if name.endswith(".drl") else read_gerber)(FOR_GERBV[name]))
    beyond_edges = cv2.erode((ours != theirs).astype(np.uint8), np.ones((3, 3)))
    assert theirs.any() and not beyond_edges.any()
