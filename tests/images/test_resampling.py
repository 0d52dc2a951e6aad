import cv2
import numpy as np
import pytest

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images import resampling
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.tasks.defects.registration.aligned_scan import align_files
from aoi.pipeline.tasks.defects.simulation.scanner import Scanner


@pytest.mark.parametrize("scale", [0.6, 1.3, 1.6, 2, 2.5, 3, 4])
def test_a_resampled_spot_maps_back_to_its_place(scale, monkeypatch):
    monkeypatch.setattr(resampling, "_BAND_PIXELS", 9000)  # so that seams cross the spot
    y, x = np.indices((300, 401))
    spot = (250 * np.exp(-((x - 290.3) ** 2 + (y - 180.7) ** 2) / 300)).round().astype(np.uint8)
    small = resampling.resampled(Raster(spot), scale)
    moments = cv2.moments(small.window(0, 0, *small.size))
    centre = np.array([[moments["m10"], moments["m01"]]]) / moments["m00"]
    assert small.size == (round(401 / scale), round(300 / scale))
    back = Warp.rigid(small.size).onto_larger(scale).to_scan(centre)
    assert back[0] == pytest.approx([290.3, 180.7], abs=0.1)


def test_shrinking_by_a_whole_number_is_the_mean_of_each_block(rng):
    pixels = rng.integers(0, 256, (120, 160), np.uint8)
    small = resampling.resampled(Raster(pixels), 4).window(0, 0, 40, 30)
    assert np.abs(small - pixels.reshape(30, 4, 40, 4).mean((1, 3))).max() <= 1


@pytest.mark.parametrize(
    "scanner",
    [
        Scanner(scale=0.5, angle=3),
        Scanner(scale=1.25, angle=90, margin=300),
        Scanner(scale=2, copper=205, substrate=60),
    ],
)
def test_a_scan_at_another_scale_is_registered(layout, rng, scanner):
    copper = layout[:600, :700]
    warp = align_files(scanner.photograph(copper, rng), ~copper * np.uint8(255)).warp
    points = rng.random((200, 2)) * warp.size
    errors = np.linalg.norm(warp.to_scan(points) - scanner.to_scan(points, warp.size), axis=1)
    assert np.quantile(errors, 0.95) < 0.5 * max(scanner.scale, 1)
