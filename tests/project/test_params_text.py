"""A text parameter is kept as it was typed, or refused with advice."""

import re

import pytest

from aoi.pipeline.schema.task import TASK_NAMES, get_task
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.project import params_file

TEXTS = ["######|##:##", "PL ######|BEST BY {+540d:%d%b%Y}", "{%d.%m.%y}", "0012345", "12.10"]
TEXTS += ["1e3", "0x1F", "true", "NULL", "2027-01-04", "*A", "@@##", "&A 1", "LOT: ##", "- #", "?"]


def stored(root, params):
    (root / "params.yaml").write_text("datasets: {}\n")
    params_file.write_dataset(root, "line", params)
    return params_file.read_datasets(root)["line"]


def edited(root, key, line):
    """The parameters after a user has replaced the line of `key`."""
    stored(root, CodeParams())
    path = root / "params.yaml"
    path.write_text(
        re.sub(rf"(?m)^( +){key}:.*", lambda m: f"{m[1]}{key}:{line}", path.read_text())
    )
    params = params_file.read_datasets(root)["line"]
    return getattr(next(s for _, s in params if hasattr(s, key)), key)


@pytest.mark.parametrize("text", TEXTS)
def test_a_pattern_is_stored_as_typed(tmp_path, text):
    params = params_file.with_settings(CodeParams(), [f"train.expect={text}"])
    assert stored(tmp_path, params).train.expect == text


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("text", ["lot #3/a.png", "007", "{a}: [b]", "it's", r"C:\new"])
def test_every_free_text_is_stored_as_typed(tmp_path, task, text):
    texts = ["ingest.template", "ingest.date_format"]
    texts += ["train.weights"] if task in ("anomalies", "components") else ["train.start_from"]
    lists = ["ingest.exclude", "ingest.good_folders", "annotate.ignore", "split.design_photos"]
    settings = [f"{key}={text}" for key in texts + lists]
    read = stored(tmp_path, params_file.with_settings(get_task(task).params(), settings))
    values = [getattr(getattr(read, key.split(".")[0]), key.split(".")[1]) for key in texts + lists]
    assert values == [text] * len(texts) + [[text]] * len(lists)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("ingest.exclude=[*.bmp, 01, 'a, b', \"\\u00e9\"]", ["*.bmp", "01", "a, b", "é"]),
        ("ingest.exclude=[ab]*.png,1.10", ["[ab]*.png", "1.10"]),
        ("ingest.exclude=[]", []),
        ("ingest.exclude=", []),
        ("ingest.exclude_days=2027-01-04, 2027-01-05", ["2027-01-04", "2027-01-05"]),
        ("ingest.template='a #1.png'", "a #1.png"),
        ("ingest.template=null", None),
        ("ingest.date_pattern=", None),
        (r"ingest.group_pattern=lot #(\d+)", r"lot #(\d+)"),
        ("annotate.aliases={01: open, 1.10: spur}", {"01": "open", "1.10": "spur"}),
        ("tile.ignore={007: [[1, 2, 3, 4]]}", {"007": [(1, 2, 3, 4)]}),
        ("train.steps=500", 500),
    ],
)
def test_lists_mappings_quotes_and_null(setting, value):
    section, key = setting.partition("=")[0].split(".")
    params = params_file.with_settings(DefectParams(), [setting])
    assert getattr(getattr(params, section), key) == value


@pytest.mark.parametrize(
    ("key", "line", "advice"),
    [
        ("expect", " ######|##:##", "write '######|##:##'"),
        ("expect", "\n        ######|##:##", "write '######|##:##'"),
        ("expect", " PL ######|BEST BY {+540d:%d%b%Y}", "write 'PL ######|BEST BY {+540d:%d%b%Y}'"),
        ("expect", " PL # A", "write 'PL # A'; if not, write 'PL' before it"),
        ("expect", " # A", "if not, write null before it"),
        ("expect", " 0012345", "write '0012345'"),
        ("expect", " 12.10", "write '12.10'"),
        ("expect", " true", "write 'true'"),
        ("expect", " {%d.%m.%y}", "in quotes"),
        ("expect", " {+540d:%d%b%Y}", "in quotes"),
        ("expect", " @@##", "in quotes"),
        ("group_pattern", r" (\w+) # \d", r"write '(\w+) # \d'"),
        ("template", " board #2.png", "write 'board #2.png'"),
        ("exclude", "\n      - lot #3/a.png", "write 'lot #3/a.png'"),
        ("exclude", " [1.10]", "write '1.10'"),
        ("aliases", " {01: defective}", "write '01'"),
    ],
)
def test_a_text_that_yaml_would_alter_is_refused(tmp_path, key, line, advice):
    with pytest.raises(InputError, match=rf"params\.yaml:\d+ .*{re.escape(advice)}"):
        edited(tmp_path, key, line)


@pytest.mark.parametrize(
    ("key", "line", "value"),
    [
        ("expect", " 'PL ######'  # the lot", "PL ######"),
        ("expect", ' "######" #the lot', "######"),
        ("expect", " PL######", "PL######"),
        ("expect", " 12345", "12345"),
        ("expect", " null  # not yet", None),
        ("expect", "\n      # minutes", None),
        ("expect", " PL\n      # minutes", "PL"),
        ("date_pattern", " auto  # for now", "auto"),
        ("date_format", "  # not needed", None),
        ("template", " golden.png  # of May", "golden.png"),
        ("exclude", "  # blurred\n      - a.png  # twice", ["a.png"]),
        ("exclude", " [7, 1.5]", ["7", "1.5"]),
        ("preset", " quick #for now", "quick"),
    ],
)
def test_a_deliberate_comment_stays_legal_and_survives_a_change(tmp_path, key, line, value):
    assert edited(tmp_path, key, line) == value
    for setting, pattern in ("train.seed=1", ...), ("train.expect=", None), ("train.expect=A", "A"):
        params = params_file.with_settings(params_file.read_datasets(tmp_path)["line"], [setting])
        params_file.write_dataset(tmp_path, "line", params)
        assert params_file.read_datasets(tmp_path)["line"] == params
        assert pattern in (..., params.train.expect)
    comments = re.findall(r"\s(# ?[a-z].*)", line)
    assert all(comment in (tmp_path / "params.yaml").read_text() for comment in comments)


def test_a_cut_pattern_is_found_through_an_anchor_and_windows_line_ends(tmp_path):
    text = "# é\nusual: &a\n  expect: PL ##\ndatasets:\n  line: {task: codes, train: {<<: *a}}\n"
    (tmp_path / "params.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    with pytest.raises(InputError, match="write 'PL ##';"):
        params_file.read_datasets(tmp_path)


@pytest.mark.slow
def test_a_cut_pattern_stops_dvc_repro(empty):
    params_file.write_dataset(empty.root, "line", CodeParams())
    path = empty.root / "params.yaml"
    path.write_text(path.read_text().replace("expect:", "expect: PL ######"))
    said = empty.sh("dvc", "repro", status=255)
    assert "write 'PL ######'" in said and "aoi stage ingest" not in said
