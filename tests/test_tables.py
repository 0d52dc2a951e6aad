import pandas as pd
import pytest

from aoi.pipeline.schema import tables
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from tests.helpers import box_table

BOXES = box_table([("007.png", "open", 1, 2, 3, n + 4) for n in range(300)])


def test_equal_rows_give_equal_bytes_and_read_back(tmp_path):
    tables.write(tmp_path / "a", BOXES, tables.BOXES)
    tables.write(tmp_path / "b", pd.concat([BOXES[:7], BOXES[7:]]), tables.BOXES)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    pd.testing.assert_frame_equal(tables.read(tmp_path / "a", tables.BOXES), BOXES)


def test_a_damaged_or_newer_table_is_refused(tmp_path):
    path = tmp_path / "boxes.parquet"
    tables.write(path, BOXES, tables.BOXES)
    data = bytearray(path.read_bytes())
    data[400] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        tables.read(path, tables.BOXES)
    tables.write(path, BOXES, tables.BOXES.with_metadata({"aoi.format_version": "2"}))
    with pytest.raises(InputError, match="newer aoi"):
        tables.read(path, tables.BOXES)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(OSError), files.atomic(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise OSError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_is_in_agrees_with_pandas_for_every_kind_of_collection():
    names = pd.Series(["a", None, "b", "板"], [3, 1, 2, 0], "str")
    for others in ([], {"板"}, frozenset("ab"), names[2:], pd.Index(["b"]), names[:0]):
        pd.testing.assert_series_equal(tables.is_in(names, others), names.isin(others))


@pytest.mark.parametrize("rest", [(), (None, {"b": 1, "a": [2.5, "é"]}), ("null",)])
def test_hashing_many_at_once_gives_the_keys_that_stored_tables_have(rest):
    firsts = ["ab12", 'a "b"', "板"]
    assert files.hash_each(firsts, *rest) == [files.hash_values(first, *rest) for first in firsts]
