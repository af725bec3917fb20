"""What is said above the view: the step's title, explanation and verdict, and the lesson."""

from ..draw.step import SIDES, draw_verdict, step_title
from ..draw.text import (
    Line,
    Span,
    count,
    cut,
    filled,
    paragraph,
)
from .session import Session


def step_heading(session: Session, width: int, height: int) -> list[Line]:
    """As many rows for each step, so that the drawing below does not jump from step to step."""
    step, loaded = session.step, session.run.loaded
    if step is None:
        size = count(loaded.nodes if loaded else 0, "node")
        sample = session.plan.sample if session.plan and not session.tutor else None
        return filled(
            [
                [Span("The model as loaded", "strong"), Span(f"  {size}", "muted")],
                *cut(paragraph(sample.summary if sample else "", width), height - 2, width),
                [Span("Press n to take the first step, and ? to see all keys.", "muted")],
            ],
            height,
        )
    story = paragraph(step.explanation, width)
    verdict = draw_verdict(step.finding, width)
    if step.finding.verdict == "broken":  # here the words matter more than a steady drawing
        height = max(height, min(1 + len(story) + len(verdict), height + 2))
    session.abridged = 1 + len(story) + len(verdict) > height
    if session.abridged:
        story = cut(story, max(height - 1 - min(len(verdict), height // 2 - 1 or 1), 1), width)
    verdict = cut(verdict, height - 1 - len(story), width)
    return filled([step_title(step), *story, *verdict], height)


def switches(session: Session) -> Line:
    """Which patch of the step is shown, and which side of it."""
    line: Line = []
    if (step := session.step) and len(step.changes) > 1 and session.view in ("patch", "code"):
        line.append(Span(f"patch {session.part + 1}/{len(step.changes)} ", "accent"))
    for side, name in enumerate(SIDES if session.one_sided else ()):
        if side == session.side:
            line.append(Span(f"[{name}]", "accent"))
        else:
            line.append(Span(f" {name} ", "muted", ("side", side)))
    return line


def lesson(session: Session, width: int, height: int) -> list[Line]:
    tutor = session.tutor
    if tutor is None or not (session.paused or (session.shows_lesson and session.view == "patch")):
        return []
    asks = session.paused or not session.pauses
    lines = tutor.lines(session.number, min(width, 100), not session.paused, asks)
    lines = cut(lines, height * 2 // 5, width)
    return [[], *lines, []] if lines and height > 30 else lines
