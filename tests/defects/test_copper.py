"""Faults that no model knows, on a drawn board. The model here finds nothing at all."""

import cv2
import numpy as np
import pytest

from aoi.api.model import Model
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.tasks.defects.copper.nets import net_flaws
from aoi.pipeline.tasks.defects.inspector import ScanInspector

WIDTH, HEIGHT = 1100, 700  # two tiles by two
TRACES = range(60, 400, 24)  # the upper edge of each; they are 10 px wide, and end in pads


def drawn_board():
    board = np.full((HEIGHT, WIDTH), 255, np.uint8)
    rng = np.random.default_rng(0)
    for y in TRACES:
        left, right = rng.integers(30, 90), rng.integers(WIDTH - 90, WIDTH - 30)
        board[y : y + 10, left:right] = 0
        for x in (left, right):
            board[y - 3 : y + 13, x - 8 : x + 8] = 0
    board[450:660, 40:500] = 0  # a plane with holes
    for centre in ((100, 500), (220, 600), (400, 530)):
        cv2.circle(board, centre, 14, 255, cv2.FILLED)
    cv2.circle(board, (700, 540), 50, 0, 12)  # a ring
    cv2.line(board, (820, 460), (1000, 650), 0, 10)
    return board


BOARD = drawn_board()


def photographed(board, shift=(0.5, 0.5), blur=0.0, noise=3, margin=20):
    """Off the grid of pixels, unevenly lit and noisy."""
    board = cv2.copyMakeBorder(board, *[margin] * 4, cv2.BORDER_CONSTANT, value=255)
    move = np.float32([[1, 0, shift[0]], [0, 1, shift[1]]])
    grey = cv2.warpAffine(board, move, board.shape[::-1], borderValue=255).astype(np.float32)
    grey = cv2.GaussianBlur(grey, (0, 0), blur) if blur else grey
    grey = (40 + grey * 0.7) * np.linspace(0.8, 1, grey.shape[1])
    grey += np.random.default_rng(1).normal(0, noise, grey.shape)
    return grey.clip(0, 255).astype(np.uint8)


class Blind:
    def detect(self, planes):
        return Detections.none(6)


@pytest.fixture
def model(rules):
    def make(tone="dark", runner=None, **tile):
        manifest = rules(bright_copper=tone == "bright").manifest
        manifest.tile = manifest.tile.model_copy(update=tile)
        if tone is None:
            del manifest.settings["bright_copper"]
        return Model(ScanInspector(manifest, runner or Blind()))

    return make


def painted(*boxes, grey):
    board = BOARD.copy()
    for x1, y1, x2, y2 in boxes:
        board[y1:y2, x1:x2] = grey
    return board


def stroke(start, end, grey):
    return cv2.line(BOARD.copy(), start, end, grey)


def etched(operation, px):
    board = BOARD.copy()
    board[:420, 200:420] = operation(BOARD, np.ones((2 * px + 1,) * 2, np.uint8))[:420, 200:420]
    return board


FAULTS = {
    "a hairline across a trace": (painted((300, 60, 301, 70), grey=255), "open", (300, 65)),
    "a diagonal hairline": (stroke((294, 59), (305, 70), 255), "open", (300, 65)),
    "a hairline across a ring": (stroke((700, 480), (700, 500), 255), "open", (700, 490)),
    "a hairline between traces": (painted((300, 70, 301, 84), grey=0), "short", (300, 77)),
    "a diagonal bridge": (stroke((293, 69), (308, 84), 0), "short", (300, 77)),
    "a film of copper": (painted((300, 70, 308, 84), grey=165), "short", (304, 77)),
    "a trace worn thin": (painted((300, 60, 312, 70), grey=95), "open", (306, 65)),
    "a cut on a tile's border": (painted((460, 60, 461, 70), grey=255), "open", (460, 65)),
    "a bridge on a tile's border": (painted((639, 70, 641, 84), grey=0), "short", (640, 77)),
    "a trace gone": (painted((0, 81, WIDTH, 97), grey=255), "missing copper", (550, 89)),
    "a plane gone": (painted((40, 450, 500, 660), grey=255), "missing copper", (270, 555)),
    "a hole filled": (painted((80, 480, 120, 520), grey=0), "unexplained", (100, 500)),
    "a loose thread": (stroke((540, 450), (600, 640), 0), "unexplained", (570, 545)),
    "a wide haze": (painted((850, 420, 1000, 450), grey=165), "unexplained", (925, 435)),
    "a stain": (painted((560, 600, 600, 640), grey=160), "unexplained", (580, 620)),
    "traces too narrow": (etched(cv2.dilate, 3), "over-etch", (310, 230)),
    "gaps too narrow": (etched(cv2.erode, 4), "under-etch", (310, 230)),
}


@pytest.mark.parametrize("binarise", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_under_its_own_name_in_its_place(model, fault, binarise):
    board, name, place = FAULTS[fault]
    result = model(binarise=binarise).inspect(photographed(board), BOARD)
    assert result.verdict == "fail"
    found, x, y = result.detections[0], *np.add(place, 20)
    assert found.label == name
    assert found.box[0] <= x <= found.box[2] and found.box[1] <= y <= found.box[3]
    assert len(result.detections) == 1 or found.score >= 0.99


@pytest.mark.parametrize("binarise", [True, False])
@pytest.mark.parametrize(("blur", "noise", "etch"), [(0, 0, 0), (1.5, 3, 1), (0.7, 14, -1)])
def test_a_good_board_passes_though_soft_noisy_or_etched_a_little(
    model, blur, noise, etch, binarise
):
    operation = cv2.dilate if etch > 0 else cv2.erode
    board = operation(BOARD, np.ones((2 * abs(etch) + 1,) * 2, np.uint8))
    scan = photographed(board, (0.3, 0.5), blur, noise)
    assert model(binarise=binarise).inspect(scan, BOARD).verdict == "pass"


@pytest.mark.parametrize(("tone", "name"), [("bright", "short"), (None, "unexplained")])
def test_the_name_follows_coppers_tone(model, tone, name):
    result = model(tone).inspect(photographed(FAULTS["a diagonal hairline"][0]), BOARD)
    assert [found.label for found in result.detections] == [name]


class Sees:
    """Calls the cut at 300, 65 a mousebite, with a given score."""

    def __init__(self, score):
        self.score = score

    def detect(self, planes):
        if np.array_equal(*(plane[65, 303:304] for plane in planes)):
            return Detections.none(6)
        return Detections(np.array([[285.0, 50, 320, 80]]), np.array([self.score]), np.eye(6)[[2]])


@pytest.mark.parametrize("score", [0.9, 0.3])
def test_the_nets_name_a_detection_and_it_keeps_its_box(model, score):
    scan = photographed(painted((300, 60, 306, 70), grey=255), (0, 0))
    (found,) = model(runner=Sees(score)).inspect(scan, BOARD).detections
    assert (found.label, found.box) == ("open", (305, 70, 340, 100))


class Calls:
    """Gives fixed calls in the first tile: each a class number, a score and a box."""

    def __init__(self, *calls):
        numbers, scores, boxes = zip(*calls)
        self.found = Detections(np.array(boxes, float), np.array(scores), np.eye(6)[[*numbers]])

    def detect(self, planes):
        return self.found


SMALL = BOARD[:640, :640]
PLACES = {
    "open": ((300, 60, 306, 70), 255),
    "short": ((300, 70, 306, 84), 0),
    "mousebite": ((300, 60, 306, 65), 255),
    "spur": ((300, 70, 306, 78), 0),
    "copper": ((560, 500, 570, 510), 0),
    "pin-hole": ((300, 500, 308, 508), 255),
}


@pytest.mark.parametrize("tone", ["dark", "bright"])
@pytest.mark.parametrize("kind", PLACES)
def test_only_what_joins_or_parts_nets_is_a_short_or_an_open(model, kind, tone):
    box, grey = PLACES[kind]
    pair = [p if tone == "dark" else ~p for p in (painted(box, grey=grey)[:640, :640], SMALL)]
    # The model says open or short, unless that is right. Then it says mousebite or spur.
    said = (grey == 0) + 2 * (kind in ("open", "short"))
    runner = Calls((said, 0.8, np.add(box, [-8, -8, 8, 8])))
    (found,) = model(tone, runner).inspect(*pair).detections
    assert found.label == kind


@pytest.mark.parametrize(("length", "verdict"), [(200, "pass"), (8, "fail")])
def test_a_doubtful_spur_is_dropped_only_if_its_edge_goes_on_as_far_out(model, length, verdict):
    scan = painted((300, 70, 300 + length, 73), grey=0)[:640, :640]
    runner = Calls((3, 0.6, (290, 60, 316, 82)))
    assert model(runner=runner).inspect(scan, SMALL).verdict == verdict


def test_a_filled_hole_is_no_short_and_an_open_ranks_first(model):
    scan = painted((80, 480, 120, 520), (520, 450, 620, 620), grey=0)[:640, :640]
    scan[60:70, 300:304] = 255
    runner = Calls((1, 1.0, (78, 478, 122, 522)), (0, 0.55, (288, 52, 316, 78)))
    first, *others = model(runner=runner).inspect(scan, SMALL).detections
    assert first.label == "open" and len(others) == 2
    assert all(call.label != "short" and call.score < first.score for call in others)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("gap", [(0, 2), (2, 0), (1, 0), (0, 1)])
def test_a_pad_may_touch_the_border_or_just_miss_it(model, gap, turns):
    pair = [SMALL.copy(), SMALL.copy()]
    for board, px in zip(pair, gap):
        board[px:60, 294:306] = 0
    assert model().inspect(*(np.rot90(p, turns).copy() for p in pair)).verdict == "pass"


def test_blur_is_an_error_unless_the_template_is_as_soft(model):
    result = model().inspect(photographed(BOARD, blur=3), BOARD)
    assert result.verdict == "error" and "too blurred" in result.reason
    soft = photographed(BOARD, (0, 0), blur=2.5, margin=0)
    assert model().inspect(photographed(BOARD, blur=2.5), soft).verdict == "pass"


def test_a_panel_that_is_larger_than_its_template_is_an_error(model):
    panel = photographed(np.hstack([BOARD, BOARD[::-1, :400]]))
    result = model().inspect(panel, BOARD)
    assert result.verdict == "error" and "outside its template" in result.reason
    assert model(partial_template=True).inspect(panel, BOARD).verdict == "pass"


def test_a_dark_belt_around_the_board_is_no_pattern(model):
    on_belt = cv2.copyMakeBorder(photographed(BOARD, margin=60), *[200] * 4, 0, value=30)
    assert model().inspect(on_belt, BOARD).verdict == "pass"


def test_an_ignored_region_is_ignored_on_its_own_template_alone(model, tmp_path):
    board = cv2.putText(BOARD.copy(), "0417", (520, 680), 0, 1.5, 0, 5)
    for name in ("Front.png", "back.png"):
        cv2.imwrite(str(tmp_path / name), BOARD)
    own = model(ignore={"front": [(510, 630, 150, 65)]})
    assert own.inspect(photographed(board), tmp_path / "Front.png").verdict == "pass"
    assert own.inspect(photographed(board), tmp_path / "back.png").verdict == "fail"
    board[60:70, 300] = 255
    (found,) = own.inspect(photographed(board), tmp_path / "Front.png").detections
    assert found.label == "open"


def test_a_light_surround_and_the_templates_own_hairlines_are_no_films(model):
    board = BOARD.copy()
    board[-40:], board[430, 600:900], board[600:640, 300] = 0, 0, 255
    assert model().inspect(photographed(board, blur=0.7), board).verdict == "pass"


def test_a_bridge_across_a_gap_of_two_pixels_is_a_short(model):
    template = painted((300, 70, 325, 82), grey=0)
    assert model().inspect(photographed(template, (0.2, 0.2)), template).verdict == "pass"
    scan = photographed(painted((300, 70, 325, 84), grey=0), (0.2, 0.2))
    assert [found.label for found in model().inspect(scan, template).detections] == ["short"]


def test_a_hairline_across_a_neck_of_any_width_and_angle_is_found(rng):
    for _ in range(200):
        width, length, angle = rng.integers(4, 9), rng.integers(3, 14), rng.uniform(0, 180)
        template = np.zeros((96, 96), np.uint8)
        template[48 : 48 + width] = 255
        template[36:66, : 48 - length // 2] = template[36:66, 48 + length // 2 + 1 :] = 255
        turn = cv2.getRotationMatrix2D((48, 48), angle, 1)
        template = cv2.warpAffine(template, turn, (96, 96), flags=cv2.INTER_NEAREST)
        ends = cv2.transform(np.array([[[48, 30], [48, 70]]]), turn)[0].tolist()
        scan = cv2.line(template.copy(), *ends, 0, 1, cv2.LINE_4)
        flaws = net_flaws(scan, template, np.zeros_like(scan))
        assert "connection" in {flaw.change for flaw in flaws}, (width, length, angle)


@pytest.mark.parametrize(("copper", "label"), [("dark", "open"), ("bright", "short")])
def test_the_checks_name_a_finding_by_the_stated_tone(model, copper, label):
    """The model's own settings say dark in both cases."""
    cut = BOARD.copy()
    cut[TRACES[2] : TRACES[2] + 10, 300:303] = 255
    result = model(copper=copper).inspect(photographed(cut), BOARD)
    assert [call.label for call in result.detections] == [label]


CROP = BOARD[30:, 120:1000]  # whose traces run out at its left and right border


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("lost", [3, 5, 8])
def test_a_scan_that_has_lost_a_strip_of_the_pattern_does_not_pass(model, lost, turns):
    pair = (np.ascontiguousarray(np.rot90(pixels, turns)) for pixels in (CROP[:, lost:], CROP))
    result = model().inspect(*pair)
    assert result.verdict == "error" and result.uncovered


@pytest.mark.parametrize(("template", "lost"), [(BOARD, 7), (CROP, 2)], ids=["margin", "2 px"])
def test_a_scan_may_lose_a_plain_margin_or_the_outermost_pixels(model, template, lost):
    assert model().inspect(template[:, lost:].copy(), template.copy()).verdict == "pass"


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("start", [0, 1, 5])
def test_a_short_on_the_templates_border_is_found(model, start, turns):
    scan = CROP.copy()
    scan[40:54, start : start + 2] = 0
    pair = (np.ascontiguousarray(np.rot90(pixels, turns)) for pixels in (scan, CROP))
    assert [call.label for call in model().inspect(*pair).detections] == ["short"]
