"""A patch as a text diff, and the source of the rule that made it."""

import inspect
import keyword
import linecache
import re
from functools import lru_cache
from pathlib import Path
from textwrap import dedent
from tokenize import TokenError

from ..trace.history import Snapshot
from ..trace.records import NodeChanges
from .labels import Mark, caption, folded, mark_of
from .text import Line, Span, heading, plain, shorten_name, wrap

MOST_DIFF_NODES = 200
_TOKEN = re.compile(r'''(""".*?"""|"[^"\n]*"|'[^'\n]*'|#[^\n]*|@?\w+)''', re.DOTALL)


def draw_diff(
    before: Snapshot, after: Snapshot, change: NodeChanges, width: int, brief: bool = False
) -> list[Line]:
    """`brief` leaves out the nodes below, of whose wires only the facts have changed."""
    marks: dict[int, Mark | None] = {id: mark_of(before, after, id) for id in change}
    changed = [id for kind in ("removed", "added", "rewired") for id in change if marks[id] == kind]
    if not (brief and changed):
        changed += [id for id in change if marks[id] == "noted"]
    ids = sorted(changed[:MOST_DIFF_NODES], key=lambda id: (after[id].rank, id))
    if any(marks[id] in ("added", "removed") and after[id].kind != "const" for id in ids):
        ids = [id for id in ids if not _goes_without_saying(after, id, marks[id])]
    room = max(width // 3, 28)  # for a name
    lines = [_statement("−", before, id, room) for id in ids if marks[id] == "removed"]
    lines += [_statement("+", after, id, room) for id in ids if marks[id] == "added"]
    for id in ids:
        if marks[id] in ("rewired", "noted"):
            old, new = _statement("−", before, id, room), _statement("+", after, id, room)
            parts = slice(1 if brief and marks[id] == "rewired" else None)  # the call, or all
            lines += [old, new] if plain(old[parts])[1:] != plain(new[parts])[1:] else []
    if len(changed) > MOST_DIFF_NODES:
        lines.append([Span(f"… {len(changed) - MOST_DIFF_NODES:,} more nodes", "muted")])
    return [part for line in lines for part in wrap(line, width, 6)]


def _goes_without_saying(graph: Snapshot, id: int, mark: Mark | None) -> bool:
    """A constant that only leaves with its reader, or whose value is written where it is read."""
    if graph[id].kind != "const":
        return False
    if mark != "added":
        return mark == "removed"
    readers = [node.kind != "output" for node in graph.consumers(id)]
    return bool(readers) and all(readers) and folded(graph, (id, 0)) == graph.wire((id, 0)).value


def _statement(sign: str, graph: Snapshot, id: int, room: int) -> Line:
    node, role = graph[id], "added" if sign == "+" else "removed"
    operands = ", ".join(
        folded(graph, wire)
        if graph[wire[0]].kind == "const" and graph.wire(wire).value
        else shorten_name(graph.wire(wire).name, room)
        for wire in node.inputs
    )
    if node.kind == "output":
        return [Span(f"{sign} output {node.name} = {operands}", role)]
    results = ", ".join(shorten_name(wire.name, room) for wire in node.outputs)
    line = [Span(f"{sign} {results} = {node.label}({operands})", role)]
    if node.detail:
        line.append(Span(f" {node.detail}", "muted"))
    return line + [span for wire in node.outputs[:4] for span in (Span("  "), *caption(wire))]


def draw_source(place: tuple[str, int], width: int) -> list[Line]:
    """The definition that starts at the place, under a heading."""
    path, first = place
    linecache.checkcache(path)
    body = _definition(tuple(linecache.getlines(path)[first - 1 :]), first, width)
    title = f"{'/'.join(Path(path).parts[-2:])}:{first}"
    return [heading(title, width, "muted"), *body] if body else []


@lru_cache(maxsize=32)
def _definition(text: tuple[str, ...], first: int, width: int) -> list[Line]:
    try:
        block = inspect.getblock(list(text))
    except (SyntaxError, TokenError):  # it has been edited since
        block = []
    lines: list[Line] = [[]]
    for token in _TOKEN.split(dedent("".join(block)).rstrip().expandtabs(4)):
        head, *rest = token.split("\n")
        lines[-1].append(Span(head, _role(token)))
        lines += [[Span(part, _role(token))] for part in rest]
    numbered = ([Span(f"{n:>3} ", "faint"), *line] for n, line in enumerate(lines, first))
    return [part for line in numbered for part in wrap(line, width, 12)] if block else []


def _role(token: str) -> str:
    if keyword.iskeyword(token) or token.startswith("@"):
        return "keyword"
    if token.startswith(('"', "'")) or token.isdigit():
        return "literal"
    return "muted" if token.startswith("#") else "plain"
