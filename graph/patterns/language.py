"""The parts of a pattern, and the words that make them. Parts are compared by identity."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..dtypes import Array
from ..errors import InputError, unknown_name
from ..expansion import FileOp
from ..facts import Fact
from ..op import Op
from .operators import Operator, Operators

_MOST_NESTED = 8  # each level of choices doubles the matcher


class WirePattern(Operators["OpPattern"]):
    """What one wire must be."""

    @property
    def children(self) -> Sequence[WirePattern]:
        return ()

    @cached_property
    def nested_choices(self) -> int:
        inner = max((child.nested_choices for child in self.children), default=0)
        return inner + isinstance(self, Alternatives)

    def named(self, name: str) -> NamedWire:
        return NamedWire(name, as_part(self))

    def operate(self, operator: Operator, *operands: Any) -> OpPattern:
        return OpPattern(operator, tuple(map(as_part, operands)))


@dataclass(frozen=True, eq=False)
class AnyWire(WirePattern):
    name: str
    where: Callable[[Fact], object] | None = None


@dataclass(frozen=True, eq=False)
class AnyConstant(WirePattern):
    name: str
    where: Callable[[Array], object] | None = None


@dataclass(frozen=True, eq=False)
class AnyNumber(WirePattern):
    name: str
    where: Callable[[Any], object] | None = None


@dataclass(frozen=True, eq=False)
class ManyWires(WirePattern):
    """Any number of operands in a row, even none."""

    name: str
    where: Callable[[Fact], object] | None = None  # of each


@dataclass(frozen=True, eq=False)
class FixedValue(WirePattern):
    value: Array


class NoInput(WirePattern):
    """An optional input that is left out."""


@dataclass(frozen=True, eq=False)
class AnyAttribute:
    name: str
    where: Callable[[Any], object] | None = None


ANY = AnyAttribute("")


@dataclass(frozen=True, eq=False)
class OpPattern(WirePattern):
    """A node, and its first output. `kind` is a file op's name, an op's class, or an operator."""

    kind: str | type[Op] | Operator
    inputs: tuple[WirePattern, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict[str, Any])  # values or AnyAttributes
    others: AnyAttribute | None = None
    domain: str = ""
    outputs: int = 1

    @property
    def children(self) -> Sequence[WirePattern]:
        return self.inputs

    @cached_property
    def is_variadic(self) -> bool:
        return any(isinstance(each, ManyWires) for each in self.inputs)

    @property
    def label(self) -> str:
        if isinstance(self.kind, Operator):
            return self.kind.file_op
        if isinstance(self.kind, str):
            return f"{self.domain}.{self.kind}" if self.domain else self.kind
        return self.kind.__name__


@dataclass(frozen=True, eq=False)
class OutputOf(WirePattern):
    node: OpPattern
    slot: int

    @property
    def children(self) -> Sequence[WirePattern]:
        return (self.node,)


@dataclass(frozen=True, eq=False)
class Alternatives(WirePattern):
    options: tuple[WirePattern, ...]

    @property
    def children(self) -> Sequence[WirePattern]:
        return self.options

    @property
    def among_ops(self) -> bool:
        """Then, like an op, it is one wire wherever it is used."""
        return all(isinstance(head, OpPattern) for head in heads(self))


@dataclass(frozen=True, eq=False)
class NamedWire(WirePattern):
    name: str
    part: WirePattern

    @property
    def children(self) -> Sequence[WirePattern]:
        return (self.part,)


Variable = AnyWire | AnyConstant | AnyNumber | ManyWires | NamedWire | AnyAttribute


def as_part(written: Any) -> WirePattern:
    if isinstance(written, ManyWires):
        raise InputError("many(…) stands only among the operands of op.Name(…) or op(…)")
    if isinstance(written, WirePattern):
        return written
    if written is None:
        return NoInput()
    if written is ANY:
        return AnyWire("")
    value = np.asarray(written)
    if value.dtype.kind in "OUS":
        raise InputError(f"an operand in a pattern is a wire, an op or a number, not {written!r}")
    return FixedValue(value)


def wire(name: str = "", where: Callable[[Fact], object] | None = None) -> AnyWire:
    return AnyWire(name, where)


def wires(names: str) -> tuple[AnyWire, ...]:
    """One for each word: `x, y = wires("x y")`."""
    return tuple(map(AnyWire, names.replace(",", " ").split()))


def many(name: str = "", where: Callable[[Fact], object] | None = None) -> ManyWires:
    return ManyWires(name, where)


def constant(name: str = "", where: Callable[[Array], object] | None = None) -> AnyConstant:
    return AnyConstant(name, where)


def number(name: str = "", where: Callable[[Any], object] | None = None) -> AnyNumber:
    return AnyNumber(name, where)


def attribute(name: str = "", where: Callable[[Any], object] | None = None) -> AnyAttribute:
    return AnyAttribute(name, where)


def either(first: Any, *others: Any) -> Alternatives:
    choice = Alternatives(tuple(map(as_part, (first, *others))))
    if choice.nested_choices > _MOST_NESTED:
        raise InputError(f"at most {_MOST_NESTED} of either and optional may lie inside each other")
    return choice


def optional(part: Any) -> Alternatives:
    """An op, or else its first operand that is no constant. Any other part, or else no input."""
    inner = as_part(part.part if isinstance(part, NamedWire) else part)
    options = inner.options if isinstance(inner, Alternatives) else (inner,)
    kept = [
        min(x.inputs, key=_is_constant) for x in options if isinstance(x, OpPattern) and x.inputs
    ]
    return either(part, *(dict.fromkeys(kept) or [None]))


def _is_constant(part: WirePattern) -> bool:
    return all(isinstance(head, AnyConstant | AnyNumber | FixedValue) for head in heads(part))


OpKind = str | Op | type[Op]


class OpPatterns:
    """`op.Relu(x)` is a file op. `op(Unary("relu"), x)` and `op(Unary, x)` are core ops.

    `op((Reshape, AddAxes), x)` is any of several.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self, name)

    def __call__(
        self,
        kind: OpKind | Sequence[OpKind],
        /,
        *inputs: Any,
        domain: str = "",
        outputs: int = 1,
        others: AnyAttribute | None = None,
        **attributes: Any,
    ) -> Any:
        kinds = kind if isinstance(kind, tuple | list) and kind else [kind]
        operands = tuple(x if isinstance(x, ManyWires) else as_part(x) for x in inputs)
        nodes: list[OpPattern] = []
        for each in kinds:
            own, settings = _kind_and_settings(each, attributes)
            nodes.append(OpPattern(own, operands, settings, others, domain, outputs))
        if outputs == 1:
            return _any_of(nodes)
        return tuple(_any_of([OutputOf(node, slot) for node in nodes]) for slot in range(outputs))


def _any_of(options: Sequence[WirePattern]) -> WirePattern:
    return either(*options) if len(options) > 1 else options[0]


def _kind_and_settings(kind: Any, given: dict[str, Any]) -> tuple[str | type[Op], dict[str, Any]]:
    attributes = dict(given)
    if isinstance(kind, Op):
        attributes = kind.settings() | attributes
        kind = kind.label if isinstance(kind, FileOp) else type(kind)
    if not (isinstance(kind, str) or (isinstance(kind, type) and issubclass(kind, Op))):
        raise InputError("op(…) begins with an op, its class or its name, or a tuple of those")
    for name, value in attributes.items():
        if isinstance(value, AnyNumber):
            attributes[name] = AnyAttribute(value.name, value.where)
        elif isinstance(value, WirePattern):
            raise InputError(f"{name}= takes a value or attribute(…); wires go by position")
        if isinstance(kind, type) and name not in (fields := _fields(kind)):
            raise unknown_name(f"field of {kind.__name__}", name, fields)
    return kind, attributes


def _fields(kind: type[Op]) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]


op = OpPatterns()


def parts_under(*roots: WirePattern) -> list[WirePattern]:
    """Each part once, an op before its operands."""
    found: dict[WirePattern, None] = {}
    stack = list(reversed(roots))
    while stack:
        if (part := stack.pop()) not in found:
            found[part] = None
            stack += reversed(part.children)
    return list(found)


def heads(part: WirePattern) -> Iterator[WirePattern]:
    """The ops, or the leaves, one of which gives the wire that the part matches."""
    if isinstance(part, Alternatives | NamedWire | OutputOf):
        for child in part.children:
            yield from heads(child)
    else:
        yield part


def identity(part: WirePattern | AnyAttribute) -> object:
    """Parts with one identity match one thing."""
    return part.name or part if isinstance(part, Variable) else part


@dataclass(frozen=True, eq=False)
class Pattern:
    """The wires to be replaced. If it is `shared`, other nodes may read the wires inside it."""

    roots: tuple[WirePattern, ...]
    shared: bool = False

    @staticmethod
    def of(written: WirePattern | Sequence[WirePattern], shared: bool = False) -> Pattern:
        """Raises InputError if it could never be matched."""
        roots = (written,) if isinstance(written, WirePattern) else tuple(written)
        if not roots or not all(isinstance(h, OpPattern) for root in roots for h in heads(root)):
            raise InputError("each root of a pattern must be an op, in each of its alternatives")
        pattern = Pattern(roots, shared)
        if not all(pattern.links):
            raise InputError("each root of a pattern must share a wire with an earlier one")
        for sort, words in ((AnyNumber | AnyAttribute, "a value"), (ManyWires, "many")):
            names = {each.name for each in pattern.variables if isinstance(each, sort)}
            for each in pattern.variables:
                if each.name in names and not isinstance(each, sort):
                    raise InputError(f"{each.name!r} names both a wire and {words}")
        return pattern

    @cached_property
    def parts(self) -> list[WirePattern]:
        return parts_under(*self.roots)

    @cached_property
    def ops(self) -> list[OpPattern]:
        return [part for part in self.parts if isinstance(part, OpPattern)]

    @cached_property
    def variables(self) -> list[Variable]:
        """The parts that bind a name."""
        return [each for each in self._open_parts if each.name]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.variables))

    @cached_property
    def has_predicates(self) -> bool:
        return any(not isinstance(each, NamedWire) and each.where for each in self._open_parts)

    @cached_property
    def _open_parts(self) -> list[Variable]:
        values = [value for each in self.ops for value in (*each.attributes.values(), each.others)]
        return [each for each in (*self.parts, *values) if isinstance(each, Variable)]

    @cached_property
    def names_core_ops(self) -> bool:
        return any(isinstance(each.kind, type) for each in self.ops)

    @cached_property
    def names_file_ops(self) -> bool:
        return any(self._only_in_files(each.kind) for each in self.ops)

    @staticmethod
    def _only_in_files(kind: str | type[Op] | Operator) -> bool:
        return kind.core_op is None if isinstance(kind, Operator) else isinstance(kind, str)

    def kinds(self, part: OpPattern) -> tuple[str | None, Op | type[Op] | None]:
        """The name of the file op, and the core op or its class, that the part stands for."""
        if not isinstance(part.kind, Operator):
            return (part.kind, None) if isinstance(part.kind, str) else (None, part.kind)
        name, core = part.kind
        if self.names_core_ops == self.names_file_ops:
            return name, core
        return (None, core) if self.names_core_ops else (name, None)

    @cached_property
    def anchors(self) -> list[OpPattern]:
        """The ops at which a match begins."""
        return cast("list[OpPattern]", list(dict.fromkeys(heads(self.roots[0]))))

    @cached_property
    def links(self) -> list[list[tuple[object, int]]]:
        """For each root after the first, what it shares with earlier ones, nearest first.

        Each is an identity, and the number of nodes from there down to the root.
        """
        found: list[list[tuple[object, int]]] = []
        for count, root in enumerate(self.roots[1:], 1):
            earlier = set(map(identity, parts_under(*self.roots[:count])))
            shared = dict.fromkeys(_ways_up(root, earlier, 0))
            found.append(sorted(shared, key=lambda link: link[1]))
        return found


def _ways_up(part: WirePattern, known: set[object], depth: int) -> Iterator[tuple[object, int]]:
    if identity(part) in known and isinstance(part, AnyWire | AnyConstant | NamedWire | OpPattern):
        yield identity(part), depth
    else:
        for child in part.children:
            yield from _ways_up(child, known, depth + isinstance(part, OpPattern))
