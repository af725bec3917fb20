"""The values of a graph's wires on one sample, computed on demand and cached."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...graph import Context, Delta, EvaluationError, Node, Op, Wire
from ...graph.errors import TooLarge, Unsupported
from ...graph.evaluator import run_node, schedule
from ...graph.ops import Source
from .cost import cost
from .sampling import Sample
from .values import Value, arrays_in, identical, is_array, size_of

# Limits for what depends on made-up data.
TENSOR_BYTES = 64 << 20
FEW_TRIPS = 500

_UNCOUNTED_BYTES = 1024


class ValueCache:
    """The byte budget that traces share. The values that were stored longest ago go first."""

    def __init__(self, budget: int = 256 << 20) -> None:
        self._room = budget
        self._sizes: OrderedDict[tuple[Trace, Wire], int] = OrderedDict()

    def add(self, trace: Trace, wire: Wire, size: int) -> None:
        self._room -= size
        self._sizes[trace, wire] = size
        while self._room < 0 and self._sizes:
            (owner, oldest), freed = self._sizes.popitem(last=False)
            self._room += freed
            del owner.values[oldest]

    def remove(self, trace: Trace, wire: Wire) -> None:
        self._room += self._sizes.pop((trace, wire), 0)

    def holds(self, trace: Trace, wire: Wire) -> bool:
        return (trace, wire) in self._sizes


class Trace:
    """A wire that cannot be computed holds the error, and so do those that depend on it.

    A patch that only changes rounding leaves the values below it as they were. The first of them
    are then `drifted`: they are not quite what their nodes would give.
    """

    def __init__(
        self,
        sample: Sample,
        max_bytes: int = TENSOR_BYTES,
        cache: ValueCache | None = None,
        max_trips: int | None = FEW_TRIPS,
    ) -> None:
        self.sample = sample
        self.context = Context(sample.sizes, sample.seed, max_bytes=max_bytes, max_trips=max_trips)
        self.values: dict[Wire, Value] = {}
        self.drifted: set[Wire] = set()
        self.spent = 0.0
        self._cache = cache

    def fresh(self) -> Trace:
        """The same sample and limits, for the wires of another graph."""
        return Trace(self.sample, self.context.max_bytes, self._cache, self.context.max_trips)

    def inside(self, inputs: dict[str, Value], seed: int) -> Trace:
        """The same sizes and limits, for one run of a body."""
        sample = replace(self.sample, inputs=inputs, seed=seed)
        return Trace(sample, self.context.max_bytes, self._cache, self.context.max_trips)

    def get(self, wire: Wire) -> Value:
        """Raises the EvaluationError that kept the wire from being computed."""
        value = self.values[wire] if wire in self.values else self.attempt([wire])[0]
        if isinstance(value, EvaluationError):
            raise value.with_traceback(None)
        return value

    def attempt(self, wanted: Sequence[Wire], allowance: float = math.inf) -> list[Value]:
        """The value or the error of each wire. Work past the allowance is refused as TooLarge."""
        nodes = schedule(wanted, self.values)
        uses = Counter([*wanted, *(wire for node in nodes for wire in node.inputs)])
        held = {wire: self.values[wire] for wire in uses if wire in self.values}
        limit = self.spent + allowance
        for node in nodes:
            inputs = [held[wire] for wire in node.inputs]
            if self.spent > limit:
                raise TooLarge("it would take too long")
            for wire, value in zip(node.outputs, self.results(node, inputs), strict=True):
                held[wire] = value
                if wire not in self.values:
                    self.drifted.discard(wire)
                    self._store(wire, value, inputs)
                    self._unsettle_readers(wire)
            for wire in node.inputs:
                uses[wire] -= 1
                if not uses[wire]:
                    del held[wire]
        return [held[wire] for wire in wanted]

    def run(self, node: Node[Op], inputs: Sequence[Value]) -> Sequence[Value]:
        """The node's outputs for these inputs, from the cache if it holds just that."""
        values = self.values
        if all(wire in values and wire not in self.drifted for wire in node.outputs) and all(
            values.get(wire) is value for wire, value in zip(node.inputs, inputs, strict=True)
        ):
            return [self.get(wire) for wire in node.outputs]
        return self._compute(node, inputs)

    def adopt(
        self,
        delta: Delta,
        pairs: Sequence[tuple[Wire, Wire]],
        values: Mapping[Wire, Value],
        exact: bool,
    ) -> bool:
        """Take in the values of a patch's new side. Returns whether all below stays bit-equal."""
        same = all(
            (exact and old not in self.drifted)
            or (old in self.values and identical(self.values[old], values[new]))
            for old, new in pairs
        )
        self.forget(wire for node in delta.removed for wire in node.outputs)
        for node in delta.added:
            inputs = [values.get(wire) for wire in node.inputs]
            for wire in node.outputs:
                if wire in values:
                    self.forget([wire])
                    self._store(wire, values[wire], inputs)
        if not same:
            self.drifted.update(wire for node in delta.rewired for wire in node.outputs)
        return same or exact

    def carry_over(self, delta: Delta, pairs: Sequence[tuple[Wire, Wire]]) -> None:
        """For a patch that was not run here: its new wires take the old ones' values."""
        for old, new in pairs:
            if old in self.values and new.node.is_operation and new not in self.values:
                self._store(new, self.values[old], ())
                self.drifted.add(new)
        self.forget(wire for node in delta.removed for wire in node.outputs)

    def forget(self, wires: Iterable[Wire]) -> None:
        for wire in wires:
            self.drifted.discard(wire)
            if self.values.pop(wire, None) is not None and self._cache:
                self._cache.remove(self, wire)

    def clear(self) -> None:
        self.forget(list(self.values))

    def results(self, node: Node[Op], inputs: Sequence[Value]) -> Sequence[Value]:
        """Its values or errors for any inputs. The work is counted, and nothing is cached."""
        failures = [value for value in inputs if isinstance(value, EvaluationError)]
        if not failures:
            try:
                results = self._compute(node, inputs)
            except EvaluationError as error:
                failures = [type(error)(str(error))]  # without the frames, which hold arrays
            else:
                if node.inputs:
                    self.spent += cost(node.traits, list(map(size_of, inputs)), size_of(results[0]))
                return results
        # A rejection says more about the sample than a missing kernel does.
        return [min(failures, key=lambda error: isinstance(error, Unsupported))] * len(node.outputs)

    def _compute(self, node: Node[Op], inputs: Sequence[Value]) -> Sequence[Value]:
        if isinstance(node.op, Source):
            if node.output.name in self.sample.inputs:
                return [self.sample.inputs[node.output.name]]
            if node.op.default is None:
                raise Unsupported(f"no value can be made up for the input {node.output}")
        return run_node(node, inputs, self.context)

    def _store(self, wire: Wire, value: Value, inputs: Sequence[Value]) -> None:
        self.values[wire] = value
        node, size = wire.node, _bytes_of(value)
        if not self._cache or size <= _UNCOUNTED_BYTES or wire.fact.value is not None:
            return
        if not node.is_operation:
            return
        free = bool(inputs) and not self._cache.holds(self, node.inputs[0])
        if not (free and node.inputs[0] in self.values and _is_view(value, inputs[0])):
            self._cache.add(self, wire, size)  # a view of a weight takes no room

    def _unsettle_readers(self, wire: Wire) -> None:
        """What was cached below a wire that had to be computed again may have other rounding."""
        for reader in wire.readers if wire.node.is_operation else ():
            self.drifted.update(below for below in reader.outputs if below in self.values)


def _bytes_of(value: Value) -> int:
    return value.nbytes if is_array(value) else sum(array.nbytes for array in arrays_in(value))


def _is_view(value: Value, of: Value) -> bool:
    return is_array(value) and is_array(of) and np.may_share_memory(value, of)
