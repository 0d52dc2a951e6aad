"""Reads another tool's ONNX file, and what it says of itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aoi.pipeline.inference.runner import Session, open_session
from aoi.pipeline.schema.params import imported_files
from aoi.pipeline.system.errors import InputError

MOST_BYTES = 2**31 - 1  # what one ONNX file can hold


@dataclass(frozen=True)
class OnnxFile:
    """A graph with one input, which takes images as (1, channels, height, width)."""

    graph: bytes  # with all its weights
    run: Session
    metadata: dict[str, str]
    input_name: str
    dtype: str  # of the input
    channels: int
    size: tuple[int, int] | None  # the input's width and height; None if it takes any
    outputs: list[str]

    def try_on_noise(self, size: tuple[int, int]) -> list[np.ndarray]:
        """The outputs for a random image. Raises InputError if the graph does not run."""
        noise = np.random.default_rng(0).random((1, self.channels, *size[::-1]))
        try:
            return self.run(**{self.input_name: noise.astype(self.dtype)})
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"does not run: {error}") from None


def read_onnx_file(path: Path) -> OnnxFile:
    """Raises InputError, with a cause that follows the file's name, unless it takes one image."""
    import onnx
    from onnx.external_data_helper import ExternalDataInfo, uses_external_data

    if not path.is_file():
        raise InputError("is not a file")
    if sum(each.stat().st_size for each in imported_files(path)) > MOST_BYTES:
        raise InputError("has over 2 GB")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        outside = filter(uses_external_data, model.graph.initializer)
        places = {ExternalDataInfo(tensor).location for tensor in outside}
        if others := places - {each.name for each in imported_files(path)}:
            raise InputError(
                f"keeps its weights in {min(others)}; they must be within it, or in "
                f"{path.name}.data beside it, so export it under the name that it is to have"
            )
        onnx.load_external_data_for_model(model, str(path.parent))
        graph = model.SerializeToString()
        run = open_session(graph)
    except InputError:
        raise
    except Exception as error:  # protobuf, onnx and ONNX Runtime each have their own
        raise InputError(f"is no ONNX model that can be run; export it as ONNX ({error})") from None

    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    tensor = inputs[0].type.tensor_type if len(inputs) == 1 else None
    if not tensor or len(tensor.shape.dim) != 4 or tensor.shape.dim[1].dim_value not in (1, 3):
        raise InputError("does not take one image as (batch, 1 or 3 channels, height, width)")
    batch, channels, height, width = (axis.dim_value for axis in tensor.shape.dim)  # 0: any
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind != "f":
        raise InputError(f"takes pixels as {dtype}, and not as numbers from 0 to 1")
    if batch > 1:
        raise InputError(f"takes {batch} images at a time; export it with a batch of 1")
    return OnnxFile(
        graph=graph,
        run=run,
        metadata={entry.key: entry.value for entry in model.metadata_props},
        input_name=inputs[0].name,
        dtype=dtype.name,
        channels=channels,
        size=(width, height) if width and height else None,
        outputs=[each.name for each in model.graph.output],
    )
