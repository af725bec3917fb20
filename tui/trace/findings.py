"""The checker's judgement of a step, in words."""

from collections.abc import Mapping, Sequence

from ...passes import Step, Witness
from ..draw.text import count
from .records import Fields, FindingRecord


def finding_of(step: Step) -> FindingRecord:
    judgement = step.judgement
    parts = ["" if judgement.reason == step.explanation else judgement.reason.removesuffix(".")]
    if (judgement.samples or judgement.trials) and not judgement.witness:
        runs = (judgement.samples, "sample"), (judgement.trials, "local trial")
        parts.append(", ".join(count(number, noun) for number, noun in runs if number))
        if judgement.error:
            parts.append(f"largest error {judgement.error:.1e}")
        parts.append(sizes_text(judgement.sizes))
    if step.failure and not step.deltas and not parts[0]:
        parts[0] = "the step failed, and changed nothing"
    witness = _witness(judgement.witness) if judgement.witness else ()
    return FindingRecord(
        str(judgement.verdict), " · ".join(filter(None, parts)), witness, step.failure
    )


def sizes_text(samples: Sequence[Mapping[str, int]]) -> str:
    """Such as `batch = 1, 2; height, width = 0…300`."""
    lengths: dict[str, set[int]] = {}
    for sizes in samples:
        for name, size in sizes.items():
            lengths.setdefault(name, set()).add(size)
    names: dict[str, list[str]] = {}
    for name, sizes in lengths.items():
        names.setdefault(_span(sorted(sizes)), []).append(name)
    return "; ".join(f"{', '.join(each)} = {span}" for span, each in names.items())


def _span(sizes: list[int]) -> str:
    return ", ".join(map(str, sizes)) if len(sizes) < 4 else f"{sizes[0]}…{sizes[-1]}"


def _witness(witness: Witness) -> Fields:
    position = f"[{', '.join(map(str, witness.position))}]" if witness.position else ""
    rows = [
        ("input", "; ".join(filter(None, (witness.sample, sizes_text([witness.sizes]))))),
        ("differs at", witness.wire + position),
        ("before", witness.before),
        ("after", witness.after),
        ("reaches", ", ".join(witness.outputs)),
    ]
    return tuple(row for row in rows if row[1])
