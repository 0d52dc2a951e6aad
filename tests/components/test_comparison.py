"""The verdict against a good board, with a model of release 0.1."""

import json
import shutil

import cv2
import numpy as np
import pytest

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.placement.naming import boxes_of
from aoi.pipeline.station.line_model import LineModel, Product
from aoi.pipeline.tasks.components import inspector
from aoi.pipeline.tasks.components.comparison.lighting import matched_lighting
from tests.components.boards import MASK, MODEL, Board, rgb
from tests.helpers import Project, put

FAULTS = [
    ("missing", "capacitors", 0),
    ("missing", "ICs", 2),
    ("shifted", "resistors", 0),
    ("turned", "diodes", 0),
    ("turned", "ICs", 1),
    ("wrong", "capacitors", 3),
    ("extra", "capacitors", 5),
]


@pytest.fixture(scope="module")
def model():
    return aoi.load_model(MODEL)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("good") / "good.jpg"
    Board().save(path, seed=99)
    return path


def calls_at(result, boxes):
    """The label of the call at each box, and then those of all other calls."""
    overlaps = geometry.iou(boxes[:, None], boxes_of(result.detections)[None])
    own = [row.argmax() if row.max(initial=0) > 0.33 else None for row in overlaps]
    others = [c.label for n, c in enumerate(result.detections) if n not in own]
    return [None if n is None else result.detections[n].label for n in own] + others


@pytest.mark.parametrize(
    "how", [{}, {"angle": 180, "blur": 1.3}, {"angle": 37, "scale": 1.3, "tilt": 25, "blur": 0.4}]
)
def test_a_sound_board_passes_and_each_fault_gets_its_label(model, good, how):
    board = Board()
    sound = model.inspect(rgb(board.photograph(1, **how)[0]), good)
    assert (sound.verdict, sound.detections) == ("pass", ()) and sound.score < model.threshold
    assert sound.extras == {"parts": len(board.boxes), "parts_from": "good.xml"}
    boxes = [board.spoil(fault, board.nth(*part)) for fault, *part in FAULTS]
    photo, mapped = board.photograph(2, **how)
    result = model.inspect(rgb(photo), good)
    assert result.verdict == "fail" and min(c.score for c in result.detections) >= model.threshold
    assert calls_at(result, mapped(boxes)) == [fault for fault, *_ in FAULTS]


def test_with_no_labels_the_model_finds_the_parts_and_its_miss_hides_no_fault(model):
    board = Board()
    template = rgb(board.photograph(99)[0])
    assert model.inspect(rgb(board.photograph(1)[0]), template).verdict == "pass"
    boxes = [board.spoil("missing", number) for number in range(0, len(board.boxes), 5)]
    photo, mapped = board.photograph(2)
    result = model.inspect(rgb(photo), template)
    assert result.extras["parts_from"] == "model"
    called = np.array([call.box for call in result.detections])
    assert geometry.iou(mapped(boxes)[:, None], called[None]).any(1).all()


@pytest.mark.parametrize("shift", [1, 2])
def test_a_part_that_is_a_little_off_is_sound(model, good, shift):
    board = Board()
    for box in board.boxes[::4]:
        board.at(box + shift)[:] = board.at(box).copy()
    assert model.inspect(rgb(board.photograph(1)[0]), good).verdict == "pass"


def test_a_missing_part_has_not_moved_onto_its_twin(model, tmp_path):
    board = Board()
    board.pixels[300:420, 300:500] = np.median(board.pixels, (0, 1))
    part = np.rot90(
        twin := Board().at(board.boxes[board.nth("capacitors")]), int(twin.shape[1] > twin.shape[0])
    )
    row = np.array(
        [
            [x, 330, x + part.shape[1], 330 + len(part)]
            for x in 320 + np.arange(3) * (part.shape[1] + 4)
        ]
    )
    for box in row:
        board.at(box)[:] = part
    board.boxes, board.classes = row, ["capacitors"] * 3
    board.save(tmp_path / "good.png")
    board.spoil("missing", 1)
    photo, mapped = board.photograph(1)
    assert calls_at(model.inspect(rgb(photo), tmp_path / "good.png"), mapped(row[1])) == ["missing"]


def bare():
    board = Board()
    for number in range(len(board.boxes)):
        board.spoil("missing", number)
    return board.photograph()[0]


def covered():
    photo = Board().photograph()[0]
    photo[600:800, 600:800] = 200
    return photo


def half_blurred():
    photo = Board().photograph()[0]
    photo[:, 900:] = cv2.GaussianBlur(photo[:, 900:], (0, 0), 5)
    return photo


@pytest.mark.parametrize(
    ("photo", "reason"),
    [
        (bare, ""),
        (covered, ""),
        (half_blurred, ""),
        (lambda: Board(1).photograph()[0], "does not show the good board's design"),
        (lambda: Board().photograph()[0][:, ::-1], "does not show the good board's design"),
        (lambda: Board().photograph(blur=3.2)[0], "blurred"),
        (lambda: cv2.blur(Board().photograph()[0], (15, 1)), "blurred"),
        (lambda: Board().photograph(shift=(230, 0))[0], "does not show the whole board"),
        (lambda: Board().photograph()[0] // 3, "darker"),
        (
            lambda: cv2.cvtColor(Board().photograph()[0], cv2.COLOR_BGR2GRAY)[..., None].repeat(
                3, 2
            ),
            "",
        ),
        (lambda: np.zeros((1, 1, 3), "u1"), "does not show"),
        (lambda: np.full((900, 900, 3), 90, "u1"), "does not show"),
    ],
)
def test_these_never_pass(model, good, photo, reason):
    result = model.inspect(rgb(photo()), good)
    assert result.verdict in ("fail", "error") and reason in (result.reason or "")


def test_several_good_boards_teach_what_may_vary(model, good, tmp_path):
    board, folder = Board(), shutil.copytree(good.parent, tmp_path / "good")
    board.spoil("wrong", board.nth("capacitors", 3))  # as from a second source
    board.spoil("turned", board.nth("ICs", 1))
    board.save(folder / "another.jpg", labelled=False, seed=5, angle=3)
    assert len(model.inspect(rgb(board.photograph(1)[0]), good).detections) == 2
    for sound in board, Board():
        assert model.inspect(rgb(sound.photograph(1)[0]), folder).verdict == "pass"
    box = board.spoil("missing", board.nth("capacitors", 3))
    photo, mapped = board.photograph(1)
    assert calls_at(model.inspect(rgb(photo), folder), mapped(box)) == ["missing"]
    Board(1).save(folder / "stranger.jpg", labelled=False)
    result = model.inspect(rgb(photo), folder)
    assert result.verdict == "error" and "stranger.jpg does not show" in result.reason


@pytest.mark.parametrize("seed", range(4))
def test_uneven_light_is_matched_though_a_white_table_saturates_in_either_photo(seed):
    rng = np.random.default_rng(seed)
    scene = cv2.copyMakeBorder(Board().pixels, *[250] * 4, cv2.BORDER_CONSTANT, value=(255,) * 3)
    lights = np.float32(rng.uniform(0.7, 1.3, (2, 3, 4, 1)) * rng.uniform(0.93, 1.07, (2, 1, 1, 3)))
    good, photo = (
        np.uint8((scene * cv2.resize(light, scene.shape[1::-1], interpolation=2)).clip(0, 255))
        for light in lights
    )
    lit = matched_lighting(photo, good, np.full(scene.shape[:2], 255, np.uint8))
    assert (cv2.absdiff(lit, good) > 5 + 0.08 * good).mean() < 0.001


def glittering(seed, there=True):
    """A board with a clear part that has no label, and whose glints fall anew each time."""
    board, rng = Board(), np.random.default_rng(seed)
    box = board.boxes[number := board.nth("ICs", 3)]
    board.boxes = np.delete(board.boxes, number, 0)
    del board.classes[number]
    board.at(box)[:] = MASK
    if there:
        glints = cv2.resize(rng.random((9, 12)), geometry.sizes(box), interpolation=0) > 0.5
        board.at(box)[glints] = 230
    return board, box


def test_the_room_that_a_glittering_part_gets_does_not_hide_that_it_is_gone(model, tmp_path):
    for seed in range(12):
        glittering(seed)[0].save(tmp_path / f"{seed}.jpg", labelled=not seed, seed=seed)
    sound = glittering(20)[0].photograph(20)[0]
    assert model.inspect(rgb(sound), tmp_path).verdict == "pass"
    board, box = glittering(0, there=False)
    photo, mapped = board.photograph(21)
    (call,) = model.inspect(rgb(photo), tmp_path).detections
    assert geometry.iou(np.array(call.box), mapped(box)[0]) > 0.2


def test_good_boards_that_are_all_alike_still_allow_a_slight_shift_and_blur(model, tmp_path):
    for seed in range(4):
        Board().save(tmp_path / f"{seed}.jpg", labelled=not seed, seed=seed, blur=0.5)
    board = Board()
    for box in board.boxes[::3]:
        board.at(box + np.array([2, 0, 2, 0]))[:] = board.at(box).copy()
    result = model.inspect(rgb(board.photograph(9, blur=1.3)[0]), tmp_path)
    assert (result.verdict, result.detections) == ("pass", ())
    board = Board()
    boxes = [board.spoil(fault, board.nth(*part)) for fault, *part in FAULTS]
    photo, mapped = board.photograph(2)
    assert calls_at(model.inspect(rgb(photo), tmp_path), mapped(boxes)) == [f[0] for f in FAULTS]


def test_a_good_board_is_studied_once_and_again_when_its_labels_change(good, tmp_path, monkeypatch):
    model, read, studied = aoi.load_model(MODEL), inspector.read_reference, []
    monkeypatch.setattr(inspector, "read_reference", lambda *a: studied.append(1) or read(*a))
    photo = shutil.copy(good, tmp_path / "board.jpg")
    assert [model.inspect(photo, photo).extras["parts_from"] for _ in "ab"] == ["model"] * 2
    put(tmp_path, "classes.txt", "chip\n")
    put(tmp_path, "labels/board.txt", "0 0.5 0.5 0.03 0.02\n")
    assert model.inspect(photo, photo).extras == {"parts": 1, "parts_from": "board.txt"}
    assert len(studied) == 2
    put(tmp_path, "labels/board.txt", "0 0.5 0.5 0.03 wide\n")
    result = model.inspect(photo, photo)
    assert result.verdict == "error" and "board.txt" in result.reason


def test_the_command_and_a_station_take_a_good_board(good, tmp_path):
    board, project = Board(), Project(tmp_path)
    board.spoil("missing", number := board.nth("resistors"))
    board.save(photo := tmp_path / "a.jpg", labelled=False)
    options = "--template", good, "--placement", put(tmp_path, "design.csv", board.placement())
    (call,) = json.loads(project.aoi("inspect", MODEL, photo, *options, "--json", status=1).stdout)[
        "detections"
    ]
    assert (call["name"], call["label"], call["value"]) == (board.names[number], "missing", "10k")
    said = project.aoi("inspect", MODEL, photo, *options, status=1).stdout
    assert f"{call['name']} (10k, {call['package']}) missing" in said
    assert (
        "does not exist"
        in project.aoi("inspect", MODEL, photo, "--template=no.jpg", status=2).stderr
    )
    assert LineModel(MODEL, Product([str(good)])).can_pass
    assert not LineModel(MODEL, Product(options={"placement": options[3]})).can_pass
