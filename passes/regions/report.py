"""A wire's region and the reasons for it, as plain text for the debugger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...graph import Graph, Region, Wire
from ..wording import listed
from .demand import Demand, demands_on, union, why_never
from .unknown_masks import unknown_mask


class Asked(NamedTuple):
    consumer: str
    formula: str  # empty for everything
    why: str


@dataclass(frozen=True)
class RegionReport:
    wire: str
    change: str  # introduced, carried, merged or dropped; empty outside a step
    formula: str  # empty for everything
    demands: tuple[Asked, ...]
    stop: str = ""  # why the wire has no region, or why its region goes no further


def report_region(graph: Graph, wire: Wire) -> RegionReport:
    """What each consumer of the wire asks for, and why a region stops there."""
    demands = [_explained(graph, wire, each) for each in demands_on(graph, wire)]
    stop = why_whole(graph, wire, demands) if wire.region is None else _why_last(graph, wire)
    return report(
        wire, "", wire.region, demands, "; ".join(filter(None, [stop, *mask_notes(graph, wire)]))
    )


def mask_notes(graph: Graph, wire: Wire) -> list[str]:
    """What is not understood of the mask that made the wire, or of one that gave its region."""
    own = unknown_mask(graph, wire.node)
    notes = [f"the mask that it applies {own.clause}"] if own else []
    for reader in wire.consumers:
        if (mask := unknown_mask(graph, reader)) and mask.partly and mask.masked is wire:
            notes.append(f"the mask of {reader.name} {mask.clause}")
    return notes


def _explained(graph: Graph, wire: Wire, demand: Demand) -> Demand:
    mask = None if demand.region else unknown_mask(graph, demand.consumer)
    if mask is None or mask.partly or mask.masked is not wire:
        return demand
    return demand._replace(why=f"applies a mask that {mask.clause}")


def report(
    wire: Wire, change: str, region: Region | None, demands: Sequence[Demand], stop: str = ""
) -> RegionReport:
    asked = (Asked(each.consumer.name, str(each.region or ""), each.why) for each in demands)
    return RegionReport(wire.name, change, str(region or ""), tuple(asked), stop)


def why_whole(graph: Graph, wire: Wire, demands: Sequence[Demand]) -> str:
    """Empty if the wire could have a region."""
    if reason := why_never(graph, wire):
        return reason
    if greedy := next((each for each in demands if each.region is None), None):
        return _explained(graph, wire, greedy).sentence
    if union(wire, demands) is None:
        return f"{listed([each.consumer.name for each in demands])} need all of it between them"
    return ""


def _why_last(graph: Graph, wire: Wire) -> str:
    inputs = [each for each in dict.fromkeys(wire.node.inputs) if each.fact.contents is None]
    reasons = [why_whole(graph, each, demands_on(graph, each)) for each in inputs]
    if not all(reasons):
        return ""
    return "; ".join(f"for {each.name}, {why}" for each, why in zip(inputs, reasons, strict=True))
