"""The pyramid's second RoI head, on pretrained ResNet18."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.networks.layers import channels_first
from aoi.pipeline.networks.pretrained import RESNET18
from aoi.pipeline.networks.residual import pretrained_layers
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.tasks.components.models import pyramid
from aoi.pipeline.tasks.components.models.pyramid.network import PretrainedPyramid
from aoi.pipeline.tasks.components.models.pyramid.runner import EXPERT, PyramidRunner
from aoi.pipeline.training.loop import _parameter_groups
from aoi.pipeline.training.network_model import _load_weights
from tests.models.resnet_graph import ResNetGraph

STORED = Path(__file__).parents[1] / "stored/1/models/components"


@pytest.fixture(scope="module")
def weights():
    return RESNET18.read(None)


def test_the_layers_give_the_features_of_the_graph_that_is_written_without_torch(weights, rng):
    graph, layers = ResNetGraph(weights, 3), pretrained_layers(weights, 3).eval()
    pixels = rng.integers(0, 256, (2, 48, 48, 3), np.uint8)
    (theirs,) = open_session(graph.finish(graph.stages[-1]).SerializeToString())(pixels=pixels)
    imagenet_mean = 2 * torch.tensor([0.406, 0.456, 0.485]).view(3, 1, 1) - 1
    ours = layers(channels_first(torch.from_numpy(pixels)) - imagenet_mean)
    np.testing.assert_allclose(ours.detach(), theirs, atol=1e-3)


def test_it_starts_from_a_model_of_the_first_release_and_learns_slowly(weights):
    manifest, stored = read_model_manifest(STORED), np.load(STORED / "weights.npz")
    config = replace(pyramid.PRESETS["default"], width=manifest.provenance["recipe"]["width"])
    network = PretrainedPyramid(weights, len(manifest.classes), config)
    _load_weights(network, STORED, same_classes=True)
    own = network.state_dict()
    assert (own["roi_head.head.weight"].numpy() == stored["judge.head.weight"]).all()
    last = weights["layer3.1.conv2.weight"]
    assert (own["expert.features.7.body.1.0.weight"].numpy() == last).all()
    usual, slow = _parameter_groups(network)
    assert usual["share"] > slow["share"] and any(w.shape == last.shape for w in slow["params"])


def test_the_expert_decides_what_is_in_doubt_and_is_not_asked_about_the_rest(rng):
    manifest, asked = read_model_manifest(STORED), []
    classes = np.eye(len(manifest.classes))
    boxes = np.array([[20.0, 20, 44, 40], [80, 20, 104, 40], [140, 20, 164, 40]])

    def head(objectness, kind):
        def answer(close_ups, extents):
            asked.append(count := len(close_ups))
            edges = np.tile([-12.0, -10, 12, 10], (count, 1))
            return [edges, np.array(objectness), np.ones(count), classes[[kind] * count]]

        return answer

    sessions = {
        "finder": lambda tile: (boxes, np.ones(3)),
        "judge": head([1, 0.3, 0.01], 0),
        EXPERT: head([1.0], 1),
    }
    manifest.settings["class_odds"] = [1] * len(classes)
    found = PyramidRunner(sessions, manifest).detect([rng.integers(0, 256, (64, 200, 3), "u1")])
    order = np.argsort(found.boxes[:, 0])
    assert asked == [3, 1] and (found.scores[order] > 0.5).tolist() == [True, True, False]
    assert found.class_probs[order].argmax(1).tolist() == [0, 1, 0]
