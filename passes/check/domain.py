"""The inputs that count: those that the original model accepts, and that the user allows.

Its nodes require things of the sizes. Scores of `[seq, past + seq]` plus a mask of `[total]`
require that `total` is `past + seq`, or that one of the two is 1. Samples take the first
reading wherever they can, since at the others much of the model does nothing.
"""

from __future__ import annotations

import ast
import copy
import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import ml_dtypes

from ...graph import Graph, InputError, Node, Op, Wire
from ...graph.dtypes import BOOL, DType, is_float, is_integer
from ...graph.errors import unknown_name
from ...graph.expansion import requirements_of
from ...graph.feeds import bind_inputs
from ...graph.requirements import Relation, Requirement, ascending, equal_dims
from ...graph.symbolic import Dim, Symbol
from ...graph.traits import Purpose
from ...graph.uses import Readers, readers_among, uses_below
from ..prove import may_hold, nearest_sizes
from .sampling import Sampling, StatedSize

Sizes = dict[str, int]

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


@dataclass
class Usage:
    """How some nodes use the values of one wire, and so which values are valid there."""

    tables: list[Dim] = field(default_factory=list[Dim])  # lengths of the axes that it indexes
    spans: list[Dim] = field(default_factory=list[Dim])  # it is a length within these
    mask: bool = False
    count: bool = False
    divisor: bool = False
    measured: bool = False  # only its shape or dtype is read
    range: tuple[float, float] | None = None  # that the user stated

    @staticmethod
    def of(wire: Wire, readers: Readers) -> Usage:
        def only_measures(node: Node[Op]) -> bool:
            slots = (slot for slot, each in enumerate(node.inputs) if each is wire)
            return all(node.traits.uses_as(slot, Purpose.MEASURED) for slot in slots)

        dtype = wire.fact.known_dtype
        uses = uses_below(wire, readers)[1] if dtype is not None and is_integer(dtype) else []
        purposes = {use.purpose for use in uses}
        return Usage(
            [use.limit for use in uses if use.purpose is Purpose.INDEX],
            [use.limit for use in uses if use.purpose is Purpose.LENGTH],
            Purpose.MASK in purposes or "mask" in wire.name.lower(),
            Purpose.COUNT in purposes,
            Purpose.DIVISOR in purposes,
            wire in readers and all(map(only_measures, readers[wire])),
        )


class Domain:
    """Raises InputError if what the user stated does not fit the model."""

    def __init__(self, graph: Graph, sampling: Sampling) -> None:
        self.sampling = sampling
        self.symbols = {each.name: each for each in graph.symbols}
        self.stated = [each for entry in sampling.dims.items() for each in self._stated(*entry)]
        nodes = graph.nodes
        self.requirements = tuple(dict.fromkeys([*self.stated, *self._required_by(nodes)]))
        self.sums: dict[str, Requirement] = {}  # that no op tells of, but that runs have shown
        readers = readers_among(nodes)
        self._usages = {wire.name: Usage.of(wire, readers) for wire in graph.inputs}
        self._check_ranges(graph)
        for arrays in sampling.inputs:
            bind_inputs(graph, arrays, partial=True)
        if sampling.only_inputs and not sampling.inputs:
            raise InputError("--only-inputs needs --inputs")
        related = any(not isinstance(size, int) for size in sampling.dims.values())
        if related and not may_hold(self.stated):
            raise InputError("no sizes meet all that --dim states")

    def _required_by(self, nodes: Iterable[Node[Op]]) -> list[Requirement]:
        own = (each for node in nodes if self.symbols for each in requirements_of(node))
        return [each for each in own if each.symbols and not any(x.runtime for x in each.symbols)]

    def inside(self, nodes: Iterable[Node[Op]], usages: Mapping[Wire, Usage]) -> Domain:
        """The part of it in which a body with these nodes runs. `usages` are of its inputs."""
        part = copy.copy(self)
        part.sums, part._usages = dict(self.sums), {w.name: usage for w, usage in usages.items()}
        wanted = tuple(dict.fromkeys([*self.requirements, *self._required_by(nodes)]))
        if wanted != self.requirements and may_hold(wanted):
            part.requirements, part.sums = wanted, {}
        return part

    @property
    def pinned(self) -> Sizes:
        dims = self.sampling.dims.items()
        return {name: int(size) for name, size in dims if not isinstance(size, str | tuple)}

    def usage(self, wire: Wire) -> Usage | None:
        """That of a model's input in the original."""
        return None if wire.node.is_operation else self._usages.get(wire.name)

    def valid_ranges(self, wires: Iterable[Wire]) -> dict[Wire, tuple[Dim | float, Dim | float]]:
        """Where the values of inputs usually lie. A proof may assume only what the user stated."""
        found: dict[Wire, tuple[Dim | float, Dim | float]] = {}
        for wire in wires:
            if usage := self.usage(wire):
                limits = [*(length - 1 for length in usage.tables), *usage.spans, *[1] * usage.mask]
                if usage.range or (limits and is_integer(wire.fact.dtype)):
                    found[wire] = usage.range or (0, limits[0])
        return found

    def stated_ranges(self, wires: Iterable[Wire]) -> dict[Wire, tuple[Dim | float, Dim | float]]:
        return {w: usage.range for w in wires if (usage := self.usage(w)) and usage.range}

    def follow(self, before: Sequence[Wire], after: Sequence[Wire]) -> None:
        """New inputs are fed only what the old ones took, even if they would take more."""
        renamed = zip(before, after, strict=False) if len(before) == len(after) else ()
        former = {wire.name: wire for wire in before}
        pairs = [(former[w.name], w) for w in after if w.name in former]
        pairs += ((old, new) for old, new in renamed if new.name not in former)
        ties: list[Requirement] = []
        for old, new in pairs:
            if old.name in self._usages:
                self._usages[new.name] = self._usages[old.name]
            if old.fact.known and new.fact.known and not old.fact.contradicts(new.fact):
                ties += equal_dims(new.fact.shape, old.fact.shape)
        self.symbols |= {x.name: x for each in ties for x in each.symbols if not x.runtime}
        tied = (*self.requirements, *ties)
        if ties:
            self.requirements = tied if may_hold(tied) else ()

    def implies_equal(self, left: Dim, right: Dim) -> bool:
        """Whether what the user stated leaves the two no way to differ."""
        if left == right or not self.stated:
            return left == right
        gaps = (Requirement(a + 1, Relation.AT_MOST, b) for a, b in ((left, right), (right, left)))
        return not any(may_hold((*self.stated, gap)) for gap in gaps)

    def allows(self, sizes: Mapping[str, int], *, usual: bool = False) -> bool:
        """With `usual`, axes that broadcast must be equal."""
        requirements = map(Requirement.as_usual, self.requirements) if usual else self.requirements
        try:
            return all(each.holds(sizes) for each in (*requirements, *self.sums.values()))
        except (KeyError, ZeroDivisionError):
            return False

    def fit(self, sizes: Sizes, keep: Iterable[str] = ()) -> Sizes:
        """The nearest sizes within the domain. The largest in `keep` is the last to give way."""
        if self.allows(sizes, usual=True):
            return sizes
        wishes = tuple(
            each
            for each in map(Requirement.as_usual, self.requirements)
            if each not in self.requirements
        )
        wishes += tuple(self.sums.values())
        keep = sorted(keep, key=lambda name: -sizes.get(name, 0))
        order = (name for name in dict.fromkeys([*keep, *sizes]) if name in self.symbols)
        wanted = tuple((self.symbols[name], sizes[name]) for name in order if name in sizes)
        return sizes | (nearest_sizes(self.requirements, wishes, wanted) or {})

    def _stated(self, name: str, size: StatedSize) -> list[Requirement]:
        symbol = self._symbol(name)
        if isinstance(size, str):
            return equal_dims([symbol], [self._formula(size)])
        low, high = map(int, size if isinstance(size, tuple) else (size, size))
        if low > high:
            raise InputError(f"the range {low}:{high} of {name} is empty")
        if high < symbol.low or low > symbol.high:
            shown = low if low == high else f"{low}:{high}"
            raise InputError(f"{name} must be from {symbol.low} to {symbol.high}, not {shown}")
        return ascending(low, symbol, high)

    def _symbol(self, name: str) -> Symbol:
        if name not in self.symbols:
            raise unknown_name("size", name, self.symbols)
        return self.symbols[name]

    def _formula(self, text: str) -> Dim:
        """Only parsed, never run. A name that is no identifier goes in quotes."""

        def value(node: ast.expr) -> Dim:
            match node:
                case ast.Name(name) | ast.Constant(str(name)):
                    return self._symbol(name)
                case ast.Constant(int(number)):
                    return number
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](value(left), value(right))
                case _:
                    raise SyntaxError

        try:
            return self.symbols.get(text) or value(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
            raise InputError(
                f"{text!r} is no formula of sizes and whole numbers with + - * //"
            ) from None

    def _check_ranges(self, graph: Graph) -> None:
        dtypes = {wire.name: wire.fact.known_dtype for wire in graph.inputs}
        for name, (low, high) in self.sampling.ranges.items():
            if name not in dtypes:
                raise unknown_name("input", name, dtypes)
            dtype = dtypes[name]
            if dtype is None or not (dtype == BOOL or is_float(dtype) or is_integer(dtype)):
                raise InputError(f"the input {name!r} holds no numbers, so it has no range")
            least, greatest = _limits(dtype)
            start, end = max(low, least), min(high, greatest)
            if not (start <= end if is_float(dtype) else -(-start // 1) <= end):
                raise InputError(f"{low:g}:{high:g} is no range for the {dtype} input {name!r}")
            self._usages[name].range = start, end


def _limits(dtype: DType) -> tuple[float, float]:
    """Halved for float64, so that the width of a range is finite."""
    if is_float(dtype):
        greatest = min(float(cast("Any", ml_dtypes.finfo(dtype)).max), sys.float_info.max / 2)
        return -greatest, greatest
    return (0, 1) if dtype == BOOL else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
