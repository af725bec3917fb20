"""The model around a graph: its metadata, and the oldest opset that can say it all."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from ....builder import Builder
from ....dtypes import Array
from ....facts import Fact
from ....graph import Graph
from ..header import Header
from ..nodes import opsets_of
from ..op import OnnxOp
from .core_ops import WRITERS
from .emitter import Draft, NeedsOpset
from .graphs import write_main_graph

_DEFAULT_OPSET = 18
_OLDEST_FOR_CORE_OPS = 7  # before it, ops did not broadcast as numpy does
_OLDEST_IR = 4  # before it, every weight had to be an input


def to_proto(graph: Graph) -> onnx.ModelProto:
    """The whole model in memory. Raises InputError if ONNX cannot express a node."""
    draft = draft_of(graph)
    for tensor, array in draft.weights:
        tensor.raw_data = bytes_of(array).tobytes()
    return draft.model


def single_node(op: OnnxOp, inputs: Sequence[Fact]) -> onnx.ModelProto:
    """A model of one op, bodies and all, from the inputs x0, x1… to the outputs y0, y1…"""
    builder = Builder()
    sources = [builder.source(f"x{slot}", fact) for slot, fact in enumerate(inputs)]
    outputs = {f"y{wire.slot}": wire for wire in builder.add_node(op, sources).outputs}
    return to_proto(Graph(builder.nodes, sources, outputs))


def bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def draft_of(graph: Graph) -> Draft:
    source = graph.header.model if isinstance(graph.header, Header) else onnx.ModelProto()
    opsets = opsets_of(source.opset_import)
    ops = [node.op for node in graph.nodes]
    own = [op.opset for op in ops if isinstance(op, OnnxOp) and not op.domain]
    opset = opsets.get("", max(own, default=_DEFAULT_OPSET))
    if any(type(op) in WRITERS for op in ops):
        opset = max(opset, _OLDEST_FOR_CORE_OPS)
    while True:
        draft = Draft(onnx.ModelProto(), opsets | {"": opset})
        draft.model.CopyFrom(source)
        del draft.model.graph.input[:], draft.model.graph.output[:], draft.model.opset_import[:]
        try:
            write_main_graph(draft, graph)
        except NeedsOpset as need:
            opset = max(need.opset, _OLDEST_FOR_CORE_OPS)
        else:
            break
    model = draft.model
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in draft.opsets.items())
    model.ir_version = max(model.ir_version, _OLDEST_IR)
    if opset != opsets.get(""):
        needed = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        model.ir_version = max(model.ir_version, needed)
    if not isinstance(graph.header, Header):
        model.producer_name = "patchstep"
    return draft
