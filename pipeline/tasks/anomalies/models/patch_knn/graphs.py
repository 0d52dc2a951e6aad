"""Writes the model's two ONNX files: the network that gives features, and the learnt arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import helper, numpy_helper

from aoi.pipeline.networks.resnet import IR_VERSION, OPSET, ResNetGraph, Weights
from aoi.pipeline.training.quantise import Recorder, calibrated

STAGES = 3  # whose stride is 16, the side of a cell


def features_graph(weights: Weights, examples: Sequence[np.ndarray]) -> bytes:
    """From BGR `pixels` to each stage's features, (1, rows, columns, channels), a row for a cell.

    Each is averaged over its 3 x 3 neighbours. The network is quantised to suit `examples`.
    """
    graph = ResNetGraph(weights, STAGES)

    def halved(x: str) -> str:
        return graph.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])

    def averaged(x: str) -> str:
        return graph.add("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)

    first, second, third = graph.stages
    cells = halved(averaged(halved(first))), halved(averaged(second)), averaged(third)
    outputs = [graph.add("Transpose", x, perm=[0, 2, 3, 1]) for x in cells]
    model = graph.finish(*outputs)
    recorder = Recorder(model.SerializeToString())
    recorder.seen += [{"pixels": example[None]} for example in examples]
    return calibrated(model, recorder, ["Conv", "Relu", "Add", "MaxPool"], exact=[])


def arrays_graph(arrays: Mapping[str, np.ndarray]) -> bytes:
    """A graph with no input, whose outputs are `arrays`, in their order."""
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    graph = helper.make_graph([], "memory", [], outputs, tensors)
    model = helper.make_model(graph, opset_imports=[OPSET], ir_version=IR_VERSION)
    return model.SerializeToString()
