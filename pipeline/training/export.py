"""Turns a trained network into self-contained ONNX files."""

import logging
import warnings

import torch

from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.training.network import Graph, Network


class _GraphModule(torch.nn.Module):
    def __init__(self, network: Network, name: str) -> None:
        super().__init__()
        self.network, self._name = network, name

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return getattr(self.network, self._name)(*inputs)


def export(network: Network, manifest: ModelManifest) -> dict[str, bytes]:
    """The bytes of each of the network's graphs, by name."""
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: _to_onnx(network, g) for name, g in network.graphs(manifest).items()}


def _to_onnx(network: Network, graph: Graph) -> bytes:
    any_length = {0: torch.export.Dim("n")} if graph.batched else None
    program = torch.onnx.export(
        _GraphModule(network, graph.method).eval(),
        tuple(graph.examples.values()),
        input_names=list(graph.examples),
        output_names=graph.outputs,
        dynamic_shapes=((any_length,) * len(graph.examples),),
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    # The exporter notes the source line of every node, with this machine's absolute paths.
    body = model.graph
    for part in (body, *body.node, *body.input, *body.output, *body.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model.SerializeToString()
