"""Matching a pattern, which is compiled once into one Python function.

For `Relu(x * 2)` it is, in outline:

    for root in node.outputs:
        relu = root.node
        if not (relu is a Relu): continue
        mul = relu.inputs[0].node
        if not (mul is a Mul): continue
        for x, two in both orders of mul.inputs:
            if not (two is the number 2): continue
            if not (no attribute is unusual, and nothing else reads the Mul): continue
            if (result := guard(the match)) is not None: return result

So a failure anywhere, even in the guard, goes back to the latest choice that has another option.
What each test means is in `conditions.py`. Nothing here says why a match failed: `closest.py` works
that out from the same conditions, when somebody asks.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from ..expansion import FileOp
from ..graph import Graph
from ..node import Node, Wire
from ..op import Op
from . import conditions
from .conditions import Leaf
from .language import (
    Alternatives,
    AnyAttribute,
    AnyWire,
    FixedValue,
    ManyWires,
    NamedWire,
    NoInput,
    OpPattern,
    OutputOf,
    Pattern,
    WirePattern,
    identity,
)
from .operators import Operator
from .source import Identifiers, Suite, as_tuple

T = TypeVar("T")


class Match(NamedTuple):
    bound: dict[str, Any]  # for each name a wire, a value, or None if its alternative was not taken
    nodes: list[Node[Op]]  # one for each op of the pattern that was matched
    roots: list[Wire]


class Search(Protocol):
    def __call__(
        self, graph: Graph, node: Node[Op], guard: Callable[[Match], T | None]
    ) -> T | None: ...


class Matcher:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern

    @cached_property
    def search(self) -> Search:
        """Offers each match to the guard, until it gives something other than None."""
        return _Compiler(self.pattern).function()


class _Binding(NamedTuple):
    variable: str
    certain: bool = True  # or else it holds UNBOUND, if its alternative was not taken


class _Found(NamedTuple):
    """An op of the right kind."""

    part: OpPattern
    wire: str
    slot: int
    node: str
    op: str


_UNBOUND = object()  # None is a value: that of an attribute that is left out


class _Compiler:
    """Its strings are expressions of the source."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.names = Identifiers()
        self.names.values |= vars(conditions) | {
            "FileOp": FileOp,
            "Match": Match,
            "UNBOUND": _UNBOUND,
        }
        self.block = Suite(self.names)
        self.bound: dict[object, _Binding] = {}
        self.unchecked: list[_Found] = []

    def function(self) -> Search:
        roots: list[str] = []
        for root in self.pattern.roots:
            roots.append(self.further_root(roots) if roots else self.block.each("node.outputs"))
            self.wire(root, roots[-1], "node")
            self.details()
        self.finish(roots)
        source = "\n    ".join(["def search(graph, node, guard):", *self.block.lines])
        exec(compile(source, "<pattern>", "exec"), self.names.values)
        return self.names.values["search"]

    def further_root(self, earlier: Sequence[str]) -> str:
        links = self.pattern.links[len(earlier) - 1]
        starts = as_tuple([f"({self.bound[key].variable}, {depth})" for key, depth in links])
        root = self.block.each(f"root_candidates(x for x in {starts} if x[0] is not UNBOUND)")
        self.block.require(f"{root} not in {as_tuple(earlier)}")
        return root

    def finish(self, root_wires: Sequence[str]) -> None:
        block, ops = self.block, [self.bound[part] for part in self.pattern.ops]
        nodes = f"[{', '.join(each.variable for each in ops)}]"
        if not all(each.certain for each in ops):
            nodes = f"[x for x in {nodes} if x is not UNBOUND]"
        nodes, roots = block.let(nodes), block.let(f"[{', '.join(root_wires)}]")
        has_inside = len(ops) > 1 or self.pattern.ops[0].outputs > 1
        if has_inside and not self.pattern.shared:
            block.require(f"leaked(graph, {nodes}, {roots}) is None")
        if len(root_wires) > 1:
            block.require(f"fed_back({nodes}, {roots}) is None")
        items: list[str] = []
        for name in self.pattern.names:
            variable, certain = self.bound[name]
            value = variable if certain else f"None if {variable} is UNBOUND else {variable}"
            items.append(f"{self.names.of(name)}: {value}")
        result = block.let(f"guard(Match({{{', '.join(items)}}}, {nodes}, {roots}))")
        block.add(f"if {result} is not None: return {result}")

    def wire(self, part: WirePattern, wire: str, reader: str) -> None:
        match part:
            case OpPattern():
                self.node(part, wire, 0)
            case OutputOf():
                self.node(part.node, wire, part.slot)
            case NamedWire():
                self.wire(part.part, wire, reader)
                self.leaf(AnyWire(part.name), wire, reader)
            case Alternatives():
                self.alternatives(part, wire, reader)
            case NoInput():
                self.block.require(f"{wire} is None")
            case ManyWires():
                self.bind(identity(part), wire)
            case _:
                self.leaf(cast("Leaf", part), wire, reader)

    def leaf(self, part: Leaf, wire: str, reader: str) -> None:
        self.block.require(f"{wire} is not None")
        value = wire
        if not isinstance(part, AnyWire) or part.where:
            value = self.block.let(f"leaf_value({self.names.of(part)}, {wire}, {reader})")
            self.block.require(f"{value} is not None")
        if not isinstance(part, FixedValue):
            self.bind(identity(part), value)

    def bind(self, key: object, value: str) -> None:
        if key in self.bound:
            old, certain = self.bound[key]
            self.block.require(
                f"{old} is {value} or {old} is UNBOUND or same_binding({old}, {value})"
            )
            value = old if certain else self.block.let(f"{value} if {old} is UNBOUND else {old}")
        self.bound[key] = _Binding(value)

    def node(self, part: OpPattern, wire: str, slot: int) -> None:
        block, of, before = self.block, self.names.of, self.bound.get(part)
        if before and before.certain:
            block.require(
                f"{wire} and {wire}.node is {before.variable} and {wire}.slot == {of(slot)}"
            )
            return
        block.require(f"{wire} is not None")
        node = block.let(f"{wire}.node")
        op = block.let(f"{node}.op")
        labels, fits = conditions.labels(part), of(conditions.op_test(self.pattern, part))
        block.require(f"{op}.label in {of(labels)}" if labels else f"{fits}({op})")
        if before:
            block.require(f"{before.variable} is UNBOUND or {before.variable} is {node}")
        self.bound[part] = _Binding(node)
        self.unchecked.append(_Found(part, wire, slot, node, op))
        pairs = zip(part.inputs, self.operands(part, node), strict=True)
        for child, operand in sorted(pairs, key=lambda pair: isinstance(pair[0], Leaf)):
            self.wire(child, operand, node)  # leaves last, since their tests cost more

    def operands(self, part: OpPattern, node: str) -> list[str]:
        """The two commonest cases of `arrangements` are spelt out."""
        block, count = self.block, len(part.inputs)
        general = f"arrangements({self.names.of(part)}, {node})"
        if isinstance(part.kind, Operator):
            given = block.let(f"{node}.inputs")
            block.require(f"len({given}) == {count}")
            if part.kind.core_op and count == 2 and conditions.commutes(part.kind.core_op):
                both = f"({given}, {given}[::-1])"
                given = block.each(f"({given},) if {given}[0] is {given}[1] else {both}")
        elif count == 1 and not part.is_variadic:
            given = block.each(f"({node}.inputs,) if len({node}.inputs) == 1 else {general}")
        else:
            given = block.each(general)
        return block.unpack(count, given)

    def details(self) -> None:
        """Most nodes fail on the kinds of the ops above them, so all else about an op waits."""
        block, of = self.block, self.names.of
        for part, wire, slot, node, op in self.unchecked:
            block.require(
                f"len({node}.outputs) == {of(part.outputs)} and {wire}.slot == {of(slot)}"
            )
            fits = f"{of(conditions.op_test(self.pattern, part))}({op})"
            if self.pattern.kinds(part)[0] and not (part.attributes or part.others):
                # Its label is right, so a file op of the domain with no attributes needs no call.
                bare = f"isinstance({op}, FileOp) and {op}.namespace == {of(part.domain)}"
                usual = f"{fits} and unusual_setting({of(part)}, {op}) is None"
                block.require(f"{bare} and not {op}.settings() or {usual}")
            else:
                block.require(fits)
                self.attributes(part, node, op)
        self.unchecked = []

    def attributes(self, part: OpPattern, node: str, op: str) -> None:
        block, of = self.block, self.names.of
        for name, wanted in part.attributes.items():
            value = block.let(f"setting({node}, {of(name)})")
            alike = f"type({value}) in (int, tuple) and {value} == {of(_whole(wanted))}"
            block.require(f"{alike} or setting_fits({of(part)}, {node}, {of(name)}, {value})")
            if isinstance(wanted, AnyAttribute) and wanted.name:
                self.bind(wanted.name, value)
        if part.others:
            rest = block.let(f"unnamed_settings({of(part)}, {op})")
            block.require(f"holds({of(part.others.where)}, {rest})")
            if part.others.name:
                self.bind(part.others.name, rest)
        else:
            block.require(f"unusual_setting({of(part)}, {op}) is None")

    def alternatives(self, part: Alternatives, wire: str, reader: str) -> None:
        """Each option yields whatever any of them binds."""
        outer, before, waiting = self.block, self.bound, self.unchecked
        options: list[tuple[Suite, dict[object, _Binding]]] = []
        for option in part.options:
            self.block, self.bound, self.unchecked = Suite(self.names), dict(before), []
            self.block.each("(None,)")  # a loop, so that a failed test leads to the next option
            self.wire(option, wire, reader)
            self.details()
            options.append((self.block, self.bound))
        keys = [*{k: None for _, bound in options for k in bound if bound[k] != before.get(k)}]
        absent = _Binding("UNBOUND", False)
        for block, bound in options:
            block.add(f"yield {as_tuple([bound.get(key, absent).variable for key in keys])}")
        self.block, self.bound, self.unchecked = outer, before, waiting
        variables = outer.each_of(len(keys), [block for block, _ in options])
        for key, variable in zip(keys, variables, strict=True):
            certain = all(bound.get(key, absent).certain for _, bound in options)
            self.bound[key] = _Binding(variable, certain)
        if part.among_ops:
            self.bind(part, wire)


def _whole(wanted: Any) -> object:
    """Whole numbers as ops hold them, for a quick comparison. Anything else equals nothing."""
    if isinstance(wanted, list | tuple):
        items = tuple(cast("Sequence[Any]", wanted))
        return items if all(type(each) is int for each in items) else _UNBOUND
    return wanted if type(wanted) is int else _UNBOUND
