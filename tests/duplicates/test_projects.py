import json
import shutil

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from tests.helpers import put


def split_of(project):
    project.stages("ingest", "annotate", "split")
    return project.table("splits").set_index("image")


def flagged(project, check):
    found = json.loads(project.aoi("audit", "line", "--json").stdout)["findings"]
    return {finding["file"] for finding in found if finding["check"] == check}


def ungrouped(folder, designs, photos):
    AssemblyLine(designs, photos, size=(640, 480)).write(folder)
    (folder / "manifest.csv").unlink()
    return folder


def test_a_shifted_copy_joins_its_original_unless_the_project_is_older(empty, tmp_path):
    BottleLine(days=4, frames_per_day=8, defective=0.25).write(source := tmp_path / "source")
    first, *_, last = sorted(source.iterdir())
    copy = f"{last.name}/good/copy.png"
    put(source, copy, np.roll(cv2.imread(str(first / "000000.jpg"), 0), 3, 1))
    assert "moved 1 frame" in empty.aoi("add", "line", source, "--task", "codes").stdout
    assert split_of(empty).loc[copy, ["split", "moved_from"]].tolist() == ["train", "test"]

    params = empty.root / "params.yaml"
    params.write_text(params.read_text().replace("      keep_together: copies\n", ""))
    assert split_of(empty).loc[copy, ["split", "seen_group"]].tolist() == ["test", True]
    assert flagged(empty, "near-duplicate") == {copy}


def test_a_design_has_one_split_and_keeps_it_when_photos_are_added(empty, tmp_path):
    source, later = ungrouped(tmp_path / "source", 5, 2), tmp_path / "later"
    later.mkdir()
    for photo in source.glob("photos/*_1.jpg"):  # their names sort before those that stay
        shutil.move(photo, later)
        shutil.move(source / "Annotations" / f"{photo.stem}.xml", later)
    empty.aoi("add", "line", source, "--task", "components")
    before = split_of(empty)["split"]
    assert "5 designs recognised" in empty.aoi("add", "line", later).stdout
    after = split_of(empty)["split"]
    assert before.nunique() == 3 and after[before.index].equals(before)
    designs = after.index.str.extract(r"(design-.*)_", expand=False)
    assert len(after) == 10 and after.groupby(designs).nunique().max() == 1


def test_a_line_of_one_design_is_split_photo_by_photo(empty, tmp_path):
    added = empty.aoi("add", "line", ungrouped(tmp_path / "source", 1, 8), "--task", "components")
    assert "photo by photo" in added.stderr
    splits = split_of(empty)
    assert splits["split"].nunique() == 3 and splits[["design", "copy_of"]].isna().all(axis=None)
