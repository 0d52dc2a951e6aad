from datetime import date

import pytest
from PIL import Image

from aoi.pipeline.catalog.dates import production_day
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes import TASK as CODES
from tests.helpers import Folder

SCANS = {"007.png": (100, 100), "板 2.PNG": (100, 100)}
CLEAN = "image,date,group,Line\n007.png,2026-04-03,0012,a\n板 2.PNG,2026-04-13,0013,b\n"


@pytest.mark.parametrize(
    "manifest",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("image,date,group", "Image,DATE, Group "),
        "Line 3, week 14,,\n,,,\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("2026-04-03", "03.04.2026").replace("2026-04-13", "13.04.2026"),
        CLEAN.replace("2026-04-03", "4/3/2026").replace("2026-04-13", "4/13/2026 9:15 PM"),
        CLEAN.replace("2026-04-03", "3 Apr 2026").replace("2026-04-13", '"April 13, 2026"'),
        CLEAN.replace("2026-04-03", "20260403").replace("2026-04-13", "2026/4/13 00:00:00"),
        CLEAN.replace("2026-04-03", "3-Apr-26").replace("2026-04-13", "4/13/26 14:05"),
        CLEAN.replace("2026-04-03", "03.04.26").replace("2026-04-13", "13.04.26"),
        '# Line 3, "night, week 14\n' + CLEAN + '# rescanned, twice, by "QA, later, again\n',
        CLEAN + "#gone.png,2026-04-14,0014,c\n#todo,,,\n",
        CLEAN.replace("007.png", r"C:\scans\007.PNG"),
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, manifest):
    folder = Folder(
        tmp_path, SCANS | {"Manifest.CSV": manifest, "Thumbs.db": "x", "._007.png": "x"}
    )
    assert folder.findings == []
    assert [(r["image"], r["date"], r["group"], r["columns"]) for r in folder.images.values()] == [
        ("007.png", date(2026, 4, 3), "0012", [("Line", "a")]),
        ("板 2.PNG", date(2026, 4, 13), "0013", [("Line", "b")]),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "image,date\n007.png,03/04/2026",
            "manifest.csv:2 date 03/04/2026 could be in March or April",
        ),
        ("image,date\n007.png,03/04/26", "manifest.csv:2 date 03/04/26 could be in March or April"),
        ("image,date\n007.png,26/03/15", "could start or end with its two-digit year"),
        ("image,date\n007.png,April 2026", "is not a date"),
        ("image,split\n007.png,tset", "split 'tset' is none of"),
        ("image,template\n007.png,gone.png", "template gone.png is not in the folder"),
        ("image\n../../etc/passwd", "is not in the folder"),
        ("image,group\n007.png,a\n007.png,b", "manifest.csv:3 007.png is also at manifest.csv:2"),
        ("picture\n007.png", "no column named image"),
        ('image,group\n007.png,"open\n', "not valid CSV"),
    ],
)
def test_a_bad_manifest_names_line_and_cause(tmp_path, rows, message):
    (error,) = Folder(tmp_path, SCANS | {"manifest.csv": rows}).errors
    assert message in error


def test_a_date_format_settles_the_order_and_a_night_shift_is_one_day():
    assert production_day("03/04/2026", "%d/%m/%Y") == date(2026, 4, 3)
    nights = ["2026-04-03 22:00", "2026-04-04T05:59:00+02:00", "2026-04-04_013000", "2026-04-03"]
    assert {production_day(text, starts_at=6) for text in nights} == {date(2026, 4, 3)}
    assert production_day("2026-04-04 06:00", starts_at=6) == date(2026, 4, 4)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("13-Apr-26", 13),
        ("13-APR-2026 02:00:00", 12),
        ("4/13/26 2:05 AM", 12),
        ("4/13/2026 2:05:09\u202fPM", 13),
        ("13.04.2026 05:59:59.999", 12),
        ("Monday, April 13, 2026", 13),
        ("Apr 13, 2026, 1:30 AM", 12),
        ("Mon Apr 13 01:30:00 2026", 12),
        ("2026-04-13T07:00:00.000Z", 13),
        ("2026年4月13日", 13),
        ("20260413013000", 12),
        ("46125", 13),
        ("46125.0625", 12),
    ],
)
def test_dates_and_times_as_spreadsheets_write_them(text, day):
    assert production_day(text, starts_at=6) == date(2026, 4, day)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-11", "2026/12", "2026.10", "202611", "2026-111", "2026", "2026-W14", "2026-02-30"),
        *("Apr-26", "13-Apr", "Mon Apr 2026", "Apr 2026 10:00", "13 Apr 14:05", "14:05", "1234"),
        *("1970-01-01", "1/0/1900", "0000-00-00", "2026-04-13 25:00", "2026-04-13 to 2026-04-14"),
    ],
)
def test_a_value_that_names_no_day_is_refused(text):
    with pytest.raises(InputError, match="date"):
        production_day(text)


def test_a_column_of_midnights_holds_days_and_no_night_shift(tmp_path):
    manifest = "image,date\n007.png,2026-04-03 00:00:00\n板 2.PNG,4/13/2026 0:00"
    folder = Folder(tmp_path, SCANS | {"manifest.csv": manifest}, ingest={"day_starts_at": 6})
    assert [row["date"].day for row in folder.images.values()] == [3, 13]


def test_groups_that_differ_in_case_or_spacing_take_the_oldest_spelling(tmp_path):
    groups = ["lot 7a", "LOT-7A", "Lot\xa07a", "lot 8a", "1-10", "11-0"]
    rows = "".join(f"{n}.png,{group},2026-04-0{9 - n}\n" for n, group in enumerate(groups))
    images = {f"{n}.png": (9, 9) for n in range(len(groups))}
    folder = Folder(tmp_path, images | {"manifest.csv": f"image,group,date\n{rows}"})
    assert [row["group"] for row in folder.images.values()] == [groups[2]] * 3 + groups[3:]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("test/bent/0.png", "ground_truth/bent/0_mask.png"),
        ("boards/0.jpg", "Masks/0.png"),
        ("lot1/images/0.jpg", "lot1/labels/0.png"),
        ("0.jpg", "0_GT.png"),
        ("images/0.jpg", "results/0.jpg"),
        ("0.jpg", "task-1-annotation-2-by-3-tag-open-0.png"),
        ("JPEGImages/0.jpg", "SegmentationClassPNG/0.png"),
        ("JPEGImages/0.jpg", "Visualization/0.jpg"),
        ("0.jpg", "0_json/label_viz.png"),
    ],
)
def test_a_mask_or_visualisation_is_no_image(tmp_path, image, mask):
    folder = Folder(tmp_path, {image: (9, 9), mask: (9, 9)}, task=CODES)
    assert [*folder.images] == [image] and [f.check for f in folder.findings] == ["mask"]


def test_an_image_that_is_only_named_like_a_mask_stays(tmp_path):
    names = [
        "t/good/0.png",
        "t/mask/0.png",
        "solder_mask.png",
        "masks/9.png",
        "a.png",
        "a_mask.png",
    ]
    contents = dict.fromkeys(names, (9, 9)) | {"manifest.csv": "image\na_mask.png"}
    assert [*Folder(tmp_path, contents, task=CODES).images] == sorted(names)


@pytest.mark.parametrize(
    ("scan", "template", "other"),
    [
        ("images/1a2b3c4d__left_7.png", "templates/left.png", "templates/right.png"),
        ("0a1b2c3d-7_test.png", "ffee0011-7_temp.png", "ffee0012-8_temp.png"),
        ("test/7_test_png.rf.0a.jpg", "train/7_temp_png.rf.1b.jpg", "test/8_temp_png.rf.2c.jpg"),
        ("left_7_png.rf.0a.jpg", "templates/left_png.rf.1b.jpg", "templates/right.png"),
    ],
)
def test_a_scan_finds_its_template_after_an_export_renamed_them(tmp_path, scan, template, other):
    images = Folder(tmp_path, dict.fromkeys([scan, template, other], (9, 9))).images
    assert {name: row["template"] for name, row in images.items()} == {scan: template}


def test_any_text_is_a_date_or_a_clear_error(rng):
    pieces = [
        "2026",
        "13",
        "04",
        "0",
        "99999999999",
        "-",
        "/",
        ".",
        " ",
        ":",
        "T",
        "Apr",
        "PM",
        "+",
    ]
    read = 0
    for _ in range(4000):
        text = "".join(rng.choice(pieces, rng.integers(1, 8)))
        try:
            day = production_day(text)
        except InputError as error:
            assert text in str(error) and "ingest.date_format" in str(error)
        else:
            assert 1970 <= day.year < 2200
            read += 1
    assert read > 0


def test_dates_come_from_manifest_then_path_then_exif(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2026:01:01 10:00:00"
    for name in ("a_2026-02-02.jpg", "b_2026-02-02.jpg", "c.jpg"):
        Image.new("L", (100, 100)).save(tmp_path / name, exif=exif)
    folder = Folder(
        tmp_path, {"manifest.csv": "image,date\na_2026-02-02.jpg,2026-03-03", "d.png": (9, 9)}
    )
    assert [row["date"] and row["date"].month for row in folder.images.values()] == [3, 2, 1, None]


def test_templates_are_found_by_name_and_a_missing_one_is_an_error(tmp_path):
    names = [
        "templates/a.png",
        "templates/a-2.png",
        "x/a_1.png",
        "a-2/1.png",
        "p_test.png",
        "p_temp.png",
        "z.png",
    ]
    folder = Folder(tmp_path, dict.fromkeys(names, (100, 100)))
    assert {image: row["template"] for image, row in folder.images.items()} == {
        "x/a_1.png": "templates/a.png",
        "a-2/1.png": "templates/a-2.png",
        "p_test.png": "p_temp.png",
        "z.png": None,
    }
    assert [error[:21] for error in folder.errors] == ["z.png has no template"]


def test_every_bad_file_is_listed_at_once_until_excluded(tmp_path):
    contents = SCANS | {"empty.png": b"", "bad/text.jpg": "x" * 99, "photo.webp": b"RIFF"}
    assert len(Folder(tmp_path, contents).errors) == 3
    assert Folder(tmp_path, ingest={"exclude": ["empty.png", "bad", "*.webp"]}).errors == []


def test_deeppcb_as_published(tmp_path):
    contents = {
        f"group01/01/0100{n}_{kind}.jpg": (100, 100) for n in (0, 1) for kind in ("test", "temp")
    }
    for number, split in enumerate(("trainval", "test")):
        contents[f"{split}.txt"] = f"group01/01/0100{number}.jpg group01/01_not/0100{number}.txt\n"
        contents[f"group01/01_not/0100{number}.txt"] = f"1 2 30 40 {number + 5}\n"
    folder = Folder(tmp_path, contents)
    assert [(r["group"], r["given_split"]) for r in folder.images.values()] == [
        ("group01", "trainval"),
        ("group01", "test"),
    ]
    assert [box[1] for box in folder.boxes] == ["copper", "pin-hole"]


def test_dates_and_groups_in_paths(tmp_path):
    days = {
        "2026-04-03_000175.png": 3,
        "2026-04-03 02-15.png": 2,
        "20260405/a.png": 5,
        "20260405.png": None,
    }
    copies = [f"train/b1_jpg.rf.{suffix}.jpg" for suffix in ("0a", "1b")]
    images = Folder(
        tmp_path, dict.fromkeys([*days, *copies], (9, 9)), ingest={"day_starts_at": 6}
    ).images
    assert {name: images[name]["date"] and images[name]["date"].day for name in days} == days
    assert {images[name]["group"] for name in copies} == {"b1_jpg"}


def test_an_image_that_the_group_pattern_misses_is_an_error(tmp_path):
    scans = {"lot7_a.png": (100, 100), "Lot7_b.png": (100, 100)}
    (error,) = Folder(tmp_path, scans, ingest={"group_pattern": r"(lot\d+)"}).errors
    assert error.startswith("Lot7_b.png does not match ingest.group_pattern")


def test_an_exclusion_that_matches_nothing_is_pointed_out(tmp_path):
    scans = {"2026-03-02/a.png": (100, 100), "2026-03-03/a.png": (100, 100), "b.png": (100, 100)}
    folder = Folder(tmp_path, scans, ingest={"exclude": ["2026-3-02", "*-03-03/", "b.png"]})
    assert [(f.check, f.file) for f in folder.findings] == [("idle-exclude", "2026-3-02")]


def test_frames_take_their_verdict_from_a_folder_of_any_usual_name(tmp_path):
    frames = {"OK/a.png": (50, 50), "NG/a.png": (50, 50), "other/a.png": (50, 50)}
    assert Folder(tmp_path, frames, task=CODES).states == {
        "OK/a.png": "clean",
        "NG/a.png": "labelled",
        "other/a.png": "unlabelled",
    }
