"""Just enough of protobuf's encoding to move weights without protobuf copying them.

Parsing a model and then taking its arrays holds every weight three times, and so does the reverse.
A message is a row of fields, and a nested one is a tag, a length and that many bytes. To leave out
4 MB of `graph.initializer.raw_data`, that field is skipped and the two lengths around it rewritten.
"""

from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

GRAPH: int = ModelProto.GRAPH_FIELD_NUMBER
INITIALIZER: int = GraphProto.INITIALIZER_FIELD_NUMBER
RAW_DATA: int = TensorProto.RAW_DATA_FIELD_NUMBER

LARGE = 1024
"""Tensors of fewer bytes than this simply go through protobuf."""

MAX_INLINE_BYTES = 2**31 - 2**20
"""protobuf cannot hold more than 2 GB, so a larger model gets external data."""

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class ByteRange(NamedTuple):
    start: int
    end: int


def header(number: int, length: int) -> bytes:
    """What precedes a field that holds `length` bytes."""
    encoded = bytearray()
    for value in (number << 3 | _DELIMITED, length):
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def without_weights(data: mmap) -> tuple[bytes, list[ByteRange | None]]:
    """A model's bytes less its large initializers' data, and where each one's data lies."""
    spans: list[ByteRange | None] = []

    def strip(message: ByteRange, path: tuple[int, ...]) -> bytes:
        parts: list[bytes] = []
        kept = message.start
        for start, payload in _fields(data, message, path[0]):
            if path[0] == INITIALIZER:
                spans.append(None)
            if path[0] != GRAPH and payload.end - payload.start < LARGE:
                continue
            parts.append(data[kept:start])
            kept = payload.end
            if path[0] == RAW_DATA:
                spans[-1] = payload
            else:
                inner = strip(payload, path[1:])
                parts += header(path[0], len(inner)), inner
        return b"".join([*parts, data[kept : message.end]])

    return strip(ByteRange(0, len(data)), (GRAPH, INITIALIZER, RAW_DATA)), spans


def _fields(data: mmap, message: ByteRange, number: int) -> Iterator[tuple[int, ByteRange]]:
    """Where each field of that number starts, and what it holds."""
    at = message.start
    while at < message.end:
        start = at
        tag, at = _varint(data, at)
        kind = tag & 7
        if kind == _VARINT:
            length, at = 0, _varint(data, at)[1]
        elif kind == _DELIMITED:
            length, at = _varint(data, at)
        elif kind in _FIXED_SIZES:
            length = _FIXED_SIZES[kind]
        else:
            raise DecodeError(f"byte {start} starts no field")
        if tag >> 3 == 0 or at + length > message.end:
            raise DecodeError(f"the field at byte {start} is incomplete")
        if tag == number << 3 | _DELIMITED:
            yield start, ByteRange(at, at + length)
        at += length


def _varint(data: mmap, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise DecodeError(f"the number at byte {at} is incomplete")
