"""The NNEF tensor file: a header of 128 bytes, then the items in row-major order."""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ...errors import InputError

_HEADER = struct.Struct("<2sBBII8IIHH")
_HEADER_SIZE = 128
_MAGIC = b"\x4e\xef"
_KHRONOS, _TRACT = 0, 0x5452
_FLOAT, _UNSIGNED, _QUANTISED_UNSIGNED, _QUANTISED_SIGNED, _SIGNED, _LOGICAL = range(6)

# tract stores plain integers under the quantised codes; only graph.quant makes them quantised.
_KINDS = {
    _FLOAT: "f",
    _UNSIGNED: "u",
    _QUANTISED_UNSIGNED: "u",
    _QUANTISED_SIGNED: "i",
    _SIGNED: "i",
}


BLOCK_LENGTH = 32
_Q4_0, _EARLY_Q4_0 = 0x3040, 0x2040
_BLOCK = np.dtype([("scale", "<f2"), ("levels", "u1", BLOCK_LENGTH // 2)])


class Q4Blocks(NamedTuple):
    """Weights in GGML's Q4_0: signed 4-bit levels, and a scale for each 32 of them in order."""

    levels: NDArray[Any]
    scales: NDArray[Any]


def read_tensor(content: bytes, file: str) -> NDArray[Any] | Q4Blocks | None:
    """A view of the items, or None for an encoding that is not known here."""
    if not content.startswith(_MAGIC):
        raise InputError(f"{file} is not an NNEF tensor file")
    if len(content) < _HEADER_SIZE:
        raise InputError(f"{file} is cut short inside its header")
    _, major, minor, _, rank, *extents, bits, code, vendor = _HEADER.unpack_from(content)
    if major != 1:
        raise InputError(f"{file} has version {major}.{minor}; only 1.x is supported")
    if rank > len(extents):
        raise InputError(f"{file} has rank {rank}; the format allows {len(extents)}")
    blocked = vendor == _TRACT and code in (_Q4_0, _EARLY_Q4_0)
    if vendor != _KHRONOS and not blocked:
        return None
    shape = extents[:rank]
    count = math.prod(shape)
    if blocked and (rank < 2 or math.prod(shape[1:]) % BLOCK_LENGTH):
        raise InputError(f"{file} has the shape {shape}, whose rows are not in blocks of 32")
    needed = count // BLOCK_LENGTH * _BLOCK.itemsize if blocked else (count * bits + 7) // 8
    present = len(content) - _HEADER_SIZE
    if needed != present:
        raise InputError(f"{file} has {present:,} bytes of data, but {shape} takes {needed:,}")
    if math.prod(filter(None, shape)) >= 2**56:
        raise InputError(f"{file} has the impossible shape {shape}")
    if blocked:
        return _q4_blocks(np.frombuffer(content, _BLOCK, offset=_HEADER_SIZE), code, shape)
    if code == _LOGICAL and bits in (1, 8):
        items = np.frombuffer(content, np.uint8, offset=_HEADER_SIZE)
        return (
            (np.unpackbits(items, count=count) if bits == 1 else items).astype(bool).reshape(shape)
        )
    if code not in _KINDS or bits not in (8, 16, 32, 64) or (code, bits) == (_FLOAT, 8):
        return None
    # Before version 1.0.2 of the specification, a parameter told signed integers from unsigned.
    kind = "i" if code == _UNSIGNED and content[_HEADER.size] else _KINDS[code]
    return np.frombuffer(content, f"<{kind}{bits // 8}", offset=_HEADER_SIZE).reshape(shape)


def _q4_blocks(blocks: NDArray[Any], code: int, shape: list[int]) -> Q4Blocks:
    """The low halves of a block's bytes come first. In the early form, the halves alternate."""
    octets = blocks["levels"]
    halves = np.stack([octets & 15, octets >> 4], 1 if code == _Q4_0 else 2)
    levels = (halves.view(np.int8) - 8).astype(ml_dtypes.int4)
    return Q4Blocks(levels.reshape(shape), blocks["scale"])
