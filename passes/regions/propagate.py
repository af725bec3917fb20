"""`propagate-roi`: from the outputs up, find the positions of each wire that matter."""

from contextlib import suppress
from typing import NamedTuple

from ...graph import Graph, Node, Op, Patch, Region, Wire
from ..driver import Pass
from ..rule import Declined, rule
from ..step import Step
from ..timeline import Timeline
from ..wording import listed
from .demand import Demand, demands_on, may_have_region, union
from .report import mask_notes, report, why_whole


@rule()
def introduce_region(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A mask, a slice or a choice of rows needs only part of a wire."""
    if (update := _update(graph, node)) is None:
        return _up_to_date(graph, node)
    if update.region is None or len(update.demands) > 1 or not update.demands[0].introduces:
        return Declined("it has no lone consumer that leaves positions out")
    return update.patch("introduced", update.demands[0].sentence)


@rule()
def carry_region(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A consumer that is needed only in part needs only the matching part of a wire."""
    if (update := _update(graph, node)) is None:
        return _up_to_date(graph, node)
    if update.region is None or len(update.demands) > 1 or update.demands[0].introduces:
        return Declined("it has no lone consumer that hands up a region")
    return update.patch("carried", update.demands[0].sentence)


@rule()
def merge_regions(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A wire is needed wherever any of its consumers needs it."""
    if (update := _update(graph, node)) is None:
        return _up_to_date(graph, node)
    if update.region is None or len(update.demands) < 2:
        return Declined("it does not have several consumers that each need a part")
    names = listed([each.consumer.name for each in update.demands])
    return update.patch("merged", f"{names} each need a part")


@rule()
def drop_region(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A region that the consumers no longer justify is taken away."""
    if (update := _update(graph, node)) is None:
        return _up_to_date(graph, node)
    if update.region is not None:
        return Declined("its consumers need only a part of it")
    return update.patch("dropped", f"now {why_whole(graph, update.wire, update.demands)}")


class _Update(NamedTuple):
    """A wire whose consumers ask for another region than the one that it has."""

    wire: Wire
    region: Region | None
    demands: list[Demand]

    def patch(self, change: str, reason: str) -> Patch:
        wire, region, demands = self
        if region is None:
            where = "everywhere"
        else:
            where = f"only where {region}" if region.predicate.clauses else "nowhere"
        patch = Patch()
        patch.regions[wire] = region
        detail = report(wire, change, region, demands)
        if region is not None and reason.endswith(where):
            reason = reason.removesuffix(where) + "only there"
        return patch.because(f"{wire.name} matters {where}: {reason}.", detail)


def _update(graph: Graph, node: Node[Op]) -> _Update | None:
    for wire in node.outputs:
        if (possible := may_have_region(graph, wire)) or wire.region is not None:
            demands = demands_on(graph, wire)
            if (region := union(wire, demands) if possible else None) != wire.region:
                return _Update(wire, region, demands)
    return None


def _up_to_date(graph: Graph, node: Node[Op]) -> Declined:
    wire = node.output
    if wire.region is not None:
        reason = f"it already has its region, {wire.region}"
    else:
        reason = why_whole(graph, wire, demands_on(graph, wire))
    return Declined("; ".join([reason, *mask_notes(graph, wire)]))


class _PropagateRoi(Pass):
    may_loop = False

    def run(self, timeline: Timeline) -> None:
        """A region depends only on those below it, so one sweep upward reaches the fixpoint."""
        self.sweep(timeline)

    def visit(self, timeline: Timeline, node: Node[Op]) -> Step | None:
        for _ in node.outputs:
            with suppress(Exception):  # a rule meets the same fault, and gives it a step
                if _update(timeline.graph, node) is None:
                    break  # which spares four rules the wording of why they decline
            if not super().visit(timeline, node):
                break
        return None


PROPAGATE_ROI = _PropagateRoi(
    "propagate-roi",
    "Find the positions of each wire that matter.",
    [introduce_region, carry_region, merge_regions, drop_region],
    backward=True,
)
