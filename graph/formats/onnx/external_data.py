"""The files beside an ONNX model that hold its tensors."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper

from ...errors import InputError
from .files import parse_file
from .tensors import TensorReader


def data_files(path: Path) -> list[Path]:
    """Those that can be found. What is wrong with the model is left for `load` to say."""
    reader = TensorReader(path)
    with suppress(InputError, OSError):
        for tensor in _external_tensors(parse_file(path)[0]):
            with suppress(InputError, ValueError):
                reader.dense(tensor)
    return reader.data_files


def whole_model(path: Path) -> onnx.ModelProto:
    """A model that `load` accepts, with every tensor inside it, to hand to another library."""
    model, left_out = parse_file(path)
    while left_out:
        index, raw = left_out.popitem()
        model.graph.initializer[index].raw_data = raw.tobytes()
    reader = TensorReader(path)
    for tensor in _external_tensors(model):
        tensor.raw_data = numpy_helper.from_array(reader.dense(tensor)).raw_data
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def _external_tensors(model: onnx.ModelProto) -> list[TensorProto]:
    tensors = list(_of_graph(model.graph))
    for function in model.functions:
        tensors += _of_attributes(function.attribute_proto)
        tensors += _of_attributes(each for node in function.node for each in node.attribute)
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def _of_graph(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _of_attributes(each for node in graph.node for each in node.attribute)


def _of_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[TensorProto]:
    for each in attributes:
        yield from (each.t, *each.tensors)
        for sparse in (each.sparse_tensor, *each.sparse_tensors):
            yield from (sparse.values, sparse.indices)
        for body in (each.g, *each.graphs):
            yield from _of_graph(body)
