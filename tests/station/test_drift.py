"""Drift raises its alarm soon, and a steady line raises none."""

import shutil

import cv2
import numpy as np
import pytest

from aoi.pipeline.inference.appearance import Appearance, measure_appearance
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.station.drift import LEARNING_FRAMES, DriftMonitor
from tests.station.stations import Darkness, bad, good, judge, linux_only, station_in


def frames(rng, count, rejects=0.05, score=0.05, brightness=120, sharpness=0.6):
    for _ in range(count):
        appearance = Appearance(
            brightness * rng.normal(1, 0.07), sharpness * rng.normal(1, 0.03), ""
        )
        fails = rng.random() < rejects
        yield ("fail", 0.95, appearance) if fails else ("pass", rng.exponential(score), appearance)


def alarms_while(monitor, stream):
    """For each frame, the alarms that are on after it."""
    return [monitor.add(*frame) or set(monitor.causes) for frame in stream]


@pytest.fixture
def rng():
    return np.random.default_rng(0)  # as in conftest.py, which Wine does not load


@pytest.fixture
def monitor(rng):
    val = list(frames(rng, 100))
    return DriftMonitor(
        DriftBaseline.measure([each[:2] for each in val], [each[2] for each in val])
    )


def test_a_steady_line_raises_no_alarm(monitor, rng):
    assert not any(alarms_while(monitor, frames(rng, 10_000)))


@pytest.mark.parametrize(
    ("kind", "value", "within"),
    [
        ("brightness", 60, 20),
        ("brightness", 200, 20),
        ("sharpness", 0.4, 20),
        ("score", 1, 30),
        ("rejects", 1, 15),
        ("rejects", 0.35, 250),
    ],
)
def test_each_drift_raises_its_own_alarm_until_it_is_over(monitor, rng, kind, value, within):
    alarms_while(monitor, frames(rng, 300))
    assert alarms_while(monitor, frames(rng, within, **{kind: value}))[-1] == {kind}
    assert alarms_while(monitor, frames(rng, 300))[-1] == set()


def test_sharpness_falls_with_blur_and_ignores_exposure_and_all_outside_the_region():
    image = np.kron(
        np.random.default_rng(0).integers(40, 200, (50, 50), "u1"), np.ones((8, 8), "u1")
    )
    region, elsewhere = [100, 100, 200, 200], image.copy()
    elsewhere[:100] = 0
    usual, dark, soft, other = (
        measure_appearance(each, region)
        for each in (image, image // 2, cv2.GaussianBlur(image, (0, 0), 1.5), elsewhere)
    )
    assert usual.brightness == pytest.approx(image[100:300, 100:300].mean())
    assert dark[:2] == pytest.approx((usual.brightness / 2, usual.sharpness), rel=0.02)
    assert soft.sharpness < 0.8 * usual.sharpness and other[:2] == usual[:2]


def test_a_model_without_a_baseline_learns_one_that_a_restart_keeps(tmp_path):
    model = Darkness()
    model.baseline = None
    with station_in(tmp_path, model) as station:
        for _ in range(LEARNING_FRAMES):
            judge(station, good())
        assert "no baseline" in station.said[0] and not station.alarms.on
    with station_in(tmp_path, model) as station:
        for _ in range(10):
            judge(station, bad())
        assert list(station.alarms.on) == ["rejects"]


@linux_only("it trains a model")
def test_training_stores_what_val_showed(bottling):
    manifest = read_model_manifest(bottling.root / "models/line")
    baseline = DriftBaseline.of_model(manifest)
    val = bottling.table("inspections").set_index("image")
    val = val.loc[bottling.scans("val") + bottling.scans("val", "clean")]
    assert (baseline.images, baseline.rejects) == (len(val), (val["verdict"] != "pass").sum())
    seen = [measure_appearance(bottling.raw / name, manifest.tile.region) for name in val.index]
    for kind in ("brightness", "sharpness"):
        low, high = getattr(baseline, kind)
        assert low < np.median([getattr(each, kind) for each in seen]) < high


WIDE = DriftBaseline(images=100, rejects=70, score=None, brightness=(60, 140), sharpness=(0.4, 0.7))


@pytest.mark.parametrize(
    ("kind", "value"), [("brightness", 60), ("sharpness", 0.45), ("rejects", 0.7)]
)
def test_a_change_within_what_val_showed_is_noticed_until_it_is_accepted(rng, kind, value):
    monitor = DriftMonitor(WIDE)
    assert not any(alarms_while(monitor, frames(rng, 150)))
    assert all(
        on == {kind} for on in alarms_while(monitor, frames(rng, 2000, **{kind: value}))[50:]
    )
    monitor.accept()
    assert not any(alarms_while(monitor, frames(rng, 500, **{kind: value})))


def test_a_line_that_rejects_all_from_its_start_raises_the_alarm_whatever_val_showed(rng):
    assert alarms_while(DriftMonitor(WIDE), frames(rng, 15, rejects=1))[-1] == {"rejects"}


def test_an_alarm_outlasts_a_restart_and_is_of_one_recipe(tmp_path):
    recipes = {"cola": {"top": Darkness()}, "lime": {"top": Darkness()}}
    recipes["cola"]["top"].baseline = WIDE
    with station_in(tmp_path / "store", recipes=recipes) as station:
        station.book.select("page", "cola")
        for _ in range(15):
            judge(station, bad(), camera="top")
        killed = shutil.copytree(
            tmp_path / "store", tmp_path / "killed", ignore=shutil.ignore_patterns("lock", "*-shm")
        )
    with station_in(killed, recipes=recipes) as station:
        assert station.alarms.on["rejects"].startswith("top: ")
        for recipe, alarms in ("lime", []), ("cola", ["rejects"]):
            station.book.select("page", recipe), station.tick()
            assert list(station.alarms.on) == alarms
