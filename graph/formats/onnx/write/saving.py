"""Putting a model on disk, whole or not at all, without harming what is there."""

import itertools
import os
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.serialization import registry

from ....errors import InputError
from ...atomic import whole_file
from ..files import form_of
from ..tensors import is_plain, mark_external, tensors_in
from ..wire_format import GRAPH, INITIALIZER, MAX_INLINE_BYTES, RAW_DATA, header
from .serializing import ModelDraft, bytes_of

Inspect = Callable[[Path], None] | None

_COMPLEX = TensorProto.COMPLEX64, TensorProto.COMPLEX128
_PAGE = 4096  # external tensors start on one, so that runtimes can map them


def store(draft: ModelDraft, path: Path, data_files: Sequence[Path], inspect: Inspect) -> None:
    """`data_files` are those of the source model. Raises InputError."""
    if Path(os.path.realpath(path)) in data_files:
        raise InputError(f"cannot write {path}: it is the external data of the source model")
    size = draft.model.ByteSize() + sum(array.nbytes + 16 for _, array in draft.weights)
    if (form := form_of(path)) != "protobuf":
        if size > MAX_INLINE_BYTES:
            raise InputError(f"cannot write {path}: the model is too large for text")
        with whole_file(path, inspect) as file:
            file.write(_as_text(draft.filled(), form))
    elif size > MAX_INLINE_BYTES:
        _save_with_external_data(draft, path, inspect)
    else:
        with whole_file(path, inspect) as file:
            _stream(draft, file)


def _as_text(model: onnx.ModelProto, form: str) -> bytes:
    """ONNX's printer gives `...` for packed and complex tensors, although its parser reads them.

    So such a tensor is printed under the type that stores it, with a first dim that marks it.
    """
    if form != "onnxtxt":
        return registry.get(form).serialize_proto(model)
    mark = secrets.randbits(48) << 8
    for tensor in tensors_in(model):
        if (code := tensor.data_type) != tensor.STRING and (not is_plain(code) or code in _COMPLEX):
            values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(helper.make_tensor(tensor.name, code, values.shape, values))
            tensor.data_type = helper.tensor_dtype_to_storage_tensor_dtype(code)
            tensor.dims.insert(0, mark + code)

    def restored(match: re.Match[str]) -> str:
        if (code := int(match[1]) - mark) not in TensorProto.DataType.values():
            return match[0]
        return TensorProto.DataType.Name(code).lower() + (f"[{match[2]}]" if match[2] else "")

    return re.sub(r"\b\w+\[(\d+),?([\d,]*)\]", restored, onnx.printer.to_text(model)).encode()


def _stream(draft: ModelDraft, file: BinaryIO) -> None:
    """The initializers' bytes go straight from their arrays to the file."""
    graph = draft.model.graph
    initializers = list(graph.initializer)
    position = {id(tensor): index for index, tensor in enumerate(initializers)}
    arrays = {position[id(t)]: array for t, array in draft.weights if id(t) in position}
    for tensor, array in draft.weights:
        if id(tensor) not in position:
            tensor.raw_data = bytes_of(array).tobytes()
    heads: list[bytes] = []
    for index, tensor in enumerate(initializers):
        size = arrays[index].nbytes if index in arrays else 0
        head = tensor.SerializeToString() + (header(RAW_DATA, size) if size else b"")
        heads.append(header(INITIALIZER, len(head) + size) + head)
    graph.ClearField("initializer")
    rest = graph.SerializeToString()
    draft.model.ClearField("graph")
    total = len(rest) + sum(map(len, heads)) + sum(array.nbytes for array in arrays.values())
    file.write(draft.model.SerializeToString() + header(GRAPH, total) + rest)
    for index, head in enumerate(heads):
        file.write(head)
        if index in arrays:
            file.write(bytes_of(arrays[index]).data)


def _save_with_external_data(draft: ModelDraft, path: Path, inspect: Inspect) -> None:
    """The data gets a new file, since a model that is there, or the source, may need the old."""
    names = (f"{path.name}{f'.{count}' if count else ''}.data" for count in itertools.count())
    data = next(each for each in map(path.parent.joinpath, names) if not os.path.lexists(each))
    try:
        with whole_file(path, inspect) as model_file:
            with whole_file(data) as file:
                for tensor, array in draft.weights:
                    file.write(bytes(-file.tell() % _PAGE))
                    mark_external(tensor, data.name, file.tell(), array.nbytes)
                    file.write(bytes_of(array).data)
            model_file.write(draft.model.SerializeToString())
    except BaseException:
        with suppress(OSError):
            data.unlink()
        raise
