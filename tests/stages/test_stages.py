import json
import shutil
import subprocess
import time
from pathlib import Path

import cv2
import pytest

from aoi.pipeline.evaluation.thresholds import operating_points
from aoi.pipeline.review.database import free_port
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.project import params_file
from aoi.project.code import fingerprints
from tests.helpers import ENVIRONMENT, put


def forget_tiles(project):
    shutil.rmtree(project.root / "data/derived/line/tiles")
    return project.root / "data/derived/line/tiles"


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(project, *command):
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        [*map(str, command)], cwd=project.root, env=ENVIRONMENT, stdout=quiet, stderr=quiet
    )


@pytest.mark.slow
def test_killed_and_damaged_and_with_other_workers_the_tables_are_the_same(project):
    expected, shards = project.derived(), forget_tiles(project)
    process = start(project, "aoi", "stage", "tile", "line", "--workers", 2)
    wait_for(lambda: len(list(shards.glob("*.arrow"))) > 12)
    assert "another stage" in project.aoi("stage", "tile", "line", status=2).stderr
    process.kill()
    process.wait()
    next(shards.glob("*.arrow")).write_bytes(b"damaged")
    (project.root / "data/derived/line/predictions.parquet").write_bytes(b"damaged")
    assert "tiled 32 of" not in project.stages("tile", "predict")
    assert project.derived() == expected


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_tables_though_a_worker_dies(project):
    expected, shards, port = project.derived(), forget_tiles(project), free_port()
    (project.root / "data/derived/line/inspections.parquet").unlink()
    address = f"tcp://127.0.0.1:{port}"
    local = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
    cluster = [start(project, "dask", "scheduler", "--port", port, *local)]
    cluster += [
        start(project, "dask", "worker", address, "--nthreads", 1, "--no-nanny", *local)
        for _ in "ab"
    ]
    try:
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            stage = start(project, "aoi", "stage", "tile", "line", "--scheduler", address)
            cluster.append(stage)
            wait_for(lambda: len(list(shards.glob("*.arrow"))) > 5)
            assert all(client.processing().values())
        cluster[1].kill()
        assert stage.wait(120) == 0
        project.sh("env", f"AOI_SCHEDULER={address}", "aoi", "stage", "predict", "line")
    finally:
        for process in cluster:
            process.kill()
            process.wait()
    assert project.derived() == expected


def test_bad_scans_and_labels_are_all_named_and_nothing_is_written(project):
    first, second, third, *_ = project.scans("train")
    put(project.raw, first, (project.raw / first).read_bytes()[:9000])
    put(project.raw, second, cv2.imread(str(project.raw / second), 0)[::-1].copy())
    put(project.raw, third.replace(".png", ".txt"), "1 2 3\n")
    log = project.sh("dvc", "repro", "--keep-going", status=255)
    assert "truncated" in log and "mirrored" in log and first in log and second in log
    assert third.replace(".png", ".txt:1") in log
    assert not {"tiles.parquet", "boxes.parquet"} & project.derived().keys()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("overlap:", "overlpa:", "line.tile.overlpa: no such parameter; did you mean overlap?"),
        ("size: 640", "size: big", "line.tile.size: Input should be a valid integer"),
        ("'2026-03-05'", "2026-03-05", "unquoted date"),
        ("  line:", "  line.3:", "cannot name a dataset"),
        ("  line:", "  2026:", "cannot name a dataset"),
        ("      start_from: models/FROM_SCRATCH\n", "", "lacks train.start_from"),
        ("task: defects", "task: [", "not valid YAML"),
    ],
)
def test_a_mistake_in_the_parameters_is_named(project, old, new, message):
    path = project.root / "params.yaml"
    path.write_text(path.read_text().replace(old, new))
    assert message in project.aoi("stage", "check", "line", status=2).stderr


def test_training_sees_nothing_of_the_test_split(trained):
    split = trained.table("splits").set_index("image")["split"]
    trainset, synthetic = trained.table("trainset"), trained.table("synthetic")
    assert (
        set(trainset["split"]) == {"train", "val"}
        and (trainset["split"] == trainset["image"].map(split)).all()
    )
    assert set(synthetic["source"].map(split)) == set(synthetic["split"]) == {"train"}
    assert set(synthetic["method"]) == {"topology", "hard-clean"}


@pytest.mark.slow
def test_a_required_recall_moves_the_threshold_and_keeps_the_weights(project):
    def model():
        return json.loads((project.root / "models/line/model.json").read_text())

    before, weights = model(), (project.root / "models/line/weights.npz").read_bytes()
    val = project.table("boxes")[lambda boxes: boxes["image"].isin(project.scans("val"))]
    predictions = project.table("predictions")[lambda p: p["image"].isin(project.scans("val"))]
    most = operating_points(predictions, val, DEFECTS.scoring.match)["recall"].max()
    project.set(f"train.required_recall={most - 0.001}")
    project.stages("train")
    assert model()["threshold"] <= before["threshold"]  # equal if that already reached it
    assert model()["provenance"]["val"]["recall"] == pytest.approx(most, abs=1e-4)
    assert (project.root / "models/line/weights.npz").read_bytes() == weights


def test_a_trained_model_names_every_image_that_it_learnt_from(trained):
    learnt = (trained.root / "models/line/learnt.txt").read_text().split()
    assert learnt and set(learnt) == set(trained.table("trainset")["hash"].dropna())


@pytest.mark.slow
def test_training_can_start_from_an_earlier_model(project):
    shutil.copytree(project.root / "models/line", project.root / "models/earlier")
    project.set("train.start_from=models/earlier", "train.steps=3", "train.learning_rate=0.00001")
    project.stages("train")
    assert (
        json.loads((project.root / "models/line/model.json").read_text())["provenance"]["val"][
            "map33"
        ]
        > 0.6
    )
    project.set("split.test_days=['2026-03-02']")
    project.stages("split")
    assert "8 images now in test" in project.aoi("stage", "evaluate", "line", status=2).stderr
    project.set("train.width=8")
    assert "another network" in project.aoi("stage", "train", "line", status=2).stderr


@pytest.mark.slow
def test_templates_alone_train_a_model_and_the_report_says_so(trained, empty):
    source = empty.root.parent / "new-line"
    shutil.copytree(trained.raw / "templates", source / "templates")
    settings = "synthesize.tiles=20", "train.model=gpp", "train.steps=20"
    empty.aoi("add", "line", source, "--task", "defects", *(f"--set={s}" for s in settings))
    empty.stages("ingest", "tile", "annotate", "split", "select")
    assert "set synthesize.copper" in empty.aoi("stage", "synthesize", "line", status=2).stderr
    empty.set("synthesize.copper=dark")
    empty.stages("synthesize", "train", "predict", "evaluate")
    report = (empty.root / "reports/line/report.html").read_text()
    assert "trained on synthetic defects only" in report and "nothing here shows" in report
    metrics = json.loads((empty.root / "reports/line/metrics.json").read_text())
    assert metrics["scans"] == metrics["val"]["scans"] == 0  # no template is scored against itself


def test_the_report_is_offline_shows_errors_and_keeps_text_as_text(project):
    nasty, manifest = "<script>$\\x{{7*7}}$", project.raw / "manifest.csv"
    manifest.write_text(manifest.read_text().replace("early", nasty))
    classes = ["open", "short", "mousebite", "spur", "copper", "pin-hole", nasty]
    project.set(f"annotate.classes={json.dumps(classes)}")
    for image in (project.scans("train")[0], project.scans("test")[0]):
        put(project.raw, image.replace(".png", ".txt"), f"100 100 130 130 {nasty}")
    project.stages("ingest", "annotate", "split", "evaluate")
    report = (project.root / "reports/line/report.html").read_text()
    assert (
        "<script" not in report
        and "&lt;script&gt;$\\x{{7*7}}$" in report
        and "http" not in report.replace("http-equiv", "")
    )
    assert (
        report.count("data:image/png") >= 2
        and "Results by shift" in report
        and "simulated" in report
    )


def test_this_repository_is_a_project_like_any_other(empty):
    checkout = Path(__file__).parents[2]
    assert (checkout / "dvc.yaml").read_text() == (empty.root / "dvc.yaml").read_text()
    assert "sample-boards" in params_file.read_datasets(checkout)
    assert empty.repro() == set()


def test_a_class_that_is_renamed_keeps_its_synthetic_samples(project):
    def painted():
        boxes = (box for own in project.table("synthetic")["boxes"] for box in own)
        return [(box["label"], box["x1"]) for box in boxes if box["painted"]]

    before = painted()
    classes = ["cut", "short", "mousebite", "spur", "copper", "pin-hole", "scratch"]
    project.set(f"annotate.classes={json.dumps(classes)}", "annotate.aliases={open: cut}")
    said = project.stages("annotate", "split", "select", "synthesize")
    assert painted() == [("cut" if label == "open" else label, x) for label, x in before]
    assert "open" in dict(before) and ", 0 scratch" in said


def test_with_no_real_defect_in_val_the_figures_say_so(project):
    for image in project.scans("val"):
        (project.raw / image).with_suffix(".txt").unlink()
    project.sh("dvc", "add", "data/raw/line")
    project.commit()
    excluded, *_ = project.scans("test")
    settings = "train.model=image-processing", "train.steps=null", "train.learning_rate=null"
    project.set(
        *settings,
        "synthesize.tiles=10",
        f"ingest.exclude=[{excluded}, {project.scans('train')[0]}]",
    )
    said = project.stages(*fingerprints.STAGES)
    assert "on val's labelled images: bad parts passed not measured" in said
    assert said.index("on val's labelled images") < said.index("on val's synthetic samples")
    metrics = project.metrics()
    assert metrics["threshold_from"] == "synthetic" and metrics["excluded_in_test"] == 1
    assert metrics["threshold_rests_on"]["real"] == 0 < metrics["threshold_rests_on"]["synthetic"]
    assert metrics["unlabelled"] == metrics["unlabelled_failed"] > 0
    report = (project.root / "reports/line/report.html").read_text()
    assert "rests on 0 real and" in report and "1 test scan excluded" in report
    project.sh("dvc", "plots", "show", "--json")  # a model with no training curve
