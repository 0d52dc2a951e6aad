"""DINOv2's small vision transformer (Oquab et al., 2023) as an ONNX graph that gives features.

The graph is never trained, so it is written straight from the weights, without torch.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from aoi.pipeline.networks.pretrained import DEVIATION, MEAN, Weights

_PATCH, _WIDTH, _HEADS, _EPSILON = 14, 384, 6, 1e-6
_TRAINED_GRID = 37  # patches along each side of the position embedding
_RUNTIME = "com.microsoft"  # ONNX Runtime's own operators
_LARGEST_WEIGHT = 63  # 7 bits, or sums overflow on processors without VNNI
_EXACT_BLOCKS = 0, 2  # their last layer's input has outliers, which 8 bits would not hold


def dinov2_graph(weights: Weights, grid: Sequence[int], blocks: Sequence[int]) -> bytes:
    """A graph from BGR bytes `pixels` to the features after each of `blocks`, counted from 1.

    `grid` is the rows and columns of 14 px patches. Each output is (1, 1 + patches, 384), with the
    class token first, and is normalised to a mean of 0 and a variance of 1 for each token.
    """
    graph, outputs = _Builder(weights), []
    x = graph.embedding(*grid)
    for block in range(max(blocks)):
        x = graph.block(x, block)
        if block + 1 in blocks:
            outputs.append(graph.add("LayerNormalization", x, np.ones(_WIDTH)))
    shape = grid[0] * _PATCH, grid[1] * _PATCH, 3
    pixels = helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, shape)
    results = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in outputs]
    return _serialised(helper.make_graph(graph.nodes, "dinov2", [pixels], results, graph.constants))


def arrays_graph(arrays: Sequence[np.ndarray]) -> bytes:
    """A graph with no input, whose outputs are `arrays`."""
    tensors = [numpy_helper.from_array(array, str(n)) for n, array in enumerate(arrays)]
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    return _serialised(helper.make_graph([], "arrays", [], outputs, tensors))


def _serialised(graph: onnx.GraphProto) -> bytes:
    opsets = helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIME, 1)
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


class _Builder:
    """Collects nodes and constants. Each method returns the name of its output."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, whose inputs are names or constants."""
        name, names = f"{operator}_{len(self.nodes)}", []
        for number, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{name}_{number}")
            if not isinstance(value, str):
                stored = value.astype(np.float32) if value.dtype.kind == "f" else value
                self.constants.append(numpy_helper.from_array(stored, names[-1]))
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def embedding(self, rows: int, columns: int) -> str:
        """The class token and a token for each patch, with their positions."""
        kernel, bias = self._layer("embeddings.patch_embeddings.projection")
        kernel = kernel.transpose(0, 2, 3, 1)[..., ::-1] / (255 * np.array(DEVIATION))  # from RGB
        first, *others = self._weights["embeddings.position_embeddings"][0]
        trained = np.reshape(others, (_TRAINED_GRID, _TRAINED_GRID, _WIDTH))
        places = cv2.resize(trained, (columns, rows), interpolation=cv2.INTER_CUBIC)
        x = self.add("Sub", self.add("Cast", "pixels", to=1), 255 * np.array(MEAN))
        x = self.add("Reshape", x, np.array([rows, _PATCH, columns, -1], np.int64))
        x = self.add("Transpose", x, perm=[0, 2, 1, 3])
        x = self.add("Reshape", x, np.array([1, rows * columns, -1], np.int64))
        x = self._linear(x, kernel.reshape(_WIDTH, -1), bias + places.reshape(-1, _WIDTH), True)
        return self.add("Concat", self._weights["embeddings.cls_token"] + first, x, axis=1)

    def block(self, x: str, number: int) -> str:
        """One transformer block: attention, and then a perceptron."""
        name = f"encoder.layer.{number}"
        heads = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        inputs = self._normalised_linears(x, f"{name}.norm1", heads)
        mixed = self.add("MultiHeadAttention", *inputs, num_heads=_HEADS, domain=_RUNTIME)
        x = self._residual(x, mixed, f"{name}.attention.output.dense", f"{name}.layer_scale1")
        (hidden,) = self._normalised_linears(x, f"{name}.norm2", [f"{name}.mlp.fc1"])
        hidden, exact = self.add("Gelu", hidden, domain=_RUNTIME), number in _EXACT_BLOCKS
        return self._residual(x, hidden, f"{name}.mlp.fc2", f"{name}.layer_scale2", exact)

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _normalised_linears(self, x: str, norm: str, names: Sequence[str]) -> list[str]:
        """Layer normalisation and the layers that read it.

        Each channel's range is shared between input and weights, so that both round well
        (SmoothQuant; Xiao et al., 2023).
        """
        (gain, shift), layers = self._layer(norm), list(map(self._layer, names))
        share = np.sqrt(np.abs(np.vstack([w for w, _ in layers]) * gain).max(0)) + _EPSILON
        x = self.add("LayerNormalization", x, share, epsilon=_EPSILON)
        return [self._linear(x, w * gain / share, b + w @ shift) for w, b in layers]

    def _residual(self, x: str, branch: str, name: str, scale: str, exact: bool = False) -> str:
        (weight, bias), gain = self._layer(name), self._weights[f"{scale}.lambda1"]
        return self.add("Add", x, self._linear(branch, weight * gain[:, None], bias * gain, exact))

    def _linear(self, x: str, weight: np.ndarray, bias: np.ndarray, exact: bool = False) -> str:
        """In 8 bits, which is twice as fast, unless `exact`."""
        if exact:
            return self.add("Add", self.add("MatMul", x, weight.T), bias)
        step = np.abs(weight).max(1) / _LARGEST_WEIGHT + 1e-12
        rounded = np.round(weight.T / step).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", x, rounded, step, "", bias, domain=_RUNTIME)
