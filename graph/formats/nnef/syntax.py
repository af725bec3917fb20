"""The syntax tree of an NNEF document."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Place(NamedTuple):
    line: int
    column: int


@dataclass(slots=True)
class Literal:
    value: bool | int | float | str | list[int | float]


@dataclass(slots=True)
class Identifier:
    name: str
    place: Place


@dataclass(slots=True)
class ArrayOf:
    items: list[Expression]


@dataclass(slots=True)
class TupleOf:
    items: list[Expression]


@dataclass(slots=True)
class Prefixed:
    operator: str
    operand: Expression


@dataclass(slots=True)
class Chain:
    """`first op operand op operand…` as it is written, before precedence is applied."""

    first: Expression
    rest: list[tuple[str, Expression]]


@dataclass(slots=True)
class Conditional:
    then: Expression
    condition: Expression
    otherwise: Expression


@dataclass(slots=True)
class Comprehension:
    """Its loops run in step with each other; they do not nest."""

    loops: list[tuple[str, Expression]]
    condition: Expression | None
    item: Expression


@dataclass(slots=True)
class Item:
    sequence: Expression
    index: Expression


@dataclass(slots=True)
class Span:
    sequence: Expression
    start: Expression | None
    end: Expression | None


@dataclass(slots=True)
class Invocation:
    name: str
    generic: str | None
    positional: list[Expression]
    keywords: list[tuple[str, Expression]]
    place: Place


Expression: TypeAlias = (
    Literal
    | Identifier
    | ArrayOf
    | TupleOf
    | Prefixed
    | Chain
    | Conditional
    | Comprehension
    | Item
    | Span
    | Invocation
)


@dataclass(slots=True)
class Assignment:
    target: Expression
    value: Expression
    place: Place


@dataclass(slots=True)
class Parameter:
    name: str
    is_tensor: bool
    default: Expression | None


@dataclass(slots=True)
class Fragment:
    name: str
    generic: str | None
    parameters: list[Parameter]
    results: list[Parameter]
    body: list[Assignment] | None


@dataclass(slots=True)
class Extension:
    name: str
    argument: str
    place: Place


@dataclass(slots=True)
class Document:
    extensions: list[Extension]
    fragments: dict[str, Fragment]
    name: str
    inputs: list[Identifier]
    outputs: list[Identifier]
    body: list[Assignment]
