"""The selected node: its attributes, its wires, its history, and why no rule fires on it."""

from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import cast

from ...draw.labels import MARKS, caption, mark_of, title
from ...draw.lanes import Folds, Lanes, breadcrumb, row_of, rows_of
from ...draw.names import TellingNames
from ...draw.near_misses import draw_partial_match
from ...draw.text import (
    Line,
    Span,
    at_sizes,
    fields,
    fit,
    heading,
    indent,
    length,
    linked,
    magnitude,
    stack,
    table,
    widest,
    wrap,
)
from ...trace.history import Snapshot
from ...trace.messages import Reply, WhyNot
from ...trace.near_misses import Reasons
from ...trace.records import NodeRecord, WireId, WireRecord
from ..command import Action
from ..session import Session
from .graph import body_actions
from .page import Page, page_of, remark

MOST_ROWS = 12  # of one list, unless the screen has more
_NEIGHBOURS_FROM = 28  # rows; a lower view needs them all for the node itself


def node_view(session: Session, width: int, height: int) -> Page:
    node, graph = session.cursor.node, session.cursor.graph
    if node is None:
        return page_of(remark("No node is selected.", width))
    way = [breadcrumb(graph.path(node.body), width)] if node.body else []
    name = wrap([Span(node.label, "strong"), Span(f"  {node.name}")], width, 2)
    about = [("module", node.module)] * bool(node.module) + _costs(session, node)
    question = None if node.kind == "output" else WhyNot(session.cursor.graph_step, node.id)
    wires = _wires(graph, node, session.cursor.wire, width, max(MOST_ROWS, height // 3))
    near = _neighbours(session, node, width, height // 4) if height >= _NEIGHBOURS_FROM else []
    sections = [
        _section("Bodies", _bodies(graph, node, width), width),
        _section("Wires", wires, width),
        _section("History", _history(session, node, width), width),
        _section("In the graph", near, width),
    ]
    reasons = _reasons(session.run.reply(question), width) if question else []
    place = 0 if session.options.asks_why_not else len(sections)
    sections.insert(place, _section("Why not here?", reasons, width))
    lines = stack([*way, *name, *fields([*about, *node.attributes], width)], *sections)
    return replace(page_of(lines, question), actions=_actions(session))


def _actions(session: Session) -> dict[str, Action]:
    """A body is entered as a list of its nodes, since its first node alone tells little."""
    actions = body_actions(session)
    if enter := actions.get("enter"):
        actions["enter"] = enter._replace(run=lambda: (enter.run(), session.show("graph")))
    return actions


def _section(name: str, lines: list[Line], width: int) -> list[Line]:
    return [heading(name, width, "muted"), *lines] if lines else []


def _neighbours(session: Session, node: NodeRecord, width: int, height: int) -> list[Line]:
    sides = session.cursor.sides
    rows = rows_of(*sides, Folds(minor=session.options.folds.minor), (node.id,), node.body)
    at = row_of(rows, sides[1][node.id])
    top = max(min((at or 0) - height // 2, len(rows) - height), 0)
    return Lanes(session.cursor.graph, rows, top, top + height).draw(width, sides, at)


def _costs(session: Session, node: NodeRecord) -> list[tuple[str, str]]:
    """Its weights are the constants that it reads, and those that it holds."""
    graph, number = session.cursor.graph, session.cursor.graph_step
    model = session.run.steps[number - 1] if number else session.run.loaded
    weights = node.bytes + sum(graph[id].bytes for id in dict(node.inputs) if not graph[id].bodies)
    costs = [("weights", f"{magnitude(weights)} bytes")] * bool(weights)
    if node.operations:
        share = node.operations / model.operations if model and model.operations else 0
        about = f", {share:.1%} of the model's" if share >= 0.0005 and not node.body else ""
        about += ", in one run of its costliest body" * bool(node.bodies)
        sizes = at_sizes(graph.history.counted_at)
        costs.append(("operations", magnitude(node.operations) + sizes + about))
    return costs


def _bodies(graph: Snapshot, node: NodeRecord, width: int) -> list[Line]:
    rows: list[tuple[Line, Line]] = []
    for name in node.bodies:
        nodes = list(graph.nodes((node.id, name)))
        ops = Counter(each.label for each in nodes if each.kind == "op")
        kinds = ", ".join(f"{number} {label}" for label, number in ops.most_common(6))
        operations = sum(each.operations for each in nodes)
        told = [Span(f"{magnitude(operations)} operations  " * bool(operations))]
        told.append(Span(kinds + ", …" * (len(ops) > 6), "muted"))
        rows.append((linked([Span(name, "accent")], ("node", nodes[0].id)) if nodes else [], told))
    return table(rows, width)


def _wires(
    graph: Snapshot, node: NodeRecord, selected: WireId | None, width: int, most: int
) -> list[Line]:
    """A row for each input with its producer, and for each output with its readers below it."""
    inputs = node.inputs[:most]
    readers = list(islice(graph.consumers(node.id), most + 1))
    names = TellingNames(each.name for each in (node, *readers, *(graph[id] for id, _ in inputs)))
    captions = [caption(graph.wire(wire)) for wire in inputs] + [*map(caption, node.outputs)]
    column = min(widest(captions), width * 2 // 5)

    def cell(record: WireRecord) -> Line:
        """A long value or region may run on."""
        return fit(line, column) if length(line := caption(record)) <= column else line

    def named(word: str, other: NodeRecord) -> Line:
        label = title(other._replace(detail=""), room=40)
        inside = f" in {other.body[1]}" if other.body and other.body != node.body else ""
        room = max(width - column - length(label) - len(inside) - 18, 16)
        name = "" if other.kind in ("input", "output") else f" {names(other.name, room)}"
        return [
            Span(f"  {word} ", "muted"),
            *linked([*label, Span(name + inside, "muted")], ("node", other.id)),
        ]

    rows: list[tuple[Line, Line]] = []
    for slot, wire in enumerate(inputs):
        role = f"in {slot}" if slot < len(node.own_inputs) else "captured"
        rows.append(([Span(role, "muted")], cell(graph.wire(wire)) + named("from", graph[wire[0]])))
    if len(node.inputs) > most:
        rows.append(([], [Span(f"… {len(node.inputs) - most} more", "muted")]))
    for slot, record in enumerate(node.outputs[: 4 * most]):
        chosen = len(node.outputs) > 1 and selected == (node.id, slot)
        role = Span(f"out {slot} ▸", "accent") if chosen else Span(f"out {slot}", "muted")
        rows.append(([role], [*cell(record), Span(f"  {record.name}")]))
        for reader in readers[:most]:
            if (node.id, slot) in reader.inputs:
                rows.append(([], [Span(" " * column), *named("to", reader)]))
    if len(readers) > most:
        rows.append(([], [Span("… and more consumers", "muted")]))
    return table(rows, width)


def _history(session: Session, node: NodeRecord, width: int) -> list[Line]:
    history = session.cursor.history
    events: list[tuple[Line, Line]] = []
    for tick, version in history.versions(node.id):
        number, _ = history.moment(tick)
        mark = mark_of(Snapshot(history, tick - 1), Snapshot(history, tick), node.id)
        if number == 0:
            events.append(([Span("step 0", "accent", ("step", 0))], [Span("in the file")]))
            continue
        earlier = history.node(node.id, tick - 1)
        inside = earlier and version and earlier.revision != version.revision
        if mark is None and not inside:
            continue
        verb = (
            {"added": "made", "noted": "described anew"}.get(mark, mark)
            if mark
            else "changed inside"
        )
        line = [
            MARKS[mark or "rewired"],
            Span(f"{verb} by "),
            Span(history.steps[number - 1].rule, "strong"),
        ]
        if mark == "noted" and version and version.outputs:
            line += [Span(": "), *caption(version.outputs[0])]
        if mark == "added" and (origins := history.ancestors(node.id)):
            origins = [each for each in origins if each.kind != "const"] or origins
            line.append(Span(" from the file's " + ", ".join(each.name for each in origins[:4])))
            line.append(Span(f" and {len(origins) - 4} more" if len(origins) > 4 else ""))
        events.append(([Span(f"step {number}", "accent", ("step", number))], line))
    if len(events) > MOST_ROWS:
        gap: tuple[Line, Line] = [], [Span(f"… {len(events) - MOST_ROWS} more", "muted")]
        events[MOST_ROWS // 2 : -MOST_ROWS // 2] = [gap]
    return table(events, width)


def _reasons(reply: Reply, width: int) -> list[Line]:
    if isinstance(reply, str):
        return remark(reply, width)
    said, partial = cast("Reasons", reply)
    drawn = (
        [[Span(each.rule, "muted")], *indent(draw_partial_match(each.example, width - 2), 2)]
        for each in partial
    )
    return stack(fields(said, width) or remark("No rule looks at this op.", width), *drawn)
