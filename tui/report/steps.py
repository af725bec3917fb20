"""Each step with its patches, and the list of steps as the debugger groups it."""

import re
from functools import partial

from ...passes import Step, Timeline
from ..draw.arrangement import arrange
from ..draw.labels import VERDICT_SIGNS, badge
from ..draw.mechanisms import draw_picture
from ..draw.names import TellingNames
from ..draw.overview import SIGNS
from ..draw.scene import Scene
from ..draw.step import step_title
from ..draw.text import Line, Span, cells, plain, printable
from ..lesson import Lesson, Placement, draw_gain
from ..outline import StepGroup, StepTree
from ..plan import Plan
from ..trace.history import History
from ..trace.records import WITHHELD
from .markup import WIDTHS, Data, Run, at_widths, runs_of
from .model import Model

_HEIGHT = 44  # rows of a patch
_MOST_PATCHES = 8  # that are drawn of a shared step
_LIST_WIDTH = 36  # columns, as in page.css
_OTHER_KEY = re.compile(r"\bPress (?![npXU]\b)")  # lessons are written for the debugger

_MEANINGS = {
    "exact": "bit-equal on every sample",
    "close": "differs by rounding only",
    "masked": "an inner wire differs, but no output does",
    "lossy": "the same computation in a narrower type",
    "unchecked": "it could not be checked",
    "doubtful": "something differs, but no input was found that shows it in an output",
    "broken": "an output or the interface differs, an input is rejected, or the result is invalid",
}


def legend() -> list[tuple[list[Run], str]]:
    rows = [(badge(verdict), meaning) for verdict, meaning in _MEANINGS.items()]
    rows += [
        (Span(sign, role), f"a node that is {mark}; on a block, how many are")
        for mark, (sign, role) in SIGNS.items()
        if mark not in VERDICT_SIGNS
    ]
    rows += [
        (Span("*", "region"), "the same node, of whose wires something new is known"),
        (Span("◣", "region"), "the region of a wire that the outputs need"),
        (Span("•"), "an operand whose wire is drawn"),
        (Span("×6", "keyword"), "a block that repeats six times"),
        (Span("●", "accent"), "on the map above a step, where in the model it lies"),
        (Span("▁▃▅▇", "lossy"), "on that map, how much the steps of a conversion move the outputs"),
        (Span("± 5%", "lossy"), "on a block, how much its costliest step moves them"),
    ]
    return [(runs_of([sign]), meaning) for sign, meaning in rows]


def steps_of(plan: Plan, timeline: Timeline, model: Model, lesson: Lesson) -> list[Data]:
    """Step 0 is the model as loaded."""
    placement = Placement(lesson, model.history)
    steps: list[Data] = [{"notes": [lesson.intro]}]
    withheld = False
    for step in timeline.steps:
        notes = placement.notes_at(step.index)
        withheld = model.history.steps[step.index - 1].finding == WITHHELD
        texts = [note.text for note in notes if not withheld]
        asks = " ".join(note.ask for note in notes).strip()
        steps.append({**_step(step, model), "notes": texts, "ask": asks})
    outro = [] if withheld else [lesson.outro]
    if lesson.title and timeline.steps and not (withheld or timeline.faults):
        outro += map(plain, draw_gain(model.history, max(WIDTHS)))
    steps[-1]["outro"] = _for_page("\n".join(outro))
    for number, each in enumerate(steps):
        each["notes"] = list(map(_for_page, each["notes"]))
        each["command"] = plan.command_line(number)
        each["beyond"] = {by: placement.beyond(number, by) for by in (-1, 1)}
    return steps


def _for_page(note: str) -> str:
    return _OTHER_KEY.sub("In the debugger, press ", note)


def _step(step: Step, model: Model) -> Data:
    record = model.history.steps[step.index - 1]
    finding, picture = record.finding, record.picture
    return {
        "title": plain(step_title(record)),
        "explanation": printable(record.explanation),
        "subject": printable(record.subject),
        "verdict": finding.verdict,
        "badge": badge(finding.verdict).text,
        "basis": printable(finding.basis),
        "witness": finding.witness,
        "failure": finding.traceback,
        "repeats": finding.repeats,
        "map": model.strip(step.index),
        "count": len(record.changes),
        "patches": [
            {
                "number": part + 1,
                "name": name,
                "drawing": _drawing(model, step, part),
            }
            for part, name in _telling_patches(step)
        ],
        "picture": picture and at_widths(partial(draw_picture, picture), widths=WIDTHS[:2]),
    }


def _telling_patches(step: Step) -> list[tuple[int, str]]:
    """The one that gives the step its verdict and its error, then one of each other kind."""
    kinds: dict[str, int] = {}
    for part in (step.gravest, *range(len(step.deltas))) if step.deltas else ():
        delta = step.deltas[part]
        delta = delta.levels[-1].delta if delta.inner else delta
        ops = ", ".join(dict.fromkeys(wire.node.op.label for wire in delta.shunts))
        kinds.setdefault(printable(ops), part)
    return [(part, ops) for ops, part in kinds.items()][:_MOST_PATCHES]


def _drawing(model: Model, step: Step, part: int) -> Data:
    """One that is whole at a laptop's width needs no wider version."""
    drawn: dict[int, list[Line]] = {}
    for width in WIDTHS:
        scene = Scene(*model.history.around(step.index, part), hops=1, width=width)
        if not scene.order:
            return at_widths(lambda _: [], widths=[width])
        arranged = arrange(scene, width, _HEIGHT)
        drawn[width] = arranged.draw()
        if width > WIDTHS[0] and arranged.boxed and not (arranged.lost or arranged.too_wide):
            break
    return at_widths(drawn.__getitem__, model.address, drawn)


def outline_of(history: History) -> list[Data]:
    """A tree: a group has `rows`, and a step has its number."""
    steps = history.steps
    taken = steps[:0]
    tree = StepTree(taken)
    for step in steps:
        taken.append(step)
        tree.extend()

    def row(start: Line, name: str, names: TellingNames, depth: int) -> list[Run]:
        room = _LIST_WIDTH - 2 * depth - cells(plain(start))
        return runs_of([*start, Span(names(name, max(room, 12)), "muted")])

    def leaf(number: int, names: TellingNames, depth: int, with_rule: bool) -> Data:
        step = steps[number - 1]
        verdict = step.finding.verdict
        start = [Span(f"{VERDICT_SIGNS[verdict]} ", verdict), Span(f"{number} ")]
        start += [Span(f"{step.rule} ")] * with_rule
        return {"step": number, "line": row(start, step.subject, names, depth)}

    def branch(group: StepGroup, peers: TellingNames, depth: int) -> Data:
        if group.depth and len(group.steps) == 1:
            return leaf(group.first, peers, depth, group.depth == 1)
        if len(group.parts) > 1 or not group.depth:
            names = TellingNames(str(p.subjects or steps[p.first - 1].subject) for p in group.parts)
            rows = [branch(part, names, depth + 1) for part in group.parts]
        else:
            names = TellingNames(steps[number - 1].subject for number in group.steps)
            rows = [leaf(number, names, depth + 1, False) for number in group.steps]
        start = [Span(f"{VERDICT_SIGNS[group.verdict]} ", group.verdict)]
        start += [] if group.subjects else [Span(f"{group.name} ", "plain" if depth else "accent")]
        start.append(Span(f"×{len(group.steps):,} ", "keyword"))
        return {"line": row(start, str(group.subjects or ""), peers, depth + 1), "rows": rows}

    return [branch(group, TellingNames(()), 0) for group in tree.passes]
