import random
import tracemalloc
import zipfile

import pytest

from aoi.pipeline.catalog import archives
from aoi.pipeline.catalog.archives import Unpacker, is_export
from aoi.pipeline.system.errors import Finding, InputError, raise_errors
from tests.helpers import put, zipped
from tests.project.conftest import plant  # noqa: F401


def unpack(tmp_path, data):
    unpacked = Unpacker(tmp_path / "scratch").unpack(put(tmp_path, "a.zip", data))
    return {name: file.read_bytes() for name, file in unpacked.items()}


def test_names_from_any_system_and_no_stray_files(tmp_path):
    data = zipped({"a\\b.txt": "1", "./cXX.txt": "2", "板.txt": "3", "__MACOSX/._a": "", "d/": ""})
    assert unpack(tmp_path, data.replace(b"XX", "é".encode())) == {
        "a/b.txt": b"1",
        "cé.txt": b"2",
        "板.txt": b"3",
    }


def link():
    entry = zipfile.ZipInfo("a.png")
    entry.external_attr = 0o120777 << 16
    return zipped({entry: "b.png"})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped({"../a.txt": ""}), "leads out"),
        (zipped({"/a.txt": ""}), "leads out"),
        (zipped({"C:\\a.txt": ""}), "leads out"),
        (link(), "is a link"),
        (zipped({"cX.png": ""}).replace(b"cX", b"c\xe9"), r"c\\xe9.png, whose name is not UTF-8"),
        (zipped({"a.txt": "1", "./a.txt": "2"}), "two different files"),
        (zipped({"a.txt": ""}, zipfile.ZIP_BZIP2), "another method"),
        (zipped({"a.txt": "1"})[:-9], "truncated or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        unpack(tmp_path, data)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]


@pytest.mark.parametrize("limit", ["MAX_BYTES", "FREE_BYTES", "MAX_FILES"])
def test_the_limits_hold_before_anything_is_unpacked(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(InputError, match="limit"):
        unpack(tmp_path, zipped({"a.bmp": bytes(10**6), "b.bmp": bytes(10**6)}))
    assert not any((tmp_path / "scratch").iterdir())


def test_a_zip_that_understates_its_size_is_not_unpacked_beyond_it(tmp_path):
    size = 20 * 10**6
    data = zipped({"a.bmp": bytes(size)}).replace(size.to_bytes(4, "little"), b"\x09\0\0\0")
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        unpack(tmp_path, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 10 and (tmp_path / "scratch/1").stat().st_size <= 9


def test_a_damaged_zip_gives_true_contents_or_a_clear_error(tmp_path):
    contents = {"images/a.png": b"\x89PNG" * 30, "labels/a.txt": b"0 .5 .5 .1 .1\n"}
    rng, whole, refused = random.Random(0), zipped(contents), 0
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 8, 46, 47, 127, 255])
        try:
            assert set(unpack(tmp_path, bytes(data)).values()) <= set(contents.values())
            is_export(tmp_path / "a.zip")
        except InputError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["top.gtl", "drill.txt", "preview.png"], False),
        (["templates/top.gtl", "1.png", "2.png", "3.png"], True),
        (["annotations.xml"], True),
        (["model.onnx"], False),
    ],
)
def test_a_design_stays_in_its_zip(tmp_path, names, expected):
    assert is_export(put(tmp_path, "a.zip", zipped(dict.fromkeys(names, "")))) == expected


def test_a_zip_of_many_bad_files_gets_a_short_message(plant, tmp_path):  # noqa: F811
    members = {f"{number}.png": "" for number in range(1000)} | {"z.png": "no image at all"}
    archive = put(tmp_path, "a.zip", zipped(members))
    message = plant.aoi("add", "line", archive, "--task=components", status=2).stderr
    assert "1,001 problems" in message and "and 980 more  is empty" in message
    assert "z.png" in message and message.count("\n") < 30


def test_a_message_has_a_limit_even_if_no_two_causes_are_alike():
    findings = [Finding("error", "label", f"{n}.txt", f"has the class {n}") for n in range(9000)]
    with pytest.raises(InputError, match=r"has the class \d+\n  and 8,500 more$"):
        raise_errors(findings, "raw")


def test_a_large_zip_without_one_true_image_is_not_unpacked(tmp_path):
    members = {f"{number}.png": "x" * (number % 2) for number in range(2000)}
    with pytest.raises(InputError, match="2,000 files named as images"):
        unpack(tmp_path, zipped(members))
    assert not any((tmp_path / "scratch").iterdir())
    assert len(unpack(tmp_path, zipped(members | {"z.png": b"\x89PNG"}))) == 2001
