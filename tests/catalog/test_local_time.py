"""Every spelling of a frame's time becomes what the station's own clock showed."""

import json
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

import aoi
from aoi.pipeline.catalog.local_time import local_time, time_in
from aoi.pipeline.tasks.codes import inspector

pytestmark = pytest.mark.usefixtures("tokyo")
STORED = Path(__file__).parents[1] / "stored/2-codes"
MORNING = datetime(2026, 1, 5, 8, 30)


@pytest.mark.parametrize(
    "given",
    [
        *("2026-01-04T23:30:00Z", "2026-01-04t23:30z", "20260104T233000Z", "2026-01-05 08:30"),
        *("2026-01-04T18:30:00.0000000-05:00", "2026-01-05T05:00+0530", " 2026-01-05T00:30+01\n"),
        *(MORNING, datetime(2026, 1, 4, 23, 30, tzinfo=UTC)),
    ],
)
def test_a_time_is_converted_to_the_local_zone(given):
    assert local_time(given) == MORNING


def test_a_bare_date_is_never_the_midnight_at_which_yesterday_still_passes():
    for given in ("20260105", "2026-01-05", date(2026, 1, 5)):
        assert local_time(given) == datetime(2026, 1, 5, 12)
    assert abs(local_time(date.today()) - datetime.now()) < timedelta(minutes=1)


@pytest.mark.parametrize(
    "given",
    [
        *("1799101112", "2001101112345", "05/01/2026", "2026-01", "2026-02-30", "noon", "", 17),
        *("2026-01-04T23:30:00 01:00", "1970-01-01T00:00:05Z", "0001-01-01T00:00:00+09:00"),
    ],
)
def test_what_is_no_time_is_refused(given):
    with pytest.raises(aoi.InputError, match="is not a time"):
        local_time(given)


@pytest.mark.parametrize(
    "path",
    [
        *("20260104T233000Z.bmp", "2026-01-04T23-30-00.123Z_7.bmp", "2026-01-04/233000Z.bmp"),
        *("20260105_003000+0100.bmp", "2026-01-04T18_30_00-05_00.bmp", "20260105_083000Zone.bmp"),
        *("2026-01-05/083000-0100.bmp", "20260105T083000-0007.bmp", "20260105083000_123.bmp"),
    ],
)
def test_a_zone_in_a_path_is_converted_and_a_counter_is_no_zone(path):
    assert time_in(path) == MORNING


def test_the_api_gives_the_model_the_local_time(monkeypatch, tmp_path):
    folder, times = shutil.copytree(STORED / "model", tmp_path / "model"), []
    manifest = json.loads((folder / "model.json").read_text())
    manifest["settings"]["reader"]["expect"] = "{%Y%m%d}"
    (folder / "model.json").write_text(json.dumps(manifest))
    monkeypatch.setattr(inspector, "texts_at", lambda _, time, *__: times.append(time) or ())
    model = aoi.load_model(folder)
    model.inspect(STORED / "pass.jpg", time=datetime(2026, 1, 4, 23, 30, tzinfo=UTC))
    model.inspect(STORED / "pass.jpg", name="20260104T233000Z.jpg")
    assert times == [MORNING] * 2
