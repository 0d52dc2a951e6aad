import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from aoi.pipeline.geometry import boxes
from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.inference.detections import Detections, merge_tiles
from aoi.pipeline.samples.sample import Sample, boxes_within
from aoi.pipeline.samples.selection import labelled_windows
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.shards import (
    ShardWriter,
    TileStore,
    encode_patched,
    encode_tile,
    refer_to_raw,
)
from tests.helpers import put


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_everything_with_no_slivers(seed):
    size = tuple(np.random.default_rng(seed).integers(100, 2600, 2))
    grid, seen = tile_grid(size, 640, 64), np.zeros(size[::-1], bool)
    for x1, y1, x2, y2 in grid:
        seen[y1:y2, x1:x2] = True
    assert seen.all() and (grid[:, 2:] <= size).all()
    assert (boxes.sizes(grid) == np.minimum(size, 640)).all()
    assert all((np.diff(np.unique(grid[:, axis])) <= 640 - 64).all() for axis in (0, 1))


def stored(folder, picture, bilevel=False):
    rows = []
    with ShardWriter(folder) as writer:
        for row, (x1, y1, x2, y2) in enumerate(tile_grid(picture.shape[::-1], 128, 32).tolist()):
            name = writer.add(encode_tile(picture[y1:y2, x1:x2], "bilevel" if bilevel else "exact"))
            place = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "row": row}
            rows.append(place | {"scan": name, "template": name})
        shard = writer.publish("key")
    return [row | {"scan_shard": shard, "template_shard": shard} for row in rows]


@pytest.mark.parametrize("bilevel", [False, True])
def test_every_box_that_fits_is_whole_in_some_view_with_the_right_pixels(tmp_path, rng, bilevel):
    picture = rng.integers(0, 256, (900, 1001), np.uint8)
    picture = (picture > 127) * np.uint8(255) if bilevel else picture
    tiles = stored(tmp_path, picture, bilevel)
    corners = boxes.around(rng.uniform(70, 830, (60, 2)), rng.uniform(5, 126, (60, 2)))
    labels = [dict(zip(boxes.XYXY, box), label=str(n)) for n, box in enumerate(corners)]
    store, whole, area = TileStore(tmp_path).index(tmp_path, tiles), set(), 0
    for (view, on_grid), shown in labelled_windows(tiles, labels, Warp.rigid((1001, 900))):
        x, y = view.x, view.y
        np.testing.assert_array_equal(store.read_window(view)[0], picture[y : y + 128, x : x + 128])
        window = np.array([x, y, x + 128, y + 128])
        assert len(shown) == np.count_nonzero(boxes.iou(corners, window))
        fits = boxes.contains(np.array([0, 0, 128, 128]), corners_of(shown))
        whole |= {box["label"] for box, inside in zip(shown, fits) if inside}
        area += not on_grid
    assert len(whole) == 60 and area > 10


def test_a_damaged_shard_is_never_read_as_pixels(tmp_path, rng):
    (tile,) = stored(tmp_path, rng.integers(0, 256, (128, 128), np.uint8))
    path = tmp_path / tile["scan_shard"]
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        TileStore(tmp_path).index(tmp_path, [tile]).read(tile["scan"])


def test_a_tile_may_refer_to_a_raw_file_and_a_patched_one_to_that_tile(tmp_path, rng):
    picture, edited = rng.integers(0, 256, (60, 90), np.uint8), np.zeros((30, 40), np.uint8)
    edited[:], edited[4:9, 7:10] = picture[20:50, 10:50], 0
    path = put(tmp_path, "raw/a.png", picture)
    with ShardWriter(tmp_path) as writer:
        real = writer.add(refer_to_raw(path, {"x": 10, "y": 20, "width": 40, "height": 30}))
        made = writer.add(encode_patched(edited, real, {"x": 7, "y": 4, "width": 3, "height": 5}))
        shared = {"scan_shard": writer.publish("key"), "template": None}
    rows = [{"scan": real, "row": 0, "image": "a.png"} | shared, {"scan": made, "row": 1} | shared]
    store = TileStore(path.parent).index(tmp_path, rows)
    for _ in range(3):  # decoded, kept, and read back
        np.testing.assert_array_equal(store.read(made), edited)
        np.testing.assert_array_equal(store.read(real), picture[20:50, 10:50])
    put(tmp_path, "raw/a.png", ~picture)
    with pytest.raises(InputError, match=r"a\.png has changed"):
        TileStore(path.parent).index(tmp_path, rows).read(real)


def test_threads_that_share_a_store_each_get_their_own_tile(tmp_path, rng):
    picture = rng.integers(0, 256, (16, 300), np.uint8)
    path = put(tmp_path, "a.png", picture)
    with ShardWriter(tmp_path) as writer:
        windows = [{"x": x, "y": 0, "width": 16, "height": 16} for x in range(200)]
        hashes = [writer.add(refer_to_raw(path, window)) for window in windows]
        shared = {"scan_shard": writer.publish("key"), "template": None, "image": "a.png"}
    rows = [{"scan": scan, "row": row} | shared for row, scan in enumerate(hashes)]
    store, order = TileStore(tmp_path).index(tmp_path, rows), rng.integers(0, 200, 3000)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            tiles = list(pool.map(store.read, [hashes[x] for x in order]))
    finally:
        sys.setswitchinterval(interval)
    assert all((tile == picture[:, x : x + 16]).all() for x, tile in zip(order, tiles))


@pytest.mark.parametrize("seed", range(10))
def test_one_detection_per_defect_across_seams(seed):
    rng, grid = np.random.default_rng(seed), tile_grid((2368, 2368), 640, 64)
    spots = np.stack(np.meshgrid(*[np.arange(150, 2300, 230)] * 2), -1).reshape(-1, 2)
    truth = boxes.around(
        spots + rng.uniform(-15, 15, spots.shape), rng.uniform(20, 190, spots.shape)
    )
    found = []
    for tile in grid:
        pieces = boxes.shifted(boxes.intersection(truth, tile), *-tile[:2])
        pieces = pieces[boxes.sizes(pieces).min(1) > 5]
        noisy = np.clip(pieces + rng.uniform(-1, 1, pieces.shape), 0, 640)
        found.append(Detections(noisy, rng.uniform(0.6, 1, len(pieces)), np.ones((len(pieces), 1))))
    merged = merge_tiles(grid, found)
    assert sum(len(tile.scores) for tile in found) > len(merged.boxes) == len(truth)
    assert boxes.iou(truth[:, None], merged.boxes[None]).max(1).min() > 0.8


def test_a_box_in_several_tiles_counts_once_and_two_alike_count_twice(tmp_path, rng):
    tiles = stored(tmp_path, np.zeros((900, 1001), np.uint8))
    corners = boxes.around(rng.uniform(70, 830, (500, 2)), rng.uniform(5, 60, (500, 2)))
    corners = np.vstack([corners, corners[:1]]).round(3) + 0.0005  # where rounding is a toss-up
    labels = [dict(zip(boxes.XYXY, box), label="a", box_id=str(n)) for n, box in enumerate(corners)]
    samples = [
        Sample("a", "train", "labelled", window, shown)
        for (window, _), shown in labelled_windows(tiles, labels, Warp.rigid((1001, 900)))
    ]
    found = sorted(boxes_within(samples), key=lambda box: int(box["box_id"]))
    np.testing.assert_allclose(corners_of(found), corners, atol=0.002)
