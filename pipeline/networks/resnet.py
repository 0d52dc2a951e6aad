"""ResNet18 (He et al., 2016) with its weights from ImageNet, as an ONNX graph that gives features.

This graph is never trained, so it is written straight from the weights, without torch.
"""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.privacy import opted_out

with opted_out():
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"  # by Ross Wightman; Apache-2.0
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
OPSET, IR_VERSION = helper.make_opsetid("", 18), 9
_ADDRESS = f"https://huggingface.co/{REPOSITORY}/resolve/main/{FILE}"
_MEAN, DEVIATION = (0.406, 0.456, 0.485), (0.225, 0.224, 0.229)  # of ImageNet, in BGR
_EPSILON = 1e-5  # of batch normalisation

Weights = Mapping[str, np.ndarray]


def read_weights(local: str | None) -> Weights:
    """The tensors by name, from the file `local` or else from their maker's hub, hash-checked."""
    path = Path(local or _from_hub())
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"train.weights: {path} cannot be read: {error.strerror}") from None
    if hashlib.sha256(data).hexdigest() != SHA256:
        raise InputError(
            f"{path} is damaged, or is not ResNet18's weights; replace it with {_ADDRESS}"
        )
    return load(data)


def _from_hub() -> str:
    """The path in huggingface_hub's cache. The network is used only if the file is not there."""
    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE), str):
        return cached
    print(f"Downloading pretrained weights (47 MB), once: {_ADDRESS}", file=sys.stderr)
    try:
        return hf_hub_download(REPOSITORY, FILE)
    except Exception as error:  # the hub's own errors, and those of its HTTP client
        raise InputError(
            f"the pretrained weights could not be downloaded ({type(error).__name__}). Fetch "
            f"{_ADDRESS} on another machine, and set train.weights to its path"
        ) from None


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
        x = self.add("Sub", x, 255 * np.reshape(_MEAN, (3, 1, 1)))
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
        return helper.make_model(graph, opset_imports=[OPSET], ir_version=IR_VERSION)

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
