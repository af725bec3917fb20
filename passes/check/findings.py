"""What the samples each said about a patch, and the judgement that they add up to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...graph import EvaluationError, Graph, Wire
from ...graph.dtypes import Array
from ...graph.errors import Unsupported
from .trace import Trace
from .values import Value, arrays_in, layout_text
from .verdict import Judgement, Verdict, Witness


class Difference(NamedTuple):
    wire: str
    position: tuple[int, ...] | None
    before: str
    after: str

    def __str__(self) -> str:
        place = f"[{', '.join(map(str, self.position))}]" if self.position else ""
        return f"{self.wire}{place} was {self.before} and is now {self.after}"


def difference_at(
    name: str, old: Value, new: Value, excess: tuple[int, Array] | None
) -> Difference:
    """`excess` is an array of the value and its wrong positions, or None if the layouts differ."""
    if excess is None:
        return Difference(name, None, layout_text(old), layout_text(new))
    item, wrong = excess
    position = tuple(map(int, np.unravel_index(int(np.argmax(wrong)), wrong.shape)))
    before, after = (str(arrays_in(value)[item][position]) for value in (old, new))
    return Difference(name, position, before, after)


def outputs_below(graph: Graph, wires: Iterable[Wire]) -> tuple[str, ...]:
    reached = list(dict.fromkeys(wires))
    seen = set(reached)
    for wire in reached:
        below = [each for node in wire.readers for each in node.outputs if each not in seen]
        seen.update(below)
        reached += below
    return tuple(name for name, wire in graph.outputs.items() if wire in seen)


@dataclass
class Finding:
    trace: Trace
    verdict: Verdict
    reason: str = ""
    start: Difference | None = None
    outputs: tuple[str, ...] = ()
    flip: bool = False
    error: float = 0.0
    obstacle: EvaluationError | None = None  # what kept the sample from being run
    silence: str = ""  # why the sample ran but tells nothing
    unsettled: bool = False  # the sample meets a node whose meaning is not settled
    unreferenced: set[str] = field(default_factory=set[str])
    new: dict[Wire, Value] = field(default_factory=dict[Wire, Value])  # the new side's values
    stale: Sequence[Wire] = ()  # wires below the patch whose values it changed

    @property
    def witness(self) -> Witness | None:
        if self.start is None:
            return None
        sample = self.trace.sample
        origin = dict(sample.inputs), dict(sample.sizes), sample.seed, sample.description
        return Witness(*origin, *self.start, self.outputs)


def summed_up(findings: Sequence[Finding]) -> Judgement:
    telling = [each for each in findings if each.verdict != Verdict.UNCHECKED]
    unsupported = [each for each in findings if isinstance(each.obstacle, Unsupported)]
    unsupported = [each for each in unsupported if all(each.trace.sample.sizes.values())]
    leading = max(telling, key=lambda f: (f.verdict.severity, f.flip), default=None)
    if leading is None or (unsupported and leading.verdict != Verdict.BROKEN):
        return Judgement(Verdict.UNCHECKED, _why_unchecked(unsupported or findings))
    reason = leading.reason
    unreferenced = telling[0].unreferenced.intersection(*(each.unreferenced for each in telling))
    if unreferenced and not reason:
        names = ", ".join(sorted(unreferenced))
        reason = (
            f"{names} has no independent definition, so it was compared with its own evaluation"
        )
    sizes = {tuple(each.trace.sample.sizes.items()): None for each in findings if not each.obstacle}
    return Judgement(
        leading.verdict,
        reason,
        len(telling),
        tuple(dict(each) for each in sizes if each),
        max(each.error for each in telling),
        leading.witness,
        leading.flip,
    )


def _why_unchecked(findings: Sequence[Finding]) -> str:
    if silences := dict.fromkeys(each.silence for each in findings if each.silence):
        return f"the samples cannot tell: the old value is {' or '.join(silences)} on each of them"
    return f"it cannot be evaluated: {findings[0].reason}"
