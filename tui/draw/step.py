"""One step as a whole: its title, its patch before and after, its picture and its verdict."""

from ..trace.history import History, Snapshot
from ..trace.records import FindingRecord, StepRecord
from .arrangement import arrange
from .code import draw_diff
from .labels import badge
from .lanes import breadcrumb, draw_nested
from .mechanisms import draw_picture
from .scene import Scene
from .tally import UNCLEARED
from .text import Line, Span, fields, heading, indent, paragraph, stack, wrap

_USUAL_HEIGHT = 36
_LONGEST_PLACE = 48  # columns


def step_title(step: StepRecord) -> Line:
    how = Span("  reconstructed" * step.reconstructed, "muted")
    place = [Span("  in ", "muted"), *breadcrumb(step.place, _LONGEST_PLACE)] if step.place else []
    saved = [Span(f"  saves {step.saved}", "accent")] if step.saved else []
    return [Span(f"{step.pass_name} › ", "muted"), Span(step.rule, "strong"), *place, how, *saved]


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


def _draw_patch(history: History, index: int, width: int, height: int) -> list[Line]:
    """A step's first patch."""
    scene = Scene(*history.around(index, 0), hops=1, width=width)
    return arrange(scene, width, height).draw() if scene.order else []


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
    """A step in as few rows as will do. A patch that exceeds `height` is given as a diff."""
    step = history.steps[index - 1]
    story, finding = _draw_story(step, number, width), _draw_finding(step.finding, width)
    legend = paragraph(history.legend, width, "muted")
    room = height - len(story) - len(finding) - len(legend) - 2
    if len(patch := _draw_patch(history, index, width, room)) > room:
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
