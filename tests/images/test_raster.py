import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageOps

from aoi.pipeline.images import raster
from aoi.pipeline.images.header import read_header
from aoi.pipeline.images.raster import Raster, read_colour, read_raster
from aoi.pipeline.system.errors import InputError
from tests.helpers import put

BITS = np.random.default_rng(0).random((6, 8)).repeat(16, 0).repeat(16, 1) > 0.5
GREY = np.where(BITS, 200, 60).astype(np.uint8)


def vips(pixels, **options):
    return lambda path: pyvips.Image.new_from_array(pixels).write_to_file(str(path), **options)


def twelve_bits_with_a_glint(path):
    pixels = GREY.astype(np.uint16) * 16
    pixels[tuple(np.argwhere(BITS)[:100].T)] = 65535
    tifffile.imwrite(path, pixels)


def retagged(path, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag, value in values.items():
            tiff.pages.first.tags[tag].overwrite(value)


def packed(bits, pixels=GREY, **options):
    """As a camera's SDK writes it: `bits` to a pixel, with no gaps."""

    def write(path):
        words = (pixels.astype(">u2") << (bits - 8)).astype(">u2")[..., None].view("u1")
        rows = np.packbits(np.unpackbits(words, 2)[..., -bits:].reshape(len(pixels), -1), 1)
        tifffile.imwrite(path, rows, metadata=None, **options)
        retagged(path, ImageWidth=pixels.shape[1], BitsPerSample=bits)

    return write


WRITERS = {
    **{f"packed-{bits}.tif": packed(bits) for bits in (10, 12, 14)},
    "packed-negative.tif": packed(12, ~GREY, photometric="miniswhite"),
    "plain.tif": lambda path: tifffile.imwrite(path, GREY),
    "lzw.tif": vips(GREY, compression="lzw"),
    "tiled-big.tif": vips(GREY, tile=True, bigtiff=True, tile_width=32, tile_height=32),
    "tiled-with-private-tag.tif": lambda path: tifffile.imwrite(
        path, GREY, tile=(32, 32), extratags=[(65000, "s", 0, "scanner 7", True)]
    ),
    "tiled-jpeg-pyramid.tif": vips(
        GREY, tile=True, tile_width=32, tile_height=32, pyramid=True, compression="jpeg", Q=95
    ),
    "white-is-zero.tif": lambda path: tifffile.imwrite(path, ~GREY, photometric="miniswhite"),
    "big-endian.tif": lambda path: tifffile.imwrite(path, GREY.astype(">u2") * 257, byteorder=">"),
    "fax.tif": lambda path: Image.fromarray(BITS).save(path, compression="group4"),
    "12-bit.tif": twelve_bits_with_a_glint,
    "1-bit.png": lambda path: Image.fromarray(BITS).save(path),
    "0-and-1.png": lambda path: Image.fromarray(BITS.astype(np.uint8)).save(path),
    "palette.png": lambda path: Image.fromarray(GREY).convert("P").save(path),
    "alpha.png": lambda path: Image.fromarray(GREY).convert("RGBA").save(path),
    "colour-16.png": lambda path: cv2.imwrite(str(path), cv2.merge([GREY.astype("u2") * 16] * 3)),
    "colour.bmp": lambda path: Image.fromarray(GREY).convert("RGB").save(path),
    "1-bit.bmp": lambda path: Image.fromarray(BITS).save(path),
    "odd [1].JPG": lambda path: Image.fromarray(GREY).convert("RGB").save(path, quality=95),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_pattern_and_contrast(tmp_path, monkeypatch, name, large):
    if large:
        monkeypatch.setattr(raster, "_IN_MEMORY_PIXELS", 0)
    WRITERS[name](tmp_path / name)
    pixels = read_raster(tmp_path / name).window(0, 0, 128, 96)
    assert read_header(tmp_path / name)[:2] == (128, 96)
    assert int(pixels[BITS].min()) - pixels[~BITS].max() > 120


COLOUR = np.dstack([GREY, ~GREY, GREY // 2])


def with_fourth(value):
    return np.dstack([COLOUR, np.broadcast_to(np.uint8(value), GREY.shape)])


def jpeg_of(pixels, *options):
    return cv2.imencode(".jpg", pixels[..., ::-1], options)[1].tobytes()


COLOUR_WRITERS = {
    "rgbx.tif": lambda path: Image.fromarray(COLOUR).convert("RGBX").save(path),
    "infrared.tif": lambda path: tifffile.imwrite(
        path, with_fourth(BITS * 255), photometric="rgb", extrasamples=["unspecified"]
    ),
    "infrared-as-alpha.tif": lambda path: tifffile.imwrite(path, with_fourth(GREY)),
    "zero-alpha.png": lambda path: Image.fromarray(with_fourth(0)).save(path),
    "zero-alpha.tif": lambda path: Image.fromarray(with_fourth(0)).save(path),
    "zero-alpha.bmp": lambda path: Image.fromarray(with_fourth(0)).save(path),
    "ycbcr.tif": lambda path: Image.fromarray(COLOUR).convert("YCbCr").save(path),
    "ycbcr-lzw.tif": lambda path: (
        Image.fromarray(COLOUR).convert("YCbCr").save(path, compression="tiff_lzw")
    ),
    "planar-tiles.tif": lambda path: tifffile.imwrite(
        path, np.moveaxis(COLOUR, 2, 0), photometric="rgb", planarconfig="separate", tile=(32, 32)
    ),
}


@pytest.mark.parametrize("name", COLOUR_WRITERS)
def test_colours_survive_however_they_are_stored(tmp_path, name):
    COLOUR_WRITERS[name](tmp_path / name)
    np.testing.assert_allclose(read_colour(tmp_path / name)[..., ::-1], COLOUR, atol=3)
    np.testing.assert_allclose(grey_of(tmp_path / name), COLOUR @ [0.299, 0.587, 0.114], atol=3)


@pytest.mark.parametrize("name", ["packed-12.tif", "ycbcr-lzw.tif", "planar-tiles.tif", "rgbx.tif"])
def test_damaged_tags_give_pixels_of_the_stated_size_or_a_clear_error(tmp_path, rng, name):
    (WRITERS | COLOUR_WRITERS)[name](tmp_path / name)
    whole, refused = np.fromfile(tmp_path / name, np.uint8), 0
    for _ in range(100):
        data = whole.copy()
        data[rng.integers(-200, 200, 2)] = rng.choice([0, 1, 3, 127, 255], 2)
        path = put(tmp_path, name, data.tobytes())
        try:
            if np.prod(size := read_header(path)[:2]) < 10**7:
                assert read_colour(path).shape[1::-1] == size
        except InputError:
            refused += 1
    assert 0 < refused < 100


def test_real_transparency_is_white():
    pixels = read_colour(with_fourth(BITS * 255))[..., ::-1]
    np.testing.assert_array_equal(pixels, np.where(BITS[..., None], COLOUR, 255))


def test_a_packed_tiff_is_turned_once(tmp_path):
    packed(12, extratags=[(274, "H", 1, 6, True)])(tmp_path / "a.tif")
    assert read_header(tmp_path / "a.tif")[:3] == (96, 128, 6)
    np.testing.assert_array_equal(grey_of(tmp_path / "a.tif") > 127, np.rot90(BITS, -1))


def test_a_tiff_of_one_large_compressed_strip(tmp_path):
    pixels = np.tile(GREY, (80, 56))
    options = {"compression": "zlib", "compressionargs": {"level": 0}}
    tifffile.imwrite(tmp_path / "a.tif", pixels, rowsperstrip=len(pixels), **options)
    np.testing.assert_array_equal(read_raster(tmp_path / "a.tif").window(128, 7584, 128, 96), GREY)


@pytest.mark.parametrize(
    ("tags", "reason"), [({"Compression": 50000}, "Zstandard"), ({"BitsPerSample": 11}, "11 bits")]
)
def test_a_kind_of_tiff_that_is_not_read_is_not_called_damaged(tmp_path, tags, reason):
    tifffile.imwrite(tmp_path / "a.tif", GREY)
    retagged(tmp_path / "a.tif", **tags)
    with pytest.raises(InputError, match=reason):
        read_header(tmp_path / "a.tif")


@pytest.mark.parametrize("progressive", [0, 1])
@pytest.mark.parametrize("marker", [b"\xdb", b"\xc4", b"\xda", b"\xd3", b"\xd9"])
@pytest.mark.parametrize("count", [2, 300])
def test_a_padded_jpeg_has_the_pixels_of_a_plain_one(tmp_path, marker, count, progressive):
    if progressive and marker in b"\xc4\xda":
        marker = b"\xc2"
    options = cv2.IMWRITE_JPEG_RST_INTERVAL, 4, cv2.IMWRITE_JPEG_PROGRESSIVE, progressive
    plain = jpeg_of(COLOUR, *options)
    padded = plain.replace(b"\xff" + marker, b"\0" * count + b"\xff" + marker)
    assert len(padded) > len(plain)
    for read in (read_colour, grey_of):
        expected = read(put(tmp_path, "plain.jpg", plain))
        np.testing.assert_array_equal(read(put(tmp_path, "padded.jpg", padded)), expected)
        with pytest.raises(InputError, match="truncated or damaged"):
            read(put(tmp_path, "cut.jpg", padded[: len(padded) - count - 200]))


def test_padding_does_not_excuse_a_jpeg_that_lost_its_middle(tmp_path, rng):
    data = jpeg_of(rng.integers(0, 256, COLOUR.shape, np.uint8))
    data = data.replace(b"\xff\xdb", b"\0\0\xff\xdb")
    with pytest.raises(InputError, match="truncated or damaged"):
        read_raster(put(tmp_path, "a.jpg", data[:3000] + data[6000:]))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_agrees_with_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    got = read_raster(tmp_path / "a.jpg")
    assert got.size == read_header(tmp_path / "a.jpg")[:2] == expected.shape[::-1]
    np.testing.assert_allclose(got.window(0, 0, *got.size), expected, atol=2)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "plain.tif",
        "lzw.tif",
        "packed-12.tif",
        "tiled-with-private-tag.tif",
        "alpha.png",
        "colour.bmp",
        "odd [1].JPG",
    ],
)
def test_a_truncated_file_is_refused(tmp_path, monkeypatch, name, large):
    if large:
        monkeypatch.setattr(raster, "_IN_MEMORY_PIXELS", 0)
    WRITERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="truncated or damaged"):
        read_raster(put(tmp_path, name, whole[: len(whole) * 3 // 4]))


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    data = bytearray(cv2.imencode(".png", GREY)[1])
    data[16:24] = struct.pack(">II", 70_000, 70_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="70000 x 70000 px; the limit"):
        read_header(put(tmp_path, "huge.png", bytes(data)))


def test_a_second_page_is_not_dropped_in_silence(tmp_path):
    tifffile.imwrite(tmp_path / "two.tif", np.stack([GREY, GREY]))
    with pytest.raises(InputError, match="several pages"):
        read_header(tmp_path / "two.tif")


def test_windows_repeat_the_edge(rng):
    pixels = rng.integers(0, 256, (20, 30), np.uint8)
    padded = np.pad(pixels, 100, "edge")
    for x, y, width, height in rng.integers([-50, -50, 1, 1], 60, (300, 4)).tolist():
        expected = padded[y + 100 :, x + 100 :][:height, :width]
        np.testing.assert_array_equal(Raster(pixels).window(x, y, width, height), expected)


@pytest.mark.parametrize(("top", "read_as"), [(1, 232), (12, 12), (200, 200)])
def test_a_dark_frame_stays_dark_and_only_a_mask_of_ones_is_stretched(tmp_path, top, read_as):
    path = put(tmp_path, "a.png", np.eye(64, dtype=np.uint8) * top)
    assert raster.read_raster(path).window(0, 0, 64, 64).max() == read_as


def grey_of(source):
    image = read_raster(source)
    return image.window(0, 0, *image.size)


LAYOUTS = {
    "contiguous": lambda a: a,
    "column-major": np.asfortranarray,
    "backwards": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda a: a.repeat(2, 1)[:, ::2],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
@pytest.mark.parametrize(
    ("dtype", "top"), [("u1", 255), ("u1", 1), ("u2", 4095), ("u2", 65535), (bool, 1)]
)
def test_an_array_reads_as_its_png(tmp_path, monkeypatch, rng, dtype, top, channels, large):
    if large:
        monkeypatch.setattr(raster, "_IN_MEMORY_PIXELS", 0)
    pixels = rng.integers(0, top + 1, (37, 53, *channels)).astype(dtype)
    stored = np.atleast_3d(pixels * np.uint8(255) if dtype is bool else pixels)
    path = tmp_path / "a.png"
    cv2.imwrite(str(path), stored[..., [2, 1, 0, 3][: channels[0]]] if channels > (1,) else stored)
    for layout in LAYOUTS.values():
        array = layout(pixels)
        array.flags.writeable = False
        for read in (grey_of, read_colour):
            np.testing.assert_array_equal(read(array), read(path), strict=True)


@pytest.mark.parametrize("read", [grey_of, read_colour])
def test_a_result_shares_no_memory_with_the_array(read):
    array = GREY.copy()
    before = read(array)
    array[:] = 7
    np.testing.assert_array_equal(before, read(GREY))
    assert (read(array) == 7).all()


@pytest.mark.parametrize("read", [read_raster, read_colour])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (GREY / 255, "float64; scale it"),
        (GREY.astype(int), "int64; convert it"),
        (GREY.astype("u4"), "uint32; convert it"),
        (np.stack([GREY] * 3), "channels come first"),
        (np.dstack([GREY] * 2), r"shape \(96, 128, 2\); pass one image"),
        (np.dstack([GREY] * 3)[None], "pass one image"),
        (GREY[0], "pass one image"),
        (GREY[:0], "empty array"),
        (np.broadcast_to(np.uint8(0), (70_000, 70_000)), "70000 x 70000 px; the limit"),
        (None, "NoneType; pass a path or a NumPy array"),
        (Image.fromarray(GREY), "Image; pass a path or a NumPy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_image_is_refused_with_advice(read, source, cause):
    with pytest.raises(InputError, match=cause):
        read(source)


@pytest.mark.parametrize("read", [grey_of, read_colour])
@pytest.mark.parametrize(("name", "options"), [("a.png", {}), ("a.tif", {"tile": True})])
def test_a_replaced_file_gives_its_new_pixels(tmp_path, read, name, options):
    path = tmp_path / name
    for pixels in (GREY, ~GREY, GREY.T):
        vips(pixels, **options)(path)
        np.testing.assert_array_equal(read(path), read(pixels))


def test_pixels_that_the_caller_left_in_the_cache_of_libvips_are_not_served(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, GREY, tile=(32, 32))
    pyvips.Image.tiffload(str(path), access="sequential", fail_on="error").avg()
    tifffile.imwrite(path, GREY.T, tile=(32, 32))
    np.testing.assert_array_equal(grey_of(path), GREY.T)


@pytest.mark.skipif(sys.platform != "linux", reason="lists open files through /proc")
@pytest.mark.parametrize("read", [read_header, grey_of, read_colour])
@pytest.mark.parametrize("name", ["tiled-big.tif", "lzw.tif", "alpha.png", "odd [1].JPG"])
def test_a_read_leaves_no_open_file_and_nothing_cached(tmp_path, read, name):
    WRITERS[name](tmp_path / name)
    limit = pyvips.cache_get_max()
    read(tmp_path / name)
    open_files = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
    assert str((tmp_path / name).resolve()) not in open_files
    assert pyvips.cache_get_size() == 0
    assert pyvips.cache_get_max() == limit > 0


def test_private_tiff_tags_do_not_reach_stderr(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, GREY, extratags=[(65000, "s", 0, "scanner 7", True)])
    script = (
        "import logging, sys; from aoi.pipeline.images import raster; logging.basicConfig();"
        "raster.read_raster(sys.argv[1]); raster.read_colour(sys.argv[1])"
    )
    environment = {name: value for name, value in os.environ.items() if name != "VIPS_WARNING"}
    done = subprocess.run(
        [sys.executable, "-c", script, path], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
