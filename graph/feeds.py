"""Matching a user's arrays to a model's inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .dtypes import Array, DType, is_float, is_integer, short_name
from .errors import InputError, unknown_name
from .facts import Fact
from .graph import Graph
from .node import Wire
from .symbolic import as_multiple


def bind_inputs(
    graph: Graph, arrays: Mapping[str, Any], *, partial: bool = False
) -> tuple[dict[Wire, Array], dict[str, int]]:
    """The value of each input, and the sizes that their shapes give to the symbols.

    Arrays named after outputs are ignored, since people save both in one bundle. With `partial`,
    inputs may be missing. A sequence is a list, and an empty optional is None.
    """
    names = {wire.name for wire in graph.inputs}
    for name in arrays:
        if name not in names and name not in graph.outputs:
            raise unknown_name("input", name, names)
    values: dict[Wire, Array] = {}
    sizes: dict[str, int] = {}
    for wire in graph.inputs:
        if wire.name in arrays:
            value = arrays[wire.name]
        elif partial:
            continue
        elif wire.default is not None:
            value = wire.default
        else:
            raise InputError(f"no value was given for the input {wire.name!r}")
        if wire.fact.known_dtype is not None:
            value = _converted(wire.name, value, wire.fact.dtype)
            _bind_shape(wire, value, sizes)
        values[wire] = value
    return values, sizes


def _converted(name: str, value: Any, dtype: DType) -> Array:
    """Floats may round to a narrower float. Any other change of a value is refused."""
    subject = f"the input {name!r} is {short_name(dtype)}"
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{subject}, but its rows differ in length") from None
    if array.dtype == dtype:
        return array
    if _family(array.dtype) != _family(dtype):
        raise InputError(f"{subject}, but the array is {short_name(array.dtype)}")
    if dtype.kind == "O":
        return (
            np.strings.decode(array, errors="replace").astype(object)
            if array.dtype.kind == "S"
            else array.astype(object)
        )
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if dtype.kind == "c" or (is_float(dtype) and is_float(array.dtype)):
            lost = np.isfinite(array) & ~np.isfinite(converted)
        else:
            lost = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if lost.any():
        raise InputError(f"{subject}, which cannot hold the array's {array[lost].flat[0]}")
    return converted


def _family(dtype: DType) -> str:
    if dtype.kind in "OUS":
        return "text"
    real = dtype.kind in "biu" or is_float(dtype) or is_integer(dtype)
    return "real" if real else dtype.kind


def _bind_shape(wire: Wire, value: Array, sizes: dict[str, int]) -> None:
    given = Fact(value.dtype, value.shape)
    if wire.fact.contradicts(given):
        raise InputError(f"the input {wire.name!r} is {wire.fact}, but the array is {given}")
    for dim, length in zip(wire.fact.known_shape or (), value.shape, strict=False):
        if (multiple := as_multiple(dim)) is None:
            continue
        symbol, factor, offset = multiple
        size = (length - offset) // factor
        if sizes.setdefault(symbol.name, size) != size:
            raise InputError(
                f"the input {wire.name!r} makes {symbol.name!r} {size}, "
                f"but another axis made it {sizes[symbol.name]}"
            )
