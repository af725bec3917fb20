"""The whole screen as lines: header, step list, step, view, selection and footer."""

from collections.abc import Sequence
from itertools import groupby

from ..draw.labels import badge, caption, title
from ..draw.step import SIDES, draw_verdict, step_title
from ..draw.text import (
    Line,
    Span,
    clip,
    count,
    fit,
    length,
    on,
    paragraph,
    shorten,
    shorten_name,
    skip,
    spread,
    widest,
)
from .keys import hints
from .session import Session
from .views import VIEWS, Page
from .views.page import page_of
from .views.timeline import charts, timeline_view

SIDEBAR = 34
SIDEBAR_FROM = 124  # columns
SMALLEST = 40, 12
MOST_WATCHES = 4


class Frame:
    """Drawing a frame also settles the session's scrolling, which depends on the size."""

    def __init__(self, session: Session, width: int, height: int) -> None:
        self.page = page_of([])
        self.body_height = 1
        self.sidebar = 0
        if width < SMALLEST[0] or height < SMALLEST[1]:
            lines = paragraph(f"{_position(session)}: the window is too small", width)
            self.lines = [fit(line, width) for line in _filled(lines, height)]
            return
        self.sidebar = SIDEBAR if width >= SIDEBAR_FROM and session.view != "steps" else 0
        main = self._main(session, width - self.sidebar - 1, height - 2)
        if self.sidebar:
            side = _sidebar(session, SIDEBAR - 2, height - 2)
            rule = Span(" │ ", "faint")
            main = [[*fit(a, SIDEBAR - 2), rule, *b] for a, b in zip(side, main, strict=True)]
        else:
            main = [[Span(" ", line[0].role if line else "plain"), *line] for line in main]
        lines = [
            on("bar", _header(session, width)),
            *main,
            on("bar", _footer(session, width)),
        ]
        self.lines = [fit(line, width) for line in lines]

    def _main(self, session: Session, width: int, height: int) -> list[Line]:
        inner = width - 2
        if session.run.loaded is None:
            failed = session.run.state == "failed"
            loading = f"Loading {session.title}…" if session.plan else ""
            text = session.run.note if failed else loading
            return _filled([[], *paragraph(text, inner, "broken" if failed else "muted")], height)
        rows = 5 if height > 30 else 4 if height > 18 else 3
        said = _step_heading(session, inner + 1, rows)
        tabs = [_tabs(session, inner + 1), *[[]] * (height > 30)]
        if lesson := _lesson(session, inner + 1, height):
            tabs, said = lesson + tabs, [line for line in said if line]
        bottom = _status(session, inner + 1, height > 30)
        if session.view == "steps" and height > 18:
            bottom = _two_charts(session, inner, 3 if height > 30 else 1) + bottom
        self.body_height = max(height - len(said) - len(tabs) - len(bottom), 1)
        self.page = VIEWS[session.view](session, inner, self.body_height)
        said[0] = spread(said[0], _switches(session), inner + 1)  # the view has decided on these
        top = [*said, *tabs]
        return _filled([*top, *self._body(session, inner), *bottom], height)

    def _body(self, session: Session, width: int) -> list[Line]:
        page, height = self.page, self.body_height
        if session.follow and page.focus is not None:
            session.scroll = _in_sight(session.scroll, page.focus, height)
        session.scroll = max(min(session.scroll, page.height - height), 0)
        lines = _filled(page.lines(session.scroll, session.scroll + height), height)
        excess = max(widest(lines) - width - 1, 0)
        if session.follow and page.columns and excess:
            session.pan = min(max(session.pan, page.columns.stop - width), page.columns.start)
        session.pan, session.overflows = max(min(session.pan, excess), 0), excess > 0
        if session.pan:
            lines = [skip(line, session.pan) for line in lines]
        if page.height <= height:
            return [clip(line, width + 1) for line in lines]
        size = max(height * height // page.height, 1)
        start = round((height - size) * session.scroll / (page.height - height))
        return [
            [
                *fit(line, width + 1),
                Span("┃", "wire") if 0 <= row - start < size else Span("│", "faint"),
            ]
            for row, line in enumerate(lines)
        ]


def _filled(lines: Sequence[Line], height: int) -> list[Line]:
    return [*lines[:height], *([] for _ in range(height - len(lines)))]


def _in_sight(top: int, row: int, height: int) -> int:
    """Scroll as little as shows the row with some context; after a jump, put it in the middle."""
    margin = min(3, (height - 1) // 2)
    if not top - 1 <= row <= top + height:
        return row - height // 2
    return min(max(top, row + margin + 1 - height), row - margin)


def _position(session: Session) -> str:
    return f"step {session.number}/{session.last}"


def _header(session: Session, width: int) -> Line:
    run = session.run
    if session.plan is None:
        return fit([Span(" patchstep", "strong")], width)
    if run.state == "finished":
        state = [badge(run.verdict)]
    elif run.state == "failed":
        state = [Span("✗ stopped", "broken")]
    else:
        working = run.steps[-1].pass_name if run.steps else run.state
        state = [Span(shorten(f"⋯ {working}", 18), "rewired")]
    if run.broken:
        found = Span(f"✗ {len(run.broken)} broken", "broken", ("step", run.broken[0]))
        state = [found] if run.state == "finished" else [found, Span("  "), *state]
    if session.next_run not in (None, run):
        state = [Span("⋯ running again", "rewired")]
    playing = {0: "", 1: " ▶", -1: " ◀"}[session.playing]
    position = Span(f"  {_position(session)}{playing}  ", "accent")
    room = min(width // 4, width - length([position, *state]) - 3)
    left = [Span(" " + shorten_name(session.title, room), "strong"), position]
    track = _scrubber(session, width - length(left) - max(length(state), 12) - 3)
    return spread([*left, *track], [*state, Span(" ")], width)


def _scrubber(session: Session, width: int) -> Line:
    """The run from left to right, with the current step and the broken ones."""
    if width < 8 or not session.last:
        return []
    scale = (width - 1) / session.last
    here = round(session.number * scale)
    track = "track", width
    cells = [Span("━", "accent", track)] * here + [Span("─", "faint", track)] * (width - here)
    for number in reversed(session.run.broken):
        cells[round(number * scale)] = Span("✗", "broken", ("step", number))
    cells[here] = Span("●", "accent", track)
    return [cell._replace(text=cell.text * len(list(run))) for cell, run in groupby(cells)]


def _step_heading(session: Session, width: int, height: int) -> list[Line]:
    """As many rows for each step, so that the drawing below does not jump from step to step."""
    step, loaded = session.step, session.run.loaded
    if step is None:
        size = count(loaded.nodes if loaded else 0, "node")
        sample = session.plan and session.plan.sample
        return _filled(
            [
                [Span("The model as loaded", "strong"), Span(f"  {size}", "muted")],
                *_cut(paragraph(sample.summary if sample else "", width), height - 2, width),
                [Span("Press n to take the first step, and ? to see all keys.", "muted")],
            ],
            height,
        )
    story = paragraph(step.explanation, width)
    verdict = draw_verdict(step.finding, width)
    if step.finding.verdict == "broken":  # here the words matter more than a steady drawing
        height = max(height, min(1 + len(story) + len(verdict), height + 2))
    story = _cut(story, max(height - 1 - min(len(verdict), height // 2 - 1 or 1), 1), width)
    verdict = _cut(verdict, height - 1 - len(story), width)
    return _filled([step_title(step), *story, *verdict], height)


def _lesson(session: Session, width: int, height: int) -> list[Line]:
    tutor = session.tutor
    if tutor is None or not (session.paused or (session.shows_lesson and session.view == "patch")):
        return []
    asks = session.paused or not session.pauses
    lines = tutor.lines(session.number, min(width, 100), not session.paused, asks)
    lines = _cut(lines, height * 2 // 5, width)
    return [[], *lines, []] if lines and height > 30 else lines


def _switches(session: Session) -> Line:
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


def _cut(lines: list[Line], most: int, width: int) -> list[Line]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], clip([*lines[most - 1], Span("…", "muted")], width)]


def _tabs(session: Session, width: int) -> Line:
    line: Line = []
    for index, name in enumerate(VIEWS):
        mine, link = name == session.view, ("view", index)
        label = name.title() if mine or width >= 76 else ""
        if mine:
            line.append(Span(f"[{index + 1} {label}]", "accent", link))
        else:
            line += [
                Span(f" {index + 1}", "wire", link),
                Span(f" {label} "[not label :], "muted", link),
            ]
    return clip([*line, Span("─" * (width - length(line)), "faint")], width)


def _status(session: Session, width: int, roomy: bool) -> list[Line]:
    """The selected wire, the watched ones, and what is wrong with the run."""
    lines: list[Line] = []
    node, wire = session.node, session.wire
    if node and wire and session.view != "steps":
        record = session.graph.wire(wire)
        known = [Span("  "), *caption(record)]
        name = shorten_name(record.name, max(width - length(known) - 2, 16))
        line = [Span("▸ ", "accent"), Span(name), *known]
        legend = [Span(session.history.legend, "muted")]
        lines.append(spread(line, legend, width) if length(line + legend) < width - 2 else line)
    for watched, name in list(session.watches.items())[-MOST_WATCHES:]:
        graph = session.sides[session.side]
        heir = session.history.successor(watched, graph.tick)
        now = [Span("is not in this graph", "muted")]
        if heir:
            now = [
                *caption(graph.wire(heir)),
                Span("  from ", "muted"),
                *title(graph[heir[0]], "muted"),
            ]
        lines.append([Span("watch ", "rewired"), Span(shorten_name(name, width // 3) + "  "), *now])
    if session.filter:
        lines.append(
            [Span("filter ", "rewired"), Span(session.filter), Span("  esc clears it", "muted")]
        )
    if (run := session.next_run or session.run).note:
        role = "broken" if run.state == "failed" else "rewired"
        lines += _cut(paragraph(run.note, width, role), 2, width)
    rule = [[Span("─" * width, "faint")]] if roomy else []
    return rule + [
        clip(line, width) if roomy else on("bar", fit(line, width + 1)) for line in lines
    ]


def _two_charts(session: Session, width: int, rows: int) -> list[Line]:
    half = (width - 3) // 2
    lines = charts(session, half, rows)
    pairs = zip(lines[: rows + 1], lines[rows + 1 :], strict=True)
    return [[], *([*fit(left, half + 3), *right] for left, right in pairs)]


def _sidebar(session: Session, width: int, height: int) -> list[Line]:
    if session.run.loaded is None:
        return _filled([], height)
    trends = [[Span(" "), *line] for line in charts(session, width - 1, 1)]
    room = height - len(trends) - 1
    page: Page = timeline_view(session, width, room)
    # By whole half-screens, so that the list stands still while the cursor walks down it.
    stride = max(room // 2, 1)
    top = max(min(((page.focus or 0) - stride // 2) // stride * stride, page.height - room), 0)
    return [*_filled(page.lines(top, top + room), room), [], *trends]


def _footer(session: Session, width: int) -> Line:
    if session.notice:
        return fit([Span(f" {session.notice}", "rewired")], width)
    entries = [
        [Span(f" {key}", "accent", ("command", n)), Span(f" {label} ", "muted", ("command", n))]
        for key, label, n in hints(session)
    ]
    right = [span for entry in entries[-2:] for span in entry]  # help and quit are always there
    left: Line = []
    for entry in entries[:-2]:
        if length([*left, *entry, *right]) < width:
            left += entry
    return spread(left, right, width)
