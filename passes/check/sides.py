"""Running both sides of a rewrite on the same values, and comparing what they give."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...graph import EvaluationError, Node, Op, Wire
from ...graph.errors import TooLarge, Unsupported
from ...graph.rewrite import Rewrite
from .findings import Difference, difference_at
from .reference import Float64Reference, by_reference
from .rounding import relative_error, slack, slight_error
from .trace import Trace
from .values import Value, identical, is_array, same_layout, tells_nothing


class WireChange(NamedTuple):
    """A wire and the one that stands for it after a patch, with their values."""

    before: Wire
    after: Wire
    old: Value
    new: Value


def outgrown(error: TooLarge) -> Unsupported:
    """A sample that only the new side cannot finish must not be dropped as if it were invalid."""
    return Unsupported(f"the new side passes a limit that the old one did not: {error}")


class Sides:
    """Raises the EvaluationError that keeps the old side from running, if there is one.

    `lowered` nodes run by their format's own definition, and not by the wiring under test.
    """

    def __init__(
        self,
        rewrite: Rewrite,
        taps: Mapping[Wire, Value],
        trace: Trace,
        lowered: Container[Node[Op]] = (),
        within_regions: bool = False,
    ) -> None:
        self._rewrite, self._taps, self._trace, self._lowered = rewrite, taps, trace, lowered
        self._within_regions = within_regions
        self.refusal: EvaluationError | None = None  # by the new side
        self.unreferenced: set[str] = set()  # lowered ops whose format had no answer
        self.error = 0.0
        self.values = dict(taps)
        self._run(rewrite.old)
        try:
            self._run(node for node in rewrite.new if node.output not in self.values)
        except Unsupported:
            raise
        except TooLarge as error:
            raise outgrown(error) from error
        except EvaluationError as error:
            self.refusal = error

    def _run(self, nodes: Iterable[Node[Op]]) -> None:
        for node in nodes:
            inputs = [self.values[wire] for wire in node.inputs]
            results = None
            if node in self._lowered:
                results = by_reference(node, inputs, self._trace.context)
                if results is None:
                    self.unreferenced.add(node.op.label)
            results = results or self._trace.run(self._rewrite.originals[node.output].node, inputs)
            self.values.update(zip(node.outputs, results, strict=True))

    @cached_property
    def changes(self) -> list[WireChange]:
        """The pairs that are not bit-equal."""
        every = (WireChange(a, b, self.values[a], self._new(a, b)) for a, b in self._rewrite.pairs)
        return [change for change in every if not identical(change.old, change.new)]

    def _new(self, before: Wire, after: Wire) -> Value:
        old, new = self.values[before], self.values[after]
        region = self._rewrite.originals[before].region if self._within_regions else None
        if region is None or not is_array(old) or not same_layout(old, new):
            return new
        return np.where(region.mask(old.shape, self._trace.sample.sizes), new, old)

    @cached_property
    def reference(self) -> Float64Reference:
        wanted = [change.before for change in self.changes]
        return Float64Reference(
            wanted, self._rewrite.old, self._taps.__getitem__, self._trace, self._lowered
        )

    def difference(self) -> Difference | None:
        """The first difference that is more than rounding."""
        nodes, values = self._rewrite.nodes if self.changes else (), self.values
        units = max(
            (slack(n, [values[w] for w in n.inputs], values[n.output]) for n in nodes), default=1
        )
        for wire, _, old, new in self.changes:
            if not same_layout(old, new):
                return difference_at(wire.name, old, new, None)
            error = slight_error(old, new, units)
            self.error = max(self.error, relative_error(old, new) if error is None else error)
            if error is None and (excess := self.reference.excess(wire, old, new)):
                return difference_at(wire.name, old, new, excess)
        return None

    @property
    def silence(self) -> str:
        """Why agreement here is no evidence, or an empty string."""
        reasons = [
            tells_nothing(self.values[wire])
            for wire, _ in self._rewrite.pairs
            if 0 not in (wire.fact.known_shape or ())
        ]
        return reasons[0] if reasons and all(reasons) and self._rewrite.varies else ""
