from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensorMode

from aoi.pipeline.tasks.defects.models import cascade
from aoi.pipeline.tasks.defects.models.augmentation import TileSource
from aoi.pipeline.tasks.defects.models.cascade.network import Cascade
from aoi.pipeline.tasks.defects.models.cascade.samples import POOL, draw_pool
from aoi.pipeline.tasks.defects.models.gpp.config import config_for
from aoi.pipeline.tasks.defects.models.gpp.network import GppDetector
from aoi.pipeline.tasks.defects.params import DefectTraining
from aoi.pipeline.training import loop as training
from aoi.pipeline.training.batches import (
    MASKED,
    AugmentedImage,
    Sampler,
    boxes_in_crop,
    stack_boxes,
)
from tests.helpers import context_of


@pytest.fixture(scope="module")
def context(trained):
    return context_of(trained)


def fitted(context, checkpoint, stop_at=None, **settings):
    params = DefectTraining(**{"steps": 30, "batch_size": 4, "width": 4} | settings)
    kind, config = Cascade, cascade.PRESETS["default"].changed_by(params)
    if params.model != "cascade":
        kind, config = GppDetector, config_for(params, 10)
    torch.manual_seed(0)
    network = kind(6, config)
    loss, calls = network.loss, iter(range(config.steps))

    def interruptible(batch):
        if next(calls) == stop_at:
            raise KeyboardInterrupt
        return loss(batch)

    network.loss = interruptible
    losses = training.fit(network, replace(context, checkpoint=checkpoint), config)
    return network.state_dict(), losses, len(list(calls))


@pytest.mark.parametrize("model", ["cascade", "gpp"])
def test_training_resumes_to_the_same_weights(context, tmp_path, monkeypatch, model):
    undisturbed, *_ = fitted(context, tmp_path / "a.pt", model=model)
    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fitted(context, tmp_path / "b.pt", 13, model=model)
    resumed, _, skipped = fitted(context, tmp_path / "b.pt", model=model)
    assert skipped == 13
    assert all(torch.equal(undisturbed[name], resumed[name]) for name in resumed)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "gpp", "pooling": "average"},
        {"model": "gpp", "backbone": "resnet18"},
        {"model": "gpp-ungrouped"},
        {"model": "ssd-fpn"},
    ],
)
def test_each_of_the_papers_models_learns(context, tmp_path, settings):
    _, losses, _ = fitted(context, tmp_path / "a.pt", steps=40, **settings)
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:3])


def test_the_papers_recipe(context, tmp_path):
    config = config_for(DefectTraining(model="gpp", preset="paper"), 1000)
    assert (config.steps, config.batch_size, config.crop, config.weight_decay) == (
        500 * 63,
        16,
        512,
        0.0005,
    )
    rates = [config.learning_rate_at(63 * epoch) for epoch in (0, 99, 100, 499)]
    assert rates == pytest.approx([1e-3, 1e-3, 0.33e-3, 0.33**4 * 1e-3])
    _, losses, _ = fitted(
        context, tmp_path / "a.pt", model="gpp", preset="paper", steps=2, batch_size=2
    )
    assert np.isfinite(losses).all()


def test_augmented_boxes_stay_on_their_defects(context, rng):
    hits = []
    for batch in draw_pool(TileSource(context), 4, rng):
        for pair, boxes, labels in zip(
            batch["crops"].astype(int), batch["boxes"] / 2, batch["labels"]
        ):
            for x1, y1, x2, y2 in boxes[labels >= 0].round().astype(int):
                hits.append(np.ptp(pair[y1:y2, x1:x2], axis=-1).max() > 200)
    assert len(hits) > 20 and np.mean(hits) > 0.9


def test_a_cut_piece_is_labelled_or_masked_and_never_background():
    boxes = np.array(
        [[10, 10, 30, 30], [115, 10, 135, 30], [125, 50, 145, 70], [200, 0, 220, 20]], float
    )
    pieces, labels = boxes_in_crop(
        AugmentedImage(None, boxes, np.arange(4), np.ones(4), None), 0, 0, 128
    )
    assert labels.tolist() == [0, 1, MASKED] and pieces[:, 2].tolist() == [30, 128, 128]


def test_batches_are_the_same_with_helpers_and_after_any_step(context):
    sampler = Sampler(partial(draw_pool, TileSource(context), 2), POOL)
    alone, helped = sampler.stream(3, range(60)), sampler.stream(3, range(29, 60), helpers=2)
    expected = [batch["crops"].tobytes() for batch in alone][29:]
    assert [batch["crops"].tobytes() for batch in helped] == expected and len(set(expected)) == 31


def test_batches_have_one_shape(context):
    sampler = Sampler(partial(draw_pool, TileSource(context), 2), POOL)
    shapes = {tuple(own.shape for own in batch.values()) for batch in sampler.stream(3, range(60))}
    assert len(shapes) == 1


def test_a_crowded_crop_loses_no_box(rng):
    boxes, labels = rng.random((37, 4), np.float32), np.arange(37)
    batch = stack_boxes([(boxes[:2], labels[:2]), (boxes, labels)])
    assert (batch["labels"] >= 0).sum(1).tolist() == [2, 37]
    assert np.array_equal(batch["boxes"][1, :37], boxes)


@pytest.mark.parametrize("model", ["cascade", "gpp"])
def test_a_loss_reads_no_value_back(context, model, rng):
    """Fake tensors have shapes and no values, so reading one raises."""
    with FakeTensorMode() as fake:
        network = Cascade(6, cascade.PRESETS["default"])
        if model == "gpp":
            network = GppDetector(6, config_for(DefectTraining(model=model), 10))
    batch = network.sampler(context, 4).draw_pool(rng)[0]
    tensors = {name: fake.from_tensor(torch.from_numpy(array)) for name, array in batch.items()}
    with fake:
        assert network.loss(tensors).shape == ()
        with pytest.raises(DynamicOutputShapeException):
            tensors["boxes"][tensors["labels"] >= 0]
