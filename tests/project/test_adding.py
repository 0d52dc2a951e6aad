"""`aoi add`: what it takes, and that it refuses before it copies."""

import os

import cv2
import numpy as np
import pytest

from aoi.pipeline.catalog import images
from aoi.pipeline.system import files
from aoi.project import params_file
from aoi.project.adding import add as intake
from tests.helpers import put, zipped

CVAT = (
    '<annotations><image name="{}"><box label="chip" xtl="1" ytl="1" xbr="9" ybr="9"/></image>'
    "</annotations>"
)


def picture(seed, suffix=".png"):
    return cv2.imencode(suffix, np.random.default_rng(seed).integers(0, 256, (40, 40), "u1"))[
        1
    ].tobytes()


def folder(root, contents):
    for name, content in contents.items():
        put(root, name, content)
    return root


def add(plant, source, *options, status=0):
    return plant.aoi("add", "line", source, "--task=components", *options, status=status)


def test_a_new_dataset_keeps_the_folders_that_were_put_into_its_raw_folder(plant, tmp_path):
    folder(plant.raw, {"mon/a.png": picture(0), "mon/a.xml": CVAT.format("a.png")})
    said = add(plant, put(tmp_path, "b.png", picture(1)), "--into=tue").stdout
    assert "1 labelled, 1 unlabelled" in said
    assert params_file.read_datasets(plant.root)["line"].annotate.classes == ["chip"]


def test_a_zip_then_one_image_then_a_zip_of_its_labels(plant, tmp_path):
    export = {"mon/a.png": picture(0), "annotations.xml": CVAT.format("mon/a.png")}
    add(plant, put(tmp_path, "task.zip", zipped(export)))
    add(plant, put(tmp_path, "b.png", picture(1)), "--into=tue")
    labels = {"job 2.zip": zipped({"annotations.xml": CVAT.format("b.png")}), "x.dvc": "outs: []"}
    for _ in range(2):
        assert "2 labelled" in add(plant, folder(tmp_path / "more", labels)).stdout
    assert files.walk(plant.raw) == [
        "annotations.xml",
        "job 2.labels/annotations.xml",
        "mon/a.png",
        "tue/b.png",
    ]
    assert not (plant.root / ".aoi/adding").exists()


BAD = {
    "b.txt:1": {"b.png": picture(1), "b.txt": "1 1 900 9 chip"},
    "b.jpg  is truncated": {"b.jpg": picture(1, ".jpg")[:-300]},
    "b.zip  is a truncated": {"b.zip": zipped({"b.png": ""})[:-9]},
    r"caf\xe9.png  its name is not UTF-8": {os.fsdecode(b"caf\xe9.png"): b"x"},
}


@pytest.mark.parametrize("message", BAD)
def test_nothing_is_copied_or_written_if_a_file_is_bad(plant, tmp_path, message):
    source = folder(tmp_path / "in", {"a.png": picture(0)} | BAD[message])
    assert message in add(plant, source, status=2).stderr
    assert not (plant.root / "data").exists() and not params_file.read_datasets(plant.root)


def test_a_run_names_a_file_whose_name_is_not_utf8(plant, tmp_path):
    add(plant, put(tmp_path, "a.png", picture(0)))
    put(plant.raw, os.fsdecode(b"caf\xe9.log"), "")
    assert r"caf\xe9.log" in plant.aoi("stage", "check", "line", status=2).stderr


def test_a_bad_file_can_be_excluded_or_forced_in_and_bars_no_later_file(plant, tmp_path):
    source = folder(tmp_path / "in", {"a.png": picture(0)} | BAD["b.txt:1"])
    assert "b.txt:1" in add(plant, source, "--force", status=1).stderr
    add(plant, put(tmp_path, "c.png", picture(2)), status=1)
    assert (plant.raw / "c.png").exists()
    assert "will stop" in add(plant, source, "--set=ingest.exclude=[b.txt]").stderr  # too little


def test_an_undated_image_is_refused_by_a_date_split_before_it_is_labelled(plant, tmp_path):
    add(plant, folder(tmp_path / "in", {f"2026-04-0{n}/a.png": picture(n) for n in (1, 2, 3)}))
    late = put(tmp_path, "late.png", picture(4))
    assert "late.png  has no date" in add(plant, late, status=2).stderr
    assert len(files.walk(plant.raw)) == 3
    add(plant, late, "--into=2026-04-04")


def test_a_test_split_that_comes_later_is_not_trained_on_unasked(plant, tmp_path):
    def part(name, seeds):
        images = {f"{name}/{seed}.png": picture(seed) for seed in seeds}
        return folder(tmp_path / name, images | {f"{name}/{n}.txt": "1 1 9 9 chip" for n in seeds})

    add(plant, part("train", range(8)), "--set=split.keep_together=copies")
    test = part("test", range(8, 16))
    assert "split.method=given" in add(plant, test, status=2).stderr
    assert "as given" in add(plant, test, "--set=split.method=given").stdout
    assert params_file.read_datasets(plant.root)["line"].split.val_from_train


def test_what_was_read_of_a_new_image_is_kept_unless_it_changed_before_the_copy(
    plant, tmp_path, monkeypatch
):
    source = folder(tmp_path / "source", {"a.png": picture(0), "b.png": picture(1)})
    copy, read_header, read = intake._copy, images.read_header, []
    monkeypatch.setattr(intake, "_copy", lambda *own: (put(source, "b.png", (50, 60)), copy(*own)))
    monkeypatch.setattr(images, "read_header", lambda p: read.append(p[-5:]) or read_header(p))
    add(plant, source)
    plant.stages("ingest")
    assert read == ["a.png", "b.png", "b.png"]
    assert plant.table("images")[["width", "hash"]].to_numpy().tolist() == [
        [40, files.hash_file(plant.raw / "a.png")],
        [50, files.hash_file(plant.raw / "b.png")],
    ]


def test_adding_a_cvat_task_says_how_to_make_its_empty_images_clean(plant, tmp_path):
    labels = CVAT.format("a.png").replace("</annotations>", '<image name="b.png"/></annotations>')
    source = folder(tmp_path / "t", {"a.png": picture(0), "b.png": picture(1), "l.xml": labels})
    said = add(plant, source, "--into=task-12")
    assert "1 labelled, 1 unlabelled" in said.stdout and "annotate.finished" in said.stderr
    said = add(plant, source, "--into=task-12", "--set=annotate.finished=[task-12]")
    assert "1 clean" in said.stdout and "annotate.finished" not in said.stderr
