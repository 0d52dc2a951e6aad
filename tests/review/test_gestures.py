"""Gestures that could save what nobody meant, made in the real App on datasets with no model."""

from urllib.parse import unquote

import httpx
import numpy as np
import pytest

from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.simulation.layout import draw_layout
from tests.helpers import put
from tests.review.driving import GRID, Review, annotator, boxes_of, corrections_of

HEADER = "image,label,x1,y1,x2,y2"


def added(project, source, task, contents, predictions=()):
    """Add a dataset, and return the options that show `predictions` in its review."""
    for name, content in contents.items():
        put(source, name, content)
    project.aoi("add", "line", source, "--task", task, "--set=split.method=given")
    file = put(source.parent, "calls.csv", "\n".join([f"{HEADER},score", *predictions]))
    return ("--predictions", file, "--threshold", "0.5") if predictions else ()


@pytest.fixture
def boards(empty, start, tmp_path):
    """A review of two scans, each of two tiles. The left tile of `a` cuts its first box."""
    copper = ~draw_layout((1200, 640), np.random.default_rng(0)) * np.uint8(255)
    labels = ["a.png,open,580,100,700,160", "a.png,spur,100,300,160,360"]
    labels += ["a.png,spur,200,100,210,110", "b.png,open,100,100,160,160"]
    rows = [f"{name}.png,templates/a.png,test" for name in "ab"]
    contents = {
        **dict.fromkeys(("templates/a.png", "a.png"), copper),
        "b.png": np.rot90(copper, 2),
        "manifest.csv": "\n".join(["image,template,split", *rows]),
        "labels.csv": "\n".join([HEADER, *labels]),
    }
    calls = [
        "a.png,short,101,300,160,360,.9",  # on a label
        "a.png,mousebite,300,400,360,460,.67",
        "a.png,open,301,400,360,460,.14",
        "a.png,open,400,200,460,260,.2",
        "a.png,unexplained,400,500,460,560,.9",
    ]
    return Review(start(empty, *added(empty, tmp_path / "source", "defects", contents, calls)))


MOUSEBITE = ("mousebite", 300, 400, 360, 460)


def test_accept_takes_a_weak_prediction_or_replaces_a_label_only_if_its_box_is_selected(
    boards, empty
):
    tile = boards.samples.find_one({"image": "a.png"})
    calls = {box["confidence"]: box for box in boxes_of(tile, "weak_predictions")}
    calls |= {box["label"]: box for box in boxes_of(tile, "predictions")}

    def accept(*keys, query="", **body):
        """What the App sends, with these boxes selected."""
        labels = [
            {"sample_id": str(tile["_id"]), "label_id": str(calls[key]["_id"])}
            | {"field": "predictions" if isinstance(key, str) else "weak_predictions"}
            for key in keys
        ]
        body |= {"dataset": "line", "target_labels": True, "changes": {"accept": True}}
        url = f"{boards.address}/tag{query}"
        answer = httpx.post(url, json=body | {"labels": labels}, timeout=60, trust_env=False)
        headers = answer.raise_for_status().headers
        return unquote(headers.get("X-Aoi-Question") or headers["X-Aoi-Notice"])

    def labels():
        return sorted(box["label"] for box in boxes_of(boards.stored(tile)))

    assert accept() == "Nothing is selected. Really add accept to this view's 4 samples?"
    assert "Accepted 0 and left 2" in accept(query="?confirmed", label_fields=["weak_predictions"])
    assert "'unexplained' is not one of annotate.classes" in accept("unexplained")
    assert labels() == ["open", "spur", "spur"]
    patches = {"_cls": "fiftyone.core.stages.ToPatches", "kwargs": [["field", "predictions"]]}
    assert "Accepted 1 and left 2" in accept(query="?confirmed", view=[patches])
    assert "Accepted 0 and left 5" in accept(sample_ids=[str(tile["_id"])])
    assert labels() == ["mousebite", "open", "spur", "spur"]
    assert accept("short", 0.2) == ""
    boards.end()
    assert sorted(correction.now for correction in corrections_of(empty)) == [
        MOUSEBITE,
        ("open", 400, 200, 460, 260),
        ("short", 101, 300, 160, 360),
    ]


@pytest.mark.slow
def test_boxes_at_a_tiles_edge_and_tags_in_the_grid(boards, empty):
    left, right = boards.samples.find({"image": "a.png"})
    cut, _, small = boxes_of(left)

    def in_the_right_tile():
        return [box["bounding_box"] for box in boxes_of(boards.stored(right))]

    with annotator(boards) as app:
        whole = in_the_right_tile()
        app.visit("all-images", left)
        app.annotate()
        app.delete(cut)
        app.until(lambda: not in_the_right_tile())
        app.undo()
        app.until(lambda: in_the_right_tile() == whole)
        for box in (cut, small):
            app.part("select-action").click()
            x, y = app.click_box(left, box)
            before = boxes_of(boards.stored(left))
            app.drag((x, y), (x + 30, y + 10))
            app.until(lambda before=before: boxes_of(boards.stored(left)) != before)
            app.back()
        app.select(small)
        app.set_number("width", 0.0002)
        app.notice("2 px or more")

        app.visit()
        app.select_in_grid(app.thumbnail("a.png").first)
        app.tag("accept", "label", GRID)
        question = app.tag("clean", place=GRID, answer=False)
        assert question.endswith("add clean to this view's 4 samples? That deletes 6 boxes.")
        app.tag("exclude", place=GRID, answer=True)
        app.until(lambda: app.thumbnail("excluded").count() == 4)
        boards.end(page=app.page)

    corrections = {
        correction.was: correction.now
        for correction in corrections_of(empty)
        if correction.is_about_a_box
    }
    assert corrections.pop(None) == MOUSEBITE and len(corrections) == 2
    for was, now in corrections.items():
        step = np.subtract(now.xyxy, was.xyxy)
        assert step[:2] == pytest.approx(step[2:], abs=0.02) and step[0] > 30


def photo(seed):
    return np.random.default_rng(seed).integers(140, 170, (240, 320, 3), np.uint8)


@pytest.mark.slow
def test_boxes_and_verdicts_on_anomalies(empty, start, tmp_path):
    mask = np.zeros((240, 320), np.uint8)
    mask[40:100, 60:140] = 255
    names = "cleaned", "moved", "drawn"
    contents = {f"test/defective/{name}.png": photo(seed) for seed, name in enumerate(names)}
    contents |= {f"ground_truth/defective/{name}_mask.png": mask for name in names[:2]}
    contents |= {f"train/good/{seed}.png": photo(seed) for seed in range(3, 8)}
    calls = ["test/defective/drawn.png,no part,0,0,320,240,1"]
    review = Review(start(empty, *added(empty, tmp_path / "source", "anomalies", contents, calls)))
    cleaned, moved, drawn = (
        review.samples.find_one({"image": f"test/defective/{name}.png"}) for name in names
    )
    assert (drawn["wrong_classes"], drawn["misses"], moved["misses"]) == (0, 0, 1)
    with annotator(review) as app:
        app.open_by_id(cleaned["_id"])
        app.tag("clean")
        app.part("sidebar-entry-verdict").get_by_text("good").wait_for()
        app.open_by_id(moved["_id"], "annotate")
        x, y = app.click_box(moved, boxes_of(moved)[0])
        app.drag((x, y), app.point(moved, 150 / 992, 70 / 240))
        app.until(lambda: boxes_of(review.stored(moved)) != boxes_of(moved))
        app.open_by_id(drawn["_id"], "annotate")
        frame = app.part(f"annotate-label-{boxes_of(drawn)[0]['_id']}")
        frame.wait_for()
        app.draw(drawn, (200 / 992, 0.5), (260 / 992, 0.75))
        app.back()
        box = boxes_of(review.stored(drawn))[-1]
        app.part(f"annotate-label-{box['_id']}").wait_for()
        frame.wait_for(state="detached")
        assert "conflict" not in review.end(page=app.page)
    empty.stages("ingest", "annotate")
    boxes = empty.table("boxes").set_index("image")[XYXY]
    assert boxes.index.tolist() == [drawn["image"], moved["image"]]
    np.testing.assert_allclose(boxes, [[200, 120, 260, 180], [110, 40, 190, 100]], atol=2)


@pytest.mark.slow
def test_a_text_is_typed_undone_emptied_and_shown(empty, start, tmp_path):
    rows = [f"{name}.png,good,test,AB12" for name in "abc"]
    contents = {f"{name}.png": photo(seed) for seed, name in enumerate("abc")}
    contents["manifest.csv"] = "\n".join(["image,verdict,split,text", *rows])
    review = Review(start(empty, *added(empty, tmp_path / "source", "codes", contents)))
    with annotator(review) as app:
        for name, text in (("a", "AB12x"), ("b", ""), ("c", "CD34")):
            frame = review.samples.find_one({"image": f"{name}.png"})
            app.open_by_id(frame["_id"], "annotate")
            app.type_text(frame, text)
            if name == "a":
                app.undo()
                app.until(lambda frame=frame: review.stored(frame)["text"] == "AB12")
            app.back()
        app.close()
        app.thumbnail("CD34").wait_for()
        review.end(page=app.page)
    assert {correction.file: correction.now for correction in corrections_of(empty)} == {
        "b.png.jsonl": "",
        "c.png.jsonl": "CD34",
    }
    review = Review(start(empty))
    assert [frame["text"] for frame in review.samples.find()] == ["AB12", "", "CD34"]
    review.end()
