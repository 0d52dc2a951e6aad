import numpy as np
import pandas as pd
import pytest
from faster_coco_eval import COCO, COCOeval_faster

from aoi.pipeline.evaluation.matching import confusions
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.thresholds import choose_threshold
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from tests.helpers import box_table
from tests.simulated_models import simulate_labels, simulate_model

TRUTH = box_table(
    [("a", "open", 0, 0, 10, 10), ("a", "open", 50, 0, 60, 10), ("b", "spur", 0, 0, 10, 10)]
)
PREDICTIONS = box_table(
    [
        ("a", "open", 0, 0, 10, 10, 0.9),
        ("a", "open", 1, 0, 11, 10, 0.8),  # a second box on one defect
        ("b", "open", 0, 0, 10, 10, 0.7),  # the wrong class
        ("a", "open", 54, 0, 64, 10, 0.6),  # IoU 0.43
        ("c", "spur", 0, 0, 10, 10, 0.55),  # on a clean scan
        ("b", "spur", 0, 0, 10, 10, 0.2),
        ("unlabelled", "open", 0, 0, 10, 10, 0.99),
    ]
)


def test_figures_worked_by_hand():
    got = Scorer(["a", "b", "c", "d"], PREDICTIONS, TRUTH, 0.5, DEFECTS).summary()
    assert got["classes"]["open"] == {"ap33": 0.75, "ap50": 0.5, "ap50_95": 0.5, "defects": 2}
    assert (got["map33"], got["precision"], got["recall"], got["f_score"]) == (
        0.625,
        0.4,
        0.66667,
        0.5,
    )
    assert (got["escapes_per_scan"], got["false_calls_per_scan"], got["clean_scans_failed"]) == (
        0.25,
        0.75,
        1,
    )
    pairs = confusions(PREDICTIONS[:-1], TRUTH, 0.5, DEFECTS.scoring.match).fillna("-")
    assert sorted(pairs["actual"] + ">" + pairs["predicted"]) == [
        "->open",
        "->spur",
        *["open>open"] * 2,
        "spur>open",
    ]


def test_the_threshold_is_the_best_f_that_reaches_the_recall():
    calls, truth = (
        pd.concat([table.assign(image=table["image"] + str(n)) for n in range(200)])
        for table in (PREDICTIONS[:-1], TRUTH[:2])
    )
    calls = pd.concat([calls, calls[calls["score"] == 0.7]])
    assert choose_threshold(calls, truth, None, DEFECTS.scoring.match) == 0.85
    assert choose_threshold(calls, truth, 1, DEFECTS.scoring.match) == 0.575
    with pytest.raises(InputError, match=r"the most is 0\.6667"):
        choose_threshold(PREDICTIONS[:4], TRUTH, 0.9, DEFECTS.scoring.match)


def test_a_lucky_peak_at_the_end_of_a_plateau_does_not_draw_the_threshold():
    def threshold(lucky):
        defects = [0.9] * 100 + [0.06] * lucky + [0.8, 0.5, 0.3]
        false = [0.01] * 60 + [0.95] * 3 + [0.7, 0.4, 0.2]
        truth = [(str(n), "open", 0, 0, 9, 9) for n in range(len(defects))]
        calls = [(*box, score) for box, score in zip(truth, defects)]
        calls += [("clean", "open", 0, 0, 9, 9, score) for score in false]
        return choose_threshold(box_table(calls), box_table(truth), None, DEFECTS.scoring.match)

    assert 0.3 < threshold(lucky=3) <= threshold(lucky=0) < 0.6  # the peak itself is below 0.06


def test_a_panel_with_thousands_of_defects_can_score_perfectly():
    rows = [
        ("a", "open", n % 60 * 20, n // 60 * 20, n % 60 * 20 + 9, n // 60 * 20 + 9)
        for n in range(3000)
    ]
    assert (
        Scorer(
            ["a"], box_table([(*row, 0.9) for row in rows]), box_table(rows), 0.5, DEFECTS
        ).summary()["map50_95"]
        == 1
    )


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_agrees_with_faster_coco_eval(seed):
    rng = np.random.default_rng(seed)
    images, truth = simulate_labels(rng, 60, classes=3)
    predictions = simulate_model(rng, images, truth, miss=0.15)

    def annotations(table):
        return [
            {
                "id": n + 1,
                "image_id": int(r["image"]),
                "category_id": int(r["label"]),
                "iscrowd": 0,
                "area": 1,
            }
            | {
                "bbox": [r["x1"], r["y1"], r["x2"] - r["x1"], r["y2"] - r["y1"]],
                "score": r.get("score"),
            }
            for n, r in enumerate(table.to_dict("records"))
        ]

    lists = {
        "images": [{"id": n} for n in range(60)],
        "categories": [{"id": n, "name": ""} for n in range(3)],
    }
    reference = COCO(lists | {"annotations": annotations(truth)})
    evaluation = COCOeval_faster(reference, reference.loadRes(annotations(predictions)), "bbox")
    evaluation.params.recThrs = np.linspace(0, 1, 20001)  # so fine that it is the exact area
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]
    got = Scorer(images["image"], predictions, truth, 0.5, DEFECTS).summary()
    assert (got["map50"], got["map50_95"]) == pytest.approx(
        (precision[0].mean(), precision.mean()), abs=2e-4
    )


def test_a_weight_of_two_equals_a_copy_of_the_image():
    doubled = [t[t["image"] == "a"].assign(image="copy") for t in (PREDICTIONS, TRUTH)]
    both = [pd.concat([t, d]) for t, d in zip((PREDICTIONS, TRUTH), doubled)]
    copied = Scorer(["a", "copy", "b"], *both, 0.5, DEFECTS).measure(np.ones((1, 3)))
    weighted = Scorer(["a", "b"], PREDICTIONS, TRUTH, 0.5, DEFECTS).measure(np.array([[2.0, 1]]))
    np.testing.assert_allclose(list(weighted.values()), list(copied.values()), rtol=1e-6)
