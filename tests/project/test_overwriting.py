"""Failed, killed and repeated commands leave a person's files, and nothing that blocks."""

import os
import shutil
import signal
import subprocess
import sys
from hashlib import md5
from pathlib import Path

import cv2
import numpy as np
import pytest

from aoi.pipeline.system.errors import InputError
from aoi.project import git, params_file
from aoi.project.adding import add as intake
from aoi.project.dvc_store import DvcStore
from tests.helpers import ENVIRONMENT, put
from tests.project.team import put_photos

STORED = Path(__file__).parents[1] / "stored" / "1"
EXPORT = "export", "line", "--format", "coco", "--out"
# Runs aoi, and sends it a signal after the first image that it copies.
KILLED = """
import os, shutil, sys
from aoi.commands.cli import main
copy = shutil.copyfile
shutil.copyfile = lambda *paths: (copy(*paths), os.kill(os.getpid(), int(sys.argv[1])))
main(sys.argv[2:])
"""


@pytest.mark.slow
def test_a_commit_after_a_failed_first_run_holds_no_outputs(clone):
    labels = put(clone.raw, "mon/bad.csv", "image,label,x1,y1,x2,y2\nmon/0.png,diodes,9,9,1,x\n")
    clone.sh("dvc", "repro", "annotate", status=255)
    put(clone.root, "models/line/model.json", "{}")
    put(clone.root, "reports/line/report.html", "")
    clone.commit()
    assert clone.git("ls-files", "data/derived/line", "models/line", "*.html") == ""

    put(clone.root, "data/derived/line/notes.md", "mine")
    clone.git("add", "--force", "data/derived")
    assert "aoi init ." in clone.check(status=2)
    clone.aoi("init", ".")
    assert clone.git("ls-files", "data/derived/line") == "data/derived/line/notes.md\n"
    labels.unlink()
    assert "annotate" in clone.repro("annotate")


@pytest.mark.parametrize("name", ["line", "new"])
def test_a_full_disk_during_add_leaves_the_pointer_as_it_was(clone, tmp_path, monkeypatch, name):
    pointer = clone.root / f"data/raw/{name}.dvc"
    before = pointer.exists() and pointer.read_text()

    def full_disk(*_):
        pointer.write_text("")  # DVC opens the file, and then cannot write
        raise InputError("dvc failed: No space left on device")

    add = "add", name, put_photos(tmp_path / "in", "tue", 2), "--task", "components"
    with monkeypatch.context() as patch:
        patch.setattr(git, "dvc", full_disk)
        clone.aoi(*add, status=2)
    assert (pointer.exists() and pointer.read_text()) == before
    assert clone.git("status", "--porcelain", "-uall", ":!*.gitignore") == ""
    if not before:
        pointer.write_text("")  # as a kill leaves it
        assert "2 photos" in clone.aoi(*add).stdout


def test_add_replaces_no_raw_file(clone, tmp_path):
    before = (clone.raw / "mon/0.csv").read_text()
    for folder, name in (("same", "mon/0.csv"), ("nested", "mon/0.csv/a.txt")):
        put(tmp_path / folder, name, "other")
        put(tmp_path / folder, "a.png", (64, 64))
        assert "Nothing was added" in clone.aoi("add", "line", tmp_path / folder, status=2).stderr
    assert (clone.raw / "mon/0.csv").read_text() == before and clone.photos() == 11


def test_add_keeps_comments_a_link_and_an_edit_made_while_it_copies(clone, tmp_path, monkeypatch):
    path = clone.root / "params.yaml"
    shared = put(tmp_path, "shared.yaml", path.read_text() + "own: 1  # mine\n")
    path.unlink()
    path.symlink_to(shared)
    monkeypatch.setattr(intake, "_copy", lambda *_: clone.set("train.seed=7"))
    clone.aoi("add", "line", clone.raw, "--set", "train.steps=9")
    train = params_file.read_datasets(clone.root)["line"].train
    assert (train.seed, train.steps) == (7, 9)
    assert path.is_symlink() and "own: 1  # mine" in shared.read_text()


@pytest.mark.parametrize("own", ["models/new/best.pt", "reports/new/metrics.json"])
def test_a_new_dataset_does_not_take_the_place_of_own_files(clone, own):
    put(clone.root, own, "mine")
    printed = clone.aoi("add", "new", clone.raw, "--task", "components", status=2).stderr
    assert own in printed and not (clone.root / "data/raw/new").exists()


@pytest.mark.parametrize(
    "own", ["models/line/notes.md", "models/line/tuned.onnx", "data/derived/line/tiles/look.png"]
)
def test_a_run_stops_before_it_would_delete_an_own_file(clone, own):
    shutil.copytree(STORED / "models/components", clone.root / "models/line")
    put(clone.root, "reports/line/slides.pdf", "mine")
    clone.check()
    put(clone.root, own, "mine")
    assert own in clone.check(status=2)
    assert own in clone.aoi("stage", "tile", "line", status=2).stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_export_leaves_nothing_hidden_and_can_be_repeated(clone, tmp_path, how):
    out = tmp_path / "exports/out [1]"
    command = [sys.executable, "-c", KILLED, str(int(how)), *EXPORT, out]
    assert subprocess.run(command, cwd=clone.root, env=ENVIRONMENT).returncode
    assert os.listdir(out.parent) == ([] if how == signal.SIGTERM else ["out [1].aoi-unfinished"])
    put(out.parent, ".out [1].0123.unfinished/a.png", "as aoi 0.1 left it")
    clone.aoi(*EXPORT, out)
    assert os.listdir(out.parent) == [out.name]


def test_an_export_fills_a_linked_folder_or_a_disk_and_replaces_nothing(clone, tmp_path):
    disk, link = tmp_path / "disk", tmp_path / "link"
    (disk / "lost+found").mkdir(parents=True)
    link.symlink_to(disk)
    inode = disk.stat().st_ino  # a mount point can be neither deleted nor replaced
    clone.aoi(*EXPORT, link)
    assert link.is_symlink() and disk.stat().st_ino == inode
    assert sorted(os.listdir(disk)) == [
        "annotations",
        "annotations.json",
        "images",
        "lost+found",
        "manifest.csv",
    ]
    assert "already exists" in clone.aoi(*EXPORT, link, status=2).stderr


def test_align_draws_over_its_own_overlay_only(clone, layout, tmp_path):
    board = put(tmp_path, "board.png", ~(layout[:400, :400] * np.uint8(255)))
    other = put(tmp_path, "other.png", board.read_bytes())
    align = "align", board, "--template", board, "--overlay"
    clone.aoi(*align, other, status=2)
    assert other.read_bytes() == board.read_bytes()
    for _ in range(2):
        clone.aoi(*align, tmp_path / "overlay.png")
    assert cv2.imread(str(tmp_path / "overlay.png")).shape == (400, 400, 3)


def test_a_checkout_leaves_a_model_folder_that_holds_an_own_file(clone):
    for card in ("first", "second"):
        put(clone.root, "models/line/model.json", card)
        version = DvcStore(clone.root).add_listing({"model.json": md5(card.encode()).hexdigest()})
        output = f"{{path: models/line, hash: md5, md5: {version}}}"
        record = f"train@line: {{cmd: aoi stage train line, outs: [{output}]}}"
        put(clone.root, "dvc.lock", f"schema: '2.0'\nstages:\n  {record}\n")
        clone.commit()
    own = put(clone.root, "models/line/sample.csv", (clone.raw / "mon/0.csv").read_bytes())
    assert "would delete models/line/sample.csv" in clone.git("checkout", "-q", "HEAD~1")
    assert own.exists()


def test_a_watcher_does_not_take_an_own_file_for_its_journal(clone, tmp_path):
    notes, model = put(tmp_path, "notes.txt", "mine\n"), STORED / "models/components"
    watch = "inspect", model, "--watch", clone.raw, "--journal", notes
    assert "no journal" in clone.sh("aoi", *watch, status=2)
    assert notes.read_text() == "mine\n"
