"""Where in the model the current step, the faulty ones and a comparison lie."""

from dataclasses import dataclass, field

from ..draw.minimap import HERE, Spots
from ..trace.blocks import Blocks, Marks
from ..trace.difference import difference
from .session import Session

_CHANGES = "added", "removed", "changed"


@dataclass
class _Known:
    """Kept from frame to frame, since one step can touch thousands of nodes."""

    blocks: Blocks | None = None
    marks: Marks = field(default_factory=lambda: Marks({}))
    spots: dict[str, list[tuple[int, int]]] = field(
        default_factory=dict[str, list[tuple[int, int]]]
    )
    faults: dict[int, str] = field(default_factory=dict[int, str])
    step: int = -1  # of the spots
    span: tuple[int, int] | int = -1  # of the marks


def _known(session: Session) -> tuple[_Known, Blocks]:
    known, blocks, run = session.options.of(_Known), session.blocks, session.run
    if known.blocks is not blocks:
        known = session.options.own[_Known] = _Known(blocks, Marks(blocks.homes))
    if known.faults != run.faults:
        known.faults = dict(run.faults)
        for verdict in "broken", "doubtful":
            numbers = run.numbers_of(verdict)
            known.spots[verdict] = _spots(blocks, numbers)
            known.marks.put(verdict, {id for number in numbers for id in blocks.touched[number]})
    return known, blocks


def _spots(blocks: Blocks, steps: list[int]) -> list[tuple[int, int]]:
    return sorted({(blocks.homes[id].first, n) for n in steps for id in blocks.touched[n]})


def spots_of(session: Session) -> Spots:
    known, blocks = _known(session)
    if known.step != (number := session.cursor.number):
        known.step, known.spots[HERE] = number, _spots(blocks, [number])
    return known.spots


def marks_of(session: Session, span: tuple[int, int] | None) -> Marks:
    """The faults, and the net changes of the span, or else what the current step touches."""
    (known, blocks), cursor = _known(session), session.cursor
    if known.span != (span or cursor.number):
        known.span = span or cursor.number
        if span:
            net = difference(cursor.history, *span)
            changes = net.added, net.removed, net.changed
        else:
            own = set(blocks.touched[cursor.number])
            old, new = ({id for id in own if side.get(id)} for side in cursor.sides)
            changes = new - old, old - new, old & new
        for mark, ids in zip(_CHANGES, changes, strict=True):
            known.marks.put(mark, ids & blocks.ops)
    return known.marks
