"""A dataset whose photos have a good board, with the default model trained for a few steps."""

import json

import cv2
import numpy as np
import pytest

from aoi.pipeline.annotations.corrections import Correction, add_corrections, timestamp
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from tests.components.boards import Board, write_labels
from tests.conftest import reproduced
from tests.helpers import put

pytestmark = pytest.mark.slow
GOOD = "good/board.jpg"
FAULTS = ("shifted", "resistors"), ("turned", "diodes")


class ComparedLine:
    def write(self, folder):
        Board().save(folder / GOOD, seed=99)
        Board(1).save(folder / "other.jpg")
        Board().save(folder / "new.jpg", labelled=False, seed=7, angle=10)
        put(folder, "good/board-pos.csv", Board().placement())
        rows = [
            "image,template,verdict,split",
            f"{GOOD},,,train",
            "other.jpg,,,val",
            "new.jpg,,,train",
        ]
        for number in range(4):
            board, path = Board(), folder / f"{number}.jpg"
            faults = FAULTS if number < 3 else ()
            boxes = [board.spoil(fault, board.nth(kind, number)) for fault, kind in faults]
            photo, mapped = board.photograph(number)
            cv2.imwrite(str(path), photo)
            if number == 2:  # a fault that is not labelled, so that its call is false
                faults, boxes = faults[:1], boxes[:1]
            if faults:
                write_labels(path, photo, [fault for fault, _ in faults], mapped(boxes))
            rows.append(f"{path.name},{GOOD},{'' if faults else 'good'},")
        put(folder, "manifest.csv", "\n".join(rows))


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    settings = ["train.steps=12", "synthesize.tiles=2"]
    return reproduced(tmp_path_factory, "components", ComparedLine(), settings, "compared")


def test_the_default_model_trains_on_parts_alone(line):
    assert (line.root / "models/line/expert.onnx").exists()
    assert set(line.table("trainset")["image"]) == {GOOD, "other.jpg"}


def test_escapes_and_false_calls_are_counted_by_part(line):
    metrics, board = line.metrics(), Board()
    keys = (
        "faults",
        "escapes",
        "false_calls",
        "bad_passed",
        "bad_images",
        "good_rejected",
        "good_images",
    )
    assert [metrics[key] for key in keys] == [5, 0, 1, 0, 3, 0, 1]
    assert metrics["sound_parts"] == 4 * len(board.boxes) - 5
    page = (line.root / "reports/line/report.html").read_text()
    assert "Calls by part" in page and f"{board.names[board.nth('diodes', 2)]} (10k, " in page
    assert "escapes 0 of 5" in line.aoi("status").stdout


def test_a_correction_of_the_good_board_reaches_the_line_and_compare_sees_it(line, tmp_path):
    line, board = line.copy(tmp_path / "project"), Board()
    labels = line.table("boxes").query("image == @GOOD")
    place = board.photograph(99)[1](board.boxes[board.nth("diodes", 0)])
    diode = labels.iloc[geometry.iou(labels[geometry.XYXY].to_numpy(), place).argmax()]
    digest = line.table("images").set_index("image").loc[GOOD, "hash"]
    fields = {"subject": diode["box_id"], "was": Box.of_row(diode), "now": None, "id": "a"}
    deleted = Correction(**fields, who="me", when=timestamp(), image_hash=digest)
    add_corrections(line.root / "data/corrections/line", GOOD, [deleted])
    line.repro()
    answer = line.aoi(
        "inspect", "models/line", line.raw / "3.jpg", "--template", line.raw / GOOD, "--json"
    )
    assert {"parts": len(labels) - 1, "parts_from": "dataset"}.items() <= json.loads(
        answer.stdout
    ).items()
    assert "escapes" in line.aoi("compare", "HEAD", status=None).stdout


def test_a_placement_gives_pre_labels(line, tmp_path):
    line, board = line.copy(tmp_path / "project"), Board()
    options = "--placement", line.raw / "good/board-pos.csv", "--out", tmp_path / "out"
    line.aoi("export", "line", "--format=cvat", *options)
    (record,) = (line.root / "data").rglob("handoffs/line/*.json")
    sent = next(
        each
        for each in json.loads(record.read_text())["images"].values()
        if each["image"] == "new.jpg"
    )
    boxes = [box for box in sent["prelabels"] if box[0] != "aoi-unchecked"]
    assert [box[0] for box in boxes] == board.classes
    truth = board.photograph(7, angle=10)[1](board.boxes)
    assert geometry.iou(np.array([box[1:] for box in boxes]), truth).min() > 0.5
