"""The task `codes`, through the stages and commands."""

import json
import re
import shutil
from datetime import timedelta

import cv2
import pytest

import aoi
from aoi.pipeline.tasks.codes.simulation import BottleLine
from tests.helpers import put

UP_TO_TRAINING = "ingest", "tile", "annotate", "split", "select", "synthesize", "train"


@pytest.fixture
def line(bottling, tmp_path):
    return bottling.copy(tmp_path / "project")


def test_it_learns_and_editing_beside_the_code_does_not_fool_it(bottling):
    metrics = bottling.metrics()
    assert metrics["data"] == "simulated" and metrics["accuracy"] > 0.9
    assert sum(kind["frames"] for kind in metrics["by_kind"].values()) == metrics["defects"] == 9
    kinds = metrics["synthetic"]["by_kind"]
    decoys = [row for kind, row in kinds.items() if kind.startswith("decoy")]
    assert len(decoys) == 7 and sum(r["wrong"] for r in decoys) < 0.1 * sum(
        r["frames"] for r in decoys
    )
    assert metrics["synthetic"]["omission_rate"] < 0.2
    assert metrics["with_synthetic"]["frames"] == metrics["frames"] + metrics["synthetic"]["frames"]
    report = (bottling.root / "reports/line/report.html").read_text()
    shown = re.findall(r'<p><b>([^<]*)</b>, score.*\n.*alt="heat map".*alt="feature maps"', report)
    assert (shown[0], shown[-1]) == ("A fault that was caught", "A good frame that passed")
    assert ("A good frame that was rejected" in shown) == bool(bottling.metrics()["false_calls"])
    escapes = metrics["synthetic"]["escapes"]
    shown = report.partition("Synthetic defects that escaped")[2].partition("<h2>")[0]
    assert escapes and f"{min(escapes, 12)} of {escapes} pictured" in shown
    assert shown.count("made from") == escapes


def test_a_threshold_that_synthetic_frames_share_in_is_not_called_labelled(bottling):
    metrics = bottling.metrics()
    provenance = json.loads((bottling.root / "models/line/model.json").read_text())["provenance"]
    assert metrics["threshold_from"] == "synthetic" and provenance["val"] == metrics["val"]
    assert metrics["threshold_rests_on"]["real"] == 9 < metrics["threshold_rests_on"]["synthetic"]


def test_all_that_is_derived_takes_less_room_than_the_raw_frames(bottling):
    def size_of(folder):
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    assert size_of(bottling.root / "data/derived") < size_of(bottling.raw)


def test_the_rates_are_the_papers(bottling):
    frames = (
        bottling.table("inspections")
        .merge(bottling.table("labels"), on="image")
        .merge(bottling.table("splits"))
    )
    test = frames[frames["split"] == "test"]
    failed = test["verdict_x"] == "fail"
    bad = test["verdict_y"] == "defective"
    metrics = bottling.metrics()
    expected = [
        (failed == bad).mean(),
        (failed & ~bad).mean(),
        failed[~bad].mean(),
        (~failed[bad]).mean(),
    ]
    names = "accuracy", "false_detection_rate", "false_reject_rate", "omission_rate"
    assert [metrics[name] for name in names] == pytest.approx(expected, abs=1e-5)


def test_samples_come_from_good_frames_of_their_own_split_and_balance_the_classes(bottling):
    known = bottling.table("splits").merge(bottling.table("labels"))
    samples = bottling.table("synthetic").merge(known, left_on="source", right_on="image")
    assert (samples["split_x"] == samples["split_y"]).all() and set(samples["verdict"]) == {"good"}
    assert set(samples["split_x"]) == {"train", "val"} and samples["method"].nunique() == 14
    both = [bottling.table(name).query("split == 'train'") for name in ("trainset", "synthetic")]
    defective = [len(boxes) > 0 for table in both for boxes in table["boxes"]]
    assert sum(defective) / len(defective) == pytest.approx(0.5, abs=0.01)


def test_inspect_agrees_with_predict_and_never_passes_what_it_cannot_judge(bottling, tmp_path):
    stored = bottling.table("inspections")[::9]
    frame = (bottling.raw / stored["image"].iloc[0]).read_bytes()
    bad = [
        put(tmp_path, "cut.jpg", frame[:-3000]),
        put(tmp_path, "small.png", (200, 200)),
        tmp_path / "gone.bmp",
    ]
    paths = [*(bottling.raw / name for name in stored["image"]), *bad]
    printed = bottling.aoi("inspect", "models/line", *paths, "--json", status=2).stdout
    lines = [json.loads(text) for text in printed.splitlines()]
    assert [each["verdict"] for each in lines] == [*stored["verdict"], "error", "error", "error"]
    assert [each["score"] for each in lines[:-3]] == stored["score"].tolist()
    assert "tile.roi" in lines[-2]["reason"]


@pytest.mark.slow
def test_a_new_day_costs_its_own_shards_and_no_training(line, tmp_path):
    before = set(line.table("tiles")["scan_shard"])
    BottleLine(days=1, frames_per_day=10, first_day=5).write(tmp_path / "day")
    line.aoi("add", "line", tmp_path / "day")
    assert not line.repro() & {"synthesize", "train"} and "predicted 10 of" in line.log
    assert len(before - set(line.table("tiles")["scan_shard"])) <= 1
    said = line.aoi("compare", "HEAD").stdout
    assert "10 images added (10 in test)" in said and "was run on 10 that were new to it" in said
    result = json.loads(line.aoi("compare", "HEAD", "--json").stdout)["datasets"]["line"]
    assert result["images"] == 55 and {row["difference"] for row in result["metrics"]} == {0}


@pytest.mark.slow
def test_counting_ink_is_worse_and_compare_says_so(line):
    line.set("train.model=ink-count", "train.steps=null", "limits.max_escapes=0")
    line.repro()
    frames = line.table("predictions").merge(line.table("labels"), on="image")
    assert frames.groupby("verdict")["score"].median().diff().iloc[-1] < -0.2
    result = json.loads(line.aoi("compare", "HEAD", "--json", status=1).stdout)["datasets"]["line"]
    assert result["metrics"][0]["metric"] == "accuracy" and result["metrics"][0]["difference"] < 0
    assert result["broken_limits"] and result["newly_missed"]


@pytest.mark.slow
def test_shufflenet_trains_by_the_papers_recipe_on_frames_placed_by_sift(line):
    settings = "model=shufflenet", "scale=0.33", "preset=paper", "steps=3", "batch_size=4"
    line.set("synthesize.locator=sift", "synthesize.frames=20", *(f"train.{s}" for s in settings))
    line.stages("synthesize", "train", "predict")
    assert len(line.table("synthetic")) == 40 and len(line.table("inspections")) == 225


@pytest.mark.slow
def test_transfer_to_light_codes_in_folders_with_no_defective_frame(bottling, empty, tmp_path):
    for frame in BottleLine(days=4, frames_per_day=8, defective=0, bottle=1).frames():
        put(tmp_path, f"new/good/{frame.taken:%Y-%m-%d_%H%M%S}.bmp", ~frame.pixels)
    shutil.copytree(bottling.root / "models/line", empty.root / "earlier")
    settings = (
        "train.start_from=earlier",
        "train.preset=transfer",
        "train.steps=30",
        "synthesize.frames=60",
    )
    empty.aoi("add", "line", tmp_path / "new", "--task=codes", *(f"--set={s}" for s in settings))
    empty.stages(*UP_TO_TRAINING)
    card = json.loads((empty.root / "models/line/model.json").read_text())
    assert card["settings"]["light"] and card["trained_on"] == "synthetic"
    assert (empty.root / "models/line/inherited.txt").read_text()
    assert card["provenance"]["val_synthetic"]["accuracy"] > 0.75


def test_frames_with_no_verdict_get_a_clear_message(empty, tmp_path):
    put(tmp_path, "new/a.png", cv2.merge([next(BottleLine().frames()).pixels] * 3))
    assert (
        "give verdicts in manifest.csv"
        in empty.aoi("add", "line", tmp_path / "new", "--task=codes").stderr
    )


def test_synthesis_is_the_same_on_any_number_of_cores(bottling, tmp_path):
    project = bottling.copy(tmp_path / "project")
    before = project.derived()
    project.aoi("stage", "synthesize", "line", "--workers=3")
    assert project.derived() == before


def test_inspect_says_the_same_in_the_same_order_on_any_number_of_cores(bottling):
    frames = [*sorted(bottling.raw.rglob("*.jpg"))[:30], "missing.jpg"]
    alone, helped = (
        bottling.sh("aoi", "inspect", "models/line", *frames, "--json", "--workers", n, status=2)
        for n in (1, 3)
    )
    alone, helped = (re.sub(r'"time": "[^"]*"', "", lines) for lines in (alone, helped))
    assert alone == helped and alone.count("verdict") == 31


def test_the_text_is_read_stored_and_checked(bottling, tmp_path):
    frame = next(BottleLine(frames_per_day=1, defective=0, first_day=2).frames())
    path, wrong = put(tmp_path, "a.bmp", frame.pixels), "3" + frame.text[1:]
    printed = bottling.aoi("inspect", "models/line", path, "--json", "--expect", wrong, status=1)
    line = json.loads(printed.stdout)
    assert line["text"] == frame.text.split("|") and line["score"] == 1
    assert line["reason"] == "line 1 character 1 reads 2 where 3 is expected"
    assert (
        "empty line" in bottling.aoi("inspect", "models/line", path, "--expect=", status=2).stderr
    )
    stored = bottling.table("inspections").query("verdict == 'pass'")
    assert (stored["text"].str[:8] == stored["image"].str[:10].str.replace("-", "")).mean() > 0.99
    assert stored["text"].iloc[-1] in (bottling.root / "reports/line/report.html").read_text()

    model = aoi.load_model(bottling.root / "models/line")
    blank = model.inspect(cv2.medianBlur(frame.pixels, 21))
    assert (blank.verdict, blank.reason, blank.detections) == ("fail", "no code", ())
    larger = model.inspect(cv2.copyMakeBorder(frame.pixels, 0, 40, 0, 40, cv2.BORDER_REPLICATE))
    assert larger.verdict == "fail" and "696 x 530" in larger.reason


@pytest.mark.slow
def test_the_first_day_of_a_line_of_caps(empty, tmp_path):
    caps = BottleLine(days=1, frames_per_day=6, defective=0, caps=True, font="strokes")
    texts = {f"good/{number}.png": frame for number, frame in enumerate(caps.frames())}
    for name, frame in texts.items():
        put(tmp_path, f"new/{name}", frame.pixels)
    put(tmp_path, "new/blank.png", cv2.medianBlur(frame.pixels, 21))
    rows = [f"{name},{frame.text.replace('2026', '2036')}\n" for name, frame in texts.items()]
    (tmp_path / "new/manifest.csv").write_text("image,text\n" + "".join(rows))
    pattern = "--set=train.expect='{%Y%m%d}|{%H:%M}T3@'"
    settings = "--set=train.steps=2", "--set=synthesize.frames=8", pattern
    said = empty.aoi("add", "line", tmp_path / "new", "--task=codes", *settings).stdout
    assert "at any angle" in said and "6 of 7 frames; none in blank.png" in said
    assert cv2.imread(str(empty.root / ".aoi/datasets/line/added.png")).shape[1] > 1000
    said = empty.stages(*UP_TO_TRAINING, "predict", "evaluate")
    assert "4 train" in said or "5 train" in said
    assert "escapes are not measured" in said and empty.metrics()["omission_rate"] is None
    assert empty.metrics()["reading"] == {"known_texts": 1, "misread": 1}
    reasons = empty.table("inspections").set_index("image")["reason"]
    assert reasons[list(texts)].str.contains("character 3 reads 2 where 3 is expected").all()

    # The pattern goes with the model, and follows the frame's time.
    model = aoi.load_model(empty.root / "models/line")
    assert model.threshold >= 0.5
    named = put(tmp_path, f"{frame.taken:%Y%m%d_%H%M%S}.bmp", frame.pixels)
    results = [
        model.inspect(named),
        model.inspect(frame.pixels, time=frame.taken + timedelta(minutes=5)),
        model.inspect(named, time=frame.taken + timedelta(days=1)),
        model.inspect(put(tmp_path, "written-now.bmp", frame.pixels)),
    ]
    assert ["expected" in (result.reason or "") for result in results] == [False, False, True, True]
