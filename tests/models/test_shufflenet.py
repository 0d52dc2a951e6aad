import numpy as np
import pytest
import torch

from aoi.pipeline.tasks.codes.models.shufflenet.config import config_for
from aoi.pipeline.tasks.codes.models.shufflenet.network import ShuffleNet, paper_augmentation
from aoi.pipeline.tasks.codes.params import CodeTraining
from aoi.pipeline.training.augmentation import seed


def recipe(frames=1280, **settings):
    return config_for(CodeTraining(model="shufflenet", **settings), frames)


@pytest.mark.parametrize(("scale", "millions"), [(0.33, 0.14), (0.5, 0.35), (1.0, 1.27)])
def test_it_has_the_papers_number_of_parameters(scale, millions):
    # TensorFlow, which the paper used, counts the statistics of batch normalisation too.
    weights = ShuffleNet(1, recipe(scale=scale)).state_dict().values()
    assert sum(tensor.numel() for tensor in weights) / 1e6 == pytest.approx(millions, abs=0.006)


@pytest.mark.parametrize("training", [False, True])
def test_a_unit_shuffles_channels_as_torch_does(training):
    unit = ShuffleNet(1, recipe(scale=0.33)).stages[1][1].train(training)
    features = torch.randn(2, 32, 6, 6)
    expected = torch.channel_shuffle(
        torch.cat([features[:, :16], unit.main(features[:, 16:])], 1), 2
    )
    assert torch.equal(unit(features), expected)


def test_the_papers_recipes():
    paper = recipe(preset="paper")
    assert (paper.optimiser, paper.batch_size, paper.weight_decay, paper.steps) == (
        "sgd",
        128,
        5e-5,
        600,
    )
    assert [paper.learning_rate_at(s) for s in (0, 300, 600)] == pytest.approx(
        [0.0625, 0.03125, 1e-7], rel=1e-4
    )
    assert recipe(preset="transfer", start_from="models/a").learning_rate == 0.00625


def test_the_six_augmentations_happen_as_often_as_in_the_paper():
    augment, frame = paper_augmentation(336, 336), np.full((336, 336), 60, np.uint8)
    seed(augment, np.random.default_rng(0))
    frame[:, 168:] = 140
    views = np.array([augment(image=frame)["image"] for _ in range(400)])
    left, right = views[:, 112, 50].astype(int), views[:, 112, 174].astype(int)
    assert views.shape[1:] == (224, 224) and np.mean(left > right) == pytest.approx(0.2, abs=0.06)
    assert np.mean(np.abs(left - right) == 80) == pytest.approx(0.75**2, abs=0.08)
