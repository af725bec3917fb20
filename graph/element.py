"""What one element of an op's output is, in terms of the elements of its inputs.

An op says this once, and its axes mapping, its traits, the way that regions and masks pass through
it, and the proofs about it all follow. Positions are dims in the output's coordinates `i0, i1, …`.
For example, a matrix product `[M, K] × [K, N]` is

    Fold("sum", {k: K}, Apply(mul, Read(0, (i0, k)), Read(1, (k, i1))))

and two rows of padding before a vector of length N, with the fill as input 1, are

    Choice((i0 - 2,), Read(0, (i0 - 2,)), Read(1, ()))
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from .axes import AxesMapping
from .facts import Fact
from .places import stretched
from .symbolic import Dim, Expr, Shape, Symbol, coordinate, product
from .traits import OF_ALL_PARTS, Purpose, Trait, Traits, Use, combined

_FIRST_BOUND = 128  # no tensor has so many axes, nor twice as many


@dataclass(frozen=True)
class Scalar:
    """A function of single elements. Two with one name are the same function."""

    name: Hashable
    compute: Callable[..., Any] = field(compare=False)
    traits: Trait = Trait.NONE
    neutral: int | None = None  # on the right, or on either side if it commutes
    absorbing: int | None = None  # among integers and booleans
    mirror: str = ""  # the function that gives the same with the operands swapped
    divisor: int | None = None  # the operand that must not be 0


@dataclass(frozen=True)
class Read:
    """The element of an input at a position, which is within its shape."""

    slot: int
    at: tuple[Dim | Lookup, ...]


@dataclass(frozen=True)
class Lookup:
    """A position that another input holds. A negative one counts from the end."""

    index: Read


@dataclass(frozen=True)
class Regrouped:
    """The element of the first input that has the same place in row-major order."""


@dataclass(frozen=True)
class Number:
    """A whole number in the output's dtype, which may depend on sizes and coordinates."""

    value: Dim


@dataclass(frozen=True)
class Apply:
    function: Scalar
    operands: tuple[Element, ...]


@dataclass(frozen=True)
class Choice:
    """`then` where all the limits are >= 0. With no `otherwise`, a Fold leaves the term out."""

    limits: tuple[Dim, ...]
    then: Element
    otherwise: Element | None = None


@dataclass(frozen=True)
class Fold:
    """The `sum`, `mean`, `prod`, `min`, `max` or `logsumexp` of the terms, in any order, or the
    `tuple` of them in order. Each variable runs from 0 up to its length.
    """

    kind: str
    over: tuple[tuple[Symbol, Dim], ...]
    term: Element


Element: TypeAlias = Read | Regrouped | Number | Apply | Choice | Fold


@cache
def coordinates(rank: int) -> tuple[Symbol, ...]:
    return tuple(map(coordinate, range(rank)))


def bound(number: int) -> Symbol:
    """A variable for a Fold."""
    return coordinate(_FIRST_BOUND + number)


def broadcast_read(slot: int, shape: Shape, to: Shape) -> Read:
    return Read(slot, tuple(stretched(shape, to).values()))


def in_ranges(position: Dim, cases: Sequence[tuple[Dim, Element]]) -> Element:
    """Each case holds from its start up to that of the next."""
    if len(cases) == 1:
        return cases[0][1]
    low, high = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    return Choice((position - high[0][0],), in_ranges(position, high), in_ranges(position, low))


def fold_along(kind: str, shape: Shape, over: Sequence[int]) -> Fold:
    """Over these axes of the first input, whose other axes are the output's."""
    at = tuple(bound(axis) if axis in over else coordinate(axis) for axis in range(len(shape)))
    return Fold(kind, tuple((bound(axis), shape[axis]) for axis in over), Read(0, at))


def opaque(name: Hashable, mapping: AxesMapping, inputs: Sequence[Fact], output: Fact) -> Element:
    """Some function of all that an axes mapping lets one position read."""
    operands: list[Element] = []
    for slot, (labels, fact) in enumerate(zip(mapping.inputs, inputs, strict=True)):
        linked = [label is not None and label in mapping.output for label in labels]
        at = tuple(
            coordinate(mapping.output.index(label)) if linked[axis] else bound(axis)
            for axis, label in enumerate(labels)
        )
        over = tuple((bound(k), length) for k, length in enumerate(fact.shape) if not linked[k])
        operands.append(Fold("tuple", over, Read(slot, at)) if over else Read(slot, at))
    free = (axis for axis in range(output.rank) if not mapping.sources(axis))
    operands += (Number(coordinate(axis)) for axis in free)
    return Apply(Scalar((name, mapping), _not_scalar), tuple(operands))


def _not_scalar(*_: Any) -> Any:
    raise NotImplementedError("only its op's kernel can compute it")


def parts(element: Element | None) -> Iterator[Element]:
    """The element and all that it is made of, the indices of lookups included."""
    if element is None:
        return
    yield element
    match element:
        case Read(_, at):
            inner = [each.index for each in at if isinstance(each, Lookup)]
        case Apply(_, operands):
            inner = operands
        case Choice(_, then, otherwise):
            inner = then, otherwise
        case Fold(_, _, term):
            inner = (term,)
        case _:
            inner = ()
    for each in inner:
        yield from parts(each)


def axes_of(element: Element, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
    """An axis is linked if its coordinate does nothing but name the same place in inputs."""
    if isinstance(element, Regrouped):
        return AxesMapping.regrouping(inputs[0].shape, output.shape)
    own: dict[Dim | Lookup, int] = {
        each: axis for axis, each in enumerate(coordinates(output.rank))
    }
    places: dict[tuple[int, int], set[Dim | Lookup]] = {}
    others: list[Dim | Lookup] = []
    for part in parts(element):
        if isinstance(part, Read):
            for axis, place in enumerate(part.at):
                places.setdefault((part.slot, axis), set()).add(place)
        elif isinstance(part, Choice | Number):
            others += part.limits if isinstance(part, Choice) else [part.value]
    links: dict[tuple[int, int], int] = {}
    for (slot, axis), (first, *rest) in places.items():
        if not rest and first in own and inputs[slot].shape[axis] == output.shape[own[first]]:
            links[slot, axis] = own[first]
        else:
            others += first, *rest
    crossed = {own.get(x) for dim in others if isinstance(dim, Expr) for x in dim.symbols}

    def label(axis: int | None) -> int | None:
        return None if axis in crossed else axis

    labels = (
        tuple(label(links.get((slot, axis))) for axis in range(fact.rank))
        for slot, fact in enumerate(inputs)
    )
    return AxesMapping(tuple(labels), tuple(map(label, range(output.rank))))


_FOLDS = {
    "sum": Trait.POLYNOMIAL,
    "mean": Trait.POLYNOMIAL,
    "min": Trait.BOUNDED,
    "max": Trait.BOUNDED,
    "logsumexp": Trait.BOUNDED,
}


def traits_of(element: Element, inputs: Sequence[Fact], output: Fact) -> Traits:
    flags: list[Trait] = []
    uses = [Use(slot, Purpose.CARRIED) for slot in _carried(element)]
    terms: Dim = 1
    for part in parts(element):
        match part:
            case Apply(function, operands):
                flags.append(function.traits)
                if function.divisor is not None:
                    uses += (Use(k, Purpose.DIVISOR) for k in _carried(operands[function.divisor]))
            case Fold(kind, over, term):
                contracts = Trait.CONTRACTS if isinstance(term, Apply) else Trait.NONE
                flags.append(_FOLDS.get(kind, Trait.NONE) | contracts)
                terms = product(length for _, length in over)
            case Read(slot, at):
                uses += (
                    Use(place.index.slot, Purpose.INDEX, length)
                    for place, length in zip(at, inputs[slot].shape, strict=True)
                    if isinstance(place, Lookup)
                )
            case Number(value) if part is element and isinstance(value, Expr) and output.rank:
                flags.append(OF_ALL_PARTS | Trait.COUNTS_UP)
            case _:
                pass
    found = flags[0] if len(flags) == 1 else combined(flags)
    idle = Trait.MOVES in found or Trait.CONVERTS in found
    # A softmax sums once for each row, where a product does for each element.
    each = terms if Trait.CONTRACTS in found or isinstance(element, Fold) else 1
    return Traits(found, tuple(dict.fromkeys(uses)), terms, 0 if idle else output.size * each)


def _carried(element: Element | None) -> list[int]:
    match element:
        case Read(slot):
            return [slot]
        case Regrouped():
            return [0]
        case Choice(_, then, otherwise):
            return [*_carried(then), *_carried(otherwise)]
        case Apply(function, (operand,)) if Trait.CONVERTS in function.traits:
            return _carried(operand)
        case _:
            return []
