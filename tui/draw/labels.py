"""How nodes, wires and verdicts are written wherever they appear."""

from collections.abc import Sequence
from typing import Literal

from ..trace.history import Snapshot
from ..trace.records import NodeRecord, WireId, WireRecord
from .text import Line, Span, cells, clip, shorten_name

Mark = Literal["removed", "added", "rewired", "noted"]

MARKS: dict[Mark | None, Span] = {
    "removed": Span("− ", "removed"),
    "added": Span("+ ", "added"),
    "rewired": Span("~ ", "rewired"),
    "noted": Span("* ", "region"),  # the same node, of whose wires something else is known
    None: Span(""),
}
VERDICT_SIGNS = {
    "exact": "✓",
    "preserved": "✓",
    "close": "≈",
    "masked": "◐",
    "lossy": "±",
    "unchecked": "?",
    "doubtful": "!",
    "broken": "✗",
    "withheld": "◌",
}
_LONGEST_VALUE = 24
WIRED = "•"  # an operand whose wire is drawn
ELSEWHERE = "…"  # one that comes from out of the picture
_PLAIN: tuple[set[str], ...] = (set(), {WIRED}, {ELSEWHERE})  # not worth listing


def mark_of(before: Snapshot, after: Snapshot, id: int) -> Mark | None:
    old, new = before.get(id), after.get(id)
    if old is new:
        return None
    if old is None or new is None:
        return "added" if new else "removed"
    if old.inputs != new.inputs:
        return "rewired"
    return "noted" if [w[1:] for w in old.outputs] != [w[1:] for w in new.outputs] else None


def badge(verdict: str) -> Span:
    return Span(f"{VERDICT_SIGNS[verdict]} {verdict}", verdict)


def folded(graph: Snapshot, wire: WireId) -> str:
    """A constant or a computed shape, as it is written in its reader's label."""
    record = graph.wire(wire)
    return record.value if 0 < len(record.value) <= _LONGEST_VALUE else record.fact


def wired_operand(graph: Snapshot, wire: WireId) -> str:
    """A dot, with the output's number if there is a choice."""
    return WIRED if len(graph[wire[0]].outputs) == 1 else f"{WIRED}{wire[1]}"


def title(
    node: NodeRecord, role: str = "plain", operands: Sequence[str] = (), room: int = 200
) -> Line:
    """Such as `Mul(•, 0.5)` or `Slice axis 1 [0:4]`, with less if there is no room for it all."""
    if node.kind in ("input", "output"):
        name = shorten_name(node.name, room - len(node.kind) - 1)
        return [Span(f"{node.kind} ", "muted"), Span(name, role)]
    spare = room - cells(node.label)
    listed = f"({', '.join(operands)})" if set(operands) not in _PLAIN else ""
    detail = f" {node.detail}" if node.detail else ""
    if detail and cells(listed + detail) > spare and cells(listed) > spare - 12:
        listed = ""
    if cells(listed + detail) > spare and detail.endswith("]") and "=" not in detail:
        detail = detail[detail.rindex(" [") :] if " [" in detail else detail  # such as a range
    return clip([Span(node.label, role), Span(listed + detail, "muted")], room)


def caption(wire: WireRecord) -> Line:
    """A wire's fact, then its value and its region if it has them."""
    line = [Span(wire.fact, "fact")]
    if wire.value:
        line.append(Span(f" = {wire.value}"))
    if wire.region:
        line.append(Span(f" ◣ {wire.region}", "region"))
    return line
