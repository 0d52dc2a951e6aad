"""The pieces of the task anomalies that need no trained model."""

import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from aoi.pipeline.annotations.raw_folder import read_raw_folder
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import Units, changes
from aoi.pipeline.splits.assignment import assign_splits, find_leaks
from aoi.pipeline.tasks.anomalies import TASK
from aoi.pipeline.tasks.anomalies.framing import Framer
from aoi.pipeline.tasks.anomalies.golden import learn_golden
from aoi.pipeline.tasks.anomalies.params import AnomalyParams, AnomalyTraining
from aoi.pipeline.tasks.anomalies.pose_limits import Placement, PoseLimits
from aoi.pipeline.tasks.anomalies.registration import Pyramid, turn_between
from aoi.pipeline.tasks.anomalies.simulation import ModuleLine
from aoi.pipeline.tasks.anomalies.threshold import Calibrator
from tests.helpers import box_table, put


def read(root, contents):
    for name, content in contents.items():
        put(root, name, content)
    return read_raw_folder(root, AnomalyParams(), {})


def test_folders_masks_and_boxes_give_verdicts_and_kinds(tmp_path):
    mask = np.zeros((50, 50), "u1")
    mask[10:20, 5:15] = 255
    on_white = np.full((100, 100, 3), 255, "u1")
    on_white[30:40, 50:60] = 54, 164, 35
    expected = {
        "train/good/000.png": ("good", None),
        "test/good/000.png": ("good", None),
        "test/bent_lead/000.png": ("defective", "bent_lead"),
        "test/cut_lead/000.png": ("defective", "cut_lead"),
        "Normal/a.png": ("good", None),
        "anomaly/b.png": ("defective", None),
        "anomaly/scratch/c.png": ("defective", "scratch"),
        "2026-03-02/d.png": (None, None),
        "unsorted/e.png": (None, None),
        "unsorted/f.png": ("defective", None),
        "test/cut_lead/001.png": ("good", None),
    }
    labels = {
        "ground_truth/cut_lead/000_mask.png": mask,
        "masks/b.png": on_white,
        "boxes.csv": "image,label,x1,y1,x2,y2\nf.png,burn,1,2,8,9\nf.png,dent,20,20,30,30\n",
        "manifest.csv": "image,verdict\ntest/cut_lead/001.png,good\n",
    }
    folder = read(tmp_path, dict.fromkeys(expected, (100, 100)) | labels)
    assert not folder.findings
    verdicts = folder.annotations.labels["verdict"].to_numpy(object, na_value=None)
    kinds = [dict(cells).get("kind") for cells in folder.images["columns"]]
    assert dict(zip(folder.images["image"], zip(verdicts, kinds))) == expected
    boxes = folder.annotations.boxes.set_index("image")[["x1", "y1", "x2", "y2"]]
    assert boxes.loc["test/cut_lead/000.png"].tolist() == [10, 20, 30, 40]
    assert boxes.loc["test/bent_lead/000.png"].tolist() == [0, 0, 100, 100]
    assert boxes.loc["anomaly/b.png"].tolist() == [50, 30, 60, 40]
    assert boxes.loc["unsorted/f.png"].tolist() == [1, 2, 30, 30]


@pytest.mark.parametrize("lots", [False, True])
def test_train_has_only_good_photos_and_that_is_no_leak(tmp_path, lots):
    names = [f"{verdict}/{n}.png" for verdict in ("good", "bad") for n in range(20)]
    manifest = "image,group\n" + "".join(f"{name},{n % 10}\n" for n, name in enumerate(names))
    extra = {"manifest.csv": manifest} if lots else {}
    folder, params = read(tmp_path, dict.fromkeys(names, (8, 8)) | extra), AnomalyParams().split
    labels = folder.annotations.labels
    splits = assign_splits(folder.images, labels, params)
    found = set(zip(labels["verdict"], splits["split"]))
    assert found == {
        ("good", "train"),
        ("good", "test"),
        *(("defective", s) for s in ("val", "test")),
    }
    assert not find_leaks(folder.images, labels, splits, params)


def test_a_first_folder_with_no_label_is_good_but_a_later_one_is_not(empty, tmp_path):
    for number in range(9):
        put(tmp_path / ("first" if number < 8 else "later"), f"{number}.png", (64, 64))
    assert "8 good" in empty.aoi("add", "line", tmp_path / "first", "--task", "anomalies").stdout
    assert "8 good, 1 with no verdict" in empty.aoi("add", "line", tmp_path / "later").stdout


def scorer(scores, bad):
    """Each photo has two calls, and neither is where its label is."""
    names = [str(number) for number in range(len(scores))]
    calls = [(n, "misplaced", 0, 0, 5, 5, s * k) for n, s in zip(names, scores) for k in (1, 0.99)]
    labels = [(name, "defective", 20, 20, 30, 30) for name, is_bad in zip(names, bad) if is_bad]
    return Scorer(names, box_table(calls), box_table(labels), 0.5, TASK)


def test_photos_are_scored_whole_and_auroc_can_be_compared(rng):
    bad = np.arange(80) < 30
    scores = (rng.uniform(0, 0.7, 80) + 0.15 * bad).round(1)  # with ties
    old, weights = scorer(scores, bad), rng.integers(0, 3, (4, 80)).astype(float)
    expected = [roc_auc_score(bad, scores, sample_weight=own) for own in weights]
    assert old.measure(weights)["auroc"] == pytest.approx(expected)
    summary = old.summary()
    assert summary["escapes"] == summary["bad_passed"] == (scores[bad] < 0.5).sum()
    assert summary["false_calls"] == summary["good_rejected"] == (scores[~bad] >= 0.5).sum()
    units = Units.of(pd.DataFrame({"group": range(80)}))
    auroc = changes(old, scorer(0.2 + 0.6 * bad, bad), units)[0]
    assert (auroc.metric, auroc.new, auroc.verdict) == ("auroc", 1, "better")


def test_a_board_at_any_turn_between_fixed_rails_is_found_and_cut_out_upright():
    turns = (20, 75, 130, 200, 260, 310)
    photos = [
        cv2.copyMakeBorder(ModuleLine(turns=turns).photo(n), *(40,) * 4, cv2.BORDER_CONSTANT)
        for n in range(6)
    ]
    golden = learn_golden(list(map(Pyramid, photos)), 128)
    assert np.array(golden.mat.shape) * golden.scale == pytest.approx((285, 405), rel=0.12)
    found = np.array([Framer(golden).cut(Pyramid(photo)).pose.turn for photo in photos]) + turns
    assert turn_between(found, found[0]).max() < 8  # the line itself scatters by 2 degrees


def test_a_label_that_shifts_on_a_fixed_board_is_not_taken_for_the_part(rng):
    photos = [ModuleLine().photo(0) for _ in range(6)]
    for photo in photos:
        corner = rng.integers(-6, 7, 2) + (250, 200)
        cv2.rectangle(photo, corner, corner + (90, 50), (250, 250, 250), cv2.FILLED)
        cv2.putText(photo, "SN 17", corner + (4, 32), cv2.FONT_HERSHEY_PLAIN, 1.6, (0, 0, 0), 3)
    golden = learn_golden(list(map(Pyramid, photos)), 128)
    assert (~golden.mat).sum() * golden.scale**2 > 360 * 240


@pytest.mark.parametrize(
    ("seen", "allowed", "refused"),
    [
        (np.linspace(-2, 2, 20), [0, -6], [15, 180]),
        (np.r_[np.linspace(-2, 2, 19), 179], [3, -179], [30, 90]),
        (np.random.default_rng(0).uniform(-180, 180, 20), range(0, 360, 10), []),
    ],
)
def test_the_pose_limits_allow_the_turns_that_the_line_shows(seen, allowed, refused):
    habit = PoseLimits.of([Placement(0, 0, 1, turn, 0) for turn in seen])
    assert all(habit.allows(Placement(0, 0, 1, turn, 0)) for turn in allowed)
    assert not any(habit.allows(Placement(0, 0, 1, turn, 0)) for turn in refused)


def test_the_threshold_keeps_the_false_reject_rate_and_faults_move_it_within_bounds(rng):
    def draw(count):
        return (1 - np.exp(-rng.normal(np.log(2), 0.12, count))).tolist()

    def threshold(good, painted=(), faulty=(), **settings):
        calibrator = Calibrator(good, {"missing": painted}, AnomalyTraining(**settings))
        return calibrator([], faulty).threshold

    rates = [np.mean(np.array(draw(500)) >= threshold(draw(20))) for _ in range(100)]
    assert 0.03 < np.mean(rates) < 0.08
    good = draw(20)
    plain = threshold(good)
    assert threshold([*good, 0.95]) == plain  # a faulty photo among the good ones
    assert threshold(good, painted=[0.3] * 8) == plain < threshold(good, painted=[0.9] * 8) < 0.7
    assert 0.55 < threshold(good, faulty=[0.3, 0.9]) < plain
    assert threshold(good, faulty=[0.3, 0.9], required_recall=1) == pytest.approx(0.3, abs=2e-6)
