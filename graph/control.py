"""If, Loop, Scan and SequenceMap: their facts and their kernels."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .bodies import BodyOp, infer_body, inline_body, run_body
from .builder import Builder
from .dtypes import BOOL, INT64, Array
from .errors import EvaluationError, FactError, TooLarge, Unsupported
from .evaluator import run_node
from .facts import Fact, common_fact, positive_axis
from .graph import Graph
from .node import Node, Wire
from .op import Context
from .symbolic import Dim, dim_max, is_runtime, unknown_dim
from .traits import Purpose, Traits, Use

T = TypeVar("T")

MAX_TRIPS = 20_000
"""The most trips that one run of a loop makes, counting those of the loops inside it."""

# Each level of loops multiplies the rounds of inference, so the outer ones of a deep nest get one.
_EXAMINED = 3


def _check_trips(count: float, context: Context) -> None:
    if count > (limit := context.max_trips or MAX_TRIPS):
        raise TooLarge(f"it passes the limit of {limit:,} trips")


class ControlFlow(BodyOp):
    def reference(self, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
        """The same kernel, with each node of a body run by its format's definition."""
        return self.run(inputs, dataclasses.replace(context, by_reference=True))


class If(ControlFlow):
    """The first input is the condition."""

    @property
    def repeats(self) -> bool:
        return False

    def branch(self, taken: bool) -> Graph:
        return self.checked_body("then_branch" if taken else "else_branch", 0, self.output_count)

    def may_run(self, name: str, inputs: Sequence[Fact]) -> bool:
        condition = inputs[0].value
        return condition is None or bool(condition.all()) == (name == "then_branch")

    def inline(self, builder: Builder, inputs: Sequence[Wire], taken: bool) -> list[Wire]:
        """Add the nodes of one branch, and return the wires that stand for the If's outputs."""
        return inline_body(builder, self.branch(taken), inputs[1:])

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        condition, *captured = inputs
        branches = [self.branch(True), self.branch(False)]
        if condition.value is not None:
            branches = [self.branch(bool(condition.value.item()))]
        results = [infer_body(branch, captured) for branch in branches]
        return [common_fact(facts) for facts in zip(*results, strict=True)]

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        return run_body(self.branch(bool(inputs[0].item())), inputs[1:], context)


class Loop(ControlFlow):
    """Inputs: a trip count and a condition, either of which may be left out, and the state."""

    @property
    def output_count(self) -> int:
        return super().output_count - 1  # the body also says whether to go on

    def handed_on(self, inputs: Sequence[Fact]) -> list[Fact]:
        (_, _, *states), captured = self.split(inputs)
        self._body(len(states))
        return [*(fact or Fact() for fact in states), *captured]

    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        found = super().traits(inputs, outputs)
        if self.split(inputs)[0][0] is None:
            return found
        return dataclasses.replace(found, uses=(Use(0, Purpose.COUNT), *found.uses))

    def _body(self, states: int) -> Graph:
        if self.output_count < states:
            raise FactError(f"it has {states} state variables, but {self.output_count} outputs")
        return self.checked_body("body", 2 + states, 1 + self.output_count)

    def _settled(self, inputs: Sequence[Fact]) -> _Settled:
        (_, condition, *own), captured = self.split(inputs)
        self._body(len(own))
        going = Fact(BOOL, ()) if condition is None else Fact(BOOL, condition.known_shape)
        return _settle(self, [Fact(INT64, ()), going], [f or Fact() for f in own], captured, 1)

    def on_every_run(self, inputs: Sequence[Fact]) -> list[Fact]:
        (trip, going, *rest), _, results = self._settled(inputs)
        steady = going.known_shape == results[0].known_shape
        return [trip, going if steady else Fact(BOOL), *rest[: len(rest) - self.captures]]

    def may_run(self, name: str, inputs: Sequence[Fact]) -> bool:
        given = (fact.value for fact in self.split(inputs)[0][:2] if fact)
        return all(value is None or bool((value > 0).all()) for value in given)

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        limit, condition, *_ = self.split(inputs)[0]
        _, states, (_, *results) = self._settled(inputs)
        body = self.bodies["body"]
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
        return [*states, *trips.stacked([0] * (self.output_count - len(states)), self, inputs)]


class ScanAxis(NamedTuple):
    axis: int = 0
    backward: bool = False


class Scan(ControlFlow):
    """Inputs: the state, and then the tensors to go along. Outputs: the state, and the stacks."""

    _: dataclasses.KW_ONLY
    scanned: tuple[ScanAxis, ...] = ()
    stacked: tuple[ScanAxis, ...] = ()

    def _parts(self, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        own = len(inputs) - self.captures
        states = own - len(self.scanned)
        if not 0 <= states < own:
            raise FactError(f"it cannot scan {len(self.scanned)} of its {own} inputs")
        if states + len(self.stacked) != self.output_count:
            raise FactError(f"it has {self.output_count} outputs, not {states + len(self.stacked)}")
        self.checked_body("body", own, self.output_count)
        return list(inputs[:states]), list(inputs[states:own]), list(inputs[own:])

    def _slices(self, scanned: Sequence[Fact]) -> tuple[list[Fact], Dim]:
        """What one trip sees of each scanned tensor, and the number of trips."""
        trips: Dim = unknown_dim()
        slices: list[Fact] = []
        for fact, (axis, _) in zip(scanned, self.scanned, strict=True):
            shape = None if fact.known_shape is None else list(fact.shape)
            if shape is not None:
                trips = shape.pop(positive_axis(axis, fact.rank))
            slices.append(Fact(fact.known_dtype, shape))
        return slices, trips

    def may_run(self, name: str, inputs: Sequence[Fact]) -> bool:
        return self._slices(self._parts(inputs)[1])[1] != 0

    def handed_on(self, inputs: Sequence[Fact]) -> list[Fact]:
        states, scanned, captured = self._parts(inputs)
        return [*states, *self._slices(scanned)[0], *captured]

    def on_every_run(self, inputs: Sequence[Fact]) -> list[Fact]:
        states, first = len(self._parts(inputs)[0]), self.handed_on(inputs)
        seen = _settle(self, [], first[:states], first[states:], 0).inputs
        return seen[: len(seen) - self.captures]

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        states, scanned, captured = self._parts(inputs)
        slices, trips = self._slices(scanned)
        _, states, results = _settle(self, [], states, [*slices, *captured], 0)
        stacked = zip(results[len(states) :], self.stacked, strict=True)
        return [*states, *(_stacked_fact(fact, each.axis, trips) for fact, each in stacked)]

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        states, scanned, captured = self._parts(inputs)
        scanned = [
            np.moveaxis(x, axis, 0)[:: -1 if backward else 1]
            for x, (axis, backward) in zip(scanned, self.scanned, strict=True)
        ]
        if len(set(map(len, scanned))) > 1:
            raise EvaluationError("the tensors that it scans differ in length")
        trips = _Trips(context)
        for trip in range(len(scanned[0])):
            arguments = [*states, *(x[trip, ...] for x in scanned), *captured]
            states = trips.make(self.bodies["body"], arguments, len(states))
        axes = [each.axis for each in self.stacked]
        stacks = zip(trips.stacked(axes, self, inputs), self.stacked, strict=True)
        return [*states, *(np.flip(y, axis) if backward else y for y, (axis, backward) in stacks)]


class SequenceMap(ControlFlow):
    """The body runs on each item of the sequences, and on any plain tensors whole."""

    def run(self, inputs: Sequence[Any], context: Context) -> Sequence[Any]:
        body = self.checked_body("body", len(inputs) - self.captures, self.output_count)
        own, captured = self.split(inputs)
        columns: list[Any] = [x if isinstance(x, list) else [x] * len(inputs[0]) for x in own]
        trips = _Trips(context)
        rows = [
            trips.make(body, [*row, *captured], self.output_count)
            for row in zip(*columns, strict=True)
        ]
        return [[row[slot] for row in rows] for slot in range(self.output_count)]


class _Settled(NamedTuple):
    inputs: list[Fact]  # of the body, on every trip
    final: list[Fact]  # of the state that the last trip leaves
    results: list[Fact]  # of the body


def _settle(
    op: BodyOp, before: list[Fact], states: list[Fact], after: list[Fact], skipped: int
) -> _Settled:
    """Facts that hold for the state on every trip, and the facts of the body's outputs.

    The body takes `before`, the state and `after`, and gives the state past `skipped` outputs.
    It is inferred again and again, and each length that a trip changes is made unknown, until none
    changes: a state [1, 3] that comes back as [2, 3] is tried as [?, 3], which holds.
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
        results = infer_body(op.bodies["body"], [*before, *states, *after])
        wider = list(map(widened, states, results[skipped:]))
        if all(map(Fact.same_as, states, wider)):
            break
        states = wider
    # The state that the last trip leaves need not have the lengths that any trip began with.
    ends = {dim: unknown_dim() for fact in states for dim in fact.known_shape or () if dim in free}
    final = [
        fact.reshaped(ends.get(dim, dim) for dim in fact.shape) if fact.known_shape else fact
        for fact in states
    ]
    return _Settled([*before, *states, *after], final, results)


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
    first: list[Array] = dataclasses.field(default_factory=list[Array])  # a body's first inputs


def first_trip(node: Node[BodyOp], inputs: Sequence[Array | None], context: Context) -> list[Array]:
    """What a loop gives its body on the first trip. Nothing, if that cannot be told."""
    watched = _InLoop(**vars(dataclasses.replace(context, max_trips=1)))
    given = [value for value in inputs if value is not None]
    if len(given) == len(inputs) and not isinstance(node.op, If):
        with suppress(EvaluationError):
            run_node(node, given, watched)
    return watched.first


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
        if not self._context.first:
            self._context.first.extend(inputs)
        _check_trips(next(self._context.trips) + 1, self._context)
        seed = (self._context.seed * 1_000_003 + self.count + 1) % 2**32  # new draws on each trip
        results = run_body(body, inputs, dataclasses.replace(self._context, seed=seed))
        self._rows.append(results[carried:])
        self._bytes += sum(np.asarray(row).nbytes for row in results[carried:])
        if self._bytes > self._context.max_bytes:
            raise TooLarge(f"its results would take over {self._context.max_bytes >> 20} MB")
        return results[:carried]

    def stacked(self, axes: Sequence[int], op: BodyOp, inputs: Sequence[Any]) -> list[Array]:
        if self._rows or not axes:
            return [np.stack([row[k] for row in self._rows], axis) for k, axis in enumerate(axes)]
        # With no trip made, only inference can tell the dtypes and the other axes.
        facts = op.infer([Fact.of(x) if hasattr(x, "dtype") else Fact() for x in inputs])
        if not all(fact.known for fact in facts[-len(axes) :]):
            raise Unsupported("it makes no trip, so the shape of its results is not known")
        return [
            np.zeros(
                [0 if is_runtime(x) else self._context.size(x) for x in fact.shape], fact.dtype
            )
            for fact in facts[-len(axes) :]
        ]
