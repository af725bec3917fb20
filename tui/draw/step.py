"""One step as a whole: its title, its patch before and after, its picture and its verdict."""

from ..trace.history import History, Snapshot
from ..trace.records import Finding, StepRecord
from .boxes import Boxes
from .labels import badge
from .lanes import Folds, Lanes, rows_of
from .mechanisms import draw_picture
from .scene import Scene
from .text import Line, Span, beside, count, fields, heading, paragraph, stack, wrap

SIDES = ("before", "after")
GUTTER = 3


def step_title(step: StepRecord) -> Line:
    how = Span("  reconstructed" * step.reconstructed, "muted")
    return [Span(f"{step.pass_name} › ", "muted"), Span(step.rule, "strong"), how]


def draw_verdict(finding: Finding, width: int) -> list[Line]:
    role = "plain" if finding.verdict in ("broken", "unchecked") else "muted"
    return wrap([badge(finding.verdict), Span(f"  {finding.basis}", role)], width, 2)


def draw_witness(finding: Finding, width: int) -> list[Line]:
    blocks: list[list[Line]] = []
    if finding.witness:
        blocks.append([heading("Witness", width, "broken"), *fields(finding.witness, width)])
    if finding.traceback:
        blocks.append([heading("Traceback", width, "broken"), *paragraph(finding.traceback, width)])
    return stack(*blocks)


def column_width(width: int) -> int:
    return (width - GUTTER) // 2


def titled_sides(boxes: Boxes, width: int, selected: int | None = None) -> list[list[Line]]:
    return [[heading(SIDES[s], width, "muted"), *boxes.draw(s, selected)] for s in (0, 1)]


def side_by_side(boxes: Boxes, width: int, selected: int | None = None) -> list[Line]:
    return beside(titled_sides(boxes, column_width(width), selected), GUTTER)


def left_out(scene: Scene) -> list[Line]:
    note = f"… and {count(scene.left_out, 'more changed node')}"
    return [[Span(note, "muted")]] if scene.left_out else []


def draw_patch(history: History, index: int, width: int, height: int = 24) -> list[Line]:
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
    title = [Span(f"step {number or index}  ", "accent"), *step_title(step)]
    if len(step.changes) > 1:
        title.append(Span(f"  (the first of {len(step.changes):,} patches is drawn)", "muted"))
    return stack(
        [*wrap(title, width), *paragraph(step.explanation, width)],
        [*draw_patch(history, index, width), *paragraph(history.legend, width, "muted")],
        draw_picture(step.picture, width) if step.picture else [],
        draw_verdict(step.finding, width),
        draw_witness(step.finding, width),
    )


def draw_graph(graph: Snapshot, width: int) -> list[Line]:
    rows = rows_of(graph, graph, Folds())
    lanes = Lanes(graph, rows, 0, len(rows)).draw(width, (graph, graph))
    return stack(lanes, paragraph(graph.history.legend, width, "muted"))
