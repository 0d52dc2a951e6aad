import csv
import re

import pandas as pd
import pytest

from aoi.pipeline.catalog.csv_io import csv_text, read_csv, read_number
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError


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


ODD = [*"\r\n\t\0\x0b\x0c\x1a\x1c\x85\u2028\ufeff\xa0 ,;|\"'#=-\\a板", "\r\n", "# ", ".png"]


def test_any_character_survives_a_file_in_any_column(tmp_path, rng):
    def cell():
        return "".join(ODD[n] for n in rng.integers(len(ODD), size=rng.integers(1, 6)))

    rows = [[cell() + "x", cell(), "y" + cell() + "z"] for _ in range(3000)]
    files.write_text(path := tmp_path / "a.csv", csv_text(["image", "lot", "note"], rows))
    read = [row for _, row in read_csv(files.read_text(path), ["image"], [], {}).rows]
    assert [[c.strip() for c in row] for row in read] == [[c.strip() for c in row] for row in rows]
    assert pd.read_csv(path).shape == (3000, 3)


def test_a_name_that_is_not_utf8_is_written_with_an_escape():
    assert csv_text(["image"], [["caf\udce9.png"]]).encode() == b"image\ncaf\\udce9.png\n"


def test_a_row_is_not_written_as_a_comment():
    names = ["# a.png", "##.png", "#a", "'# a.png", "#12.png"]
    text = csv_text(["image", "label"], [[name, ""] for name in names])
    assert [row[0] for _, row in read_csv(text, ["image"], [], {}).rows] == names
    assert "\n#12.png,\n" in text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_every_line_end_gives_the_same_table(tmp_path, end):
    text = '# mine\nimage,note\na.png,"two\nlines"\n\nb.png,x\n'.replace("\n", end)
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    table = read_csv(files.read_text(path), ["image"], [], {})
    assert table.rows == [(4, ["a.png", "two\nlines"]), (6, ["b.png", "x"])]


def test_rows_that_another_program_appended_may_have_other_line_ends():
    table = read_csv("image\r\na.png\nb.png\rc.png\r\n", ["image"], [], {})
    assert [row for _, row in table.rows] == [["a.png"], ["b.png"], ["c.png"]]
