"""An image that is too large for its use is refused from its header, on every way in."""

import io
import struct
import zlib
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import aoi
from aoi.commands import align
from aoi.pipeline.images import raster
from aoi.pipeline.images.header import read_header
from aoi.pipeline.inference.appearance import measure_appearance
from aoi.pipeline.station.camera.file_complete import decodes
from aoi.pipeline.station.frames import Snapshot
from aoi.pipeline.station.pictures import Viewer
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.templates import check_scan_size
from tests.gerbers import Board, write
from tests.helpers import put
from tests.project.conftest import plant  # noqa: F401
from tests.station.stations import Darkness

STORED = Path(__file__).parents[1] / "stored/1"
FORMATS = ["tif", "png", "jpg", "bmp"]


def claiming(side, suffix="tif", size=400_000):
    """A file of about `size` bytes whose header says that it has `side` x `side` px."""
    if suffix == "tif":  # every tile is the same few bytes
        tile, count = zlib.compress(bytes(2048**2)), (-(-side // 2048)) ** 2
        options = {
            "shape": (side, side),
            "dtype": "u1",
            "tile": (2048, 2048),
            "compression": "zlib",
        }
        tifffile.imwrite(file := io.BytesIO(), iter([tile, *[b"x"] * (count - 1)]), **options)
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            for tag in map(tiff.pages.first.tags.get, ("TileOffsets", "TileByteCounts")):
                tag.overwrite([tag.value[0]] * count)
        return file.getvalue().ljust(size, b"\0")
    data = bytearray(cv2.imencode(f".{suffix}", np.zeros((8, 8), np.uint8))[1])
    if suffix == "png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif suffix == "jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into("<ii", data, 18, side, side)
    return bytes(data).ljust(size, b"\0")


@pytest.fixture(autouse=True)
def nothing_large_is_decoded(monkeypatch):
    def guarded(decode, source, *rest):
        if raster.open_source(source)[0].width > 5000:
            pytest.fail("it was decoded")
        return decode(source, *rest)

    for name in ("decode", "decode_with_opencv"):
        monkeypatch.setattr(raster, name, partial(guarded, getattr(raster, name)))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_tiny_file_cannot_hold_a_size_just_under_the_limit(tmp_path, suffix):
    with pytest.raises(InputError, match="claims 19999 x 19999 px in only"):
        read_header(put(tmp_path, f"a.{suffix}", claiming(19_999, suffix, size=0)))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("task", "template"),
    [("codes", None), ("components", None), ("defects", STORED / "template.png")],
)
def test_a_model_refuses_it_and_the_station_does_not_measure_it(tmp_path, task, template, suffix):
    image = raster.DecodedOnce(str(put(tmp_path, f"a.{suffix}", claiming(30_000, suffix))))
    result = aoi.load_model(STORED / "models" / task).inspect(image, template)
    assert result.verdict == "error"
    assert "is 30000 x 30000 px; the limit" in result.reason and "400,000,000" in result.reason
    with pytest.raises(InputError, match="the limit"):
        measure_appearance(image, None)


def test_a_scan_may_be_as_large_as_its_template_explains(tmp_path):
    scan = put(tmp_path, "scan.tif", claiming(60_000))
    check_scan_size(scan, [STORED / "template.png", put(tmp_path, "a.tif", claiming(6000))])
    write(tmp_path, {"a.gtl": Board.random(0).layer()})
    check_scan_size(put(tmp_path, "fine.tif", claiming(30_000)), [tmp_path / "a.gtl"])
    for template in (put(tmp_path, "b.tif", claiming(5999)), tmp_path / "a.gtl"):
        done = CliRunner().invoke(align.command, [str(scan), "--template", str(template)])
        assert "the limit for a scan of its template" in str(done.exception)


def test_it_is_not_decoded_to_choose_among_templates(tmp_path):
    templates = [STORED / "template.png", STORED / "scan.png"]
    model = aoi.load_model(STORED / "models/defects")
    assert "the limit" in model.inspect(put(tmp_path, "a.tif", claiming(60_000)), templates).reason


def test_the_watcher_and_the_operators_page_do_not_decode_it(tmp_path):
    path = put(tmp_path, "a.tif", claiming(60_000))
    with pytest.raises(InputError, match="the limit"):
        Viewer(path, None, Darkness()).picture(None)
    assert decodes(Snapshot(str(tmp_path / "whole"), io.BytesIO(path.read_bytes())))
    tifffile.imwrite(path, shape=(30_000, 30_000), dtype="u1")  # sparse
    with path.open("rb") as file:
        assert not decodes(Snapshot(str(tmp_path / "half"), io.BytesIO(file.read(10**6))))
    path.unlink()


@pytest.mark.parametrize("task", ["codes", "components", "anomalies", "defects"])
def test_add_refuses_it(plant, tmp_path, task):  # noqa: F811
    put(tmp_path, "new/good/a.tif", claiming(60_000))
    if task == "defects":
        put(tmp_path, "new/golden.png", (STORED / "template.png").read_bytes())
    done = plant.aoi("add", "line", tmp_path / "new", f"--task={task}", status=2)
    assert "a.tif  is 60000 x 60000 px; the limit" in done.stderr and "400,000,000" in done.stderr
