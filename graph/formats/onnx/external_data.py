"""The files beside an ONNX model that hold its tensors."""

from contextlib import suppress
from pathlib import Path

import onnx
from google.protobuf.message import Message
from onnx import TensorProto, numpy_helper

from ...errors import InputError
from .files import parse_file
from .tensors import TensorReader, tensors_in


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
    take_in(model, TensorReader(path))
    return model


def take_in(message: Message, reader: TensorReader) -> None:
    """Move the external data of its tensors into the message."""
    for tensor in _external_tensors(message):
        tensor.CopyFrom(numpy_helper.from_array(reader.dense(tensor), tensor.name))


def _external_tensors(message: Message) -> list[TensorProto]:
    return [each for each in tensors_in(message) if each.data_location == TensorProto.EXTERNAL]
