"""Turning a graph and its steps into records."""

from collections.abc import Iterable, Iterator, Mapping

from ...graph import Delta, Fact, Node, Op, Wire
from ...graph.history import GraphView
from ...graph.op import show_setting
from ...graph.ops import Source
from ...passes import Step, Timeline
from ..draw.text import shorten
from .arithmetic import operations_of
from .findings import finding_of, repeats_in
from .history import History
from .pictures import picture_of
from .records import Kind, NodeChanges, NodeRecord, StepRecord, WireId, WireRecord
from .spelling import Spelling

_LONGEST_VALUE = 8  # elements


def wire_id(wire: Wire) -> WireId:
    return wire.node.id, wire.slot


class Recorder:
    def __init__(self, view: GraphView, sizes: Mapping[str, int] | None = None) -> None:
        """The view stands where the recording starts. Operations are counted at `sizes`."""
        self._view, graph = view, view.graph
        self.nodes: dict[int, Node[Op]] = {}  # every one that has been recorded
        self.spelling = Spelling([symbol.name for symbol in graph.symbols])
        self._output_ids: dict[str, int] = {}
        self._header = graph.header
        self._sizes = sizes or {}
        self._costs: dict[int, int] = {}  # of the nodes that the graph has now
        self.operations = 0

    def whole_graph(self) -> Iterator[NodeRecord]:
        yield from map(self._node, self._view.nodes)
        yield from map(self._output, self._view.outputs)

    def history(self) -> History:
        history = History()
        history.legend = self.spelling.legend
        history.load(self.whole_graph())
        return history

    def step(self, step: Step, view: GraphView, repeats: str = "") -> StepRecord:
        """The view stands just after the step."""
        self._view = view
        view.undo(step.deltas[1:])
        changes = [self._change(delta) for delta in step.deltas[:1]]
        for delta in step.deltas[1:]:
            view.redo([delta])
            changes.append(self._change(delta))
        origin = step.origin
        return StepRecord(
            origin.pass_name,
            origin.rule,
            " ".join(step.explanation.splitlines()),  # no name in it may start a line
            _subject(step.deltas[0]) if step.deltas else "",
            (origin.file, origin.line) if origin.file else None,
            tuple(changes),
            picture_of(step, view, self.spelling),
            finding_of(step, repeats),
            view.operation_count,
            self.operations,
            origin.reconstructed,
        )

    def _change(self, delta: Delta) -> NodeChanges:
        described = (wire.node for wire in (*reversed(delta.regions), *delta.facts))
        nodes = dict.fromkeys((*delta.added, *delta.rewired, *described, *delta.ranks))
        change: dict[int, NodeRecord | None] = {
            node.id: self._node(node) for node in nodes if node in self._view
        }
        change.update(dict.fromkeys(node.id for node in delta.removed))
        self.operations -= sum(self._costs.pop(node.id, 0) for node in delta.removed)
        names: Iterable[str] = delta.moved_outputs
        if delta.outputs:
            names = delta.outputs.before | delta.outputs.after
        for name in names:
            record = self._output(name) if name in self._view.outputs else None
            change[self._output_ids[name]] = record
        return change

    def _node(self, node: Node[Op]) -> NodeRecord:
        self.nodes[node.id] = node
        op, kind = node.op, _kind(node, [self._view.fact(wire) for wire in node.outputs])
        wires = tuple(map(self._wire, node.outputs))
        settings = op.settings().items() if node.is_operation else ()
        if node.id not in self._costs:
            self._costs[node.id] = operations_of(node, self._sizes)
            self.operations += self._costs[node.id]
        value = node.outputs[0].fact.value if kind == "const" else None
        return NodeRecord(
            node.id,
            node.name,
            kind,
            op.label,
            "" if kind == "const" else shorten(self.spelling.brief(op.describe()), 120),
            self._view.rank(node),
            tuple(map(wire_id, self._view.operands(node))),
            wires,
            tuple((name, shorten(show_setting(value), 400)) for name, value in settings),
            self._header.module_of(node.name.partition(".")[0]),  # patches add suffixes to names
            self._costs[node.id],
            getattr(value, "nbytes", 0),
        )

    def _wire(self, wire: Wire) -> WireRecord:
        fact, region = self._view.fact(wire), self._view.region(wire)
        contents, brief = fact.contents, self.spelling.brief
        short = contents is not None and contents.size <= _LONGEST_VALUE
        return WireRecord(
            wire.name,
            self.spelling.fact(fact),
            brief(show_setting(contents.tolist())) if contents is not None and short else "",
            "" if region is None else brief(region),
        )

    def _output(self, name: str) -> NodeRecord:
        id = self._output_ids.setdefault(name, -1 - len(self._output_ids))
        wire = self._view.outputs[name]
        # Below every node, and the first output first.
        return NodeRecord(id, name, "output", "Output", "", 2.0**50 - id, (wire_id(wire),), ())


def history_of(timeline: Timeline, first: int, last: int) -> History:
    """The steps from `first` to `last`, which it numbers from 1."""
    view = timeline.view_at(first - 1)
    recorder = Recorder(view)
    history, repeats = recorder.history(), repeats_in(timeline)
    for step in timeline.steps[first - 1 : last]:
        view.redo(step.deltas)
        history.append(recorder.step(step, view, repeats.get(step.index, "")))
    return history


def _kind(node: Node[Op], facts: list[Fact]) -> Kind:
    if isinstance(node.op, Source):
        return "input"
    if not node.inputs and facts and facts[0].value is not None:
        return "const"
    known = facts and all(fact.contents is not None for fact in facts)
    return "shape" if known else "op"


def _subject(delta: Delta) -> str:
    wires = (*delta.shunts, *reversed(delta.regions))
    nodes = (*(wire.node for wire in wires), *reversed(delta.removed), *delta.added)
    return nodes[0].name if nodes else ""
