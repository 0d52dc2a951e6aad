"""A pair is brought to the tone and the scale that the model learnt."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import aoi
from aoi.commands.cli import main
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.inspector import Request
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.system import files
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.registration.template import read_template
from aoi.pipeline.tasks.defects.synthesis.painting import add_defect
from aoi.pipeline.tasks.defects.templates.scale import guess_scale
from aoi.pipeline.tasks.defects.templates.tone import dark_copper_odds, likely_tone
from aoi.project.adding.add import add_folder
from aoi.project.code.fingerprints import STAGES

STORED = Path(__file__).parents[1] / "stored/1"
PAINTED = ["open", "copper", "short"]


def picture(copper, size=1, bright=False):
    pixels = (copper if bright else ~copper) * np.uint8(255)
    method = cv2.INTER_AREA if size < 1 else cv2.INTER_LINEAR
    return cv2.resize(pixels, None, fx=size, fy=size, interpolation=method)


def board(seed):
    """A layout, the same with the defects PAINTED, and their boxes."""
    rng = np.random.default_rng(seed)
    layout = draw_layout((800, 700), rng)
    faulty, avoid = layout.copy(), np.pad(np.zeros((620, 720), bool), 40, constant_values=True)
    boxes = []
    for kind in PAINTED:
        x1, y1, x2, y2 = box = add_defect(faulty, kind, avoid, rng) + [-8, -8, 8, 8]
        avoid[y1 - 30 : y2 + 30, x1 - 30 : x2 + 30] = True
        boxes.append(box)
    return layout, faulty, np.array(boxes)


def stripes():
    """A template that looks the same in both tones, and a scan with a cut through a dark line."""
    template = np.tile(np.arange(400) // 14 % 2 == 1, (400, 1))
    scan = template.copy()
    scan[200:212, 210:224] = False
    return scan, template


@pytest.fixture
def folder(rules, tmp_path):
    """Makes the folder of a model that needs no training."""

    def write(bright_copper=False, **tile):
        manifest = rules(bright_copper).manifest.model_copy(update={"tile": ScanTiling(**tile)})
        files.write_json(tmp_path / "model.json", manifest.model_dump(mode="json"))
        return tmp_path

    return write


def labels_at(result, boxes):
    found = np.array([each.box for each in result.detections])
    assert len(found) == len(boxes), result
    overlap = geometry.iou(boxes[:, None], found[None])
    assert overlap.max(1).min() > 0.6
    return [result.detections[number].label for number in overlap.argmax(1)]


@pytest.mark.parametrize("seed", range(4))
def test_a_layout_tells_its_tone(seed):
    layout = draw_layout((700, 500), np.random.default_rng(seed))
    odds = [dark_copper_odds(read_template(picture(layout, bright=way))) for way in (False, True)]
    assert list(map(likely_tone, odds)) == ["dark", "bright"]
    assert odds[0] == pytest.approx(-odds[1])


@pytest.mark.parametrize(
    "copper",
    [stripes()[1], np.zeros((200, 200), bool), (np.indices((480, 480)) // 40).sum(0) % 2 == 0],
    ids=["stripes", "blank", "chequers"],
)
def test_a_pattern_that_looks_the_same_inverted_tells_no_tone(copper):
    assert likely_tone(dark_copper_odds(read_template(picture(copper)))) is None


@pytest.mark.parametrize("size", [1, 2, 4])
def test_an_enlarged_template_tells_its_scale(size):
    assert guess_scale(read_template(picture(board(0)[0], size))) == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize("shoulder", [2, 3, 4])
def test_the_shoulders_of_square_pads_are_not_taken_for_an_enlargement(shoulder):
    copper = np.zeros((2000, 2000), bool)
    for y in range(20, 1980, 40):
        copper[y : y + 8] = True
        copper[y - shoulder : y + 8 + shoulder, np.arange(2000) % 100 < 20] = True
    assert guess_scale(read_template(picture(copper))) == 1


def test_fine_artwork_is_enlarged_and_a_photo_is_not():
    small = picture(board(0)[0], 0.4)
    assert guess_scale(read_template(small)) < 0.7
    assert guess_scale(read_template(small // 3 + 50)) == 1


def test_a_fine_scan_is_shrunk_by_its_traces_and_a_design_with_wide_ones_is_not():
    def smooth(size):
        blurred = cv2.GaussianBlur(picture(board(0)[0], size), (0, 0), size)
        return read_template(_turned(blurred))

    assert 2.5 < guess_scale(smooth(4)) <= 4
    assert guess_scale(smooth(1.3)) == 1


def _turned(pixels):
    turn = cv2.getRotationMatrix2D((0, 0), 1, 1)
    turned = cv2.warpAffine(pixels, turn, pixels.shape[::-1], borderValue=255)
    return (turned > 127) * np.uint8(255)


@pytest.mark.parametrize("learnt_bright", [False, True])
@pytest.mark.parametrize(("size", "bright"), [(1, False), (1, True), (3, True)])
def test_defects_keep_their_class_and_their_place_in_the_scan(folder, learnt_bright, size, bright):
    layout, faulty, boxes = board(0)
    pair = (picture(copper, size, bright) for copper in (faulty, layout))
    copper = "mostly-bright" if learnt_bright else "mostly-dark"  # as `aoi add` sets them
    result = aoi.load_model(folder(learnt_bright, copper=copper, scale="auto")).inspect(*pair)
    assert labels_at(result, boxes * size) == PAINTED and result.reason is None


def test_a_model_that_records_no_tone_or_scale_changes_a_pair_only_if_they_are_stated():
    model = aoi.load_model(STORED / "models/defects")
    pair = [cv2.imread(str(STORED / name), 0) for name in ("scan.png", "template.png")]
    (view, *_) = model._inspector.prepare(Request(~pair[0], ~pair[1])).views
    assert (view.planes[1] == ~pair[1][: view.xyxy[3], : view.xyxy[2]]).mean() > 0.99
    plain = model.inspect(*pair).detections[:3]
    stated = aoi.load_model(STORED / "models/defects", copper="bright", scale=3)
    changed = stated.inspect(*(~cv2.resize(pixels, None, fx=3, fy=3) for pixels in pair))
    for call in plain:
        same = (d for d in changed.detections if d.label == call.label)
        assert any(np.divide(d.box, 3) == pytest.approx(call.box, abs=4) for d in same)
    assert plain


def test_no_class_is_named_until_the_tone_is_stated(folder):
    pair = [picture(copper, bright=True) for copper in stripes()]
    unstated = aoi.load_model(folder(), copper="auto").inspect(*pair)
    assert unstated.verdict == "fail" and "--copper" in unstated.reason
    assert [each.label for each in unstated.detections] == ["unexplained"]
    for copper, label in (("bright", "open"), ("dark", "short")):
        stated = aoi.load_model(folder(), copper=copper).inspect(*pair)
        assert [each.label for each in stated.detections] == [label] and stated.reason is None
    good = aoi.load_model(folder(), copper="auto").inspect(pair[1], pair[1])
    assert (good.verdict, good.reason) == ("pass", None)


def test_a_template_that_cannot_tell_gets_the_tone_of_the_models_dataset_and_says_so(folder):
    result = aoi.load_model(folder(copper="mostly-dark")).inspect(*map(picture, stripes()))
    assert result.detections[0].label == "open" and "take it to be dark" in result.reason


def test_the_command_takes_both(folder, tmp_path):
    for name, copper in zip(("a_test.png", "a_temp.png"), stripes()):
        cv2.imwrite(str(tmp_path / name), picture(copper, 2, bright=True))
    arguments = [folder(), tmp_path / "a_test.png", "--json", "--copper=bright", "--scale=2"]
    (call,) = json.loads(CliRunner().invoke(main, ["inspect", *map(str, arguments)]).stdout)[
        "detections"
    ]
    assert call["label"] == "open" and call["box"] == pytest.approx([404, 384, 464, 440], abs=3)


def test_an_ignored_region_is_in_the_pixels_of_the_template(folder):
    layout, faulty, boxes = board(0)
    x1, y1, x2, y2 = (boxes[0] * 2).tolist()
    model = aoi.load_model(folder(scale="auto", ignore={"*": [(x1, y1, x2 - x1, y2 - y1)]}))
    result = model.inspect(picture(faulty, 2), picture(layout, 2))
    assert labels_at(result, boxes[1:] * 2) == PAINTED[1:]


def test_uncovered_tiles_are_in_the_pixels_of_the_template(folder):
    template = picture(board(0)[0], 2)
    result = aoi.load_model(folder(scale="auto")).inspect(template[:, :1500], template)
    assert np.max(result.uncovered, 0)[2:].tolist() == [1600, 1400]


@pytest.mark.parametrize("stated", [{"scale": 0}, {"scale": float("nan")}, {"copper": "red"}])
def test_a_senseless_statement_is_refused(folder, stated):
    with pytest.raises(aoi.InputError, match=f"{next(iter(stated))} is auto"):
        aoi.load_model(folder(), **stated)


def test_other_tasks_take_no_statement():
    with pytest.raises(aoi.InputError, match="leave out --scale"):
        aoi.load_model(STORED / "models/codes", scale=2)


def test_a_stored_model_keeps_the_hash_that_its_predictions_carry():
    stored = json.loads((STORED / "models/defects/model.json").read_text())
    manifest = read_model_manifest(STORED / "models/defects")
    for key in ("provenance", "learnt", "inherited"):
        del stored[key]
    assert manifest.behaviour == files.hash_values(stored)


def test_one_dataset_holds_designs_of_any_tone_and_scale(empty, tmp_path):
    source, rows = tmp_path / "source", ["image,template,split"]
    source.mkdir()
    designs = [("train", 2, True), ("train", 1, True), ("val", 2, True), ("test", 3, False)]
    for seed, (split, size, bright) in enumerate(designs):
        layout, faulty, boxes = board(seed)
        cv2.imwrite(str(source / f"{seed}_temp.png"), picture(layout, size, bright))
        cv2.imwrite(str(source / f"{seed}_test.png"), picture(faulty, size, bright))
        lines = np.column_stack([boxes * size, [1, 5, 2]])
        np.savetxt(source / f"{seed}_test.txt", lines, "%d")
        rows.append(f"{seed}_test.png,{seed}_temp.png,{split}")
    (source / "manifest.csv").write_text("\n".join(rows))
    settings = ["train.model=image-processing", "synthesize.tiles=0"]
    add_folder(empty.root, "line", source, "defects", settings)
    empty.stages("check", *STAGES)
    assert empty.metrics()["f_score"] == 1
    assert empty.table("tiles").groupby("image").size().tolist() == [4] * 4
    model = aoi.load_model(empty.root / "models/line")
    assert labels_at(model.inspect(source / "3_test.png"), boxes * 3) == PAINTED
