from dataclasses import replace

import numpy as np
import pytest
import torch

from aoi.pipeline.evaluation.matching import only_large
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.thresholds import choose_threshold
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import nms
from aoi.pipeline.tasks.codes.models import spotter
from aoi.pipeline.tasks.codes.models.spotter.network import Spotter
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from aoi.pipeline.tasks.components.models import pyramid
from aoi.pipeline.tasks.components.models.classical import preparation, substrate
from aoi.pipeline.tasks.components.models.classical.candidates import propose
from aoi.pipeline.tasks.components.models.classical.segmenters import SEGMENTERS, merged_boxes
from aoi.pipeline.tasks.components.models.pyramid.network import PyramidNetwork
from aoi.pipeline.tasks.components.models.pyramid.samples import RIM, PhotoSource
from aoi.pipeline.tasks.components.params import PartTraining
from aoi.pipeline.training import loop as training
from tests.helpers import box_table, context_of

PARTS = np.array([[10, 12, 50, 42], [70, 20, 90, 60], [25, 70, 75, 100]])


@pytest.fixture
def board(rng):
    image = np.tile(np.array([40.0, 120, 30]), (120, 110, 1))
    for (x1, y1, x2, y2), colour in zip(PARTS, [(50, 50, 50), (80, 130, 200), (230, 230, 230)]):
        image[y1:y2, x1:x2] = colour
    return (image + rng.normal(0, 2, image.shape)).astype(np.uint8)


@pytest.mark.parametrize(
    "switches",
    [
        *({"segmenters": [name]} for name in SEGMENTERS),
        *({"features": [name]} for name in ("intensity", "rgb", "hsv", "luv", "edges", "texture")),
    ],
)
def test_every_segmenter_and_feature_proposes_the_planted_parts(board, switches):
    boxes = propose(board, None, PartTraining(model="classical", **switches))
    assert (geometry.iou(PARTS[:, None] * preparation.SHRINK, boxes[None]).max(1) > 0.55).all()


def test_selective_search_joins_the_most_alike_neighbours_first(board):
    regions = np.ones(board.shape[:2], int)
    regions[70:100, 25:50], regions[70:100, 50:75], regions[12:42, 10:50] = 2, 3, 4
    assert merged_boxes(board, regions).tolist() == [PARTS[2].tolist(), *[[0, 0, 110, 120]] * 2]


def test_fast_diffusion_spreads_as_heat_does_and_keeps_edges(board):
    point = np.pad([[1.0]], 30)
    spread = preparation.diffuse(point[..., None], np.ones(point.shape), 16)[..., 0].sum(0)
    assert [spread.sum(), spread @ np.arange(-30, 31) ** 2] == pytest.approx([1, 2 * 16], abs=1e-3)
    coarse = preparation.scale_space(board, 3)[3].astype(float)
    assert coarse[105:, :, 1].std() < 1 and coarse[85, 28, 0] - coarse[85, 21, 0] > 150


def test_colour_normalisation_removes_shading_and_the_colour_of_the_light(board):
    lit = (board * np.linspace(0.6, 1, 110)[:, None] * (1, 0.8, 0.6)).astype(np.uint8)
    ours, theirs = (preparation.comprehensive_normalisation(i).astype(int) for i in (board, lit))
    assert np.abs(ours - theirs).mean() < 2 < np.abs(board.astype(int) - lit).mean()


def test_mode_seeking_finds_one_cluster_for_each_colour(board):
    board[0, 0] = 255, 0, 255  # too rare to be a cluster
    clusters = substrate.colour_clusters(board)
    assert len(np.unique(clusters)) == 4
    assert all(len(np.unique(clusters[y1:y2, x1:x2])) == 1 for x1, y1, x2, y2 in PARTS)


def test_suppression_agrees_with_the_plain_loop(rng):
    boxes = geometry.around(rng.random((300, 2)) * 300, rng.uniform(5, 60, (300, 2)))
    scores = rng.random(300)
    kept = []
    for number in np.argsort(-scores):
        if not (geometry.iou(boxes[kept], boxes[number]) > 0.3).any():
            kept.append(number)
    assert nms(boxes, scores, 0.3).tolist() == kept


def test_small_parts_count_neither_way():
    truth = box_table(
        [("a", "ic", 0, 0, 50, 50), ("a", "r", 100, 0, 146, 60), ("a", "r", 200, 0, 220, 20)]
    )
    places = [(0, 0, 45, 50), (100, 0, 150, 60), (300, 0, 320, 20), (400, 0, 460, 60)]
    calls, large = only_large(
        box_table([("a", "c", *box, 1) for box in places]), truth, 48, COMPONENTS.scoring.match
    )
    assert calls["x1"].tolist() == [0, 400] and large["x1"].tolist() == [0]


def test_a_part_under_two_names_is_one_call_and_counts_for_both_classes():
    truth = box_table([("a", "ic", 0, 0, 50, 50)])
    predictions = box_table([("a", "ic", 0, 0, 50, 50, 0.2), ("a", "diode", 0, 0, 50, 50, 0.7)])
    summary = Scorer(["a"], predictions, truth, 0.1, COMPONENTS).summary()
    assert (summary["precision"], summary["recall"], summary["map50"]) == (1, 1, 1)
    assert choose_threshold(predictions, truth, None, COMPONENTS.scoring.match) == 0.35


def test_training_boxes_stay_on_their_parts(assembly, rng, monkeypatch):
    context = context_of(assembly)
    photos = PhotoSource(context)
    for photo in photos._photos:
        marked = np.zeros_like(photo.levels[0])
        for x1, y1, x2, y2 in photo.boxes.round().astype(int).clip(0):
            marked[y1:y2, x1:x2] = 255
        photo.levels[:] = pyramid.levels.levels_of(marked)
    monkeypatch.setattr(pyramid.samples, "_tint", lambda pixels, rng: pixels)
    (batch,) = photos.draw(40, rng)
    insides = [
        pixels[y1:y2, x1:x2].mean()
        for pixels, boxes, labels in zip(batch["pixels"], batch["boxes"], batch["labels"])
        for x1, y1, x2, y2 in boxes[labels >= 0].round().astype(int) + RIM
    ]
    assert len(insides) > 30 and min(insides) > 215 and batch["levels"].max() >= 2


@pytest.mark.parametrize(
    ("line", "module", "kind"),
    [("assembly", pyramid, PyramidNetwork), ("bottling", spotter, Spotter)],
)
def test_training_resumes_to_the_same_weights(request, tmp_path, line, module, kind):
    context = context_of(request.getfixturevalue(line))
    config = replace(module.PRESETS["quick"], steps=6, batch_size=4, schedule="linear")

    def fit(checkpoint, fail_at=None):
        torch.manual_seed(0)
        network, steps = kind(len(context.manifest.classes), config), iter(range(9))
        loss = network.loss
        network.loss = lambda batch: loss(batch) if next(steps) != fail_at else 1 / 0
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(training, "_CHECKPOINT_SECONDS", 0)
            return training.fit(network, replace(context, checkpoint=tmp_path / checkpoint), config)

    with pytest.raises(ZeroDivisionError):
        fit("b", fail_at=4)
    assert fit("a") == fit("b", fail_at=2)
