"""Adding a task takes one folder, here `stains`, and one line."""

from pathlib import Path

import pytest

import aoi
from aoi.pipeline import tasks
from aoi.pipeline.schema import task
from aoi.project.adding.add import add_folder
from aoi.project.code.fingerprints import STAGES


def test_a_new_folder_and_its_name_give_a_whole_task(empty, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(Path(__file__).parent)])
    monkeypatch.setattr(task, "TASK_NAMES", (*task.TASK_NAMES, "stains"))
    source = tmp_path / "sheets"
    source.mkdir()
    task.get_task("stains").simulate(source)
    assert "40 sheets" in add_folder(empty.root, "line", source, "stains", [])
    empty.stages("check", *STAGES)
    metrics = empty.metrics()
    assert metrics["stains"] > 0 and (metrics["recall"], metrics["precision"]) == (1, 1)
    model = aoi.load_model(empty.root / "models/line")
    assert [model.inspect(source / f"{n}.png").verdict for n in (0, 1)] == ["pass", "fail"]


def test_a_misspelt_member_is_an_error():
    with pytest.raises(TypeError, match="no member 'labeling'"):
        type("Misspelt", (task.Task,), {"labeling": None})
