"""Colour photos of boards under a solder mask."""

import cv2
import numpy as np
import pytest

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.tasks.defects.inspector import ScanInspector
from aoi.pipeline.tasks.defects.models.difference.runner import DifferenceRunner
from aoi.pipeline.tasks.defects.pixels.colour_difference import ColourDifference
from aoi.pipeline.tasks.defects.registration.golden import golden_image
from aoi.pipeline.tasks.defects.synthesis.canvas import Canvas
from aoi.pipeline.tasks.defects.synthesis.painting import add_defect
from aoi.project.adding.add import add_folder
from tests.defects.test_tone_and_scale import STAGES

SIZE, TABLE = (760, 600), 30
# Substrate and copper, in BGR.
MASKS = {
    "green": ((8, 55, 4), (20, 90, 8)),
    "blue": ((90, 35, 10), (135, 60, 15)),
    "red": ((15, 15, 100), (22, 30, 150)),
}


def layout(seed=0):
    return draw_layout(SIZE, np.random.default_rng(seed))


def board(copper, mask="green"):
    """The widest copper is bare, as pads are."""
    pixels = np.array(MASKS[mask], np.uint8)[copper.astype(int)]
    for x in range(60, SIZE[0], 160):
        cv2.circle(pixels, (x, 40), 14, (200, 195, 205), cv2.FILLED)
    return cv2.GaussianBlur(pixels, (0, 0), 0.8)


def photograph(pixels, seed=0, gain=1.0, blur=0.6, angle=0.0):
    """The board on a table, under uneven light of another colour, with noise, through JPEG."""
    rng = np.random.default_rng(seed)
    size = np.add(SIZE, 2 * TABLE).tolist()
    move = cv2.getRotationMatrix2D(np.divide(SIZE, 2).tolist(), angle, 1)
    move[:, 2] += TABLE + rng.uniform(-0.5, 0.5, 2)
    photo = cv2.warpAffine(pixels, move, size, borderValue=(70, 70, 70))
    light = gain * rng.uniform(0.85, 1.15, (2, 2, 1)) * rng.uniform(0.9, 1.1, 3)
    photo = cv2.GaussianBlur(photo, (0, 0), blur) * cv2.resize(light.astype(np.float32), size)
    photo = (photo + 3 * rng.standard_normal(photo.shape, np.float32)).clip(0, 255)
    return cv2.imdecode(cv2.imencode(".jpg", photo.astype(np.uint8))[1], cv2.IMREAD_COLOR)


@pytest.fixture(scope="module")
def inspect():
    """Inspects with a classifier that knows no defect, so that the rules alone decide."""
    manifest = ModelManifest(
        task="defects",
        model="image-processing",
        classes=["open"],
        tile={"colour": True},
        threshold=0.5,
        settings={"box_margins": [8]},
    )
    sessions = {"classifier": lambda crops, extents: [np.tile([0.0, 1.0], (len(crops), 1))]}
    model = aoi.Model(ScanInspector(manifest, DifferenceRunner(sessions, manifest)))
    return lambda photo, template: model.inspect(photo[..., ::-1], template[..., ::-1])


@pytest.mark.parametrize(
    ("mask", "camera"),
    [
        ("green", {"gain": 1.5, "angle": 1}),
        ("blue", {"gain": 0.6, "angle": 180.5}),
        ("red", {"blur": 1.3}),
    ],
)
def test_a_good_board_passes_under_other_light_and_focus(inspect, mask, camera):
    golden = board(layout(), mask)
    result = inspect(photograph(golden, **camera), golden)
    assert (result.verdict, result.detections) == ("pass", ())


def test_a_template_that_is_saved_again_passes(inspect):
    golden = board(layout())
    again = cv2.imencode(".jpg", golden, (cv2.IMWRITE_JPEG_QUALITY, 70))[1]
    assert inspect(cv2.imdecode(again, cv2.IMREAD_COLOR), golden).verdict == "pass"


def stain_of_the_same_grey(copper):
    pixels = board(copper)
    pixels[300:330, 300:330] = cv2.add(pixels[300:330, 300:330], (0, -20, 39, 0))
    return pixels


def copper_gone_from_a_large_area(copper):
    copper[150:450, 200:550] = False
    return board(copper)


def hairline(copper):
    return board(cv2.line(copper.view(np.uint8), (250, 250), (400, 380), 1, 2) > 0)


def over_etched_all_over(copper):
    return board(cv2.erode(copper.view(np.uint8), np.ones((7, 7), np.uint8)) > 0)


def glare(copper):
    return cv2.circle(board(copper), (315, 315), 60, (255, 255, 255), cv2.FILLED)


@pytest.mark.parametrize(
    "fault",
    [stain_of_the_same_grey, copper_gone_from_a_large_area, hairline, over_etched_all_over, glare],
)
def test_a_fault_that_no_class_explains_fails_in_its_place(inspect, fault):
    result = inspect(photograph(fault(layout())), board(layout()))
    assert result.verdict == "fail"
    assert {found.label for found in result.detections} == {"unexplained"}
    boxes = np.array([found.box for found in result.detections]) - TABLE
    assert geometry.areas(geometry.intersection(boxes, np.array([270, 270, 360, 360]))).any()


@pytest.mark.parametrize(
    ("mask", "camera", "cause"),
    [
        ("green", {"blur": 3}, "blurred"),
        ("green", {"gain": 0.15}, "light or colour"),
        ("red", {}, "light or colour"),
    ],
)
def test_a_photo_that_cannot_be_judged_is_an_error(inspect, mask, camera, cause):
    result = inspect(photograph(board(layout(), mask), **camera), board(layout()))
    assert result.verdict == "error"
    assert cause in result.reason


@pytest.mark.parametrize("sigma", [1, 1.5, 2])
def test_the_blur_is_measured(sigma):
    golden = board(layout())
    soft = cv2.GaussianBlur(golden, (0, 0), sigma)
    assert ColourDifference(soft, golden).blur == pytest.approx(sigma, rel=0.2)
    assert ColourDifference(golden, soft).blur == pytest.approx(-sigma, rel=0.2)


@pytest.mark.parametrize("mask", MASKS)
def test_copper_is_found_under_the_mask_and_painted_in_its_own_colour(mask, rng):
    copper = layout()
    photo = board(copper, mask)
    canvas = Canvas.of_photo(photo)
    assert np.mean(canvas.bright[80:] == copper[80:]) > 0.97
    assert not canvas.paintable[40, 60]
    painted = canvas.bright.copy()
    add_defect(painted, "copper", ~canvas.paintable, rng, broad=True)
    canvas.paint_photo(photo, painted, rng)
    colour = np.median(photo[painted & ~canvas.bright], axis=0)
    assert colour == pytest.approx(MASKS[mask][1], rel=0.2, abs=4)


def test_a_golden_image_keeps_its_colour_and_no_fault(inspect, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    boards = [hairline(layout()), board(layout()), board(layout())]
    for number, (path, pixels) in enumerate(zip(paths, boards)):
        cv2.imwrite(str(path), photograph(pixels, number))
    golden = golden_image(paths)
    assert inspect(photograph(board(layout()), 7), golden).verdict == "pass"
    assert inspect(photograph(hairline(layout()), 7), golden).verdict == "fail"


@pytest.mark.slow
def test_a_folder_of_photos_trains_under_its_users_own_class_names(empty, tmp_path, rng):
    names = {"open": "Unterbrechung", "copper": "Spurious_Copper", "mousebite": "mouse_bite"}
    source, rows, labels = (
        tmp_path / "source",
        ["image,template,split"],
        ["image,label,x1,y1,x2,y2"],
    )
    source.mkdir()
    for seed, (split, mask) in enumerate([("train", "green"), ("val", "green"), ("test", "blue")]):
        copper = layout(seed)
        cv2.imwrite(str(source / f"golden-{seed}.png"), board(copper, mask))
        avoid = np.pad(np.zeros(np.subtract(copper.shape, 160), bool), 80, constant_values=True)
        for kind in list(names) * 4:
            box = geometry.grown(add_defect(copper, kind, avoid, rng, broad=True), 12)
            x1, y1, x2, y2 = geometry.grown(box, 24)
            avoid[y1:y2, x1:x2] = True
            labels.append(",".join([f"{seed}.png", names[kind], *map(str, box + TABLE)]))
        cv2.imwrite(str(source / f"{seed}.png"), photograph(board(copper, mask), seed))
        rows.append(f"{seed}.png,golden-{seed}.png,{split}")
    (source / "manifest.csv").write_text("\n".join(rows))
    (source / "boxes.csv").write_text("\n".join(labels))
    settings = ["train.preset=quick", "train.steps=120", "synthesize.tiles=20"]
    add_folder(empty.root, "line", source, "defects", settings)
    empty.stages("check", *STAGES)

    painted = {box["label"] for boxes in empty.table("synthetic")["boxes"] for box in boxes}
    assert painted == set(names.values())
    assert empty.metrics()["f_score"] >= 0.8
    model = aoi.load_model(empty.root / "models/line")
    result = model.inspect(source / "2.png", source / "golden-2.png")
    predicted = empty.table("predictions").query("image == '2.png'")
    assert result.score == predicted["score"].max()


def test_a_short_on_the_templates_border_fails_a_photo(inspect):
    copper = layout()
    copper[190:250, :60] = False
    copper[200:210, :50] = copper[220:230, :50] = True
    shorted = copper.copy()
    shorted[210:220, :3] = True
    golden = board(copper)
    margin = [
        cv2.copyMakeBorder(board(each), *[20] * 4, cv2.BORDER_REPLICATE)
        for each in (copper, shorted)
    ]
    assert [inspect(photo, golden).verdict for photo in margin] == ["pass", "fail"]
