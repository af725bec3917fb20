"""One self-contained HTML page that shows a run, with the terminal's own drawings.

All is drawn here, at a few widths. The page's scripts only choose a drawing and follow its links.
"""

import gzip
import json
from base64 import b64encode
from collections import Counter
from importlib.resources import files
from pathlib import Path

from ...graph import InputError
from ...graph.formats.atomic import whole_file
from ...passes import Timeline
from ..draw.palette import ROLES, Look, style_of
from ..draw.tally import ground_of, tally_text
from ..draw.text import printable
from ..lesson import Lesson, LessonError, lesson_of
from ..notes import notes_of
from ..plan import Plan
from ..trace.history import History
from ..trace.recorder import history_of
from ..trace.records import WITHHELD, CostRecord
from .changes import changes_of
from .cost import cost_of
from .markup import WIDTHS, Data
from .model import Model
from .steps import legend, outline_of, steps_of
from .values import values_of

_SCRIPTS = "elements.js", "model.js", "steps.js", "values.js", "cost.js", "exercise.js", "page.js"


def write_report(plan: Plan, timeline: Timeline, path: Path, cost: CostRecord | None) -> None:
    try:
        lesson = lesson_of(plan) or Lesson("")
    except LessonError as error:
        raise InputError(str(error)) from error
    history = history_of(timeline, 1, len(timeline.steps))
    run: Data = {
        "model": printable(plan.path.name),
        "source": printable(_source_of(plan)),
        "notes": [printable(note) for note in notes_of(plan, timeline)],
        "title": lesson.title,
        "nodes": [timeline.nodes_before, timeline.graph.operation_count],
    }
    faults = [step.index for steps in timeline.faults for step in steps]
    outcome: Data = {"verdict": timeline.verdict, "tally": _tally(history), "faults": faults}
    shown = _views(plan, timeline, model := Model(history), lesson, timeline.verdict)
    shown["cost"] = cost and cost_of(timeline, model, cost)
    shown["values"] = values_of(timeline)
    if lesson.exercise:  # the page starts from a run without findings, and keeps the true one aside
        answer = {"run": outcome, "views": shown}
        for step in timeline.steps:
            history.revise(step.index, WITHHELD)
        outcome = {"verdict": WITHHELD.verdict, "tally": _tally(history), "faults": []}
        shown = _views(plan, timeline, Model(history), lesson, WITHHELD.verdict)
        shown |= {"values": {}, "answer": answer}
    run |= outcome
    views = gzip.compress(_json(shown).encode(), 6, mtime=0)
    parts = {
        "style": _asset("page.css") + _role_styles(),
        "script": "".join(map(_asset, _SCRIPTS)),
        "views": b64encode(views).decode(),
        # Last, so that no name is taken for a placeholder. With no "<", none closes the element.
        "run": _json(run).replace("<", "\\u003c"),
    }
    page = _asset("page.html")
    for name, text in parts.items():
        page = page.replace(f"/*{name}*/", text)
    with whole_file(path) as file:
        file.write(page.encode())


def _tally(history: History) -> str:
    findings = (step.finding for step in history.steps)
    return tally_text(
        Counter(ground_of(each.verdict, each.proof) for each in findings), max(WIDTHS)
    )


def _views(plan: Plan, timeline: Timeline, model: Model, lesson: Lesson, verdict: str) -> Data:
    history = model.history
    return {
        "levels": model.levels(),
        "listings": model.listings(),
        "nodes": model.nodes(),
        "changes": changes_of(model, verdict),
        "steps": steps_of(plan, timeline, model, lesson),
        "outline": outline_of(history),
        "sizes": history.legend,
        "legend": legend(),
    }


def _json(data: Data) -> str:
    return json.dumps(data, separators=(",", ":"))


def _source_of(plan: Plan) -> str:
    if plan.against:
        return f"against {plan.against.absolute().name}"
    return f"with {plan.tool}" if plan.tool else ""


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _role_styles() -> str:
    def rules(look: Look) -> str:
        return "\n".join(
            f'[class~="{role}"] {{ {style_of(role, look, ground=False).get_html_style()} }}'
            for role in ROLES
        )

    return f"{rules('light')}\n@media (prefers-color-scheme: dark) {{\n{rules('dark')}\n}}\n"
