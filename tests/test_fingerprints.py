"""A stage reruns when the code that it uses changes, and only then."""

import re
import subprocess
import sys

import pytest

from aoi.pipeline.schema.task import get_task
from aoi.project.code import fingerprints
from aoi.project.code.ast_digest import outline_cache, outline_of


def rerun_after(task, edit):
    """The stages whose fingerprint changes when each source's text becomes `edit(path, text)`."""

    def read(path):
        text = fingerprints.installed(path)
        return text and edit(path, text)

    params, fingerprint = get_task(task).params(), fingerprints.fingerprint
    return {
        s for s in fingerprints.STAGES if fingerprint(s, params) != fingerprint(s, params, read)
    }


@pytest.mark.parametrize(
    ("path", "task", "stages"),
    [
        ("report/report.html.j2", "defects", {"evaluate"}),
        ("tasks/codes/report.html.j2", "codes", {"evaluate"}),
        ("tasks/codes/report.html.j2", "defects", set()),
        ("tasks/defects/registration/register.py", "defects", {"tile", "train", "predict"}),
        ("tasks/defects/registration/register.py", "codes", set()),
        ("tasks/defects/cataloguing.py", "defects", {"ingest", "annotate", "evaluate", "split"}),
        ("tasks/defects/models/cascade/runner.py", "defects", {"train", "predict"}),
        ("tasks/defects/inspector.py", "defects", {"train", "predict"}),
        ("tasks/defects/scoring.py", "defects", {"train", "evaluate"}),
        ("networks/two_stage.py", "components", {"train", "predict"}),
        ("tasks/defects/models/gpp/network.py", "defects", set()),
        ("tasks/codes/models/spotter/network.py", "defects", set()),
        ("tasks/codes/synthesis/operations.py", "codes", {"synthesize", "evaluate"}),
        ("duplicates/same_capture.py", "codes", {"split"}),
        ("tasks/defects/params.py", "defects", set(fingerprints.STAGES)),
        ("tasks/defects/params.py", "codes", set()),
        ("schema/params.py", "codes", set(fingerprints.STAGES)),
        ("review/store.py", "defects", set()),
    ],
)
def test_an_edit_reruns_only_the_stages_that_use_it(path, task, stages):
    assert fingerprints.installed(f"pipeline/{path}")
    edited = f"pipeline/{path}"
    assert rerun_after(task, lambda p, text: f"{text}\nX = 1" if p == edited else text) == stages


def test_an_edit_to_a_label_format_neither_tiles_nor_trains():
    edited = "pipeline/annotations/formats/voc.py"
    stages = rerun_after("defects", lambda p, text: f"{text}\nX = 1" if p == edited else text)
    assert "annotate" in stages and not stages & {"tile", "synthesize", "train", "predict"}


@pytest.mark.parametrize("task", ["defects", "codes", "components"])
def test_comments_docstrings_and_layout_rerun_nothing(task):
    def reword(path, text):
        if not path.endswith(".py"):
            return text
        text = re.sub(r'"""(?=\w)', '"""Reworded. ', text)
        return "# New.\n\n" + text.replace(":\n", ":  # why\n\n")

    assert rerun_after(task, reword) == set()


@pytest.mark.parametrize(
    "line",
    [
        "import aoi.pipeline.review.store",
        "import os, aoi.pipeline.review.store as s",
        "from ...review import store",
        "from ...review.store import (  # why (not)\n    ReviewStore as S,\n)",
        "def f():\n    if x: from ... review import store",
    ],
)
def test_every_form_of_import_is_followed(line):
    def read(path):
        return line if path == "pipeline/tasks/defects/x.py" else fingerprints.installed(path)

    assert "pipeline/review/store.py" in fingerprints.sources(
        "aoi.pipeline.tasks.defects.x", None, read
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = 0", "x = 0.0"),
        ("x = 0", "x = False"),
        ("x = ''", "x = None"),
        ("f(a, b)", "f(b, a)"),
        ("x[1:]", "x[:1]"),
        ("x = {**a, b: c}", "x = {b: a, **c}"),
        ("x = f'{a:.2f}'", "x = f'{a:.3f}'"),
        ("if a:\n  b()\nc()", "if a:\n  b()\n  c()"),
        ("def f(*, a=1, b): pass", "def f(*, a, b=1): pass"),
        ("match a:\n  case None: b()", "match a:\n  case False: b()"),
        ("if TYPE_CHECKING: pass\nelse: a()", "if TYPE_CHECKING: pass\nelse: b()"),
    ],
)
def test_the_least_change_of_behaviour_changes_the_digest(old, new):
    assert outline_of(old, "p").digest != outline_of(new, "p").digest


@pytest.mark.parametrize("stored", [b"", b"[]", b'{"old": {}}'])
def test_a_damaged_memory_of_outlines_is_made_anew(tmp_path, stored):
    path = tmp_path / "outlines.json"
    path.write_bytes(stored)
    with outline_cache(path):
        digest = outline_of("import a", "p").digest
    assert digest in path.read_text()


@pytest.mark.parametrize("stage", [s for s in fingerprints.STAGES if s != "train"])
def test_a_fingerprint_covers_all_the_code_that_its_stage_runs(bottling, tmp_path, stage):
    project = bottling.copy(tmp_path / "project")
    (
        project.root / "data/derived/line/inspections.parquet"
    ).unlink() if stage == "predict" else None
    script = f"""
import sys
from aoi.project.dataset import Dataset
dataset = Dataset.named("line")
before = set(sys.modules)
import aoi.stages.{stage} as stage
stage.run(dataset)
print(*sys.modules.keys() - before)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    covered = fingerprints.sources(f"aoi.stages.{stage}", get_task("codes").params())
    exempt = set(fingerprints.PLUMBING)
    ours = [name for name in loaded - exempt if name.startswith("aoi.pipeline.")]
    paths = [name.removeprefix("aoi.").replace(".", "/") + ".py" for name in ours]
    assert ours and not [p for p in paths if fingerprints.installed(p) and p not in covered]
    assert not {"torch", "fiftyone", "sklearn", "skimage", "albumentations"} & loaded
