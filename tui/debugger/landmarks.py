"""Where in the model the current step, the faulty ones and a comparison lie."""

from collections.abc import Sequence

from ..draw.minimap import HERE, Spots, cost_spots
from ..draw.tally import FAULTS
from ..trace.blocks import Blocks, Marks
from ..trace.costs import Costs
from ..trace.difference import difference
from .session import Session


class _Known:
    """Kept from frame to frame, since faults and spans can touch thousands of nodes."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.faults: dict[int, str] = {}
        self.spots: dict[str, Sequence[tuple[int, int]]] = {}
        self.costs: Costs | None = None
        self.faulty = Marks(blocks.homes)
        self.spans: dict[bool, tuple[int, int]] = {}  # each by `with_sizes`
        self.compared = {False: Marks(blocks.ops), True: Marks(blocks.computing)}


def _known(session: Session) -> _Known:
    own, blocks, run = session.options.own, session.blocks, session.run
    if _Known not in own or own[_Known].blocks is not blocks:
        own[_Known] = _Known(blocks)
    known: _Known = own[_Known]
    if known.faults != run.faults:
        known.faults = dict(run.faults)
        for verdict in FAULTS:
            steps = run.numbers_of(verdict)
            known.spots[verdict] = sorted((first, n) for n in steps for first in blocks.places[n])
            known.faulty.put(verdict, {id for n in steps for id in blocks.touched[n]})
    if run.narrowing and known.costs is not (costs := session.costs):
        known.costs, known.faulty.losses = costs, costs.worst_in
        known.spots |= cost_spots(costs)
    return known


def spots_of(session: Session) -> Spots:
    known, number = _known(session), session.cursor.number
    return known.spots | {HERE: [(first, number) for first in known.blocks.places[number]]}


def marks_of(session: Session, span: tuple[int, int] | None, with_sizes: bool = False) -> Marks:
    """The faults, and the net changes of the span, or else what the current step touches.

    Nodes that compute on sizes have no box, and count in a span only `with_sizes`.
    """
    known = _known(session)
    if span is None:
        return known.faulty | known.blocks.changes(session.cursor.number)
    if known.spans.get(with_sizes) != span:
        known.spans[with_sizes], net = span, difference(session.cursor.history, *span)
        for mark, ids in ("added", net.added), ("removed", net.removed), ("changed", net.changed):
            known.compared[with_sizes].put(mark, ids)
    return known.faulty | known.compared[with_sizes]
