"""Shapes, constants and attributes that have a fair chance of fitting the wires beside them.

Nothing here knows an op. Each function offers the ways in which operands are commonly related,
and the op's own facts then accept or refuse what was drawn.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, permutations
from random import Random
from types import CodeType
from typing import Any, cast, get_args, get_origin, get_type_hints

import numpy as np

from ...graph import Op
from ...graph.dtypes import Array, DType, is_float
from ...graph.forms import SettingForm, SettingKind
from ...graph.patterns.language import AnyAttribute, FixedValue
from ...graph.symbolic import Dim, Shape, symbol
from ..rule import PatternRule
from .choices import Choices, Key, Unfit

MAX_RANK = 5
DTYPES = tuple(map(np.dtype, ("f4", "f8", "f2", "i8", "i4", "u1", "i1", "?")))
_LENGTHS = (2, 3, 4, 1, 6)
_NUMBERS = (2, 1, -1, 0, 3, -2, 0.5, -0.5, 1e-5, 100, -100)
_LONGEST = 1024  # a larger number in a rule is not tried as a length


class Literals:
    """The numbers, lists and words that a rule mentions. Its guard may accept nothing else."""

    def __init__(self, rule: PatternRule | None) -> None:
        ops, parts = (rule.pattern.ops, rule.pattern.parts) if rule else ([], [])
        settings = [value for op in ops for value in (*op.attributes.values(), op.others)]
        functions = [
            rule and rule.function,
            *(getattr(x, "where", None) for x in (*parts, *settings)),
        ]
        fixed = [part.value.tolist() for part in parts if isinstance(part, FixedValue)]
        fixed += [value for value in settings if not isinstance(value, AnyAttribute)]
        found = list(_within([*fixed, *(x for each in functions for x in _mentioned(each))]))
        self.words = list(dict.fromkeys(x for x in found if isinstance(x, str) and x.isalpha()))
        self.lists = list(dict.fromkeys(x for x in found if _is_integers(x)))
        numbers = [x for x in found if type(x) in (int, float) and math.isfinite(x)]
        self.numbers: list[float] = list(dict.fromkeys(numbers))
        products = [math.prod(x for x in each if x > 0) for each in self.lists]
        whole = [x for x in (*numbers, *products) if isinstance(x, int)]
        self.lengths = sorted({x for x in whole if max(_LENGTHS) < x <= _LONGEST})


def _is_integers(value: Any) -> bool:
    return type(value) is tuple and set(map(type, cast("Sequence[object]", value))) == {int}


def _mentioned(function: Any) -> list[Any]:
    if (code := getattr(function, "__code__", None)) is None:
        return []
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, *cells, *(function.__globals__.get(name) for name in code.co_names)]


def _within(value: Any, depth: int = 4) -> Iterator[Any]:
    if isinstance(value, CodeType):
        value = value.co_consts
    if isinstance(value, list | tuple | frozenset):
        items: tuple[Any, ...] = tuple(cast("Any", value))
        yield items
        ordered = sorted(items, key=repr) if isinstance(value, frozenset) else items
        for item in ordered if depth else ():
            yield from _within(item, depth - 1)
    else:
        yield value


class ValueDrawer:
    def __init__(self, choices: Choices, literals: Literals) -> None:
        self._choices, self._literals = choices, literals
        self._pick = choices.pick
        # Where all lengths are equal, mixing up two axes changes values and not shapes.
        self._square = choices.happens(("square",), 0.2)
        self._lists: dict[Key, tuple[int, ...]] = {}

    def _length(self, key: Key) -> int:
        key = ("length",) if self._square else key
        if self._literals.lengths and self._choices.happens((*key, "mentioned"), 0.2):
            return self._pick(key, self._literals.lengths)
        return self._pick(key, _LENGTHS)

    def free_shape(self, key: Key, symbolic: bool) -> Shape:
        """Axes are keyed from the end, so that a lower rank keeps what was chosen for them."""
        rank = self._pick((*key, "rank"), range(MAX_RANK + 1))
        return tuple(
            symbol("NMLKJ"[-axis - 1])
            if symbolic and self._choices.happens((*key, axis, "open"), 0.2 if axis == -1 else 0.4)
            else self._length((*key, axis))
            for axis in range(-rank, 0)
        )

    def shape_beside(self, key: Key, other: Shape, earlier: Sequence[Shape]) -> Shape:
        def each(shape: Shape, change: Callable[[Key, Dim], Dim]) -> Shape:
            return tuple(change((*key, k - len(shape)), dim) for k, dim in enumerate(shape))

        def or_one(at: Key, dim: Dim) -> Dim:
            return self._pick((*at, "one"), (dim, 1))

        def or_other(at: Key, dim: Dim) -> Dim:
            return self._length(at) if self._choices.happens((*at, "other"), 0.5) else dim

        def tail() -> Shape:
            return other[len(other) - self._pick((*key, "tail"), range(len(other) + 1)) :]

        def length() -> int:
            return self._length((*key, "length"))

        ways: list[Callable[[], Shape]] = [
            lambda: other[-1:],
            lambda: (),
            lambda: other,
            lambda: (*other[-1:], length()),
            lambda: (length(), *other[-1:]),
            tail,
            lambda: tail()[::-1],
            lambda: (*other[-1:], 1),
            lambda: each(tail(), or_one),
            lambda: (self._pick((*key, "along"), other or (1,)),),
            lambda: (self._pick((*key, "lead"), (1, 2)), *each(other, or_one)),
            lambda: each(other, or_other),
            lambda: (*each(other[:-2], or_one), *other[-1:], length()),
            lambda: (length(), *other[1:2], *each(other[2:], lambda at, _: self._pick(at, (1, 2)))),
            lambda: (*other[1:2], *(1 for _ in other[2:])),
            lambda: self._pick((*key, "like"), earlier),
            lambda: self.free_shape(key, symbolic=False),
        ]
        shape = self._pick((*key, "shape"), ways, 0.15)()
        if len(shape) > MAX_RANK:
            raise Unfit("a rank is too high")
        return shape

    def number(self, key: Key, dtype: DType) -> Any:
        options = dict.fromkeys((*_NUMBERS, *self._literals.numbers))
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
        values = [random.randint(1, most) * unit * random.choice(signs) for _ in range(size)]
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
            span = rank + count * self._choices.happens((*key, "added"), 0.3)
            chosen = self._pick((*key, "axes"), list(combinations(range(span), count)))
            shift = span * self._choices.happens((*key, "negative"), 0.5)
            step = -1 if self._choices.happens((*key, "descending"), 0.2) else 1
            return [axis - shift for axis in chosen][::step]

        def small() -> Sequence[int]:
            count = self._pick((*key, "each"), (1, rank - 2, 2 * rank - 4, rank, 2 * rank))
            options = self._pick((*key, "among"), [(1, 2), (0, 1), (0, 1, 2, 3, -1, -2, 100)])
            return [self._pick((*key, k, "small"), options) for k in range(count)]

        ways: list[Callable[[], Sequence[int]]] = [
            axes,
            order,
            small,
            lambda: self._new_shape(key, beside),
        ]
        if self._literals.lists:
            ways.append(lambda: self._pick((*key, "mentioned"), self._literals.lists))
        if earlier := [each for at, each in self._lists.items() if at != key]:
            ways.append(lambda: self._pick((*key, "again"), earlier))
        self._lists[key] = tuple(self._pick((*key, "integers"), ways)())
        if rank and not self._lists[key]:
            raise Unfit("runtimes disagree on an empty list")
        return self._lists[key]

    def _new_shape(self, key: Key, old: Shape) -> list[int]:
        """Some axes stay, by their lengths or by 0. The others merge, and may split again."""
        kept = self._pick((*key, "kept"), range(len(old) + 1))
        zeros = self._choices.happens((*key, "zeros"), 0.4)
        head = [dim if isinstance(dim, int) and not zeros else 0 for dim in old[:kept]]
        rest = [dim for dim in old[kept:] if isinstance(dim, int)]
        total = math.prod(rest)
        factor = self._pick((*key, "factor"), [0, *(k for k in (1, 2, 3, 4) if total % k == 0)])
        tail = [total // factor, factor] if factor else [total]
        if len(rest) < len(old) - kept or self._choices.happens((*key, "inferred"), 0.3):
            tail[0] = -1
        return head + tail

    def setting(self, key: Key, form: SettingForm | None, beside: Shape) -> Any:
        """With no form, it may be of any kind."""
        kind = form.kind if form else self._pick((*key, "kind"), list(SettingKind))
        usual = form.values if form else (*self._literals.words, 0, 1)
        match kind:
            case SettingKind.AXIS:
                return self.axis(key, len(beside))
            case SettingKind.INTEGERS:
                return self.integers(key, beside)
            case SettingKind.FLOAT:
                return float(self.number(key, DTYPES[0]))
            case SettingKind.FLOATS:
                return tuple(float(self.number((*key, k), DTYPES[0])) for k in range(len(beside)))
            case SettingKind.DTYPE:
                return self._pick(key, DTYPES)
            case SettingKind.INTEGER:
                return self._pick(key, (*usual, 1, 2, 3, 0, -1, *self._literals.lengths))
            case SettingKind.LISTED:
                return self._pick(key, usual)

    def field(self, key: Key, kind: type[Op], name: str, beside: Shape) -> Any:
        """A core op's field, by its annotation."""
        annotation = next(each.type for each in dataclasses.fields(kind) if each.name == name)
        if annotation is str:  # the tables of an op's module have the kinds that it knows
            tables = [x for x in vars(sys.modules[kind.__module__]).items() if x[0].isupper()]
            known = [x for _, table in tables if isinstance(table, dict | tuple) for x in table]  # pyright: ignore
            words = (getattr(kind, name, None), *self._literals.words, *cast("list[Any]", known))
            return self._pick(key, [word for word in words if isinstance(word, str)])
        if name == "axis":
            return self._pick(key, range(len(beside)))
        return self._annotated(key, annotation, beside)

    def _annotated(self, key: Key, annotation: Any, beside: Shape) -> Any:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation is bool:
            return self._choices.happens(key, 0.5)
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
