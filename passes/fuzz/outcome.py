"""What became of one model, as plain data that leaves the worker's process."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from ...graph import Graph, InputError, Node, Op
from ...graph.bodies import nodes_within
from ...graph.dtypes import Array
from ...graph.evaluator import schedule
from ...graph.feeds import bind_inputs
from ..check import Verdict, Witness
from ..external.playing import UNREADABLE
from ..instances.choices import Record
from ..step import Step
from ..timeline import Timeline
from ..validity import is_only_invalid

_FRAME = re.compile(r'File "([^"]+)", line \d+,? in (\S+)')
_PARTICULARS = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|\S*\d\S*"""
    r"|\b(?i:float|double|bool|string)\b"
)
_RAISED_FROM = "\nThe above exception was the direct cause"
_ANY = "*"  # in a message, where one model's particulars stood
_TELLING = 14  # words of a message; what follows is mostly a dump of the node
_INTERFACE = ("change-inputs", "change-outputs")
_TELLING_OF_INTERFACE = 5  # as in "The input * is renamed"; more inputs may follow


class FaultKind(StrEnum):
    """The gravest first."""

    WRONG = "wrong values"
    INVALID = "invalid result"
    CRASH = "crash"
    HANG = "hang"
    OURS = "fault in Patchstep"
    DOUBTFUL = "doubtful"
    LOSSY = "lossy"
    UNCHECKED = "unchecked"

    @property
    def breaks(self) -> bool:
        return self in (FaultKind.WRONG, FaultKind.INVALID)


class Cause(NamedTuple):
    """What tells faults apart: the rule if it is known, or else the ops that were rewritten."""

    kind: FaultKind
    pass_name: str
    rule: str = ""
    message: str = ""  # of an error, without its names and numbers
    ops: frozenset[str] = frozenset()

    def resembles(self, other: Cause) -> bool:
        """Shrinking a model takes ops away, and may show that a doubtful rewrite is wrong."""
        if self.kind == FaultKind.WRONG and other.kind == FaultKind.DOUBTFUL:
            other = other._replace(kind=self.kind)
        mine, theirs = self.message.split(), other.message.split()
        alike = all(a == b or _ANY in (a, b) for a, b in zip(mine, theirs, strict=False))
        same = self._replace(ops=other.ops, message=other.message) == other
        return same and alike and len(mine) == len(theirs)

    def explains(self, other: Cause) -> bool:
        """A wrong rewrite of Slice and Shape is also why Slice, Shape and Gather go wrong."""
        return self.resembles(other) and self.ops <= other.ops


@dataclass(frozen=True)
class Fault:
    cause: Cause
    reason: str  # one sentence
    rule: str = ""  # as the step lists it
    ops: frozenset[str] = frozenset()  # that the step rewrites
    step: int | None = None  # its number, if the optimizer came that far
    failure: str = ""  # a traceback, or a program's last output
    inputs: Mapping[str, Array] = field(default_factory=dict[str, Array])
    after: bytes = b""  # the result's file, for wrong values and invalid results
    picture: Any = None  # whatever the caller has drawn of the step


@dataclass(frozen=True)
class CaseResult:
    model: bytes = b""
    record: Record | None = None  # the choices that drew it
    rewrites: tuple[str, ...] = ()  # what the subject did, once for each step
    fault: Fault | None = None
    refused: bool = False  # the subject is not meant for such a model


def gravest_step(timeline: Timeline, preparing: Container[int] = ()) -> Step | None:
    """The steps with these numbers are not under test, and may be left unchecked."""
    if timeline.first_broken:
        return timeline.faults[0][0]
    tolerated = Verdict.LOSSY if timeline.within_tolerance else None
    checked = (step for step in timeline.steps if timeline.checker or step.failure)
    left = [step for step in checked if not step.verdict.preserves and step.verdict != tolerated]
    left = [x for x in left if x.failure or x.index not in preparing]
    return max(left, key=lambda step: (bool(step.failure), step.verdict.severity), default=None)


def fault_of(timeline: Timeline, step: Step) -> Fault:
    origin, judgement = step.origin, step.judgement
    cause = Cause(_kind(timeline, step), origin.pass_name)
    ops, nodes = rewritten_ops(step), list(nodes_within(timeline.original.nodes))
    names = {each.name for node in nodes for each in (node, *node.outputs)}
    if step.failure:
        message = message_of(step.failure, names) if cause.kind != FaultKind.HANG else ""
        cause = cause._replace(rule=origin.rule, message=message)
    elif cause.kind in (FaultKind.UNCHECKED, FaultKind.LOSSY):
        cause = cause._replace(message=message_of(judgement.reason, names))
    elif origin.rule and not origin.unnamed:
        cause = cause._replace(rule=origin.rule)
    elif cause.kind == FaultKind.DOUBTFUL:
        pass  # with no witness, a cut may pin one cause on any op below it
    elif cause.kind == FaultKind.INVALID:
        message = message_of(judgement.reason, names | op_labels(timeline.graph.nodes))
        cause = cause._replace(message=message)
    elif _freezes_a_default(timeline, step):
        cause = cause._replace(message="a default is taken for a constant")
    elif origin.rule in _INTERFACE:
        words = message_of(step.explanation, names).split()
        cause = cause._replace(message=" ".join(words[:_TELLING_OF_INTERFACE]))
    elif not ops and step.removed:
        cause = cause._replace(message="only constants change")
    else:
        cause = cause._replace(ops=ops or op_labels(timeline.original.nodes))
    fault = Fault(cause, judgement.reason, origin.rule, ops, step.index, step.failure)
    return (
        replace(fault, inputs=_for(timeline.original, judgement.witness))
        if judgement.witness
        else fault
    )


def _for(model: Graph, witness: Witness) -> Mapping[str, Array]:
    """Its inputs in the model's own dtypes, which a conversion may have changed on the way."""
    with suppress(InputError):
        return {
            x.name: value
            for x, value in bind_inputs(model, witness.inputs, partial=True)[0].items()
        }
    return witness.inputs


def _freezes_a_default(timeline: Timeline, step: Step) -> bool:
    """Whether it changes such an input, or shows only if one is overridden. Any op may do so."""
    defaults = {wire.name for wire in timeline.original.inputs if wire.default is not None}
    if step.origin.rule in _INTERFACE:
        return not defaults.isdisjoint(step.removed_names)
    witness = step.judgement.witness
    above = schedule(wire for delta in step.patches for wire in delta.shunts)
    return bool(witness) and any(x.output.name in defaults & witness.inputs.keys() for x in above)


def _kind(timeline: Timeline, step: Step) -> FaultKind:
    if step.verdict == Verdict.BROKEN:
        return FaultKind.INVALID if is_only_invalid(step) else FaultKind.WRONG
    if step.origin.rule == UNREADABLE:
        return FaultKind.INVALID
    if step.failure:
        return FaultKind.HANG if step.endless else FaultKind.CRASH
    if step.verdict == Verdict.LOSSY and timeline.within_tolerance is False:
        return FaultKind.WRONG
    return FaultKind(step.verdict)


def rewritten_ops(step: Step) -> frozenset[str]:
    """Those that it removes or, if it only moves readers, those that they read."""
    removed = op_labels(node for delta in step.patches for node in delta.removed)
    return removed or op_labels(wire.node for delta in step.patches for wire in delta.shunts)


def op_labels(nodes: Iterable[Node[Op]]) -> frozenset[str]:
    """Random ops are one kind, since an optimizer that forgets one forgets them all."""
    found = (x.op for x in nodes_within(nodes) if x.is_operation and not x.is_literal)
    return frozenset("a random op" if op.stream and not op.bodies else op.label for op in found)


def message_of(failure: str, names: Container[str] = ()) -> str:
    """The innermost frame of a traceback, and its error without what is particular to one model.

    A name of that model, such as `input`, may also be a mere word, so its place matches any word.
    """
    failure = failure.partition(_RAISED_FROM)[0]  # tools wrap every error in one of their own
    frames = list(_FRAME.finditer(failure))
    if frames and "most recent call first" in failure:  # as a dying process prints it
        return " ".join(frames[0].groups())
    rest = failure[frames[-1].end() :] if frames else failure
    lines = [line for line in rest.splitlines() if line and not line[0].isspace()] or [""]
    general = _PARTICULARS.sub(f" {_ANY} ", lines[0 if frames else -1])
    words = re.findall(r"\w+|\*", re.sub(r"\*\W*\*", _ANY, general))
    message = " ".join([_ANY if word in names else word for word in words][:_TELLING])
    return " ".join([*frames[-1].groups(), message]) if frames else message
