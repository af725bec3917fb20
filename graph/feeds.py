"""Matching a user's arrays to a model's inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .dtypes import Array
from .errors import InputError, unknown_name
from .facts import Fact
from .graph import Graph
from .node import Wire
from .ops import Source
from .symbolic import Symbol


def bind_inputs(
    graph: Graph, arrays: Mapping[str, Any], *, partial: bool = False
) -> tuple[dict[Wire, Array], dict[str, int]]:
    """The value of each input, and the sizes that their shapes give to the symbols."""
    names = {wire.name for wire in graph.inputs}
    for name in arrays:
        if name not in names and name not in graph.outputs:
            raise unknown_name("input", name, names)
    values: dict[Wire, Array] = {}
    sizes: dict[str, int] = {}
    for wire in graph.inputs:
        source = wire.node.op
        default = source.default if isinstance(source, Source) else None
        if wire.name not in arrays and partial:
            continue
        value = arrays.get(wire.name, default)
        if wire.name not in arrays and default is None:
            raise InputError(f"no value was given for the input {wire.name!r}")
        if wire.fact.known_dtype is not None:
            value = np.asarray(value).astype(wire.fact.dtype, copy=False)
            _bind_shape(wire, value, sizes)
        values[wire] = value
    return values, sizes


def _bind_shape(wire: Wire, value: Array, sizes: dict[str, int]) -> None:
    given = Fact(value.dtype, value.shape)
    if wire.fact.contradicts(given):
        raise InputError(f"the input {wire.name!r} is {wire.fact}, but the array is {given}")
    for dim, length in zip(wire.fact.known_shape or (), value.shape, strict=False):
        if isinstance(dim, Symbol) and sizes.setdefault(dim.name, length) != length:
            raise InputError(
                f"the input {wire.name!r} makes {dim.name} {length}, "
                f"but another axis made it {sizes[dim.name]}"
            )
