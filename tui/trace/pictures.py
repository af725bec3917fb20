"""From what a pass says about a step to the data of its picture."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ...graph import Delta, Graph, Node, Op, Wire
from ...graph.history import GraphView
from ...graph.ops import Reshape, Slice, Source
from ...graph.symbolic import typical_value
from ...passes import Step
from ...passes.collapse import Collapsed
from ...passes.expand import Expanded
from ...passes.regions import RegionReport, report_region
from ...passes.regions.demand import demands_on
from ...passes.slices import SliceRewiring
from ...passes.slices.ranges import bounds_text
from .grids import NoGrid, grid_of
from .losses import ranges_picture
from .records import (
    AxisCut,
    CollapsePicture,
    ConePicture,
    ExpansionPicture,
    Picture,
    RegionPicture,
    RegionStop,
    RulerBar,
    RulerPicture,
    TallyPicture,
)
from .spelling import Spelling

_LONGEST_TRAIL = 4  # nodes; more would not fit beside a grid


class PastGraph:
    """A view as a graph of its own. One copy serves a run of steps that change only regions."""

    def __init__(self) -> None:
        self._copy: tuple[Graph, dict[Wire, Wire]] | None = None

    def follow(self, step: Step) -> None:
        for delta in step.deltas:
            if self._copy is None or delta != Delta({}, regions=delta.regions):
                self._copy = None
                return
            for wire, (_, region) in delta.regions.items():
                self._copy[1][wire].region = region

    def twin(self, view: GraphView, wire: Wire) -> tuple[Graph, Wire]:
        if not view.moved:
            return view.graph, wire
        graph, twins = self._copy = self._copy or view.copy()
        return graph, twins[wire]


def picture_of(step: Step, view: GraphView, spelling: Spelling, past: PastGraph) -> Picture | None:
    """The view stands just after the step, and `past` has followed the steps before it."""
    past.follow(step)
    if step.loss:
        return ranges_picture(step)
    if len(step.patches) != 1:
        return _tally(step) if step.patches else None
    (delta,) = step.patches
    match step.detail:
        case Expanded() as expanded:
            return _expansion(delta, view, expanded, spelling)
        case Collapsed(op, survivor, merged, moved):
            return CollapsePicture(spelling.brief(op), survivor, merged, moved)
        case SliceRewiring() as rewiring:
            return _cone(delta, view, spelling) or _ruler(rewiring, spelling)
        case RegionReport() as report:
            wire = next(each for each in delta.regions if each.name == report.wire)
        case _:  # a user's rule may move a slice or set a region, and say nothing about it
            report = None
            wire = next((each for each, (_, region) in delta.regions.items() if region), None)
    if wire is None:
        return _cone(delta, view, spelling)
    if step.place:
        view = GraphView(_body_after(step))
        if wire.node.name not in view.graph.node_names:  # the body has ceased to capture it
            return None
        wire = view.graph.node(wire.node.name).outputs[wire.slot]
    return region_picture(view, wire, report, spelling, past=past)


def _body_after(step: Step) -> Graph:
    (outermost, name), *deeper = step.place
    body = next(node for node in step.added if node.name == outermost).op.bodies[name]
    for host, name in deeper:
        body = body.node(host).op.bodies[name]
    return body


def region_picture(
    view: GraphView,
    wire: Wire,
    report: RegionReport | None,
    spelling: Spelling,
    axes: tuple[int, ...] = (),
    sizes: tuple[tuple[str, int], ...] = (),
    past: PastGraph | None = None,
) -> RegionPicture:
    """`sizes` may go by the short names of symbols."""
    graph, twin = (past or PastGraph()).twin(view, wire)
    report = report or report_region(graph, twin)
    fact, region, grid, note = view.fact(wire), view.region(wire), None, ""
    if region is not None and fact.known_shape is not None:
        try:
            grid = grid_of(region, fact.shape, axes, spelling.in_full(sizes))
            grid = grid._replace(sizes=tuple((spelling.brief(name), n) for name, n in grid.sizes))
        except NoGrid as reason:
            note = str(reason)
    if region is not None and region.if_finite:
        note = f"This holds while the values outside it are finite. {note}"
    readers = {node.name: _named(node) for node in twin.consumers}
    demands = tuple(
        (readers[consumer], spelling.brief(formula) or f"everything: it {why}")
        for consumer, formula, why in report.demands
    )
    formula = spelling.brief(report.formula)
    picture = RegionPicture(
        wire.name, spelling.fact(fact), formula, grid, demands, report.stop, note, _named(twin.node)
    )
    if region is None:
        return picture
    with suppress(Exception):  # the pass meets the same fault there, and gives it a step
        picture = picture._replace(stops=tuple(_stops(graph, twin)))
    return picture._replace(below=tuple(_below(twin, spelling)))


def _named(node: Node[Op]) -> str:
    return f"{'input' if isinstance(node.op, Source) else node.op.label} {node.name}"


def _stops(graph: Graph, wire: Wire) -> Iterator[RegionStop]:
    """The operands of the wire's producer to which its region cannot be carried.

    Regions are found from the outputs up, so a reader that lies higher than the producer may not
    have had its turn. It is not blamed, unless its results are outputs.
    """
    producer = wire.node
    for operand in dict.fromkeys(producer.inputs):
        if operand.region or operand.fact.contents is not None:
            continue
        readers = {
            _named(each.consumer): f"everything: it {each.why}"
            for each in demands_on(graph, operand)
            if each.region is None
            if each.consumer.rank >= producer.rank
            or all(map(graph.is_output, each.consumer.outputs))
        }
        if _named(producer) in readers:  # its row is drawn anyway
            yield RegionStop(_named(operand.node), ())
        elif readers:
            yield RegionStop(_named(operand.node), tuple(readers.items()))


def _below(wire: Wire, spelling: Spelling) -> Iterator[tuple[str, str]]:
    """Past a lone consumer that has a region itself: who asked it for that, and so on down."""
    for _ in range(_LONGEST_TRAIL):
        if len(wire.consumers) != 1:
            return
        wire = wire.consumers[0].output
        if wire.region is None:
            return
        yield ", ".join(map(_named, wire.consumers)), spelling.brief(wire.region)


def _cone(delta: Delta, view: GraphView, spelling: Spelling) -> ConePicture | None:
    """For a patch that replaces one slice, and instead slices wires that lie above its producer."""

    def cut_of(op: Slice, wire: Wire) -> AxisCut:
        length = view.fact(wire).shape[op.axis]
        text = spelling.brief(f"{bounds_text(op)} of {length}, axis {op.axis}")
        start, end, whole = map(typical_value, (op.start, op.end, length))
        return AxisCut(wire.node.name, start, end, whole, text)

    match [wire.node for wire in delta.shunts]:
        case [Node(op=Slice() as op) as old]:
            (result,) = view.operands(old)
        case _:
            return None
    operands = tuple(
        cut_of(node.op, source)
        for node in delta.added
        if isinstance(node.op, Slice)
        for source in view.operands(node)
        if source is not result
        if source.node not in delta.added or isinstance(source.node.op, Reshape)
    )
    passed = _labels([node for node in delta.removed if node is not old]) or result.node.op.label
    return ConePicture(passed, cut_of(op, result), operands) if operands else None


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
    delta: Delta, view: GraphView, expanded: Expanded, spelling: Spelling
) -> ExpansionPicture:
    nodes = [node for node in delta.added if node.is_operation]
    return ExpansionPicture(
        expanded.op,
        tuple(spelling.brief(fact).replace(", ", ",") for fact in expanded.inputs),
        tuple(spelling.brief(fact).replace(", ", ",") for fact in expanded.outputs),
        tuple(
            (f"{n.op.label} {spelling.brief(n.op.describe())}", spelling.fact(view.fact(n.output)))
            for n in nodes
        ),
    )
