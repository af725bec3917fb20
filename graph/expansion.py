"""File ops, and the expansions that say what they mean in core ops."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from .axes import AxesMapping
from .builder import Builder
from .dtypes import Array
from .errors import FactError, Undetermined, Unsupported
from .evaluator import run_node, schedule
from .facts import Fact
from .node import Node, Wire
from .op import Context, Op
from .solver import Solver, Tensor

Rules = Callable[[Solver, Any, Sequence[Tensor], Sequence[Tensor]], None]
Wiring = Callable[..., Wire | Sequence[Wire]]


@dataclass(frozen=True)
class Expansion:
    """`rules(solver, op, inputs, outputs)` constrains facts; `wire(builder, op, *inputs)` lowers.

    `reads` lists the inputs whose values the wiring looks at, such as the shape of a Reshape. A
    wiring that cannot work with what is known raises Undetermined, and the node stays as it is.
    """

    wire: Wiring
    rules: Rules | None = None
    reads: tuple[int, ...] = ()


@dataclass(frozen=True)
class Kernel:
    """`run(context, op, *arrays)` computes a file op that stays in the graph as it is.

    `facts(op, *facts)` describes its outputs, and may raise Undetermined. Both give one result,
    or a tuple of which the node takes as many as it has outputs. `axes(op, output, *facts)`
    gives its axes mapping.
    """

    run: Callable[..., Any]
    facts: Callable[..., Fact | tuple[Fact, ...]] | None = None
    axes: Callable[..., AxesMapping | None] | None = None
    pure: bool = True


class FileOp(Op):
    """An op as a file has it. With an expansion, its facts and its kernel come from the wiring."""

    @property
    def expansion(self) -> Expansion | None:
        return None

    @property
    def kernel(self) -> Kernel | None:
        """What runs when there is no expansion, or when it cannot be wired."""
        return None

    @property
    def undefined(self) -> bool:
        """Whether nothing at all says what it computes, not even a reference."""
        return False

    @property
    def output_count(self) -> int:
        return 1

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        """The inputs at the positions that the format gives them, with None for any left out."""
        return list(inputs)

    def reference(self, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
        """The outputs by a definition that is not our wiring, or None if the format has none."""
        return None

    def infer_unwired(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """What the format knows about the outputs when the op cannot be wired."""
        return [Fact()] * self.output_count

    def run_unwired(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        outputs = self.reference(inputs, context)
        if outputs is None:
            raise Unsupported(f"there is no kernel for {self.label}")
        return outputs

    def wire(self, builder: Builder, inputs: Sequence[Wire]) -> Sequence[Wire]:
        if self.expansion is None:
            raise Undetermined(f"{self.label} has no expansion")
        wired = self.expansion.wire(builder, self, *self.arguments(inputs))
        wires = [wired] if isinstance(wired, Wire) else wired
        if len(wires) != self.output_count:
            raise FactError(f"it has {self.output_count} outputs, but wires {len(wires)}")
        return wires

    def solve(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Apply the expansion's rules, which may teach something about either side."""
        if self.expansion and self.expansion.rules:
            self.expansion.rules(Solver(self.label), self, self.arguments(inputs), outputs)

    def infer_by_rules(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> list[Fact]:
        tensors = [Tensor(f"output {k}", fact, "inference") for k, fact in enumerate(outputs)]
        self.solve([Tensor(f"input {k}", f, f"input {k}") for k, f in enumerate(inputs)], tensors)
        return [tensor.fact() for tensor in tensors]

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        try:
            return [wire.fact for wire in self.wire(Builder(), _placeholders(inputs))]
        except Undetermined:
            return self.infer_by_rules(inputs, self._own_facts(inputs))

    def _own_facts(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        if self.kernel and self.kernel.facts:
            with suppress(Undetermined):
                return self.taken(self.kernel.facts(self, *self.arguments(inputs)))
        return self.infer_unwired(inputs)

    def taken(self, results: Any) -> Sequence[Any]:
        """The node's outputs, from one result or from a tuple of all that the op can give."""
        offered = cast("tuple[Any, ...]", results) if isinstance(results, tuple) else (results,)
        if len(offered) < self.output_count:
            raise FactError(f"it has {self.output_count} outputs, but gives {len(offered)}")
        return offered[: self.output_count]

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping | None:
        if (
            self.kernel
            and self.kernel.axes
            and self.output_count == 1
            and not self.unsettled(inputs)
        ):
            return self.kernel.axes(self, output, *self.arguments(inputs))
        return None

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        scratch = None
        if expansion := self.expansion:
            signature = _Signature(inputs, self._exposed(expansion.reads, len(inputs)))
            scratch = _scratch_graph(self, expansion, signature, context.wide)
        if scratch is None and self.kernel:
            return self.taken(self.kernel.run(context, self, *self.arguments(inputs)))
        if scratch is None:
            return self.run_unwired(inputs, context)
        values = dict(zip(scratch.inputs, inputs, strict=True))
        for node in scratch.nodes:
            results = run_node(node, [values[wire] for wire in node.inputs], context)
            values.update(zip(node.outputs, results, strict=True))
        return [values[wire] for wire in scratch.outputs]

    def _exposed(self, reads: tuple[int, ...], count: int) -> Container[int]:
        """Which of the inputs that are present the wiring reads."""
        slots = self.arguments(range(count)) if reads else ()
        return [slot for position, slot in enumerate(slots) if position in reads]


def run_by_reference(
    nodes: Iterable[Node[Op]], values: dict[Wire, Array], context: Context
) -> None:
    """Add the nodes' outputs to `values`, each by its format's definition where it has one."""
    for node in nodes:
        op, given = node.op, [values[wire] for wire in node.inputs]
        results = op.reference(given, context) if isinstance(op, FileOp) and op.pure else None
        values.update(zip(node.outputs, results or run_node(node, given, context), strict=True))


_OUTSIDE = Node("input", Op(), (), ())


def _placeholders(facts: Sequence[Fact]) -> Sequence[Wire]:
    return [Wire(_OUTSIDE, slot, f"input {slot}", fact) for slot, fact in enumerate(facts)]


def _concrete(value: Any, exposed: bool) -> Fact:
    if isinstance(value, np.ndarray):
        array = cast("Array", value)
        return Fact.of(array) if exposed else Fact(array.dtype, array.shape)
    if isinstance(value, list):
        items = cast("list[Any]", value)
        return Fact(items=tuple(_concrete(item, False) for item in items))
    return Fact()


def _value_key(value: Any, exposed: bool = False) -> Hashable:
    if isinstance(value, np.ndarray):
        array = cast("Array", value)
        return array.dtype, array.shape, exposed and array.tobytes()
    return tuple(map(_value_key, cast("list[Any]", value))) if isinstance(value, list) else None


class _Signature:
    """All that a wiring may know about some values. It does not keep the others alive."""

    def __init__(self, values: Sequence[Any], exposed: Container[int]) -> None:
        self.facts = [_concrete(value, slot in exposed) for slot, value in enumerate(values)]
        self.key = tuple(_value_key(value, slot in exposed) for slot, value in enumerate(values))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Signature) and self.key == other.key


class _Scratch(NamedTuple):
    inputs: Sequence[Wire]
    nodes: Sequence[Node[Op]]
    outputs: Sequence[Wire]


@lru_cache(maxsize=8192)
def _scratch_graph(op: FileOp, _: Expansion, signature: _Signature, wide: bool) -> _Scratch | None:
    """The op wired for these very shapes. The expansion is in the key since users can change it."""
    inputs = _placeholders(signature.facts)
    try:
        outputs = op.wire(Builder(wide=wide), inputs)
    except Undetermined:
        return None
    return _Scratch(inputs, schedule(outputs, set(inputs)), outputs)
