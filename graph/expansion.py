"""File ops, and the expansions that say what they mean in core ops."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, cast

import numpy as np

from .axes import AxesMapping
from .builder import Builder
from .dtypes import Array, DType
from .element import Element, opaque
from .errors import CONFLICTS, FactError, Undetermined, Unsupported
from .evaluator import run_node, run_nodes, schedule
from .facts import Fact, Outline
from .node import Node, Wire
from .op import Context, Op, guessed_traits
from .ops.sources import Source
from .requirements import Requirement
from .solver import Solver, Tensor
from .symbolic import typical_value
from .traits import OF_ALL_PARTS, OF_ANY_PART, Purpose, Trait, Traits, Use, combined, counting
from .uses import readers_among, uses_below
from .validity import Defect

Rules = Callable[[Solver, Any, Sequence[Tensor], Sequence[Tensor]], None]
Wiring = Callable[..., Wire | Sequence[Wire]]
Declared = Traits | Callable[..., Traits]
"""Traits, or `traits(op, *facts)`, for an op that cannot be wired."""

_NO_TRAITS = Traits()


@dataclass(frozen=True)
class Expansion:
    """`rules(solver, op, inputs, outputs)` constrains facts; `wire(builder, op, *inputs)` lowers.

    `reads` lists the inputs whose values the wiring looks at, such as the shape of a Reshape. A
    wiring that cannot work with what is known raises Undetermined, and the node stays as it is.
    """

    wire: Wiring
    rules: Rules | None = None
    reads: tuple[int, ...] = ()
    traits: Declared = _NO_TRAITS


@dataclass(frozen=True)
class Kernel:
    """`run(context, op, *arrays)` computes a file op that stays in the graph as it is.

    `facts(op, *facts)` describes its outputs, and may raise Undetermined. Both give one result,
    or a tuple of which the node takes as many as it has outputs. `axes(op, output, *facts)`
    gives its axes mapping, and `requires(op, *facts)` what it needs of the sizes.
    `define(builder, op, *inputs)` wires it from the simpler file ops that it stands for.
    """

    run: Callable[..., Any]
    facts: Callable[..., Fact | tuple[Fact, ...]] | None = None
    axes: Callable[..., AxesMapping | None] | None = None
    pure: bool = True
    traits: Declared = _NO_TRAITS
    requires: Callable[..., list[Requirement]] | None = None
    define: Wiring | None = None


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

    def defect(self, inputs: Sequence[Fact]) -> Defect | None:
        """The rule of its format that a node with these inputs would break."""
        return None

    @property
    def output_count(self) -> int:
        return 1

    @property
    def version(self) -> int:
        """The release of its format in which the op last changed, or 0 if there are none."""
        return 0

    @property
    def declared_version(self) -> int:
        """The release that its file asks for."""
        return self.version

    def _usual_settings(self) -> dict[str, Any]:
        return self.defaults()

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        """The inputs at the positions that the format gives them, with None for any left out."""
        return list(inputs)

    @property
    def has_blanks(self) -> bool:
        """Whether an input is left out before one that is given."""
        return False

    @property
    def input_names(self) -> Sequence[str]:
        """What its format calls the input at each position, if it says."""
        return ()

    @property
    def namespace(self) -> str:
        """Who defines it, if that is not its format."""
        return ""

    @property
    def adds_axes(self) -> bool:
        """Whether the axes that it names are those of its output."""
        return False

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

    def define(self, builder: Builder, inputs: Sequence[Wire]) -> Sequence[Wire] | None:
        """Its outputs by the simpler file ops that its kernel stands for, if it names them."""
        if not (self.kernel and self.kernel.define):
            return None
        wired = self.kernel.define(builder, self, *self.arguments(inputs))
        return [wired] if isinstance(wired, Wire) else wired[: self.output_count]

    def retyped(self, types: Mapping[DType, DType], array: Callable[[Array], Array]) -> FileOp:
        """The op with other dtypes in its settings. `array` replaces an array that has one."""
        return self

    def quantizers(self, levels: DType, scale: DType) -> tuple[Op, Op]:
        """If it quantizes or dequantizes: an op that does each, along the same axis."""
        raise Undetermined(f"{self.label} has no inverse")

    def wire_alone(self, inputs: Sequence[Fact], wide: bool = False) -> Wired:
        """Its expansion outside any graph. Raises Undetermined."""
        given = _placeholders(inputs)
        builder = Builder(wide=wide)
        outputs = self.wire(builder, given)
        return Wired(given, schedule(outputs, set(given)), outputs, builder.demanded)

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

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element | None:
        """Only what its kernel's axes mapping tells. An expansion's core ops tell the rest."""
        if (
            not (self.kernel and self.kernel.axes)
            or self.output_count > 1
            or self.unsettled(inputs)
        ):
            return None
        mapping = self.kernel.axes(self, output, *self.arguments(inputs))
        return mapping and opaque(self, mapping, inputs, output)

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        if not self.unsettled(inputs) and (wired := self.wired(inputs)):
            return wired.requirements
        declared = self.kernel and self.kernel.requires
        return declared(self, *self.arguments(inputs)) if declared else []

    def wired(self, inputs: Sequence[Fact]) -> Wired | None:
        """Its expansion, if that can be wired. It is cached, and so does not see weights."""
        return _wired(self, self.expansion, Outline(inputs), False) if self.expansion else None

    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        """Those of its expansion, or a guess if that cannot be wired, and what it declares."""
        own = self._declared(inputs)
        with suppress(*CONFLICTS):
            if wired := self.wired(inputs):
                unread = {Use(use.slot, Purpose.MEASURED) for use in own.uses}
                found = (use for use in wired.traits.uses if use not in unread)
                return replace(wired.traits, uses=tuple(dict.fromkeys((*found, *own.uses))))
        if Trait.MOVES in own:
            return own
        guess = guessed_traits(inputs, outputs)
        terms, operations = guess.terms if own.terms == 1 else own.terms, own.operations
        return Traits(own.flags | guess.flags, own.uses, terms, operations or guess.operations)

    def _declared(self, inputs: Sequence[Fact]) -> Traits:
        """With its uses by slot. What the wiring reads is a count, unless it is declared."""
        own, declared = _NO_TRAITS, self.declared_traits
        with suppress(Undetermined, *CONFLICTS):
            given = self.arguments(inputs)
            own = declared if isinstance(declared, Traits) else declared(self, *given)
        reads = set(self.expansion.reads if self.expansion else ())
        uses = own.uses + counting(*reads.difference(use.slot for use in own.uses)).uses
        slots = dict(enumerate(self.arguments(range(len(inputs)))))
        present = (use for use in uses if slots.get(use.slot) is not None)
        return replace(own, uses=tuple(use._replace(slot=slots[use.slot]) for use in present))

    @property
    def declared_traits(self) -> Declared:
        """They count inputs by the positions that the format gives them."""
        sources = filter(None, (self.kernel, self.expansion))
        return next((each.traits for each in sources if each.traits != _NO_TRAITS), _NO_TRAITS)

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        wired = None
        if expansion := self.expansion:
            exposed = self._exposed(expansion.reads, len(inputs))
            facts = (_concrete(value, slot in exposed) for slot, value in enumerate(inputs))
            wired = _wired(self, expansion, Outline(facts, exposed), context.wide)
        if wired:
            values = dict(zip(wired.inputs, inputs, strict=True))
            return run_nodes(wired.nodes, wired.outputs, values, context)
        if self.kernel:
            return self.taken(self.kernel.run(context, self, *self.arguments(inputs)))
        return self.run_unwired(inputs, context)

    def _exposed(self, reads: tuple[int, ...], count: int) -> Container[int]:
        """Which of the inputs that are present the wiring reads."""
        slots = self.arguments(range(count)) if reads else ()
        return [slot for position, slot in enumerate(slots) if position in reads]


def run_by_reference(node: Node[Op], inputs: Sequence[Array], context: Context) -> Sequence[Array]:
    """Like `run_node`, but by the format's own definition where the op has one."""
    defined = isinstance(node.op, FileOp) and node.op.pure and node.op.reference(inputs, context)
    return defined or run_node(node, inputs, context)


_OUTSIDE = Node("input", Source(Fact()), (), ())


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


@dataclass(frozen=True)
class Wired:
    """The nodes that a file op stands for, producers first."""

    inputs: Sequence[Wire]
    nodes: Sequence[Node[Op]]
    outputs: Sequence[Wire]
    demanded: Sequence[Requirement] = ()  # by the op, though its nodes would run without

    @cached_property
    def traits(self) -> Traits:
        inner = [node.traits for node in self.nodes if node.is_operation]
        readers = readers_among(self.nodes)
        uses: list[Use] = []
        for slot, wire in enumerate(self.inputs):
            carriers, found = uses_below(wire, readers)
            uses += (use._replace(slot=slot) for use in found)
            if not carriers.isdisjoint(self.outputs):
                uses.append(Use(slot, Purpose.CARRIED))
            elif wire not in readers:
                uses.append(Use(slot, Purpose.MEASURED))
        flags = inner[0].flags if len(inner) == 1 else combined([each.flags for each in inner])
        if [wire for node in self.nodes for wire in node.inputs] != list(self.inputs):
            flags &= OF_ALL_PARTS | OF_ANY_PART | Trait.QUANTIZES | Trait.DEQUANTIZES
        terms = max((each.terms for each in inner), key=typical_value, default=1)
        return Traits(flags, tuple(uses), terms, sum(each.operations for each in inner))

    @cached_property
    def requirements(self) -> list[Requirement]:
        return [*self.demanded, *(each for node in self.nodes for each in requirements_of(node))]


def requirements_of(node: Node[Op]) -> list[Requirement]:
    """What the node needs of the sizes, as far as that is known."""
    with suppress(Undetermined, *CONFLICTS):
        return node.op.requires(node.input_facts, node.output.fact) if node.inputs else []
    return []


@lru_cache(maxsize=8192)
def _wired(op: FileOp, _: Expansion, outline: Outline, wide: bool) -> Wired | None:
    """The expansion is in the key since users can change it."""
    with suppress(Undetermined):
        return op.wire_alone(outline.facts, wide)
    return None
