"""A model's tensors as read-only arrays, with external data mapped rather than read."""

import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import TensorProto, helper, numpy_helper

from ...dtypes import Array, DType
from ...errors import InputError

MAX_SPARSE_BYTES = 1 << 30
"""The most that a model's sparse tensors may take, together, once they are dense."""

_PACKED_TYPES = frozenset(
    code
    for name, code in TensorProto.DataType.items()
    if name.endswith(("INT2", "INT4")) or name.startswith(("FLOAT4", "FLOAT6"))
)


def dtype_of(code: int) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise ValueError(f"{code} is not an ONNX element type") from None


def code_of(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def is_plain(code: int) -> bool:
    """Whether the bytes in a file are those of the numpy array."""
    return code != TensorProto.STRING and code not in _PACKED_TYPES


def mark_external(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ("location", location), ("offset", offset), ("length", length):
        tensor.external_data.add(key=key, value=str(value))


def tensors_in(message: Message) -> Iterator[TensorProto]:
    """All of them, also in attributes, bodies and functions."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        parts: Any = [value] if isinstance(value, Message) else value if field.message_type else ()
        for part in parts:
            yield from tensors_in(part)


class TensorReader:
    """Reads the tensors of the model at `path`, and nothing outside its folder."""

    def __init__(self, path: Path | None = None) -> None:
        self._folders = _folders_of(path) if path else []
        self._mapped: dict[str, Array] = {}
        self._sparse_bytes = 0
        self.data_files: list[Path] = []

    def dense(self, tensor: TensorProto, raw: Array | None = None) -> Array:
        """`raw` is the tensor's bytes, if they were left out of it."""
        try:
            array = self._decode(tensor, raw)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"the tensor {tensor.name!r} is damaged: {error}") from None
        array.flags.writeable = False
        return array

    def sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        subject = f"the sparse tensor {tensor.values.name!r}"
        self._sparse_bytes += abs(math.prod(tensor.dims)) * values.itemsize
        if self._sparse_bytes > MAX_SPARSE_BYTES:
            raise InputError(f"{subject} passes the limit of {MAX_SPARSE_BYTES >> 20} MB")
        try:
            array = np.full(tuple(tensor.dims), "" if values.dtype == object else 0, values.dtype)
            if indices.ndim == 2:
                array[tuple(indices.T)] = values
            else:
                array.reshape(-1)[indices] = values
        except (IndexError, ValueError) as error:
            raise InputError(f"{subject} is damaged: {error}") from None
        return array

    def _decode(self, tensor: TensorProto, raw: Array | None) -> Array:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise ValueError(f"its shape is {list(shape)}")
        size = math.prod(shape) * dtype.itemsize
        plain = is_plain(tensor.data_type)
        if tensor.data_location == TensorProto.EXTERNAL:
            raw = self._external(tensor, size)
        if raw is None:
            return numpy_helper.to_array(tensor)
        if not plain:
            packed = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=raw.tobytes())
            return numpy_helper.to_array(packed)
        if raw.size != size:
            raise ValueError(f"{dtype}{list(shape)} takes {size} bytes, but it has {raw.size}")
        array = raw.view(dtype).reshape(shape)
        return array if array.flags.aligned else array.copy()  # BLAS would copy at every use

    def _external(self, tensor: TensorProto, size: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        subject = f"the external data of {tensor.name!r}, {location!r},"
        if location not in self._mapped:
            file = self._find(location, subject)
            self.data_files.append(file)
            self._mapped[location] = _mapped(file)
        data = self._mapped[location]
        start = int(entries.get("offset", 0))
        length = int(entries.get("length", 0))
        if not length:
            length = size if is_plain(tensor.data_type) else min(size, data.size - start)
        if start < 0 or length < 0:
            raise ValueError("its offset or its length is negative")
        if start + length > data.size:
            raise InputError(f"{subject} is cut short: {data.size} bytes of {start + length}")
        return data[start : start + length]

    def _find(self, location: str, subject: str) -> Path:
        if not self._folders:
            raise InputError(f"{subject} cannot be found without the model's path")
        relative = Path(os.path.normpath(location))
        if relative.anchor or ".." in relative.parts:
            raise InputError(f"{subject} lies outside the model's folder")
        for folder in self._folders:
            file = Path(os.path.realpath(folder / relative))
            if not any(map(file.is_relative_to, self._folders)):
                raise InputError(f"{subject} links to a file outside the model's folder")
            if file.is_file():
                return file
        raise InputError(f"{subject} is missing from the model's folder")


def _folders_of(model: Path) -> list[Path]:
    """The model's folder, and that of each link to it: a hub cache keeps the files side by side."""
    folders = [model.parent.resolve()]
    while model.is_symlink():
        model = model.parent / model.readlink()
        folders.append(model.parent.resolve())
    return folders


def _mapped(path: Path) -> Array:
    if not path.stat().st_size:
        return np.empty(0, np.uint8)
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
