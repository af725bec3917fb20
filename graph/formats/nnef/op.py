"""An invocation in an NNEF file, and the table of what each operation expands to."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np

from ...builder import Builder
from ...dtypes import DType, short_name
from ...expansion import Expansion, FileOp, Wiring
from ...node import Wire
from ...op import content_key
from ...symbolic import Dim
from ..registering import F, registers

# A wiring's parameters are the operation's signature. `arguments.py` converts by these names.
Operand: TypeAlias = Wire  # all the operands of one invocation are brought to one dtype
Operands: TypeAlias = Sequence[Wire]
Wires: TypeAlias = Sequence[Wire]
Ints: TypeAlias = tuple[int, ...]
Dims: TypeAlias = tuple[Dim, ...]
Extent: TypeAlias = Dim | Wire  # a scalar, unless it is an integer that is known while loading
Extents: TypeAlias = Dims | Wire  # a vector of int64, if only a run can tell the sizes
Padding: TypeAlias = tuple[tuple[Dim, Dim], ...]
Datum: TypeAlias = DType  # in the file, one of tract's names such as "f32"
Generic: TypeAlias = DType  # the `<scalar>` after the operation's name
WrittenForTract: TypeAlias = bool  # not an argument, but a property of the whole document


@dataclass(frozen=True)
class Sliding:
    """A wiring's parameter `sliding` stands for these four, which every windowed operation has."""

    border: str = "constant"
    padding: Padding = ()  # an empty one is automatic
    stride: Ints = ()
    dilation: Ints = ()


PLAIN_SLIDING = Sliding()
_SLIDING = inspect.signature(Sliding).parameters


@dataclass(frozen=True)
class Operation:
    wire: Wiring
    results: int | Callable[..., int]

    @property
    def gives_array(self) -> bool:
        return callable(self.results)

    def count(self, **arguments: Any) -> int:
        return self.results(**arguments) if callable(self.results) else self.results

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """By their names in NNEF, where `lambda` is no keyword."""
        _builder, *parameters = inspect.signature(self.wire).parameters.values()
        groups = (_SLIDING.values() if each.name == "sliding" else [each] for each in parameters)
        return {each.name.rstrip("_"): each for group in groups for each in group}


OPERATIONS: dict[str, Operation] = {}


def operation(*names: str, results: int | Callable[..., int] = 1) -> Callable[[F], F]:
    """Register `wire(builder, ...)`, whose other parameters are those of the operation.

    For an operation that gives an array, `results` tells its length from those parameters.
    """
    return registers(OPERATIONS, names, lambda wire: Operation(wire, results))


@dataclass(frozen=True)
class Slot:
    """Stands for one of the node's inputs among its arguments."""

    index: int

    def __repr__(self) -> str:
        return f"#{self.index}"


def _replaced(argument: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(_replaced(item, kind, replace) for item in cast("Sequence[Any]", argument))
    return replace(argument) if isinstance(argument, kind) else argument


def split_inputs(arguments: dict[str, Any]) -> tuple[dict[str, Any], list[Wire]]:
    """The arguments with a slot for each wire, and those wires."""
    inputs: list[Wire] = []

    def slot(wire: Wire) -> Slot:
        inputs.append(wire)
        return Slot(len(inputs) - 1)

    return {name: _replaced(value, Wire, slot) for name, value in arguments.items()}, inputs


class Invoked(FileOp):
    name: str
    attributes: dict[str, Any]
    outputs: int = 1

    @property
    def output_count(self) -> int:
        return self.outputs

    @property
    def label(self) -> str:
        return self.name

    def settings(self) -> dict[str, Any]:
        return self.attributes

    @cached_property
    def key(self) -> Hashable:
        return type(self), self.name, content_key(self.attributes), self.outputs

    def readable_settings(self) -> dict[str, Any]:
        return {
            name: short_name(cast("DType", value)) if isinstance(value, np.dtype) else value
            for name, value in self.attributes.items()
            if name != "for_tract" and not _only_slots(value)
        }

    def _usual_settings(self) -> dict[str, Any]:
        parameters = OPERATIONS[self.name].parameters if self.name in OPERATIONS else {}
        return {name: parameter.default for name, parameter in parameters.items()}


def _only_slots(value: Any) -> bool:
    items = cast("tuple[Any, ...]", value) if isinstance(value, tuple) else (value,)
    return all(isinstance(item, Slot) for item in items)


class NnefOp(Invoked):
    """One of `OPERATIONS`. The attributes leave out what equals the default."""

    @property
    def expansion(self) -> Expansion:
        return _EXPANSION


class Opaque(Invoked):
    """An unknown operation. It shows in the graph, but cannot be run."""

    @property
    def pure(self) -> bool:
        return False

    @property
    def undefined(self) -> bool:
        return True


def wire_operation(b: Builder, op: NnefOp, *inputs: Wire) -> Wire | Sequence[Wire]:
    def wire(slot: Slot) -> Wire:
        return inputs[slot.index]

    arguments = {name: _replaced(value, Slot, wire) for name, value in op.attributes.items()}
    operation = OPERATIONS[op.name]
    if operation.parameters.keys() >= _SLIDING.keys():
        arguments["sliding"] = Sliding(**{k: arguments.pop(k) for k in _SLIDING if k in arguments})
    return operation.wire(b, **arguments)


_EXPANSION = Expansion(wire_operation)
