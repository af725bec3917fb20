"""From what a pass says about a step to the data of its picture."""

from collections import Counter

from ...graph import Node, Op, Wire
from ...graph.history import GraphView
from ...passes import Step
from ...passes.collapse import Collapsed
from ...passes.expand import Expanded
from ...passes.regions import RegionReport, report_region
from ...passes.slices import SliceRewiring
from .grids import NoGrid, grid_of
from .records import (
    CollapsePicture,
    ExpansionPicture,
    Picture,
    RegionPicture,
    RulerBar,
    RulerPicture,
    TallyPicture,
)
from .spelling import Spelling


def picture_of(step: Step, view: GraphView, spelling: Spelling) -> Picture | None:
    """The view stands just after the step."""
    if len(step.patches) > 1:
        return _tally(step)
    if step.place:
        return None
    match step.detail:
        case Expanded() as expanded:
            return _expansion(step, view, expanded, spelling)
        case Collapsed(op, survivor, merged, moved):
            return CollapsePicture(spelling.brief(op), survivor, merged, moved)
        case SliceRewiring() as rewiring:
            return _ruler(rewiring, spelling)
        case RegionReport() as report:
            wire = next(each for each in step.deltas[0].regions if each.name == report.wire)
            return region_picture(view, wire, report, spelling)
        case _:  # a user's rule may set a region, and say nothing about it
            marked = (w for each in step.deltas for w in each.regions if view.region(w) is not None)
            wire = next(marked, None)
            return wire and region_picture(view, wire, None, spelling)


def region_picture(
    view: GraphView,
    wire: Wire,
    report: RegionReport | None,
    spelling: Spelling,
    axes: tuple[int, ...] = (),
    sizes: tuple[tuple[str, int], ...] = (),
) -> RegionPicture:
    """`sizes` may go by the short names of symbols."""
    if report is None:
        graph, twins = view.copy() if view.moved else (view.graph, {wire: wire})
        report = report_region(graph, twins[wire])
    fact, region, grid, note = view.fact(wire), view.region(wire), None, ""
    if region is not None and fact.known_shape is not None:
        try:
            grid = grid_of(region, fact.shape, axes, spelling.in_full(sizes))
            grid = grid._replace(sizes=tuple((spelling.brief(name), n) for name, n in grid.sizes))
        except NoGrid as reason:
            note = str(reason)
    if region is not None and region.if_finite:
        note = f"This holds while the values outside it are finite. {note}"
    demands = tuple(
        (consumer, spelling.brief(formula) or f"everything: it {why}")
        for consumer, formula, why in report.demands
    )
    formula = spelling.brief(report.formula)
    return RegionPicture(wire.name, spelling.fact(fact), formula, grid, demands, report.stop, note)


def _ruler(rewiring: SliceRewiring, spelling: Spelling) -> RulerPicture:
    takers = tuple(
        RulerBar(each.name, min(each.pieces, default=0), max(each.pieces, default=-1) + 1)
        for each in rewiring.takers
    )
    boundaries = tuple(map(spelling.brief, rewiring.boundaries))
    return RulerPicture(rewiring.producer, rewiring.axis, boundaries, takers)


def _labels(nodes: list[Node[Op]]) -> str:
    return ", ".join(dict.fromkeys(node.op.label for node in nodes if node.is_operation))


def _tally(step: Step) -> TallyPicture:
    tally = Counter(
        (
            _labels([wire.node for wire in delta.shunts]) or "Const",
            _labels(delta.added) or ("Const" if delta.added else "an existing wire"),
        )
        for delta in step.patches
    )
    return TallyPicture(tuple((old, new, times) for (old, new), times in tally.most_common()))


def _expansion(
    step: Step, view: GraphView, expanded: Expanded, spelling: Spelling
) -> ExpansionPicture:
    nodes = [node for node in step.added if node.is_operation]
    return ExpansionPicture(
        expanded.op,
        tuple(spelling.brief(fact).replace(", ", ",") for fact in expanded.inputs),
        tuple(spelling.brief(fact).replace(", ", ",") for fact in expanded.outputs),
        tuple(
            (f"{n.op.label} {spelling.brief(n.op.describe())}", spelling.fact(view.fact(n.output)))
            for n in nodes
        ),
    )
