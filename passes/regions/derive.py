"""The formula of a wire, derived on demand from the ops above it.

A constant's formula is guessed from its contents. Any other wire's is its op's element, evaluated
on the formulas of the inputs. `Range` gives `i0`, and adding an axis before or after it gives `i1`
or `i0`. `LessOrEqual` of those two then gives the cases "1 where i1 <= i0" and "0 where i0 < i1".
An input of integers or booleans is its own element, `mask[i0, i1]`, whatever that may be.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise, product

import ml_dtypes
import numpy as np

from ...graph import Fact, FileOp, Graph, Node, Op, Wire
from ...graph.dtypes import BOOL, Array, DType, is_float, is_integer
from ...graph.element import (
    Apply,
    Choice,
    Element,
    Fold,
    Lookup,
    Number,
    Read,
    Regrouped,
    Scalar,
    coordinates,
    parts,
)
from ...graph.masks import fit_staircase, varying_axes, where_true
from ...graph.ops import Source
from ...graph.ops.scalars import CHOOSE
from ...graph.places import Places, regrouped
from ...graph.symbolic import (
    ALWAYS,
    NEVER,
    Dim,
    Expr,
    Predicate,
    Shape,
    Symbol,
    at_most,
    below,
    coordinate,
    equal,
)
from ...graph.symbolic.input_elements import (
    InputElement,
    element_symbol,
    input_element,
    symbols_through,
)
from ...graph.symbolic.projection import count_within
from ...graph.traits import Trait
from .arithmetic import evaluate, stored
from .flattened import unflattened
from .formula import SWAMPING, UNKNOWN, Case, Formula, Ratio, Vague, number
from .scattered import scatter_element

WIDEST = 128
"""A node with more inputs is not looked through, since each of them costs a look at all."""

_EITHER = Formula((Case(ALWAYS, 1), Case(ALWAYS, 0)))
_FEW = 8  # values of a constant that each get a case
_GLANCE = 61  # elements of a constant to look at first


def formula_of(graph: Graph, wire: Wire) -> Formula:
    known: dict[Wire, Formula] = graph.analysis(formula_of)
    stack = [] if wire in known else [wire]
    while stack:
        inputs = inputs_followed(top := stack[-1])
        if missing := next((each for each in inputs if each not in known), None):
            stack.append(missing)
        else:
            known[top] = _derive(top, [known[each] for each in inputs])
            stack.pop()
    return known[wire]


def _is_numeric(fact: Fact) -> bool:
    return fact.known and (fact.dtype == BOOL or is_float(fact.dtype) or is_integer(fact.dtype))


def inputs_followed(wire: Wire) -> Sequence[Wire]:
    """Those from whose formulas the wire's is derived."""
    return wire.node.inputs if _element_to_follow(wire) or _is_scattered(wire) else ()


def _is_scattered(wire: Wire) -> bool:
    node = wire.node
    facts = (wire.fact, *node.input_facts)
    if not isinstance(node.op, FileOp) or not all(map(_is_numeric, facts)):
        return False
    return Trait.SCATTERS_ROWS in node.traits and not node.op.unsettled(node.input_facts)


def _element_to_follow(wire: Wire) -> Element | None:
    node = wire.node
    if isinstance(node.op, FileOp) or len(node.inputs) > WIDEST:
        return None
    if not all(map(_is_numeric, (wire.fact, *node.input_facts))):
        return None
    element = node.element
    if wire.fact.contents is not None and not isinstance(element, Number):
        return None
    folds = (part for part in parts(element) if isinstance(part, Fold))
    return element if all(map(_is_plain_sum, folds)) else None


def _is_plain_sum(fold: Fold) -> bool:
    term = fold.term
    term = term.then if isinstance(term, Choice) and term.otherwise is None else term
    return fold.kind == "sum" and len(fold.over) == 1 and isinstance(term, Read)


def _derive(wire: Wire, inputs: Sequence[Formula]) -> Formula:
    fact = wire.fact
    if not _is_numeric(fact) or 0 in fact.shape:
        return UNKNOWN
    scattered = _is_scattered(wire)
    element = scatter_element(wire.node, inputs[1]) if scattered else _element_to_follow(wire)
    if element and (not inputs or any(each != UNKNOWN for each in inputs)):
        cases = _cases(element, wire.node, inputs)
    elif fact.value is not None:
        cases = _constant(fact.value)
    elif fact.symbolic is not None:
        cases = _sizes(fact.symbolic)
    elif isinstance(wire.node.op, Source) and not is_float(fact.dtype):
        cases = _input(wire)
    else:
        cases = list(UNKNOWN.cases)
    looks_up = isinstance(element, Read) and any(isinstance(x, Lookup) for x in element.at)
    return _checked(unflattened(tuple(cases), fact.shape, looks_up), fact.dtype, fact.shape)


@lru_cache(maxsize=4096)
def _checked(cases: tuple[Case, ...], dtype: DType, shape: Shape) -> Formula:
    if dtype != BOOL:
        kept = ((at & also, y) for at, x in cases for also, y in stored(x, dtype, shape))
        return Formula.of(kept, shape)
    told = ((at, bit) for at, x in cases for bit in (1, 0) if x == bit or not isinstance(x, int))
    found = Formula.of(told, shape)
    return _EITHER if found == UNKNOWN else found


def _input(wire: Wire) -> list[Case]:
    at, dtype = coordinates(wire.fact.rank), wire.fact.dtype
    if dtype == BOOL:
        bit = element_symbol(InputElement(wire.name, at, 0, 1))
        return [Case(equal(bit, value), value) for value in (1, 0)]
    limits = ml_dtypes.iinfo(dtype)
    element = InputElement(wire.name, at, int(limits.min), int(limits.max))
    return [Case(ALWAYS, element_symbol(element))]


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


def _cases(element: Element | None, node: Node[Op], inputs: Sequence[Formula]) -> list[Case]:
    """The element of the node, or a part of it, given the formulas of the node's inputs."""
    facts, output = node.input_facts, node.output.fact

    def formula(part: Element | None) -> Formula:
        return Formula(tuple(_cases(part, node, inputs)))

    match element:
        case Number(value):
            return [Case(ALWAYS, value)]
        case Read(slot, at):
            choices: list[tuple[Predicate, Places]] = [(ALWAYS, {})]
            for axis, (place, length) in enumerate(zip(at, facts[slot].shape, strict=True)):
                if not isinstance(place, Lookup):
                    rows = [(ALWAYS, place)]
                elif (rows := picked(formula(place.index), length)) is None:
                    return list(UNKNOWN.cases)
                choices = [
                    (only & where, places | {coordinate(axis): row})
                    for only, places in choices
                    for where, row in rows
                ]
            return [case for only, places in choices for case in inputs[slot].moved(places, only)]
        case Choice(limits, then, otherwise):
            inside = Predicate.of([limits])
            return formula(then).moved({}, inside) + formula(otherwise).moved({}, ~inside)
        case Apply(function, operands):
            dtypes = (
                facts[x.slot].dtype if isinstance(x, Read) else output.dtype for x in operands
            )
            return _applied(function, tuple(map(formula, operands)), tuple(dtypes), output.dtype)
        case Regrouped():
            reads = any(map(input_element, _symbols(inputs[0])))
            places = regrouped(facts[0].shape, output.shape, any_strides=reads)
            if all(x in places for x in _symbols(inputs[0]) & {*coordinates(facts[0].rank)}):
                return inputs[0].moved(places)
        case Fold(_, ((variable, length),), term):
            limits, term = (term.limits, term.then) if isinstance(term, Choice) else ((), term)
            count = count_within(limits, variable, length, output.shape)
            summand = formula(term)
            (_, value), *others = summand.cases or UNKNOWN.cases
            same = not others and variable not in _symbols(summand)
            if count is not None and same and isinstance(value, Expr | int):
                return [Case(ALWAYS, value * count)]
        case _:
            pass
    return list(UNKNOWN.cases)


def _symbols(formula: Formula) -> set[Symbol]:
    values = (value.top if isinstance(value, Ratio) else value for _, value in formula.cases)
    named = {*symbols_through(value for value in values if isinstance(value, Expr))}
    named.update(each for case in formula.cases for each in case.where.symbols)
    return named


def picked(indices: Formula, length: Dim) -> list[tuple[Predicate, Dim]] | None:
    """The row that is read of a table of this length, case by case."""
    picks: list[tuple[Predicate, Dim]] = []
    for where, index in indices.cases:
        if not isinstance(index, Expr | int):
            return None
        picks += [(where & at_most(0, index), index), (where & below(index, 0), index + length)]
    return [(where, row) for where, row in picks if where != NEVER]


@lru_cache(maxsize=4096)
def _applied(
    function: Scalar, operands: tuple[Formula, ...], dtypes: tuple[DType, ...], to: DType
) -> list[Case]:
    if function == CHOOSE:
        mask, then, otherwise = operands
        return then.moved({}, mask.unless(0)) + otherwise.moved({}, mask.unless(1))
    if to == BOOL and (wins := function.absorbing) is not None:
        a, b = operands
        return [
            Case(a.unless(1 - wins) | b.unless(1 - wins), wins),
            Case(a.unless(wins) & b.unless(wins), 1 - wins),
        ]
    cases: list[Case] = []
    for choice in product(*(formula.cases for formula in operands)):
        where = reduce(Predicate.__and__, (case.where for case in choice))
        results = evaluate(function, [case.value for case in choice], dtypes, to)
        cases += [Case(where & also, value) for also, value in results]
    return cases
