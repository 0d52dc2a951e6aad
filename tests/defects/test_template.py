import re
import weakref
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.registration import aligned_scan, template
from aoi.pipeline.tasks.defects.registration.aligned_scan import align_files
from aoi.pipeline.tasks.defects.registration.template import read_template
from aoi.pipeline.tasks.defects.simulation.scanner import Scanner


def pair(seed):
    rng = np.random.default_rng(seed)
    copper = draw_layout((640, 520), rng)
    return Scanner(angle=seed, wobble=1).photograph(copper, rng), ~copper * np.uint8(255)


def outcome(scan, golden):
    aligned = align_files(scan, golden)
    return aligned.warp.to_bytes(), [tile.scan.tobytes() for tile in aligned.tiles(160, 16, True)]


def blas_threads():
    """Of NumPy's and OpenCV's copies. test_spline.py checks SciPy's, which is loaded later."""
    pools = [
        pool for pool in threadpool_info() if not re.search("scipy.libs|faiss", pool["filepath"])
    ]
    return {pool["num_threads"] for pool in pools if pool["internal_api"] == "openblas"}


def test_arrays_align_as_their_files_do(tmp_path):
    scan, golden = pair(1)
    paths = tmp_path / "scan.png", tmp_path / "golden.png"
    for path, pixels in zip(paths, (scan, golden)):
        cv2.imwrite(str(path), pixels)
    assert outcome(np.dstack([scan] * 3), golden > 0) == outcome(*paths)


def test_an_error_says_that_the_template_is_at_fault(tmp_path):
    scan, golden = pair(1)
    with pytest.raises(InputError, match=r"^its template is an array of float64"):
        align_files(scan, golden / 255)
    with pytest.raises(InputError, match=r"^its template gone\.png cannot be read"):
        align_files(scan, tmp_path / "gone.png")


def test_an_array_is_recognised_by_its_pixels_and_its_shape():
    golden = pair(1)[1]
    first = read_template(golden)
    assert read_template(np.asfortranarray(golden)) is first
    assert read_template(golden.reshape(640, 520)).size == (520, 640)
    golden[301, 203] ^= 255
    changed = read_template(golden)
    assert changed.raster.window(203, 301, 1, 1) == golden[301, 203]
    assert first.raster.window(203, 301, 1, 1) != golden[301, 203]


def test_a_replaced_template_file_is_read_again(tmp_path):
    path = tmp_path / "golden.png"
    for pixels in (pair(1)[1], pair(2)[1]):
        cv2.imwrite(str(path), pixels)
        assert read_template(path) is read_template(str(path))
        np.testing.assert_array_equal(read_template(path).overview, pixels)


@pytest.mark.parametrize(("side", "kept"), [(100, 8), (4400, 3), (20_000, 1)])
def test_the_cache_is_bounded_in_templates_and_in_pixels(monkeypatch, side, kept):
    read_template.cache_clear()
    monkeypatch.setattr(template, "Template", lambda _: Namespace(size=(side, side)))
    read = [weakref.ref(read_template(np.full((100, 100), grey, np.uint8))) for grey in range(10)]
    assert [each() is not None for each in read] == [False] * (10 - kept) + [True] * kept
    read_template.cache_clear()


def test_threads_with_different_templates_get_the_results_of_one_thread(monkeypatch):
    monkeypatch.setattr(read_template.cache, "getsizeof", lambda _: template._CACHED_PIXELS // 2)
    jobs = [pair(seed) for seed in range(3)]
    expected = [outcome(*job) for job in jobs]
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda job: outcome(*job), jobs * 4)) == expected * 4


def test_blas_is_restored_when_its_last_user_leaves():
    with threadpool_limits(2):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_blas_is_limited_only_while_a_scan_is_worked_on(monkeypatch):
    scan, golden = pair(1)
    register, seen = aligned_scan.register, []
    monkeypatch.setattr(
        aligned_scan, "register", lambda *a: seen.append(blas_threads()) or register(*a)
    )
    with threadpool_limits(2):
        tiles = align_files(scan, golden).tiles(640, 64, True)
        next(tiles)
        with pytest.raises(InputError, match="blank"):
            align_files(scan | 255, golden)
        assert (seen, blas_threads()) == ([{1}, {1}], {2})
