import cv2
import numpy as np
import pytest

from aoi.pipeline.geometry import boxes
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.registration.aligned_scan import AlignedScan
from aoi.pipeline.tasks.defects.registration.template import Template
from aoi.pipeline.tasks.defects.simulation.scanner import Scanner


def artwork(copper):
    return ~copper * np.uint8(255)


def align(scan, template):
    return AlignedScan(Raster(np.ascontiguousarray(scan)), Template(Raster(template)))


def errors(aligned, scanner, rng):
    points = rng.random((400, 2)) * aligned.warp.size
    truth = scanner.to_scan(points, aligned.warp.size)
    return np.linalg.norm(aligned.warp.to_scan(points) - truth, axis=1)


def differing(aligned, binarise=True):
    return sum(np.count_nonzero(tile.difference) for tile in aligned.tiles(640, 64, binarise))


@pytest.mark.parametrize(
    "scanner",
    [
        Scanner(angle=0.3, wobble=3, shift=(15, -20)),
        Scanner(angle=90.4, scale=1.05, wobble=2),
        Scanner(angle=181, scale=0.95),
        Scanner(angle=-118, scale=1.02),
        Scanner(copper=200, substrate=70),
        Scanner(copper=120, substrate=150, noise=3),
        Scanner(falloff=0.6, noise=12),
        Scanner(angle=5, margin=600),
    ],
)
def test_recovers_the_warp_and_the_artwork(layout, scanner, rng):
    aligned = align(scanner.photograph(layout, rng), artwork(layout))
    missed = errors(aligned, scanner, rng)
    assert np.median(missed) < 0.15 and np.quantile(missed, 0.95) < 0.5
    assert differing(aligned) < 40


@pytest.mark.parametrize("angle", [0.5, 90, 180])
def test_a_panel_of_one_repeated_circuit_is_not_placed_a_circuit_off(angle, rng):
    panel = np.tile(draw_layout((420, 380), rng), (5, 4))
    scanner = Scanner(angle=angle, scale=1.03, wobble=2, margin=300, shift=(190, -210))
    assert errors(align(scanner.photograph(panel, rng), artwork(panel)), scanner, rng).max() < 1


@pytest.mark.parametrize(("scale", "tilt"), [(1, 0.04), (1, 0.12), (1.6, 0.1), (0.7, -0.08)])
def test_a_hand_held_photo_is_followed_in_perspective(layout, scale, tilt, rng):
    golden = artwork(layout)
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(golden.shape[::-1])
    moved = corners + np.float32([(tilt, 0), (-tilt, tilt / 2), (0, 0), (0, 0)]) * golden.shape[1]
    matrix = cv2.getPerspectiveTransform(corners, scale * (moved + 150))
    size = [round(scale * (side + 300)) for side in golden.shape[::-1]]
    photo = cv2.warpPerspective(
        cv2.blur(golden, (2, 2), anchor=(0, 0)), matrix, size, borderValue=255
    )
    warp, points = align(photo, golden).warp, rng.random((400, 2)) * golden.shape[::-1]
    truth = cv2.perspectiveTransform(points[None] - 0.5, matrix)[0]
    assert np.quantile(np.linalg.norm(warp.to_scan(points) - truth, axis=1), 0.95) < 0.7 * scale
    np.testing.assert_allclose(warp.to_template(warp.to_scan(points)), points, atol=1e-3)


def test_a_featureless_half_takes_its_neighbours_fit_and_light(layout, rng):
    copper = layout & (np.arange(1300) < 650)
    scanner, golden = Scanner(angle=1), Scanner(margin=0, falloff=0.5).photograph(copper, rng)
    aligned = align(scanner.photograph(copper, rng), golden)
    assert errors(aligned, scanner, rng).max() < 0.7
    assert differing(aligned) < 40
    assert {tile.quality is None for tile in aligned.tiles(640, 64, True)} == {True, False}


def test_a_large_defect_is_not_taken_for_a_shadow(layout, rng):
    damaged = layout.copy()
    damaged[300:650, 400:800] = True
    aligned = align(Scanner().photograph(damaged, rng), artwork(layout))
    for tile in aligned.tiles(640, 64, True):
        x1, y1, x2, y2 = tile.box
        assert np.mean(tile.scan == artwork(damaged)[y1:y2, x1:x2]) > 0.995


def test_without_binarising_the_light_is_evened(layout, rng):
    golden = Scanner(margin=0, falloff=0.1, noise=2).photograph(layout, rng)
    scan = Scanner(angle=2, falloff=0.5, substrate=160, copper=45, noise=2).photograph(layout, rng)
    for tile in align(scan, golden).tiles(640, 64, False):
        assert len(np.unique(tile.scan)) > 50
        assert np.abs(tile.scan.astype(int) - tile.template).mean() < 5


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda copper, rng: copper[:, ::-1], "mirrored"),
        (lambda copper, rng: copper.T, "mirrored"),
        (lambda copper, rng: copper & False, "blank"),
        (lambda copper, rng: draw_layout((1300, 1000), rng), "another design"),
    ],
)
def test_refuses_with_the_reason(layout, spoil, reason, rng):
    with pytest.raises(InputError, match=reason):
        align(Scanner(angle=1).photograph(spoil(layout, rng), rng), artwork(layout))


@pytest.mark.parametrize(
    ("spoil", "reason"), [(np.fliplr, "mirrored"), (lambda a: a | 255, "blank")]
)
def test_a_small_pair_is_refused_too(layout, spoil, reason):
    golden = artwork(layout)[200:840, 300:940]
    with pytest.raises(InputError, match=reason):
        align(spoil(golden), golden)


def test_reports_what_the_scan_does_not_cover(layout, rng):
    aligned = align(Scanner(margin=0).photograph(layout, rng)[:700], artwork(layout))
    by_row = {int(tile.box[1]): tile.uncovered for tile in aligned.tiles(640, 64, True)}
    # All below row 700, but for the template's outer 8 px, which are bare.
    assert by_row == {0: 0, 360: pytest.approx(292 * 632 / 640**2, abs=0.005)}


@pytest.mark.parametrize("seed", range(5))
def test_a_warp_inverts_and_agrees_with_itself(seed):
    rng = np.random.default_rng(seed)
    cos, sin = np.cos(seed * 0.7), np.sin(seed * 0.7)
    made = Warp(
        (2000, 1500), np.array([[cos, -sin, 900], [sin, cos, 40]]), rng.normal(0, 3, (8, 9, 2))
    )
    warp, points = Warp.from_bytes(made.to_bytes()), rng.random((50, 2)) * made.size
    np.testing.assert_allclose(warp.to_template(made.to_scan(points)), points, atol=1e-3)
    on_grid = np.stack([axis.diagonal() for axis in warp.grid(*points.T)], axis=1)
    np.testing.assert_allclose(on_grid, warp.to_scan(points), atol=1e-2)
    squares = boxes.around(points, np.full((50, 2), 30))
    np.testing.assert_allclose(
        warp.boxes_to_template(warp.boxes_to_scan(squares)), squares, atol=1e-2
    )


def test_a_quarter_turn_moves_a_box_to_its_exact_pixels():
    quarter = Warp.rigid((100, 60), np.array([[0.0, -1, 59], [1, 0, 0]]))
    np.testing.assert_allclose(
        quarter.boxes_to_scan(np.array([[10.0, 20, 40, 25]])), [[35, 10, 40, 40]]
    )
