"""Inputs to check with."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...graph import Node, Op, Wire
from ...graph.dtypes import BOOL, Array, DType, is_float, is_integer
from ...graph.errors import TooLarge
from ...graph.ops import Source
from ...graph.symbolic import Dim, value_of
from . import styles
from .domains import Domain, Landmarks, domain_of, readers_in
from .sizes import length_of
from .styles import Rng, Style, Whole

_FEW = 8
_MOST_ELEMENTS = 1 << 28
_WORDS = ("", "a", "A", "b", "the", "The cat", "1", "-2.5", "é")


@dataclass(frozen=True)
class Sampling:
    """What the user asks of the samples."""

    dims: Mapping[str, int] = field(default_factory=dict[str, int])
    inputs: tuple[Mapping[str, Array], ...] = ()
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Sample:
    """An input that has a default may be missing from `inputs`."""

    inputs: dict[str, Array]
    sizes: dict[str, int]
    seed: int  # of the random ops
    description: str
    given: bool = False  # by the user


class Sampler:
    """Makes up values for the wires that some nodes read, valid for how they are used."""

    def __init__(
        self,
        nodes: Sequence[Node[Op]],
        wires: Iterable[Wire],
        seed: int,
        shorter: Mapping[int, int] | None = None,
    ) -> None:
        """`shorter` replaces the lengths of some axes."""
        readers = readers_in(nodes)
        self._shorter = shorter or {}
        self._domains = {wire: domain_of(wire, readers) for wire in wires}
        self._seed = seed % 2**63

    def draw(
        self,
        style: Style,
        sizes: Mapping[str, int],
        marks: Landmarks,
        serial: int,
        but: Container[str] = (),
    ) -> dict[Wire, Array]:
        """Wires named in `but` are left out, as are those of unknown dtype and kept defaults."""
        rng = np.random.default_rng([self._seed, serial])
        values: dict[Wire, Array] = {}
        for wire, domain in self._domains.items():
            if wire.name in but:
                continue
            own = style
            if style is styles.ASSORTED:
                own = (styles.ORDINARY, *styles.STYLES)[rng.integers(len(styles.STYLES) + 1)]
            default = wire.node.op.default if isinstance(wire.node.op, Source) else None
            dtype = wire.fact.known_dtype
            if default is not None and (not own.overrides or _keeps_default(default, domain)):
                continue
            if default is not None and is_float(default.dtype):
                values[wire] = _varied(rng, default)
            elif dtype is not None:
                shape = self._shape(wire, sizes, serial) if default is None else default.shape
                if math.prod(filter(None, shape)) > _MOST_ELEMENTS:
                    raise TooLarge(f"the input {wire.name!r} would have the shape {list(shape)}")
                if domain.measured:
                    values[wire] = np.broadcast_to(np.zeros((), dtype), shape)
                else:
                    values[wire] = self._values(rng, own, shape, dtype, domain, sizes, marks)
        return values

    def seconds(self, sizes: Mapping[str, int]) -> float:
        """About what a draw costs."""
        read = (wire for wire, domain in self._domains.items() if not domain.measured)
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
        style: Style,
        shape: tuple[int, ...],
        dtype: DType,
        domain: Domain,
        sizes: Mapping[str, int],
        marks: Landmarks,
    ) -> Array:
        whole = style.whole
        plain = (is_float(dtype) or is_integer(dtype)) and not (domain.tables or domain.mask)
        if style.constant is not None and plain and math.prod(shape) <= _FEW:
            values = np.full(shape, style.constant)
            return styles.as_floats(values, dtype) if is_float(dtype) else values.astype(dtype)
        binary = domain.mask and not domain.tables and not domain.spans
        if dtype == BOOL or (binary and (is_integer(dtype) or whole is Whole.ORDINARY)):
            return styles.mask(rng, shape, whole).astype(dtype)
        if is_float(dtype):
            values = np.asarray(style.floats(rng, shape, marks.values))
            if style is styles.ORDINARY and values.size <= 4 and self._has_knobs:
                values = rng.uniform(0.5, 1.25, shape)
            if style is styles.NOT_FINITE:
                return values.astype(dtype)
            return styles.as_floats(values, dtype)
        if dtype.kind == "c":
            return np.asarray(styles.normal(rng, shape) + 1j * styles.normal(rng, shape), dtype)
        if not is_integer(dtype):
            return np.array(rng.choice(_WORDS, shape), object)
        if tables := _known(domain.tables, sizes):
            backward = whole is not Whole.ORDINARY and dtype.kind == "i"
            values = styles.bounded(rng, shape, -min(tables) * backward, min(tables) - 1, whole)
            if style is styles.CHANGED_ROWS:
                values = np.resize(marks.values, shape) % max(1, min(tables))
        elif spans := _known(domain.spans, sizes):
            least = (min(spans) + 1) // 2 if whole is Whole.ORDINARY else 1
            values = styles.bounded(rng, shape, least, min(spans), whole)
        elif domain.count:
            reach = {Whole.ORDINARY: (2, 4), Whole.LARGE: (5, 40)}.get(whole, (0, 5))
            values = rng.integers(*reach, shape) if whole is not Whole.LEAST else np.zeros(shape)
            values = np.ones(shape) if whole is Whole.GREATEST else values
        else:
            values = styles.integers(rng, shape, dtype, whole, marks.values)
        return np.asarray(np.where(values == 0, 1, values) if domain.divisor else values, dtype)

    @property
    def has_scalars(self) -> bool:
        """Whether some wire has too few elements to hold a variety of values."""
        sizes = (wire.fact.size for wire in self._domains if wire.fact.known)
        return any(isinstance(size, int) and size <= _FEW for size in sizes)

    @property
    def _has_knobs(self) -> bool:
        """A few floats beside other inputs are scales or temperatures, which are near 1."""
        return len(self._domains) > 1


def _known(dims: Iterable[Dim], sizes: Mapping[str, int]) -> list[int]:
    return [
        value_of(dim, sizes)
        for dim in dims
        if isinstance(dim, int) or all(each.name in sizes for each in dim.symbols)
    ]


def _keeps_default(default: Array, domain: Domain) -> bool:
    return domain.count and default.size > 1  # hardly any other shape would be accepted


def _varied(rng: Rng, default: Array) -> Array:
    """Other weights of the same signs, since a variance or a scale must stay positive."""
    noise = np.abs(styles.normal(rng, default.shape)) / 4 + 1 / 16
    return np.asarray(np.where(default == 0, noise, default * (1 - noise / 2)), default.dtype)
