"""What to give an input or an attribute, by its meaning.

The parameters of a node are drawn in the order of their meanings, so that each suits those before
it. For a Conv on f32[N,4,6]: GROUPS gives 2, WINDOW [3], WINDOW_PADS [1,0], FILTERS a tensor of
[6,2,3], and CHANNELS one of [6]. What is drawn is likely to fit, and the op's facts
have the last word.
"""

import math
from collections.abc import Callable, Sequence
from itertools import permutations, product
from random import Random
from string import ascii_lowercase
from typing import Any, NamedTuple, cast

import numpy as np

from ...graph import Fact
from ...graph.facts import positive_axis
from ...graph.forms import Formal, Meaning, OpForm
from ...graph.symbolic import Dim, Shape
from .choices import Key, Unfit
from .values import DTYPES, ValueDrawer, fixed, nominal

_LAST, _FIRST = 2**63 - 1, -(2**63)  # how exporters write the open ends of a slice
_NO_LISTS = {Meaning.COUNT, Meaning.LENGTH, Meaning.GROUPS, Meaning.ZOOMS, Meaning.REGION}
_LISTS = {each for each in Meaning if Meaning.AXES <= each < Meaning.DATA} - _NO_LISTS


class AnyTensor(NamedTuple):
    """It may hold any values, and so be a constant, an input, or a wire that is there."""

    shape: Shape


class ArgumentDrawer:
    """For one node. `x` is its first operand, and `known` has its settings so far, by name."""

    def __init__(self, values: ValueDrawer, form: OpForm, key: Key, outputs: int) -> None:
        self._values, self._form, self._node, self.outputs = values, form, key, outputs
        self._choices = values.choices
        self._key = key
        self.x: Shape = ()
        self.known: dict[str, Any] = dict(form.defaults)
        self._operands: list[tuple[Meaning, Fact]] = []
        self._sizes: dict[str, Dim] = {}

    def note(self, formal: Formal, fact: Fact) -> None:
        """That an operand is settled."""
        if fact.value is not None and fact.value.ndim < 2:
            self.known[formal.name] = fact.value.tolist()
        if fact.known:
            self._operands.append((formal.meaning, fact))
            for name, dim in zip(formal.dims or (), fact.shape, strict=False):
                if name.isidentifier():
                    self._sizes.setdefault(name, dim)

    def draw(self, key: Key, formal: Formal) -> Any:
        """Plain values, which may hold symbolic sizes, or AnyTensor. None leaves it out."""
        value, mentioned = self._by_meaning(key, formal), self._values.literals.lengths
        if mentioned and type(value) is list and self._happens("mentioned", 0.25):
            # A guard may compare any of these numbers with one of its own.
            numbers = list(cast("list[Any]", value))
            numbers[self._pick("place", range(len(numbers)))] = self._pick("number", mentioned)
            return numbers
        return cast("Any", value)

    def _by_meaning(self, key: Key, formal: Formal) -> Any:
        self._key = key
        x, values = self.x, self._values
        lists = values.lists(formal.name) if formal.meaning in _LISTS else []
        if lists and self._happens("again", 0.25):
            return list(self._pick("list", lists, 0.3))
        match formal.meaning:
            case Meaning.OMITTED:
                if formal.required:
                    raise Unfit(f"no value is known for {formal.name}")
                return None
            case (
                Meaning.LISTED
                | Meaning.DTYPE
                | Meaning.INTEGER
                | Meaning.FLOAT
                | Meaning.INTEGERS
                | Meaning.FLOATS
            ):
                return values.setting(key, formal, x)
            case Meaning.FRACTION:
                return self._pick("fraction", (1e-5, 0.5, 1e-3, 0.25))
            case Meaning.FILL:
                dtype = values.dtype((*key, "dtype"), DTYPES)
                return np.array([values.number(key, dtype)], dtype)
            case Meaning.SHAPE:
                return list(x if self._happens("same", 0.3) else values.broadcasting(key, x))
            case Meaning.REPEATS:
                return self._each(len(x), (1, 2, 3), 0.4)
            case Meaning.WINDOW:
                return self._window
            case Meaning.STRIDES:
                return self._each(len(x) - 2, (1, 2, 3), 0.2)
            case Meaning.NAMED_SIZES:
                sizes = self.named_sizes(formal)
                return sizes if formal.dtypes else sizes[0]
            case Meaning.SHAPED:
                return AnyTensor(tuple(self.named_sizes(formal)))
            case Meaning.BROADCAST:
                return AnyTensor(values.broadcasting(key, x))
            case Meaning.TRAILING:
                whole = x[self._axis :]
                part = self._happens("broadcast", 0.1)
                return AnyTensor(values.broadcasting(key, whole, within=True) if part else whole)
            case Meaning.ALONG:
                return AnyTensor((x[self._axis],))
            case Meaning.DATA:
                return AnyTensor(values.shape_beside(key, x))
            case Meaning.REDUCED_AXES | Meaning.UNIT_AXES | Meaning.NEW_AXES:
                return self.axes(formal)
            case Meaning.STARTS | Meaning.ENDS:
                return self.bounds(formal)
            case Meaning.SIZES | Meaning.ZOOMS:
                return self.resized(formal)
            case Meaning.TRANSPOSED_FILTERS:
                return self.filters(formal)
            case Meaning.VARIANCES:
                return self.channels(formal)
            case Meaning.SPANS:
                return self.positions(formal)
            case meaning:  # each of the others has a method of its name
                return getattr(self, meaning.name.lower())(formal)

    def _pick(self, what: object, options: Sequence[Any], first: float = 0.0) -> Any:
        return self._choices.pick((*self._key, what), options, first)

    def _happens(self, what: object, chance: float) -> bool:
        return self._choices.happens((*self._key, what), chance)

    def _each(self, count: int, options: Sequence[Any], first: float = 0.0) -> list[Any]:
        return [self._pick(k, options, first) for k in range(count)]

    def _random(self) -> Random:
        """For many values at once, which are not worth varying one by one."""
        return Random(self._pick("values", range(64)))

    def _last(self, *meanings: Meaning) -> Shape | None:
        return next(
            (fact.shape for meaning, fact in self._operands[::-1] if meaning in meanings), None
        )

    @property
    def _axis(self) -> int:
        return positive_axis(self.known.get("axis", 0), len(self.x))

    @property
    def _stated_count(self) -> int | None:
        lists = (self.known.get(name) for name in ("starts", "ends", "steps"))
        return next((len(each) for each in lists if each is not None), None)

    @property
    def _listed(self) -> list[Dim]:
        """The lengths of the axes that the node lists."""
        axes = self.known.get("axes") or range(self._stated_count or len(self.x))
        return [self.x[axis] for axis in axes]

    @property
    def _window(self) -> Sequence[int]:
        filters = self._last(Meaning.FILTERS, Meaning.TRANSPOSED_FILTERS)
        if stated := self.known.get("kernel_shape") or (filters and filters[2:]):
            return list(map(nominal, stated))
        return [
            self._choices.pick((*self._node, k, "window"), range(1, min(nominal(dim), 3) + 1))
            for k, dim in enumerate(self.x[2:])
        ]

    def _signed(self, axes: Sequence[int], rank: int) -> list[int]:
        if not self._form.counts_back:
            return list(axes)
        return [axis - rank * self._happens((k, "negative"), 0.3) for k, axis in enumerate(axes)]

    def _some(self, axes: Sequence[int], rank: int, count: int | None = None) -> list[int]:
        left = list(axes)
        count = count or self._pick("count", range(1, len(left) + 1), 0.4)
        chosen = [left.pop(self._pick((k, "axis"), range(len(left)))) for k in range(count or 0)]
        return self._signed(chosen if self._happens("unsorted", 0.25) else sorted(chosen), rank)

    def axis(self, _: Formal) -> int:
        rank = len(self.x) + (not self.x or self._happens("past the end", 0.08))
        return self._signed([self._pick("axis", range(rank))], len(self.x))[0]

    def axes(self, formal: Formal) -> list[int]:
        rank = len(self.x)
        match formal.meaning:
            case Meaning.REDUCED_AXES if formal.dtypes and (not rank or self._happens("no", 0.12)):
                return []
            case Meaning.UNIT_AXES:
                return self._some([k for k, dim in enumerate(self.x) if dim == 1], rank)
            case Meaning.NEW_AXES:
                count = self._pick("count", (1, 2), 0.5)
                return self._some(range(rank + count), rank + count, count)
            case _:
                return self._some(range(rank), rank, self._stated_count)

    def order(self, _: Formal) -> Sequence[int]:
        return self._pick("order", list(permutations(range(len(self.x)))))

    def count(self, formal: Formal) -> Any:
        length = self.x[self._axis] if self.x else 3
        count = self._pick("count", range(1, (length if isinstance(length, int) else 1) + 1))
        return [count] if formal.dims else count

    def length(self, _: Formal) -> Dim:
        return self._pick("length", (*self.x, 4, 5))

    def parts(self, _: Formal) -> list[int]:
        (left,) = fixed([self.x[self._axis]])
        count = self.outputs if len(self._form.outputs) > 1 else self._pick("count", (2, 1, 3))
        parts: list[int] = []
        for k in range(count - 1, 0, -1):
            parts.append(self._pick(k, range(1, left - k + 1)))
            left -= parts[-1]
        return [*parts, left]

    def new_shape(self, _: Formal) -> Sequence[Dim]:
        x, size = self.x, math.prod(self.x)

        def merged() -> list[Dim]:
            at = self._pick("at", range(len(x) - 1))
            return [*x[:at], x[at] * x[at + 1], *x[at + 2 :]]

        def split() -> list[Dim]:
            at = self._pick("at", range(len(x)))
            factor = 2 if isinstance(x[at], int) and x[at] % 2 == 0 else 1
            pair = cast("Shape", (factor, x[at] // factor))
            return [*x[:at], *self._pick("turn", (pair, pair[::-1])), *x[at + 1 :]]

        ways: list[Callable[[], Sequence[Dim]]] = [
            lambda: self._values.new_shape(self._key, x),
            lambda: self._pick("like", [s for s in self._values.shapes() if math.prod(s) == size]),
            merged,
            split,
            lambda: [dim for dim in x if dim != 1],
            lambda: x[::-1],
        ]
        shape = list(self._pick("way", ways, 0.4)())
        if not self.known.get("allowzero") and self._happens("copies", 0.35):
            shape = [0 if x[k : k + 1] == (dim,) else dim for k, dim in enumerate(shape)]
        if shape and -1 not in shape and self._happens("inferred", 0.3):
            open_axes = [k for k, dim in enumerate(shape) if not isinstance(dim, int)]
            shape[self._pick("which", open_axes or range(len(shape)))] = -1
        return shape

    def steps(self, _: Formal) -> list[int]:
        return self._each(len(self._listed), (1, -1, 2, -2, 3), 0.5)

    def bounds(self, formal: Formal) -> list[Dim]:
        steps = self.known.get("steps") or [1] * len(self._listed)
        starts = self.known.get("starts") or [0 if step > 0 else -1 for step in steps]
        found: list[Dim] = []
        for k, (dim, step, start) in enumerate(zip(self._listed, steps, starts, strict=True)):
            line = range(nominal(dim))
            if formal.meaning is Meaning.STARTS:
                options = (0, 1, -1, 2, -2, -100) if step > 0 else (-1, 1, 0, -2, 2, _LAST)
                full = [each for each in options if line[each::step]]
            else:
                options = (_LAST if step > 0 else _FIRST, 1, 2, -1, dim, 3, 0, -2, 100, -100)
                full = [each for each in options if line[start : nominal(each) : step]]
            found.append(self._pick(k, options if self._values.empties else full, 0.2))
        return found

    def pads(self, _: Formal) -> list[int]:
        """Often only of the axes that a window slides along."""
        fills = self.known.get("mode", "constant") == "constant"
        spared = self._pick("spared", (2 * (len(self._listed) > 2), 0, len(self.x)), 0.5)
        widths = (0, 1, 2, -1) if fills and self._happens("crops", 0.15) else (0, 1, 2)
        options = [
            [0]
            if k < spared
            else [x for x in widths if (fills and x >= 0) or abs(x) < nominal(dim)]
            for k, dim in enumerate(self._listed)
        ]
        return [self._pick(k, each) for k, each in enumerate(options * 2)]

    def resized(self, formal: Formal) -> list[Any] | None:
        kept = 2 * (len(self._listed) > 2)
        if formal.meaning is Meaning.ZOOMS:
            zooms = self._each(len(self._listed) - kept, (2.0, 1.0, 0.5, 1.5, 3.0))
            return [1.0] * kept + zooms
        if formal.meaning is Meaning.SIZES and self.known.get("scales"):
            return None
        sizes = enumerate(self._listed)
        return [d if k < kept else self._pick(k, (2 * d, d, 1, 3, 4)) for k, d in sizes]

    def region(self, _: Formal) -> list[float]:
        return [0.0] * len(self._listed) + [1.0] * len(self._listed)

    def groups(self, _: Formal) -> int:
        channels = self.x[1] if isinstance(self.x[1], int) else 1
        return self._pick("groups", [k for k in range(1, channels + 1) if channels % k == 0])

    def dilations(self, _: Formal) -> list[int] | None:
        if self.known.get("auto_pad", "").startswith("SAME"):
            return None  # onnxruntime refuses it, or leaves it out of the padding
        room = (
            2 * size - 1 <= nominal(dim) for size, dim in zip(self._window, self.x[2:], strict=True)
        )
        return [self._pick(k, (1, 2)[: 1 + fits]) for k, fits in enumerate(room)]

    def window_pads(self, _: Formal) -> list[int] | None:
        if self.known.get("auto_pad", "NOTSET") != "NOTSET":
            return None
        return [self._pick(k, range(size)) for k, size in enumerate([*self._window] * 2)]

    def extra_lengths(self, _: Formal) -> list[int]:
        strides = self.known.get("strides") or [1] * len(self._window)
        return [self._pick(k, range(stride)) for k, stride in enumerate(strides)]

    def named_sizes(self, formal: Formal) -> list[Dim]:
        def size(name: str) -> Dim:
            if name == "num_directions":
                return 1 + (self.known.get("direction") == "bidirectional")
            if not name.isdecimal() and name not in self._sizes:
                self._sizes[name] = self._values.length((*self._node, name))
            return int(name) if name.isdecimal() else self._sizes[name]

        return [math.prod(map(size, each.split("*"))) for each in formal.dims or ()]

    def joined(self, _: Formal) -> AnyTensor:
        if not self.x or "axis" not in self._form.settings or self._happens("same", 0.3):
            return AnyTensor(self.x)
        length = self._values.length((*self._key, "length"))
        return AnyTensor((*self.x[: self._axis], length, *self.x[self._axis + 1 :]))

    def factor(self, _: Formal) -> AnyTensor:
        x, columns = self.x, self._values.length((*self._key, "columns"))
        matrix = (x[0] if self.known.get("transA") else x[-1], columns)
        if "transB" in self.known:
            return AnyTensor(matrix[::-1] if self.known["transB"] else matrix)
        ways: list[Callable[[], Shape]] = [
            lambda: matrix,
            lambda: (*x[:-2], *matrix),
            lambda: (*self._values.broadcasting(self._key, x[:-2]), *matrix),
            lambda: matrix[:1],
        ]
        return AnyTensor(self._pick("way", ways, 0.4)())

    def addend(self, _: Formal) -> AnyTensor:
        rows, factor = self.x[bool(self.known["transA"])], self._last(Meaning.FACTOR) or ()
        return AnyTensor(
            self._values.broadcasting(
                self._key, (rows, factor[not self.known["transB"]]), within=True
            )
        )

    def filters(self, formal: Formal) -> AnyTensor:
        groups, each = self.known.get("group", 1), self._pick("each", (2, 1, 3))
        if formal.meaning is Meaning.TRANSPOSED_FILTERS:
            return AnyTensor((self.x[1], each, *self._window))
        return AnyTensor((each * groups, self.x[1] // groups, *self._window))

    def channels(self, formal: Formal) -> Any:
        count = self.x[1]
        if filters := self._last(Meaning.FILTERS):
            count = filters[0]
        if filters := self._last(Meaning.TRANSPOSED_FILTERS):
            count = filters[1] * self.known["group"]
        return (
            self._positive([count]) if formal.meaning is Meaning.VARIANCES else AnyTensor((count,))
        )

    def _positive(self, shape: Sequence[Dim]) -> Any:
        return self._filled(shape, (0.5, 0.25, 1.0, 2.0, 0.125))

    def _filled(self, shape: Sequence[Dim], options: Sequence[Any]) -> Any:
        lengths = fixed(shape)
        return np.reshape(self._random().choices(options, k=math.prod(lengths)), lengths)

    def scale(self, _: Formal) -> Any:
        per_axis = "axis" in self.known and self._happens("per axis", 0.3)
        return self._positive([self.x[self._axis]] if per_axis else [])

    def zero_point(self, _: Formal) -> Any:
        wide = self._operands[0][1].dtype == np.int32  # such levels have no offset
        return self._filled(self._last(Meaning.SCALE) or (), (0,) if wide else (0, 0, 1, 3, 100))

    def _places(self, dim: Dim) -> range:
        length = dim if isinstance(dim, int) else 1
        return range(-length * (self._form.counts_back and self._happens("negative", 0.3)), length)

    def indices(self, _: Formal) -> Any:
        places = self._places(self.x[self._axis])
        if self._happens("in a row", 0.25):
            start = self._pick("start", range(places.stop), 0.5)
            return list(range(start, self._pick("end", range(places.stop, start, -1), 0.5)))
        if shape := self._pick("shape", ((), (1,), (2,), (3,), (2, 2), (1, 1)), 0.2):
            return self._filled(shape, places)
        return self._pick("index", places)

    @property
    def _may_repeat(self) -> bool:
        """Of two updates to one place, either may win."""
        scatters = any(each.meaning is Meaning.UPDATES for each in self._form.inputs)
        return not scatters or self.known.get("reduction", "none") != "none"

    def element_indices(self, _: Formal) -> Any:
        shape, axis = [dim if isinstance(dim, int) else 1 for dim in self.x], self._axis
        length = shape.pop(axis)
        count, random = self._pick("count", range(length, 0, -1)), self._random()
        draw = random.choices if self._may_repeat else random.sample
        rows = [draw(range(length), k=count) for _ in range(math.prod(shape))]
        back = length * (self._form.counts_back and self._happens("negative", 0.2))
        return np.moveaxis(np.reshape(rows, (*shape, count)), -1, axis) - back

    def row_indices(self, _: Formal) -> Any:
        batch = self.known.get("batch_dims", 0)
        depth = self._pick("depth", range(1, len(self.x) - batch + 1), 0.4)
        lengths = [dim if isinstance(dim, int) else 1 for dim in self.x[batch : batch + depth]]
        rows = list(product(*map(range, lengths)))
        if not batch and self._happens("all", 0.3):
            return np.array(rows)
        shape = (*fixed(self.x[:batch]), self._pick("count", (1, 2, 3)))
        draw = self._random().choices if self._may_repeat else self._random().sample
        chosen = np.reshape(draw(rows, k=math.prod(shape)), (*shape, depth))
        return chosen - np.array(lengths) * self._happens("negative", 0.2)

    def updates(self, _: Formal) -> AnyTensor:
        if rows := self._last(Meaning.ROW_INDICES):
            return AnyTensor((*rows[:-1], *self.x[nominal(rows[-1]) :]))
        return AnyTensor(self._last(Meaning.ELEMENT_INDICES) or ())

    def positions(self, formal: Formal) -> Any:
        least = min((dim if isinstance(dim, int) else 1 for dim in self.x), default=1)
        first = formal.meaning is Meaning.SPANS
        return self._filled(self.named_sizes(formal), range(first, least + first))

    def equation(self, _: Formal) -> str:
        """An axis takes the letter of an earlier one of its length, in another operand."""
        lengths: dict[str, Dim] = {}
        terms: list[str] = []
        for slot, (_meaning, fact) in enumerate(self._operands):
            term = ""
            for k, dim in enumerate(fact.shape):
                alike = [x for x in reversed(lengths) if lengths[x] == dim and x not in term]
                letter = self._pick((slot, k), [*alike, ascii_lowercase[len(lengths)]], 0.8)
                lengths[letter] = dim
                term += letter
            terms.append(term)
        if self._happens("implicit", 0.15):
            return ",".join(terms)
        shared = {x for x in lengths if "".join(terms).count(x) > 1}
        kept = [x for x in lengths if not self._happens(("sum", x), 0.5 if x in shared else 0.1)]
        if self._happens("turned", 0.3):
            kept[-2:] = kept[-2:][::-1]
        return f"{','.join(terms)}->{''.join(kept)}"
