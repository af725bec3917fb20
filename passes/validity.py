"""A result that no runtime would load is broken, at the step that made it so.

The checker judges graphs, and reading a file into a graph mends much: it renames nodes that share
a name, and ignores a stale declaration. So the format tells the defects of the file itself, and
each is pinned here on the step that brought its node in. One that no patch carries gets a step of
its own. A kind of defect that the original has too is nobody's fault.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..graph import Delta, FileOp, Wire
from ..graph.validity import Defect, ModelFile
from .check import Judgement, Verdict, Witness, ordinary_sample
from .step import Origin, Step
from .timeline import Timeline

Kind = tuple[str, str]

_INVALID = "invalid"  # what a witness has in the place of the new value
_REASON = "the model is invalid"


def new_defects(file: ModelFile | None, original: ModelFile | None) -> list[Defect]:
    return _unless_in(original, file.defects(original) if file else ())


def _unless_in(original: ModelFile | None, defects: Sequence[Defect]) -> list[Defect]:
    known = {each.kind for each in (original.defects() if original and defects else ())}
    return [each for each in defects if each.kind not in known]


def reason_for(defect: Defect) -> str:
    return f"{_REASON} ({defect.rule}): {defect.sentence}"


def is_invalid(step: Step) -> bool:
    """Whether it leaves a result that does not load, whatever else is wrong with it."""
    return is_only_invalid(step) or f"{_REASON} (" in step.judgement.reason


def is_only_invalid(step: Step) -> bool:
    """Whether it is broken by a result that does not load, and not by a wrong value."""
    witness = step.judgement.witness
    return step.verdict == Verdict.BROKEN and (witness is None or witness.after == _INVALID)


@dataclass(frozen=True)
class Replayed:
    """A model, and the steps that led to it from the one before."""

    origin: Origin
    file: ModelFile | None
    steps: Sequence[Step] = ()
    wires: Mapping[str, Wire] = field(default_factory=dict[str, Wire])  # by their names in the file


class DefectHistory:
    """Follows a row of models, and knows in which of them each defect of the last one began."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._file: ModelFile | None = None
        self._open: dict[Kind, tuple[Origin, list[tuple[Defect, Step | None]]]] = {}
        self._told: set[Kind] = set()

    def add(self, model: Replayed) -> None:
        if not self._timeline.checker:
            return
        self._file, earlier, self._open = model.file, self._open, {}
        damaged = self._timeline.first_broken is not None
        for defect in new_defects(model.file, self._timeline.original.header.file):
            if defect.kind in earlier:
                self._open[defect.kind] = earlier[defect.kind]
                continue
            step = _culprit(defect, model)
            if not (defect.inferred and damaged) or (step and step.verdict == Verdict.BROKEN):
                self._open.setdefault(defect.kind, (model.origin, []))[1].append((defect, step))
        self._told.intersection_update(self._open)

    def report(self) -> bool:
        """The last model is a result, so its defects count. Returns whether it has any."""
        timeline = self._timeline
        fresh = {kind: found for kind, found in self._open.items() if kind not in self._told}
        self._told.update(fresh)
        witness = _witness(timeline) if fresh else None
        for origin, found in fresh.values():
            pinned = {step.index: (defect, step) for defect, step in reversed(found) if step}
            for defect, step in pinned.values():
                _convict(timeline, step, defect, witness, self._file)
            if not pinned:
                defect = found[0][0]
                sentence = f"{defect.sentence[0].upper()}{defect.sentence[1:]}."
                judgement = _judgement(defect, witness)
                step = timeline.conclude(replace(origin, rule=defect.rule), sentence, judgement)
                step.invalid_file = self._file
        return bool(self._open)


def judge_new_ops(timeline: Timeline, step: Step) -> None:
    """The file ops that a user's rule adds must fit their schemas, each in its own version."""
    if not timeline.checker:
        return
    added = (node for delta in (*step.deltas, *step.inner_deltas) for node in delta.added)
    found = (node.op.defect(node.input_facts) for node in added if isinstance(node.op, FileOp))
    for defect in _unless_in(timeline.original.header.file, [*filter(None, found)])[:1]:
        _convict(timeline, step, defect, _witness(timeline), None)


def _culprit(defect: Defect, model: Replayed) -> Step | None:
    """The last step that made the node, or gave it an input of another type."""
    outermost, *inside = defect.wires or ("",)
    if (wire := model.wires.get(outermost)) is None:
        return None
    steps = model.steps[::-1]
    for step in steps if inside else ():
        if step.place and step.place[0][0] == wire.node.name:
            inner = step.deltas[0].levels[-1].delta
            made = [*inner.shunts.values(), *(w for node in inner.added for w in node.outputs)]
            if any(each.name == inside[-1] for each in made):
                return step
    return next((step for step in steps if any(_changes(d, wire) for d in step.deltas)), None)


def _changes(delta: Delta, wire: Wire) -> bool:
    change = delta.rewired.get(wire.node)
    pairs = zip(change.before, change.after, strict=True) if change else ()
    return wire.node in delta.added or any(old.fact.contradicts(new.fact) for old, new in pairs)


def _witness(timeline: Timeline) -> Witness | None:
    """Any input of the original will do, since the result runs on none."""
    original = timeline.original
    if (sample := ordinary_sample(original, timeline.sampling)) is None:
        return None
    given = dict(sample.inputs), dict(sample.sizes), sample.seed, sample.description
    outputs = tuple(original.outputs)
    return Witness(*given, outputs[0], None, "valid", _INVALID, outputs)


def _judgement(defect: Defect, witness: Witness | None) -> Judgement:
    if witness and defect.wires:
        witness = replace(witness, wire=defect.wires[0])
    return Judgement(Verdict.BROKEN, reason_for(defect), witness=witness)


def _convict(
    timeline: Timeline, step: Step, defect: Defect, witness: Witness | None, file: ModelFile | None
) -> None:
    """A step that is broken already keeps its witness, and a wrong shape its small reproducer."""
    if step.verdict == Verdict.BROKEN:
        step.invalid_file = step.invalid_file if defect.inferred else file
        reason = f"{step.judgement.reason}; {reason_for(defect)}"
        timeline.revise(step, replace(step.judgement, reason=reason))
    else:
        step.invalid_file = file
        timeline.revise(step, _judgement(defect, witness))
