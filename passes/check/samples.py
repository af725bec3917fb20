"""Inputs to check with."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...graph import Wire
from ...graph.dtypes import BOOL, Array, DType, is_float, is_integer
from ...graph.errors import TooLarge
from ...graph.op import content_key
from ...graph.symbolic import Dim, value_of
from . import distributions
from .constants import GraphConstants
from .cost import length_of
from .distributions import Distribution, Integers, Rng
from .domain import Sizes, Usage

_FEW = 8
_AT_AN_END = 0.25
_MOST_ELEMENTS = 1 << 28
_WORDS = ("", "a", "A", "b", "the", "The cat", "1", "-2.5", "é")


Elements = Mapping[tuple[int, ...], float]


@dataclass(frozen=True)
class Recipe:
    """How to make one sample."""

    distribution: Distribution
    sizes: Sizes
    about: str = ""  # what is special about it, besides the distribution
    repeat: int = 0
    constants: GraphConstants | None = None  # instead of the whole graph's
    inputs: Mapping[str, Array] = field(default_factory=dict[str, Array])  # that are not made up
    elements: Mapping[Wire, Elements] = field(default_factory=dict[Wire, Elements])  # to set

    @property
    def key(self) -> Hashable:
        constants = self.constants if self.distribution.whole is Integers.CONSTANTS else None
        elements = tuple((wire, *chosen.items()) for wire, chosen in self.elements.items())
        given = content_key(dict(self.inputs)), elements
        return (
            self.distribution.description,
            tuple(self.sizes.values()),
            self.repeat,
            constants,
            given,
        )


def alternating(*groups: Iterable[Recipe]) -> Iterator[Recipe]:
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*groups)))


class Sampler:
    """Makes up values for some wires, valid for how they are used."""

    def __init__(
        self,
        usages: Mapping[Wire, Usage],
        constants: GraphConstants,
        seed: int,
        shorter: Mapping[int, int] | None = None,
    ) -> None:
        """`shorter` replaces the lengths of some axes."""
        self._usages, self.constants, self._shorter = usages, constants, shorter or {}
        self._seed = seed % 2**63

    def draw(self, recipe: Recipe, serial: int) -> dict[Wire, Array]:
        """Wires of unknown dtype are left out, and so are inputs that keep their defaults."""
        for wire in (wire for wire in self._usages if wire.name not in recipe.inputs):
            shape = self._shape(wire, recipe.sizes, serial)
            if wire.default is None and math.prod(filter(None, shape)) > _MOST_ELEMENTS:
                raise TooLarge(f"the input {wire.name!r} is too large to make up: {list(shape)}")
        rng = np.random.default_rng([self._seed, serial])
        values: dict[Wire, Array] = {}
        for wire, usage in self._usages.items():
            if wire.name in recipe.inputs:
                values[wire] = recipe.inputs[wire.name]
            elif (value := self._draw(wire, usage, recipe, rng, serial)) is not None:
                value = _with_elements(value, recipe.elements.get(wire, {}))
                values[wire] = _within(value, usage.range, rng) if usage.range else value
        return values

    def _draw(
        self, wire: Wire, usage: Usage, recipe: Recipe, rng: Rng, serial: int
    ) -> Array | None:
        own, dtype = recipe.distribution, wire.fact.known_dtype
        if own is distributions.ASSORTED:
            own = (distributions.ORDINARY, *distributions.ALL)[
                rng.integers(len(distributions.ALL) + 1)
            ]
        default = wire.default
        if default is not None and (not own.overrides or _keeps_default(default, usage)):
            return default if recipe.elements.get(wire) else None
        if default is not None and is_float(default.dtype):
            return _varied(rng, default)
        if dtype is None:
            return None
        shape = self._shape(wire, recipe.sizes, serial) if default is None else default.shape
        if usage.measured:
            return np.broadcast_to(np.zeros((), dtype), shape)
        return self._values(
            rng, own, shape, dtype, usage, recipe.sizes, recipe.constants or self.constants
        )

    def describe(self, distribution: Distribution) -> str:
        """A model with no float input gets no word about floats."""
        dtypes = (wire.fact.known_dtype for wire in self._usages)
        floats = any(dtype is not None and is_float(dtype) for dtype in dtypes)
        return distribution.description if floats or not self._usages else distribution.whole.value

    def seconds(self, sizes: Mapping[str, int]) -> float:
        """About what a draw costs."""
        read = (wire for wire, usage in self._usages.items() if not usage.measured)
        return 1e-8 * sum(math.prod(self._shape(wire, sizes, 0)) for wire in read)

    def _shape(self, wire: Wire, sizes: Mapping[str, int], serial: int) -> tuple[int, ...]:
        dims = wire.fact.known_shape
        if dims is None:
            return (3, 4, 2, 5)[: 2 + serial % 3]
        return tuple(
            self._shorter.get(dim, dim) if isinstance(dim, int) else max(0, length_of(dim, sizes))
            for dim in dims
        )

    def seed(self, serial: int) -> int:
        return (self._seed * 1009 + serial) % 2**31

    def _values(
        self,
        rng: Rng,
        distribution: Distribution,
        shape: tuple[int, ...],
        dtype: DType,
        usage: Usage,
        sizes: Mapping[str, int],
        constants: GraphConstants,
    ) -> Array:
        whole = distribution.whole
        plain = (is_float(dtype) or is_integer(dtype)) and not (usage.tables or usage.mask)
        if distribution.constant is not None and plain and math.prod(shape) <= _FEW:
            values = np.full(shape, distribution.constant)
            return (
                distributions.as_floats(values, dtype) if is_float(dtype) else values.astype(dtype)
            )
        binary = usage.mask and not usage.tables and not usage.spans
        if dtype == BOOL or (binary and (is_integer(dtype) or whole is Integers.ORDINARY)):
            return distributions.mask(rng, shape, whole).astype(dtype)
        if is_float(dtype):
            values = np.asarray(distribution.floats(rng, shape, constants.values))
            if distribution is distributions.ORDINARY and values.size <= 4 and self._has_knobs:
                values = rng.uniform(0.5, 1.25, shape)
            if distribution is distributions.NOT_FINITE:
                return values.astype(dtype)
            return distributions.as_floats(values, dtype)
        if dtype.kind == "c":
            return np.asarray(
                distributions.normal(rng, shape) + 1j * distributions.normal(rng, shape), dtype
            )
        if not is_integer(dtype):
            return np.array(rng.choice(_WORDS, shape), object)
        if tables := _known(usage.tables, sizes):
            backward = whole is not Integers.ORDINARY and dtype.kind == "i"
            values = distributions.bounded(
                rng, shape, -min(tables) * backward, min(tables) - 1, whole
            )
        elif spans := _known(usage.spans, sizes):
            least = (min(spans) + 1) // 2 if whole is Integers.ORDINARY else 1
            values = distributions.bounded(rng, shape, least, min(spans), whole)
        elif usage.count:
            reach = {Integers.ORDINARY: (2, 4), Integers.LARGE: (5, 40)}.get(whole, (0, 5))
            values = rng.integers(*reach, shape) if whole is not Integers.LEAST else np.zeros(shape)
            values = np.ones(shape) if whole is Integers.GREATEST else values
        else:
            values = distributions.integers(rng, shape, dtype, whole, constants.values)
        return np.asarray(np.where(values == 0, 1, values) if usage.divisor else values, dtype)

    @property
    def has_scalars(self) -> bool:
        """Whether some wire has too few elements to hold a variety of values."""
        sizes = (wire.fact.size for wire in self._usages if wire.fact.known)
        return any(isinstance(size, int) and size <= _FEW for size in sizes)

    @property
    def _has_knobs(self) -> bool:
        """A few floats beside other inputs are scales or temperatures, which are near 1."""
        return len(self._usages) > 1


def _known(dims: Iterable[Dim], sizes: Mapping[str, int]) -> list[int]:
    return [
        value_of(dim, sizes)
        for dim in dims
        if isinstance(dim, int) or all(each.name in sizes for each in dim.symbols)
    ]


def _keeps_default(default: Array, usage: Usage) -> bool:
    return usage.count and default.size > 1  # hardly any other shape would be accepted


def _varied(rng: Rng, default: Array) -> Array:
    """Other weights of the same signs, since a variance or a scale must stay positive."""
    noise = np.abs(distributions.normal(rng, default.shape)) / 4 + 1 / 16
    return np.asarray(np.where(default == 0, noise, default * (1 - noise / 2)), default.dtype)


def _with_elements(value: Array, elements: Elements) -> Array:
    inside = [
        at
        for at in elements
        if len(at) == value.ndim and all(0 <= i < n for i, n in zip(at, value.shape, strict=True))
    ]
    value = value.copy() if inside else value
    for at in inside:
        value[at] = np.array(elements[at]).astype(value.dtype)
    return value


def _within(value: Array, span: tuple[float, float], rng: Rng) -> Array:
    """What lies outside the range goes to one of its ends, or to anywhere in it."""
    low, high = span if is_float(value.dtype) else (math.ceil(span[0]), math.floor(span[1]))
    inside = (low <= value) & (value <= high)
    anywhere = rng.uniform(low, high + (not is_float(value.dtype)), value.shape)
    anywhere = anywhere if is_float(value.dtype) else np.floor(anywhere)
    others = np.where(
        rng.random(value.shape) < _AT_AN_END, np.where(value < low, low, high), anywhere
    )
    return np.where(inside, value, others.astype(value.dtype))
