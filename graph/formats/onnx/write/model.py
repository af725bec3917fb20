"""Writing a graph as an ONNX model, in the oldest opset that can say it all."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx

from ....export import ExportPatch, lowered
from ....graph import Graph
from ..header import OnnxHeader
from ..nodes import opsets_of
from ..op import OnnxOp
from .lowering import Lowering
from .saving import store
from .serializing import ModelDraft

_DEFAULT_OPSET = 18


class OnnxExport:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        header = (
            graph.header if isinstance(graph.header, OnnxHeader) else OnnxHeader(onnx.ModelProto())
        )
        self._data_files = header.data_files
        opsets = opsets_of(header.model.opset_import)
        ops = (node.op for node in graph.nodes)
        own = max((op.opset for op in ops if isinstance(op, OnnxOp) and not op.domain), default=0)
        self._lowering, needy = Lowering.to_oldest_opset(
            graph, {"": own or _DEFAULT_OPSET} | opsets
        )
        self.note = ""
        if needy and "" in opsets:
            opset = self._lowering.opsets[""]
            self.note = f"the opset rises from {opsets['']} to {opset}, which {needy} needs"

    def patches(self) -> Iterator[ExportPatch]:
        return self._lowering.patches()

    def draft(self) -> ModelDraft:
        return ModelDraft(self._graph, self._lowering.opsets)

    def store(self, path: Path, inspect: Callable[[Path], None] | None = None) -> None:
        store(self.draft(), path, self._data_files, inspect)


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write the graph with no check, in the form that the suffix names. Raises InputError."""
    lowered(graph, OnnxExport).store(Path(path))


def to_proto(graph: Graph) -> onnx.ModelProto:
    """The whole model in memory. Raises InputError if ONNX cannot express a node."""
    return lowered(graph, OnnxExport).draft().filled()
