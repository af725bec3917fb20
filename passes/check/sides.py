"""Running both sides of a patch on the same values, and comparing what they give."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cached_property
from typing import NamedTuple

from ...graph import EvaluationError, Node, Op, Wire
from ...graph.errors import TooLarge, Unsupported
from .cut import Cut
from .findings import Difference, difference_at
from .rounding import relative_error, slack, slight_error
from .trace import Trace
from .truth import Truth, by_reference
from .values import Value, identical, same_layout, tells_nothing


class Change(NamedTuple):
    """A wire and the one that stands for it after a patch, with their values."""

    before: Wire
    after: Wire
    old: Value
    new: Value


def outgrown(error: TooLarge) -> Unsupported:
    """A sample that only the new side cannot finish must not be dropped as if it were invalid."""
    return Unsupported(f"the new side passes a limit that the old one did not: {error}")


class Sides:
    """Raises the EvaluationError that keeps the old side from running, if there is one."""

    def __init__(self, cut: Cut, trace: Trace) -> None:
        self._cut, self._trace = cut, trace
        self.refusal: EvaluationError | None = None  # by the new side
        self.unreferenced: set[str] = set()  # lowered ops whose format had no answer
        self.error = 0.0
        self._ran: list[tuple[Node[Op], list[Value], Value]] = []
        self.old = {wire: trace.get(wire) for wire in cut.taps}
        self.new = dict(self.old)
        self._run(cut.old, self.old, cut.lowered)
        try:
            self._run(cut.new, self.new, cut.lowered)
        except Unsupported:
            raise
        except TooLarge as error:
            raise outgrown(error) from error
        except EvaluationError as error:
            self.refusal = error

    def _run(
        self, nodes: Iterable[Node[Op]], values: dict[Wire, Value], lowered: Container[Node[Op]]
    ) -> None:
        for node in nodes:
            inputs = [values[wire] for wire in node.inputs]
            results = None
            if node in lowered:
                results = by_reference(node, inputs, self._trace.context)
                if results is None:
                    self.unreferenced.add(node.op.label)
            results = results or self._trace.run(node, inputs)
            values.update(zip(node.outputs, results, strict=True))
            self._ran.append((node, inputs, results[0]))

    @cached_property
    def changes(self) -> list[Change]:
        """The pairs that are not bit-equal."""
        every = (Change(old, new, self.old[old], self.new[new]) for old, new in self._cut.pairs)
        return [change for change in every if not identical(change.old, change.new)]

    @cached_property
    def truth(self) -> Truth:
        wanted = [change.before for change in self.changes]
        return Truth(wanted, self._cut.old, self._trace, self._cut.lowered)

    def difference(self) -> Difference | None:
        """The first difference that is more than rounding."""
        units = max((slack(*run) for run in self._ran), default=1) if self.changes else 0
        for wire, _, old, new in self.changes:
            if not same_layout(old, new):
                return difference_at(wire.name, old, new, None)
            error = slight_error(old, new, units)
            self.error = max(self.error, relative_error(old, new) if error is None else error)
            if error is None and (excess := self.truth.excess(wire, old, new)):
                return difference_at(wire.name, old, new, excess)
        return None

    @property
    def silence(self) -> str:
        """Why agreement here is no evidence, or an empty string."""
        reasons = [
            tells_nothing(self.old[wire])
            for wire, _ in self._cut.pairs
            if 0 not in (wire.fact.known_shape or ())
        ]
        return reasons[0] if reasons and all(reasons) and self._cut.varies else ""
