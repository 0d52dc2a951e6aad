"""An annotator at work in the real App, in Chromium. Each launch serves several checks."""

import re
import shutil

import cv2
import numpy as np
import pytest

from aoi.pipeline.annotations.corrections import Correction, add_corrections
from aoi.pipeline.geometry.boxes import XYXY
from tests.helpers import put
from tests.review.driving import Annotator, Review, annotator, boxes_of, corrections_of


def labels_by_id(sample):
    return {box["_id"]: box["label"] for box in boxes_of(sample)}


def test_an_edit_in_any_view_changes_only_what_was_touched(assembly, start, tmp_path):
    project = assembly.copy(tmp_path / "project")
    before = project.table("boxes").set_index(["image", "box_id"])
    review = Review(start(project))
    photo = review.samples.find_one()
    assert cv2.imread(photo["filepath"]).shape == (800, 1100, 3)
    first, second, third, fourth, *_ = [b for b in boxes_of(photo) if b["label"] == "diodes"]
    expected = labels_by_id(photo)

    def is_stored():
        return labels_by_id(review.stored(photo)) == expected

    with annotator(review) as app:
        page = app.page
        app.thumbnail(photo["image"]).wait_for()  # by its name
        assert app.part("entry-count-all").first.inner_text() == "6"  # no synthetic sample

        # A sidebar filter, made into a view. The sample is closed right after the edit.
        app.part("sidebar-field-arrow-enabled-ground_truth").click()
        app.part("checkbox-diodes").click()
        app.part("action-convert-filters-to-view-stages").click()
        page.get_by_text("FilterLabels").wait_for(state="attached")
        app.save_view("diodes")
        app.open(app.thumbnail(photo["image"]))
        app.annotate()
        app.select(second)
        app.set_class("resistors")
        app.close()
        expected[second["_id"]] = "resistors"
        app.until(is_stored)

        # A deletion, undone; one that stays; and a new box.
        app.open(app.thumbnail(photo["image"]))
        app.part(f"annotate-label-{second['_id']}").get_by_text("resistors").wait_for()
        app.draw(photo, (0.6, 0.01), (0.7, 0.06))
        app.set_class("ICs")
        app.back()
        app.delete(first)
        app.part("undo-button").click()
        app.delete(third)
        (drawn,) = labels_by_id(review.stored(photo)).keys() - expected.keys()
        expected[drawn] = "ICs"
        del expected[third["_id"]]
        app.until(is_stored)

        # What would delete hidden labels is refused.
        app.part("explore").click()
        app.tag("clean")
        app.notice("labels that this view hides")
        app.close()
        app.run_operator("clear_sample_field", field_names=["ground_truth"])
        app.notice("ground_truth belongs to the review")
        assert is_stored()

        # A patches view.
        app.part("action-clips-patches").click()
        app.part("popout").get_by_text("ground_truth").click()
        page.get_by_text("ToPatches").wait_for(state="attached")
        app.part("entry-counts").get_by_text("patches").wait_for()
        app.open_by_id(fourth["_id"], "annotate")
        app.set_class("capacitors")
        expected[fourth["_id"]] = "capacitors"
        app.until(is_stored)
        app.part("explore").click()
        app.tag("exclude")
        app.notice("a patch has no sample tags")

        # A synthetic sample.
        synthetic = review.samples.find_one({"synthetic": True})
        app.visit("synthetic", synthetic)
        app.annotate()
        app.select(boxes_of(synthetic)[0])
        page.keyboard.press("Delete")
        app.notice("synthetic samples")
        app.part(f"annotate-label-{boxes_of(synthetic)[0]['_id']}").wait_for()
        assert review.stored(synthetic) == synthetic

        # Two tabs with different lists of labels. The last edit races Ctrl-C.
        app.visit("all-images", photo)
        app.annotate()
        other = Annotator(page.context.new_page(), review)
        other.visit("all-images", photo)
        other.annotate()
        gone, last = [b for b in boxes_of(photo) if b["label"] == "capacitors"][:2]
        other.delete(gone)
        other.page.close()
        app.part(f"annotate-label-{gone['_id']}").wait_for(state="detached")
        app.select(last)
        app.set_class("ICs")
        said = review.end(page=page)

    assert re.fullmatch(r"Saved 6 corrections on 1 image .*\n", said)
    project.stages("annotate")
    after = project.table("boxes").set_index(["image", "box_id"])
    ((image, new_id),) = after.index.difference(before.index)
    assert after.loc[image, new_id].tolist() == [
        "ICs",
        *(pytest.approx(edge, abs=2) for edge in (660, 8, 770, 48)),
    ]
    for box, label in ((second, "resistors"), (fourth, "capacitors"), (last, "ICs")):
        before.loc[(image, box["box_id"]), "label"] = label
    before = before.drop([(image, box["box_id"]) for box in (third, gone)])
    assert after.drop((image, new_id)).sort_index().equals(before.sort_index())


@pytest.mark.slow
def test_a_part_of_the_wrong_class_is_queued_and_its_prediction_can_be_clicked(
    assembly, start, tmp_path
):
    project = assembly.copy(tmp_path / "project")
    image = project.scans("train")[0]
    boxes = project.table("boxes").query("image == @image and label == 'ICs'")
    chip = boxes.loc[(boxes["x2"] - boxes["x1"]).idxmax()]
    was = ("ICs", *chip[XYXY])
    plant(project, image, chip["box_id"], was, ("diodes", *was[1:]), "ann")
    review = Review(start(project))
    photo = review.samples.find_one({"image": image})
    label = next(box for box in boxes_of(photo) if box["box_id"] == chip["box_id"])
    assert (label["outcome"], label["eval"]) == ("wrong class", "tp")
    # Put the prediction exactly under the label.
    calls = boxes_of(photo, "predictions")
    nearest = np.abs(np.array([c["bounding_box"] for c in calls]) - label["bounding_box"]).sum(1)
    place = {f"predictions.detections.{nearest.argmin()}.bounding_box": label["bounding_box"]}
    review.edit(photo, {"$set": place | {"weak_predictions.detections": []}})
    x, y, _, height = label["bounding_box"]

    with annotator(review) as app:
        page = app.page
        app.choose_view("wrong class")
        app.open(app.thumbnail(image))
        left, middle = app.point(photo, x, y + height / 2)
        app.select_in_viewer((left - 5, middle))
        app.tag("accept", "label")
        assert labels_by_id(review.stored(photo))[label["_id"]] == "ICs"

        # Captions take no clicks: each small part is reached at its own centre.
        app.annotate()
        for box in sorted(boxes_of(photo), key=lambda box: np.prod(box["bounding_box"][2:]))[:4]:
            app.click_box(photo, box)
            app.back()
        assert "Saved 1 correction" in review.end(page=page)
    assert max(corrections_of(project), key=lambda correction: correction.when).now[0] == "ICs"


def plant(project, image, subject, was, now, who):
    image_hash = project.table("images").set_index("image")["hash"][image][:12]
    correction = Correction(
        subject=subject,
        was=was,
        now=now,
        who=who,
        when="2026-01-01T00:00:00Z",
        image_hash=image_hash,
        id=who,
    )
    add_corrections(project.root / "data/corrections/line", image, [correction])


@pytest.mark.slow
def test_tiles_conflicts_and_clean_on_scans_before_any_training(project, start):
    image, disputed, unlabelled, *_ = project.scans("train")
    put(project.raw, image.replace(".png", ".txt"), "390 290 510 410 1")  # in every tile
    put(project.raw, disputed.replace(".png", ".txt"), "390 290 510 410 1")
    (project.raw / unlabelled).with_suffix(".txt").unlink()
    project.sh("dvc", "add", "data/raw/line")
    project.commit()
    project.stages("annotate")
    before = project.table("boxes").set_index("image")
    shutil.rmtree(project.root / "models/line")
    box_id, was = before["box_id"][disputed], ("open", 390, 290, 510, 410)
    plant(project, disputed, box_id, was, ("short", 330, 250, 510, 410), "ann")
    plant(project, disputed, box_id, was, ("spur", *was[1:]), "bob")
    assert "Run `aoi review line`" in project.aoi("stage", "annotate", "line", status=2).stderr

    review = Review(start(project))
    assert "1 conflict to settle" in review.said
    with annotator(review) as app:
        page = app.page
        page.wait_for_url(re.compile("view=conflicts"))
        tile = review.samples.find_one({"image": disputed})
        app.open(app.thumbnail("bob set spur").first)
        anns = next(box for box in boxes_of(tile, "proposals") if box["who"] == "ann")
        x, y, width, height = anns["bounding_box"]
        # Inside Ann's box, on the side where it reaches beyond Bob's.
        edge = x + 0.003 if x < boxes_of(tile)[0]["bounding_box"][0] - 0.01 else x + width - 0.003
        app.select_in_viewer(app.point(tile, edge, y + height / 2))
        app.tag("accept", "label")
        assert not review.samples.find_one({"conflicts.0": {"$exists": True}})
        app.close()

        # One box, dragged in one tile and then resized in another, which was on screen before.
        app.choose_view("all images")
        left, right, *_ = review.samples.find({"image": image})
        app.open_by_id(right["_id"], "annotate")
        app.part(f"annotate-label-{boxes_of(right)[0]['_id']}").wait_for()
        app.open_by_id(left["_id"], "annotate")
        start_point = app.click_box(left, boxes_of(left)[0])
        app.drag(start_point, (start_point[0] + 12, start_point[1] - 20))
        app.until(lambda: boxes_of(review.stored(right)) != boxes_of(right))
        zoom = (app.point(left, 1, 0)[0] - app.point(left, 0, 0)[0]) / left["metadata"]["width"]
        app.open_by_id(right["_id"], "annotate")
        app.select(boxes_of(right)[0])
        app.set_number("height", 60 / 640)

        # A box, and then `clean`, on one tile of a scan that nobody has labelled.
        tile = review.samples.find_one({"image": unlabelled})
        app.open_by_id(tile["_id"], "annotate")
        app.draw(tile, (0.02, 0.05), (0.06, 0.15))
        app.part("explore").click()
        app.close()
        app.choose_view("unlabelled")  # the scan's other tiles must stay in the queue
        app.until(lambda: app.thumbnail(unlabelled).count() == 4)
        assert review.stored(tile)["state"] == "labelled"
        app.open_by_id(tile["_id"])
        app.tag("clean")
        app.notice("stays unlabelled until all 4 tiles are tagged clean")
        said = review.end(page=page)

    assert "Saved 2 corrections" in said and "conflict" not in said
    project.stages("annotate")
    after = project.table("boxes").set_index("image")
    assert after.loc[disputed, ["label", *XYXY]].tolist() == ["short", 330, 250, 510, 410]
    assert project.table("labels").set_index("image")["state"][unlabelled] == "unlabelled"
    x1, y1, x2, y2 = after.loc[image, XYXY]
    turn = np.cos(np.radians(project.table("alignments").set_index("image")["angle"][image]))
    np.testing.assert_allclose([x1 - 390, x2 - x1, y2 - y1], [turn * 12 / zoom, 120, 60], atol=4)


@pytest.mark.slow
def test_the_later_tag_on_a_frame_holds(bottling, start, tmp_path):
    project = bottling.copy(tmp_path / "project")
    (good, drawn_on, *_), (bad, emptied, *_) = project.scans("test", "clean"), project.scans("test")
    review = Review(start(project))
    frames = {frame["image"]: frame for frame in review.samples.find({"split": "test"})}
    assert [sum(f[key] for f in frames.values()) for key in ("misses", "false_calls")] == [
        project.metrics()[key] for key in ("escapes", "false_calls")
    ]
    with annotator(review) as app:
        page = app.page
        app.open_by_id(frames[bad]["_id"])
        assert app.has_colour(frames[bad], lambda r, g, b: r > 180 and g < 150 and b < 90)
        app.tag("clean")
        assert boxes_of(review.stored(frames[bad])) == []
        app.tag("defective")
        assert review.stored(frames[bad])["tags"] == ["defective"]
        review.edit(frames[good], {"$set": {"tags": ["defective"]}})
        app.open_by_id(frames[good]["_id"])
        app.tag("clean")
        assert review.stored(frames[good])["tags"] == ["clean"]
        # A script draws the box that stands for the verdict, and deletes another.
        review.edit(frames[drawn_on], {"$set": {"ground_truth": frames[bad]["ground_truth"]}})
        review.edit(frames[emptied], {"$set": {"ground_truth.detections": []}})
        assert frames[good]["text"] == frames[good]["read_text"] and frames[bad]["reject_reason"]
        review.edit(frames[good], {"$set": {"text": "A1|B2"}})
        # Typing in the model's reading, and undoing it.
        app.open_by_id(frames[drawn_on]["_id"], "annotate")
        app.type_text(frames[drawn_on], "slip")
        app.undo()
        app.until(lambda: review.stored(frames[drawn_on])["text"] == frames[drawn_on]["read_text"])
        assert "conflict" not in review.end(page=page)
    project.stages("annotate")
    assert project.table("labels").set_index("image")["text"].dropna().to_dict() == {good: "A1|B2"}
    verdicts = project.table("labels").set_index("image")["verdict"]
    assert verdicts[[good, bad]].tolist() == ["good", "defective"]
    assert verdicts[[drawn_on, emptied]].tolist() == ["defective", "good"]
