"""No call is lost on its way to the verdict: not by merging, by suppression, or as NaN."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.inference.detections import Detections, merge_tiles
from aoi.pipeline.inference.inspector import Inspector, Request, make_inspector
from aoi.pipeline.schema.model_manifest import read_graphs, read_model_manifest

STORED = Path(__file__).parents[1] / "stored/1"
GRID = np.array([[0, 0, 100, 100], [60, 0, 160, 100]])


def one(box, score, probs):
    return Detections(np.array([box], float), np.array([score]), np.array([probs]))


SURE, UNSURE = (0.55, [1.0, 0.0]), (0.6, [0.5, 0.5])  # they score 0.55 and 0.42


@pytest.mark.parametrize("right", [90, 99], ids=["whole in both tiles", "cut by the first"])
@pytest.mark.parametrize(("first", "second"), [(SURE, UNSURE), (UNSURE, SURE)])
def test_two_tiles_calls_of_one_object_merge_to_the_higher_score(right, first, second):
    found = [one([70, 20, right, 40], *first), one([10, 20, right - 60, 40], *second)]
    assert merge_tiles(GRID, found).best_scores.tolist() == [0.55]


def test_a_call_suppresses_one_that_is_surer_to_be_something_but_scores_lower():
    both = Detections.joined([one([0, 0, 9, 9], *UNSURE), one([1, 0, 9, 9], *SURE)])
    assert both.without_overlaps(0.5).best_scores.tolist() == [0.55]


@pytest.mark.parametrize("seed", range(20))
def test_the_highest_score_of_any_tile_is_the_highest_of_the_image(seed):
    rng, grid, found = np.random.default_rng(seed), tile_grid((300, 300), 128, 48), []
    objects = geometry.around(rng.uniform(60, 240, (6, 2)), rng.uniform(15, 60, (6, 2)))
    for tile in grid:
        seen = geometry.intersection(objects, tile)
        seen = seen[geometry.areas(seen) > 0] - np.tile(tile[:2], 2)
        found.append(Detections(seen, rng.random(len(seen)), rng.dirichlet([1] * 3, len(seen))))
    highest = Detections.joined(found).best_scores.max()
    assert merge_tiles(grid, found).best_scores.max() == highest


@pytest.mark.parametrize(
    ("task", "image", "template"),
    [
        ("defects", "scan.png", STORED / "template.png"),
        ("codes", "frame.jpg", None),
        ("components", "photo.jpg", None),
    ],
)
def test_nan_from_any_output_of_a_network_is_an_error(task, image, template):
    manifest = read_model_manifest(folder := STORED / "models" / task)
    graphs = read_graphs(folder, manifest)
    for name, graph in graphs.items():
        if name == "maps":  # which only the report runs
            continue
        for number in range(len(onnx.load_from_string(graph).graph.output)):
            broken = onnx.load_from_string(graph)
            output = broken.graph.output[number]
            broken.graph.initializer.append(onnx.numpy_helper.from_array(np.float32("nan"), "nan"))
            broken.graph.node.append(onnx.helper.make_node("Mul", [output.name, "nan"], ["spoilt"]))
            output.name = "spoilt"
            inspector = make_inspector(manifest, graphs | {name: broken.SerializeToString()})
            result = inspector.inspect(Request(STORED / image, template))
            assert (result.verdict, result.score) == ("error", None) and "NaN" in result.reason


def test_nan_from_a_runners_own_arithmetic_is_an_error():
    class Dividing:
        def detect(self, planes):
            return one([0, 0, 9, 9], float("nan"), [1.0])

    inspector = Inspector(read_model_manifest(STORED / "models/codes"), Dividing())
    assert inspector.inspect(Request(STORED / "frame.jpg")).verdict == "error"


@pytest.mark.parametrize("best", range(3))
def test_an_object_in_three_tiles_is_one_call_whichever_piece_scores_best(best):
    grid, box = tile_grid((1290, 640), 640, 64), np.array([620, 250, 670, 280])
    pieces = (geometry.intersection(tile, box) - np.tile(tile[:2], 2) for tile in grid)
    found = [one(piece, 0.9 if n == best else 0.8, [1.0]) for n, piece in enumerate(pieces)]
    assert merge_tiles(grid, found).boxes.tolist() == [box.tolist()]
