"""Shards: Arrow files that hold many tiles, each compressed alone so that any one reads fast.

A tile may instead refer to pixels that are stored already: to a window of a raw image, or to
another tile, with a patch over it.
"""

import struct
import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from sys import intern

import numpy as np
import pyarrow as pa

from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.schema.params import TileEncoding
from aoi.pipeline.schema.rows import Rectangle, StoredPixels, StoredTile
from aoi.pipeline.system import cache, files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.jpeg_tiles import decode_jpeg, encode_jpeg
from aoi.pipeline.tiles.pixel_cache import PixelCache
from aoi.pipeline.tiles.windows import Planes, Window

_HEAD = struct.Struct("<HHB")  # height, width, kind
_SOURCE = struct.Struct("<32sII")  # the hash of the file or the tile that is referred to, x and y
_GREY, _BILEVEL, _COLOUR, _JPEG, _IN_RAW_FILE, _PATCHED = range(6)
_CODEC = pa.Codec("zstd", 1)
_BATCH = 64
_MASK_GREY = 128
_CACHE_BYTES = 200_000_000  # of compressed tiles; all of a usual training set


def encode_tile(pixels: np.ndarray, encoding: TileEncoding) -> bytes:
    """Encode a tile: as JPEG, or losslessly with Zstandard, at one bit a pixel if bilevel."""
    if encoding == "jpeg":
        return _HEAD.pack(*pixels.shape[:2], _JPEG) + encode_jpeg(pixels)
    bilevel = encoding == "bilevel"
    body = np.packbits(pixels, axis=1) if bilevel else np.ascontiguousarray(pixels)
    kind = _BILEVEL if bilevel else _COLOUR if pixels.ndim == 3 else _GREY
    return _HEAD.pack(*pixels.shape[:2], kind) + _CODEC.compress(body.data, asbytes=True)


def refer_to_raw(path: Path, window: Rectangle) -> bytes:
    """Encode a tile as a reference to a `window` of a raw image, which is read as grey."""
    source = _SOURCE.pack(files.hash_file(path).encode(), window["x"], window["y"])
    return _HEAD.pack(window["height"], window["width"], _IN_RAW_FILE) + source


def encode_patched(pixels: np.ndarray, base: str, changed: Rectangle) -> bytes:
    """Encode a tile as the stored tile with the hash `base`, plus the pixels within `changed`."""
    x, y = changed["x"], changed["y"]
    patch = encode_tile(pixels[y : y + changed["height"], x : x + changed["width"]], "exact")
    return _HEAD.pack(*pixels.shape[:2], _PATCHED) + _SOURCE.pack(base.encode(), x, y) + patch


def decode_tile(data: bytes) -> np.ndarray:
    """Decode the result of `encode_tile` to uint8 (height, width) or (height, width, 3)."""
    height, width, kind = _HEAD.unpack_from(data)
    if kind == _JPEG:
        return decode_jpeg(data[_HEAD.size :])
    stride = (width, (width + 7) // 8, 3 * width)[kind]
    body = np.frombuffer(_CODEC.decompress(data[_HEAD.size :], height * stride), np.uint8)
    if kind == _BILEVEL:
        return np.unpackbits(body.reshape(height, stride), axis=1, count=width) * np.uint8(255)
    return body.reshape((height, width, 3) if kind == _COLOUR else (height, width))


class ShardWriter:
    """Writes tiles to a temporary file, which `publish` turns into a shard."""

    _SCHEMA = pa.schema({"pixels": pa.binary()}, {"aoi.format_version": "1"})

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scratch = folder / f".{uuid.uuid4().hex}{files.UNFINISHED}"
        self._sink = pa.OSFile(str(self._scratch), "wb")
        self._writer = pa.ipc.new_file(self._sink, self._SCHEMA)
        self._pending: list[bytes] = []
        self.rows = 0

    def add(self, data: bytes) -> str:
        """Store an encoded tile, and return the hash by which tables name its pixels."""
        self._pending.append(data)
        self.rows += 1
        if len(self._pending) == _BATCH:
            self._flush()
        return files.hash_bytes(data)

    def publish(self, key: str, notes: bytes = b"") -> str:
        """Finish the file, with `notes` as its last Arrow batch, and return the file's name."""
        self._flush()
        self._pending = [notes]
        self._flush()
        self._writer.close()
        self._sink.close()
        return cache.publish(self._scratch, self._folder, key)

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._sink.close()
        self._scratch.unlink(missing_ok=True)

    def _flush(self) -> None:
        if self._pending:
            self._writer.write_batch(pa.record_batch([self._pending], self._SCHEMA))
            self._pending = []


def read_notes(path: Path) -> bytes:
    """The notes that a shard was published with."""
    with pa.memory_map(str(path)) as source:
        reader = pa.ipc.open_file(source)
        return reader.get_batch(reader.num_record_batches - 1)[0][0].as_py()


class _ShardReader:
    """Reads encoded tiles and checks their hashes. It caches the last Arrow batch that it read."""

    def __init__(self) -> None:
        # Location and batch are one tuple, so that threads replace both at once.
        self._last: tuple[tuple[Path, str, int], pa.Array] | None = None

    def read(self, folder: Path, shard: str, row: int, expected_hash: str) -> bytes:
        location, last = (folder, shard, row // _BATCH), self._last
        try:
            if last is None or last[0] != location:
                with pa.memory_map(str(folder / shard)) as source:
                    batch = pa.ipc.open_file(source).get_batch(row // _BATCH)
                batch.validate(full=True)
                self._last = last = location, batch[0]
            data = last[1][row % _BATCH].as_py()
        except (OSError, pa.ArrowException, IndexError, ValueError):
            data = None
        if not data or files.hash_bytes(data) != expected_hash:
            raise InputError(f"{folder / shard} is missing or damaged; `dvc repro` makes it again")
        return data


def _read_raw(path: Path, expected_hash: str, *window: int) -> np.ndarray:
    if not path.is_file() or files.hash_file(path) != expected_hash:
        raise InputError(f"{path} has changed or gone since it was tiled; run `dvc repro`")
    return read_raster(path).window(*window)


def _blank_masked(planes: list[np.ndarray], window: Window) -> None:
    """Paint over the `masked` rectangles in `planes[0]`: with the template, or else flat grey."""
    for part in window.parts:
        if (rectangles := part.get("masked")) is None:
            continue
        for x1, y1, x2, y2 in (np.array([*rectangles]) - [window.x, window.y] * 2).clip(0).tolist():
            planes[0][y1:y2, x1:x2] = planes[1][y1:y2, x1:x2] if len(planes) > 1 else _MASK_GREY


class TileStore:
    """Reads stored tiles by the hash of their pixels, and stitches windows from them.

    `raw` is the dataset's raw folder, to which tiles may refer. Threads may share one store.
    """

    def __init__(self, raw: Path) -> None:
        self.raw, self._decoded, self._reader = raw, PixelCache(), _ShardReader()
        self._locations: dict[str, tuple[Path, str, int, object]] = {}  # shard, row and image
        self._cached: dict[str, bytes] = {}
        self._bytes_left = _CACHE_BYTES

    def index(self, folder: Path, rows: Iterable[StoredTile]) -> "TileStore":
        """Register the shard and row of each tile in `rows`, so that `read` finds it. Returns self.

        `rows` are from the table `tiles` or `synthetic`, and their shards lie in `folder`.
        """
        for row in rows:
            self._locations[row["scan"]] = (
                folder,
                intern(row["scan_shard"]),
                row["row"],
                row.get("image"),
            )
            if row["template"] and row["template_shard"]:
                self._locations[row["template"]] = folder, row["template_shard"], row["row"], None
        return self

    def read(self, pixel_hash: str) -> np.ndarray:
        """The pixels of one tile."""
        if pixel_hash not in self._locations:
            raise InputError("the stored tiles are out of date; run `dvc repro`")
        folder, shard, row, image = self._locations[pixel_hash]
        data = self._cached.get(pixel_hash) or self._reader.read(folder, shard, row, pixel_hash)
        if pixel_hash not in self._cached and len(data) < self._bytes_left:
            self._cached[pixel_hash] = data
            self._bytes_left -= len(data)
        height, width, kind = _HEAD.unpack_from(data)
        if kind not in (_IN_RAW_FILE, _PATCHED):
            return decode_tile(data)
        source, x, y = _SOURCE.unpack_from(data, _HEAD.size)
        if kind == _IN_RAW_FILE:
            path = self.raw / str(image)
            read = partial(_read_raw, path, source.decode(), x, y, width, height)
            return self._decoded.get(pixel_hash, read)
        pixels = self.read(source.decode()).copy()
        patch = decode_tile(data[_HEAD.size + _SOURCE.size :])
        pixels[y : y + patch.shape[0], x : x + patch.shape[1]] = patch
        return pixels

    def read_window(self, window: Window) -> list[np.ndarray]:
        """The image within `window`, followed by its template if it has one."""
        scans = [part["scan"] for part in window.parts]
        templates = [part["template"] for part in window.parts if part["template"]]
        planes = [self._stitch(window, hashes) for hashes in (scans, templates) if hashes]
        _blank_masked(planes, window)
        return planes

    def _stitch(self, window: Window, hashes: list[str]) -> np.ndarray:
        pixels = None
        for part, pixel_hash in zip(window.parts, hashes):
            dx, dy = part["x"] - window.x, part["y"] - window.y
            source = self.read(pixel_hash)[max(-dy, 0) :, max(-dx, 0) :]
            if pixels is None:
                pixels = np.empty((window.height, window.width, *source.shape[2:]), np.uint8)
            target = pixels[max(dy, 0) :, max(dx, 0) :]
            height, width = map(min, source.shape[:2], target.shape[:2])
            target[:height, :width] = source[:height, :width]
        assert pixels is not None
        return pixels


class PairWriter:
    """Writes two shards with matching rows: one of tiles, and one of their templates.

    Templates are never stored as JPEG, since each is stored only once.
    """

    def __init__(self, scans: ShardWriter, templates: ShardWriter, encoding: TileEncoding) -> None:
        self._writers = scans, templates
        self._encodings: list[TileEncoding] = [
            encoding,
            "exact" if encoding == "jpeg" else encoding,
        ]

    def add(self, planes: Planes) -> StoredPixels:
        """Store a tile, and return the columns by which a table finds it."""
        return self.add_encoded(*map(encode_tile, planes, self._encodings))

    def add_encoded(self, *planes: bytes) -> StoredPixels:
        """As `add`, for a tile that is encoded already."""
        row = self._writers[0].rows
        scan, *template = map(ShardWriter.add, self._writers, planes)
        return StoredPixels(scan=scan, template=template[0] if template else None, row=row)
