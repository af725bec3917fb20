"""One step as a whole: its title, its patch before and after, its picture and its verdict."""

from ..trace.history import History, Snapshot
from ..trace.records import BodyPicture, FindingRecord, StepRecord
from .boxes import Boxes
from .code import draw_diff
from .labels import badge
from .lanes import breadcrumb, draw_nested
from .mechanisms import draw_picture
from .scene import Scene
from .tally import UNCLEARED
from .text import Line, Span, beside, count, fields, heading, indent, paragraph, stack, wrap

SIDES = ("before", "after")
GUTTER = 3
_USUAL_HEIGHT = 36
_LONGEST_PLACE = 48  # columns


def step_title(step: StepRecord) -> Line:
    how = Span("  reconstructed" * step.reconstructed, "muted")
    place = [Span("  in ", "muted"), *breadcrumb(step.place, _LONGEST_PLACE)] if step.place else []
    return [Span(f"{step.pass_name} › ", "muted"), Span(step.rule, "strong"), *place, how]


def draw_verdict(finding: FindingRecord, width: int) -> list[Line]:
    role = "plain" if finding.verdict in UNCLEARED else "muted"
    return wrap([badge(finding.verdict), Span(f"  {finding.basis}", role)], width, 2)


def draw_witness(finding: FindingRecord, width: int) -> list[Line]:
    blocks: list[list[Line]] = []
    keys = ["", *(key for key, _ in finding.witness)]
    if rows := [  # a key that repeats is written once
        ("" if key == above else key, text)
        for above, (key, text) in zip(keys, finding.witness, strict=False)
    ]:
        blocks.append([heading("Witness", width, "broken"), *fields(rows, width)])
    if finding.traceback:
        blocks.append([heading("Failure", width, "broken"), *paragraph(finding.traceback, width)])
    return stack(*blocks, paragraph(finding.repeats, width, finding.verdict))


def _draw_finding(finding: FindingRecord, width: int) -> list[Line]:
    """Where the verdict's sentence has the witness's numbers, only its input is left to tell."""
    verdict, witness = draw_verdict(finding, width), dict(finding.witness)
    change = f"was {witness.get('before')} and is now {witness.get('after')}"
    if not witness or ("before" in witness and change not in finding.basis):
        return stack(verdict, draw_witness(finding, width))
    told = wrap([Span("witness: ", "muted"), Span(witness.get("input", ""))], width - 2, 2)
    values = "\n".join(text for key, text in finding.witness if key == "with")
    told += indent(paragraph(values, width - 4), 2)
    told += paragraph(witness.get("note", ""), width - 2)
    return verdict + indent(told + paragraph(finding.repeats, width - 2, finding.verdict), 2)


def column_width(width: int) -> int:
    return (width - GUTTER) // 2


def titled_sides(boxes: Boxes, width: int, selected: int | None = None) -> list[list[Line]]:
    return [[heading(SIDES[s], width, "muted"), *boxes.draw(s, selected)] for s in (0, 1)]


def side_by_side(boxes: Boxes, width: int, selected: int | None = None) -> list[Line]:
    return beside(titled_sides(boxes, column_width(width), selected), GUTTER)


def left_out(scene: Scene) -> list[Line]:
    note = f"… and {count(scene.left_out, 'more changed node')}"
    return [[Span(note, "muted")]] if scene.left_out else []


def _draw_patch(history: History, index: int, width: int, height: int) -> list[Line]:
    """A step's first patch: side by side where that fits, else before above after."""
    scene = Scene(*history.around(index, 0), hops=1, width=width)
    if not scene.order:
        return []
    if not scene.reshapes:
        return Boxes(scene, width, height).draw(1)
    boxes = Boxes(scene, column_width(width), height)
    if boxes.readable:
        return side_by_side(boxes, width) + left_out(scene)
    boxes = Boxes(scene, width, height // 2)
    return stack(*titled_sides(boxes, width)) + left_out(scene)


def draw_step(history: History, index: int, width: int, number: int | None = None) -> list[Line]:
    """`number` is what the step is called, if the history does not start at the loaded graph."""
    step = history.steps[index - 1]
    patch = _draw_patch(history, index, width, _USUAL_HEIGHT)
    return stack(
        _draw_story(step, number or index, width),
        patch and [*patch, *paragraph(history.legend, width, "muted")],
        draw_picture(step.picture, width) if step.picture else [],
        _draw_finding(step.finding, width),
    )


def draw_fault(history: History, index: int, width: int, height: int, number: int) -> list[Line]:
    """A step in as few rows as will do. A patch whose boxes exceed `height` is given as a diff."""
    step = history.steps[index - 1]
    story, finding = _draw_story(step, number, width), _draw_finding(step.finding, width)
    legend = paragraph(history.legend, width, "muted")
    room = height - len(story) - len(finding) - len(legend) - 2
    if isinstance(step.picture, BodyPicture):  # its boxes show only the owner of the body
        patch = draw_picture(step.picture, width)
    elif len(patch := _draw_patch(history, index, width, room - 2)) > room:
        diff = draw_diff(*history.around(index, 0), width, brief=True)
        patch = min(patch, diff or patch, key=len)
    return stack(story, patch and patch + legend, finding)


def _draw_story(step: StepRecord, number: int, width: int) -> list[Line]:
    title = [Span(f"step {number}  ", "accent"), *step_title(step)]
    if len(step.changes) > 1:
        title.append(Span(f"  (the first of {len(step.changes):,} patches is drawn)", "muted"))
    return [*wrap(title, width), *paragraph(step.explanation, width)]


def draw_graph(graph: Snapshot, width: int) -> list[Line]:
    return stack(draw_nested(graph, width), paragraph(graph.history.legend, width, "muted"))
