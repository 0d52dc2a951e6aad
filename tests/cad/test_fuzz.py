"""A damaged Gerber or drill file is drawn or refused, quickly and in little memory."""

import random
import re
import time
import tracemalloc
from contextlib import suppress

import pytest

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.design import read_design
from tests.gerbers import at, gerber

LAYER = gerber(
    "%AMOC*$2=$1+1*5,1,8,0,0,1.1X$2,22.5*4,1,3,0,0,4,0,0,2,0,0,0*7,0,0,4,2,0.5,0*"
    "6,0,0,5,0.5,0.5,2,0.1,6,0*%\n%ADD10C,1*%\n%ADD11OC,2*%\n%ADD12P,2X5X45X0.5*%\n%SRX2Y2I14J15*%\n"
    f"D10*{at(0, 0)}D02*G75*G02{at(8, 0)}I40000J0D01*\nD11*{at(3, 9)}D03*\n%SR*%\n%LPC*%\n"
    f"D12*{at(5, 5)}D03*G36*{at(1, 1)}D02*G01{at(2, 1)}D01*G03{at(1, 1)}I-5000J0D01*G37*"
)
DRILLS = "M48\nMETRIC\nT1C1.0\n%\nT1\nX1.0Y2.0\nR3X1.0\nX0.0Y0.0G85X4.0Y0.0\nG02X4.0Y4.0A4.0\nM30\n"
ODD = ["", "0", "-1", "999999999", "9" * 400, "1e308", "nan", ".", "$1", "(" * 300, "9**9**9", "X"]
TRIALS = 60


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["board.gtl", "board.drl"])
def test_a_damaged_file_is_drawn_or_refused(tmp_path, name):
    rng, drawn = random.Random(name), 0
    for trial in range(TRIALS):
        texts = {"board.gtl": LAYER, "board.drl": DRILLS}
        tokens = re.findall(r"[\d.]+|[^\d.]", texts[name])
        numbers = [n for n, token in enumerate(tokens) if token[0].isdigit()]
        for _ in range(rng.randint(1, 2)):
            place = rng.choice(numbers) if rng.random() < 0.8 else rng.randrange(len(tokens))
            tokens[place] = rng.choice(ODD)
        (folder := tmp_path / str(trial)).mkdir()
        for file, text in (texts | {name: "".join(tokens)}).items():
            (folder / file).write_text(text)
        start = time.process_time()
        tracemalloc.start()
        try:
            with suppress(InputError):
                layer = read_design(folder)[0]
                layer.plot(layer.frame(1).with_pixels(10_000))
                drawn += 1
            assert tracemalloc.get_traced_memory()[1] < 100e6, "".join(tokens)
        finally:
            tracemalloc.stop()
        assert time.process_time() - start < 10, "".join(tokens)
    assert 0 < drawn < TRIALS
