"""What the user asks of the samples, and a sample itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, cast

from ...graph import InputError
from ...graph.dtypes import Array

StatedSize = int | tuple[int, int] | str
"""A length, the least and the greatest length, or a formula such as `past + seq`."""


@dataclass(frozen=True)
class Sampling:
    """`dims` and `ranges` state the model's domain: nothing outside it counts as a fault."""

    dims: Mapping[str, StatedSize] = field(default_factory=dict[str, StatedSize])
    inputs: tuple[Mapping[str, Array], ...] = ()
    seed: int = 0
    ranges: Mapping[str, tuple[float, float]] = field(
        default_factory=dict[str, tuple[float, float]]
    )
    only_inputs: bool = False  # make up no sample

    def __post_init__(self) -> None:
        for name, size in self.dims.items():
            if not (isinstance(cast("object", size), Integral | str) or _is_pair(size, Integral)):
                raise InputError(f"the size {name!r} needs a length, (low, high) or a formula")
        for name, span in self.ranges.items():
            if not _is_pair(span, Real):
                raise InputError(f"the range of {name!r} must be (low, high)")
        if not all(isinstance(cast("object", each), Mapping) for each in self.inputs):
            raise InputError("inputs must be a tuple of dicts, each with arrays by name")


def _is_pair(value: Any, kind: type) -> bool:
    return type(value) is tuple and [isinstance(x, kind) for x in cast("Any", value)] == [True] * 2


@dataclass(frozen=True, eq=False)
class Sample:
    """An input that has a default may be missing from `inputs`."""

    inputs: dict[str, Array]
    sizes: dict[str, int]
    seed: int  # of the random ops
    description: str
    given: bool = False  # by the user
    ordinary: bool = False  # nothing is special about its sizes or its values
    chosen: tuple[tuple[str, tuple[int, ...]], ...] = ()  # elements that the solver picked
