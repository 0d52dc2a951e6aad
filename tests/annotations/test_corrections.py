import pytest

from aoi.pipeline import files
from aoi.pipeline.annotations.fixes import Fix, add_fixes, read_fixes
from tests.helpers import Folder, put

RAW = ("open", 20, 10, 60, 40)
MOVED = ("open", 25, 15, 70, 45)
ELSEWHERE = ("spur", 100, 50, 130, 80)


@pytest.fixture
def case(tmp_path):
    """Apply fixes made on the label RAW, after the label file has become `text`."""
    folder = Folder(tmp_path / "raw", {"a.png": (200, 100), "a.txt": "20 10 60 40 1"})
    (box_id,) = folder.raw.boxes["a.png"]
    common = {
        "who": "tester",
        "when": "2026-01-01T00:00:00Z",
        "image_hash": folder.images["a.png"]["hash"],
    }

    def apply(*changes, text="20 10 60 40 1"):
        own = {"subject": box_id, "was": RAW}
        fixes = [Fix(**common | own | {"id": str(n)} | change) for n, change in enumerate(changes)]
        return Folder(tmp_path / "raw", {"a.txt": text}, {"a.png": fixes})

    return apply


def added(box, subject="new-1"):
    return {"subject": subject, "was": None, "now": box}


CLEAN = {"subject": "verdict", "was": None, "now": "good"}


@pytest.mark.parametrize(
    ("changes", "text", "boxes", "state"),
    [
        ([{"now": MOVED}], "20 10 60 40 1", [MOVED], "labelled"),
        ([{"now": None}], "20 10 60 40 1", [], "clean"),
        (
            [{"now": MOVED}, {"now": ELSEWHERE, "replaces": ("0",)}],
            "20 10 60 40 1",
            [ELSEWHERE],
            "labelled",
        ),
        ([{"now": MOVED}, {"now": MOVED}], "20 10 60 40 1", [MOVED], "labelled"),
        ([{"now": MOVED}], "100 50 130 80 4\n20 10 60 40 1", [MOVED, ELSEWHERE], "labelled"),
        ([{"now": MOVED}], "25 15 70 45 1", [MOVED], "labelled"),
        ([{"now": None}], "", [], "clean"),
        ([added(ELSEWHERE), added(ELSEWHERE, "new-2")], "", [ELSEWHERE], "labelled"),
        ([{"subject": "excluded", "was": None, "now": True}], "", [], "excluded"),
        ([CLEAN | {"now": "defective"}], "", [], "unlabelled"),
    ],
)
def test_fixes_apply(case, changes, text, boxes, state):
    folder = case(*changes, text=text)
    assert (folder.errors, [b[1:] for b in folder.boxes], folder.states["a.png"]) == (
        [],
        boxes,
        state,
    )


@pytest.mark.parametrize(
    ("changes", "text", "message"),
    [
        ([{"now": MOVED}], "20 10 61 40 1", "raw label changed"),
        ([{"now": MOVED}], "", "raw label changed"),
        ([{"now": None}], "20 10 60 40 2", "raw label changed"),
        ([{"now": MOVED}, {"now": None}], "20 10 60 40 1", "tester set it to nothing, but"),
        ([added(MOVED), added(("short", *MOVED[1:]), "new-2")], "", "was added too"),
        ([CLEAN, added(MOVED)], "", "gained a box"),
        ([added(MOVED) | {"image_hash": "0" * 12}], "", "image was replaced"),
        ([added(("dent", *MOVED[1:]))], "", "class 'dent'"),
    ],
)
def test_conflicts_are_reported(case, changes, text, message):
    (error,) = case(*changes, text=text).errors
    assert message in error


def test_the_file_is_sorted_grows_only_and_names_bad_lines(tmp_path):
    fixes = [Fix(**added(MOVED, s), who="é", when="", image_hash="", id=s) for s in ("z", "a")]
    assert [add_fixes(tmp_path, "x/a.png", own) for own in (fixes[:1], fixes, fixes)] == [1, 1, 0]
    assert [fix.subject for fix in read_fixes(tmp_path)[0]["x/a.png"]] == ["a", "z"]
    text = files.read_text(tmp_path / "x/a.png.jsonl")
    put(tmp_path, "x/a.png.jsonl", "<<<<<<< HEAD\n" + text.replace('"format":1', '"format":2', 1))
    marker, newer = read_fixes(tmp_path)[1]
    assert (
        (marker.line, newer.line) == (1, 2)
        and "marker" in marker.cause
        and "newer aoi" in newer.cause
    )


def test_deleting_a_box_that_two_branches_added_deletes_both(case):
    twice = added(ELSEWHERE), added(ELSEWHERE, "new-2")
    ((shown, hidden),) = case(*twice, text="").done.absorbed["a.png"].items()
    deletion = added(None, shown) | {"replaces": ("0", *hidden)}
    assert case(*twice, deletion, text="").boxes == []
