"""Parts that hold other parts: an If, a Loop, a Scan, or the call of a function.

A body's parts are planted in the draft like any others, and read whatever wires they like. Then
their nodes are taken out again and closed: each wire that they read from outside is captured.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...graph import Fact, Graph, Node, Op, Wire
from ...graph.dtypes import BOOL, INT64
from ...graph.formats import op_catalog
from ...graph.ops import Const, Source
from .choices import Key, Unfit
from .draft import Draft


class _Body(NamedTuple):
    inputs: list[Wire]
    nodes: list[Node[Op]]
    outputs: list[Wire]


class HostDrawer:
    def __init__(self, draft: Draft, key: Key, plant: Callable[[Key], None]) -> None:
        """`plant` adds some parts to the draft."""
        self._draft, self._key, self._plant = draft, key, plant
        self._pick = draft.choices.pick
        assert draft.style.opset
        self._opset = draft.style.opset

    def _happens(self, what: str, chance: float) -> bool:
        return self._draft.happens((*self._key, what), chance)

    def branches(self) -> None:
        condition = self._condition()
        first = self._body("then", [], lambda _: [self._draft.wires[-1]])
        second = self._body("else", [], lambda _: [self._like(first.outputs[0].fact)])
        self._add("If", [condition], {"then_branch": first, "else_branch": second})

    def loop(self) -> None:
        draft, state = self._draft, self._operand()
        trips = draft.constant(self._key, np.array(self._pick((*self._key, "trips"), (2, 1, 3, 0))))
        going = None if self._happens("counted", 0.4) else self._condition()
        stacks = bool(trips.fact.value) and going is None and self._happens("stacks", 0.5)

        def results(own: Sequence[Wire]) -> list[Wire]:
            return [
                draft.wire("Identity", own[1]),
                self._like(state.fact),
                *draft.wires[-1:] * stacks,
            ]

        body = self._body("body", [Fact(INT64, ()), Fact(BOOL, ()), state.fact], results)
        inputs = [trips, going, state] if going else [trips, state]
        self._add("Loop", inputs, {"body": body}, blank=() if going else (1,))

    def scan(self) -> None:
        draft, x = self._draft, self._operand()
        axis = self._pick((*self._key, "axis"), range(x.fact.rank), 0.5)
        row = x.fact.reshaped(dim for k, dim in enumerate(x.fact.shape) if k != axis)
        states = [self._like(row)] if self._happens("state", 0.5) else []

        def results(_: Sequence[Wire]) -> list[Wire]:
            return [*(self._like(row) for _ in states), draft.wires[-1]]

        body = self._body("body", [row] * (len(states) + 1), results)
        settings: dict[str, Any] = {"scan_input_axes": (axis,)} if axis else {}
        if self._happens("backward", 0.3):
            settings["scan_input_directions"] = (1,)
        self._add("Scan", [*states, x], {"body": body}, num_scan_inputs=1, **settings)

    def call(self) -> None:
        body = self._body("function", [], lambda _: [self._draft.wires[-1]], holds_weights=False)
        captured = _captured([body])
        name = "f" + "_".join(str(each) for each in self._key if isinstance(each, int))
        self._offer(op_catalog().call(name, self._opset, _closed(body, captured, name)), captured)

    def _operand(self) -> Wire:
        draft = self._draft
        if not draft.wires:
            shape = draft.values.free_shape(self._key, draft.style.symbolic)
            draft.wires.append(draft.input(self._key, Fact(draft.style.dtype, shape)))
        return self._pick((*self._key, "wire"), draft.wires[::-1], 0.7)

    def _condition(self) -> Wire:
        draft, key = self._draft, (*self._key, "condition")
        match self._pick(key, ("input", True, False, "size")):
            case "input":
                return draft.input(key, Fact(BOOL, ()), "flag")
            case "size":
                size = draft.wire("Size", self._operand())
                return draft.wire("Greater", size, draft.constant(key, np.array(4)))
            case value:
                return draft.constant(key, np.array(value))

    def _like(self, fact: Fact) -> Wire:
        """The latest wire of this dtype and shape, or else a new input."""
        for wire in self._draft.wires[::-1]:
            if (wire.fact.dtype, wire.fact.shape) == (fact.dtype, fact.shape):
                return wire
        return self._draft.input(self._key, fact.reshaped(fact.shape))

    def _body(
        self,
        name: str,
        facts: Sequence[Fact],
        results: Callable[[Sequence[Wire]], list[Wire]],
        holds_weights: bool = True,
    ) -> _Body:
        draft = self._draft
        nodes, start, offered = draft.builder.nodes, len(draft.builder.nodes), len(draft.wires)
        own = [draft.builder.source(f"{name}_input", x.reshaped(x.shape)) for x in facts]
        draft.wires += (wire for wire in own if wire.fact.dtype != BOOL or wire is own[-1])
        self._plant((*self._key, name))
        outputs: list[Wire] = []
        for wire in results(own):  # a body must compute each of its results
            inside = wire.node.is_operation and wire.node in nodes[start:] and wire not in outputs
            outputs.append(wire if inside else draft.wire("Identity", wire))
        inside = holds_weights and self._happens(f"{name} weights", 0.5)
        added = nodes[start + len(own) :]
        outer = [x for x in added if isinstance(x.op, Source if inside else Source | Const)]
        nodes[start:] = outer
        del draft.wires[offered:]
        return _Body(own, [node for node in added if node not in outer], outputs)

    def _add(
        self, op_type: str, inputs: list[Wire], bodies: dict[str, _Body], **given: Any
    ) -> None:
        captured = _captured(list(bodies.values()))
        graphs = {name: _closed(body, captured, name) for name, body in bodies.items()}
        op = op_catalog().host(op_type, self._opset, graphs, len(captured), **given)
        self._offer(op, inputs + captured)

    def _offer(self, op: Op, inputs: Sequence[Wire]) -> None:
        outputs = self._draft.add(op, inputs).outputs
        if not all(wire.fact.known for wire in outputs):
            raise Unfit("its results are not known")
        self._draft.wires += outputs


def _captured(bodies: Sequence[_Body]) -> list[Wire]:
    inside = {node for body in bodies for node in (*body.nodes, *(x.node for x in body.inputs))}
    read = (wire for body in bodies for node in body.nodes for wire in node.inputs)
    return list(dict.fromkeys(wire for wire in read if wire.node not in inside))


def _closed(body: _Body, captured: Sequence[Wire], name: str) -> Graph:
    given = [*body.inputs, *captured]
    sources = [Node[Op](wire.name, Source(wire.fact), (), [wire.fact]) for wire in given]
    twins = {wire: node.output for wire, node in zip(given, sources, strict=True)}
    nodes = [*sources, *(node.twin(twins) for node in body.nodes)]
    graph = Graph(nodes, [node.output for node in sources], {}, name)
    graph.set_outputs({twins[wire].name: twins[wire] for wire in body.outputs})
    return graph
