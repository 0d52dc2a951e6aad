"""Products that cannot be registered, and what a model learns from labelled faults."""

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from torch.nn import functional

import aoi
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.networks.dinov2 import dinov2_graph
from aoi.pipeline.networks.pretrained import DINOV2
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.tasks.anomalies.models.patch_knn.comparison import Difference, inverse_without
from aoi.pipeline.tasks.anomalies.models.patch_knn.fitting import coreset, fit_scale
from aoi.pipeline.tasks.anomalies.models.patch_knn.learning import to_remember
from aoi.project import params_file
from tests.helpers import put


def cloth(number, size=(240, 180)):
    noise = np.random.default_rng(number).normal(0, 1, size[::-1])
    weave = cv2.GaussianBlur(noise, (0, 0), 2, sigmaY=1)
    return cv2.convertScaleAbs((120 + 20 * weave / weave.std())[..., None] * (0.7, 1, 1.3))


def torn(photo, x, y):
    return cv2.line(photo.copy(), (x - 12, y - 8), (x + 12, y + 8), (20, 20, 30), 4)


def tray(number, variant, mark=None, missing=None):
    """Each variant has its own colour of discs, and its own mark."""
    rng = np.random.default_rng(number)
    photo = np.full((200, 280, 3), (60, 70, 60), np.uint8)
    for place, (x, y) in enumerate(np.ndindex(3, 2)):
        centre = rng.integers(-2, 3, 2) + (35 + 65 * x, 50 + 100 * y)
        if place != missing:
            cv2.circle(photo, centre, 24, [(40, 60, 220), (220, 190, 60)][variant], cv2.FILLED)
    letter = "XO"[variant if mark is None else mark]
    cv2.putText(photo, letter, (212, 125), cv2.FONT_HERSHEY_SIMPLEX, 2.4, (255, 255, 255), 6)
    return cv2.convertScaleAbs(photo + rng.normal(0, 3, photo.shape))


def trained(project, folder, photos, side):
    for name, photo in photos.items():
        put(folder, name, photo)
    settings = f"--set=train.side={side}", "--set=synthesize.faults=4"
    said = project.aoi("add", "line", folder, "--task", "anomalies", *settings).stdout
    for stage in "check", "ingest", "tile", "annotate", "split", "select", "synthesize", "train":
        project.aoi("stage", stage, "line")
    model = aoi.load_model(project.root / "models/line")
    return said, lambda photo: model.inspect(photo[..., ::-1])


def test_a_long_surface_of_varying_size_is_learnt_in_tiles_with_its_labelled_faults(
    empty, tmp_path
):
    photos = {f"train/good/{n}.png": cloth(n, (1000 + 5 * n, 240)) for n in range(8)}
    photos["train/good/belt.png"] = np.full((240, 1000, 3), (40, 50, 60), np.uint8)
    photos["train/defective/torn.png"] = torn(cloth(20, (1000, 240)), 300, 100)
    said, inspect = trained(empty, tmp_path / "photos", photos, side=470)
    manifest = read_model_manifest(empty.root / "models/line")
    assert "compared whole" in said and manifest.settings["grid"]["tiles"] == [1, 3]
    assert manifest.provenance["set_aside"] == ["train/good/belt.png"]
    assert manifest.provenance["faults_learnt"] == ["train/defective/torn.png"]
    assert manifest.provenance["val"]["photos"] == 0  # what was learnt is no longer scored as val
    good = cloth(30, (1050, 240))
    assert inspect(good).verdict == "pass"
    x1, y1, x2, y2 = inspect(torn(good, 900, 60)).detections[0].box
    assert x1 < 900 < x2 < x1 + 120 and y1 < 60 < y2 < y1 + 120
    assert inspect(photos["train/good/belt.png"]).detections[0].label == "no part"
    for other in good[..., ::-1], good[::-1] // 4, cv2.blur(good, (9, 9)):
        assert inspect(other).verdict == "fail"


def test_a_tray_with_two_variants_fails_for_a_missing_part_or_the_other_mark(empty, tmp_path):
    photos = {f"train/good/{n}.png": tray(n, n % 2) for n in range(20)}
    _, inspect = trained(empty, tmp_path / "photos", photos, side=196)
    for variant in 0, 1:
        assert inspect(tray(50, variant)).verdict == "pass"
        assert inspect(tray(51, variant, missing=3)).verdict == "fail"
        assert inspect(tray(52, variant, mark=1 - variant)).verdict == "fail"


def test_add_keeps_the_detail_of_a_20_megapixel_photo(empty, tmp_path):
    for number in range(2):
        put(tmp_path / "good", f"{number}.jpg", np.full((3648, 5472), 40 * number, np.uint8))
    empty.aoi("add", "line", tmp_path / "good", "--task", "anomalies")
    params = params_file.read_datasets(empty.root)["line"]
    assert params.train.side > 1100 and params.tile.longest_side >= 5472


def test_labelled_faults_raise_faults_of_their_kind_above_odd_good_parts(rng):
    def part(is_faulty):
        directions = rng.normal(0, 0.15, (1, 8, 32)) + np.eye(32)[int(is_faulty)]
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        return Difference(np.full((1, 8), rng.normal(1, 0.1)), np.ones((1, 8)), directions)

    def auroc(scale):
        return roc_auc_score(is_faulty, [scale.heat(part(each)).max() for each in is_faulty])

    good, is_faulty = [part(False) for _ in range(20)], np.arange(200) < 100
    assert auroc(fit_scale(good, [])[0]) < 0.65
    assert auroc(fit_scale(good, [part(True) for _ in range(5)])[0]) > 0.99
    # A single fault is scored as if it had not been learnt, so it cannot flatter the threshold.
    one = [part(True)]
    assert fit_scale(good, one)[1][-1] == pytest.approx(
        fit_scale(good, [])[0].heat(one[0]).max(), abs=0.1
    )


def test_photos_from_the_line_are_remembered_among_many_others():
    names = [*(f"good/{n}.png" for n in range(9)), "collected/1.png"]
    assert to_remember(names, 4) == [*names[:3], "collected/1.png"]


def test_the_coreset_is_the_plain_greedy_one(rng):
    points, expected = rng.normal(size=(600, 5)).astype(np.float32), [0]
    while len(expected) < 80:
        expected.append(cdist(points, points[expected]).min(1).argmax())
    assert coreset(points, 80, batch=16) == expected
    assert len(coreset(points * 0, 80)) == 80


def test_leaving_rows_out_of_an_inverse(rng):
    matrix, kept = np.cov(rng.normal(size=(6, 30))), np.ix_([0, 2, 3, 5], [0, 2, 3, 5])
    expected = np.zeros((6, 6))
    expected[kept] = np.linalg.inv(matrix[kept])
    assert inverse_without(np.linalg.inv(matrix), [1, 4]) == pytest.approx(expected, abs=1e-9)


def test_the_graph_gives_the_features_of_dinov2_in_torch():
    weights, pixels = DINOV2.read(None), np.ascontiguousarray(tray(0, 0)[:168, :252])
    (ours,) = open_session(dinov2_graph(weights, (12, 18), [4]))(pixels=pixels)

    tensors = {name: torch.tensor(value) for name, value in weights.items()}

    def layer(name):
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    rgb = (pixels[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    x = torch.tensor(rgb).float().permute(2, 0, 1)
    x = functional.conv2d(x, *layer("embeddings.patch_embeddings.projection"), stride=14)
    first, places = tensors["embeddings.position_embeddings"][0].split([1, 37 * 37])
    x += functional.interpolate(places.T.reshape(1, 384, 37, 37), (12, 18), mode="bicubic")[0]
    x = torch.cat([tensors["embeddings.cls_token"][0] + first, x.flatten(1).T])
    for name in (f"encoder.layer.{block}" for block in range(4)):
        y = functional.layer_norm(x, [384], *layer(f"{name}.norm1"), 1e-6)
        parts = (layer(f"{name}.attention.attention.{n}") for n in ("query", "key", "value"))
        heads = (functional.linear(y, *part).view(-1, 6, 64).transpose(0, 1) for part in parts)
        y = functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
        y = functional.linear(y, *layer(f"{name}.attention.output.dense"))
        x = x + y * tensors[f"{name}.layer_scale1.lambda1"]
        y = functional.layer_norm(x, [384], *layer(f"{name}.norm2"), 1e-6)
        y = functional.gelu(functional.linear(y, *layer(f"{name}.mlp.fc1")))
        y = functional.linear(y, *layer(f"{name}.mlp.fc2"))
        x = x + y * tensors[f"{name}.layer_scale2.lambda1"]
    theirs = functional.layer_norm(x, [384]).numpy()
    assert np.linalg.norm(ours[0] - theirs) < 0.15 * np.linalg.norm(theirs)  # what 8 bits lose
