"""ResNet18 written straight from its weights as ONNX: a reference for the layers in torch."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from aoi.pipeline.networks.pretrained import DEVIATION, MEAN, Weights

_EPSILON = 1e-5  # of batch normalisation


class ResNetGraph:
    """Builds the graph. Its input `pixels` is BGR bytes, (n, height, width, 3), of any size.

    `stages` names the output of each stage, (n, channels, rows, columns), at strides 4, 8, 16, 32.
    """

    def __init__(self, weights: Weights, stages: int) -> None:
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        x = self.add("Transpose", "pixels", perm=[0, 3, 1, 2])
        x = self.add("Cast", x, to=onnx.TensorProto.FLOAT)
        x = self.add("Sub", x, 255 * np.reshape(MEAN, (3, 1, 1)))
        x = self.add("Relu", self._convolution(x, "conv1", "bn1", stride=2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        self.stages = []
        for stage in range(1, stages + 1):
            x = self._block(self._block(x, f"layer{stage}.0"), f"layer{stage}.1")
            self.stages.append(x)

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, whose inputs are names or constants, and return the name of its output."""
        name = f"{operator}_{len(self._nodes)}"
        names = [
            value if isinstance(value, str) else f"{name}_{n}" for n, value in enumerate(inputs)
        ]
        self._constants += [
            numpy_helper.from_array(value.astype(np.float32), value_name)
            for value, value_name in zip(inputs, names)
            if not isinstance(value, str)
        ]
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def finish(self, *outputs: str) -> onnx.ModelProto:
        """The ONNX model of the nodes added so far, with these `outputs`."""
        shape = "n", "height", "width", 3
        pixels = helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, shape)
        results = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 4)
            for name in outputs
        ]
        graph = helper.make_graph(self._nodes, "resnet18", [pixels], results, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)

    def _block(self, x: str, name: str) -> str:
        shortcut, stride = x, 1
        if f"{name}.downsample.0.weight" in self._weights:
            stride = 2
            shortcut = self._convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = self.add("Relu", self._convolution(x, f"{name}.conv1", f"{name}.bn1", stride))
        x = self._convolution(x, f"{name}.conv2", f"{name}.bn2", stride=1)
        return self.add("Relu", self.add("Add", x, shortcut))

    def _convolution(self, x: str, name: str, norm: str, stride: int) -> str:
        """A convolution, with the batch normalisation after it folded in."""
        kernel = self._weights[f"{name}.weight"]
        if name == "conv1":  # it was trained on RGB, divided by ImageNet's deviation
            kernel = kernel[:, ::-1] / (255 * np.reshape(DEVIATION, (3, 1, 1)))
        weight, bias, mean, variance = (
            self._weights[f"{norm}.{key}"]
            for key in ("weight", "bias", "running_mean", "running_var")
        )
        gain = weight / np.sqrt(variance + _EPSILON)
        kernel, pads = kernel * gain[:, None, None, None], [kernel.shape[-1] // 2] * 4
        return self.add("Conv", x, kernel, bias - mean * gain, strides=[stride] * 2, pads=pads)
