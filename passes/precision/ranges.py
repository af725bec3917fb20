"""A step's values against the narrow types that hold them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np

from ...graph import Node, Op, Patch, Wire
from ...graph.dtypes import FLOAT32, Array, DType, is_float, is_integer
from ...graph.traits import Trait
from ..accuracy import ValueRange
from ..check.values import Value, computable, holds_floats

_AT_THE_END = 0.99  # of a type's greatest value: only a mask is put there, give or take a score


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


def _quantizer(node: Node[Op], values: Mapping[Wire, Value]) -> Capacity | None:
    """A dynamic one gives its scale and its zero point, where a static one reads them."""
    if not (node.inputs and holds_floats(values.get(node.inputs[0]))):
        return None
    if Trait.QUANTIZES not in node.traits and [x.fact.known_shape for x in node.outputs[1:]] != [
        (),
        (),
    ]:
        return None
    parameters = [values[wire] for wire in node.outputs[1:] or node.inputs[1:]]
    return _levels(values[node.output].dtype, *parameters)


def _holder(
    result: Wire, patch: Patch, values: Mapping[Wire, Value]
) -> tuple[Wire, Capacity | None]:
    """The narrow wire from which a result is brought back to its precise type."""
    node = result.node
    if node in patch.nodes and Trait.DEQUANTIZES in node.traits:
        levels, *parameters = (values[wire] for wire in node.inputs)
        return node.inputs[0], _levels(levels.dtype, *parameters)
    if holds_floats(values[result]) and is_narrow(values[result].dtype):
        return result, float_capacity(values[result].dtype)
    if node in patch.nodes and Trait.CONVERTS in node.traits and len(node.inputs) == 1:
        return _holder(node.inputs[0], patch, values)
    return result, None


def ranges_of(
    patch: Patch, precise: Mapping[Wire, Value], values: Mapping[Wire, Value]
) -> Iterator[ValueRange]:
    """Those of its results, then of what it quantises on the way. `values` are the patch's own."""
    holders: set[Wire] = set()
    for old, new in patch.shunts.items():
        holder, capacity = _holder(new, patch, values)
        holders.add(holder)
        if capacity and holds_floats(precise[old]):
            masks = not capacity.quantized and reads_mask(patch, values, capacity.dtype)
            yield _measured(old.name, False, precise[old], capacity, masks)
    for node in patch.nodes:
        inner = node.output in values and node.output not in holders
        if inner and (capacity := _quantizer(node, values)):
            wire = node.inputs[0]
            yield _measured(wire.name, True, values[wire], capacity, False)


def reads_mask(patch: Patch, values: Mapping[Wire, Value], dtype: DType) -> bool:
    """Whether an operand holds the type's lowest value, which stands for minus infinity."""
    lowest = float_capacity(dtype).low
    operands = (values[wire] for wire in values if not wire.node.inputs or wire in patch.taps)
    for array in map(computable, (x for x in operands if holds_floats(x) and not _is_weight(x))):
        if ((array <= _AT_THE_END * lowest) & (array >= lowest / _AT_THE_END)).any():
            return True
    return False


def _is_weight(array: Array) -> bool:
    """Large narrow constants are slow to read, and a mask among them has its last row open."""
    return is_narrow(array.dtype) and array.size > 1 << 12


def _measured(name: str, is_input: bool, array: Array, fit: Capacity, masks: bool) -> ValueRange:
    values = computable(array).ravel()
    values = values[np.isfinite(values) & (values != 0)]
    magnitudes, size = np.abs(values), max(array.size, 1)
    exponents = np.frexp(magnitudes)[1] - 1
    first = int(exponents.min()) if values.size else 0
    slack = fit.smallest / 2  # what rounds to the last level is not clipped
    beyond = np.count_nonzero(values < fit.low - slack) + np.count_nonzero(
        values > fit.high + slack
    )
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
        masks,
    )
