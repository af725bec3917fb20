"""The whole screen as lines: header, step list, step, view, selection and footer."""

from dataclasses import replace

from ..draw.minimap import draw_map, draw_strip
from ..draw.text import (
    Line,
    Span,
    at_sizes,
    clip,
    filled,
    fit,
    heading,
    indent,
    on,
    paragraph,
    skip,
    spread,
    widest,
)
from .bars import footer, header, position, status, tabs
from .command import Trait
from .heading import lesson, step_heading, switches
from .landmarks import spots_of
from .session import Session
from .views import VIEWS, Page
from .views.page import page_of
from .views.step import check_view
from .views.timeline import charts, timeline_view

SIDEBAR = 34
SIDEBAR_FROM = 124  # columns
SMALLEST = 40, 12


class Frame:
    """It changes nothing until it is shown. `scroll` is the session's, fitted to the page."""

    def __init__(self, session: Session, width: int, height: int) -> None:
        self.page = page_of([])
        self.scroll = replace(session.scroll)
        self.traits: set[Trait] = set()
        self.body_height = 1
        self.sidebar = 0
        if width < SMALLEST[0] or height < SMALLEST[1]:
            lines = paragraph(f"{position(session)}: the window is too small", width)
            self.lines = [fit(line, width) for line in filled(lines, height)]
            return
        self.sidebar = SIDEBAR if width >= SIDEBAR_FROM and session.view != "steps" else 0
        main = self._main(session, width - self.sidebar - 1, height - 2)
        if self.sidebar:
            side = _sidebar(session, SIDEBAR - 2, height - 2)
            rule = Span(" │ ", "faint")
            main = [[*fit(a, SIDEBAR - 2), rule, *b] for a, b in zip(side, main, strict=True)]
        else:
            main = [[Span(" ", line[0].role if line else "plain"), *line] for line in main]
        top, bottom = header(session, width), footer(session, self.traits, self.page.actions, width)
        lines = [on("bar", top), *main, on("bar", bottom)]
        self.lines = [fit(line, width) for line in lines]

    def on_shown(self, session: Session) -> None:
        """The next frame starts from what the user sees in this one."""
        session.scroll = self.scroll
        if self.page.on_shown:
            self.page.on_shown()

    def _main(self, session: Session, width: int, height: int) -> list[Line]:
        inner = width - 2
        if session.run.loaded is None:
            failed = session.run.state == "failed"
            loading = f"Loading {session.title}…" if session.plan else ""
            text = session.run.note if failed else loading
            return filled([[], *paragraph(text, inner, "broken" if failed else "muted")], height)
        roomy, cramped = height > 30, height <= 18
        top, abridged = step_heading(session, inner + 1, 5 if roomy else 3 if cramped else 4)
        if notes := lesson(session, inner + 1, height):
            top = [*filter(None, top), *notes]
        top += [tabs(session, inner + 1), *[[]] * roomy]
        bottom = status(session, inner + 1, roomy)
        if session.is_big and not self.sidebar and not cramped and session.view != "cost":
            bottom = [draw_strip(session.blocks, spots_of(session), inner + 1), *bottom]
        if session.view == "steps" and not cramped:
            bottom = _two_charts(session, inner, 3 if roomy else 1) + bottom
        self.body_height = max(height - len(top) - len(bottom), 1)
        if abridged and session.view == "check":
            self.page = check_view(session, inner, self.body_height, retell=True)
        else:
            self.page = VIEWS[session.view].draw(session, inner, self.body_height)
        if self.page.one_sided and session.cursor.step and session.cursor.step.changes:
            self.traits.add("one side")
        top[0] = spread(top[0], switches(session, "one side" in self.traits), inner + 1)
        return filled([*top, *self._body(inner), *bottom], height)

    def _body(self, width: int) -> list[Line]:
        page, height, scroll = self.page, self.body_height, self.scroll
        if scroll.follow and page.focus is not None:
            scroll.top = _in_sight(scroll.top, page.focus, height - page.pinned)
        scroll.top = max(min(scroll.top, page.height - height), 0)
        lines = filled(page.lines(scroll.top, scroll.top + height), height)
        excess = max(widest(lines) - width - 1, 0)
        if scroll.follow and page.columns and excess:
            scroll.left = min(max(scroll.left, page.columns.stop - width), page.columns.start)
        scroll.left = max(min(scroll.left, excess), 0)
        if excess:
            self.traits.add("too wide")
        if scroll.left:
            lines = [skip(line, scroll.left) for line in lines]
        if page.height <= height:
            return [clip(line, width + 1) for line in lines]
        size = max(height * height // page.height, 1)
        start = round((height - size) * scroll.top / (page.height - height))
        return [
            [
                *fit(line, width + 1),
                Span("┃", "wire") if 0 <= row - start < size else Span("│", "faint"),
            ]
            for row, line in enumerate(lines)
        ]


def _in_sight(top: int, row: int, height: int) -> int:
    """Scroll as little as shows the row with some context; after a jump, put it in the middle."""
    margin = min(3, (height - 1) // 2)
    if not top - 1 <= row <= top + height:
        return row - height // 2
    return min(max(top, row + margin + 1 - height), row - margin)


def _two_charts(session: Session, width: int, rows: int) -> list[Line]:
    half = (width - 3) // 2
    lines = charts(session, half, rows)
    pairs = zip(lines[: rows + 1], lines[rows + 1 :], strict=True)
    return [[], *([*fit(left, half + 3), *right] for left, right in pairs)]


def _sidebar(session: Session, width: int, height: int) -> list[Line]:
    if session.run.loaded is None:
        return filled([], height)
    trends = [[Span(" "), *line] for line in charts(session, width - 1, 1)]
    if sizes := at_sizes(session.run.history.counted_at):
        trends.insert(-1, [Span(sizes, "muted")])
    if session.is_big:
        rows = draw_map(session.blocks, spots_of(session), width - 1, height // 4)
        trends[:0] = indent([heading("Where in the model", width - 1, "muted"), *rows, []], 1)
    room = height - len(trends) - 1
    page: Page = timeline_view(session, width, room)
    # By whole half-screens, so that the list stands still while the cursor walks down it.
    stride = max(room // 2, 1)
    top = max(min(((page.focus or 0) - stride // 2) // stride * stride, page.height - room), 0)
    return [*filled(page.lines(top, top + room), room), [], *trends]
