import time

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from aoi.pipeline.duplicates import copies, neighbours
from aoi.pipeline.duplicates.neighbours import nearest_neighbours
from aoi.pipeline.duplicates.same_capture import is_same_capture
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes import TASK as CODES
from aoi.pipeline.tasks.codes.simulation import BottleLine
from tests.helpers import put
from tests.lookalikes import ALIKE_LINES, EDITS, alike_frames, likeness_of, sets_of


@pytest.fixture(scope="module")
def bottles():
    return [frame.pixels for frame in BottleLine(days=1, frames_per_day=24).frames()]


def copies_in(tmp_path, contents, memory="memory", workers=1):
    for name, content in contents.items():
        put(tmp_path / "raw", name, content)
    images, likeness = likeness_of(tmp_path / "raw", CODES, tmp_path / memory, workers)
    return sets_of(images, likeness.copies)


def numbered(frames, suffix="bmp"):
    return {f"{n}.{suffix}": frame for n, frame in enumerate(frames)}


@pytest.mark.parametrize("suffix", ["bmp", "jpg"])
def test_every_kind_of_copy_is_found_and_nothing_else(tmp_path, bottles, suffix):
    contents, planted = numbered(bottles, suffix), set()
    for n, (name, edit) in enumerate(EDITS.items()):
        contents[f"{name}.{suffix}"] = edit(bottles[n], 1 + n % 5)
        planted.add(frozenset([f"{n}.{suffix}", f"{name}.{suffix}"]))
    assert copies_in(tmp_path, contents) == planted


def test_several_copies_of_one_frame_form_one_set(tmp_path, bottles, monkeypatch):
    verdicts = []

    def noting(*images):
        verdicts.append(is_same_capture(*images))
        return verdicts[-1]

    monkeypatch.setattr(copies, "is_same_capture", noting)
    shifts = {f"by-{px}.png": EDITS["roll"](bottles[0], px) for px in range(1, 6)}
    assert copies_in(tmp_path, numbered(bottles[:8]) | shifts) == {frozenset([*shifts, "0.bmp"])}
    assert sum(verdicts) == len(shifts)  # no pair is verified that is linked already


@pytest.mark.parametrize("line", ALIKE_LINES)
def test_a_line_whose_products_look_alike_has_no_copies(tmp_path, line):
    assert not copies_in(tmp_path, numbered(alike_frames(20, **ALIKE_LINES[line])))


def test_a_copy_is_found_among_frames_that_look_alike(tmp_path):
    frames = list(alike_frames(20))
    contents = numbered(frames) | {"copy.bmp": EDITS["shift"](frames[3], 2)}
    assert copies_in(tmp_path, contents) == {frozenset(["3.bmp", "copy.bmp"])}


@pytest.mark.parametrize("place", [(500, 600), (40, 60), (950, 1250)])
def test_a_defect_anywhere_tells_two_noise_free_boards_apart(layout, place):
    board = layout * np.uint8(255)
    other = cv2.circle(board.copy(), place[::-1], 4, 255 - int(board[place]), -1)
    assert is_same_capture(board, np.roll(board, 3, 1), [])
    assert not is_same_capture(board, np.roll(other, 3, 1), [])


def test_blank_tiny_and_damaged_images_are_no_copies(tmp_path, bottles, rng):
    contents = numbered(bottles[:3]) | {
        f"{side}-{tone}.png": np.full((side, 3 * side), tone, np.uint8)
        for side in (40, 200)
        for tone in (0, 9, 255)
    }
    contents["cut.png"] = cv2.imencode(".png", bottles[0])[1].tobytes()[:5000]
    assert not copies_in(tmp_path, contents)


def test_only_new_images_are_read_and_the_memory_changes_no_result(tmp_path, bottles, monkeypatch):
    copies_in(tmp_path, numbered(bottles[:6]) | {"a.png": EDITS["crop"](bottles[0], 2)})
    read, read_raster = [], copies.read_raster
    monkeypatch.setattr(copies, "read_raster", lambda path: read.append(path) or read_raster(path))
    found = copies_in(tmp_path, {"new.bmp": np.flipud(bottles[9]) // 2})
    assert read.count(str(tmp_path / "raw/new.bmp")) >= 1 and len(read) <= 6
    read.clear()
    assert copies_in(tmp_path, {}) == found and not read
    assert copies_in(tmp_path, {}, "other", workers=2) == found == {frozenset(["0.bmp", "a.png"])}


def test_a_new_day_is_searched_among_all_before_it_and_those_are_not_searched_again(
    tmp_path, bottles, monkeypatch
):
    def on(day, contents):
        return {f"2026-03-0{day}/{name}": content for name, content in contents.items()}

    monkeypatch.setattr(copies, "_GENERATION", 16)
    monkeypatch.setattr(copies, "_BATCH", 4)
    first = on(1, numbered(bottles[:15]) | {"a.png": EDITS["crop"](bottles[0], 2)})
    copies_in(tmp_path, first | on(2, numbered(bottles[15:20])))
    late = {"b.png": EDITS["flip"](bottles[3], 1), "c.png": EDITS["roll"](bottles[16], 3)}
    late |= {"d.png": bottles[21], "e.png": EDITS["shift"](bottles[21], 2)}
    planted = {
        frozenset(["2026-03-01/0.bmp", "2026-03-01/a.png"]),
        frozenset(["2026-03-01/3.bmp", "2026-03-03/b.png"]),
        frozenset(["2026-03-02/1.bmp", "2026-03-03/c.png"]),
        frozenset(["2026-03-03/d.png", "2026-03-03/e.png"]),
    }
    with monkeypatch.context() as patch:
        firsts = []
        patch.setattr(
            copies, "nearest_neighbours", lambda *a: firsts.append(a[2]) or nearest_neighbours(*a)
        )
        assert copies_in(tmp_path, on(3, late)) == planted
    assert min(firsts) >= 20
    assert copies_in(tmp_path, {}, "a colleague's") == planted


def test_exact_neighbours_are_those_of_a_plain_search(rng):
    points = rng.normal(5, 1, (2500, 20)).astype(np.float16)
    indices, distances = nearest_neighbours(points, 8, first=2000)
    plain = cdist(points[2000:].astype(float), points.astype(float))
    assert np.array_equal(indices, plain.argsort(1)[:, 1:9])
    np.testing.assert_allclose(distances, np.sort(plain)[:, 1:9], atol=1e-3)


def test_a_damaged_memory_is_named(tmp_path, bottles):
    put(tmp_path / "memory", "code.sqlite", "not a database" * 20)
    with pytest.raises(InputError, match=r"memory cannot be used .* safe to delete"):
        copies_in(tmp_path, numbered(bottles[:3]))


def test_the_index_finds_planted_neighbours_once_each_and_repeatably(rng, monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_EXACT", 0)
    points = rng.normal(size=(2000, 64)).astype(np.float32)
    points = np.vstack([points, points[:100] + rng.normal(0, 0.1, (100, 64))])
    points = points.astype(np.float16).astype(np.float32)  # as signatures and the index hold them
    indices, distances = nearest_neighbours(points, 8)
    assert indices[2000:, 0].tolist() == list(range(100))
    assert all(len({own, *row}) == 9 for own, row in enumerate(indices.tolist()))
    exact = np.linalg.norm(points[indices] - points[:, None], axis=2)
    np.testing.assert_allclose(distances, exact, atol=1e-3)
    assert np.array_equal(nearest_neighbours(points, 8)[0], indices)


@pytest.mark.parametrize("count", [2, 40, 9000])
def test_equal_points_are_neighbours_of_each_other_and_not_of_themselves(count):
    indices, distances = nearest_neighbours(np.full((count, 8), 3, np.float16), 16)
    assert indices.shape == (count, min(count - 1, 16)) and distances.max() < 1e-3
    assert not (indices == np.arange(count)[:, None]).any()


def test_equal_points_take_no_longer_than_others(rng, monkeypatch):
    def seconds(points):
        start = time.thread_time()
        nearest_neighbours(points, 16)
        return time.thread_time() - start

    monkeypatch.setattr(neighbours, "_MOST_COMPARED", 1024)
    unequal = seconds(rng.normal(size=(12_000, 32)))
    assert seconds(np.ones((12_000, 32), np.float16)) < 3 * unequal
