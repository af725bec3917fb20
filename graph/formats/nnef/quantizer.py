"""What the levels of a quantised tensor stand for, as `graph.quant` or a type's name says."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ...builder import Builder
from ...dtypes import FLOAT32, Array, DType
from ...node import Wire
from .arguments import NnefCall, as_int
from .operations.arithmetic import clamp
from .operations.quantization import dequantize, level_range, quantize
from .operations.wiring import binary
from .values import Invalid, NnefValue, walk

_LINEAR = ("zero_point_linear_quantize", "min_max_linear_quantize", "linear_quantize")
_TYPE_NAME = re.compile(r"Q(U8|I8|I32)\(Z:(-?\d+) S:([-+.\de]+)\)", re.IGNORECASE)


@dataclass(frozen=True)
class Quantizer:
    """A level `q` stands for `(q - zero) * scale`. Each is one number, or one for each channel."""

    dtype: DType
    scale: tuple[float, ...]
    zero: tuple[float, ...]
    axis: int = 0
    ends: tuple[int, int] | None = None  # of the levels, if the dtype has more

    def __post_init__(self) -> None:
        if not np.isfinite([*self.scale, *self.zero]).all() or min(self.scale) <= 0:
            raise Invalid("a scale must be above 0, and it and its zero point finite")

    def real(self, b: Builder, levels: Wire) -> Wire:
        scale, zero, offset = self._constants(b)
        x = dequantize(b, levels, scale, zero, self.axis)
        return binary(b, "add", x, offset) if offset else x

    def levels(self, b: Builder, x: Wire) -> Wire:
        scale, zero, offset = self._constants(b)
        x = binary(b, "sub", b.cast(x, FLOAT32), offset) if offset else x
        levels = quantize(b, x, scale, zero, self.dtype, self.axis)
        if self.ends is None:
            return levels
        return clamp(b, levels, *(b.const(end, self.dtype) for end in self.ends))

    def _constants(self, b: Builder) -> tuple[Wire, Wire, Wire | None]:
        """The scale, the zero point if it is a level, and else what to add to the reals."""
        scale, zero = np.squeeze(self.scale), np.squeeze(self.zero)
        if (zero.astype(self.dtype) == zero).all():
            return b.const(scale, FLOAT32), b.const(zero, self.dtype), None
        offset = -zero * scale
        offset = offset.reshape(*[1] * self.axis, -1) if offset.ndim else offset
        return b.const(scale, FLOAT32), b.const(0, self.dtype), b.const(offset, FLOAT32)


def of_type_name(name: NnefValue) -> Quantizer | None:
    """From one of tract's quantised types, such as "QU8(Z:128 S:0.5)"."""
    if not (isinstance(name, str) and (parts := _TYPE_NAME.fullmatch(name))):
        return None
    kind, zero, scale = parts.groups()
    dtype = np.dtype(f"{kind[0].lower()}{int(kind[1:]) // 8}")
    return Quantizer(dtype, (float(np.float32(scale)),), (int(zero),))


def of_entry(entry: NnefCall, for_tract: bool) -> Quantizer | None:
    """From an entry of `graph.quant`. None if its levels are not evenly spaced along one axis."""
    if entry.name not in _LINEAR:
        return None
    bits = as_int(entry["bits"])
    signed, symmetric = (bool(as_int(entry.arguments.get(k, 0))) for k in ("signed", "symmetric"))
    # tract calls every tensor with the zero point 0 symmetric, and uses the lowest level anyway.
    ends = level_range(bits, signed, symmetric and not for_tract)
    if entry.name == "zero_point_linear_quantize":
        scale, zero = _numbers(entry, "scale", "zero_point")
    else:
        least, most = _numbers(entry, "min", "max")
        scale = (most - least) / np.float32(ends[1] - ends[0])
        if for_tract:  # signed, around a whole zero point
            ends, zero = level_range(bits, True, False), np.trunc(-(least + most) / 2 / scale)
        else:
            zero = ends[0] - least / scale
    axes = [axis for axis, length in enumerate(scale.shape) if length != 1]
    if len(axes) > 1:
        return None
    dtype = np.dtype(f"{'i' if ends[0] else 'u'}{1 if bits <= 8 else 2 if bits <= 16 else 4}")
    whole = ends == (np.iinfo(dtype).min, np.iinfo(dtype).max)
    scales, zeros = (tuple(each.ravel().tolist()) for each in (scale, zero))
    return Quantizer(dtype, scales, zeros, sum(axes), None if whole else ends)


def _numbers(entry: NnefCall, *names: str) -> list[Array]:
    """The arguments at one shape."""
    values = [entry[name] for name in names]
    if not all(isinstance(part, int | float | list) for part in walk(values)):
        raise Invalid(f"{' and '.join(names)} must be numbers")
    arrays = [np.array(value, FLOAT32) for value in values]
    rank = max(array.ndim for array in arrays)
    return [*np.broadcast_arrays(*(x.reshape(x.shape + (1,) * (rank - x.ndim)) for x in arrays))]
