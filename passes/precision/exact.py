"""The model that the second one would be if its casts and quantizers lost nothing.

Each wire of the second model gets the exact wire whose value it stands for. A wire of levels also
has a coding: the scale and the zero point that its producer used. A cast, a quantizer, and a
dequantizer that uses that same coding add no exact node, and are called edges.

    q = Quantize(x, s, z)            x
    p = MaxPool(q)                   m = MaxPool(x)
    r = QLinearConv(p, s, z, W, …)   c = Conv(m, the original of W)
    y = Dequantize(r, 2 t, u)        y = Mul(c, 2), if the QLinearConv wrote r with the scale t

An op on levels is read through its definition in quantizers and float ops. Some wires have no
meaning until a later node gives the scale, and wait for it: constant levels, what is gathered from
them, and the sums of an integer product.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple, cast

import numpy as np

from ...graph import Context, EvaluationError, Fact, FileOp, Graph, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.builder import Builder
from ...graph.dtypes import Array, DType
from ...graph.errors import Undetermined
from ...graph.evaluator import compute, run_node, schedule
from ...graph.ops import Binary, Source
from ...graph.symbolic import typical_value
from ...graph.traits import Purpose, Trait
from .alignment import Alignment, bounds_of
from .constants import Original, Originals, Rounded, read_rounded
from .narrowing import (
    Widening,
    casts,
    computes_on_levels,
    dequantizes,
    holds_floats,
    may_hold_levels,
    quantizes,
)

_MUL = Binary("mul")


class Coding(NamedTuple):
    """Levels are reals divided by `scale`, plus `zero`. `op` says along which axis."""

    op: FileOp
    scale: Wire
    zero: Wire | None

    @staticmethod
    def of(node: Node[Op]) -> "Coding":
        """A dynamic quantizer gives what any other reads."""
        scale, zero = (*(node.outputs[1:] or node.inputs[1:]), None)[:2]
        return Coding(cast("FileOp", node.op), cast("Wire", scale), zero)


@dataclass
class Restoration:
    """What the first model has, and what was made of it. Bodies share it with their model."""

    first: Graph
    widening: Widening
    originals: Originals
    left_clamped: Container[object] = ()  # those whose original is not put back
    clamped: list[object] = field(default_factory=list[object])  # wires, or nodes for attributes
    unmatched: dict[Op, Wire] = field(default_factory=dict[Op, Wire])  # narrow, by exact constant
    found: dict[object, tuple[Original, bool, bool]] = field(
        default_factory=dict[object, tuple[Original, bool, bool]]
    )


class ExactModel:
    """Raises Undetermined if the second model does something to levels that has no meaning here."""

    def __init__(
        self,
        narrow: Graph,
        restoration: Restoration,
        alignment: Alignment | None = None,
        captured: Sequence[Fact] = (),
    ) -> None:
        self.narrow = narrow
        self.reals: dict[Wire, Wire] = {}
        self.codings: dict[Wire, Coding] = {}
        self.made: dict[Node[Op], list[Node[Op]]] = defaultdict(list)  # operations only
        self.edges: set[Node[Op]] = set()
        self.rounded: set[Wire] = set()  # constants, and wires that follow from them alone
        self.narrowed: set[Node[Op]] = set()  # not by the types of their wires, but inside
        self._restoration, self._widening = restoration, restoration.widening
        self._alignment = alignment or Alignment(restoration.first)
        self._builder = Builder()
        self._waiting: set[Wire] = set()
        self._literals: dict[Wire, Wire] = {}  # for each of either model
        self._clamps: dict[Wire, Wire] = {}
        facts = dict(zip(narrow.inputs[::-1], captured[::-1], strict=False))
        for wire in narrow.inputs:
            self._add_input(wire, facts.get(wire))
        inputs = [self.reals[wire] for wire in narrow.inputs]
        if not alignment:
            self._alignment.wires.update(zip(inputs, restoration.first.inputs, strict=False))
        live = set(schedule(narrow.outputs.values(), set(narrow.inputs)))
        for node in filter(live.__contains__, narrow.nodes):
            self._owner = node
            self._visit(node)
        outputs = {name: self._exact(wire) for name, wire in narrow.outputs.items()}
        needed = {*schedule([*inputs, *outputs.values()])}
        nodes = [node for node in self._builder.nodes if node in needed]
        self.graph = Graph(
            nodes,
            inputs,
            outputs,
            narrow.name,
            restoration.first.header if not alignment else narrow.header,
        )

    def is_narrow(self, wire: Wire) -> bool:
        narrow = wire.fact.known_dtype in self._widening
        return narrow or wire in self.codings or wire in self.rounded or wire in self._waiting

    def _add_input(self, wire: Wire, fact: Fact | None) -> None:
        default = wire.default
        if default is not None and default.dtype in self._widening:
            default = self._widened(wire.node, default)
        source = Source(fact or self._wide(wire.fact), default)
        self.reals[wire] = self._builder.add_like(wire.node, source, ()).output

    def _visit(self, node: Node[Op], defining: bool = False) -> None:
        constant = all(map(self._is_constant, node.inputs))
        if node.is_literal:
            if node.output.fact.dtype in self._widening:
                self.rounded.add(node.output)
        elif constant and (defining or dequantizes(node) or quantizes(node) or self._recasts(node)):
            self.rounded.update(node.outputs)
        elif quantizes(node):
            self._quantize(node)
        elif dequantizes(node):
            self._dequantize(node)
        elif computes_on_levels(node):
            self._define(node)
        elif self._recasts(node):
            self.reals[node.output] = self._exact(node.inputs[0])
            self.edges.add(node)
        elif not self._waiting.isdisjoint(node.inputs) or self._moves_stored_levels(node):
            self._wait(node)
        elif coded := [wire for wire in node.inputs if wire in self.codings]:
            self._on_levels(node, self.codings[coded[0]])
        else:
            self._copy(node, spelled=defining)

    def _is_constant(self, wire: Wire) -> bool:
        return wire in self.rounded or (not wire.node.inputs and wire.fact.value is not None)

    def _recasts(self, node: Node[Op]) -> bool:
        """Whether it casts between floats that are one type in the exact model."""
        if len(node.inputs) != 1 or not holds_floats(node.output):
            return False
        was, now = (wire.fact.known_dtype for wire in (node.inputs[0], node.output))
        return was != now and self._precise(was) == self._precise(now) and casts(node)

    def _precise(self, dtype: DType | None) -> DType | None:
        return dtype if dtype is None else self._widening.get(dtype, dtype)

    def _wide(self, fact: Fact) -> Fact:
        if fact.items is not None:
            return Fact(items=tuple(map(self._wide, fact.items)))
        narrow = fact.known_dtype in self._widening
        return Fact(self._precise(fact.dtype), fact.known_shape) if narrow else fact

    # Nodes and constants

    def _copy(
        self, node: Node[Op], *, spelled: bool = False, given: dict[Wire, Wire] | None = None
    ) -> None:
        """The node on exact inputs, or on those that are `given`."""
        given = given or {}
        varying = (w for w in node.inputs if w in given or not self._is_constant(w))
        known = [given.get(wire) or self._exact(wire) for wire in varying]
        near = self._alignment.candidates(node.op, known)
        likely = [wire for each in near for wire in each.inputs]
        inputs = [given.get(wire) or self._exact(wire, likely) for wire in node.inputs]
        op = node.op
        if isinstance(op, FileOp):
            op = op.retyped(self._widening, partial(self._widened, node))
        if isinstance(op, BodyOp):
            op = self._with_exact_bodies(node, op, inputs)
        op = self._alignment.spelled(op) if spelled else op
        facts = [self._wide(wire.fact) for wire in node.outputs]
        if any(wire in self.codings for wire in node.outputs):
            facts = [
                fact if fact.known_dtype is None else Fact(None, fact.known_shape) for fact in facts
            ]
        model = Node(self._owner.name if spelled else node.name, op, (), facts)
        for wire, named in zip(model.outputs, node.outputs, strict=True):
            wire.name = self._owner.output.name if spelled and not wire.slot else named.name
        copy = self._note(self._builder.add_like(model, op, inputs))
        self.reals.update(zip(node.outputs, copy.outputs, strict=True))

    def _note(self, node: Node[Op]) -> Node[Op]:
        self.made[self._owner].append(node)
        self._alignment.note(node)
        return node

    def _with_exact_bodies(self, node: Node[Op], op: BodyOp, inputs: Sequence[Wire]) -> BodyOp:
        if any(wire in self.codings or wire in self._waiting for wire in node.inputs):
            raise Undetermined(f"levels are handed to a body of {node.name}")
        captured = [wire.fact for wire in op.split(inputs)[1]]
        exact = {
            name: ExactModel(body, self._restoration, self._alignment, captured)
            for name, body in op.bodies.items()
        }
        if not any(each.differs for each in exact.values()):
            return op
        self.narrowed.add(node)
        return op.with_bodies({name: each.graph for name, each in exact.items()}, op.captures)

    @property
    def differs(self) -> bool:
        wires = (wire for node in self.narrow.nodes for wire in node.outputs)
        return bool(self.narrowed) or any(map(self.is_narrow, wires))

    def _exact(self, wire: Wire, likely: Sequence[Wire] = ()) -> Wire:
        if wire in self.reals:
            return self.reals[wire]
        if wire in self.rounded:
            return self._restored(wire, likely)
        if wire.node.is_literal:
            return self._literal(wire)
        if wire in self._waiting and _sums(wire):
            raise Undetermined(f"the integer sums in {wire.name} are used without their scale")
        owner, self._owner = self._owner, wire.node  # levels or a scale, as the numbers they are
        self._waiting.difference_update(wire.node.outputs)
        kept = {each: self.reals[each] for each in wire.node.outputs if each in self.reals}
        if kept:
            self._owner = owner
        self._copy(wire.node)
        self.reals.update(kept)
        self._owner = owner
        return self.reals[wire]

    def _literal(self, wire: Wire) -> Wire:
        if wire not in self._literals:
            self._literals[wire] = self._builder.add_like(wire.node, wire.node.op, ()).output
        return self._literals[wire]

    def _restored(self, wire: Wire, likely: Sequence[Wire]) -> Wire:
        if not holds_floats(wire) or (wire.node.inputs and may_hold_levels(wire)):
            return self._builder.const(compute([wire], {}, Context())[0], name=wire.name)
        original, matched = self._original(wire, partial(read_rounded, wire), likely)
        if original.wire and original.wire.node.is_literal:
            return self._literal(original.wire)
        if wire not in self._literals:
            self._literals[wire] = self._builder.const(original.value, name=wire.name)
        if not matched:
            self._restoration.unmatched[self._literals[wire].node.op] = wire
        return self._literals[wire]

    def _widened(self, holder: Node[Op], array: Array) -> Array:
        return self._original(holder, partial(Rounded, array, array.dtype), ())[0].value

    def _original(
        self, key: Wire | Node[Op], read: partial[Rounded], likely: Sequence[Wire]
    ) -> tuple[Original, bool]:
        """The constant for the exact model, and whether any of the first model rounds to it."""
        state = self._restoration
        if key not in state.found:
            rounded = read()
            dtype = key.fact.dtype if isinstance(key, Wire) else rounded.dtype
            dtype = self._widening.get(dtype, dtype)
            found = state.originals.find(rounded, dtype, likely)
            clamped = found is not None and rounded.clamps(found.value)
            own = found or Original(rounded.value.astype(dtype, copy=False))
            state.found[key] = own, found is not None, clamped
            state.clamped += [key] * clamped
        original, matched, _ = state.found[key]
        if key in state.left_clamped:
            return Original(read().value.astype(original.value.dtype)), True
        return original, matched

    # Levels

    def _quantize(self, node: Node[Op]) -> None:
        real = self._exact(node.inputs[0])
        self.codings[node.output] = Coding.of(node)
        self.reals[node.output] = self._clamps.get(real) or self._absorbed(node, real) or real
        if node not in self.made:
            self.edges.add(node)

    def _absorbed(self, node: Node[Op], real: Wire) -> Wire | None:
        """The first model's Relu or Clip, if the quantizer gives the same levels without it."""
        parameters = [wire.fact.value for wire in node.inputs[1:]]
        if not parameters or any(each is None or each.size != 1 for each in parameters):
            return None
        kept = {each.op.label for each in _readers_past_edges(self._owner.output)}
        clamp = self._alignment.clamp_below(real, kept)
        if clamp is None or (bounds := bounds_of(clamp)) is None:
            return None
        ends = np.array([*bounds, -np.inf, np.inf]).astype(node.inputs[0].fact.dtype)
        with np.errstate(all="ignore"):
            (levels,) = node.op.run([ends, *cast("list[Array]", parameters)], Context())
        if not np.array_equal(levels[:2], levels[2:]):
            return None
        inputs = [real if w.fact.value is None else self._stored(w) for w in clamp.inputs]
        self._clamps[real] = self._note(self._builder.add_like(clamp, clamp.op, inputs)).output
        return self._clamps[real]

    def _stored(self, wire: Wire) -> Wire:
        literal = wire.node.is_literal
        return self._literal(wire) if literal else self._builder.const(wire.fact.constant())

    def _dequantize(self, node: Node[Op]) -> None:
        levels = node.inputs[0]
        if levels in self._waiting and not _sums(levels):
            self._give_coding(levels, Coding.of(node))
        if levels not in self.codings:  # such as an image that the model takes as bytes
            self._copy(node)
            return
        self.reals[node.output] = self._recoded(levels, Coding.of(node))
        if node not in self.made:
            self.edges.add(node)

    def _recoded(self, levels: Wire, read: Coding) -> Wire:
        """What the levels are taken for, if they are read with this coding."""
        real, written = self.reals[levels], self.codings[levels]
        axes = [
            each.op.get("axis", 1) % max(1, len(levels.fact.known_shape or ()))
            for each in (written, read)
        ]
        aligned = read.scale.fact.size == 1 or axes[0] == axes[1]
        scaled, shifted = not _same(written.scale, read.scale), not _same(written.zero, read.zero)
        if aligned and not scaled and not shifted:
            return real
        number = partial(self._parameter, real)
        if scaled or not aligned:
            ratio = self._arithmetic(
                "div", number(read, read.scale), number(written, written.scale)
            )
            real = self._arithmetic("mul", real, ratio)
        if shifted or not aligned:
            steps = self._arithmetic("sub", number(written, written.zero), number(read, read.zero))
            shift = self._arithmetic("mul", steps, number(read, read.scale))
            real = self._arithmetic("add", real, shift)
        return real

    def _parameter(self, like: Wire, coding: Coding, wire: Wire | None) -> Wire:
        """A scale or a zero point as exact floats that broadcast against `like`."""
        dtype = like.fact.dtype
        if wire is not None and not self._is_constant(wire) and wire.fact.value is None:
            return self._builder.cast(self._exact(wire), dtype)
        value = np.zeros(()) if wire is None else _value(wire)
        if value.size > 1 and coding.op.get("block_size"):
            raise Undetermined(f"the blocks of {like.name} are read with other scales")
        trailing = (
            like.fact.rank - 1 - coding.op.get("axis", 1) % like.fact.rank if value.size > 1 else 0
        )
        return self._builder.const(
            value.reshape(*[-1] * (value.size > 1), *[1] * trailing)
            if value.size > 1
            else value.reshape(()),
            dtype,
        )

    def _arithmetic(self, kind: str, left: Wire, right: Wire) -> Wire:
        wire = self._builder.binary(kind, left, right, f"{self._owner.name}.{kind}")
        if left.fact.value is not None and right.fact.value is not None:
            return self._builder.const(compute([wire], {}, Context())[0])
        return self._note(wire.node).output

    def _on_levels(self, node: Node[Op], coding: Coding) -> None:
        """An op that moves or picks levels does the same to the reals."""
        coded = [wire for wire in node.inputs if wire in self.codings]
        dtype = coded[0].fact.dtype
        carried = [wire for wire in node.outputs if wire.fact.known_dtype == dtype]
        if not carried and not _only_ranks(node, coded):
            raise Undetermined(f"{node.op.label} {node.name} computes with levels as numbers")
        if carried and coding.scale.fact.size != 1:
            raise Undetermined(f"{node.op.label} {node.name} moves levels of several scales")
        alike = [wire for wire in node.inputs if wire.fact.known_dtype == dtype]
        given = {wire: self._read_as(wire, coding) for wire in alike}
        shift = None
        if carried and not _keeps_level(node, alike):  # it has a zero of its own, as a Pad does
            if Trait.BOUNDED not in node.traits:
                raise Undetermined(f"{node.op.label} {node.name} computes with levels as numbers")
            if not _same(coding.zero, None):
                number = partial(self._parameter, given[coded[0]], coding)
                shift = self._arithmetic("mul", number(coding.zero), number(coding.scale))
                given = {wire: self._arithmetic("add", real, shift) for wire, real in given.items()}
        self.codings.update(dict.fromkeys(carried, coding))
        self._copy(node, given=given)
        for wire in carried if shift else ():
            self.reals[wire] = self._arithmetic("sub", self.reals[wire], cast("Wire", shift))

    def _read_as(self, levels: Wire, coding: Coding) -> Wire:
        if levels in self._waiting:
            self._give_coding(levels, coding)
        if levels in self.codings:
            return self._recoded(levels, coding)
        if not self._is_constant(levels):
            raise Undetermined(f"no scale is known for the levels in {levels.name}")
        op = coding.op.quantizers(levels.fact.dtype, coding.scale.fact.dtype)[1]
        real = Builder().add(
            op, levels, coding.scale, *filter(None, [coding.zero]), name=levels.name
        )
        if coding.scale.fact.value is None:
            raise Undetermined(f"the constant {levels.name} is read with a scale that varies")
        return self._restored(real, ())

    def _define(self, node: Node[Op]) -> None:
        if (
            not holds_floats(node.output)
            and not may_hold_levels(node.output)
            and node.output.fact.dtype.itemsize >= 4
        ):
            self._waiting.add(node.output)
            return
        outputs = cast("FileOp", node.op).define(Builder(), node.inputs) or ()
        self._visit_definition(schedule(outputs, set(node.inputs)))
        for wire, defined in zip(node.outputs, outputs, strict=True):
            self.reals[wire] = self._exact(defined)
            if defined in self.codings:
                self.codings[wire] = self.codings[defined]
        self.narrowed.add(node)

    def _visit_definition(self, nodes: Sequence[Node[Op]]) -> None:
        for node in nodes:
            self._visit(node, defining=True)

    # Wires that wait for their scale

    def _moves_stored_levels(self, node: Node[Op]) -> bool:
        stored = (w for w in node.inputs if may_hold_levels(w) and self._is_constant(w))
        dtypes = [wire.fact.dtype for wire in stored]
        if node.output.fact.known_dtype not in dtypes or any(
            w in self.codings for w in node.inputs
        ):
            return False
        return Trait.MOVES in node.traits

    def _give_coding(self, levels: Wire, coding: Coding) -> None:
        owner, self._owner = self._owner, levels.node
        node, dtype = levels.node, levels.fact.dtype
        if coding.scale.fact.size != 1:
            raise Undetermined(f"{node.op.label} {node.name} moves levels of several scales")
        given = {w: self._read_as(w, coding) for w in node.inputs if w.fact.known_dtype == dtype}
        self._waiting.difference_update(node.outputs)
        self.codings.update(dict.fromkeys(node.outputs, coding))
        self._copy(node, given=given)
        self._owner = owner

    def _wait(self, node: Node[Op]) -> None:
        sums = [wire for wire in node.inputs if wire in self._waiting and _sums(wire)]
        if not sums:
            coded = [self.codings[wire] for wire in node.inputs if wire in self.codings]
            if coded:
                self._on_levels(node, coded[0])
            elif Trait.MOVES in node.traits and may_hold_levels(node.output):
                self._waiting.update(node.outputs)
            else:
                self._copy(node)
        elif casts(node) or (_multiplies(node) and self._is_scaled_again(node.output)):
            self._waiting.add(node.output)
        elif _multiplies(node):
            self._rescale(node.output)
        else:
            raise Undetermined(f"{node.op.label} {node.name} reads integer sums that have no scale")

    def _is_scaled_again(self, wire: Wire) -> bool:
        """Whether it lacks one of two scales, and the next node multiplies it too."""
        reader = self.narrow.sole_consumer(wire)
        if not reader or not _multiplies(reader):
            return False
        product, factors = self._factors(wire)
        return len(factors) < 2 and (
            factors[0].fact.value is None or any(self._dynamic_scales(product))
        )

    def _dynamic_scales(self, product: Node[Op]) -> Iterator[Wire]:
        scales = (self.codings[w].scale for w in product.inputs if w in self.codings)
        return (scale for scale in scales if scale.fact.value is None)

    def _factors(self, wire: Wire) -> tuple[Node[Op], list[Wire]]:
        """The integer product that the wire is a multiple of, and what it is multiplied by."""
        products: list[Node[Op]] = []
        factors: list[Wire] = []
        stack = list(wire.node.inputs)
        while stack:
            each = stack.pop()
            if each in self._waiting and computes_on_levels(each.node):
                products.append(each.node)
            elif each in self._waiting or (each.fact.value is None and _multiplies(each.node)):
                stack += each.node.inputs
            elif each.node in self.edges and each.fact.value is None:
                stack += each.node.inputs[:1]
            else:
                factors.append(each)
        if len(products) != 1:
            raise Undetermined(f"{wire.name} multiplies two integer products")
        return products[0], factors

    def _rescale(self, wire: Wire) -> None:
        """The product of the reals. Constant levels get what the other operand's scale leaves."""
        product, factors = self._factors(wire)
        scratch = Builder()
        (total,) = cast(
            "Sequence[Wire]", cast("FileOp", product.op).define(scratch, product.inputs)
        )
        real = total.node.inputs[0].node
        rest = reduce(
            np.multiply,
            (_value(w).astype(float) for w in factors if self._is_fixed(w)),
            np.ones(()),
        )
        varying = [each for each in factors if not self._is_fixed(each)]
        divisors: list[Wire] = []
        scales: dict[Wire, Wire] = {}
        for operand in real.inputs:
            if coding := self.codings.get(operand.node.inputs[0]):
                scale = scales[operand] = coding.scale
                if scale in varying:
                    varying.remove(scale)
                elif self._is_fixed(scale):
                    rest = rest / _value(scale)
                else:
                    divisors.append(scale)
        dtype = cast("DType", self._precise(wire.fact.dtype))
        for operand in reversed(real.inputs):
            if operand not in scales:
                if not self._is_constant(operand.node.inputs[0]):
                    raise Undetermined(f"no scale is known for an operand of {product.name}")
                scales[operand], rest = scratch.const(rest.squeeze(), dtype), np.ones(())
        operands = [
            scratch.add(
                w.node.op,
                w.node.inputs[0],
                scales[w],
                *w.node.inputs[2:],
                name=w.node.inputs[0].name,
            )
            for w in real.inputs
        ]
        defined = scratch.add(real.op, *operands)
        self._visit_definition([*(each.node for each in operands), defined.node])
        result = self.reals[defined]
        result.node.name = product.name
        if not np.allclose(rest, 1, rtol=1e-6, atol=0):
            result = self._arithmetic("mul", result, self._builder.const(rest, dtype))
        for kind, each in (*(("mul", w) for w in varying), *(("div", w) for w in divisors)):
            result = self._arithmetic(kind, result, self._exact(each))
        self.reals[wire] = result
        self.narrowed.add(wire.node)

    def _is_fixed(self, wire: Wire) -> bool:
        return wire.fact.value is not None or self._is_constant(wire)


def _value(wire: Wire) -> Array:
    return compute([wire], {}, Context())[0] if wire.fact.value is None else wire.fact.value


def _same(left: Wire | None, right: Wire | None) -> bool:
    """Whether two scales or zero points are equal. A zero point that is left out is 0."""
    if left is right:
        return True
    values = [np.zeros(()) if wire is None else wire.fact.value for wire in (left, right)]
    if values[0] is None or values[1] is None:
        return False
    first, second = (each.astype(float).ravel() for each in cast("list[Array]", values))
    return (first.size == second.size or 1 in (first.size, second.size)) and bool(
        (first == second).all()
    )


def _sums(wire: Wire) -> bool:
    return not may_hold_levels(wire)


def _multiplies(node: Node[Op]) -> bool:
    wired = (
        node.op.wired(node.input_facts)
        if isinstance(node.op, FileOp) and len(node.inputs) == 2
        else None
    )
    return [each.op for each in (wired.nodes if wired else [node])] == [_MUL]


def _readers_past_edges(wire: Wire) -> Iterator[Node[Op]]:
    for node in wire.readers:
        if quantizes(node) or dequantizes(node) or casts(node):
            yield from _readers_past_edges(node.output)
        else:
            yield node


def _only_ranks(node: Node[Op], coded: Sequence[Wire]) -> bool:
    """Whether it reads only the shape of the levels, or their order."""
    slots = (slot for slot, wire in enumerate(node.inputs) if wire in coded)
    measured = all(node.traits.uses_as(slot, Purpose.MEASURED) for slot in slots)
    return measured or Trait.COMPARES in node.traits


def _keeps_level(node: Node[Op], levels: Sequence[Wire]) -> bool:
    """Whether inputs that hold one level everywhere give that level, be it above zero or below."""
    if any(w.fact.value is None and w not in levels for w in node.inputs):
        return Trait.MOVES in node.traits
    for level in (-3.0, 3.0):
        inputs = [
            np.full([typical_value(d) for d in w.fact.shape], level, np.float32)
            if w in levels
            else w.fact.constant()
            for w in node.inputs
        ]
        try:
            if not np.allclose(run_node(node, inputs, Context())[0], level):
                return False
        except EvaluationError:
            return Trait.MOVES in node.traits
    return True
