"""What any wire holds, at any step of a timeline, on any sample.

Wires are evaluated on copies of the nodes above them, so the timeline's graph never moves. A node
that reads the same copies at two steps has one copy for both. So the two sides of a step share all
that lies above its patch, and the next step computes only what it changed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...graph import Context, EvaluationError, Graph, Node, Op, Wire
from ...graph.dtypes import Array
from ...graph.errors import TooLarge
from ...graph.evaluator import run_node, run_nodes, schedule
from ...graph.history import GraphView
from ...passes import Timeline
from ...passes.check import Sample, ordinary_sample
from ...passes.check.trace import Trace, ValueCache
from ...passes.check.values import (
    Value,
    identical,
    is_array,
    is_sequence,
    layout_text,
    same_layout,
    size_of,
)
from ...passes.precision.inspection import precise_and_narrow
from ..draw.text import shorten
from .expressions import evaluate_expression
from .findings import sizes_text
from .tensors import Tensors, TensorSource, fact_text, is_drawable

_LARGEST_TENSOR = 2 << 30  # bytes
_MOST_COPIES = 100_000  # of nodes; then all is forgotten, also values too small to be counted
_MOST_OF_ALL_TRIPS = 100_000_000  # elements
_BRIEF_INPUT = 24  # elements
_LONGEST_TEXT = 20_000  # characters

TRANSIENT = "This node lives only between two patches of one step."


class NoValue(Exception):
    """Says why, in a sentence."""


class InnerWire(NamedTuple):
    """A wire in a body, however deep, of a node of the model's own graph."""

    host: Node[Op]
    body: Graph
    wire: Wire
    repeats: bool  # whether a loop is around it

    @property
    def name(self) -> str:
        return self.wire.name


class WirePair(NamedTuple):
    """A wire of the graph before a step, and the one that stands for it after."""

    before: Wire | InnerWire | None
    after: Wire | InnerWire | None


class WireValues:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._copies: dict[tuple[Node[Op], tuple[Wire, ...]], Node[Op]] = {}
        self._traces: dict[tuple[int, int], Trace] = {}
        self._cache = ValueCache()
        self._tensors = lru_cache(maxsize=4)(self._compute)

    def witness(self, step: int) -> Tensors | str:
        """The tensors in which a step's witness found a difference, or else why there are none."""
        return self.tensors(step, self.witness_wires(step))

    def tensors(
        self, step: int, wires: WirePair, sample: int = 0, expression: str = ""
    ) -> Tensors | str:
        """A text is a value that is no tensor of real numbers, or says why there is none."""
        if isinstance(found := self.sample(step, sample), str):
            return found
        chosen, about = found
        if len(self._copies) > _MOST_COPIES:
            self._copies, self._traces, self._cache = {}, {}, ValueCache()
        key = id(chosen.inputs), chosen.seed  # the trace keeps the inputs, and so their id
        if key not in self._traces:
            self._traces[key] = Trace(chosen, _LARGEST_TENSOR, self._cache, None)
        words = " · ".join(filter(None, [about, sizes_text([chosen.sizes])]))
        return self._tensors(step, wires, self._traces[key], words, expression)

    def sample(self, step: int, number: int) -> tuple[Sample, str] | str:
        """One of a step's samples with words that tell which, or else why there is none."""
        samples = self._samples(step)
        if not samples:
            return (
                "The model accepts none of the inputs that were tried. Give it some with --inputs."
            )
        which = number % len(samples)
        about = f"sample {which + 1}/{len(samples)}", samples[which].description
        return samples[which], " · ".join(filter(None, about))

    def witness_wires(self, number: int) -> WirePair:
        step = self._timeline.steps[number - 1]
        name = step.judgement.witness.wire if step.judgement.witness else None
        before, after = map(self._timeline.view_at, (number - 1, number))
        replaced = (old for delta in step.deltas for old in delta.shunts if old.node in before)
        old = new = next((wire for wire in replaced if wire.name == name), None)
        for delta in step.deltas:
            new = new and delta.shunts.get(new, new)
        if new and new.node in after:
            return WirePair(old, new)
        return WirePair(*(_named(view, name) if name else None for view in (before, after)))

    def _samples(self, number: int) -> list[Sample]:
        """A broken step's witness comes first."""
        timeline = self._timeline
        found = list(timeline.checker.samples) if timeline.checker else self._ordinary()
        if number and (seen := timeline.steps[number - 1].judgement.witness):
            found.insert(
                0, Sample(seen.inputs, seen.sizes, seen.seed, f"the witness: {seen.sample}")
            )
        return found

    def _ordinary(self) -> list[Sample]:
        known = [trace.sample for trace in self._traces.values()]
        return known[:1] or list(filter(None, [ordinary_sample(self._timeline.graph)]))

    @np.errstate(all="ignore")
    def _compute(
        self, step: int, wires: WirePair, trace: Trace, about: str, expression: str
    ) -> Tensors | str:
        views = [self._timeline.view_at(at) for at in (max(step - 1, 0), step)]

        alone = None
        if step and isinstance(wires.before, Wire):
            alone = precise_and_narrow(self._timeline.steps[step - 1], wires.before, trace)
            about += " · precise, and this step alone" * bool(alone)

        def side(number: int) -> Value:
            if alone and not isinstance(alone[number], EvaluationError):
                return alone[number]
            if (wire := wires[number]) is None:
                raise NoValue(f"There is no such wire {wires._fields[number]} this step.")
            return self._value(views[number], wire, trace)

        def named(name: str) -> Value:
            for view in reversed(views):
                if wire := _named(view, name):
                    return self._value(view, wire, trace)
            raise KeyError(name)

        inputs = tuple((name, _in_brief(value)) for name, value in trace.sample.inputs.items())
        shown = wires.before or wires.after
        origin = TensorSource(shown.name if shown else "", about, inputs)
        try:
            if expression:
                result = evaluate_expression(expression, lambda: side(0), lambda: side(1), named)
                return _result(origin._replace(wire=expression), result)
            return self._sides(step, wires, side, origin, trace)
        except (NoValue, ValueError) as error:
            return str(error)

    def _sides(
        self,
        step: int,
        wires: WirePair,
        side: Callable[[int], Value],
        origin: TensorSource,
        trace: Trace,
    ) -> Tensors | str:
        values: dict[str, Value] = {}
        notes: list[str] = []
        for number, name in enumerate(wires._fields):
            try:
                values |= {name: side(number)} if wires[number] else {}
            except NoValue as error:
                notes.append(f"{name}: {error}" if all(wires) else str(error))
        if not values:
            raise NoValue(notes[-1] if notes else "The witness names no wire of this graph.")
        if not all(map(is_drawable, values.values())):
            return "\n".join([*notes, *(f"{name}: {_text(x)}" for name, x in values.items())])
        before, after = map(values.get, wires._fields)
        seen = self._timeline.steps[step - 1].judgement.witness if step else None
        if seen and (seen.inputs is not trace.sample.inputs or wires != self.witness_wires(step)):
            seen = None
        if any(isinstance(wire, InnerWire) and wire.repeats for wire in wires):
            notes.append("i0 counts the trips")
        if seen and seen.position is not None and identical(before, after):
            notes.append("a plain run shows no difference; the verdict says how it was found")
        elif before is after:
            notes.append("the same before and after this step")
        return Tensors(
            origin._replace(note="; ".join(notes)), before, after, seen and seen.position
        )

    def _value(self, view: GraphView, wire: Wire | InnerWire, trace: Trace) -> Value:
        if (wire.host if isinstance(wire, InnerWire) else wire.node) not in view:
            raise NoValue(TRANSIENT)
        try:
            if isinstance(wire, InnerWire):
                return _on_each_trip(wire, self._copy(view, wire.host.output).node, trace)
            return trace.get(self._copy(view, wire))
        except EvaluationError as error:
            raise NoValue(f"It cannot be computed: {error}") from None

    def _copy(self, view: GraphView, wire: Wire) -> Wire:
        above, seen = [wire.node], {wire.node}
        for node in above:
            fresh = {operand.node for operand in view.operands(node)} - seen
            seen |= fresh
            above += fresh
        twins: dict[Wire, Wire] = {}
        for node in sorted(above, key=view.rank):
            operands = view.operands(node)
            key = node, tuple(twins[operand] for operand in operands)
            if key not in self._copies:
                self._copies[key] = node.twin(twins, operands)
                for output in node.outputs:
                    twins[output].fact = view.fact(output)
            twins.update(zip(node.outputs, self._copies[key].outputs, strict=True))
        return twins[wire]


def _on_each_trip(inner: InnerWire, host: Node[Op], trace: Trace) -> Value:
    """In a loop, the trips are stacked on a new first axis, or are a sequence if shapes differ."""
    values: list[Value] = []
    elements = 0

    def watch(body: Graph, inputs: Sequence[Array], context: Context) -> None:
        nonlocal elements
        if body is inner.body:
            known = dict(zip(body.inputs, inputs, strict=True))
            values.extend(run_nodes(schedule([inner.wire], known), [inner.wire], known, context))
            elements += size_of(values[-1])
            if elements > _MOST_OF_ALL_TRIPS:
                raise TooLarge(f"its trips have over {_MOST_OF_ALL_TRIPS:,} elements")

    run_node(host, list(map(trace.get, host.inputs)), replace(trace.context, on_body=watch))
    if not values:
        raise NoValue("This body does not run on this sample. ] takes the next.")
    if not inner.repeats:
        return values[0]
    stacks = all(is_array(value) and same_layout(value, values[0]) for value in values)
    return np.stack(values) if stacks else values


def _named(view: GraphView, name: str) -> Wire | None:
    if name in view.outputs:
        return view.outputs[name]
    return next((wire for node in view.nodes for wire in node.outputs if wire.name == name), None)


def _result(origin: TensorSource, value: Value) -> Tensors | str:
    """A pair of tensors is compared, as the two sides of a wire are."""
    match value:
        case tuple((first, second)) if is_drawable(first) and is_drawable(second):  # pyright: ignore[reportUnknownVariableType, reportUnknownArgumentType]
            return Tensors(origin, first, second)
        case _:
            whole: Value = value  # pyright: ignore[reportUnknownVariableType]
            return Tensors(origin, None, whole) if is_drawable(whole) else _text(whole)


def _text(value: Value) -> str:
    if is_sequence(value) and value and all(map(is_array, value)):
        return f"{layout_text(value)}. ! with an index, such as after[0], shows one of them."
    return str(value)[:_LONGEST_TEXT]


def _in_brief(value: Value) -> str:
    if not is_drawable(value):
        return shorten(layout_text(value), 60)
    if value.dtype.kind not in "biu" and value.size > 1:
        return fact_text(value)
    first = " ".join(str(x + 0) for x in value.flat[:_BRIEF_INPUT])
    return f"{fact_text(value)} {first}{' …' * (value.size > _BRIEF_INPUT)}"
