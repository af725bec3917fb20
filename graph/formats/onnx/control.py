"""If, Loop, Scan and SequenceMap: their facts and their kernels."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ...builder import Builder
from ...dtypes import BOOL, INT64, Array
from ...errors import EvaluationError, FactError, TooLarge, Unsupported
from ...facts import Fact, common_fact, positive_axis
from ...graph import Graph
from ...node import Wire
from ...op import Context
from ...symbolic import Dim, dim_max, unknown_dim
from .bodies import ControlOp, infer_body, live_nodes, run_body

T = TypeVar("T")

MAX_TRIPS = 20_000
"""The most trips that one run of a loop makes, counting those of the loops inside it."""

# Each level of loops multiplies the rounds of inference, so the outer ones of a deep nest get one.
_EXAMINED = 3


def _check_trips(count: float, context: Context) -> None:
    if count > (limit := context.max_trips or MAX_TRIPS):
        raise TooLarge(f"it passes the limit of {limit:,} trips")


class _ControlFlow(ControlOp):
    def reference(self, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
        """`onnx.reference` stacks a Loop's outputs wrongly, and runs bodies without corrections."""
        return self.run(inputs, dataclasses.replace(context, by_reference=True))


class If(_ControlFlow):
    """The first input is the condition."""

    def branch(self, taken: bool) -> Graph:
        return self.checked_body("then_branch" if taken else "else_branch", 0, self.outputs)

    def inline(self, builder: Builder, inputs: Sequence[Wire], taken: bool) -> list[Wire]:
        """Add the nodes of one branch, and return the wires that stand for the If's outputs."""
        body = self.branch(taken)
        wires = dict(zip(body.inputs, inputs[1:], strict=True))
        for node in live_nodes(body):
            copy = builder.add_node(node.op, [wires[wire] for wire in node.inputs], node.name)
            wires.update(zip(node.outputs, copy.outputs, strict=True))
        return [wires[wire] for wire in body.outputs.values()]

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        condition, *captured = inputs
        branches = [self.branch(True), self.branch(False)]
        if condition.value is not None:
            branches = [self.branch(bool(condition.value.item()))]
        results = [infer_body(branch, captured) for branch in branches]
        return [common_fact(facts) for facts in zip(*results, strict=True)]

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        return run_body(self.branch(bool(inputs[0].item())), inputs[1:], context)


class Loop(_ControlFlow):
    """Inputs: a trip count and a condition, either of which may be left out, and the state."""

    def _body(self, states: int) -> Graph:
        if self.outputs < states:
            raise FactError(f"it has {states} state variables, but {self.outputs} outputs")
        return self.checked_body("body", 2 + states, 1 + self.outputs)

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        (limit, condition, *own), captured = self.split(inputs)
        states = [fact or Fact() for fact in own]
        body = self._body(len(states))
        going = Fact(BOOL, ()) if condition is None else Fact(BOOL, condition.known_shape)
        states, (_, *results) = _settle(self, [Fact(INT64, ()), going], states, captured, 1)
        trips: Dim = unknown_dim()
        counted = limit is not None and limit.contents is not None and self.height <= _EXAMINED
        if limit and counted and _never_stops(body, condition):
            trips = dim_max(limit.dims()[0], 0)
        return [*states, *(_stacked_fact(fact, 0, trips) for fact in results[len(states) :])]

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        (limit, condition, *own), captured = self.split(inputs)
        states: list[Any] = own
        body = self._body(len(states))
        most = np.inf if limit is None else limit.item()
        going = np.array(True) if condition is None else condition
        if most > MAX_TRIPS and _never_stops(body, Fact.of(going)):
            _check_trips(most, context)
        trips = _Trips(context)
        while trips.count < most and going.item():
            arguments = [np.array(trips.count, INT64), going, *states, *captured]
            going, *states = trips.make(body, arguments, 1 + len(states))
        return [*states, *trips.stacked([0] * (self.outputs - len(states)), self, inputs)]


class Scan(_ControlFlow):
    """Inputs: the state, and then `num_scan_inputs` tensors to go along."""

    def _layout(self, name: str, count: int) -> list[int]:
        values = list(self.get(name, [0] * count))
        if len(values) != count:
            raise FactError(f"{name} has {len(values)} entries, not {count}")
        return values

    def _parts(self, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        own = len(inputs) - self.captures
        states = own - self["num_scan_inputs"]
        if not 0 <= states < own or self.outputs < states:
            raise FactError(f"it cannot scan {self['num_scan_inputs']} of its {own} inputs")
        self.checked_body("body", own, self.outputs)
        return list(inputs[:states]), list(inputs[states:own]), list(inputs[own:])

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        states, scanned, captured = self._parts(inputs)
        trips: Dim = unknown_dim()
        slices: list[Fact] = []
        for fact, axis in zip(scanned, self._layout("scan_input_axes", len(scanned)), strict=True):
            shape = None if fact.known_shape is None else list(fact.shape)
            if shape is not None:
                trips = shape.pop(positive_axis(axis, fact.rank))
            slices.append(Fact(fact.known_dtype, shape))
        states, results = _settle(self, [], states, [*slices, *captured], 0)
        axes = self._layout("scan_output_axes", self.outputs - len(states))
        stacked = zip(results[len(states) :], axes, strict=True)
        return [*states, *(_stacked_fact(fact, axis, trips) for fact, axis in stacked)]

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        states, scanned, captured = self._parts(inputs)
        axes = self._layout("scan_input_axes", len(scanned))
        backward = self._layout("scan_input_directions", len(scanned))
        scanned = [
            np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
            for x, axis, reverse in zip(scanned, axes, backward, strict=True)
        ]
        if len(set(map(len, scanned))) > 1:
            raise EvaluationError("the tensors that it scans differ in length")
        trips = _Trips(context)
        for trip in range(len(scanned[0])):
            arguments = [*states, *(x[trip, ...] for x in scanned), *captured]
            states = trips.make(self["body"], arguments, len(states))
        axes = self._layout("scan_output_axes", self.outputs - len(states))
        stacked = trips.stacked(axes, self, inputs)
        layout = zip(stacked, axes, self._layout("scan_output_directions", len(axes)), strict=True)
        return [*states, *(np.flip(y, axis) if reverse else y for y, axis, reverse in layout)]


class BatchedScan(_ControlFlow):
    """Scan in opset 8: optional lengths come first, and every tensor has a leading batch axis."""

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        (lengths, *given), captured = self.split(inputs)
        own: list[Any] = given
        states = len(own) - self["num_scan_inputs"]
        attributes = dict(self.attributes)
        if "directions" in attributes:
            attributes["scan_input_directions"] = attributes.pop("directions")
        scan = Scan("Scan", attributes, 9, outputs=self.outputs, captures=self.captures)
        batch, longest = own[-1].shape[:2]
        if not batch:
            raise Unsupported("its batch is empty")
        rows: list[list[Array]] = []
        for k in range(batch):
            length = longest if lengths is None else lengths[k]
            row = [*(x[k, ...] for x in own[:states]), *(x[k, :length] for x in own[states:])]
            results = scan.run([*row, *captured], context)
            padded = [
                np.concatenate([y, np.zeros((longest - length, *y.shape[1:]), y.dtype)])
                for y in results[states:]
            ]
            rows.append([*results[:states], *padded])
        return [np.stack(column) for column in zip(*rows, strict=True)]


class SequenceMap(_ControlFlow):
    """The body runs on each item of the sequences, and on any plain tensors whole."""

    def run(self, inputs: Sequence[Any], context: Context) -> Sequence[Any]:
        body = self.checked_body("body", len(inputs) - self.captures, self.outputs)
        own, captured = self.split(inputs)
        columns: list[Any] = [x if isinstance(x, list) else [x] * len(inputs[0]) for x in own]
        trips = _Trips(context)
        rows = [
            trips.make(body, [*row, *captured], self.outputs) for row in zip(*columns, strict=True)
        ]
        return [[row[slot] for row in rows] for slot in range(self.outputs)]


def control_class(domain: str, op_type: str, opset: int) -> type[ControlOp]:
    scan = Scan if opset >= 9 else BatchedScan
    known = {"If": If, "Loop": Loop, "Scan": scan, "SequenceMap": SequenceMap}
    return ControlOp if domain else known.get(op_type, ControlOp)


def _settle(
    op: ControlOp, before: list[Fact], states: list[Fact], after: list[Fact], skipped: int
) -> tuple[list[Fact], list[Fact]]:
    """Facts that hold for the state on every trip, and the facts of the body's outputs.

    The body takes `before`, the state and `after`, and gives the state past `skipped` outputs.
    """
    states = [
        Fact(f.known_dtype, f.known_shape if op.height <= _EXAMINED else None) for f in states
    ]
    free: set[Dim] = set()  # the dims that stand for any length

    def widened(old: Fact, new: Fact) -> Fact:
        if old.known_shape is None or new.known_shape is None or new.rank != old.rank:
            return Fact(old.known_dtype)
        pairs = zip(old.shape, new.shape, strict=True)
        dims = [a if a == b or a in free else unknown_dim() for a, b in pairs]
        free.update(dim for dim in dims if dim not in old.shape)
        return old.reshaped(dims)

    while True:
        results = infer_body(op["body"], [*before, *states, *after])
        wider = list(map(widened, states, results[skipped:]))
        if all(map(Fact.same_as, states, wider)):
            break
        states = wider
    # The state that the last trip leaves need not have the lengths that any trip began with.
    ends = {dim: unknown_dim() for fact in states for dim in fact.known_shape or () if dim in free}
    return [
        fact.reshaped(ends.get(dim, dim) for dim in fact.shape) if fact.known_shape else fact
        for fact in states
    ], results


def _never_stops(body: Graph, condition: Fact | None) -> bool:
    """Whether only the trip count can end the loop."""
    if condition is not None and (condition.value is None or not condition.value.all()):
        return False
    inputs = [Fact(INT64, ()), Fact.of(np.array(True)), *(Fact() for _ in body.inputs[2:])]
    going = infer_body(body, inputs)[0].value
    return going is not None and bool(going.all())


def _stacked_fact(fact: Fact, axis: int, trips: Dim) -> Fact:
    if fact.known_shape is None:
        return Fact(fact.known_dtype)
    axis = positive_axis(axis, fact.rank + 1)
    return fact.reshaped((*fact.shape[:axis], trips, *fact.shape[axis:]))


@dataclasses.dataclass(frozen=True)
class _InLoop(Context):
    trips: Iterator[int] = dataclasses.field(default_factory=itertools.count)


class _Trips:
    """Runs a body again and again within the limits, and keeps what it gives to be stacked."""

    def __init__(self, context: Context) -> None:
        self._context = context if isinstance(context, _InLoop) else _InLoop(**vars(context))
        self._rows: list[list[Array]] = []
        self._bytes = 0

    @property
    def count(self) -> int:
        return len(self._rows)

    def make(self, body: Graph, inputs: Sequence[Array], carried: int) -> list[Array]:
        """One trip. Returns the first `carried` outputs."""
        _check_trips(next(self._context.trips) + 1, self._context)
        seed = (self._context.seed * 1_000_003 + self.count + 1) % 2**32  # new draws on each trip
        results = run_body(body, inputs, dataclasses.replace(self._context, seed=seed))
        self._rows.append(results[carried:])
        self._bytes += sum(np.asarray(row).nbytes for row in results[carried:])
        if self._bytes > self._context.max_bytes:
            raise TooLarge(f"its results would take over {self._context.max_bytes >> 20} MB")
        return results[:carried]

    def stacked(self, axes: Sequence[int], op: ControlOp, inputs: Sequence[Any]) -> list[Array]:
        if self._rows or not axes:
            return [np.stack([row[k] for row in self._rows], axis) for k, axis in enumerate(axes)]
        # With no trip made, only inference can tell the dtypes and the other axes.
        facts = op.infer([Fact.of(x) if hasattr(x, "dtype") else Fact() for x in inputs])
        if not all(fact.known for fact in facts[-len(axes) :]):
            raise Unsupported("it makes no trip, so the shape of its results is not known")
        return [
            np.zeros([dim if isinstance(dim, int) else 0 for dim in fact.shape], fact.dtype)
            for fact in facts[-len(axes) :]
        ]
