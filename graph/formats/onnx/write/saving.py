"""Putting a model on disk, whole or not at all, without harming what is there."""

import itertools
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import onnx

from ....errors import InputError
from ....graph import Graph
from ...atomic import whole_file
from ..files import TEXT_SUFFIXES
from ..header import Header
from ..wire_format import GRAPH, INITIALIZER, RAW_DATA, header
from .emitter import Draft
from .model import bytes_of, draft_of, to_proto

MAX_INLINE_BYTES = 2**31 - 2**20
"""protobuf cannot hold more than 2 GB, so a larger model gets external data."""

_PAGE = 4096  # external tensors start on one, so that runtimes can map them


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Binary, or text for a name that ends in .onnxtxt. Raises InputError."""
    path = Path(path)
    data_files = graph.header.data_files if isinstance(graph.header, Header) else ()
    if Path(os.path.realpath(path)) in data_files:
        raise InputError(f"cannot write {path}: it is the external data of the source model")
    draft = draft_of(graph)
    size = draft.model.ByteSize() + sum(array.nbytes + 16 for _, array in draft.weights)
    if path.suffix.lower() in TEXT_SUFFIXES:
        if size > MAX_INLINE_BYTES:
            raise InputError(f"cannot write {path}: the model is too large for text")
        with whole_file(path) as file:
            file.write(onnx.printer.to_text(to_proto(graph)).encode())
    elif size > MAX_INLINE_BYTES:
        _save_with_external_data(draft, path)
    else:
        with whole_file(path) as file:
            _stream(draft, file)


def _stream(draft: Draft, file: BinaryIO) -> None:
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


def _save_with_external_data(draft: Draft, path: Path) -> None:
    """The data gets a new file, since a model that is there, or the source, may need the old."""
    names = (f"{path.name}{f'.{count}' if count else ''}.data" for count in itertools.count())
    data = next(each for each in map(path.parent.joinpath, names) if not os.path.lexists(each))
    try:
        with whole_file(path) as model_file:
            with whole_file(data) as file:
                for tensor, array in draft.weights:
                    file.write(bytes(-file.tell() % _PAGE))
                    place = {"location": data.name, "offset": file.tell(), "length": array.nbytes}
                    tensor.data_location = tensor.EXTERNAL
                    for key, value in place.items():
                        tensor.external_data.add(key=key, value=str(value))
                    file.write(bytes_of(array).data)
            model_file.write(draft.model.SerializeToString())
    except BaseException:
        with suppress(OSError):
            data.unlink()
        raise
