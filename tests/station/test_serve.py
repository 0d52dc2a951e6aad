"""Inspection over HTTP: answers, refusals, and who may ask."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest
from prometheus_client.parser import text_string_to_metric_families

from aoi import InputError
from aoi.pipeline.station.line_model import LineModel, Product
from aoi.pipeline.station.plc.part_signal import VerdictCode
from aoi.pipeline.station.store.verdicts import kept_records
from aoi.pipeline.station.web.access import check_token
from aoi.pipeline.station.web.inspection import Line
from aoi.pipeline.station.web.server import listen
from tests.basics import put
from tests.station.stations import bad, good, served, station_in, until

STORED = Path(__file__).parents[1] / "stored/1"
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        station_in(tmp_path_factory.mktemp("store"), hold=60) as station,
        served(station, most_waiting=3) as client,
    ):
        yield station, client


def post(client, content, name="a.bmp", **fields):
    return client.post("/inspect", files={"image": (name, content)}, data=fields)


def test_an_answer_is_the_stored_line_and_is_counted(server):
    station, client = server
    answers = [post(client, content, "C:\\day/a.bmp") for content in (good(), bad(), b"junk")]
    lines = [Line.model_validate_json(answer.text) for answer in answers]
    assert [(line.image, line.verdict) for line in lines] == [
        ("a.bmp", v) for v in ("pass", "fail", "error")
    ]
    for answer in answers:
        assert answer.status_code == 200
        assert station.store.record(int(answer.headers["Aoi-Part"])).line == answer.json()
    assert client.get("/health").json()["part"] == station.signal.part
    families = text_string_to_metric_families(client.get("/metrics").text)
    metrics = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert metrics["aoi_verdicts_total", "fail"] == station.counts["fail"] > 0
    assert metrics["aoi_verdict_seconds_count",] == station.signal.part
    form = client.get("/openapi.json").json()["paths"]["/inspect"]["post"]["requestBody"]
    fields = form["content"]["multipart/form-data"]["schema"]["properties"]
    assert set(fields) == {"image", "expect", "template", "time", "name", "trigger"} | {
        "serial",
        "lot",
        "recipe",
        "camera",
    }


MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
START = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.bmp"\r\n\r\n'


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        (413, lambda: {"files": {"image": bytes(200_000)}}),
        (413, lambda: {"headers": MULTIPART, "content": iter([START, bytes(200_000)])}),
        (400, lambda: {"data": {"image": str(STORED / "frame.jpg")}}),
        (400, lambda: {"json": {"image": "a.bmp"}}),
        (413, lambda: {"content": iter([bytes(200_000)])}),
        (400, lambda: {"content": good(), "params": {"expected": "LOT 17"}}),
        (400, lambda: {"content": good(), "params": {"trigger": 65536}}),
        (400, lambda: {"files": {"image": good()}, "data": {"time": "1799101112"}}),
        (400, lambda: {"headers": MULTIPART, "content": b"junk"}),
        (400, lambda: {"headers": MULTIPART, "content": START + good()}),
        (400, lambda: {"files": [("image", good()), ("image", bad())]}),
        (400, lambda: {"files": {"image": good()}, "data": {"expected": "LOT 17"}}),
        (400, lambda: {"files": {"image": good()}, "data": {"expect": ["A", "B"]}}),
        (400, lambda: {"files": {"image": good()}, "data": {"time": "noon"}}),
    ],
)
def test_a_refused_request_is_a_part_with_the_verdict_error(server, status, request_):
    station, client = server
    part = int(post(client, good()).headers["Aoi-Part"])
    assert station.signal.read().code == VerdictCode.PASS
    answer = client.post("/inspect", **request_())
    assert (answer.status_code, answer.json()["verdict"]) == (status, "error")
    assert (
        station.signal.read()[:2] == (part + 1, VerdictCode.ERROR)
        and not station.signal.read().waiting
    )


def test_a_name_that_is_no_unicode_and_a_store_that_has_gone_still_give_verdicts(tmp_path):
    headers = {"Content-Type": MULTIPART["Content-Type"] + "; charset=unicode_escape"}
    form = START.replace(b"a.bmp", rb"\ud800") + good() + b"\r\n--b--\r\n"
    with station_in(tmp_path) as station, served(station) as client:
        assert client.post("/inspect", headers=headers, content=form).json()["verdict"] == "pass"
        assert client.get("/state").json()["last"]["image"] == r"\ud800"
        shutil.rmtree(tmp_path / "inbox")
        assert post(client, good()).json()["verdict"] == "error" and "disk" in station.alarms.on


def test_an_upload_that_breaks_off_withdraws_the_last_pass_and_is_an_error(server):
    station, client = server
    post(client, good())
    with socket.create_connection((client.base_url.host, client.base_url.port)) as caller:
        head = (
            f"Host: localhost\r\nContent-Length: 9999\r\nContent-Type: {MULTIPART['Content-Type']}"
        )
        caller.sendall(f"POST /inspect HTTP/1.1\r\n{head}\r\n\r\n".encode() + START)
        until(lambda: station.signal.read().code == VerdictCode.NONE)
    until(lambda: station.signal.read().code == VerdictCode.ERROR)


def test_a_full_queue_is_refused_without_waiting_for_the_model(server):
    station, client = server
    station.model.running.clear()
    with ThreadPoolExecutor(3) as callers:
        waiting = [callers.submit(post, client, good()) for _ in range(3)]
        until(lambda: station.signal.read().waiting == 3)
        refused, health = post(client, good()), client.get("/health")
        station.model.running.set()
    assert (refused.status_code, refused.json()["verdict"]) == (503, "error")
    assert health.json()["waiting"] == 3
    assert [answer.result().json()["verdict"] for answer in waiting] == ["pass"] * 3


@pytest.mark.parametrize("headers", [{"Host": "example.com"}, {"Origin": "http://example.com"}])
def test_a_page_elsewhere_cannot_use_a_browser_here(server, headers):
    station, client = server
    part = station.signal.part
    assert client.post("/inspect", files={"image": good()}, headers=headers).status_code == 403
    assert client.get("/state", headers=headers).status_code == 403 and station.signal.part == part


def test_any_address_but_loopback_needs_a_token_and_then_every_route_does(tmp_path):
    for host in ("0.0.0.0", "::", "", "192.0.2.7", "line-3", "127.0.0.1.example.com"):
        for token in (None, "short"):
            with pytest.raises(InputError, match="AOI_TOKEN"):
                check_token(host, token)
        check_token(host, TOKEN)
    with patch("socket.create_server"), pytest.raises(InputError, match="AOI_TOKEN"):
        listen("0.0.0.0", 0, None)
    with station_in(tmp_path) as station, served(station, token=TOKEN) as client:
        for path in ("/", "/health", "/metrics", "/state", "/page/main.js", "/openapi.json"):
            for wrong in ("", "Bearer", f"Bearer {TOKEN}0", "Basic %", TOKEN):
                assert client.get(path, headers={"Authorization": wrong}).status_code == 401
            assert client.get(path, auth=("", TOKEN)).status_code == 200
        assert post(client, good()).status_code == 401 and station.signal.part == 0
        client.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "line-3:5152"})
        assert post(client, good()).json()["verdict"] == "pass"


def test_a_template_is_chosen_by_name_and_no_named_path_is_read(tmp_path):
    golden = put(tmp_path, "designs/a.png", (STORED / "template.png").read_bytes())
    outside = put(tmp_path, "b.png", golden.read_bytes())
    put(tmp_path, "designs/c.png", (8, 8))
    product = Product([str(golden.parent)])
    assert product.template_named("a.png") == product.template_named("a") == golden
    for name in (str(outside), "../b.png", "b", str(golden), ".", "*"):
        with pytest.raises(InputError, match="none of"):
            product.template_named(name)

    model, scan = (
        LineModel(STORED / "models/defects", product),
        (STORED / "scan.png").read_bytes(),
    )
    with (
        station_in(tmp_path / "store", model) as station,
        served(station, most_bytes=10**6) as client,
    ):
        line = post(client, scan, "c_1.png", template="a").json()
        assert (line["verdict"], line["template"]) == ("fail", str(golden))
        assert post(client, scan, "c_2.png").json()["template"].endswith("c.png")  # by its name
    then = json.loads((STORED / "answers.json").read_text())["defects"]
    assert line["detections"][0]["label"] == then["detections"][0]["label"]
    assert kept_records(tmp_path / "store")[0].template.read_bytes() == golden.read_bytes()
