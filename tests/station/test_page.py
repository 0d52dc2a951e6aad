"""The operator's page in a real browser, at 1024 x 768."""

from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import pytest

from aoi.pipeline.station import pictures
from aoi.pipeline.station.alarms import ALARM_KINDS
from aoi.pipeline.station.pictures import Viewer
from aoi.pipeline.station.web import operator
from tests.basics import browser, put
from tests.station.stations import (
    Counting,
    Darkness,
    bad,
    good,
    judge,
    picture,
    served,
    station_in,
    until,
)

NAME = "<img src=x onerror=document.title=1>" + "long" * 60 + ".bmp"
OVERFLOWING = """[...document.querySelectorAll("button, svg, li")].filter(element => {
  const {right, bottom, width, height} = element.getBoundingClientRect();
  const isSmall = element.tagName === "BUTTON" && width && Math.min(width, height) < 44;
  return right > innerWidth || bottom > innerHeight || isSmall;
}).map(element => element.outerHTML)"""


def test_the_page_follows_the_line_through_a_pause_a_mark_and_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(operator, "_LEAST_STALE_AFTER", 60)
    with ExitStack() as first, ExitStack() as tab:
        station = first.enter_context(station_in(tmp_path / "store"))
        url = first.enter_context(served(station)).base_url
        page = tab.enter_context(browser(str(url)))
        page.set_viewport_size({"width": 1024, "height": 768})
        judge(station, b"junk"), judge(station, picture(0.9, size=(3000, 2000)), NAME)
        judge(station, good())
        page.wait_for_selector("#verdict.pass"), page.wait_for_selector("#reject-frame rect.call")
        assert page.inner_text("#reject-title").startswith("Last reject: part 2")
        assert (
            page.inner_text("#reject-cause") == "stain" and page.inner_text("h1") == "Line <b>3</b>"
        )
        assert [page.inner_text(f"#{each}") for each in ("pass", "fail", "error")] == ["1"] * 3
        assert "the frame is not a" in page.inner_text("#rejects .error")
        for kind in ALARM_KINDS:
            station.alarms.set(kind, NAME)
        page.wait_for_selector("#alarms li")
        assert page.evaluate(OVERFLOWING) == []

        page.click("#last-reject")
        page.wait_for_selector("#detail-frame rect.call")
        assert NAME in page.inner_text("#detail-about") and page.evaluate(OVERFLOWING) == []
        page.click("#heat")
        assert (
            page.eval_on_selector("#heat-map", "e => e.decode().then(() => e.naturalWidth)") == 60
        )
        page.click("#whole")
        page.wait_for_selector("#detail-frame[viewBox='0 0 3000 2000']")
        assert page.locator("#detail-frame rect.call").bounding_box()["width"] >= 18
        page.click("#detail-frame")
        page.wait_for_selector("#detail-frame image:not([width='3000'])")
        page.click("#mark-false")
        until(lambda: station.store.record(2).mark == "false")
        page.click("#close")

        monkeypatch.setattr(operator, "_LEAST_STALE_AFTER", 0)
        page.wait_for_selector("#verdict.stale")
        assert (
            page.inner_text("#verdict").startswith("NO FRAME FOR") and page.title() == "Inspection"
        )
        first.close()
        page.wait_for_selector("#verdict.stopped")

        with station_in(tmp_path / "other") as station, served(station, url.port):
            judge(station, good()), judge(station, bad())  # part 2 again
            page.wait_for_selector("#reject-frame[viewBox='0 0 48 32']")
            assert page.locator("#rejects button").count() == 1
            assert "not marked" in page.inner_text("#rejects")
            page.click("#new-shift"), page.click("#yes")
            until(lambda: station.store.shift().counts["fail"] == 0)


def test_the_operator_changes_the_job_and_searches_the_history(tmp_path):
    recipes = {"cola": {"front": Darkness(), "back": Darkness()}, "lime": {"front": Darkness()}}

    def part(serial, back):
        for camera, content in ("front", good()), ("back", back):
            judge(station, content, camera=camera, serial=serial)

    with (
        station_in(tmp_path, recipes=recipes, hold=600, sample=0) as station,
        served(station) as client,
        browser(str(client.base_url)) as page,
    ):
        page.set_viewport_size({"width": 1024, "height": 768})
        page.wait_for_selector("#alarms :text('no recipe')")
        page.click("#open-job"), page.click("#recipes :text('cola')")
        page.fill("#job-form [name=lot]", "<b>007"), page.click("#apply")
        page.wait_for_selector("#job:text('cola · lot <b>007')")
        part("first", bad())
        for number in range(60):
            part(f"S{number}", bad() if number % 6 == 0 else good())
        page.wait_for_selector("#about:text('S59')"), page.wait_for_selector("#frames image")
        assert page.locator("#frames figcaption").all_inner_texts() == ["back: pass", "front: pass"]

        page.click("#now")  # a pass, whose pictures are in no store, and stay while others go by
        page.wait_for_selector("#detail-frame image")
        station.alarms.set("folder", "has gone")
        for number in range(operator._PARTS_PINNED + 1):
            part(f"T{number}", good()), client.get("/state")
        page.click("#detail-cameras :text('back')")
        page.wait_for_selector("#detail-frame[data-request*='frame=1'] image")
        page.wait_for_selector("#alarms :text('has gone')")
        assert page.inner_text("#line-now") == "Line now: PASS" and page.is_hidden("#marks")
        page.click("#close", click_count=3)
        assert page.is_visible("#live") and station.store.shift().counts["fail"] == 11

        page.click("#open-history"), page.fill("#filters [name=serial]", "FIRST")
        page.keyboard.press("Enter")
        page.wait_for_selector("#results tbody tr:only-child").click()
        page.wait_for_selector("#detail-frame rect.call"), page.dblclick("#mark-false")
        page.wait_for_selector("#mark-false[aria-pressed=true]"), page.click("#close")
        page.wait_for_selector("#results :text('false reject')")
        page.click("#new-shift"), page.click("#yes"), page.wait_for_selector("#live")
        part("last", good()), page.click("#open-history"), page.click("[data-tab=yield]")
        page.select_option("#filters [name=by]", "shift")
        old = page.wait_for_selector("#results tbody tr:nth-child(3)").inner_text().split("\t")
        assert [cell.strip() for cell in old[1:]] == [
            *("70", "59", "11", "0", "84.3%", "", "1 of 1", "1.7%")
        ]
        page.click("[data-tab=causes]"), page.wait_for_selector(".place")
        assert page.locator(".place").count() == 11 and page.evaluate(OVERFLOWING) == []
        assert page.inner_text("#results .cause") == "back: stain"


def test_a_verdict_is_never_shown_over_an_earlier_picture_nor_waited_for_in_silence(
    tmp_path, monkeypatch
):
    watch = """new MutationObserver(() => window.seen.add(
      document.querySelector("#verdict").className + (document.querySelector("#frame image") ?
      document.querySelector("#frame").getAttribute("viewBox") : ""))
    ).observe(document.body, {subtree: true, childList: true}); window.seen = new Set()"""
    monkeypatch.setattr(operator, "_LEAST_STALE_AFTER", 0)
    with (
        station_in(tmp_path) as station,
        served(station) as client,
        browser(str(client.base_url)) as page,
    ):
        page.wait_for_selector("#verdict.stale:text('NO FRAME')"), page.evaluate(watch)
        monkeypatch.setattr(operator, "_LEAST_STALE_AFTER", 600)
        for score, width in (0.9, 64), (0.1, 48):
            judge(station, picture(score, size=(width, 32)))
            page.wait_for_selector(f"#frame[viewBox='0 0 {width} 32']")
        seen = {each for each in page.evaluate("[...window.seen]") if each.endswith("32")}
    assert seen == {"fail0 0 64 32", "pass0 0 48 32"}


def test_a_counted_part_is_not_green_and_gives_no_rate(tmp_path):
    with (
        station_in(tmp_path, Counting(), hold=600) as station,
        served(station) as client,
        browser(str(client.base_url)) as page,
    ):
        judge(station, b"junk"), judge(station, bad())
        page.wait_for_selector("#verdict.counted"), page.wait_for_selector("#frame rect.call")
        colour = page.eval_on_selector("#verdict", "e => getComputedStyle(e).backgroundColor")
        _, green, blue = map(int, colour.strip("rgb()").split(","))
        assert blue > green and page.inner_text("#verdict") == "COUNTED"
        assert page.inner_text("#counted") == "1" and page.is_hidden("#pass")
        assert page.inner_text("#trend-caption") == "Last hour: 1 rejected"
        assert page.locator("#rejects button").count() == 1
        assert 'aoi_verdicts_total{verdict="counted"} 1' in client.get("/metrics").text


@pytest.mark.parametrize("colour_up_to", [0, 10**9])
def test_a_close_up_and_its_template_lie_alike_though_the_scan_is_turned(
    tmp_path, monkeypatch, colour_up_to
):
    monkeypatch.setattr(pictures, "_COLOUR_UP_TO", colour_up_to)
    golden = cv2.imread(str(Path(__file__).parents[1] / "stored/1/template.png"), 0)
    scan = np.pad(np.rot90(golden), 30, mode="edge")
    viewer = Viewer(
        put(tmp_path, "scan.bmp", scan), put(tmp_path, "golden.bmp", golden), Darkness()
    )
    drawn = viewer.picture([200, 300, 400, 420]), viewer.template([200, 300, 400, 420])
    for jpeg in drawn:
        pixels = cv2.imdecode(np.frombuffer(jpeg, "u1"), 0)
        assert pixels.std() > 30 and cv2.absdiff(pixels, scan[300:420, 200:400]).mean() < 4
