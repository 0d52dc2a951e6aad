"""Each scan finds its template, in a raw folder and at inspection."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import aoi
from aoi.commands import inspect
from aoi.pipeline.catalog.images import catalog_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.schema.params import IngestParams
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.templates.choice import choose_template
from tests.gerbers import Board, scan_of, write

MODELS = Path(__file__).parents[1] / "stored/1/models"
A, B, C = (Board.random(seed) for seed in (1, 2, 3))
LAYER, ZIP, IMAGE = A.layer(), {"a.gtl": A.layer()}, np.zeros((8, 8), np.uint8)


def golden(board):
    return np.where(board.copper(), 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"order.zip": ZIP}, "order.zip"),
        ({"x.gtl": LAYER, "x.gbl": LAYER, "x.txt": A.drills()}, "."),
        ({"gerber/x.gtl": LAYER, "photos.zip": {"a.png": ""}}, "gerber"),
        ({"templates/x.gtl": LAYER}, "templates"),
        ({"templates/b.gtl": LAYER, "templates/c.gtl": LAYER}, "templates/b.gtl"),
        ({"templates/b.zip": ZIP, "templates/c.png": IMAGE}, "templates/b.zip"),
        ({"templates/b/x.gtl": LAYER, "templates/c/x.gtl": LAYER}, "templates/b"),
        ({"cad/b/gerbers/x.gtl": LAYER, "cad/c.zip": ZIP}, "cad/b/gerbers"),
        ({"lot/golden.zip": ZIP, "golden.zip": ZIP}, "lot/golden.zip"),
        ({"golden.png": IMAGE, "b.zip": ZIP}, "golden.png"),
        ({"templates/b.png": IMAGE, "templates/b.zip": ZIP}, "templates/b.png"),
        ({"x.zip": ZIP, "y.zip": ZIP}, None),
        ({"x.zip": ZIP, "y/y.gtl": LAYER, "manifest.csv": "image,template\nb_1.png,y/"}, "y"),
    ],
)
def test_a_raw_folder_gives_a_scan_its_cad(tmp_path, contents, expected):
    listing = list_folder(write(tmp_path, {**contents, "lot/b_1.png": IMAGE}))
    (row,) = catalog_images(listing, IngestParams(), get_task("defects")).rows
    assert row["template"] == expected and bool(row["template_hash"]) == bool(expected)
    assert set(listing.others) <= {"photos.zip"}


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    contents = {
        "designs/a.png": golden(A),
        "designs/b.zip": {"b.gtl": B.layer(), "b.drl": B.drills()},
        "a2.png": golden(Board(A.traces[1:])),
        **{f"in/{n}.png": scan_of(board.copper()) for n, board in enumerate((A, B, C))},
    }
    return write(tmp_path_factory.mktemp("line"), contents)


def test_one_command_serves_mixed_designs_and_an_unknown_one_is_an_error(line):
    scans = [str(line / f"in/{number}.png") for number in range(3)]
    arguments = [str(MODELS / "defects"), *scans, "--template", str(line / "designs"), "--json"]
    done = CliRunner().invoke(inspect.command, arguments)
    a, b, c = map(json.loads, done.output.splitlines())
    assert (a["verdict"], Path(a["template"]).name) == ("pass", "a.png")
    assert (b["verdict"], Path(b["template"]).name) == ("pass", "b.zip")
    assert (c["verdict"], c["reason"]) == ("error", "matches none of the 2 templates")
    assert done.exit_code == 2


def test_close_revisions_are_told_apart_only_by_name(line, tmp_path):
    model, both = aoi.load_model(MODELS / "defects"), [line / "designs/a.png", line / "a2.png"]
    lacking_a_trace = scan_of(Board(A.traces[1:]).copper())
    result = model.inspect(lacking_a_trace, both)
    assert result.verdict == "error" and "several templates alike" in result.reason
    write(tmp_path, {"a2_7.png": lacking_a_trace, "a/7.png": lacking_a_trace})
    assert choose_template(tmp_path / "a2_7.png", both) == both[1]
    assert choose_template(tmp_path / "a/7.png", both) == both[0]


def test_a_misnamed_scan_is_an_error(line, tmp_path):
    write(tmp_path, {"b_1.png": scan_of(A.copper())})
    result = aoi.load_model(MODELS / "defects").inspect(tmp_path / "b_1.png", line / "designs")
    assert result.verdict == "error" and "does not match" in result.reason


def test_a_raw_folder_serves_by_its_manifest_and_no_scan_is_its_own_template(tmp_path):
    manifest = "image,template\na_1.png,b.png"
    images = dict.fromkeys(["a_1.png", "a_2.png", "templates/a.png", "templates/b.png"], IMAGE)
    raw = write(tmp_path / "raw", {**images, "manifest.csv": manifest})
    assert choose_template(raw / "a_1.png", [raw]) == raw / "templates/b.png"
    assert choose_template(raw / "a_2.png", [raw]) == raw / "templates/a.png"
    cad = write(tmp_path / "cad", {"x.gtl": LAYER, "photo.png": IMAGE})
    assert choose_template(cad / "photo.png", [cad]) == cad
    scans = write(tmp_path / "scans", {"1.png": IMAGE})
    with pytest.raises(InputError, match="lies among the templates"):
        choose_template(scans / "1.png", [scans])


def test_a_wrong_call_is_refused(line, tmp_path):
    for task, template, cause in [
        ("defects", tmp_path, "holds no template"),
        ("defects", [line / "a2.png", line / "lost.png"], "does not exist"),
        ("defects", [], "list of paths"),
        ("codes", line / "designs", "takes no template"),
    ]:
        with pytest.raises(InputError, match=cause):
            aoi.load_model(MODELS / task).inspect(line / "in/0.png", template)


def test_inspection_against_an_image_imports_no_gerber_code():
    script = (
        "import aoi, sys; aoi.load_model('models/defects').inspect('scan.png', 'template.png');"
        "print({'gerbonara', 'aoi.pipeline.tasks.defects.cad.fitting'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=MODELS.parent, text=True)
    assert printed.strip() == "set()"
