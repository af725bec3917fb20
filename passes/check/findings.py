"""What the samples each said about a patch, and the judgement that they add up to."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...graph import EvaluationError, Graph, Wire
from ...graph.dtypes import BOOL, Array, is_integer
from ...graph.errors import Unsupported
from .sampling import Sample
from .trace import Trace
from .values import Value, arrays_in, is_array, layout_text
from .verdict import Judgement, Verdict, Witness

_LOOKED_AT = 1 << 16
_SHOWN = 12  # integers of one input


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
    place = _worst_place(arrays_in(old)[item], arrays_in(new)[item], np.flatnonzero(wrong))
    position = tuple(map(int, np.unravel_index(place, wrong.shape)))
    before, after = (str(arrays_in(value)[item][position]) for value in (old, new))
    return Difference(name, position, before, after)


def _worst_place(old: Array, new: Array, places: Array) -> int:
    """Where the values lie furthest apart, among those of a large tensor that are looked at."""
    places = places[:: 1 + places.size // _LOOKED_AT]
    if old.dtype.kind in "OUSc" or not places.size:
        return int(places[0]) if places.size else 0
    gaps = np.abs(old.flat[places].astype(np.float64) - new.flat[places].astype(np.float64))
    return int(places[np.nan_to_num(gaps, nan=np.inf).argmax()])


def outputs_below(graph: Graph, wires: Iterable[Wire]) -> tuple[str, ...]:
    reached = list(dict.fromkeys(wires))
    seen = set(reached)
    for wire in reached:
        below = [each for node in wire.readers for each in node.outputs if each not in seen]
        seen.update(below)
        reached += below
    return tuple(name for name, wire in graph.outputs.items() if wire in seen)


@dataclass
class SampleFinding:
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
    values: dict[Wire, Value] = field(default_factory=dict[Wire, Value])  # of both sides
    harm: float = 1.0  # the error at the outputs, relative to their scale
    above: Container[str] = ()  # the model's inputs that the patch depends on
    stale: Sequence[Wire] = ()  # wires below the patch whose values it changed


def until_broken(findings: Iterable[SampleFinding]) -> list[SampleFinding]:
    found: list[SampleFinding] = []
    for finding in findings:
        found.append(finding)
        if finding.verdict == Verdict.BROKEN:
            break
    return found


def _witness(finding: SampleFinding, others: Sequence[SampleFinding]) -> Witness | None:
    if finding.start is None:
        return None
    sample = finding.trace.sample
    passed = [each.trace.sample for each in others if each.verdict.preserves]
    agreeing = ["your inputs"] * (not sample.given and any(each.given for each in passed))
    agreeing += ["ordinary inputs"] * (not sample.ordinary and any(x.ordinary for x in passed))
    origin = dict(sample.inputs), dict(sample.sizes), sample.seed, sample.description
    told = (
        tuple(_telling_values(sample, finding.above)),
        tuple(agreeing),
        0 in sample.sizes.values(),
    )
    return Witness(*origin, *finding.start, finding.outputs, *told)


def _telling_values(sample: Sample, above: Container[str]) -> Iterator[str]:
    """The elements that were chosen, short tensors of integers, and a mask's first padded row."""
    picked = {name for name, _ in sample.chosen}
    for name in sorted(filter(above.__contains__, sample.inputs), key=lambda x: x not in picked):
        value = sample.inputs[name]
        chosen = [at for own, at in sample.chosen if own == name][:2]
        if not is_array(value) or not value.size:
            continue
        chosen = [
            at
            for at in chosen
            if len(at) == value.ndim and np.less(at, value.shape).all() and min(at, default=0) >= 0
        ]
        whole = value.dtype == BOOL or is_integer(value.dtype)
        if not chosen and whole and value.size <= _SHOWN:
            chosen = [()]
        elif (
            not chosen
            and whole
            and (value.min(), value.max()) == (0, 1)
            and value.shape[-1] <= _SHOWN
        ):
            chosen = [tuple(map(int, np.argwhere(value == 0)[0][:-1]))]
        for at in chosen:
            shown = np.asarray(value[at]).astype(int if whole else float).tolist()
            yield f"{name}{list(at) if at else ''} = {shown if whole else format(shown, '.7g')}"


def summed_up(findings: Sequence[SampleFinding]) -> Judgement:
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
        _witness(leading, findings),
        leading.flip,
    )


def silence_of(findings: Sequence[SampleFinding]) -> str:
    """Why the samples that reach a patch tell nothing, or an empty string."""
    silences = " or ".join(dict.fromkeys(each.silence for each in findings if each.silence))
    return silences and f"the old value is {silences} on each sample that reaches it"


def _why_unchecked(findings: Sequence[SampleFinding]) -> str:
    if silence := silence_of(findings):
        return f"the samples cannot tell: {silence}"
    return f"it cannot be evaluated: {findings[0].reason}"
