"""Shapes, constants and attributes that have a fair chance of fitting the wires beside them.

Nothing here knows an op. Each function offers the ways in which operands are commonly related,
and the op's own facts then accept or refuse what was drawn.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable, Sequence
from itertools import combinations, permutations
from random import Random
from typing import Any, cast, get_args, get_origin, get_type_hints

import numpy as np

from ...graph import Node, Op
from ...graph.dtypes import Array, DType, is_float
from ...graph.forms import Formal, Meaning
from ...graph.patterns.conditions import setting
from ...graph.symbolic import Dim, Shape, symbol, symbols_of, value_of
from .choices import Choices, Key, Unfit
from .mentions import Literals, is_integers

MAX_RANK = 5
RANKS = range(MAX_RANK + 1)
DTYPES = tuple(map(np.dtype, ("f4", "f8", "f2", "i8", "i4", "u1", "i1", "?")))
NOMINAL = 4  # every instance runs when all of its symbolic sizes are this
_DTYPE_WEIGHTS = dict(zip(DTYPES, (12, 2, 2, 6, 3, 2, 2, 2), strict=True))
_RANK_WEIGHTS = {0: 2, 1: 4, 2: 8, 3: 8, 4: 7, 5: 1}
_PLAIN_MEANINGS = (
    Meaning.AXIS,
    Meaning.INTEGER,
    Meaning.FLOAT,
    Meaning.INTEGERS,
    Meaning.FLOATS,
    Meaning.DTYPE,
)
_LENGTHS = (2, 3, 4, 1, 6)
_NUMBERS = (2, 1, -1, 0, 3, -2, 0.5, -0.5, 1e-5, 100, -100)


def nominal(dim: Dim) -> int:
    if isinstance(dim, int):
        return dim
    return value_of(dim, {each.name: NOMINAL for each in symbols_of([dim])})


def fixed(dims: Sequence[Dim]) -> list[int]:
    if not all(isinstance(dim, int) for dim in dims):
        raise Unfit("a size is symbolic, where a number is needed")
    return cast("list[int]", list(dims))


class ValueDrawer:
    def __init__(
        self, choices: Choices, literals: Literals, nodes: Sequence[Node[Op]], empties: bool
    ) -> None:
        """`nodes` are those so far, and may grow. With `empties`, a length may be 0."""
        self.choices, self.literals, self._nodes, self.empties = choices, literals, nodes, empties
        self._pick = choices.pick
        # Where all lengths are equal, mixing up two axes changes values and not shapes.
        self._square = choices.happens(("square",), 0.2)

    def shapes(self) -> list[Shape]:
        """Of the wires so far, but for constants."""
        facts = (wire.fact for node in self._nodes for wire in node.outputs)
        return [fact.shape for fact in facts if fact.known and fact.contents is None]

    def lists(self, name: str) -> list[tuple[int, ...]]:
        """Those that the rules mention, and those that nodes so far have under this name."""
        given = (setting(node, name) for node in self._nodes if node.inputs)
        return [*(each for each in given if is_integers(each)), *self.literals.lists]

    def length(self, key: Key) -> int:
        if self.empties and self.choices.happens((*key, "empty"), 0.15):
            return 0
        key = ("length",) if self._square else key
        if self.literals.lengths and self.choices.happens((*key, "mentioned"), 0.2):
            return self._pick(key, self.literals.lengths)
        return self._pick(key, _LENGTHS)

    def dtype(self, key: Key, among: Sequence[DType]) -> DType:
        return self.choices.weighted(key, {x: k for x, k in _DTYPE_WEIGHTS.items() if x in among})

    def free_shape(self, key: Key, symbolic: bool, ranks: range = RANKS) -> Shape:
        """Axes are keyed from the end, so that a lower rank keeps what was chosen for them."""
        rank = self.choices.weighted((*key, "rank"), {k: _RANK_WEIGHTS[k] for k in ranks})
        return tuple(
            symbol(self._pick((*key, axis, "symbol"), ("NMLKJ"[-axis - 1], "N"), 0.8))
            if symbolic and self.choices.happens((*key, axis, "open"), 0.2 if axis == -1 else 0.4)
            else self.length((*key, axis))
            for axis in range(-rank, 0)
        )

    def _some_ones(self, key: Key, shape: Shape) -> Shape:
        return tuple(self._pick((*key, k - len(shape), "one"), (d, 1)) for k, d in enumerate(shape))

    def _tail(self, key: Key, shape: Shape) -> Shape:
        return shape[len(shape) - self._pick((*key, "tail"), range(len(shape) + 1)) :]

    def broadcasting(self, key: Key, other: Shape, within: bool = False) -> Shape:
        """One that broadcasts with the other. If it is `within` that, it does not stretch it."""

        def along() -> Shape:
            rest = other[self._pick((*key, "along"), range(len(other) or 1)) :]
            return (*rest[:1], *(1 for _ in rest[1:]))

        ways: list[Callable[[], Shape]] = [
            lambda: other[-1:],
            lambda: (),
            lambda: other,
            lambda: other,
            along,
            along,
            lambda: (*other[1:2], *(1 for _ in other[2:])),
            lambda: self._some_ones(key, self._tail(key, other)),
            lambda: self._some_ones(key, other),
        ]
        beyond: list[Callable[[], Shape]] = [
            lambda: (self._pick((*key, "lead"), (1, 2)), *self._some_ones(key, other)),
            lambda: tuple(self.length((*key, k)) if d == 1 else 1 for k, d in enumerate(other)),
        ]
        return self._pick((*key, "shape"), ways if within else ways + beyond, 0.1)()

    def shape_beside(self, key: Key, other: Shape) -> Shape:
        def each(shape: Shape, change: Callable[[Key, Dim], Dim]) -> Shape:
            return tuple(change((*key, k - len(shape)), dim) for k, dim in enumerate(shape))

        def or_other(at: Key, dim: Dim) -> Dim:
            return self.length(at) if self.choices.happens((*at, "other"), 0.5) else dim

        def length() -> int:
            return self.length((*key, "length"))

        ways: list[Callable[[], Shape]] = [
            lambda: self.broadcasting((*key, "broadcast"), other),
            lambda: other,
            lambda: (*other[-1:], length()),
            lambda: (length(), *other[-1:]),
            lambda: self._tail(key, other)[::-1],
            lambda: (*other[-1:], 1),
            lambda: (self._pick((*key, "along"), other or (1,)),),
            lambda: each(other, or_other),
            lambda: (*self._some_ones(key, other[:-2]), *other[-1:], length()),
            lambda: self._pick((*key, "like"), self.shapes()),
            lambda: self.free_shape(key, symbolic=False),
        ]
        return self._pick((*key, "shape"), ways, 0.35)()

    def number(self, key: Key, dtype: DType) -> Any:
        options = dict.fromkeys((*_NUMBERS, *self.literals.numbers))
        if not is_float(dtype):
            limits = np.iinfo(dtype) if dtype.kind in "iu" else None
            low, high = (limits.min, limits.max) if limits else (0, 1)
            options = [int(x) for x in options if x == int(x) and low <= x <= high]
        return self._pick((*key, "number"), list(options))

    def array(self, key: Key, dtype: DType, shape: Sequence[int]) -> Array:
        size = math.prod(shape)
        signs = self._pick((*key, "signs"), [(1,), (1, -1), (-1,), (1, -1, 0), None], 0.2)
        if signs is None or size == 1:
            return np.full(shape, self.number(key, dtype)).astype(dtype)
        # Quarters are short in print, and exact in every float type.
        random, unit = Random(str(key)), 0.25 if is_float(dtype) else 1
        most = 1 if dtype.kind == "b" else 9
        values = random.choices([k * unit * s for k in range(1, most + 1) for s in signs], k=size)
        return np.array(values).reshape(shape).astype(dtype)

    def axis(self, key: Key, rank: int) -> int:
        return self._pick((*key, "axis"), [*range(rank + 1), *range(-1, -rank - 2, -1)])

    def integers(self, key: Key, beside: Shape) -> tuple[int, ...]:
        """An order of axes, some axes, a new shape, or a small number for each axis."""
        rank = len(beside)

        def order() -> Sequence[int]:
            return self._pick((*key, "order"), list(permutations(range(min(rank, MAX_RANK)))))

        def axes() -> Sequence[int]:
            count = self._pick((*key, "count"), (1, 2, 3), 0.4)
            span = rank + count * self.choices.happens((*key, "added"), 0.3)
            chosen = self._pick((*key, "axes"), list(combinations(range(span), count)))
            shift = span * self.choices.happens((*key, "negative"), 0.5)
            step = -1 if self.choices.happens((*key, "descending"), 0.2) else 1
            return [axis - shift for axis in chosen][::step]

        def small() -> Sequence[int]:
            count = self._pick((*key, "each"), (1, rank - 2, 2 * rank - 4, rank, 2 * rank))
            options = self._pick((*key, "among"), [(1, 2), (0, 1), (0, 1, 2, 3, -1, -2, 100)])
            return [self._pick((*key, k, "small"), options) for k in range(count)]

        ways: list[Callable[[], Sequence[int]]] = [
            axes,
            order,
            small,
            lambda: self.new_shape(key, beside),
        ]
        if lists := self.lists(str(key[-1])):
            ways.append(lambda: self._pick((*key, "again"), lists))
        drawn = tuple(self._pick((*key, "integers"), ways)())
        if rank and not drawn:
            raise Unfit("runtimes disagree on an empty list")
        return drawn

    def new_shape(self, key: Key, old: Shape) -> list[int]:
        """Some axes stay, by their lengths or by 0. The others merge, and may split again."""
        kept = self._pick((*key, "kept"), range(len(old) + 1))
        zeros = self.choices.happens((*key, "zeros"), 0.4)
        head = [dim if isinstance(dim, int) and not zeros else 0 for dim in old[:kept]]
        rest = [dim for dim in old[kept:] if isinstance(dim, int)]
        total = math.prod(rest)
        factor = self._pick((*key, "factor"), [0, *(k for k in (1, 2, 3, 4) if total % k == 0)])
        tail = [total // factor, factor] if factor else [total]
        if len(rest) < len(old) - kept or self.choices.happens((*key, "inferred"), 0.3):
            tail[0] = -1
        return head + tail

    def setting(self, key: Key, formal: Formal | None, beside: Shape) -> Any:
        """With no formal, it may be of any kind."""
        meaning = formal.meaning if formal else self._pick((*key, "kind"), (*_PLAIN_MEANINGS, None))
        usual = formal.values if formal else (*self.literals.words, 0, 1)
        match meaning:
            case Meaning.AXIS:
                return self.axis(key, len(beside))
            case Meaning.INTEGERS:
                return self.integers(key, beside)
            case Meaning.FLOAT:
                return float(self.number(key, DTYPES[0]))
            case Meaning.FLOATS:
                return tuple(float(self.number((*key, k), DTYPES[0])) for k in range(len(beside)))
            case Meaning.DTYPE:
                return self.dtype(key, DTYPES)
            case Meaning.INTEGER:
                return self._pick(key, (*usual, 1, 2, 3, 0, -1, *self.literals.lengths))
            case _:
                return self._pick(key, usual)

    def field(self, key: Key, kind: type[Op], name: str, beside: Shape) -> Any:
        """A core op's field, by its annotation."""
        annotation = next(each.type for each in dataclasses.fields(kind) if each.name == name)
        if annotation is str:  # the tables of an op's module have the kinds that it knows
            tables = [x for x in vars(sys.modules[kind.__module__]).items() if x[0].isupper()]
            known = [x for _, table in tables if isinstance(table, dict | tuple) for x in table]  # pyright: ignore
            words = (getattr(kind, name, None), *self.literals.words, *cast("list[Any]", known))
            return self._pick(key, [word for word in words if isinstance(word, str)])
        if name == "axis":
            return self._pick(key, range(len(beside)))
        return self._annotated(key, annotation, beside)

    def _annotated(self, key: Key, annotation: Any, beside: Shape) -> Any:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation is bool:
            return self.choices.happens(key, 0.5)
        if origin is np.dtype:
            return self._pick(key, DTYPES)
        if annotation is int or annotation == Dim:
            return self._pick(key, (1, 0, 2, 3, *(beside if annotation == Dim else ())))
        if origin is tuple and arguments[-1] is not ...:
            return tuple(self._annotated((*key, k), x, beside) for k, x in enumerate(arguments))
        if origin is tuple and arguments[0] in (int, Dim):
            if min(drawn := self.integers(key, beside), default=0) < 0:
                raise Unfit("a core op counts from the start")
            return drawn
        if origin is tuple:
            count = self._pick((*key, "count"), (len(beside), len(beside) - 2))
            return tuple(self._annotated((*key, k), arguments[0], beside) for k in range(count))
        if fields := get_type_hints(annotation) if isinstance(annotation, type) else {}:
            given = {name: self._annotated((*key, name), x, beside) for name, x in fields.items()}
            return annotation(**given)
        raise Unfit(f"no value is known for {annotation}")
