"""One self-contained HTML page that steps through a run, with the terminal's own drawings."""

import json
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any

from ...graph import InputError
from ...graph.formats.atomic import whole_file
from ...passes import Timeline
from ..draw.palette import ROLES, style_of
from ..draw.step import draw_graph, draw_step
from ..draw.tally import ground_of, tally_text
from ..draw.text import heading, joined, printable, stack
from ..lesson import Lesson, LessonError, Placement, lesson_of
from ..notes import notes_of
from ..plan import Plan
from ..trace.history import History
from ..trace.recorder import history_of

_WIDTH = 132


def write_report(plan: Plan, timeline: Timeline, path: Path) -> None:
    try:
        lesson = lesson_of(plan) or Lesson("")
    except LessonError as error:
        raise InputError(str(error)) from error
    history = history_of(timeline, 1, len(timeline.steps))
    grounds = (ground_of(step.verdict, step.judgement.proof) for step in timeline.steps)
    run = {
        "model": printable(plan.path.name),
        "source": printable(_source_of(plan)),
        "notes": [printable(note) for note in notes_of(plan, timeline)],
        "title": lesson.title,
        "verdict": timeline.verdict,
        "tally": tally_text(Counter(grounds), _WIDTH),
        "faults": [steps[0].index for steps in timeline.faults],
        "nodes": [timeline.nodes_before, timeline.graph.operation_count],
        "pages": _pages(history, lesson),
    }
    # With no "<" left, no name can close the script element.
    data = json.dumps(run, separators=(",", ":")).replace("<", "\\u003c")
    page = _asset("page.html")
    page = page.replace("/*style*/", _asset("page.css") + _role_styles())
    page = page.replace("/*script*/", _asset("page.js")).replace("/*run*/", data)
    with whole_file(path) as file:
        file.write(page.encode())


def _source_of(plan: Plan) -> str:
    if plan.against:
        return f"against {plan.against.absolute().name}"
    return f"with {plan.tool}" if plan.tool else ""


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _pages(history: History, lesson: Lesson) -> list[dict[str, Any]]:
    """The loaded graph, then each step; the last also has the graph that the run leaves."""
    placement, last = Placement(lesson, history), len(history.steps)
    loaded = list(map(joined, draw_graph(history.after(0), _WIDTH)))
    pages: list[dict[str, Any]] = [{"rule": "as loaded", "lines": loaded, "notes": [lesson.intro]}]
    for index, step in enumerate(history.steps, 1):
        lines, notes = draw_step(history, index, _WIDTH), placement.notes_at(index)
        if index == last:
            result = draw_graph(history.after(last), _WIDTH)
            lines = stack(lines, [heading("The last graph", _WIDTH, "muted"), *result])
        pages.append(
            {
                "pass": printable(step.pass_name),
                "rule": printable(step.rule),
                "subject": printable(step.subject),
                "verdict": step.finding.verdict,
                "lines": list(map(joined, lines)),
                "notes": [note.text for note in notes] + [lesson.outro] * (index == last),
                "ask": " ".join(note.ask for note in notes).strip(),
            }
        )
    return pages


def _role_styles() -> str:
    def rules(look: Any) -> str:
        return "\n".join(
            f".{role} {{ {style_of(role, look, ground=False).get_html_style()} }}" for role in ROLES
        )

    return f"{rules('light')}\n@media (prefers-color-scheme: dark) {{\n{rules('dark')}\n}}\n"
