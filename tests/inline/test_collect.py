"""From the line's store back into a dataset, and the whole loop."""

import datetime
from pathlib import Path

import cv2

import aoi
from tests.helpers import put
from tests.inline.stations import judge, station_in

STORED = Path(__file__).parents[1] / "stored/1"
LATER = datetime.datetime(2026, 5, 4, 7, 30)


def collected(project):
    images = aoi.open_dataset("line", project=project.root).images
    images = images[images["image"].str.startswith("collected/")]
    rows = images.to_dict("records")
    return {dict(row["columns"])["line_image"]: row | dict(row["columns"]) for row in rows}


def test_kept_frames_arrive_once_unlabelled_and_only_the_sample_can_count_in_test(empty, tmp_path):
    golden, other = (STORED / "template.png").read_bytes(), tmp_path / "other.png"
    pixels = cv2.imread(str(STORED / "template.png"), 0)[:200, :200]
    golden, other = put(tmp_path, "raw/golden.png", pixels), put(tmp_path, "b.png", pixels[::-1])

    def scan(template, corner, number):
        own = cv2.imread(str(template), 0)
        own[:8, :8], own[-1, number] = corner, 128
        return cv2.imencode(".png", own)[1].tobytes()

    for day in (1, 2, 3):
        put(tmp_path, f"raw/2026-03-0{day}/a.png", scan(golden, 255, day))
        put(tmp_path, f"raw/2026-03-0{day}/a.txt", "10 10 30 30 1\n")
    empty.aoi(
        "add", "line", tmp_path / "raw", "--task=defects", "--set=split.keep_together=nothing"
    )
    frames = {
        "sample": (scan(golden, 255, 10), golden),
        "=reject": (scan(golden, 0, 11), golden),
        "again": (scan(golden, 0, 11), golden),
        "near miss": (scan(other, 150, 12), other),
        "not kept": (scan(golden, 255, 13), golden),
        "unreadable": (b"junk", golden),
    }
    with station_in(tmp_path / "store") as station:
        for name, (content, template) in frames.items():
            judge(station, content, name, taken=LATER, template=template)
        station.store.mark(2, "false")
        assert "unreadable: is not a" in empty.aoi("collect", "--from", tmp_path / "store").stderr
    rows = collected(empty)
    assert {
        name: (row["kept_for"], row["split"], row.get("suggested")) for name, row in rows.items()
    } == {
        "sample": ("sample", "test", None),
        "=reject": ("reject", "train", "good"),
        "near miss": ("near miss", "train", None),
    }
    for name, row in rows.items():
        assert (row["state"], row["date"]) == ("unlabelled", LATER.date())
        assert (empty.raw / row["image"]).read_bytes() == frames[name][0]
        assert (empty.raw / row["template"]).read_bytes() == frames[name][1].read_bytes()
    assert rows["sample"]["template"] == "golden.png"
    assert "nothing was added" in empty.aoi("collect", "--from", tmp_path / "store").stdout
    assert "no line's store" in empty.aoi("collect", "--from", tmp_path / "raw", status=2).stderr
