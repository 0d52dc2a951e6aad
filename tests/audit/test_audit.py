import json
import shutil

import cv2
import numpy as np
import pandas as pd

from aoi.pipeline.audit.labels import check_balance
from aoi.pipeline.audit.pixels import check_copies
from tests.helpers import box_table, put


def findings(project, status=0):
    return json.loads(project.aoi("audit", "line", "--json", status=status).stdout)["findings"]


def test_a_sound_dataset_has_no_errors_and_no_false_alarms_about_files(project):
    assert {f["check"] for f in findings(project)} <= {
        "class-balance",
        "likely-label-error",
        "poor-alignment",
    }


def test_planted_faults_are_found_with_no_rebuild(project):
    raw, (first, second, third, *_) = project.raw, project.scans("train")
    last_day = project.scans("test")[0].rpartition("/")[0]

    def plant(name, source, pixels=None):
        target = f"{last_day}/{source.rpartition('/')[2][:8]}_{name}"
        put(raw, target, (raw / source).read_bytes() if pixels is None else pixels)
        shutil.copy((raw / source).with_suffix(".txt"), (raw / target).with_suffix(".txt"))
        return target

    copy = plant("copy.png", first)
    resaved = plant("resaved.jpg", second, cv2.imread(str(raw / second), 0))
    dim = plant("dim.png", third, cv2.imread(str(raw / third), 0)[::-1, ::-1] // 3)
    mirrored = plant("mirrored.png", third, cv2.imread(str(raw / third), 0)[::-1].copy())
    labels = (raw / first).with_suffix(".txt")
    labels.write_text(labels.read_text() * 2 + "5 5 5 9 1\n")
    put(raw, "gone.txt", "1 1 9 9 1")

    found = findings(project, status=1)
    text = {(f["severity"], f["check"]): "" for f in found}
    for f in found:
        text[f["severity"], f["check"]] += f"{f['file']} {f['cause']}\n"
    assert copy in text["error", "duplicate"] and mirrored in text["error", "registration"]
    assert resaved in text["warning", "near-duplicate"] and dim in text["warning", "near-duplicate"]
    assert dim in text["warning", "outlier"] and "gone.txt" in text["error", "orphan-file"]
    assert (
        labels.name in text["warning", "doubled-box"]
        and labels.name in text["error", "degenerate-box"]
    )


def test_label_errors_are_ranked_and_a_deleted_label_is_among_the_first(project):
    best = project.table("predictions").nlargest(1, "score").iloc[0]
    (project.raw / best["image"]).with_suffix(".txt").write_text("")
    doubts = [f for f in findings(project) if f["check"] == "likely-label-error"]
    assert [f["score"] for f in doubts] == sorted((f["score"] for f in doubts), reverse=True)
    assert best["image"] in [f["image"] for f in doubts[:3] if "no label" in f["cause"]]


def test_a_class_that_bunches_in_one_day_is_noted():
    rng = np.random.default_rng(0)
    names = [str(n) for n in range(900)]
    images = pd.DataFrame(
        {"image": names, "date": np.arange(900) % 5, "split": ["train", "val", "test"] * 300}
    )
    even = box_table([(name, rng.choice(["open", "spur"]), 0, 0, 9, 9) for name in names])
    assert check_balance(even, images, images[["image", "split"]]) == []
    even.loc[::5, "label"] = "spur"
    causes = [f.cause for f in check_balance(even, images, images[["image", "split"]])]
    assert any(cause.startswith("spur is 100% of the boxes in day 0") for cause in causes)


def test_a_speck_on_the_template_does_not_make_its_scans_copies(rng):
    marks = np.tile(rng.normal(0, 2, 256), (30, 1))
    marks[[3, 25]] += rng.normal(0, 2, 256)  # one board, scanned twice
    scans = pd.DataFrame(
        {
            "image": np.arange(30).astype(str),
            "hash": np.arange(30),
            "template_hash": "t",
            **dict.fromkeys(["copy_of", "design", "moved_from"]),
            "split": ["train"] * 20 + ["test"] * 10,
            "look": [look.tobytes() for look in rng.random((30, 256)).astype(np.float16)],
            "marks": [own.tobytes() for own in marks.astype(np.float32)],
        }
    )
    assert [(f.image, f.cause) for f in check_copies(scans)] == [
        ("25", "in test is nearly the same as 3 in train")
    ]
