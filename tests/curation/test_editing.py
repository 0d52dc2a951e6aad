import datetime
import doctest
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

import aoi
from aoi.pipeline.evaluation.comparison import class_renamer
from aoi.pipeline.tasks.defects.kinds import classes_by_kind, learnt_classes
from aoi.project import params_file
from aoi.project.current import current
from aoi.stages.evaluate import count_left_out
from tests.curation.plant import Plant
from tests.helpers import box_table, put


def test_corrections_synthesis_and_comparison_outlive_renames_and_merges(plant):
    first = plant.dataset.params.annotate
    twin_of = plant.open().boxes.query("image == 'b.png'")["box_id"].item()
    plant.correction("a.png", ("open", 20, 10, 60, 40), None)
    plant.correction("a.png", ("short", 100, 50, 140, 90), ("open", 100, 50, 150, 90))
    plant.correction("b.png", None, ("spur", 22, 10, 62, 40), beside=(twin_of,))
    corners = [box[1:] for image in ("a.png", "b.png") for box in plant.boxes(image)]

    def labels_after(*names):
        plant.aoi("rename-class", "line", *names)
        boxes = [box for image in ("a.png", "b.png") for box in plant.boxes(image)]
        assert sorted(box[1:] for box in boxes) == sorted(corners)
        return [box[0] for box in boxes]

    assert labels_after("open", "Break") == ["Break", "Break", "short", "spur"]
    assert labels_after("short", "SHORT") == ["Break", "Break", "SHORT", "spur"]
    assert labels_after("short", "spur", "no") == ["Break", "Break", "no", "no"]
    assert labels_after("break", "open") == ["open", "open", "no", "no"]
    assert labels_after("no", "copper") == ["open", "open", "copper", "copper"]

    last = plant.dataset.params.annotate
    assert last.classes == ["open", "copper", "mousebite", "pin-hole"]
    kinds = classes_by_kind(last)
    assert len(kinds) == 6 and kinds["short"] == kinds["spur"] == "copper"
    assert (
        learnt_classes(SimpleNamespace(classes=last.classes, settings={"classes": kinds})) == kinds
    )
    old = box_table([("a", "spur", 1, 1, 9, 9, 0.1), ("a", "short", 1, 1, 9, 9, 0.8)])
    assert class_renamer(first, last)(old)[["label", "score"]].to_numpy().tolist() == [
        ["copper", 0.8]
    ]


def test_a_rename_that_would_change_what_labels_mean_is_refused(plant, tmp_path):
    plant.set("annotate.ignore=[dust]")
    plant.aoi("rename-class", "line", "open", "break")
    before = (plant.root / "params.yaml").read_text()
    for old, new, message in [
        ("short", "open", "means 'break'"),
        ("short", "Dust", "annotate.ignore"),
        ("shrot", "x", "did you mean short"),
        ("short", " ", "new name"),
    ]:
        assert message in plant.aoi("rename-class", "line", old, new, status=2).stderr
    assert (plant.root / "params.yaml").read_text() == before
    codes = Plant(tmp_path / "codes", "codes", {"a.png": (20, 20)})
    assert "must be" in codes.aoi("rename-class", "line", "defective", "ng", status=2).stderr


def test_a_day_is_left_out_with_its_damaged_and_later_images_and_comes_back_whole(plant):
    plant.correction("a.png", ("open", 20, 10, 60, 40), None)
    before = plant.boxes("a.png")
    damaged = put(plant.raw, "2026-03-02/damaged.png", b"")
    assert aoi.leave_out("line", datetime.date(2026, 3, 2), project=plant.root).images == 2
    put(plant.raw, "2026-03-02/later.png", (200, 100))
    assert "2 images left out" in plant.aoi("leave-out", "line", "2026-03-04").stdout
    dataset = plant.dataset
    with current(dataset) as now:
        assert [row["image"] for row in now.rows] == ["c.png"] and not now.findings
    assert count_left_out(dataset) == 2
    assert "has no image of" in plant.aoi("leave-out", "line", "2026-03-09", status=2).stderr
    assert "not a day" in plant.aoi("leave-out", "line", "4.3.26", status=2).stderr
    damaged.unlink()
    plant.aoi("leave-out", "line", "2026-03-02", "2026-03-04", "--undo")
    assert plant.boxes("a.png") == before and len(plant.states()) == 6


def test_a_removed_dataset_loses_no_file_and_leaves_the_others(plant):
    root, params = plant.root, plant.dataset.params
    plant.correction("a.png", None, ("spur", 1, 1, 9, 9))
    put(root, "reports/line/notes.txt", "mine")
    put(root, "dvc.lock", "stages:\n  tile@line: {cmd: a}\n  tile@line-2: {cmd: b}\n")
    other = params_file.with_settings(params, ["train.start_from=models/line"])
    params_file.write_dataset(root, "line-2", other)
    assert "start_from of line-2" in plant.aoi("remove", "line", status=2).stderr
    params_file.write_dataset(root, "line-2", params)
    put(root, "dvc.yaml", "stages:\n  deploy: {cmd: x, deps: [./models/line/model.json]}\n")
    assert "stage deploy" in plant.aoi("remove", "line", status=2).stderr
    put(root, "dvc.yaml", "stages:\n  deploy: {cmd: x, deps: [models/line-2]}\n")
    with FileLock(plant.dataset.local / "review.lock"):
        assert "a review" in plant.aoi("remove", "line", status=2).stderr

    def held(folder):
        paths = (
            path for top in ("data", "models", "reports") for path in folder.glob(f"{top}/**/*")
        )
        return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}

    before = held(root)
    aside = aoi.remove_dataset("line", project=root)
    assert held(aside) == before and held(root) == {}
    assert list(params_file.read_datasets(root)) == ["line-2"]
    assert (root / "dvc.lock").read_text() == "stages:\n  tile@line-2: {cmd: b}\n"
    with pytest.raises(aoi.InputError, match="no dataset line"):
        aoi.remove_dataset("line", project=root)
    put(root, "dvc.yaml", "")
    plant.aoi("remove", "line-2")
    assert (root / "params.yaml").read_text() == "# Mine.\ndatasets: {}\n"


def test_the_manuals_examples(plant, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/curating.md").read_text()
    text = manual.replace("line-3", "line").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {}, "curating.md", None, 0)
    monkeypatch.chdir(plant.root)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert failed == 0 and tried > 5
