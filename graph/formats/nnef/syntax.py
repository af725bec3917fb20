"""The syntax tree of an NNEF document."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class TextPosition(NamedTuple):
    line: int
    column: int


@dataclass(slots=True)
class Literal:
    value: bool | int | float | str | list[int | float]


@dataclass(slots=True)
class Identifier:
    name: str
    place: TextPosition


@dataclass(slots=True)
class ArrayOf:
    items: list[Syntax]


@dataclass(slots=True)
class TupleOf:
    items: list[Syntax]


@dataclass(slots=True)
class Prefixed:
    operator: str
    operand: Syntax


@dataclass(slots=True)
class Chain:
    """`first op operand op operand…` as it is written, before precedence is applied."""

    first: Syntax
    rest: list[tuple[str, Syntax]]


@dataclass(slots=True)
class Conditional:
    then: Syntax
    condition: Syntax
    otherwise: Syntax


@dataclass(slots=True)
class Comprehension:
    """Its loops run in step with each other; they do not nest."""

    loops: list[tuple[str, Syntax]]
    condition: Syntax | None
    item: Syntax


@dataclass(slots=True)
class Subscript:
    sequence: Syntax
    index: Syntax


@dataclass(slots=True)
class SubscriptRange:
    sequence: Syntax
    start: Syntax | None
    end: Syntax | None


@dataclass(slots=True)
class Invocation:
    name: str
    generic: str | None
    positional: list[Syntax]
    keywords: list[tuple[str, Syntax]]
    place: TextPosition


Syntax: TypeAlias = (
    Literal
    | Identifier
    | ArrayOf
    | TupleOf
    | Prefixed
    | Chain
    | Conditional
    | Comprehension
    | Subscript
    | SubscriptRange
    | Invocation
)


@dataclass(slots=True)
class Assignment:
    target: Syntax
    value: Syntax
    place: TextPosition


@dataclass(slots=True)
class Parameter:
    name: str
    is_tensor: bool
    default: Syntax | None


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
    place: TextPosition


@dataclass(slots=True)
class Document:
    extensions: list[Extension]
    fragments: dict[str, Fragment]
    name: str
    inputs: list[Identifier]
    outputs: list[Identifier]
    body: list[Assignment]
