import json
import shutil
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

import aoi
from aoi.pipeline.catalog.csv_io import csv_text
from tests.curation.plant import Plant
from tests.helpers import Folder, put

both_tools = pytest.mark.parametrize("tool", ["cvat", "label-studio"])
A = [("open", 20, 10, 60, 40), ("open", 100, 10, 140, 40), ("short", 100, 50, 140, 90)]
CALLS = [("spur", 30, 30, 70, 70), ("short", 120, 30, 150, 60)]
NEW = ("copper", 160, 60, 190, 90)


@both_tools
def test_pre_labels_are_the_calls_and_stay_no_labels_until_checked(plant, tool):
    before, task = plant.states(), plant.send(tool)
    assert [box for box in task.shown["d"] if box[0] != "aoi-unchecked"] == CALLS
    assert task.shown["a"] == A
    assert task.back().stdout.startswith(
        "line: 0 corrections on 0 images; 3 unchanged, 2 not checked"
    )
    assert plant.states() == before
    elsewhere = Folder(task.out)
    assert elsewhere.errors == [] and len(elsewhere.boxes) == 4
    assert list(elsewhere.states.values()) == list(before.values())

    task.check("d"), task.check("e")
    assert "3 corrections on 2 images" in task.back().stdout
    assert plant.boxes("d.png") == sorted(CALLS) and plant.states()["e.png"] == "clean"
    assert "0 corrections" in task.back().stdout


@both_tools
def test_every_kind_of_edit_comes_back_and_so_do_second_thoughts(plant, tool):
    task = plant.send(tool)
    task.shown["a"] = [("spur", *A[0][1:]), ("open", 101, 10, 140, 40), NEW]
    task.shown["b"] = [("aoi-checked", 20, 10, 60, 40)] if tool == "cvat" else []
    task.shown["c"] = [NEW]
    task.check("d"), task.check("e")
    task.back()
    assert plant.boxes("a.png") == sorted(task.shown["a"]) and plant.boxes("c.png") == [NEW]
    assert plant.states()["b.png"] == plant.states()["e.png"] == "clean"

    assert "as it was sent" in plant.aoi("import", "line", task.out, status=1).stderr
    assert plant.boxes("a.png") == sorted(task.shown["a"])

    older = task.dump()
    task.shown["a"] = A
    task.shown["d"] = task.shown["d"][2:]
    task.shown["e"].append(NEW)
    task.back()
    assert plant.boxes("a.png") == A and plant.boxes("e.png") == [NEW]
    assert plant.states()["d.png"] == "clean"
    assert "newer export" in plant.aoi("import", "line", older, status=1).stderr
    assert plant.boxes("a.png") == A


def test_a_fix_made_meanwhile_stays_and_a_rival_one_is_a_conflict(plant):
    plant.correction("a.png", A[2], None)
    task = plant.send("cvat")
    plant.correction("a.png", A[0], ("spur", *A[0][1:]))
    plant.correction("b.png", None, NEW)
    task.shown["a"].pop()
    task.back()
    assert plant.boxes("a.png") == [("spur", *A[0][1:])] and NEW in plant.boxes("b.png")

    task.shown["a"] = [("mousebite", *A[0][1:])]
    assert "1 conflict" in task.back().stderr
    with pytest.raises(aoi.InputError, match=r"set mousebite .* Ann set spur"):
        plant.open()


def test_two_annotators_who_disagree_are_a_conflict(plant):
    first, second = plant.send("cvat"), plant.send("label-studio")
    first.check("d"), second.check("d")
    first.back(), second.back()
    assert plant.boxes("d.png") == sorted(CALLS)
    second.shown["d"][0] = ("open", *CALLS[0][1:])
    assert "1 conflict" in second.back().stderr


def test_edits_follow_a_moved_image_and_a_renamed_class(plant):
    task = plant.send("cvat")
    aoi.rename_class("line", ["open", "spur"], "break", project=plant.root)
    (plant.raw / "d.png").rename(plant.raw / "moved.png")
    put(plant.raw, "manifest.csv", "image\n")
    task.shown["a"].pop(0)
    assert "1 correction on 1 image; 2 unchanged, 2 not checked" in task.back().stdout
    task.check("d")
    task.back()
    assert plant.boxes("a.png") == [("break", *A[1][1:]), A[2]]
    assert plant.boxes("moved.png") == [("break", *CALLS[0][1:]), CALLS[1]]


def test_work_that_cannot_be_taken_is_listed_and_not_guessed_at(plant):
    plant.predict([("e.png", "unexplained", 10, 10, 50, 50, 0.9)])
    before, task = plant.states(), plant.send("cvat")
    task.shown["a"] = task.shown["c"] = []  # as if annotations.xml had never been uploaded
    task.shown["b"].append(NEW)
    put(plant.raw, "b.png", np.zeros((100, 200), "u1"))
    task.shown["d"].append(NEW)
    task.check("e")
    left = aoi.import_labels("line", task.dump(), project=plant.root).left
    reasons = {name.split("_")[1]: reason for name, reason in left.items()}
    wanted = {"a": "no box at all", "b": "replaced", "d": "still has", "e": "no class"}
    assert reasons.keys() == wanted.keys() and all(wanted[k] in reasons[k] for k in wanted)
    task.shown["d"] = []
    assert "Not taken: 4 images" in task.back(status=1).stderr and plant.states() == before

    task.shown["c"] = [NEW, ("scratch", 1, 1, 9, 9)]
    assert "Nothing was taken" in task.back(status=2).stderr and plant.states() == before


def test_the_marker_holds_in_a_format_that_has_only_boxes(plant, tmp_path):
    task = plant.send("cvat", "--where=state = unlabelled")
    back = tmp_path / "back"
    put(back, "obj.names", "spur\naoi-unchecked\naoi-checked\n")
    for stem, marker in (("d", 1), ("e", 2)):
        name = f"obj_train_data/{task.names[stem]}"
        put(back, name, (task.out / "images" / task.names[stem]).read_bytes())
        put(back, name.replace(".png", ".txt"), f"0 .25 .5 .2 .4\n{marker} .01 .02 .02 .04\n")
    assert "aoi import" in plant.aoi("add", "line", back, status=2).stderr
    plant.aoi("import", "line", shutil.make_archive(back, "zip", back), status=1)
    assert plant.states()["d.png"] == "unlabelled" and plant.boxes("e.png") == CALLS[:1]
    assert [box[1:] for box in Folder(back).boxes] == CALLS[:1]


def test_predictions_that_label_studio_turned_into_annotations_are_not_checked(plant):
    task = plant.send("label-studio", "--where=state = unlabelled")
    for own, seconds in zip(task.tasks, (None, 2.5)):
        made = {"result": own["predictions"][0]["result"], "parent_prediction": 7}
        own["annotations"] = [made | {"lead_time": seconds}]
    plant.aoi("import", "line", put(task.out, "back.json", json.dumps(task.tasks)))
    assert [plant.states()[name] for name in ("d.png", "e.png")] == ["unlabelled", "clean"]


def test_a_frame_comes_back_as_its_verdict(tmp_path):
    frames = dict.fromkeys(("good/a.png", "defective/b.png", "c.png", "d.png"), (200, 100))
    plant = Plant(tmp_path, "codes", frames).predict([("c.png", "defective", 0, 0, 200, 100, 0.7)])
    task = plant.send("label-studio")
    assert "0 corrections" in task.back().stdout
    task.shown["a"], task.shown["b"] = [("defective", 5, 5, 9, 9)], []
    task.check("c"), task.check("d")
    task.back()
    verdicts = plant.open().images.set_index("image")["verdict"]
    assert [verdicts[name] for name in frames] == ["defective", "good", "defective", "good"]


def test_a_photo_of_anomalies_comes_back_with_its_boxes(tmp_path):
    names = [f"defective/{name}.png" for name in "abcd"]
    marks = [f"{names[n]},scratch,{x},10,{x + 20},40" for n in (0, 1, 2) for x in (20, 60)]
    contents = dict.fromkeys(names, (200, 100))
    contents["labels.csv"] = "\n".join(["image,label,x1,y1,x2,y2", *marks])
    plant = Plant(tmp_path, "anomalies", contents)
    task = plant.send("label-studio")
    assert "0 corrections" in task.back().stdout
    box = ("defective", 100, 50, 140, 90)
    task.shown["b"], task.shown["c"] = [box], []
    task.shown["d"].append(box)
    task.back()
    assert "0 corrections" in task.back().stdout
    merged = ("defective", 20, 10, 80, 40)
    assert [plant.boxes(name) for name in names] == [[merged], [box], [], [box]]
    assert plant.states()[names[2]] == "clean"


def test_images_leave_as_a_browser_shows_them_under_names_that_no_tool_changes(tmp_path, rng):
    pixels = rng.integers(0, 256, (100, 200, 3), "u1")
    deep = pixels[..., 0].astype("u2") * 16
    contents = {"x/板 #1.tif": pixels, "y/板 #1.tif": pixels[::-1], "z.png": deep, "zz.jpg": pixels}
    plant = Plant(tmp_path / "plant", "components", contents)
    done = aoi.export_dataset("line", tmp_path / "out", "cvat", project=plant.root)
    first, second, third, fourth = sorted(tmp_path.glob("out/images/*"))
    assert done.unpredicted == 4 and first.name == f"000001__1_{done.record.stem}.png"
    assert np.array_equal(cv2.imread(first), pixels) and second.suffix == ".png"
    assert cv2.imread(third).max() > 200
    assert fourth.read_bytes() == (plant.raw / "zz.jpg").read_bytes()


def test_a_tag_or_a_flag_is_taken_or_listed(plant):
    task = plant.send("cvat")
    task.shown["b"] = task.shown["d"] = task.shown["e"] = []
    path = task.dump()
    root = ElementTree.parse(path)
    a, b, _, d, e = root.findall("image")
    ElementTree.SubElement(a[0], "attribute", name="difficult").text = "true"
    for image, tag in ((b, "blurred"), (d, "defective"), (e, "good")):
        ElementTree.SubElement(image, "tag", label=tag)
    root.write(path)
    left = aoi.import_labels("line", path, project=plant.root).left
    assert [name.split("_")[1] for name in left] == ["a", "b", "d"]
    assert plant.boxes("a.png") == A and plant.states()["e.png"] == "clean"


def test_an_image_that_nobody_opened_in_cvat_is_not_clean_whatever_tool_it_was_sent_to(plant):
    before, task = plant.states(), plant.send("label-studio")
    images = "".join(f'<image name="{name.rpartition("/")[2]}"/>' for name in task.names.values())
    back = put(plant.root, "back.xml", f"<annotations>{images}</annotations>")
    done = aoi.import_labels("line", back, project=plant.root)
    assert sorted(name.split("_")[1] for name in done.left) == ["a", "b", "d", "e"]
    assert (done.fixes, done.unchanged, done.warnings) == (0, 1, []) and plant.states() == before


def test_odd_characters_in_names_and_cells_survive_an_export_as_csv(tmp_path):
    names = ["a\rb.png", "a\nb.png", "a\r\nb.png", "# a.png", '=a,"b";\t-c.png']
    manifest = csv_text(["image", "note"], [[name, name] for name in names])
    labels = csv_text(["image", "label", "x1", "y1", "x2", "y2"], [[n, *NEW] for n in names])
    contents = dict.fromkeys([*names, "golden.png"], (200, 100))
    plant = Plant(tmp_path / "p", contents=contents | {"manifest.csv": manifest, "l.csv": labels})
    plant.aoi("export", "line", "--format=csv", "--out", tmp_path / "out")
    back = Folder(tmp_path / "out")
    assert not back.errors and back.boxes == sorted((f"images/{name}", *NEW) for name in names)
    assert all(back.images[f"images/{name}"]["columns"] == [("note", name)] for name in names)


def test_a_name_that_starts_with_a_space_never_gets_its_namesakes_labels(tmp_path):
    contents = dict.fromkeys([" a.png", "a.png", "golden.png"], (200, 100))
    plant = Plant(tmp_path / "p", contents=contents)
    said = plant.aoi("export", "line", "--format=csv", "--out", tmp_path / "out", status=2).stderr
    assert "both be written as images/a.png" in said
