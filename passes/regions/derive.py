"""The formula of a wire, derived on demand from the ops above it."""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import lru_cache, reduce
from itertools import pairwise, product

import numpy as np

from ...graph import Fact, Graph, Node, Op, Wire
from ...graph.dtypes import BOOL, Array, DType, is_float, is_integer
from ...graph.ops import (
    AddAxes,
    Binary,
    Broadcast,
    Cast,
    Concat,
    Gather,
    Identity,
    Iff,
    Pad,
    Range,
    RemoveAxes,
    Reshape,
    Slice,
    Stride,
    Transpose,
    Unary,
)
from ...graph.places import Places, regrouped, stretched
from ...graph.symbolic import (
    ALWAYS,
    Dim,
    Expr,
    Predicate,
    Shape,
    at_most,
    below,
    between,
    coordinate,
    equal,
    substitute,
    symbols_of,
)
from .arithmetic import evaluate, representable
from .formula import SWAMPING, UNKNOWN, Case, Formula, Ratio, Vague, number
from .patterns import fit_staircase, varying_axes, where_true

WIDEST = 128
"""A node with more inputs is not looked through, since each of them costs a look at all."""

_REARRANGING = (AddAxes, Broadcast, Identity, RemoveAxes, Reshape, Slice, Stride, Transpose)
_FOLLOWED = (*_REARRANGING, Binary, Cast, Concat, Gather, Iff, Pad, Unary)
_EITHER = Formula((Case(ALWAYS, 1), Case(ALWAYS, 0)))
_FEW = 8  # values of a constant that each get a case
_GLANCE = 61  # elements of a constant to look at first

_remembered: dict[Graph, dict[Wire, Formula]] = {}


@contextmanager
def remembering(graph: Graph) -> Generator[None]:
    """Derive each formula once. They stay true for as long as patches keep every wire's value."""
    if graph in _remembered:
        yield
        return
    _remembered[graph] = {}
    try:
        yield
    finally:
        del _remembered[graph]


def forget(graph: Graph) -> None:
    _remembered.get(graph, {}).clear()


def formula_of(graph: Graph, wire: Wire) -> Formula:
    known = _remembered.get(graph, {})
    stack = [wire]
    while stack:
        if (top := stack.pop()) in known:
            continue
        inputs = top.node.inputs if _is_followed(top) else ()
        if missing := [each for each in inputs if each not in known]:
            stack += [top, *missing]
        else:
            known[top] = _derive(top, [known[each] for each in inputs])
    return known[wire]


def _is_numeric(fact: Fact) -> bool:
    return fact.known and (fact.dtype == BOOL or is_float(fact.dtype) or is_integer(fact.dtype))


def _is_followed(wire: Wire) -> bool:
    if wire.fact.contents is not None or not isinstance(wire.node.op, _FOLLOWED):
        return False
    return len(wire.node.inputs) <= WIDEST and all(
        map(_is_numeric, (wire.fact, *wire.node.input_facts))
    )


def _derive(wire: Wire, inputs: Sequence[Formula]) -> Formula:
    fact, op = wire.fact, wire.node.op
    if not _is_numeric(fact) or 0 in fact.shape:
        return UNKNOWN
    if isinstance(op, Range):
        cases = [Case(ALWAYS, op.start + op.step * coordinate(0))]
    elif fact.value is not None:
        cases = _constant(fact.value)
    elif fact.symbolic is not None:
        cases = _sizes(fact.symbolic)
    elif any(each != UNKNOWN for each in inputs):
        cases = _through(wire.node, inputs)
    else:
        cases = list(UNKNOWN.cases)
    return _checked(tuple(cases), fact.dtype, fact.shape)


@lru_cache(maxsize=4096)
def _checked(cases: tuple[Case, ...], dtype: DType, shape: Shape) -> Formula:
    if dtype != BOOL:
        kept = ((at, x if representable(x, dtype, shape) else Vague.UNKNOWN) for at, x in cases)
        return Formula.of(kept, shape)
    told = ((at, bit) for at, x in cases for bit in (1, 0) if x == bit or not isinstance(x, int))
    found = Formula.of(told, shape)
    return _EITHER if found == UNKNOWN else found


def _constant(array: Array) -> list[Case]:
    if array.size == 1:
        return [Case(ALWAYS, number(array.item()))]
    glance = array.flat[np.linspace(0, array.size - 1, min(array.size, _GLANCE), dtype=int)]
    values = np.unique(glance.astype(np.float64) if is_float(array.dtype) else glance)
    huge = values[abs(values) >= SWAMPING] if is_float(array.dtype) else values[:0]
    if len(values) > 0.9 * _GLANCE and not len(huge) and (values != np.floor(values)).any():
        return list(UNKNOWN.cases)  # weights, which are not worth reading
    core, axes = varying_axes(array)
    if core.ndim == 1 and array.dtype != BOOL and (line := _line(core, axes[0])) is not None:
        return [Case(ALWAYS, line)]
    if is_float(array.dtype) or len(values) > _FEW:  # only what can hide another operand
        values = huge[:_FEW] if len(huge) else values[values == 0]
    cases: list[Case] = []
    rest = np.ones(array.shape, bool)
    for value in values:
        cases.append(Case(where_true(found := array == value), number(value.item())))
        rest &= ~found
    if rest.any() and ((others := array[rest]) == others[0]).all():
        return [*cases, Case(where_true(rest), number(others[0].item()))]
    return [*cases, Case(where_true(rest), Vague.UNKNOWN)]


def _line(row: Array, axis: int) -> Dim | None:
    """A folded Range, or its chunk numbers. Two values are better told as two cases."""
    wide = row.astype(np.float64)
    if not (abs(wide) < 2**31).all() or (wide % 1).any() or len(np.unique(wide)) < min(3, len(row)):
        return None
    if len(row) == 2 and 0 in wide:
        return None
    stairs = fit_staircase(np.arange(len(row)), wide.astype(np.int64))
    return None if stairs is None else stairs.at(coordinate(axis))


def _sizes(dims: Array) -> list[Case]:
    """A progression such as `past, past + 1, …`, or else a few dims one by one."""
    flat: list[Dim] = list(dims.flat)
    position = sum(coordinate(k) * math.prod(dims.shape[k + 1 :]) for k in range(dims.ndim))
    if len(steps := {b - a for a, b in pairwise(flat)}) <= 1:
        return [Case(ALWAYS, flat[0] + sum(steps) * position)]
    if len(flat) > _FEW:
        return list(UNKNOWN.cases)
    return [Case(equal(position, place), dim) for place, dim in enumerate(flat)]


def _through(node: Node[Op], inputs: Sequence[Formula]) -> list[Case]:
    op, facts, shape = node.op, node.input_facts, node.output.fact.shape
    if isinstance(op, _REARRANGING):
        places = _read_at(node)
        if any(coordinate(axis) not in places for axis in _named_axes(inputs[0], facts[0].rank)):
            return list(UNKNOWN.cases)
        return inputs[0].moved(places)
    if isinstance(op, Concat):
        return _concat(op, inputs, facts)
    if isinstance(op, Pad):
        return _pad(op, inputs, facts[0].shape)
    if isinstance(op, Gather):
        return _gather(op, inputs, facts)
    operands = tuple(
        Formula(tuple(formula.moved(stretched(fact.shape, shape))))
        for formula, fact in zip(inputs, facts, strict=True)
    )
    dtypes = tuple(fact.dtype for fact in facts)
    return _elementwise(op, operands, dtypes, node.output.fact.dtype)


def _named_axes(formula: Formula, rank: int) -> list[int]:
    values = (value.top if isinstance(value, Ratio) else value for _, value in formula.cases)
    named = {*symbols_of(value for value in values if isinstance(value, Expr))}
    named.update(each for case in formula.cases for each in case.where.symbols)
    return [axis for axis in range(rank) if coordinate(axis) in named]


def _read_at(node: Node[Op]) -> Places:
    """The input's coordinates in terms of the output's."""
    before, after = node.inputs[0].fact.shape, node.output.fact.shape
    same: Places = {coordinate(axis): coordinate(axis) for axis in range(len(before))}
    match node.op:
        case Slice(axis, start):
            return same | {coordinate(axis): coordinate(axis) + start}
        case Stride(axis, step):
            first = 0 if step > 0 else before[axis] - 1
            return same | {coordinate(axis): first + step * coordinate(axis)}
        case Transpose(perm):
            return {coordinate(old): coordinate(new) for new, old in enumerate(perm)}
        case Broadcast():
            return stretched(before, after)
        case _:
            return regrouped(before, after)


def _concat(op: Concat, inputs: Sequence[Formula], facts: Sequence[Fact]) -> list[Case]:
    position, cases = coordinate(op.axis), list[Case]()
    start: Dim = 0
    for formula, fact in zip(inputs, facts, strict=True):
        end = start + fact.shape[op.axis]
        cases += formula.moved({position: position - start}, between(start, position, end))
        start = end
    return cases


def _pad(op: Pad, inputs: Sequence[Formula], shape: Shape) -> list[Case]:
    inside, places = ALWAYS, Places()
    for axis, (before, after) in enumerate(op.widths):
        if (before, after) != (0, 0):
            inside &= between(before, coordinate(axis), before + shape[axis])
            places[coordinate(axis)] = coordinate(axis) - before
    fill = inputs[1] if op.mode == "constant" else UNKNOWN
    return inputs[0].moved(places, inside) + fill.moved({}, ~inside)


def _gather(op: Gather, inputs: Sequence[Formula], facts: Sequence[Fact]) -> list[Case]:
    (table, indices), extra = inputs, facts[1].rank - 1
    later: Places = {
        coordinate(k): coordinate(k + extra) for k in range(op.axis + 1, facts[0].rank)
    }
    picks = picked(indices, facts[1].rank, op.axis, facts[0].shape[op.axis])
    if picks is None:
        return list(UNKNOWN.cases)
    return [c for at, row in picks for c in table.moved(later | {coordinate(op.axis): row}, at)]


def picked(
    indices: Formula, rank: int, first_axis: int, length: Dim
) -> list[tuple[Predicate, Dim]] | None:
    """The row of a table that is read, case by case, with the indices' axes from `first_axis`."""
    shifted: Places = {coordinate(axis): coordinate(first_axis + axis) for axis in range(rank)}
    picks: list[tuple[Predicate, Dim]] = []
    for where, index in indices.cases:
        if not isinstance(index, Expr | int):
            return None
        where, index = where.substituted(shifted), substitute(index, shifted)
        picks += [(where & at_most(0, index), index), (where & below(index, 0), index + length)]
    return picks


@lru_cache(maxsize=4096)
def _elementwise(
    op: Op, operands: tuple[Formula, ...], dtypes: tuple[DType, ...], to: DType
) -> list[Case]:
    match op, operands:
        case Iff(), [mask, then, otherwise]:
            return then.moved({}, mask.unless(0)) + otherwise.moved({}, mask.unless(1))
        case Binary("and" | "or" as kind), [a, b]:
            wins = int(kind == "or")
            return [
                Case(a.unless(1 - wins) | b.unless(1 - wins), wins),
                Case(a.unless(wins) & b.unless(wins), 1 - wins),
            ]
        case _:
            pass
    cases: list[Case] = []
    for choice in product(*(formula.cases for formula in operands)):
        where = reduce(Predicate.__and__, (case.where for case in choice))
        results = evaluate(op, [case.value for case in choice], dtypes, to)
        cases += [Case(where & also, value) for also, value in results]
    return cases
