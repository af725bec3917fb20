"""Where a pattern fails at a node.

The search is the matcher's, but it notes a mismatch and goes on: through an op of the wrong kind
if that has as many operands, and otherwise with the other parts. So `Sqrt(ReduceMeen(x * x))` at
`Sqrt(ReduceMean(x * x))` matches two ops of three, with one mismatch. The attempt that matches the
most ops is the one to show. It also steps over one op too many, such as a Cast between the two.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple, cast

from ..expansion import FileOp
from ..graph import Graph
from ..node import Node, Wire
from ..op import Op, show_setting
from . import conditions
from .conditions import Leaf
from .language import (
    Alternatives,
    AnyAttribute,
    AnyConstant,
    AnyNumber,
    AnyWire,
    FixedValue,
    ManyWires,
    NamedWire,
    NoInput,
    OpPattern,
    OutputOf,
    Pattern,
    WirePattern,
    heads,
    identity,
)

_TOLERATED = 2  # mismatches that the search goes past: one slip, made in two places
_MOST_STEPS = 5000  # for one node; the orders of commuted operands multiply
_ALIKE = 0.8  # of two names' letters, for one to be a misspelling: Sigmod, but not Sub for Sum


class Mismatch(NamedTuple):
    reason: str  # without the names of nodes, so that the layers of a model give the same
    node: Node[Op]
    misspelt: bool = False


@dataclass(frozen=True)
class Attempt:
    """With no mismatch, the pattern matches."""

    matched: tuple[Node[Op], ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    roots: tuple[Wire, ...] = ()
    bound: Mapping[object, Any] = field(default_factory=dict[object, Any])

    @property
    def extent(self) -> int:
        """The number of ops that were found, also under a name that is nearly right."""
        return len(self.matched) + sum(each.misspelt for each in self.mismatches)

    @property
    def reason(self) -> str:
        return "; ".join(dict.fromkeys(each.reason for each in self.mismatches))

    @property
    def closeness(self) -> tuple[bool, int, int]:
        return not self.mismatches, self.extent, -len(self.mismatches)


def closest(pattern: Pattern, graph: Graph, node: Node[Op]) -> Attempt:
    search = _Search(pattern, graph)
    for wire in node.outputs:
        for attempt in search.wire(pattern.roots[0], wire, node, Attempt(roots=(wire,))):
            search.further_roots(attempt)
    return max(search.ended, key=lambda attempt: attempt.closeness)


class _Search:
    def __init__(self, pattern: Pattern, graph: Graph) -> None:
        self.pattern, self.graph = pattern, graph
        self.ended: list[Attempt] = []
        self.steps = 0

    def miss(
        self, so_far: Attempt, reason: str, node: Node[Op], misspelt: bool = False
    ) -> Iterator[Attempt]:
        mismatch = Mismatch(reason, node, misspelt)
        attempt = replace(so_far, mismatches=(*so_far.mismatches, mismatch))
        if len(attempt.mismatches) <= _TOLERATED and self.steps < _MOST_STEPS:
            yield attempt
        else:
            self.ended.append(attempt)

    def further_roots(self, so_far: Attempt) -> None:
        count = len(so_far.roots)
        if count == len(self.pattern.roots):
            self.ended.append(so_far if so_far.mismatches else self.as_a_whole(so_far))
            return
        links = self.pattern.links[count - 1]
        starts = [(so_far.bound[key], depth) for key, depth in links if key in so_far.bound]
        root = self.pattern.roots[count]
        tests = [
            conditions.op_test(self.pattern, h) for h in heads(root) if isinstance(h, OpPattern)
        ]
        free = [wire for wire in conditions.root_candidates(starts) if wire not in so_far.roots]
        for wire in free:
            if any(fits(wire.node.op) for fits in tests):
                begun = replace(so_far, roots=(*so_far.roots, wire))
                for attempt in self.wire(root, wire, wire.node, begun):
                    self.further_roots(attempt)
        reason = (
            f"wanted {len(self.pattern.roots)} roots, found no {_wanted(root)} for root {count + 1}"
        )
        self.ended += list(self.miss(so_far, reason, so_far.roots[0].node))

    def as_a_whole(self, attempt: Attempt) -> Attempt:
        nodes, roots = attempt.matched, attempt.roots
        if not self.pattern.shared and (wire := conditions.leaked(self.graph, nodes, roots)):
            outside = [node.op.label for node in wire.consumers if node not in nodes]
            use = f"also read by {outside[0]}" if outside else "also an output"
            reason = f"the {wire.node.op.label} inside the match is {use}"
        elif len(roots) > 1 and (wire := conditions.fed_back(nodes, roots)):
            reason = f"an input of the match is computed from its own {wire.node.op.label}"
        else:
            return attempt
        return replace(attempt, mismatches=(Mismatch(reason, wire.node),))

    def wire(
        self, part: WirePattern, wire: Wire | None, reader: Node[Op], so_far: Attempt, slot: int = 0
    ) -> Iterator[Attempt]:
        self.steps += 1
        if isinstance(part, Alternatives):
            for option in part.options:
                for attempt in self.wire(option, wire, reader, so_far):
                    same = wire and part.among_ops
                    yield from self.bind(attempt, part, wire, reader) if same else [attempt]
        elif isinstance(part, ManyWires):
            yield from self.bind(so_far, identity(part), wire, reader)
        elif wire is None and isinstance(part, NoInput):
            yield so_far
        elif wire is None:
            reason = f"wanted {_wanted(part)}, found that {reader.op.label} has no such input"
            yield from self.miss(so_far, reason, reader)
        elif isinstance(part, OutputOf):
            yield from self.wire(part.node, wire, reader, so_far, part.slot)
        elif isinstance(part, NamedWire):
            for attempt in self.wire(part.part, wire, reader, so_far):
                yield from self.bind(attempt, part.name, wire, wire.node)
        elif isinstance(part, OpPattern):
            yield from self.node(part, wire, slot, so_far)
        elif (
            not isinstance(part, Leaf)
            or (value := conditions.leaf_value(part, wire, reader)) is None
        ):
            yield from self.miss(so_far, f"wanted {_wanted(part)}, found {_found(wire)}", wire.node)
        elif isinstance(part, FixedValue):
            yield so_far
        else:
            yield from self.bind(so_far, identity(part), value, reader)

    def bind(self, so_far: Attempt, key: object, value: Any, node: Node[Op]) -> Iterator[Attempt]:
        if key not in so_far.bound:
            yield replace(so_far, bound={**so_far.bound, key: value})
        elif conditions.same_binding(so_far.bound[key], value):
            yield so_far
        else:
            name = key if isinstance(key, str) else "operand"
            words = {Wire: "another wire", list: "other wires"}
            other = words.get(cast("Any", type(value))) or show_setting(value)
            yield from self.miss(so_far, f"wanted the same {name} again, found {other}", node)

    def node(self, part: OpPattern, wire: Wire, slot: int, so_far: Attempt) -> Iterator[Attempt]:
        node = wire.node
        right = conditions.op_test(self.pattern, part)(node.op)
        if (before := so_far.bound.get(part)) is not None:
            if before is node and wire.slot == slot:
                yield so_far
            else:
                other = "another" if right else _found(wire)
                yield from self.miss(
                    so_far, f"wanted the same {part.label} again, found {other}", node
                )
            return
        orders = conditions.arrangements(part, node)
        entered = replace(so_far, bound={**so_far.bound, part: node})
        if not right:
            found = _found(wire)
            if found == part.label:
                found = f"the {'file' if isinstance(node.op, FileOp) else 'core'} op {found}"
            reason = f"wanted {_wanted(part)}, found {found}"
            likeness = SequenceMatcher(None, part.label.lower(), node.op.label.lower()).ratio()
            attempts = list(self.miss(entered, reason, node, likeness >= _ALIKE))
            yield from attempts
            yield from self.past(part, wire, slot, so_far)
            orders = [order for order in orders if order and None not in order]
        elif reason := _wrong_form(part, wire, slot, not orders):
            attempts = self.miss(entered, reason, node)
            orders = orders or [() if part.is_variadic else node.inputs]
        else:
            attempts = self.attributes(
                part, node, replace(entered, matched=(*so_far.matched, node))
            )
        for attempt in attempts:
            for order in orders:
                yield from self.operands(list(zip(part.inputs, order, strict=False)), node, attempt)

    def past(self, part: OpPattern, wire: Wire, slot: int, so_far: Attempt) -> Iterator[Attempt]:
        """Where the wanted op is the only operand of this one, constants aside."""
        above = [each for each in wire.node.inputs if each.fact.value is None]
        fits = conditions.op_test(self.pattern, part)
        if len(above) == 1 and wire not in so_far.roots and fits(above[0].node.op):
            reason = f"wanted {_wanted(part)}, found {_found(wire)} of {_found(above[0])}"
            for attempt in self.miss(so_far, reason, wire.node):
                yield from self.node(part, above[0], slot, attempt)

    def operands(
        self, pairs: list[tuple[WirePattern, Wire | None]], node: Node[Op], so_far: Attempt
    ) -> Iterator[Attempt]:
        if not pairs:
            yield so_far
            return
        for attempt in self.wire(*pairs[0], node, so_far):
            yield from self.operands(pairs[1:], node, attempt)

    def attributes(self, part: OpPattern, node: Node[Op], so_far: Attempt) -> Iterator[Attempt]:
        found = {name: conditions.setting(node, name) for name in part.attributes}
        rest = conditions.unnamed_settings(part, node.op)
        if reason := _wrong_attribute(part, node, found, rest):
            yield from self.miss(so_far, reason, node)
            return
        attempts = [so_far]
        for wanted, value in (
            *zip(part.attributes.values(), found.values(), strict=True),
            (part.others, rest),
        ):
            if isinstance(wanted, AnyAttribute) and wanted.name:
                attempts = [b for a in attempts for b in self.bind(a, wanted.name, value, node)]
        yield from attempts


def _wrong_form(part: OpPattern, wire: Wire, slot: int, more_inputs: bool) -> str:
    node = wire.node
    if more_inputs and part.is_variadic:
        return f"an operand of {part.label} fails the test of its many(…)"
    if more_inputs:
        inputs = "1 input" if len(part.inputs) == 1 else f"{len(part.inputs)} inputs"
        return f"wanted {part.label} with {inputs}, found {len(node.inputs)}"
    if len(node.outputs) != part.outputs:
        return f"wanted {part.label} with outputs={part.outputs}, found {len(node.outputs)}"
    return f"wanted output {slot} of {part.label}, found output {wire.slot}" * (wire.slot != slot)


def _wrong_attribute(
    part: OpPattern, node: Node[Op], found: dict[str, Any], rest: dict[str, Any]
) -> str:
    label = node.op.label
    for name, wanted in part.attributes.items():
        if not conditions.setting_fits(part, node, name, found[name]):
            shown = _open(wanted) if isinstance(wanted, AnyAttribute) else show_setting(wanted)
            value = f"no {name}" if found[name] is None else show_setting(found[name])
            return f"wanted {label} with {name} {shown}, found {value}"
    if part.others:
        refused = not conditions.holds(part.others.where, rest)
        return f"the other attributes of {label} fail their test" * refused
    if name := conditions.unusual_setting(part, node.op):
        return f"{label} has {name} {show_setting(rest[name])}, which the pattern does not name"
    return ""


def _open(wanted: AnyAttribute) -> str:
    return "that passes its test" if wanted.where else "constant"


def _wanted(part: WirePattern) -> str:
    if isinstance(part, OpPattern):
        kind = part.attributes.get("kind") if isinstance(part.kind, type) else None
        return f"{part.label}({kind!r})" if isinstance(kind, str) else part.label
    if isinstance(part, FixedValue):
        return _shown(part.value)
    if isinstance(part, AnyWire | AnyConstant | AnyNumber):
        sort = {AnyWire: "a wire", AnyConstant: "a constant", AnyNumber: "a number"}[type(part)]
        return f"{sort} {part.name}".strip() + " that passes its test" * bool(part.where)
    return " or ".join(dict.fromkeys(map(_wanted, part.children))) or "no input"


def _found(wire: Wire) -> str:
    op, value = wire.node.op, wire.fact.value
    if value is not None:
        return f"the constant {_shown(value)}"
    if not wire.node.is_operation:
        return "an input of the graph"
    return f"{op.namespace}.{op.label}" if isinstance(op, FileOp) and op.namespace else op.label


def _shown(value: Any) -> str:
    """One number gets all its digits, since a miss may lie in the last."""
    if value.size == 1:
        return "[" * value.ndim + str(value.flat[0]) + "]" * value.ndim
    return show_setting(value)
