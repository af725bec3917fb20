"""Making one graph that a pattern is likely to match.

Ops are made operands first. A variable is drawn where it is first read, to suit the operands that
are already there. If the op then refuses them, only that op's choices are made again. For
`x @ w + b`:

    MatMul   x is free: f32[N,3].  w, beside it: [2,3] is refused; [3,4] gives f32[N,4]
    Add      b, beside f32[N,4]: [1,1,4], a constant; the operands are swapped
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from ...graph import Builder, Fact, FileOp, Graph, InputError, Node, Op, Undetermined, Wire
from ...graph.builder import constant_like
from ...graph.dtypes import INT64, DType, is_integer
from ...graph.errors import CONFLICTS
from ...graph.expansion import requirements_of
from ...graph.formats import op_catalog, op_maker
from ...graph.forms import InputForm, OpForm, SettingForm
from ...graph.ops import Identity
from ...graph.patterns import Pattern
from ...graph.patterns.conditions import commutes, holds
from ...graph.patterns.language import (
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
    WirePattern,
    identity,
)
from ...graph.requirements import Relation
from ...graph.symbolic import Shape
from ...graph.traits import Trait
from ..driver import RULE_FAILURES
from ..rule import PATIENCE
from ..watchdog import Hung, time_limit
from .choices import Choices, Key, Unfit
from .values import DTYPES, Literals, ValueDrawer

_TRIES = 12  # of one op, before the fault is taken to lie in the ops above it
_MOST_IN_A_RUN = 3  # operands for a `many`: none, one, two, and one in the middle
_MOST_ELEMENTS = 200_000
_MOST_INTEGER_WEIGHTS = 4  # sums of products that wrap around can take the solver minutes
_REFUSALS = (Unfit, InputError, Undetermined, *CONFLICTS)
_NO_GRAPH = Graph([], [], {})
_OPS = (OpPattern, OutputOf)


def opsets_for(pattern: Pattern) -> list[int]:
    named = [(op.domain, name) for op in pattern.ops if (name := pattern.kinds(op)[0])]
    return list(dict.fromkeys(k for each in named for k in op_catalog().versions(*each)))


class GraphDrawer:
    def __init__(
        self, pattern: Pattern, opsets: Sequence[int], literals: Literals, choices: Choices
    ) -> None:
        self._pattern, self._choices = pattern, choices
        self._values = ValueDrawer(choices, literals)
        self._places = {part: place for place, part in enumerate(pattern.parts)}
        self._runs: dict[object, list[AnyWire]] = {}  # the operands that each `many` stands for
        self._builder = Builder()
        self._offered: list[Wire] = []
        self._bound: dict[object, Any] = {}  # by identity: wires, nodes, attributes and numbers
        self._opset = choices.pick(("opset",), opsets, 0.3) if opsets else None
        self._dtype = choices.pick(("dtype",), DTYPES, 0.35)

    def plant(self, nodes: Sequence[Node[Op]]) -> list[Node[Op]]:
        """The nodes, and after them the pattern's, which may read their results. Raises Unfit."""
        self._builder.nodes[:] = nodes
        self._offered = [wire for node in nodes[::-1] if node.inputs for wire in node.outputs]
        for root in self._pattern.roots:
            self._wire(self._chosen(root))
        return self._builder.nodes

    def draw(self) -> Graph:
        """Raises Unfit."""
        outputs = [self._wire(self._chosen(root)) for root in self._pattern.roots]
        nodes = self._builder.nodes
        inner = [w for node in nodes if node.inputs for w in node.outputs if w not in outputs]
        if self._pattern.shared and inner and self._choices.happens(("leaks",), 0.4):
            leak = self._choices.pick(("leak",), inner)
            read = self._choices.happens(("read",), 0.5)
            outputs.append(self._builder.add(Identity(), leak) if read else leak)
        inputs = [
            node.output for node in nodes if not node.inputs and node.output.fact.value is None
        ]
        graph = Graph(nodes, inputs, {}, "instance")
        graph.set_outputs({wire.name: wire for wire in outputs})
        return graph

    def _chosen(self, part: WirePattern) -> WirePattern:
        while isinstance(part, Alternatives | NamedWire):
            part = self._choices.pick((self._places[part], "option"), part.children)
        return part

    def _operands(self, part: WirePattern) -> Sequence[WirePattern]:
        if not isinstance(part, ManyWires):
            return [self._chosen(part)]
        if (key := identity(part)) not in self._runs:
            count = self._choices.pick((self._places[part], "count"), range(_MOST_IN_A_RUN + 1))
            self._runs[key] = [AnyWire("", part.where) for _ in range(count)]
            for each in self._runs[key]:
                self._places[each] = len(self._places)
        return self._runs[key]

    def _wire(self, part: WirePattern) -> Wire:
        op, slot = (part.node, part.slot) if isinstance(part, OutputOf) else (part, 0)
        assert isinstance(op, OpPattern)
        if op not in self._bound:
            self._bound[op] = self._node(op)
        return self._bound[op].outputs[slot]

    def _node(self, part: OpPattern) -> Node[Op]:
        operands = [x for each in part.inputs for x in self._operands(each)]
        made = {k: self._wire(x) for k, x in enumerate(operands) if isinstance(x, _OPS)}
        nodes, bound, count = self._builder.nodes[:], dict(self._bound), len(self._choices.made)
        why = ""
        for _ in range(_TRIES):
            try:
                with np.errstate(all="ignore"):
                    return self._try_node(part, operands, dict(made))
            except _REFUSALS as error:
                why = str(error)
                if isinstance(error, InputError) or len(self._choices.made) == count:
                    break  # no other operands would help
            self._builder.nodes[:], self._bound = nodes, dict(bound)
            self._choices.undo(count)
        raise Unfit(f"{part.label}: {why}")

    def _try_node(
        self, part: OpPattern, operands: Sequence[WirePattern], given: dict[int, Wire]
    ) -> Node[Op]:
        name, core = self._pattern.kinds(part)
        opset = None if part.domain else self._opset
        form = op_catalog().form(part.domain, name, opset or 1) if name else None
        formals = form.inputs if form else ()

        def precedence(k: int) -> tuple[bool, bool]:
            return identity(operands[k]) not in self._bound, not isinstance(operands[k], AnyWire)

        for k in sorted(range(len(operands)), key=precedence):
            if k not in given and not isinstance(operands[k], NoInput):
                given[k] = self._leaf(operands[k], k, formals, given)
        inputs = [given.get(k) for k in range(len(operands))]
        beside = given[min(given)].fact.shape if given else ()
        if name:
            keywords = self._keywords(part, form, beside)
            keywords |= {"domain": part.domain, "opset": opset, "outputs": part.outputs}
            op, made = op_maker()(_NO_GRAPH, Identity(), name, inputs, keywords)
        else:
            assert core
            op = core if isinstance(core, Op) else self._core_op(part, core, beside)
            made = [wire for wire in inputs if wire]
        wires = [x if isinstance(x, Wire) else self._builder.const(x) for x in made]
        key = (self._places[part], "swapped")
        if len(wires) == 2 and commutes(op) and self._choices.happens(key, 0.3):
            wires.reverse()
        return _valid(self._builder.add_node(op, wires))

    def _leaf(
        self, part: WirePattern, position: int, formals: Sequence[InputForm], given: dict[int, Wire]
    ) -> Wire:
        if isinstance(known := self._bound.get(identity(part)), Wire):
            return known
        key = (self._places[part],)
        dtype, is_setting = self._leaf_dtype(key, position, formals, given)
        beside = [given[k].fact.shape for k in sorted(given)]
        if isinstance(part, AnyWire | AnyConstant):
            wire = self._variable(part, key, dtype, is_setting, beside)
            _require(part, wire.fact if isinstance(part, AnyWire) else wire.fact.constant())
            self._bound[identity(part)] = wire
            return wire
        if isinstance(part, FixedValue):
            value = constant_like(part.value, dtype)
        else:
            assert isinstance(part, AnyNumber)
            value = constant_like(
                self._values.number(key, dtype) if known is None else known, dtype
            )
            self._bound[identity(part)] = _require(part, value.item())
        if not value.ndim and beside and beside[0] and self._choices.happens((*key, "ones"), 0.05):
            value = value.reshape([1] * len(beside[0]))
        return self._builder.const(value, name=getattr(part, "name", ""))

    def _leaf_dtype(
        self, key: Key, position: int, formals: Sequence[InputForm], given: dict[int, Wire]
    ) -> tuple[DType, bool]:
        """And whether it can only hold integers, as axes, shapes and indices do."""
        if not formals:
            usual = next((wire.fact.dtype for wire in given.values()), self._dtype)
            return self._choices.pick((*key, "dtype"), (usual, INT64, DTYPES[-1]), 0.8), False
        formal = formals[min(position, len(formals) - 1)]
        whole = INT64 in formal.dtypes and all(map(is_integer, formal.dtypes)) and position > 0
        for k, wire in given.items():
            if formals[min(k, len(formals) - 1)].tie == formal.tie:
                return wire.fact.dtype, whole and k > 0
        usual = [wire.fact.dtype for wire in given.values()] + [self._dtype]
        options = [each for each in (*usual, *DTYPES) if each in formal.dtypes]
        return self._choices.pick((*key, "dtype"), list(dict.fromkeys(options)), 0.9), whole

    def _variable(
        self,
        part: AnyWire | AnyConstant,
        key: Key,
        dtype: DType,
        is_setting: bool,
        beside: Sequence[Shape],
    ) -> Wire:
        choices, values, builder = self._choices, self._values, self._builder
        earlier = [wire for wire in self._bound.values() if isinstance(wire, Wire)]
        alike = [wire for wire in earlier if wire.fact.dtype == dtype]
        if alike and choices.happens((*key, "same wire"), 0.06):
            return choices.pick((*key, "which"), alike)
        offered = [wire for wire in self._offered if wire.fact.dtype == dtype]
        if offered and not earlier and isinstance(part, AnyWire):
            return choices.pick((*key, "offered"), offered, 0.6)
        if is_setting and beside and not choices.happens((*key, "tensor"), 0.2):
            numbers = np.array(values.integers(key, beside[0]), dtype)
            return builder.const(numbers, name=part.name)
        constant = isinstance(part, AnyConstant) or (
            bool(beside) and choices.happens((*key, "constant"), 0.5)
        )
        shapes = [wire.fact.shape for wire in earlier]
        if near := beside or shapes:
            shape = values.shape_beside(key, choices.pick((*key, "beside"), near, 0.5), shapes)
        else:
            shape = values.free_shape(key, symbolic=not constant)
        if not constant:
            return builder.source(part.name or "input", _bounded(Fact(dtype, shape)))
        lengths = [dim if isinstance(dim, int) else 1 for dim in shape]
        _bounded(Fact(dtype, lengths))
        return builder.const(values.array(key, dtype, lengths), name=part.name)

    def _keywords(self, part: OpPattern, form: OpForm | None, beside: Shape) -> dict[str, Any]:
        choices, place = self._choices, self._places[part]
        settings = form.settings if form else dict[str, SettingForm]()

        def drawn(name: str) -> Any:
            key, setting = (place, name), settings.get(name)
            if not (setting and setting.required) and choices.happens((*key, "left out"), 0.1):
                return None
            formal = next((x for x in form.inputs if x.name == name), None) if form else None
            if formal and all(map(is_integer, formal.dtypes)):
                return self._values.integers(key, beside)
            return self._values.setting(key, setting, beside)

        found = {name: self._setting(x, name, drawn) for name, x in part.attributes.items()}
        for name in ("axis", "axes"):
            fixed = found.get(name) is not None and part.attributes[name] is found[name]
            if fixed and choices.happens((place, "other end"), 0.15):
                axes = np.asarray(found[name])
                found[name] = np.where(axes < 0, axes + len(beside), axes - len(beside)).tolist()
        for name, setting in settings.items() if part.others else ():
            if name not in found and (
                setting.required or choices.happens((place, name, "set"), 0.3)
            ):
                found[name] = drawn(name)
        return found

    def _core_op(self, part: OpPattern, kind: type[Op], beside: Shape) -> Op:
        def drawn(name: str) -> Any:
            return self._values.field((self._places[part], name), kind, name, beside)

        given = {name: self._setting(x, name, drawn) for name, x in part.attributes.items()}
        for each in dataclasses.fields(kind):
            if each.name not in given and (part.others or each.default is dataclasses.MISSING):
                given[each.name] = drawn(each.name)
        frozen: dict[str, Any] = {k: (*x,) if type(x) is list else x for k, x in given.items()}
        return kind(**frozen)

    def _setting(self, wanted: Any, name: str, drawn: Callable[[str], Any]) -> Any:
        if not isinstance(wanted, AnyAttribute):
            return wanted
        if wanted.name in self._bound:
            return self._bound[wanted.name]
        value = drawn(name)
        if not isinstance(cast("object", value), np.dtype | None):  # a node shows these otherwise
            _require(wanted, value)
        if wanted.name:
            self._bound[wanted.name] = value
        return value


def _require(part: AnyWire | AnyConstant | AnyNumber | AnyAttribute, value: Any) -> Any:
    """A predicate that raises is let through, so that the run of the rule reports it."""
    if part.where:
        try:
            with time_limit(PATIENCE):
                accepted = holds(part.where, value)
        except Hung:
            raise
        except RULE_FAILURES:
            accepted = True
        if not accepted:
            raise Unfit(f"where= refuses the {part.name or 'value'} that was drawn")
    return value


def _bounded(fact: Fact) -> Fact:
    if np.prod([dim if isinstance(dim, int) else 2 for dim in fact.shape]) > _MOST_ELEMENTS:
        raise Unfit("a tensor is too large")
    return fact


def _valid(node: Node[Op]) -> Node[Op]:
    """A rule is not to be blamed on a node whose meaning is unknown or in dispute."""
    op, facts = node.op, node.input_facts
    if isinstance(op, FileOp) and (defect := op.defect(facts)):
        raise Unfit(defect.sentence)
    if isinstance(op, FileOp) and op.undefined:
        raise Unfit("it has no kernel and no expansion")
    if unsettled := op.unsettled(facts):
        raise Unfit(str(unsettled))
    for wire in node.outputs:
        if 0 in _bounded(wire.fact).shape:
            raise Unfit("its result is empty")
    tables = [x.value.size for x in facts if x.value is not None and is_integer(x.dtype)]
    if Trait.CONTRACTS in node.traits and max(tables, default=0) > _MOST_INTEGER_WEIGHTS:
        raise Unfit("it has too many integer weights")
    if any(each.relation is not Relation.AT_MOST for each in requirements_of(node)):
        raise Unfit("it leaves a symbolic size no freedom")
    return node
