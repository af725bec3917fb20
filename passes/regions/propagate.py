"""`propagate-roi`: from the outputs up, find the positions of each wire that matter."""

from ...graph import Graph, Node, Op, Patch, Region, Wire
from ..driver import Pass
from ..rule import Declined, rule
from ..step import Step
from ..timeline import Timeline
from ..wording import listed
from .demand import Demand, demands_on, region_needed
from .derive import remembering
from .report import report, why_whole


@rule()
def introduce_region(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A mask, a slice or a choice of rows needs only part of a wire."""
    if (wire := _outdated(graph, node)) is None:
        return _up_to_date(graph, node)
    first, *others = demands = demands_on(graph, wire)
    if others or not first.introduces or region_needed(graph, wire) is None:
        return Declined("no lone consumer leaves positions out by itself")
    return _set_region(wire, first.region, demands, "introduced", _said(first))


@rule()
def carry_region(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A consumer that is needed only in part needs only the matching part of a wire."""
    if (wire := _outdated(graph, node)) is None:
        return _up_to_date(graph, node)
    first, *others = demands = demands_on(graph, wire)
    if others or first.introduces or region_needed(graph, wire) is None:
        return Declined("no lone consumer hands up a region of its own")
    return _set_region(wire, first.region, demands, "carried", _said(first))


@rule()
def merge_regions(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A wire is needed wherever any of its consumers needs it."""
    if (wire := _outdated(graph, node)) is None:
        return _up_to_date(graph, node)
    demands, union = demands_on(graph, wire), region_needed(graph, wire)
    if len(demands) < 2 or union is None:
        return Declined("it does not have several consumers that each need a part")
    names = listed([each.consumer.name for each in demands])
    return _set_region(wire, union, demands, "merged", f"Between them, {names} read no more")


@rule()
def drop_region(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A region that the consumers no longer justify is taken away."""
    if (wire := _outdated(graph, node)) is None:
        return _up_to_date(graph, node)
    if region_needed(graph, wire) is not None:
        return Declined("its consumers need only a part of it")
    demands = demands_on(graph, wire)
    return _set_region(wire, None, demands, "dropped", f"Now {why_whole(graph, wire, demands)}")


def _outdated(graph: Graph, node: Node[Op]) -> Wire | None:
    return next((wire for wire in node.outputs if wire.region != region_needed(graph, wire)), None)


def _up_to_date(graph: Graph, node: Node[Op]) -> Declined:
    wire = node.output
    if wire.region is not None:
        return Declined(f"it already has its region, {wire.region}")
    return Declined(why_whole(graph, wire, demands_on(graph, wire)))


def _said(demand: Demand) -> str:
    return f"{demand.consumer.op.label} {demand.consumer.name} {demand.why}"


def _set_region(
    wire: Wire, region: Region | None, demands: list[Demand], change: str, reason: str
) -> Patch:
    patch = Patch()
    patch.regions[wire] = region
    if region is None:
        where = "everywhere"
    else:
        where = f"only where {region}" if region.predicate.clauses else "nowhere"
    detail = report(wire, change, region, demands)
    return patch.because(f"{reason}, so {wire.name} matters {where}.", detail)


class _PropagateRoi(Pass):
    may_loop = False

    def run(self, timeline: Timeline) -> None:
        """A region depends only on those below it, so one sweep upward reaches the fixpoint."""
        with remembering(timeline.graph):
            self.sweep(timeline)

    def visit(self, timeline: Timeline, node: Node[Op]) -> Step | None:
        for _ in node.outputs:
            if _outdated(timeline.graph, node) is None or not super().visit(timeline, node):
                break
        return None


PROPAGATE_ROI = _PropagateRoi(
    "propagate-roi",
    "Find the positions of each wire that matter.",
    [introduce_region, carry_region, merge_regions, drop_region],
    backward=True,
)
