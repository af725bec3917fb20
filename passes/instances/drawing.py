"""Planting a pattern in a draft.

Ops are made operands first. A variable is drawn where it is first read, by its meaning there and to
suit the operands that are already given. If the op then refuses them, only that op's choices are
made again. For `x @ w + b`:

    MatMul   x is free: f32[N,3].  w is its FACTOR: [3,4], which gives f32[N,4]
    Add      b BROADCASTs with f32[N,4]: [1,1,4], a constant; the operands are swapped

In a free draft the first variable is a wire that is already there, if one fits, and the part may
be a near miss: at each place where the pattern states something, there is a small chance of
something else. That may be another op of the same form, swapped operands, another attribute or
number, a constant that is an input, or two wires where the pattern has one.
"""

import dataclasses
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, cast

import numpy as np

from ...graph import Graph, Node, Op, Wire
from ...graph.formats import op_catalog
from ...graph.forms import Formal, Meaning
from ...graph.ops import Identity
from ...graph.patterns import Pattern
from ...graph.patterns.conditions import commutes
from ...graph.patterns.language import (
    ANY,
    Alternatives,
    AnyAttribute,
    AnyWire,
    ManyWires,
    NamedWire,
    NoInput,
    OpPattern,
    OutputOf,
    WirePattern,
    identity,
)
from .arguments import ArgumentDrawer
from .choices import Choices, Key, Unfit
from .derived import DerivedAttribute
from .draft import Draft, Style
from .leaves import LEADING, NO_FORM, LeafDrawer, NodeTry, Wanted
from .mentions import Literals
from .values import DTYPES

_TRIES = 8  # of one op, before the fault is taken to lie in the ops above it
_MOST_REFUSALS = 24  # in one part, since the tries of nested ops multiply
_MOST_IN_A_RUN = 3  # operands for a `many`: none, one, two, and one in the middle
_OPS = (OpPattern, OutputOf)


def opsets_for(pattern: Pattern) -> list[int]:
    named = [(op.domain, name) for op in pattern.ops if (name := pattern.kinds(op)[0])]
    return list(dict.fromkeys(k for each in named for k in op_catalog().versions(*each)))


@np.errstate(all="ignore")
def instance_of(
    pattern: Pattern, opsets: Sequence[int], literals: Literals, choices: Choices
) -> Graph:
    """One that the pattern is likely to match, with nothing else in it. Raises Unfit."""
    opset = choices.pick(("opset",), opsets, 0.3) if opsets else None
    draft = Draft(choices, literals, Style(opset, choices.pick(("dtype",), DTYPES, 0.35)))
    outputs = PatternDrawer(pattern, draft, ()).plant()
    nodes = draft.builder.nodes
    inner = [w for node in nodes if node.inputs for w in node.outputs if w not in outputs]
    if pattern.shared and inner and choices.happens(("leaks",), 0.4):
        leak = choices.pick(("leak",), inner)
        outputs.append(
            draft.builder.add(Identity(), leak) if choices.happens(("read",), 0.5) else leak
        )
    return draft.graph(outputs)


class PatternDrawer:
    def __init__(self, pattern: Pattern, draft: Draft, key: Key, near: bool = False) -> None:
        """If it is `near`, about one thing is not as the pattern says."""
        self._pattern, self._draft, self._prefix = pattern, draft, key
        self._choices, self._values = draft.choices, draft.values
        self._places = {part: place for place, part in enumerate(pattern.parts)}
        self._runs: dict[object, list[AnyWire]] = {}  # the operands that each `many` stands for
        # An op has three or four places for a miss.
        self._leaves = LeafDrawer(draft, near * 0.3 / _op_count(pattern))
        self._refusals = 0

    def plant(self) -> list[Wire]:
        """The wires of its roots. Raises Unfit."""
        return [self._wire(self._chosen(root), Wanted()) for root in self._pattern.roots]

    def _key(self, part: WirePattern) -> Key:
        return (*self._prefix, self._places[part])

    def _chosen(self, part: WirePattern) -> WirePattern:
        while isinstance(part, Alternatives | NamedWire):
            part = self._choices.pick((*self._key(part), "option"), part.children)
        return part

    def _operands(self, part: WirePattern) -> Sequence[WirePattern]:
        if not isinstance(part, ManyWires):
            return [self._chosen(part)]
        count = self._choices.pick((*self._key(part), "count"), range(_MOST_IN_A_RUN + 1))
        if (key := identity(part)) not in self._runs:
            self._runs[key] = [AnyWire("", part.where) for _ in range(_MOST_IN_A_RUN)]
            for k, each in enumerate(self._runs[key]):
                self._places[each] = -1 - k - _MOST_IN_A_RUN * self._places[part]
        return self._runs[key][:count]

    def _wire(self, part: WirePattern, wanted: Wanted) -> Wire:
        op, slot = (part.node, part.slot) if isinstance(part, OutputOf) else (part, 0)
        assert isinstance(op, OpPattern)
        if op not in self._leaves.bound:
            node = self._leaves.bound[op] = self._node(op, wanted)
            self._draft.wires += (wire for wire in node.outputs if wire.fact.known)
        return self._leaves.bound[op].outputs[slot]

    def _node(self, part: OpPattern, wanted: Wanted) -> Node[Op]:
        key, draft = self._key(part), self._draft
        name, opset = self._pattern.kinds(part)[0], None if part.domain else draft.style.opset
        if (
            name
            and opset
            and self._leaves.misses(key, "another op")
            and (like := _alike(name, opset))
        ):
            name = self._choices.weighted((*key, "op"), like)
        form = (name and op_catalog().form(part.domain, name, opset or 1)) or NO_FORM
        operands = [x for each in part.inputs for x in self._operands(each)]
        can_turn = len(operands) == 2 and not any(isinstance(x, NoInput) for x in operands)
        if can_turn and self._leaves.misses(key, "turned"):
            operands.reverse()
        inner = [k for k, each in enumerate(operands) if isinstance(each, _OPS)]

        def begin() -> NodeTry:
            outputs = part.outputs
            if not part.inputs and part.others and draft.style.free:
                outputs = self._choices.pick((*key, "outputs"), form.outputs[:3], 0.2)
            return NodeTry(key, form, wanted, ArgumentDrawer(self._values, form, key, outputs))

        if inner:  # it stays through all tries
            self._wire(operands[inner[0]], begin().wanted_at(inner[0]))
        bound = dict(self._leaves.bound)

        def one_try() -> Node[Op]:
            self._leaves.bound, self._refusals = dict(bound), self._refusals + 1
            if self._refusals > _MOST_REFUSALS:
                raise Unfit("too many of its operands were refused")
            call = begin()
            for k in inner:
                call.give(k, self._wire(operands[k], call.wanted_at(k)))
            node = self._finish(part, name, operands, call)
            self._refusals -= 1
            return node

        try:
            return draft.attempt(_TRIES, one_try)
        except Unfit as why:
            raise Unfit(f"{part.label}: {why}") from None

    def _finish(
        self, part: OpPattern, name: str | None, operands: Sequence[WirePattern], call: NodeTry
    ) -> Node[Op]:
        draft, key = self._draft, call.key
        keywords = self._arguments(part, operands, call, bool(name))
        inputs = [call.given.get(k) for k in range(max(call.given, default=-1) + 1)]
        if any(wire is None and call.form.input(k).required for k, wire in enumerate(inputs)):
            raise Unfit("an input that it needs is left out")
        if name:
            opset = None if part.domain else draft.style.opset
            keywords |= {"domain": part.domain, "opset": opset, "outputs": call.arguments.outputs}
            op, wires = draft.file_op(name, inputs, **keywords)
        else:
            core = self._pattern.kinds(part)[1]
            assert core
            op = core if isinstance(core, Op) else self._core_op(part, core, call)
            wires = [wire for wire in inputs if wire]
        broadcasts = call.form is NO_FORM or call.form.input(1).meaning is Meaning.BROADCAST
        if len(wires) == 2 and broadcasts and commutes(op):
            wires = wires[:: -1 if self._choices.happens((*key, "swapped"), 0.3) else 1]
        return draft.add(op, wires, broadcasts and draft.happens((*key, "stretches"), 0.3))

    def _arguments(
        self, part: OpPattern, operands: Sequence[WirePattern], call: NodeTry, of_file: bool
    ) -> dict[str, Any]:
        """Gives the call the rest of its inputs, and returns its attributes."""
        form, arguments = call.form, call.arguments
        leaves = {k: x for k, x in enumerate(operands) if not isinstance(x, (*_OPS, NoInput))}
        settings = self._settings(part, call) if of_file else {}
        positions = {each.name: k for k, each in enumerate(form.inputs) if k >= len(operands)}
        for k in self._unstated(part, len(operands), call):
            if form.input(k).name not in settings:
                leaves[k] = AnyWire("")

        def give(k: int) -> None:
            leaf = leaves.pop(k)
            key = self._key(leaf) if leaf in self._places else (*call.key, "input", k)
            call.give(k, self._leaves.leaf(leaf, key, k, call))

        def precedence(k: int) -> tuple[bool, ...]:
            apart = (
                form.input(k).tie != form.result_tie and form.input(k).meaning is Meaning.BROADCAST
            )
            return not isinstance(leaves[k], AnyWire), apart, k > 0

        for k in [
            k for k, x in leaves.items() if isinstance(self._leaves.bound.get(identity(x)), Wire)
        ]:
            give(k)
        meanings = {k: form.input(k).meaning for k in leaves}
        leading = [
            k for k in leaves if meanings[k] in LEADING or (k, meanings[k]) == (0, Meaning.SHAPED)
        ]
        if leading and not call.given:
            give(min(leading, key=precedence))
        if 0 in leaves and 0 in leading and form.input(0).meaning is not Meaning.JOINED:
            give(0)
        if not call.given:  # as for a Range, whose sizes may still be those of some wire
            shapes = self._values.shapes() or [self._values.free_shape(call.key, symbolic=False)]
            arguments.x = shapes[-1]
        for name, value in settings.items():
            if value is not None and not isinstance(value, AnyAttribute):
                arguments.known[name] = value
        known = {**{each.name: each for each in form.inputs}, **form.settings}
        steps: list[tuple[int, int | str]] = [(form.input(k).meaning, k) for k in sorted(leaves)]
        steps += [(known[name].meaning if name in known else 0, name) for name in settings]
        keywords: dict[str, Any] = {}
        for _, step in sorted(steps, key=lambda step: step[0]):
            if isinstance(step, int):
                if not (form.input(step).meaning is Meaning.OMITTED and step >= len(operands)):
                    give(step)
                continue
            key = (*call.key, step)
            value = self._attribute(settings[step], key, known.get(step), call)
            if value is not None and step in positions:
                k = positions[step]
                call.give(k, self._leaves.by_keyword(value, key, k, call))
            elif value is not None:
                keywords[step] = arguments.known[step] = value
        return keywords

    def _unstated(self, part: OpPattern, stated: int, call: NodeTry) -> list[int]:
        """The positions of further inputs: those that the op needs, and perhaps some others."""
        form, found = call.form, list[int]()
        is_open = self._draft.style.free and bool(part.others) and stated <= 1
        if form is NO_FORM:
            return found
        for k, formal in list(enumerate(form.inputs))[stated:]:
            key = (*call.key, formal.name)
            if formal.required or (
                self._choices.pick((*key, "given"), (False, True, True))
                if is_open
                else self._leaves.misses(key, "given")
            ):
                found.append(k)
        if form.variadic and found:
            found += range(1, self._choices.pick((*call.key, "operands"), (2, 1, 3), 0.5))
        return found

    def _settings(self, part: OpPattern, call: NodeTry) -> dict[str, Any]:
        """The attributes that the node gets, each a value or one that is still to be drawn."""
        form, choices = call.form, self._choices
        names = {*form.settings, *(each.name for each in form.inputs)}
        found: dict[str, Any] = {}
        for name, value in part.attributes.items():
            key = (*call.key, name)
            if not isinstance(value, AnyAttribute):
                found[name] = ANY if self._leaves.misses(key, "another value") else value
            elif name in names or form is NO_FORM:  # or it came with a later opset
                found[name] = value
        # With many attributes, a node that has nearly none of them would else be rare.
        often = choices.pick((*call.key, "often"), (0.5, 0.12)) if part.others else 0
        for name, setting in form.settings.items():
            key, needed = (
                (*call.key, name),
                setting.required or setting.meaning is Meaning.NAMED_SIZES,
            )
            mentioned = name in self._values.literals.words
            if name not in found and (
                needed
                or (
                    choices.happens((*key, "set"), 0.5 if mentioned else often)
                    if part.others
                    else self._leaves.misses(key, "set")
                )
            ):
                found[name] = ANY
        return found

    def _attribute(self, wanted: Any, key: Key, formal: Formal | None, call: NodeTry) -> Any:
        rank = len(call.arguments.x)

        def drawn() -> Any:
            if isinstance(wanted, DerivedAttribute) and not self._leaves.misses(key, "any value"):
                return self._leaves.derive(wanted.derive, key, call)
            needed = formal and (formal.required or formal.meaning is Meaning.NAMED_SIZES)
            if not needed and self._choices.happens((*key, "left out"), 0.1):
                return None
            if not formal:
                return self._values.setting(key, None, call.arguments.x)
            value = call.arguments.draw(key, formal)
            return tuple(cast("list[Any]", value)) if isinstance(value, list) else value

        counts_axes = formal and formal.meaning in (
            Meaning.AXIS,
            Meaning.AXES,
            Meaning.REDUCED_AXES,
        )
        stated = counts_axes and not isinstance(wanted, AnyAttribute | None)
        if stated and call.form.counts_back and self._choices.happens((*key, "other end"), 0.15):
            axes = np.asarray(wanted)
            return np.where(axes < 0, axes + rank, axes - rank).tolist()
        return self._leaves.setting(wanted, key, drawn)

    def _core_op(self, part: OpPattern, kind: type[Op], call: NodeTry) -> Op:
        def field(name: str, wanted: Any) -> Any:
            key = (*call.key, name)
            value = self._leaves.setting(
                wanted, key, lambda: self._values.field(key, kind, name, call.arguments.x)
            )
            return tuple(cast("list[Any]", value)) if type(value) is list else value

        wanted = dict(part.attributes)
        for each in dataclasses.fields(kind):
            if part.others or each.default is dataclasses.MISSING:
                wanted.setdefault(each.name, ANY)
        return kind(**{name: field(name, value) for name, value in wanted.items()})


@lru_cache(maxsize=1024)
def _op_count(pattern: Pattern) -> int:
    """With the first of any alternatives."""
    seen: set[WirePattern] = set()
    stack = list(pattern.roots)
    while stack:
        if (part := stack.pop()) not in seen:
            seen.add(part)
            stack += part.children[:1] if isinstance(part, Alternatives) else part.children
    return max(1, sum(isinstance(part, OpPattern) for part in seen))


@cache
def _alike(name: str, opset: int) -> dict[str, int]:
    """The other ops that take the same inputs and attributes, with how common they are."""

    def outline(op_type: str) -> object:
        form = op_catalog().form("", op_type, opset)
        return form and ([each.meaning for each in form.inputs], list(form.settings))

    weights = op_catalog().op_types(opset)
    return {x: k for x, k in weights.items() if x != name and outline(x) == outline(name)}
