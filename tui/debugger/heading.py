"""What is said above the view: the step's title, explanation and verdict, and the lesson."""

from ..draw.arrangement import SIDES
from ..draw.costs import fitting
from ..draw.overview import figures
from ..draw.step import draw_verdict, step_title
from ..draw.tally import FAULTS, tally_text
from ..draw.text import Line, Span, at_sizes, cells, count, cut, paragraph
from .session import Session

_OPENING = "The model as loaded"


def step_heading(session: Session, width: int, height: int) -> tuple[list[Line], bool]:
    """At most `height` lines, or two more for a fault, and whether they were cut."""
    step = session.cursor.step
    if session.view == "cost" and session.run.is_conversion:
        return _conversion(session, width, height), False
    if step is None:
        return _opening(session, width, height), False
    story = paragraph(step.explanation, width)
    verdict = draw_verdict(step.finding, width)
    if step.finding.verdict in FAULTS:  # here the words matter more than a steady drawing
        height = max(height, min(1 + len(story) + len(verdict), height + 2))
    if abridged := 1 + len(story) + len(verdict) > height:
        story = cut(story, max(height - 1 - min(len(verdict), height // 2 - 1 or 1), 1), width)
    verdict = cut(verdict, height - 1 - len(story), width)
    return [[*step_title(step), *_passed_over(session)], *story, *verdict], abridged


def _conversion(session: Session, width: int, height: int) -> list[Line]:
    run = session.run
    title = [
        Span("What the conversion costs", "strong"),
        Span(f"  {tally_text(run.grounds, 0)}", "muted"),
    ]
    outputs = fitting(run.cost.outputs, width) if run.cost else [[Span("Measuring…", "muted")]]
    return [title, *cut(outputs, height - 1, width)]


def _passed_over(session: Session) -> Line:
    """Why the step's number has jumped."""
    tutor, number = session.teaching.tutor, session.cursor.number
    passed = number - tutor.placement.beyond(number, -1) - 1 if tutor else 0
    return [Span(f"  {passed} passed over", "muted")] if passed else []


def _opening(session: Session, width: int, height: int) -> list[Line]:
    loaded = session.run.loaded
    size = count(loaded.nodes if loaded else 0, "node")
    sample = session.plan.sample if session.plan and not session.teaching.tutor else None
    invitation = "Press n to take the first step, and ? to see all keys."
    if session.is_big:
        blocks = session.blocks
        totals = blocks.totals(blocks.root, blocks.history.after(0))
        sizes = at_sizes(blocks.history.counted_at)
        texts = [
            " · ".join(filter(None, (size, figures(totals, each, sizes)))) for each in (True, False)
        ]
        size = texts[cells(f"{_OPENING}  {texts[0]}") >= width]
        offers = ["f to go to the fault"] * bool(session.run.first_finding)
        offers += ["9 to see what the run changed"] * (session.view != "changes")
        offers += ["n to take the first step"] * (len(offers) < 2)
        invitation = f"Press {', '.join(offers)}, ? for keys."
    told = [Span(invitation, "muted")]
    if session.run.is_conversion and not session.teaching.tutor:
        goal = "fault" if session.run.first_finding else "costliest"
        told = [Span("A conversion to narrower types. ", "lossy")]
        told.append(Span(f"$ tells its cost; f goes to the {goal}.", "muted"))
    return [
        [Span(_OPENING, "strong"), Span(f"  {size}", "muted")],
        *cut(paragraph(sample.summary if sample else "", width), height - 2, width),
        told,
    ]


def switches(session: Session, one_sided: bool) -> Line:
    """Which patch of the step is shown, and which side of it."""
    cursor = session.cursor
    line: Line = []
    if (step := cursor.step) and len(step.changes) > 1 and session.view in ("patch", "code"):
        line.append(Span(f"patch {cursor.part + 1}/{len(step.changes)} ", "accent"))
    for side, name in enumerate(SIDES if one_sided else ()):
        if side == cursor.side:
            line.append(Span(f"[{name}]", "accent"))
        else:
            line.append(Span(f" {name} ", "muted", ("side", side)))
    return line


def lesson(session: Session, width: int, height: int) -> list[Line]:
    teaching, tutor = session.teaching, session.teaching.tutor
    if tutor is None or not (
        teaching.paused or (teaching.shows_lesson and session.view == "patch")
    ):
        return []
    asks = teaching.paused or not teaching.pauses
    lines = tutor.lines(session.cursor.number, min(width, 100), not teaching.paused, asks)
    lines = cut(lines, height * 2 // 5, width)
    return [[], *lines, []] if lines and height > 30 else lines
