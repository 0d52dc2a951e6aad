import csv
import re

import pytest

from aoi.pipeline.catalog.csv_io import csv_text, read_csv, read_number
from aoi.pipeline.errors import InputError


@pytest.mark.parametrize("cell", ["1200.25", "1200,25", "1,200.25", "1.200,25", "1\xa0200,25"])
def test_a_number_as_spreadsheets_spell_it(cell):
    assert read_number(cell) == 1200.25


@pytest.mark.parametrize(("cell", "separator"), [("1,200", ","), ("1.200", ";")])
def test_an_ambiguous_number_is_refused(cell, separator):
    with pytest.raises(InputError, match="thousands"):
        read_number(cell, separator)


def test_any_text_survives_the_guard_against_formulas(rng):
    letters = ["=", "+", "-", "@", "'", '"', ",", ";", "a", "板"]
    cells = ["".join(rng.choice(letters, rng.integers(1, 5))) for _ in range(500)]
    text = csv_text(["image", "n"], [[cell, 1] for cell in cells])
    as_a_spreadsheet_sees_them = [row[0] for row in csv.reader(text.splitlines()[1:])]
    assert any(cell.startswith("=") for cell in cells)
    assert not any(cell.startswith(tuple("=+-@")) for cell in as_a_spreadsheet_sees_them)
    assert [row[0] for _, row in read_csv(text, ["image"], ["image"], {}).rows] == cells


@pytest.mark.parametrize("text", ["x;=1+1", "=a;'@b;+c", "a\t-1;b"])
def test_no_separator_turns_text_into_a_formula(text):
    written = csv_text(["image"], [[text]])
    assert not any(cell.startswith(tuple("=+-@")) for cell in re.split('[,;\t\n"]', written))
    assert read_csv(written, ["image"], [], {}).rows[0][1] == [text]
