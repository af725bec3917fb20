"""The selected node: its attributes, its wires, its history, and why no rule fires on it."""

from itertools import islice
from typing import cast

from ...draw.labels import MARKS, caption, mark_of, title
from ...draw.text import Line, Span, fields, heading, linked, stack, table, wrap
from ...trace.history import Snapshot
from ...trace.messages import Reply, WhyNot
from ...trace.records import Fields, NodeRecord
from ..session import Session
from .page import Page, page_of, remark

MOST_ROWS = 12


def node_view(session: Session, width: int, height: int) -> Page:
    node, graph = session.cursor.node, session.cursor.graph
    if node is None:
        return page_of(remark("No node is selected.", width))
    name = [Span(node.label, "strong"), Span(f"  {node.name}")]
    sections = [
        _section("Wires", _wires(graph, node, width), width),
        _section("History", _history(session, node, width), width),
    ]
    question = None if node.kind == "output" else WhyNot(session.cursor.graph_step, node.id)
    reasons = _reasons(session.run.reply(question), width) if question else []
    place = 0 if session.options.asks_why_not else 2
    sections.insert(place, _section("Why not here?", reasons, width))
    attributes = fields([("module", node.module)] * bool(node.module) + [*node.attributes], width)
    return page_of(stack([*wrap(name, width, 2), *attributes], *sections), question)


def _section(name: str, lines: list[Line], width: int) -> list[Line]:
    return [heading(name, width, "muted"), *lines] if lines else []


def _named(node: NodeRecord) -> Line:
    name = [] if node.kind in ("input", "output") else [Span(f" {node.name}", "muted")]
    return linked([*title(node._replace(detail="")), *name], ("node", node.id))


def _wires(graph: Snapshot, node: NodeRecord, width: int) -> list[Line]:
    rows: list[tuple[Line, Line]] = []
    for slot, wire in enumerate(node.inputs[:MOST_ROWS]):
        record = graph.wire(wire)
        source = [Span("  from ", "muted"), *_named(graph[wire[0]])]
        rows.append(([Span(f"in {slot}", "muted")], [*caption(record), *source]))
    if len(node.inputs) > MOST_ROWS:
        rows.append(([], [Span(f"… {len(node.inputs) - MOST_ROWS} more", "muted")]))
    readers = list(islice(graph.consumers(node.id), MOST_ROWS + 1))
    for slot, record in enumerate(node.outputs[: 4 * MOST_ROWS]):
        line = [*caption(record), Span(f"  {record.name}")]
        rows.append(([Span(f"out {slot}", "muted")], line))
        for reader in readers[:MOST_ROWS]:
            if (node.id, slot) in reader.inputs:
                rows.append(([], [Span("to ", "muted"), *_named(reader)]))
    if len(readers) > MOST_ROWS:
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
        if mark is None:
            continue
        verb = {"added": "made", "noted": "described anew"}.get(mark, mark)
        line = [MARKS[mark], Span(f"{verb} by "), Span(history.steps[number - 1].rule, "strong")]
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
    return fields(cast("Fields", reply), width) or remark("No rule looks at this op.", width)
