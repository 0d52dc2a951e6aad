"""`aoi init` in folders that hold a person's work.

stored/1-project holds what aoi 0.1 wrote for a small project, under names that git and DVC skip.
"""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from aoi.project import params_file
from aoi.project.guards import pipeline_file
from tests.helpers import put
from tests.project.team import Clone, put_photos

STORED = Path(__file__).parents[1] / "stored"
OWN_STAGE = """
  # Counts the labels.
  count:
    cmd: wc -c data/derived/line/boxes.parquet > count.txt   # in bytes
    deps: [data/derived/line/boxes.parquet]
    outs: [count.txt]
artifacts:
  best: {path: models/line}
"""


def stages_of(root):
    return params_file.parse((root / "dvc.yaml").read_text())["stages"]


@pytest.fixture
def repository(tmp_path):
    outer = Clone(tmp_path / "outer")
    outer.root.mkdir()
    outer.git("init", "-q", "--initial-branch=main")
    return outer


def test_own_stages_outlive_renewals_and_no_backup_is_overwritten(clone):
    path = clone.root / "dvc.yaml"
    path.write_text(mine := path.read_text() + OWN_STAGE)
    clone.aoi("init", ".")
    assert path.read_text() == mine and not list(clone.root.glob("dvc.yaml.*"))
    edits = [mine.replace("stage evaluate ${key}", f"stage evaluate ${{key}} {n}") for n in "ab"]
    for edit in edits:
        path.write_text(edit)
        assert "renewed evaluate" in clone.aoi("init", ".").stderr
        assert path.read_text() == mine
    assert [backup.read_text() for backup in sorted(clone.root.glob("dvc.yaml.*"))] == edits
    clone.sh("dvc", "repro", "count")
    assert "boxes.parquet" in (clone.root / "count.txt").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "stages:\n    own:\n        cmd: |\n          make\n\n          make more\n# end\nvars: []",
        "# plots only\r\nplots:\r\n- loss.csv\r\n",
        "stages: {}\n",
        "---\nstages:\nplots: [a.csv]\n",
    ],
)
def test_stages_join_a_pipeline_of_any_layout(tmp_path, text):
    put(tmp_path, "dvc.yaml", text)
    renewed = pipeline_file.renewed(tmp_path)
    assert set(text.replace(" {}", "").splitlines()) <= set(renewed.splitlines())
    assert set(pipeline_file.stage_names()) <= set(params_file.parse(renewed)["stages"])


@pytest.mark.parametrize(
    ("name", "text"),
    [("dvc.yaml", "stages:\n  train:\n    cmd: make\n"), ("params.yaml", "datasets: [a, b]\n")],
)
def test_a_name_that_is_taken_changes_nothing(repository, name, text):
    put(repository.root, name, text)
    assert "subfolder" in repository.aoi("init", ".", status=2).stderr
    assert repository.git("status", "--porcelain") == f"?? {name}\n"
    assert (repository.root / name).read_text() == text


def test_a_dvc_repository_keeps_its_files_settings_and_hooks(repository, tmp_path):
    repository.sh("dvc", "init", "-q")
    repository.git("config", "merge.dvc.driver", "mine %A")
    own = {
        "dvc.yaml": b"stages:\n  own:\n    cmd: echo ${rate}\n",
        "params.yaml": b"rate: 0.10  # tuned",
        ".dvc/config": b"[core]\n    check_update = false\n    analytics = false\n# mine\n",
        ".gitignore": b"# caf\xe9\r\n*.o",
        ".git/hooks/post-checkout": b"#!/bin/sh\necho mine\n",
    }
    for name, content in own.items():
        put(repository.root, name, content)
    (repository.root / ".gitattributes").symlink_to(put(tmp_path, "attributes", "*.c text\n"))
    printed = repository.aoi("init", ".").stderr
    assert all((repository.root / name).read_bytes().startswith(own[name]) for name in own)
    assert (repository.root / ".gitattributes").is_symlink()
    assert repository.git("config", "merge.dvc.driver") == "mine %A\n"
    assert "post-checkout is your own" in printed and "aoi git-hook post-checkout" in printed
    assert "git-hook" not in (repository.root / ".git/hooks/post-checkout").read_text()
    repository.aoi("add", "line", put_photos(tmp_path / "in", "mon", 2), "--task", "components")
    assert "rate: 0.10  # tuned" in (repository.root / "params.yaml").read_text()
    assert list(stages_of(repository.root)) == ["own", *pipeline_file.stage_names()]


def test_hooks_go_where_git_looks_but_not_into_a_shared_folder(clone, tmp_path):
    clone.git("config", "core.hooksPath", tmp_path / "shared")
    assert "other repositories" in clone.aoi("init", ".").stderr
    assert not (tmp_path / "shared").exists()
    clone.git("config", "core.hooksPath", "tools/hooks")
    clone.aoi("init", ".")
    clone.commit()
    assert sys.executable not in (clone.root / "tools/hooks/post-merge").read_text()
    clone.add_day("tue", 1).git("checkout", "-q", "HEAD~1")
    assert clone.photos() == 11


@pytest.mark.parametrize("has_dvc", [False, True])
def test_a_project_in_a_subfolder_merges_checks_out_and_exports(repository, tmp_path, has_dvc):
    if has_dvc:
        repository.sh("dvc", "init", "-q")
    repository.aoi("init", "plant 1/aoi")
    inner = Clone(repository.root / "plant 1/aoi")
    assert inner.sh("dvc", "config", "core.check_update") == "false\n"
    assert not (inner.root / ".git").exists() and (inner.root / ".dvc").exists() != has_dvc
    inner.aoi("add", "line", put_photos(tmp_path / "in", "mon", 2), "--task", "components")
    inner.commit()
    inner.git("branch", "other")
    inner.add_day("tue", 1).git("checkout", "-q", "other")
    assert inner.photos() == 2
    inner.add_day("wed", 1).git("merge", "--no-edit", "main")
    assert "no results yet" in inner.aoi("status").stdout
    exported = inner.aoi("export", "line", "--format", "csv", "--out", tmp_path / "out").stdout
    assert "4 boxes" in exported


def test_compare_and_status_work_in_a_subfolder(assembly, repository):
    inner = Clone(repository.root / "aoi")
    shutil.copytree(assembly.root, inner.root, ignore=shutil.ignore_patterns(".git"))
    inner.aoi("init", ".")
    inner.commit()
    compared = json.loads(inner.aoi("compare", "HEAD", "--json").stdout)["datasets"]["line"]
    assert compared["verdict"] != "not compared" and compared["stale"] == {"old": [], "new": []}
    inner.set("train.seed=5")
    inner.commit()
    assert "stale" in inner.aoi("compare", "HEAD~1", "HEAD", status=2).stderr
    assert "train in params.yaml changed" in inner.aoi("status").stdout


def test_a_folder_that_the_repository_ignores_gets_its_own(repository):
    put(repository.root, ".gitignore", "scratch/\n")
    repository.aoi("init", "scratch/plant")
    assert (repository.root / "scratch/plant/.git").is_dir()


@pytest.fixture
def released(repository):
    """A project as aoi 0.1 left it, with data/derived in git after a failed run."""
    root, stored = repository.root, STORED / "1-project"
    repository.sh("dvc", "init", "-q")
    places = {
        "pipeline.yaml": "dvc.yaml",
        "pipeline.lock": "dvc.lock",
        "dvcconfig": ".dvc/config",
        "pointer.yaml": "data/raw/components.dvc",
        "../1/params.yaml": "params.yaml",
        **{name: f".{name}" for name in ("gitattributes", "gitignore", "dvcignore")},
    }
    for name, place in places.items():
        put(root, place, (stored / name).read_bytes())
    folders = {
        "raw": "data/raw/components",
        "corrections": "data/corrections/components",
        "tables": "data/derived/components",
        "../1/corrections": "data/corrections/defects",
        "../1/models": "models",
    }
    for name, place in folders.items():
        shutil.copytree(stored / name, root / place)
    put(root, "data/raw/.gitignore", "/components\n")
    hook, config = (
        (stored / name).read_text().replace("PYTHON", sys.executable)
        for name in ("hook", "gitconfig")
    )
    put(root, ".git/hooks/post-checkout", hook).chmod(0o755)
    put(root, ".git/hooks/post-merge", hook + "echo mine\n").chmod(0o755)
    put(root, ".git/config", (root / ".git/config").read_text() + config)
    repository.commit()
    repository.raw = root / "data/raw/components"
    return repository


def test_a_project_of_the_first_release_goes_on_with_its_corrections_splits_and_models(released):
    def kept():
        paths = ("params.yaml", "data/corrections/*/*", "data/raw/*/*", "models/*/*")
        return {path: path.read_bytes() for glob in paths for path in released.root.glob(glob)}

    before = kept()
    released.aoi("init", ".")
    released.commit()
    assert "/reports/** " not in (released.root / ".gitattributes").read_text()
    assert released.git("ls-files", "data/derived/components", "models/components") == ""
    hook = (released.root / ".git/hooks/post-merge").read_text()
    assert hook.endswith("echo mine\n") and "aoi git-hook post-merge" in hook
    assert "dvc checkout" not in hook
    assert released.repro("split@components") == {"ingest", "annotate", "split"}
    for table in (STORED / "1-project/tables").iterdir():
        then = pd.read_parquet(table)
        now = pd.read_parquet(released.root / "data/derived/components" / table.name)
        pd.testing.assert_frame_equal(now[then.columns], then)
    assert kept() == before
    inspect = "inspect", "models/components", STORED / "1/photo.jpg", "--json"
    counts = json.loads(released.aoi(*inspect, status=None).stdout)["components"]
    then = json.loads((STORED / "1/answers.json").read_text())["components"]["components"]
    assert counts["resistors"]["count"] == then["resistors"]["count"]


def test_a_project_that_is_not_renewed_loses_no_merge_in_silence(released, tmp_path):
    pointer = "data/raw/components.dvc"
    released.git("rm", "-qr", "--cached", "data/derived", "models")
    put(released.root, "data/derived/components/.gitignore", "/*.parquet\n")  # as DVC writes it
    put(released.root, "models/.gitignore", "/*/\n")
    released.git("config", "core.hooksPath", "none")
    released.sh("dvc", "add", "data/raw/components")
    released.commit()
    released.git("branch", "other")
    for branch in ("main", "other"):
        released.git("checkout", "-q", branch)
        shutil.rmtree(released.raw / "main", ignore_errors=True)
        put_photos(released.raw, branch, 1)
        released.sh("dvc", "add", "data/raw/components")
        released.commit()
    theirs = params_file.parse(released.git("show", f"main:{pointer}"))["outs"][0]["md5"]
    listing = released.root / f".dvc/cache/files/md5/{theirs[:2]}/{theirs[2:]}"
    away = listing.rename(tmp_path / "listing")  # as if it were only in the colleague's cache
    released.git("merge", "main", status=1)
    check = "stage", "check", "components"
    printed = released.aoi(*check, status=2).stderr
    assert "unmerged" in printed and "aoi init ." in printed
    assert "aoi git-hook merge" in released.git("config", "merge.dvc.driver")
    released.commit()  # DVC's driver left no conflict markers
    assert "kept only one side" in released.aoi(*check).stderr
    away.rename(listing)
    released.aoi("merge")
    assert released.photos() == 32 and "Warning" not in released.aoi(*check).stderr
