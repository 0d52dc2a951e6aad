import pytest

from aoi.pipeline.annotations.corrections import Correction, add_corrections, read_corrections
from aoi.pipeline.system import files
from tests.helpers import Folder, put

RAW = ("open", 20, 10, 60, 40)
MOVED = ("open", 25, 15, 70, 45)
SHORT = ("short", *MOVED[1:])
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
        corrections = [
            Correction(**common | own | {"id": str(n)} | change) for n, change in enumerate(changes)
        ]
        return Folder(tmp_path / "raw", {"a.txt": text}, {"a.png": corrections})

    return apply


def added(box, subject="new-1"):
    return {"subject": subject, "was": None, "now": box}


CLEAN = {"subject": "verdict", "was": None, "now": "good"}
LATER, BOB = {"when": "2026-01-02T00:00:00Z"}, {"who": "bob"}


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
        # One person's later fix holds, whichever line comes first.
        ([{"now": MOVED} | LATER, {"now": ELSEWHERE}], "20 10 60 40 1", [MOVED], "labelled"),
        ([{"now": MOVED}, {"now": None} | LATER], "20 10 60 40 1", [], "clean"),
        ([CLEAN | LATER, CLEAN | {"now": "defective"}], "", [], "clean"),
        ([added(MOVED) | LATER, added(SHORT, "new-2")], "", [MOVED], "labelled"),
        ([added(MOVED), added(SHORT, "new-2") | LATER], "", [SHORT], "labelled"),
        ([added(MOVED), CLEAN | LATER], "", [], "clean"),
        ([added(MOVED) | LATER, CLEAN], "", [MOVED], "labelled"),
        # Two people who have come to agree.
        (
            [{"now": None}, {"now": MOVED} | BOB, {"now": MOVED} | LATER],
            "20 10 60 40 1",
            [MOVED],
            "labelled",
        ),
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
        ([{"now": MOVED}, {"now": None} | BOB | LATER], "20 10 60 40 1", "bob set nothing, but"),
        ([added(MOVED), added(SHORT, "new-2") | BOB], "", "but tester set open"),
        ([added(SHORT)], "20 10 60 40 1", "where the labels have open"),
        ([CLEAN, added(MOVED) | BOB], "", "gained a box"),
        ([added(MOVED) | {"image_hash": "0" * 12}], "", "image was replaced"),
        ([added(("dent", *MOVED[1:]))], "", "class 'dent'"),
    ],
)
def test_conflicts_are_reported(case, changes, text, message):
    (error,) = case(*changes, text=text).errors
    assert message in error


def test_the_file_is_sorted_grows_only_and_names_bad_lines(tmp_path):
    corrections = [
        Correction(**added(MOVED, s), who="é", when="", image_hash="", id=s) for s in ("z", "a")
    ]
    assert [
        add_corrections(tmp_path, "x/a.png", own)
        for own in (corrections[:1], corrections, corrections)
    ] == [1, 1, 0]
    assert [correction.subject for correction in read_corrections(tmp_path)[0]["x/a.png"]] == [
        "a",
        "z",
    ]
    text = files.read_text(tmp_path / "x/a.png.jsonl")
    put(tmp_path, "x/a.png.jsonl", "<<<<<<< HEAD\n" + text.replace('"format":1', '"format":2', 1))
    marker, newer = read_corrections(tmp_path)[1]
    assert (
        (marker.line, newer.line) == (1, 2)
        and "marker" in marker.cause
        and "newer aoi" in newer.cause
    )


def test_deleting_a_box_that_two_branches_added_deletes_both(case):
    twice = added(ELSEWHERE), added(ELSEWHERE, "new-2")
    image = case(*twice, text="").done.corrected["a.png"]
    (shown,) = image.boxes
    deletion = added(None, shown) | {"replaces": image.correction_ids[shown]}
    assert case(*twice, deletion, text="").boxes == []


@pytest.mark.parametrize(
    ("changes", "boxes"),
    [([{"now": MOVED}, {"now": None}], [MOVED]), ([{"now": None}, added(MOVED), CLEAN], [MOVED])],
)
def test_one_persons_fixes_of_one_moment_keep_the_defect_and_stop_nothing(case, changes, boxes):
    folder = case(*changes)
    assert folder.errors == [] and [box[1:] for box in folder.boxes] == boxes
    assert [conflict.severity for conflict in folder.done.conflicts] == ["warning"]


@pytest.mark.parametrize(
    ("layout", "beside", "fixed"),
    [
        ({"day-1/b.png": "same"}, (), ["day-1/b.png"]),
        ({"day-1/a.png": "other", "old/a.png": "same"}, (), ["old/a.png"]),
        ({"day-1/a.png": "same", "copy.png": "same"}, (), ["day-1/a.png"]),
        ({"old/a.png": "same", "old/copy.png": "same"}, (), ["old/a.png"]),
        ({"x.png": "same", "y.png": "same"}, (), ["x.png", "y.png"]),
        ({"x.png": "same", "y.png": "same"}, ("x.png",), ["y.png"]),
        ({"x.png": "same"}, ("x.png",), []),  # an excluded copy was deleted; the original stays
    ],
)
def test_fixes_follow_their_image(tmp_path, layout, beside, fixed):
    pixels = {name: put(tmp_path, f"{name}.png", (200, 100)) for name in ("same", "other")}
    about = {"who": "", "when": "", "image_hash": files.hash_file(pixels["same"])[:12]}
    corrections = [
        Correction(**added(MOVED), **about, beside=beside, id="1"),
        Correction(**added(True, "excluded"), **about, beside=beside, id="2"),
    ]
    contents = {name: pixels[which].read_bytes() for name, which in layout.items()}
    folder = Folder(tmp_path / "raw", contents, {"day-1/a.png": corrections})
    assert folder.errors == [] and folder.boxes == [(image, *MOVED) for image in fixed]
    assert [image for image, state in folder.states.items() if state == "excluded"] == fixed


def test_a_fix_made_after_a_move_replaces_one_made_before_it(tmp_path):
    about = {
        "who": "",
        "when": "",
        "image_hash": files.hash_file(put(tmp_path, "c.png", (200, 100))),
    }
    corrections = {
        "a.png": [Correction(**added(MOVED), **about, id="1")],
        "b.png": [Correction(**added(ELSEWHERE), **about, id="2", replaces=("1",))],
    }
    folder = Folder(tmp_path, {}, corrections)
    assert folder.boxes == [("c.png", *ELSEWHERE)]
    assert [f"{f.file} {f.cause}" for f in folder.done.conflicts] == [
        f"{name}.jsonl is applied to c.png, where its image is now" for name in corrections
    ]
