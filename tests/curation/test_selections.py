import json
import random
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aoi
from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.curation.expressions import MAX_CONDITIONS, MAX_DEPTH, MAX_LENGTH
from aoi.pipeline.curation.filtering import filtered
from aoi.pipeline.curation.picking import pick_at_random, pick_flagged, pick_uncertain
from aoi.pipeline.review.samples import real_samples
from aoi.pipeline.system.errors import InputError
from aoi.project.actions.review_tables import ReviewOptions, material_of
from aoi.project.actions.selecting import Selection, contents_of
from aoi.project.current import current
from tests.curation.plant import Plant
from tests.helpers import box_table, put


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    with current(Plant(tmp_path_factory.mktemp("plant")).predict().dataset) as now:
        return contents_of(now)


def stems(contents, where):
    return "".join(image[0] for image in filtered(contents, where).images["image"])


FILTERS = {
    "state = unlabelled": "de",
    "STATE==Clean OR split='test'": "cde",
    "split != train": "cde",
    "date >= 2026-03-03 and date < 20260304": "c",
    "day ~ 2026-03-0?": "abcde",
    "class = open": "a",
    "class != open": "bcde",
    "class in (Open, 'Pin Hole', none)": "acde",
    "class = short and not class = open": "b",
    "boxes >= 2": "a",
    "boxes = 0": "cde",
    "score > 0.5": "ad",
    "score <= '0,2'": "bce",
    "prediction = short": "d",
    "prediction = open": "a",
    "shift = DAY": "b",
    "shift not in (night, day)": "de",
    "shift = none": "e",
    "shift = 'none'": "",
    "shift = 'it''s late' or shift = “day”": "bd",
    "'oven °C' > 9.5": "bc",
    "'oven °C' <= 9.5": "a",
    "manifest.class = b": "b",
    "group = 'lot 1'": "ab",
    "image ~ *.PNG and image ~ [ab].png": "",
    "verdict = good": "c",
    "state = clean or class = open and split = test": "c",
    "(state = clean or class = open) and not split = val": "a",
}


def test_each_filter_selects_its_images(contents):
    assert {where: stems(contents, where) for where in FILTERS} == FILTERS


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("", "needs a field"),
        ("splitt = test", "did you mean split?"),
        ("state = unlabeled", "did you mean unlabelled?"),
        ("class = scratch", "there are open, short"),
        ("date = 03/04/2026", "not a day"),
        ("score > high", "is a number"),
        ("score > nan", "is a number"),
        ("score > none", "goes only with"),
        ("split > train", "has no order"),
        ("group = lot 1", "in quotes) at character 13"),
        ("split = test && score > 0", "`and` or `or`"),
        ("shift = 'night", "never closed"),
        ("split in (test", "at its end"),
        ("__import__('os').getcwd() = 1", "needs one of"),
        ("(" * (MAX_DEPTH + 1) + "boxes = 0" + ")" * (MAX_DEPTH + 1), "nested"),
        ("not " * 2000 + "boxes = 0", "nested"),
        (" or ".join(["boxes = 0"] * (MAX_CONDITIONS + 1)), "conditions"),
        ("shift = " + "x" * MAX_LENGTH, "longer"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_filter_says_why(contents, where, message):
    with pytest.raises(InputError) as error:
        filtered(contents, where)
    assert message in str(error.value)


def test_filters_at_the_limits_are_quick(contents):
    start = time.process_time()
    assert stems(contents, "(" * MAX_DEPTH + "boxes = 3" + ")" * MAX_DEPTH) == "a"
    assert stems(contents, f"image in ({'x,' * 4900} b.png)") == "b"
    long = replace(contents, images=contents.images.assign(group="a" * 250))
    assert stems(long, f"group ~ {'*a' * 200}b") == ""
    for slow in ("'" * 9999, "“" * 9999, " " * 9999, "score > " + "1" * 9900 + "x"):
        with pytest.raises(InputError):
            filtered(contents, slow)
    assert time.process_time() - start < 2


def test_a_mutated_filter_gives_an_answer_or_an_input_error(contents):
    rng, answered = random.Random(0), 0
    pieces = [*"()',\"=<~*[\\\0\n٣é\udcff", " not ", " in ", " none ", "1e999", "-", "", " or "]
    for _ in range(400):
        where = " and ".join(rng.sample(list(FILTERS), rng.randint(1, 2)))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(where))
            where = where[:at] + rng.choice(pieces) + where[at + rng.randint(0, 2) :]
        try:
            chosen = stems(contents, where)
        except InputError:
            continue
        answered += 1
        assert sorted(chosen + stems(contents, f"not ({where})")) == list("abcde"), where
    assert answered > 20


def test_a_filter_fails_only_if_it_depends_on_predictions_that_are_lacking(plant):
    put(plant.raw, "e.png", (200, 101))
    assert len(plant.open(where="score > 0.5 and split = train").images) == 1
    for where in ("score > 0.5", "not prediction = open"):
        assert "for 1 image" in plant.aoi("stats", "--where", where, status=2).stderr


def test_stats_count_by_each_field_and_add_up(plant):
    stats = json.loads(plant.aoi("stats", "line", "--json").stdout)
    assert {"dataset": "line", **plant.open().stats()} == stats
    assert [stats[key] for key in ("images", "labelled", "clean", "boxes")] == [5, 2, 1, 4]
    own = ["Shift", "manifest.class", "oven °C"]
    assert list(stats["by"]) == ["class", "split", "day", "group", *own]

    def rows(field):
        return [(row["value"], row["images"], row["boxes"]) for row in stats["by"][field]]

    assert rows("class")[:3] == [("open", 1, 2), ("short", 2, 2), ("mousebite", 0, 0)]
    assert rows("split") == [("train", 2, 4), ("val", 1, 0), ("test", 2, 0)]
    assert rows("Shift") == [("Day", 1, 1), ("it's late", 1, 0), ("night", 2, 3), (None, 1, 0)]
    assert stats["by"]["day"][0]["classes"]["short"] == 2
    table = plant.aoi("stats", "--by=shift", "--where=class = open").stdout.splitlines()
    assert table[0] == "line: 1 image (1 labelled), 3 boxes"
    assert table[3].split() == ["night", "1", "1", "3", "2", "1", "0", "0", "0", "0"]
    assert plant.aoi("stats", "--where=boxes > 9").stdout == "line: 0 images, 0 boxes\n"


def test_an_export_holds_just_the_selection(plant, tmp_path):
    done = aoi.export_dataset(
        "line", tmp_path / "a", "yolo", where="shift=night", project=plant.root
    )
    assert (done.images, done.boxes) == (2, 3)
    assert sorted(path.name for path in tmp_path.glob("a/images/*")) == ["a.png", "c.png"]
    options = "export", "line", "--format=cvat", "--out", tmp_path / "b"
    assert "no unlabelled" in plant.aoi(*options, "--top=1", "--split=train", status=2).stderr
    assert not (tmp_path / "b").exists()
    assert set(plant.open(top=9, pick="random").images["image"]) == {"d.png", "e.png"}


def test_uncertain_picks_cover_the_kinds_of_image_and_skip_sure_ones_and_copies(rng):
    looks = rng.uniform(0, 255, (4, 256))
    names = [f"{kind}-{n}" for kind, size in enumerate((40, 3, 3, 100)) for n in range(size)]
    thumbnails = {
        n: (looks[int(n[0])] + rng.normal(0, 3, 256)).astype("f2").tobytes() for n in names
    }
    scores = {"0": 0.6, "1": 0.55, "2": 0.45, "3": 0.99}
    predictions = box_table([(name, "open", 0, 0, 9, 9, scores[name[0]]) for name in names])
    images = pd.DataFrame({"image": names, "hash": ["same", "same", *names[2:]]})
    contents = Contents(["open"], ["open"], images, predictions[:0], predictions, 0.5)
    assert sorted(name[0] for name in pick_uncertain(contents, 3, thumbnails)["image"]) == [*"012"]
    alike = dict.fromkeys(names, np.zeros(256, "f2").tobytes())
    assert pick_uncertain(contents, 5, alike)["image"].nunique() == 5
    unsure_of_nothing = replace(contents, predictions=predictions[:0])
    assert pick_uncertain(unsure_of_nothing, 5, thumbnails)["image"].nunique() == 5
    assert len(pick_uncertain(contents, 999, alike)) == len(pick_at_random(contents, 999)) == 145


def test_the_default_picks_at_random_among_the_images_where_the_model_sees_something():
    names = [str(number) for number in range(100)]
    scores = dict.fromkeys(names[:50], 0.1) | {"3": 0.9, "7": 0.3}
    predictions = box_table([(name, "open", 0, 0, 9, 9, score) for name, score in scores.items()])
    images = pd.DataFrame({"image": names, "hash": names, "predicted": [n != "99" for n in names]})
    contents = Contents(["open"], ["open"], images, predictions[:0], predictions, 0.5)
    picks = pick_flagged(contents, 5)["image"].tolist()
    assert set(picks[:3]) == {"3", "7", "99"} and len(set(picks)) == 5
    without_a_model = replace(contents, images=images.assign(predicted=False), threshold=None)
    assert pick_flagged(without_a_model, 5).equals(pick_at_random(without_a_model, 5))


def test_a_review_shows_the_selection_and_knows_the_copies_outside_it(tmp_path, rng):
    pixels = rng.integers(0, 256, (100, 200, 3), "u1")
    photos = {"a.png": pixels, "copy.png": pixels, "b.png": (200, 100), "c.png": (200, 100)}
    plant = Plant(tmp_path, "components", photos).predict([("a.png", "part", 1, 1, 9, 9, 0.5)])
    selection = Selection("image != copy.png", top=1, pick="uncertain")
    with current(plant.dataset) as now:
        material, _ = material_of(now, ReviewOptions(selection=selection))
    ((baseline, _),) = real_samples(material, {})
    assert (baseline.image, baseline.copies) == ("a.png", ["copy.png"])


@pytest.mark.parametrize(("where", "images"), [("image = e.png", 1), ("boxes > 9", 0)])
def test_a_selection_has_the_columns_in_which_it_has_no_value(plant, where, images):
    said = plant.aoi("stats", "--by=shift", f"--where={where}", "--json").stdout
    rows = [(row["value"], row["images"]) for row in json.loads(said)["by"]["shift"]]
    assert rows == [(None, 1)] * images
    assert plant.open(where=where, top=1).stats("manifest.class")["images"] == images


def test_an_export_of_one_split_can_be_filtered_by_a_column_that_is_empty_there(plant, tmp_path):
    options = "--format=csv", "--split=test", "--where=manifest.class = none"
    plant.aoi("export", "line", *options, "--out", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out/images").iterdir()) == ["d.png", "e.png"]
