"""`aoi add` of folders that give no verdict, and after it was killed."""

import os
import shlex
import shutil

import pytest

from aoi.pipeline.system import files
from aoi.project import git, params_file
from tests.helpers import put
from tests.project.team import put_photos


def photos(root, **counts):
    for folder, count in counts.items():
        for number in range(count):
            put(root, f"{folder}/{folder}{number}.png", (40, 40))
    return root


def follow_advice(project, said, key, folders):
    (command,) = (line for line in said.splitlines() if f"ingest.{key}=" in line)
    return project.aoi(*shlex.split(command.replace("FOLDER,...", folders))[1:])


@pytest.mark.parametrize("task", ["anomalies", "codes"])
def test_the_advice_for_an_unknown_folder_gives_it_a_verdict(plant, tmp_path, task):
    source = photos(tmp_path / "in", good=5, good2=2, scratch=1, **{"lot #07": 3})
    result = plant.aoi("add", "line", source, "--task", task)
    assert "5 good, 6 with no verdict" in result.stdout
    assert "in good2 (2), lot #07 (3), scratch (1)." in result.stderr
    assert "in good2 (2)" in plant.stages("ingest", "annotate")  # as after an upgrade
    for key, folder in ("good", "lot #07"), ("good", "good2"), ("defective", "scratch"):
        result = follow_advice(plant, result.stderr, f"{key}_folders", folder)
    assert "1 defective, 10 good\n" in result.stdout
    assert "no verdict" not in result.stderr + plant.stages("ingest", "annotate")
    assert len(files.walk(plant.raw)) == 11


def test_a_later_flat_folder_gets_its_verdict_from_a_manifest_as_advised(plant, tmp_path):
    photos(tmp_path, first=5, later=1)
    plant.aoi("add", "line", tmp_path / "first", "--task=anomalies")
    assert "add a manifest.csv" in plant.aoi("add", "line", tmp_path / "later").stderr
    manifest = put(tmp_path, "manifest.csv", "image,verdict\nlater0.png,defective\n")
    result = plant.aoi("add", "line", manifest)
    assert "1 defective, 5 good\n" in result.stdout and "no verdict" not in result.stderr


def test_boards_are_advised_only_on_folders_that_sound_like_verdicts(plant, tmp_path):
    source = photos(tmp_path / "in", good=1, ok_morning=2, monday=1)
    put(source, "golden.png", (40, 40))
    said = plant.aoi("add", "line", source, "--task=defects").stderr
    assert "no verdict for 2 scans in ok_morning (2)." in said
    assert "3 clean" in follow_advice(plant, said, "good_folders", "ok_morning").stdout
    assert "no verdict" not in plant.aoi("add", "parts", source, "--task=components").stderr


def test_a_first_folder_of_rejects_is_not_taken_for_good(plant, tmp_path):
    add = "add", "line", photos(tmp_path / "in", rejects=5), "--task=anomalies"
    assert "--into good" in plant.aoi(*add[:2], add[2] / "rejects", add[3], status=2).stderr
    assert not plant.raw.exists()
    assert "5 with no verdict" in plant.aoi(*add).stdout


def states_after_kills(project, command, folder, monkeypatch):
    """Run `command`. Returns copies of the project from before each rename, and from the end."""
    states, replace = [], os.replace

    def copy_and_replace(*paths):
        states.append(project.copy(folder / str(len(states))))
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_and_replace)
        project.aoi(*command)
    return [*states, project.copy(folder / "end")]


@pytest.mark.parametrize("options", [(), ("--into=mon", "--set=train.side=256")])
def test_an_add_that_is_killed_at_any_point_is_finished_by_running_it_again(
    plant, tmp_path, monkeypatch, options
):
    first, later = (photos(tmp_path, **{name: 2}) / name for name in ("first", "later"))
    for source in first, later:
        command = "add", "line", source, "--task=anomalies", *options
        states = states_after_kills(plant, command, tmp_path / f"{source.name}-kills", monkeypatch)
        counts = {len(files.walk(state.raw)) for state in states if state.raw.exists()}
        assert len(counts) == 3  # none, one and both of the photos had arrived
        for state in states:
            state.aoi(*command)
            assert files.walk(state.raw) == files.walk(plant.raw)
            assert params_file.read_datasets(state.root) == params_file.read_datasets(plant.root)
            assert not state.raw.with_name(".line.unfinished").exists()
    assert sum(path.startswith("good/") for path in files.walk(plant.raw)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_later_add_that_is_stopped_in_dvc_is_finished(clone, tmp_path, monkeypatch, is_killed):
    add = "add", "line", put_photos(tmp_path / "in", "tue", 2)
    pointer, backup = clone.raw.with_suffix(".dvc"), clone.raw.with_name(".line.dvc.unfinished")

    def press_ctrl_c(*_):
        assert backup.read_text() == pointer.read_text()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(git, "dvc", press_ctrl_c)
        clone.aoi(*add, status=None)
    if is_killed:  # just as DVC had emptied the pointer
        shutil.copyfile(pointer, backup)
        pointer.write_text("")
    assert "13 photos" in clone.aoi(*add).stdout and clone.versioned_photos() == 13
