"""Matching a pattern, which is compiled once into a chain of closures.

Each closure tests one part against the wire in its register, and calls the rest of the chain.
For `Relu(x * 2)`:

    r0 is a Relu, whose operand goes to r1
    r1 is a Mul, whose operands go to r2 and r3, and then to r3 and r2
    r2 is bound to x
    r3 is the number 2
    nothing else reads the Mul; the guard accepts

A closure returns what the guard gave, or None, and then it has undone its bindings. So a failure
anywhere, even in the guard, goes back to the latest choice that has another option. Nothing here
says why a match failed: `closest.py` works that out when somebody asks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from ..expansion import FileOp
from ..graph import Graph
from ..node import Node, Wire
from ..op import Op
from . import conditions
from .conditions import Leaf, commutes, leaf_value, same_binding
from .language import (
    Alternatives,
    AnyAttribute,
    AnyWire,
    FixedValue,
    NamedWire,
    NoInput,
    OpPattern,
    OutputOf,
    Pattern,
    WirePattern,
    identity,
)
from .operators import Operator

T = TypeVar("T")
Registers = list[Any]
Chain = Callable[[Registers], Any]
Stage = Callable[[Chain], Chain]  # given the rest of the chain

_GRAPH, _GUARD, _ROOT = range(3)  # registers
_UNBOUND: Any = type("Unbound", (), {})()  # None is a value: that of an attribute that is left out


class Match(NamedTuple):
    bound: dict[str, Any]  # for each name a wire, a value, or None if its alternative was not taken
    nodes: list[Node[Op]]  # one for each op of the pattern that was matched
    roots: list[Wire]


class Matcher:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self._size = _ROOT
        self._bindings: dict[object, int] = {}
        self._roots = [self._register() for _ in pattern.roots]
        stages: list[Stage] = []
        settled: set[OpPattern] = set()
        for count, (root, register) in enumerate(zip(pattern.roots, self._roots, strict=True)):
            if count:
                links = [(self._binding(key), depth) for key, depth in pattern.links[count - 1]]
                stages.append(partial(_each_root, links, self._roots[:count], register))
            stages += self._stages(root, register, register, settled)
        self._chain = _linked(stages, self._finish())
        self._blank: Registers = [_UNBOUND] * self._size

    def first(self, graph: Graph, node: Node[Op]) -> Match | None:
        """The first match whose first root is an output of the node."""
        return self.search(graph, node, lambda match: match)

    def search(self, graph: Graph, node: Node[Op], guard: Callable[[Match], T | None]) -> T | None:
        """Offer each match to the guard, until it gives something other than None."""
        registers = self._blank.copy()
        registers[_GRAPH], registers[_GUARD] = graph, guard
        for registers[_ROOT] in node.outputs:
            if (result := self._chain(registers)) is not None:
                return result
        return None

    def _register(self) -> int:
        self._size += 1
        return self._size - 1

    def _binding(self, key: object) -> int:
        if key not in self._bindings:
            self._bindings[key] = self._register()
        return self._bindings[key]

    def _stages(
        self, part: WirePattern, source: int, reader: int, settled: set[OpPattern], slot: int = 0
    ) -> list[Stage]:
        """`settled` has the ops that every way to this point has matched."""
        match part:
            case OpPattern():
                own = self._binding(part)
                if part in settled:
                    return [partial(_same_node, source, slot, own)]
                inputs = [self._register() for _ in part.inputs]
                captures = {
                    name: self._binding(identity(value))
                    for name, value in (*part.attributes.items(), ("", part.others))
                    if isinstance(value, AnyAttribute) and value.name
                }
                stages: list[Stage] = [
                    partial(_node, self.pattern, part, source, slot, own, inputs)
                ]
                if part.attributes or part.others:
                    stages.append(partial(_attributes, part, own, captures))
                for child, register in zip(part.inputs, inputs, strict=True):
                    stages += self._stages(child, register, own, settled)
                settled.add(part)
                return stages
            case OutputOf():
                return self._stages(part.node, source, reader, settled, part.slot)
            case NamedWire():
                name = partial(_leaf, AnyWire(part.name), source, reader, self._binding(part.name))
                return [*self._stages(part.part, source, reader, settled), name]
            case Alternatives():
                ways = [self._stages(each, source, reader, set(settled)) for each in part.options]
                return [partial(_alternatives, ways)]
            case NoInput():
                return [partial(_no_input, source)]
            case _:
                assert isinstance(part, Leaf)
                own = None if isinstance(part, FixedValue) else self._binding(identity(part))
                return [partial(_leaf, part, source, reader, own)]

    def _finish(self) -> Chain:
        names = [(name, self._bindings[name]) for name in self.pattern.names]
        ops = [self._bindings[part] for part in self.pattern.ops]
        root_registers, shared = self._roots, self.pattern.shared

        def finish(r: Registers) -> Any:
            nodes = [r[each] for each in ops if r[each] is not _UNBOUND]
            roots = [r[each] for each in root_registers]
            if not shared and conditions.leaked(r[_GRAPH], nodes, roots):
                return None
            if len(roots) > 1 and conditions.fed_back(nodes, roots):
                return None
            bound = {name: None if r[each] is _UNBOUND else r[each] for name, each in names}
            return r[_GUARD](Match(bound, nodes, roots))

        return finish


def _linked(stages: Sequence[Stage], rest: Chain) -> Chain:
    for stage in reversed(stages):
        rest = stage(rest)
    return rest


def _node(
    pattern: Pattern,
    part: OpPattern,
    source: int,
    slot: int,
    own: int,
    inputs: list[int],
    rest: Chain,
) -> Chain:
    fits, count, outputs = conditions.op_test(pattern, part), len(inputs), part.outputs
    place = slice(inputs[0], inputs[-1] + 1) if inputs else slice(0, 0)
    plain = not (part.attributes or part.others)
    label, blanks = _label_of(part), count > 1 and not isinstance(part.kind, Operator)
    # Most nodes fail on the kind of an operand, and to look ahead costs less than a call.
    ahead = next(filter(None, map(_label_of, part.inputs)), None)
    swaps: dict[str, bool] = {}  # by label, which tells plain ops apart

    def step(r: Registers) -> Any:
        wire = r[source]
        if wire is None:
            return None
        node = wire.node
        op = node.op
        if (label and op.label != label) or wire.slot != slot or len(node.outputs) != outputs:
            return None
        given = node.inputs
        if ahead and len(given) == 2:
            left, right = given
            if left.node.op.label != ahead and right.node.op.label != ahead:
                return None
        before = r[own]
        if (before is not _UNBOUND and before is not node) or not fits(op):
            return None
        uneven = len(given) != count or (blanks and isinstance(op, FileOp) and op.has_blanks)
        if uneven and (given := conditions.operands(part, node)) is None:
            return None
        if plain and op.settings() and conditions.unusual_setting(part, op):
            return None
        r[own], r[place] = node, given
        result = rest(r)
        if result is None and count == 2 and given[0] is not given[1]:
            if (swap := swaps.get(op.label) if plain else commutes(op)) is None:
                swap = swaps[op.label] = commutes(op)
            if swap:
                r[place] = given[::-1]
                result = rest(r)
        r[own] = before
        return result

    return step


def _label_of(part: WirePattern) -> str | None:
    """The label that its node must have, if there is just one."""
    if not isinstance(part, OpPattern) or isinstance(part.kind, type):
        return None
    return part.kind if isinstance(part.kind, str) else part.kind.file_op


def _same_node(source: int, slot: int, own: int, rest: Chain) -> Chain:
    return lambda r: rest(r) if r[source] is r[own].outputs[slot] else None


def _attributes(part: OpPattern, own: int, captures: dict[str, int], rest: Chain) -> Chain:
    """The name "" stands for all the attributes that the part does not name."""
    usual = {name: _whole(wanted) for name, wanted in part.attributes.items()}

    def step(r: Registers) -> Any:
        node, found = r[own], dict[str, Any]()
        for name in part.attributes:
            value = found[name] = conditions.setting(node, name)
            spelt_alike = type(value) in (int, tuple) and value == usual[name]
            if not (spelt_alike or conditions.setting_fits(part, node, name, value)):
                return None
        if part.others:
            found[""] = conditions.unnamed_settings(part, node.op)
            if not conditions.holds(part.others.where, found[""]):
                return None
        elif conditions.unusual_setting(part, node.op):
            return None
        if not captures:
            return rest(r)
        r = r.copy()
        for name, register in captures.items():
            if r[register] is _UNBOUND:
                r[register] = found[name]
            elif not same_binding(r[register], found[name]):
                return None
        return rest(r)

    return step


def _whole(wanted: Any) -> object:
    """Whole numbers as ops hold them, for a quick comparison. Anything else equals nothing."""
    if isinstance(wanted, list | tuple):
        items = tuple(cast("Sequence[Any]", wanted))
        return items if all(type(each) is int for each in items) else _UNBOUND
    return wanted if type(wanted) is int else _UNBOUND


def _leaf(part: Leaf, source: int, reader: int, own: int | None, rest: Chain) -> Chain:
    any_wire = isinstance(part, AnyWire) and part.where is None

    def step(r: Registers) -> Any:
        value = r[source]
        if value is None or not (
            any_wire or (value := leaf_value(part, value, r[reader])) is not None
        ):
            return None
        if own is None:
            return rest(r)
        if (before := r[own]) is not _UNBOUND:
            return rest(r) if before is value or same_binding(before, value) else None
        r[own] = value
        result = rest(r)
        r[own] = _UNBOUND
        return result

    return step


def _no_input(source: int, rest: Chain) -> Chain:
    return lambda r: rest(r) if r[source] is None else None


def _alternatives(ways: list[list[Stage]], rest: Chain) -> Chain:
    chains = [_linked(way, rest) for way in ways]

    def step(r: Registers) -> Any:
        for chain in chains:
            if (result := chain(r)) is not None:
                return result
        return None

    return step


def _each_root(links: list[tuple[int, int]], earlier: list[int], own: int, rest: Chain) -> Chain:
    def step(r: Registers) -> Any:
        starts = [(r[each], depth) for each, depth in links if r[each] is not _UNBOUND]
        taken = [r[each] for each in earlier]
        for r[own] in conditions.root_candidates(starts):
            if r[own] not in taken and (result := rest(r)) is not None:
                return result
        return None

    return step
