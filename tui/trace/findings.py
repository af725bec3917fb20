"""The checker's judgement of a step, in words."""

from collections.abc import Mapping, Sequence

from ...passes import Step, Timeline, Witness
from ...passes.validity import is_invalid, is_only_invalid
from ...passes.wording import listed
from ..draw.text import count, printable
from .records import (
    INVALID,
    NEW_INTERFACE,
    REJECTS,
    STRENGTHS,
    WRONG_OUTPUTS,
    Fields,
    FindingRecord,
)

_ERROR = "an error"  # in the place of the new value, if the new side fails; the reason says how
_MOST_VALUES = 4  # a decoder may have dozens of inputs; the JSON and witness.npz have all


def finding_of(step: Step, repeats: str = "") -> FindingRecord:
    judgement, proof = step.judgement, str(step.judgement.proof or "")
    parts = ["" if judgement.reason == step.explanation else judgement.reason.removesuffix(".")]
    if step.verdict.preserves:
        parts.insert(0, f"proved {STRENGTHS[proof]}" if proof else "sampled, not proved")
    if (judgement.samples or judgement.trials) and not judgement.witness:
        runs = (judgement.samples, "sample"), (judgement.trials, "local trial")
        parts.append(", ".join(count(number, noun) for number, noun in runs if number))
        if judgement.error and not step.loss:  # whose reason has it
            parts.append(f"largest error {judgement.error:.1e}")
        parts.append(sizes_text(judgement.sizes))
    if step.failure and not step.deltas and not parts[0]:
        parts[0] = "the step failed, and changed nothing"
    harm, edge = harm_of(step), bool(judgement.witness and judgement.witness.edge)
    witness = _witness(judgement.witness) if judgement.witness else ()
    if witness and is_only_invalid(step):
        witness = (("input", "any, since the result does not load"),)
    wire = judgement.witness.wire if judgement.witness and not is_only_invalid(step) else ""
    basis = " · ".join(filter(None, parts))
    return FindingRecord(
        str(step.verdict), basis, witness, step.failure, proof, repeats, harm, edge, wire
    )


def harm_of(step: Step) -> str:
    """What the step does wrong, if it is broken."""
    witness = step.judgement.witness
    if is_invalid(step):
        return INVALID
    if witness is None or witness.position is not None:
        return WRONG_OUTPUTS
    if witness.after.startswith(_ERROR):
        return REJECTS
    declares = any(delta.inputs or delta.outputs for delta in step.deltas)
    return NEW_INTERFACE if declares else WRONG_OUTPUTS


def repeats_in(timeline: Timeline) -> dict[int, str]:
    """For each step that shares its fault with others, the words that name those."""
    found: dict[int, str] = {}
    for first, *others in timeline.faults:
        if others:
            numbers = listed([str(step.index) for step in others])
            found[first.index] = f"the same in {count(len(others), 'more step')}: {numbers}"
            found |= {step.index: f"the same as in step {first.index}" for step in others}
    return found


def _circumstances(witness: Witness) -> str:
    """What it takes for the fault to show, in up to two sentences."""
    empty = listed([name for name, size in witness.sizes.items() if not size])
    edge = f"This is an edge case: with {empty} = 0, a tensor is empty." * witness.edge
    agreeing = f"It does not show on {' or on '.join(witness.agreeing)}." * bool(witness.agreeing)
    return f"{edge} {agreeing}".strip()


def sizes_text(samples: Sequence[Mapping[str, int]]) -> str:
    """Such as `batch = 1, 2; height, width = 0…300`, or `height = width = 8`."""
    lengths: dict[str, set[int]] = {}
    for sizes in samples:
        for name, size in sizes.items():
            lengths.setdefault(name, set()).add(size)
    names: dict[str, list[str]] = {}
    for name, sizes in lengths.items():
        names.setdefault(_span(sorted(sizes)), []).append(name)
    return "; ".join(
        f"{(' = ' if span.isdigit() else ', ').join(each)} = {span}" for span, each in names.items()
    )


def _span(sizes: list[int]) -> str:
    return ", ".join(map(str, sizes)) if len(sizes) < 4 else f"{sizes[0]}…{sizes[-1]}"


def _witness(witness: Witness) -> Fields:
    position = f"[{', '.join(map(str, witness.position))}]" if witness.position else ""
    difference = [
        ("differs at", witness.wire + position),
        ("before", witness.before),
        ("after", witness.after),
    ]
    rows = [
        ("input", "; ".join(filter(None, (witness.sample, sizes_text([witness.sizes]))))),
        *(("with", value) for value in witness.values[:_MOST_VALUES]),
        *([] if witness.after == _ERROR else difference),
        ("reaches", ", ".join(witness.outputs)),
        ("note", _circumstances(witness)),
    ]
    return tuple((key, printable(text)) for key, text in rows if text)
