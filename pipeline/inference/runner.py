"""What every model provides for inspection."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from aoi.pipeline.inference.detections import Detections, refuse_nan
from aoi.pipeline.system.privacy import opted_out
from aoi.pipeline.tiles.windows import Planes

with opted_out():
    import onnxruntime


class Session(Protocol):
    """An ONNX graph that is ready to run."""

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs, in their order, for inputs given by name."""


Sessions = Mapping[str, Session]  # by the name of the file, without .onnx


class Runner(Protocol):
    """A trained model. It keeps no state between calls, so threads can share it."""

    def detect(self, planes: Planes) -> Detections:
        """The detections in one tile or whole image, in that input's pixels."""


def open_session(graph: bytes) -> Session:
    """Load an ONNX graph to run on one CPU thread.

    Images are inspected side by side, and one thread always adds numbers in the same order.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(**inputs: np.ndarray) -> list[np.ndarray]:
        refuse_nan(*(outputs := session.run(None, inputs)))
        return outputs

    return run
