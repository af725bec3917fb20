"""What each consumer needs of a wire. One that has nothing to say needs all of it."""

from collections.abc import Sequence
from typing import NamedTuple

from ...graph import FileOp, Graph, Node, Op, Region, Wire
from ...graph.dtypes import is_float, is_integer
from ...graph.ops import Binary, Iff
from ...graph.symbolic import ALWAYS, Predicate, any_of, for_usual_sizes, within
from ...graph.traits import Purpose, Trait
from .carry import positions_read, selects
from .derive import WIDEST
from .finite import stays_finite
from .masking import Masking, masking


class Demand(NamedTuple):
    consumer: Node[Op]
    region: Region | None  # None is everything
    why: str  # a clause about the consumer
    introduces: bool = False  # the consumer itself leaves positions out

    @property
    def sentence(self) -> str:
        return f"{self.consumer.op.label} {self.consumer.name} {self.why}"


def demands_on(graph: Graph, wire: Wire) -> list[Demand]:
    return [each for consumer in wire.consumers for each in _demands_by(graph, consumer, wire)]


def _demands_by(graph: Graph, node: Node[Op], wire: Wire) -> list[Demand]:
    if len(node.inputs) > WIDEST:
        return [Demand(node, None, f"has more than {WIDEST} inputs to follow")]
    return [_demand(graph, node, slot) for slot, read in enumerate(node.inputs) if read is wire]


def why_never(graph: Graph, wire: Wire) -> str:
    """Why the wire has no region whatever its consumers ask for, if that is so."""
    if graph.is_output(wire):
        return "it is an output of the model"
    if not wire.readers:
        return "nothing reads it"
    if wire.fact.contents is not None:
        return "its contents are known before the run"
    if not wire.fact.known:
        return "its rank is not known before the run"
    return "" if wire.fact.rank else "it is a scalar"


def may_have_region(graph: Graph, wire: Wire) -> bool:
    """A quick look, which spares most wires the question to each consumer."""
    return not why_never(graph, wire) and all(map(_may_spare, wire.readers))


def union(wire: Wire, demands: Sequence[Demand]) -> Region | None:
    regions = [each.region for each in demands if each.region is not None]
    if len(regions) < len(demands):
        return None
    if len(regions) == 1:
        return regions[0]
    predicate = any_of(region.predicate for region in regions)
    return _region(predicate, wire, any(region.if_finite for region in regions))


def _may_spare(node: Node[Op]) -> bool:
    return isinstance(node.op, Binary | Iff) or node.output.region is not None or selects(node)


def _region(predicate: Predicate, wire: Wire, if_finite: bool) -> Region | None:
    short = within(for_usual_sizes(predicate), wire.fact.shape)
    return None if short == ALWAYS else Region(short, if_finite and is_float(wire.fact.dtype))


def _demand(graph: Graph, node: Node[Op], slot: int) -> Demand:
    wire, output = node.inputs[slot], node.output
    if len(node.outputs) > 1 or not all(each.fact.known for each in (*node.inputs, output)):
        return Demand(node, None, "does not tell which positions it reads")
    mask, selecting = masking(graph, node, slot), selects(node)
    if output.region is None and mask is None and not selecting:
        return Demand(node, None, _why_whole(node, slot, mask))
    if (element := node.element) is None:
        return Demand(node, None, "does not tell which positions it reads")
    if _may_fail(node, slot):
        return Demand(node, None, "could fail on a wrong value at any position")

    carried, lost = output.region, ""
    if carried and carried.if_finite and not stays_finite(graph, node, slot):
        carried, lost = None, "could make a NaN or an infinity, which the mask below would not hide"
    needed = carried.predicate if carried else ALWAYS
    if_finite = carried is not None and carried.if_finite

    def reads(needed: Predicate, if_finite: bool) -> Region | None:
        return _region(positions_read(graph, node, slot, needed, element), wire, if_finite)

    region = reads(needed, if_finite)
    if mask is not None:
        masked = reads(needed & mask.shows, if_finite or mask.if_finite)
        if masked and (region is None or masked.predicate != region.predicate):
            return Demand(node, masked, mask.why, introduces=True)
    if region is None:
        return Demand(node, None, lost or _why_whole(node, slot, mask))
    if selecting and (carried is None or reads(ALWAYS, False) is not None):
        return Demand(node, region, "reads no other positions", introduces=True)
    return Demand(node, region, f"is itself needed only where {carried}")


def _may_fail(node: Node[Op], slot: int) -> bool:
    """Indices and integer divisors can stop a run from a position that nobody reads."""
    later_integers = slot > 0 and is_integer(node.inputs[slot].fact.dtype)
    if isinstance(node.op, FileOp):
        mapping = node.op.axes(node.input_facts, node.output.fact)
        return later_integers or not mapping or set(mapping.inputs[slot]) <= {None}
    critical = (node.traits.uses_as(slot, each) for each in (Purpose.INDEX, Purpose.DIVISOR))
    return later_integers and (any(critical) or Trait.POLE in node.traits)


def _why_whole(node: Node[Op], slot: int, mask: Masking | None) -> str:
    region = node.output.region
    unknown = (
        k for k, x in enumerate(node.input_facts) if x.contents is None and is_integer(x.dtype)
    )
    if slot == 0 and any(node.traits.uses_as(k, Purpose.INDEX) for k in unknown):
        return "has indices that could name any row"
    if isinstance(node.op, Iff) and slot and mask is None and region is None:
        return "may take this branch at any position"
    if region is None:
        return "is itself needed everywhere" if mask is None else "uses each position somewhere"
    if mapping := node.op.axes(node.input_facts, node.output.fact):
        for axis in region.axes:
            if mapping.output[axis] is None and node.traits.terms != 1:
                return f"works across axis {axis}, so it needs that axis whole"
            if mapping.output[axis] not in (None, *mapping.inputs[slot]):
                if Trait.CONTRACTS in node.traits:
                    return f"uses each of its positions all along axis {axis} of the product"
                return "repeats it along an axis that the region names"
    return f"may read all of it to compute where {region}"
