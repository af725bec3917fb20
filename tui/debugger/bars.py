"""The bars around a view: the header, the tabs, the selected wire and the footer."""

from collections.abc import Mapping
from itertools import groupby

from ..draw.costs import tolerance_badge
from ..draw.labels import VERDICT_SIGNS, badge, caption, title
from ..draw.tally import FAULTS, proofs_text
from ..draw.text import (
    Line,
    Span,
    at_sizes,
    cells,
    clip,
    cut,
    fit,
    length,
    linked,
    on,
    paragraph,
    shorten,
    shorten_name,
    spread,
)
from ..trace.history import History
from .command import Action, Trait
from .keys import hints
from .printed import printed_hint
from .session import Session
from .views import VIEW_KEYS, VIEWS
from .views.model import is_node_selected

MOST_WATCHES = 4
_SHORT_TABS = ("picture", "Pic"), ("values", "Vals"), ("check", "Chk"), ("changes", "Chgs")
_SHORTER_TABS = ("graph", "Grph"), ("steps", "Stps"), ("model", "Mdl"), ("patch", "Pch")


def position(session: Session) -> str:
    return f"step {session.cursor.number}/{session.cursor.last}"


def header(session: Session, width: int) -> Line:
    run = session.run
    if session.plan is None:
        return fit([Span(" patchstep", "strong")], width)
    if run.idle_passes:
        state = [Span(f"? {shorten(', '.join(run.idle_passes), 18)} did not apply", "unchecked")]
    elif run.state == "finished":
        state = [badge(run.verdict)]
    elif run.state == "failed":
        state = [Span("✗ stopped", "broken")]
    else:
        working = run.steps[-1].pass_name if run.steps else run.state
        share = run.steps[-1].progress if run.steps else ""
        state = [Span(f"{shorten(f'⋯ {working}', 18)} {share}".rstrip(), "rewired")]
    if first := run.first_finding:
        verdict = run.faults[first]
        text = f"{VERDICT_SIGNS[verdict]} {run.grounds[verdict]} {verdict}"
        found = Span(text, verdict, ("step", first))
        state = [found] if run.state == "finished" else [found, Span("  "), *state]
    if run.cost and (figures := tolerance_badge(run.cost)):
        state = [*linked(figures, ("view", list(VIEWS).index("cost"))), Span("  "), *state]
        state = state[2:] if length(state) > width // 2 else state
    elif run.state == "finished" and (proofs := proofs_text(run.grounds, width // 3 - 1)):
        state = [Span(f"{proofs}  ", "muted"), *state] if len(proofs) < width // 3 else state
    if session.next_run not in (None, run):
        state = [Span("⋯ running again", "rewired")]
    playing = {0: "", 1: " ▶", -1: " ◀"}[session.playing]
    place = Span(f"  {position(session)}{playing}  ", "accent")
    room = min(width // 4, width - length([place, *state]) - 3)
    left = [Span(" " + shorten_name(session.title, room), "strong"), place]
    track = _scrubber(session, width - length(left) - max(length(state), 12) - 3)
    return spread([*left, *track], [*state, Span(" ")], width)


def _scrubber(session: Session, width: int) -> Line:
    """The run from left to right, with the current step and the faulty ones."""
    if width < 8 or not session.cursor.last:
        return []
    scale = (width - 1) / session.cursor.last
    here = round(session.cursor.number * scale)
    track = "track", width
    marks = [Span("━", "accent", track)] * here + [Span("─", "faint", track)] * (width - here)
    for verdict in reversed(FAULTS):
        for number in reversed(session.run.numbers_of(verdict)):
            marks[round(number * scale)] = Span(VERDICT_SIGNS[verdict], verdict, ("step", number))
    marks[here] = Span("●", "accent", track)
    return [cell._replace(text=cell.text * len(list(run))) for cell, run in groupby(marks)]


def tabs(session: Session, width: int) -> Line:
    """As the width shrinks, names are abbreviated one by one, and at last all but one go."""
    has_cost = session.run.is_conversion or session.view == "cost"
    names = {name: f" {name.title()}" for name in VIEWS if name != "cost" or has_cost}
    line = _tabs(session, names, "  ")
    for shorter in (
        {},
        *({name: f" {short}"} for name, short in _SHORT_TABS),
        *({name: f" {short}"} for name, short in _SHORTER_TABS if has_cost),
        dict.fromkeys(names, ""),
    ):
        if length(line) <= width:
            break
        names |= shorter
        line = _tabs(session, names, " ")
    line.append(Span(" " * (length(line) < width)))
    return clip([*line, Span("─" * (width - length(line)), "faint")], width)


def _tabs(session: Session, names: Mapping[str, str], gap: str) -> Line:
    line: Line = []
    for index, name in enumerate(names):
        link, key = ("view", index), VIEW_KEYS[name]
        if name == session.view:
            line.append(Span(f"[{key} {name.title()}]", "accent", link))
        else:
            line += [Span(key, "fact", link), Span(names[name], "muted", link)]
        line.append(Span(gap))
    return line[:-1]


def _is_about_wire(session: Session) -> bool:
    """Whether the view has the selected wire in it. Others keep it only for the views that do."""
    if session.view == "model":
        return session.cursor.number > 0 or is_node_selected(session)
    return session.view not in ("steps", "changes", "cost")


def _sizes(history: History, width: int) -> Line:
    """What the short names of sizes mean, and at which operations are counted."""
    counted = f"operations{at_sizes(history.counted_at)}" * bool(history.counted_at)
    unknown = "? depends on data" * ("?" in history.counted_at)
    for parts in (counted, history.legend, unknown), (counted, history.legend), (counted,):
        if cells(text := " · ".join(filter(None, parts))) <= width:
            return [Span(text, "muted")]
    return []


def status(session: Session, width: int, roomy: bool) -> list[Line]:
    """The selected wire, the watched ones, and what is wrong with the run."""
    lines: list[Line] = []
    node, wire = session.cursor.node, session.cursor.wire
    history = session.cursor.history
    if node and wire and _is_about_wire(session):
        record = session.cursor.graph.wire(wire)
        known = [Span("  "), *caption(record)]
        name = shorten_name(record.name, max(width - length(known) - 2, 16))
        line = [Span("▸ ", "accent"), Span(name), *known]
        legend = [Span(history.legend, "muted")]
        if session.view in ("model", "graph"):  # they show operations
            legend = _sizes(history, width - length(line) - 3) or legend
        lines.append(spread(line, legend, width) if length(line + legend) < width - 2 else line)
    elif session.view != "cost" and (session.view != "steps" or history.counted_at):
        lines.append(_sizes(history, width))
    for watched, name in list(session.stops.watches.items())[-MOST_WATCHES:]:
        graph = session.cursor.shown
        successor = session.cursor.history.successor(watched, graph.tick)
        now = [Span("is not in this graph", "muted")]
        if successor:
            now = [
                *caption(graph.wire(successor)),
                Span("  from ", "muted"),
                *title(graph[successor[0]], "muted"),
            ]
        lines.append([Span("watch ", "rewired"), Span(shorten_name(name, width // 3) + "  "), *now])
    if hint := printed_hint(session, list(VIEWS).index("code")):
        lines.append(hint)
    if words := session.options.filter:
        lines.append([Span("filter ", "rewired"), Span(words), Span("  esc clears it", "muted")])
    if (run := session.next_run or session.run).note:
        role = "broken" if run.state == "failed" else "rewired"
        lines += cut(paragraph(run.note, width, role), 2, width)
    rule = [[Span("─" * width, "faint")]] if roomy else []
    return rule + [
        clip(line, width) if roomy else on("bar", fit(line, width + 1)) for line in lines
    ]


def footer(session: Session, traits: set[Trait], actions: Mapping[str, Action], width: int) -> Line:
    if session.notice:
        return fit([Span(f" {session.notice}", "rewired")], width)
    entries = [
        [Span(f" {key}", "accent", ("command", n)), Span(f" {label} ", "muted", ("command", n))]
        for key, label, n in hints(session, traits, actions)
    ]
    right = [span for entry in entries[-2:] for span in entry]  # help and quit are always there
    left: Line = []
    for entry in entries[:-2]:
        if length([*left, *entry, *right]) < width:
            left += entry
    return spread(left, right, width)
