"""`train.required_recall`, from params.yaml to a verdict, with a model whose scores are planted."""

import importlib
import json
from pathlib import Path

import numpy as np

import aoi
from aoi.pipeline import tasks
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.schema import task
from aoi.project.adding.add import add_folder
from aoi.project.code.fingerprints import STAGES
from tests.helpers import put

# Each split's sheets, as their score and whether they have a stain. To catch the faint stain costs
# 20 false calls, so the best F-score lets it pass.
SHEETS = [(0.9, True)] * 9 + [(0.4, False)] * 20 + [(0.2, True)]


def score_in_the_corner(self, planes):
    return Detections.single(np.array([10, 10, 30, 30]), planes[0][0, 0] / 250)


def test_a_required_recall_lowers_the_threshold_until_a_faint_fault_is_caught(
    empty, tmp_path, monkeypatch, rng
):
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(Path(__file__).parent)])
    monkeypatch.setattr(task, "TASK_NAMES", (*task.TASK_NAMES, "stains"))
    model = importlib.import_module("aoi.pipeline.tasks.stains.models.darkness")
    monkeypatch.setattr(model.Darkness, "detect", score_in_the_corner)
    for split in ("train", "val", "test"):
        for number, (score, is_stained) in enumerate(SHEETS):
            sheet = rng.integers(0, 256, (64, 80), np.uint8)
            sheet[0, 0] = 250 * score
            faintest = put(tmp_path, f"sheets/{split}/{number}.png", sheet)
            put(tmp_path, f"sheets/{split}/{number}.txt", "10 10 30 30 stain" * is_stained)
    add_folder(empty.root, "line", tmp_path / "sheets", "stains", [])

    def trained():
        folder = empty.root / "models/line"
        threshold = json.loads((folder / "model.json").read_text())["threshold"]
        return threshold, aoi.load_model(folder).inspect(faintest).verdict

    empty.stages(*STAGES[: STAGES.index("train") + 1])
    assert trained() == (0.65, "pass")
    empty.set("train.required_recall=1")
    empty.stages("train")
    assert trained() == (0.1, "fail")
