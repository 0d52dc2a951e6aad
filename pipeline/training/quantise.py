"""Static post-training quantisation to 8-bit convolutions, which run about twice as fast."""

import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tiles.windows import Planes

_OPERATORS = "Conv", "Relu", "Add", "MaxPool"


class Recorder(quantization.CalibrationDataReader):
    """A Session that records its inputs, and then yields them as calibration data."""

    def __init__(self, graph: bytes) -> None:
        self._run = open_session(graph)
        self.seen: list[dict[str, np.ndarray]] = []

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        self.seen.append(inputs)
        return self._run(**inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.seen.pop() if self.seen else None


def quantise(
    graphs: Mapping[str, bytes],
    manifest: ModelManifest,
    tiles: Iterable[Planes],
    ready: Mapping[str, bytes],
) -> dict[str, bytes]:
    """`graphs` with their ranges calibrated on the training `tiles`.

    `ready` are the other graphs that the model's runner needs.
    """
    recorders = {name: Recorder(graph) for name, graph in graphs.items()}
    sessions = {name: open_session(graph) for name, graph in ready.items()} | recorders
    runner = manifest.task.load_model(manifest.model).runner(sessions, manifest)
    for planes in tiles:
        runner.detect(planes)
    return {
        name: to_int8(graph, recorders[name]) if recorders[name].seen else graph
        for name, graph in graphs.items()
    }


def to_int8(graph: bytes, recorder: Recorder, *also: str) -> bytes:
    """`graph` in int8, calibrated on the recorded inputs. `also` adds operator types."""
    model = onnx.load_from_string(graph)
    nodes = {kind: [n for n in model.graph.node if n.op_type == kind] for kind in _OPERATORS}
    rectified = {node.input[0] for node in nodes["Relu"]}
    # In a residual block the ReLU follows the sum, so the sum's inputs count as rectified too.
    rectified |= {name for n in nodes["Add"] if n.output[0] in rectified for name in n.input}
    features = {node.output[0] for node in nodes["Relu"]}
    is_pooled = any(node.input[0] in features for node in nodes["MaxPool"])
    exact = [
        # The first convolution has too few channels to be faster in int8, unless a pooling follows.
        *([] if is_pooled else nodes["Conv"][:1]),
        # Output layers, which no ReLU follows, need float precision.
        *(node for node in nodes["Conv"] + nodes["Add"] if node.output[0] not in rectified),
        *(node for node in nodes["MaxPool"] if node.input[0] not in features),
    ]
    return calibrated(model, recorder, [*_OPERATORS, *also], [node.name for node in exact])


def calibrated(
    model: onnx.ModelProto, recorder: Recorder, operators: list[str], exact: list[str]
) -> bytes:
    """`model` with the nodes of the types `operators` in 8 bits, but for those named in `exact`."""
    logging.disable(logging.WARNING)  # it advises a pre-processing that the exporter has done
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                model,
                Path(folder) / "int8.onnx",
                recorder,
                op_types_to_quantize=operators,
                nodes_to_exclude=exact,
                per_channel=True,
                reduce_range=True,  # or sums overflow on processors without VNNI
                activation_type=quantization.QuantType.QUInt8,
            )
            return (Path(folder) / "int8.onnx").read_bytes()
    finally:
        logging.disable(logging.NOTSET)
