"""What every op is: a frozen value with output facts, a kernel and an element."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from sys import float_info
from typing import Any, cast, dataclass_transform

import numpy as np

from .axes import AxesMapping, Piece
from .dtypes import Array, is_float, same_bits
from .element import Element, axes_of, traits_of
from .errors import EvaluationError, Unsupported
from .facts import Fact
from .requirements import Requirement
from .symbolic import Dim, Expr, Symbol, value_of
from .traits import Trait, Traits

_GUESSED_TERMS = 16
_LARGEST = {"bf16": (2 - 2**-7) * 2.0**127, "f32": (2 - 2**-23) * 2.0**127, "f64": float_info.max}
_LIMITS = {  # as masks use them
    sign * largest: f"{name}.{end}"
    for name, largest in _LARGEST.items()
    for sign, end in ((1, "max"), (-1, "min"))
}


@dataclasses.dataclass(frozen=True)
class Context:
    """What a kernel may know besides its inputs."""

    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict[str, int])
    seed: int = 0
    wide: bool = False  # compute all floats in float64, as the truth to judge rounding by
    max_bytes: int = 8 << 30  # for any one tensor
    max_trips: int | None = None  # of a loop, if fewer than its format allows
    by_reference: bool = False  # run the nodes of bodies by their format's own definitions
    on_body: Callable[[Any, Sequence[Array], Context], None] | None = None  # sees each run of one

    def size(self, dim: Dim) -> int:
        try:
            return value_of(dim, self.sizes)
        except KeyError as missing:
            raise Unsupported(f"no input gives the size {missing}") from None

    def shape(self, dims: Sequence[Dim]) -> tuple[int, ...]:
        return tuple(map(self.size, dims))


@dataclasses.dataclass(frozen=True)
class Unsettled:
    """Why runtimes and the format's text give a node no one meaning, and what is in doubt."""

    reason: str
    axes: tuple[int, ...] = ()  # of the outputs, whose lengths are in doubt too
    rank: bool = False  # even the outputs' rank is
    first_output: int = 0  # those before it are settled

    def __str__(self) -> str:
        return self.reason


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True, eq=False)
class Op:
    """Subclasses are frozen dataclasses, compared by content."""

    stream = ""  # what tells a random op's draws from another's

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """One fact per output. Raises FactError if the op cannot take such inputs."""
        raise NotImplementedError

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        """Never writes to its inputs, and follows their float type so that it can run wide."""
        raise NotImplementedError

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        """The output for small object arrays of dims, if it can be told for every size."""
        return None

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element | None:
        """What one element of its only output is, if that can be said."""
        return None

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        """What must hold of symbolic sizes for it to run."""
        return []

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping | None:
        element = self.element(inputs, output)
        return element and axes_of(element, inputs, output)

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op | None:
        """The op that computes a piece, if each input is cut to what its first `Read` reaches.

        Inputs of which nothing is read are left out. A FactError says why there is no such op.
        """
        return self if piece.linked else None

    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        """They follow from its element. Without one, the facts give a guess."""
        known = all(fact.known for fact in (*inputs, *outputs))
        if known and (element := self.element(inputs, outputs[0])):
            return traits_of(element, inputs, outputs[0])
        return guessed_traits(inputs, outputs)

    def unsettled(self, inputs: Sequence[Fact]) -> Unsettled | None:
        """A node that is unsettled stays as it came: it is never expanded, folded or sliced."""
        return None

    @property
    def pure(self) -> bool:
        """An impure op is never merged, folded or duplicated."""
        return True

    @property
    def inner_operations(self) -> int:
        """How many its bodies hold, at any depth."""
        return 0

    @property
    def bodies(self) -> Mapping[str, Any]:
        """The graphs that it holds, by name. See `bodies.BodyOp`."""
        return {}

    @property
    def label(self) -> str:
        return type(self).__name__

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def get(self, name: str, default: Any = None) -> Any:
        """A setting, also one that the format fills in where a file leaves it out."""
        return self.settings().get(name, default)

    def defaults(self) -> dict[str, Any]:
        """The settings that the format fills in where a file leaves them out."""
        return {}

    def with_stream(self, stream: str) -> Op:
        """A random op that draws from another stream. Any other op is returned as it is."""
        return self

    def describe(self) -> str:
        """The settings in a few words, to stand beside the label."""
        return in_words(self.notable_settings())

    def describe_at(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str:
        """As `describe`, with what only a node's facts can tell."""
        return self.describe()

    def readable_settings(self) -> dict[str, Any]:
        """The settings, with what they stand for in the place of a format's codes."""
        return self.settings()

    def notable_settings(self) -> dict[str, Any]:
        """The readable settings that are not at their defaults."""
        given, usual = self.settings(), self._usual_settings()
        return {
            name: value
            for name, value in self.readable_settings().items()
            if name not in usual or content_key(given[name]) != content_key(usual[name])
        }

    def _usual_settings(self) -> dict[str, Any]:
        return {field.name: field.default for field in dataclasses.fields(self)}

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(dict.fromkeys(_symbols_in(tuple(self.settings().values()))))

    @cached_property
    def key(self) -> Hashable:
        return type(self), content_key(self.settings())

    @cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Op) and self.key == other.key)


class Rearrangement(Op):
    """An op that only moves elements, so its kernel moves dims as well as numbers."""

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        return self.run(inputs, Context())[0]


def guessed_traits(inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
    """An op that makes whole numbers of floats jumps, and any op may sum a short row."""

    def holds_floats(fact: Fact) -> bool:
        return fact.known_dtype is None or is_float(fact.dtype)

    jumps = any(map(holds_floats, inputs)) and not holds_floats(outputs[0])
    size = outputs[0].size if inputs and outputs[0].known else 0
    return Traits(Trait.JUMPS if jumps else Trait.NONE, (), _GUESSED_TERMS, size)


def infer_outputs(op: Op, inputs: Sequence[Fact]) -> Sequence[Fact]:
    """The op's facts, with the contents too where they are small and follow from the inputs."""
    facts = op.infer(inputs)
    contents = [fact.contents for fact in inputs]
    if any(each is None for each in contents) or not op.pure or op.symbols:
        return facts
    if any(fact.contents is not None for fact in facts):
        return facts
    if not all(fact.small for fact in (*facts, *inputs)) or op.unsettled(inputs):
        return facts
    arrays = cast("list[Array]", contents)
    try:
        if all(fact.symbolic is None for fact in inputs):
            with np.errstate(all="ignore"):
                return [Fact.of(np.asarray(value)) for value in op.run(arrays, Context())]
        dims = op.run_symbolic([array.astype(object) for array in arrays])
        return facts if dims is None else [Fact.of_dims(dims, facts[0].dtype)]
    except (EvaluationError, ArithmeticError, IndexError, TypeError, ValueError):
        return facts  # a run will report it, if this node is ever reached


class _ArrayKey:
    """Hashes a few elements and compares all of them, so big weights are rarely read."""

    def __init__(self, array: Array) -> None:
        self.array = array
        few = array.flat[:: max(1, array.size // 16)]
        self.hash = hash((array.shape, tuple(few) if few.dtype.kind == "O" else few.tobytes()))

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ArrayKey) and same_bits(self.array, other.array)


def content_key(value: Any) -> Hashable:
    """A key under which 0.0 differs from -0.0, and 1 from True and from 1.0."""
    match value:
        case bool() | float():
            return type(value), repr(value)
        case np.ndarray() | np.generic():
            return _ArrayKey(np.asarray(cast("Array", value)))
        case tuple() | list():
            return tuple(map(content_key, cast("Sequence[Any]", value)))
        case dict():
            entries = cast("dict[str, Any]", value)
            return tuple((name, content_key(entries[name])) for name in sorted(entries))
        case _:
            return value


def in_words(settings: Mapping[str, Any]) -> str:
    """Such as `axis 1, exclusive, no keepdims`."""

    def phrase(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return name if value else f"no {name}"
        return f"{name} {show_setting(value)}"

    return ", ".join(phrase(name, value) for name, value in settings.items())


def show_setting(value: Any) -> str:
    match value:
        case np.ndarray():
            array = cast("Array", value)
            if array.size > 6:
                return repr(Fact(array.dtype, array.shape))
            return show_setting(array.tolist())
        case float():
            return _LIMITS.get(value) or f"{value:.6g}"
        case tuple() | list() if not hasattr(cast("object", value), "_fields"):
            return f"[{','.join(map(show_setting, cast('Sequence[Any]', value)))}]"
        case _:
            return str(cast("object", value))


def _symbols_in(value: Any) -> Iterator[Symbol]:
    if isinstance(value, Expr):
        yield from value.symbols
    elif isinstance(value, tuple):
        for part in cast("tuple[Any, ...]", value):
            yield from _symbols_in(part)
