"""A step's values against the narrow types that hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np

from ...graph import Node, Op, Wire
from ...graph.dtypes import FLOAT32, Array, DType, is_float, is_integer
from ..accuracy import ValueRange
from ..check.values import Value, computable, holds_floats
from .exact import Coding
from .groups import GroupFunction
from .narrowing import casts, dequantizes, quantizes

_AT_THE_END = 0.99  # of a type's greatest value: only a mask is put there, give or take a score
_BINS = 128  # of a quantized wire's histogram: more than a drawing has columns


class Capacity(NamedTuple):
    dtype: DType
    quantized: bool
    low: float
    high: float
    smallest: float


def is_narrow(dtype: DType | None) -> bool:
    return dtype is not None and is_float(dtype) and dtype.itemsize < FLOAT32.itemsize


def float_capacity(dtype: DType) -> Capacity:
    limits = cast("Any", ml_dtypes).finfo(dtype)
    most = float(limits.max)
    return Capacity(dtype, False, -most, most, float(limits.smallest_subnormal))


def _levels(dtype: DType, scale: Array, zero: Array | None = None) -> Capacity | None:
    """None if each channel has a range of its own."""
    if scale.size != 1:
        return None
    step, middle = (0.0 if x is None else float(x.ravel()[0]) for x in (scale, zero))
    if is_integer(dtype):
        limits: Any = ml_dtypes.iinfo(dtype)
        low, high, smallest = float(limits.min), float(limits.max), 1.0
    else:
        _, _, low, high, smallest = float_capacity(dtype)
    return Capacity(dtype, True, (low - middle) * step, (high - middle) * step, smallest * step)


def _coded(node: Node[Op], values: Mapping[Wire, Value]) -> Capacity | None:
    """Of a quantizer or a dequantizer."""
    _, scale, zero = Coding.of(node)
    levels = node.output if quantizes(node) else node.inputs[0]
    return _levels(values[levels].dtype, values[scale], zero and values[zero])


def _holder(wire: Wire, values: Mapping[Wire, Value]) -> tuple[Wire, Capacity | None]:
    """The narrow wire from which a result is brought back to its precise type."""
    if dequantizes(wire.node):
        return wire.node.inputs[0], _coded(wire.node, values)
    if holds_floats(values[wire]) and is_narrow(values[wire].dtype):
        return wire, float_capacity(values[wire].dtype)
    return _holder(wire.node.inputs[0], values) if casts(wire.node) else (wire, None)


def ranges_of(
    function: GroupFunction, precise: Mapping[Wire, Value], values: Mapping[Wire, Value]
) -> Iterator[ValueRange]:
    """Those of its results, then of what it quantizes on the way. `values` are its own wires'."""
    holders: set[Wire] = set()
    for old, new in zip(function.exact, function.results, strict=True):
        holder, capacity = _holder(new, values)
        holders.add(holder)
        if capacity and holds_floats(precise[old]):
            found = measured(old.name, False, precise[old], capacity)
            if not found.quantized and found.largest >= _AT_THE_END * found.high:
                clamped = found.clipped > 0 and not np.isinf(values[new]).any()
                masks = clamped or holds_mask(function, values, capacity.dtype)
                found = replace(found, masks=masks and bool(precise[old].max() < found.high))
            yield found
    for node in function.nodes:
        if quantizes(node) and node.output not in holders and (capacity := _coded(node, values)):
            wire = node.inputs[0]
            yield measured(wire.name, True, values[wire], capacity)


def holds_mask(function: GroupFunction, values: Mapping[Wire, Value], dtype: DType) -> bool:
    """Whether an operand has the type's lowest value, which stands for minus infinity."""
    lowest = float_capacity(dtype).low
    constants = (node.output for node in function.nodes if not node.inputs)
    arrays = map(computable, filter(holds_floats, map(values.get, (*function.inputs, *constants))))
    return any(((lowest / _AT_THE_END <= x) & (x <= _AT_THE_END * lowest)).any() for x in arrays)


def measured(name: str, is_input: bool, array: Array, fit: Capacity) -> ValueRange:
    values = computable(array).ravel()
    values = values[np.isfinite(values) & (values != 0)]
    magnitudes, size = np.abs(values), max(array.size, 1)
    exponents = np.frexp(magnitudes)[1] - 1
    first = int(exponents.min()) if values.size else 0
    slack = fit.smallest / 2  # what rounds to the last level is not clipped
    beyond = np.count_nonzero(values < fit.low - slack) + np.count_nonzero(
        values > fit.high + slack
    )
    least, greatest = float(values.min(initial=0)), float(values.max(initial=0))
    start, end = min(least, fit.low, fit.high), max(greatest, fit.low, fit.high)
    spread: list[int] = []
    if fit.quantized and start < end:
        bins = ((values - start) * (_BINS / (end - start))).astype(int).clip(0, _BINS - 1)
        spread = np.bincount(bins, minlength=_BINS).tolist()
    return ValueRange(
        name,
        is_input,
        fit.dtype.name,
        fit.quantized,
        fit.low,
        fit.high,
        fit.smallest,
        float(magnitudes.max(initial=0)),
        array.size,
        first,
        tuple(np.bincount(exponents - first).tolist()),
        int(beyond) / size,
        int(np.count_nonzero(magnitudes <= slack)) / size,
        least=least,
        greatest=greatest,
        spread=tuple(spread),
    )
