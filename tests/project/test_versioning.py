"""A run uses only what is versioned, and a commit means the same bytes in every clone."""

import shutil

import pytest

from aoi.pipeline.annotations.corrections import Correction, add_corrections
from aoi.pipeline.system.files import hash_file
from aoi.project.dvc_store import DvcStore
from aoi.project.guards import pointers
from tests.helpers import put
from tests.project.team import LABELS, Clone, put_photos

CORRECTION = "data/corrections/line/mon/0.png.jsonl"


def exclude_first_photo(clone):
    correction = Correction(
        subject="excluded",
        was=None,
        now=True,
        who="tester",
        when="2026-03-09T08:00:00Z",
        image_hash=hash_file(clone.raw / "mon/0.png")[:12],
        id="a",
    )
    add_corrections(clone.root / "data/corrections/line", "mon/0.png", [correction])


@pytest.mark.parametrize(
    ("file", "pattern", "named"),
    [
        (".dvcignore", "tue/", "data/raw/line/tue/0.png"),
        ("data/.dvcignore", "*.csv", "data/raw/line/mon/3.csv"),
        (".dvcignore", "*.jsonl", CORRECTION),
        (".gitignore", "*.jsonl", CORRECTION),
    ],
)
def test_input_that_is_ignored_stops_the_run(clone, file, pattern, named):
    put_photos(clone.raw, "tue", 1)
    exclude_first_photo(clone)
    clone.check()
    put(clone.root, file, pattern)
    assert named in clone.check(status=2)


def test_what_no_stage_reads_may_be_ignored(clone):
    put(put_photos(clone.raw, "tue", 1), "camera.log", "")
    put(clone.root, ".dvcignore", "*.log\ntue\n")
    assert "camera.log" not in clone.check(status=2)
    clone.set("ingest.exclude=[tue]")
    clone.check()


def test_a_temporary_experiment_has_new_corrections_and_new_photos(clone):
    clone.check()
    exclude_first_photo(clone)
    put_photos(clone.raw, "tue", 1)
    printed = clone.sh("dvc", "exp", "run", "--temp", "-n", "trial", "annotate@line")
    assert "1 excluded, 11 labelled" in printed
    commit = DvcStore(clone.root).resolve("trial")
    assert CORRECTION in clone.git("ls-tree", "-r", "--name-only", commit)
    clone.check()


# DVC records the raw folder before or after `check`, as it likes; here it does so before.
@pytest.mark.parametrize("where", [["--temp"], []], ids=["temporary", "workspace"])
def test_an_experiment_does_not_take_another_commits_photos(behind, where):
    behind.git("-c", "core.hooksPath=none", "checkout", "-q", "HEAD~1")
    printed = behind.sh(
        "dvc", "exp", "run", *where, "data/raw/line.dvc", "ingest@line", status=None
    )
    assert "would pass for another dataset" in printed and "14 photos" not in printed


def test_a_temporary_experiment_does_not_take_a_clone_that_has_not_pulled(clone):
    for folder in (clone.raw, clone.root / ".dvc/cache", clone.root / ".aoi"):
        shutil.rmtree(folder)
    put_photos(clone.raw, "tue", 1)
    printed = clone.sh("dvc", "exp", "run", "--temp", "ingest@line", status=None)
    assert "has not been pulled" in printed


@pytest.mark.parametrize("link", ["hardlink", "symlink"])
def test_an_edit_in_place_does_not_rewrite_history(clone, link):
    put(clone.root, ".dvc/config.local", f"[cache]\n    type = {link}\n")
    clone.add_day("tue", 2)
    store = DvcStore(clone.root)
    committed = store.listing(pointers.version_on_disk(clone.raw.with_suffix(".dvc")))
    label, photo = clone.raw / "tue/0.csv", clone.raw / "tue/1.png"
    before = label.read_bytes()
    label.write_text(LABELS.format("tue/0.png", "ICs"))
    assert store.cached(committed["tue/0.csv"]).read_bytes() == before

    assert photo.samefile(store.cached(committed["tue/1.png"]))
    photo.chmod(0o644)
    photo.write_bytes(b"edited")
    assert "tue/1.png" in clone.check()
    assert store.cached(committed["tue/1.png"]) is None and photo.read_bytes() == b"edited"


def test_a_clone_with_autocrlf_has_the_same_hashes_and_an_earlier_one_is_mended(clone, tmp_path):
    exclude_first_photo(clone)
    put(clone.root, "reports/line/metrics.json", "{\n}\n")
    clone.commit()
    hashed = ("data/corrections/line", "models/FROM_SCRATCH", "reports/line/metrics.json")

    def hashes(project):
        return [DvcStore(project.root).hash_of(project.root / path) for path in hashed]

    def cloned(name):
        clone.git("clone", "-q", "-c", "core.autocrlf=true", ".", tmp_path / name)
        return Clone(tmp_path / name)

    windows = cloned("new")
    assert b"\r\n" in (windows.root / "params.yaml").read_bytes()
    assert hashes(windows) == hashes(clone)
    windows.aoi("init", ".")
    assert windows.git("status", "--porcelain") == ""

    clone.git("rm", "-q", ".gitattributes")
    clone.commit()
    earlier = cloned("earlier")
    assert hashes(earlier) != hashes(clone)
    earlier.aoi("init", ".")
    assert hashes(earlier) == hashes(clone)
    assert earlier.git("status", "--porcelain") == "?? .gitattributes\n"


def test_an_idle_run_checks_once_and_a_fault_stops_only_its_own_dataset(clone):
    clone.aoi("add", "other", clone.raw, "--task", "components")
    clone.repro("check")
    clone.commit()
    put(clone.root, "models/other/notes.txt", "mine")
    printed = clone.sh("dvc", "repro", "--keep-going", "check", status=255)
    assert (
        "'check@line' didn't change" in printed and "failed to reproduce 'check@other'" in printed
    )
    assert clone.git("status", "--porcelain") == ""
