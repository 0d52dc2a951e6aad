"""A CAD template is drawn to suit its scan, and still shows the scan's faults."""

import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from aoi.commands import align
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.etching import Etch, etched
from aoi.pipeline.tasks.defects.cad.fitting import draw_for
from aoi.pipeline.tasks.defects.registration.aligned_scan import align_files
from tests.gerbers import TRACE, Board, scan_of, write

TOP, BOTTOM = Board.random(1), Board.random(2)
RAGGED = 10  # px that a noisy edge may leave; the faults below leave over 50


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    contents = {"b.gtl": TOP.layer(), "b.gbl": BOTTOM.layer(), "b.drl": TOP.drills()}
    undrilled = {name: text for name, text in contents.items() if name != "b.drl"}
    return write(tmp_path_factory.mktemp("cad"), {**contents, "b.zip": undrilled})


def differing(scan, drawing):
    """The area of the largest difference, in px. The first row and column are not eroded."""
    (tile,) = align_files(scan, drawing.pixels).tiles(4096, 0, binarise=True)
    areas = cv2.connectedComponentsWithStats(tile.difference[1:, 1:])[2][1:, cv2.CC_STAT_AREA]
    return max(areas, default=0)


@pytest.mark.parametrize(
    ("per_mm", "grown", "scanner"),
    [
        (9, 0, {"angle": 93, "margin": 250}),
        (14, -0.1, {"copper": 200, "substrate": 70}),
        (23, 0.1, {"angle": 181, "wobble": 2}),
    ],
)
def test_the_scale_and_the_etch_are_found_and_leave_no_difference(cad, per_mm, grown, scanner):
    scan = scan_of(TOP.copper(per_mm, grown, rounding=0.12), **scanner)
    drawing = draw_for(scan, cad)
    notes = drawing.notes()
    assert (notes["layer"], notes["holes"]) == ("b.gtl", len(TOP.traces))
    assert notes["pixels_per_mm"] == pytest.approx(per_mm, rel=0.02)
    assert notes["edge_shift_mm"] == pytest.approx(grown, abs=0.03)
    assert differing(scan, drawing) <= RAGGED


def test_the_back_of_a_board_takes_the_mirrored_bottom_layer(cad):
    seen_from_top = BOTTOM.copper(drilled=False)
    notes = draw_for(scan_of(seen_from_top[:, ::-1]), cad / "b.zip").notes()
    assert (notes["layer"], notes["mirrored"]) == ("b.gbl", True)
    with pytest.raises(InputError, match="another side"):
        draw_for(scan_of(seen_from_top), cad / "b.gbl")


def test_a_folder_always_has_its_holes_and_a_lone_layer_if_the_scan_does(cad):
    drilled, undrilled = (scan_of(TOP.copper(drilled=each)) for each in (True, False))
    assert draw_for(drilled, cad / "b.gtl").drilled
    assert not draw_for(undrilled, cad / "b.gtl").drilled
    assert differing(undrilled, draw_for(undrilled, cad)) > 50


def test_copper_that_leaves_the_outermost_pad_outwards_differs(cad):
    copper = TOP.copper(24)
    top = np.flatnonzero(copper.any(1))[0]
    middle = int(np.median(np.flatnonzero(copper[top])[:20]))
    copper[:top, middle - 8 : middle + 8] = True
    scan = scan_of(copper)
    assert differing(scan, draw_for(scan, cad)) > 50


def test_a_board_that_is_etched_too_far_differs(cad):
    scan = scan_of(TOP.copper(20, grown=-0.38 * TRACE))
    assert differing(scan, draw_for(scan, cad)) > 50


def test_etching_keeps_a_thin_trace_and_a_thin_gap():
    coverage = np.zeros((80, 80), np.uint8)
    coverage[10:14], coverage[30:50], coverage[54:75] = 255, 255, 255
    assert etched(coverage, Etch(-2.5, 2.2))[10:14].any(0).all()
    assert not etched(coverage, Etch(2.5, 2.2))[50:54].all(0).any()
    coverage[50:54, :10] = 255  # the gap is now a slit in one net, and may close
    assert etched(coverage, Etch(2.5, 2.2))[50:54].all()


def test_a_panel_of_repeated_circuits_is_found(tmp_path):
    layer = TOP.layer().replace("G01*", "G01*%SRX3Y3I48J36*%")
    scan = scan_of(np.tile(TOP.copper(9, drilled=False), (3, 3)))
    assert differing(scan, draw_for(scan, write(tmp_path, {"panel.gtl": layer}))) <= RAGGED


def test_two_layers_that_fit_alike_are_refused(tmp_path):
    write(tmp_path, {"a.gtl": TOP.layer(), "b.gtl": Board(TOP.traces[1:]).layer()})
    with pytest.raises(InputError, match=r"several layers alike \(a.gtl, b.gtl\)"):
        draw_for(scan_of(TOP.copper(drilled=False)), tmp_path)


def test_align_says_how_it_drew_the_template(cad, tmp_path):
    write(tmp_path, {"scan.png": scan_of(TOP.copper(16))})
    done = CliRunner().invoke(
        align.command, [f"{tmp_path}/scan.png", f"--template={cad}", "--json"]
    )
    fit = json.loads(done.output)
    assert done.exit_code == 0 and fit["quality"] > 0.98
    assert fit["cad"]["pixels_per_mm"] * fit["scale"] == pytest.approx(16, rel=0.002)
