"""What `run` says of a conversion to narrower types."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...passes import Step, Timeline, Verdict
from ...passes.accuracy import Loss, Remedy
from ...passes.check.deviation import Deviation, largest_error
from ...passes.wording import listed, percent
from ..draw.names import TellingNames
from ..draw.text import Line, Span, cells, count, paragraph, wrap

_OUTPUTS = 3  # that get a line each, the worst first
_LEAST_ROWS, _MOST_ROWS = 3, 12
_CLOSEST = 3
_CLIPS = 0.01  # of the values; a calibration by percentiles leaves out fewer
_NEAR = 100  # a value with more headroom than this is close to nothing
_NO_CASTS = (
    ". Leave no casts between them: in onnxruntime, convert with "
    "OnnxModel(model).convert_float_to_float16"
)


def finite(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None


def outputs_data(outputs: Mapping[str, Deviation]) -> dict[str, Any]:
    return {x: {"error": finite(each.error), "cosine": each.cosine} for x, each in outputs.items()}


def loss_data(loss: Loss) -> dict[str, Any]:
    return {
        "node": loss.node,
        "nodes": loss.nodes,
        "decibels": finite(loss.decibels),
        "estimated": loss.estimated,
        "headroom": finite(loss.headroom),
        "overflow": loss.overflow or None,
        "ranges": [asdict(each) for each in loss.ranges],
    }


def remedy_data(remedy: Remedy) -> dict[str, Any]:
    return {
        "found": remedy.found,
        "nodes": remedy.nodes,
        "options": remedy.options,
        "skip": remedy.steps,
        "outputs": outputs_data(remedy.outputs),
    }


def narrows(timeline: Timeline) -> bool:
    return any(step.loss or step.verdict == Verdict.LOSSY for step in timeline.steps)


def overflows(step: Step) -> bool:
    return bool(step.loss and step.loss.overflow)


def draw_outputs(timeline: Timeline, width: int) -> list[Line]:
    def gravity(item: tuple[str, Deviation]) -> float:
        return math.inf if item[1].error is None else item[1].error

    lines: list[Line] = []
    outputs = sorted(timeline.outputs.items(), key=gravity, reverse=True)
    for name, each in outputs[:_OUTPUTS]:
        lines += wrap([Span(name, "strong"), Span(f"  {_deviation(each)}")], width, 2)
    if rest := dict(outputs[_OUTPUTS:]):
        most = largest_error(rest)
        bound = "" if most is None else f", within {percent(most)}"
        lines += paragraph(f"and {count(len(rest), 'more output')}{bound}", width, "muted")
    return lines


def _deviation(each: Deviation) -> str:
    if each.error is None:
        return "could not be measured"
    if each.unlike:
        return each.unlike
    cosine = "" if each.cosine is None else f", cosine {each.cosine:.7g}"
    return f"error {each.error:.3g} ({percent(each.error)}){cosine}"


def draw_overflows(timeline: Timeline, width: int) -> list[Line]:
    """The first overflow, the other steps that have one, and the values that come closest."""
    losses = [(step, step.loss) for step in timeline.steps if step.loss]
    names, lines = TellingNames(loss.node for _, loss in losses), list[Line]()
    if faulty := [(step, loss) for step, loss in losses if loss.overflow]:
        (step, loss), others = faulty[0], [str(step.index) for step, _ in faulty[1:]]
        title = f"first overflow, step {step.index}"
        lines += wrap([Span(title, "broken"), Span(f"  {loss.node}{_part_of(loss)}")], width, 2)
        on = f" (on {step.judgement.witness.sample})" if step.judgement.witness else ""
        lines += wrap([Span("  "), Span(loss.overflow, "strong"), Span(on, "muted")], width, 2)
        if others:
            also = f"  {count(len(others), 'more step')} with one: {listed(others)}"
            lines += wrap([Span(also, "muted")], width, 2)
    near = ((x.headroom, x.node) for _, x in losses if x.headroom and 1 <= x.headroom < _NEAR)
    if closest := sorted(near)[:_CLOSEST]:
        (headroom, node), *next_ones = closest
        title, share = (
            "closest to overflowing  ",
            f", at {percent(1 / headroom)} of its type's range",
        )
        named = names(node, width - len(title) - len(share))
        lines += wrap([Span(title, "muted"), Span(named + share)], width, 2)
        room = (width - len("  then ")) // (_CLOSEST - 1) - len(" 0.0%, ")
        told = ", ".join(f"{names(node, room)} {percent(1 / x)}" for x, node in next_ones)
        lines += wrap([Span(f"  then {told}", "muted")], width, 2) if told else []
    return lines


def _part_of(loss: Loss) -> str:
    return f", from {loss.originals[0]}" if len(loss.originals) == 1 else ""


def draw_costliest(timeline: Timeline, width: int, height: int) -> list[Line]:
    """A table of the lossy steps, the worst at the outputs first."""
    lossy = [step for step in timeline.steps if _is_costed(step)]
    measured = [(x, x.loss) for x in lossy if x.loss and finite(x.loss.error) is not None]
    measured.sort(key=lambda pair: (pair[1].output_error or 0, pair[1].error), reverse=True)
    shown = measured[: max(_LEAST_ROWS, min(height - 2, _MOST_ROWS))]
    if not shown:
        return []
    rows = [("step", "at outputs", "own error", "dB"), *(_figures(*pair) for pair in shown)]
    sizes = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    starts = ["".join(f"{x:>{n}}  " for x, n in zip(row, sizes, strict=True)) for row in rows]
    names, room = TellingNames(loss.node for _, loss in measured), width - cells(starts[0])
    lines: list[Line] = [[Span(f"{starts[0]}node", "muted")]]
    for start, (_, loss) in zip(starts[1:], shown, strict=True):
        clips = f"  clips {percent(loss.clipped)}" * (loss.clipped >= _CLIPS)
        name = names(loss.node, room - len(clips))
        lines.append([Span(start), Span(name, "lossy"), Span(clips, "strong")])
    notes = ["~ is an estimate"] * any(loss.estimated for _, loss in shown)
    if rest := len(lossy) - len(shown):
        notes.insert(0, f"and {count(rest, 'more lossy step')}, which --json lists")
    return lines + paragraph("; ".join(notes), width, "muted")


def _is_costed(step: Step) -> bool:
    return step.verdict == Verdict.LOSSY or bool(step.loss and step.verdict == Verdict.UNCHECKED)


def _figures(step: Step, loss: Loss) -> tuple[str, str, str, str]:
    reached = "?" if loss.output_error is None else percent(loss.output_error)
    decibels = "∞" if finite(loss.decibels) is None else f"{loss.decibels:.1f}"
    return str(step.index), "~" * loss.estimated + reached, percent(loss.error or 0), decibels


def draw_remedy(timeline: Timeline, width: int) -> list[Line]:
    """What the remedy achieves. Its lists are `remedy_lists`."""
    if (remedy := timeline.remedy) is None:
        return []
    error = largest_error(remedy.outputs)
    off = "cannot be measured" if error is None else f"are off by {percent(error)}"
    if not remedy.found:
        text = f"  no set of nodes will do: with all of them precise, the outputs {off}"
    elif remedy.is_everything:
        text = "  no set of nodes will do, short of all that are narrowed"
    else:
        mended = "nothing overflows and " * any(map(overflows, timeline.steps))
        nodes = count(len(remedy.nodes), "node")
        text = f"  keep {nodes} precise; in a run, {mended}the outputs {off}"
        text += _NO_CASTS * bool(mended and len(remedy.nodes) > 1)
    return wrap([Span("remedy", "accent"), Span(text)], width, 2)


def remedy_lists(timeline: Timeline) -> Sequence[str]:
    """Lines to paste, which are therefore neither wrapped nor cut."""
    remedy = timeline.remedy
    if remedy is None or remedy.is_everything or not remedy.found:
        return []
    lists = (
        f"{option}={json.dumps(remedy.nodes, ensure_ascii=False)}" for option in remedy.options
    )
    return [*lists, f"--skip {','.join(map(str, remedy.steps))} -o mixed.onnx"]


def lossy_conclusion(timeline: Timeline) -> str:
    error, tolerance = largest_error(timeline.outputs), timeline.tolerance
    on = timeline.yardstick.description
    if error is None:
        return f"nothing is broken, but the outputs could not be measured on {on}"
    text = f"nothing is broken; on {on} the outputs are off by {error:.3g}"
    if tolerance is None:
        return f"{text}; --tolerance says how much is acceptable"
    side = "within" if timeline.within_tolerance else "beyond"
    return f"{text}, {side} the tolerance of {tolerance:g}"
