"""Turning a graph and its steps into records."""

from collections.abc import Iterable, Iterator

from ...graph import Delta, Graph, Node, Op, Wire
from ...graph.op import show_setting
from ...graph.ops import Source
from ...passes import Step, Timeline
from ..draw.text import shorten
from .findings import finding_of
from .history import History
from .pictures import picture_of
from .records import Change, Kind, NodeRecord, StepRecord, WireId, WireRecord
from .spelling import Spelling

_LONGEST_VALUE = 8  # elements


def wire_id(wire: Wire) -> WireId:
    return wire.node.id, wire.slot


class Recorder:
    """Each method wants the graph as it stands at the moment that it records."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: dict[int, Node[Op]] = {}  # every one that has been recorded
        self.spelling = Spelling([symbol.name for symbol in graph.symbols])
        self._output_ids: dict[str, int] = {}
        self._header = graph.header

    def whole_graph(self) -> Iterator[NodeRecord]:
        yield from map(self._node, self.graph.nodes)
        yield from map(self._output, self.graph.outputs)

    def history(self) -> History:
        """One that starts at the graph as it stands."""
        history = History()
        history.legend = self.spelling.legend
        history.load(self.whole_graph())
        return history

    def step(self, step: Step) -> StepRecord:
        """The graph stands just after the step."""
        changes = [self._change(step.deltas[-1])] if step.deltas else []
        for later, delta in zip(step.deltas[:0:-1], step.deltas[-2::-1], strict=True):
            self.graph.undo(later)
            changes.append(self._change(delta))
        for delta in step.deltas[1:]:
            self.graph.redo(delta)
        origin = step.origin
        return StepRecord(
            origin.pass_name,
            origin.rule,
            step.explanation,
            _subject(step.deltas[0]) if step.deltas else "",
            (origin.file, origin.line) if origin.file else None,
            tuple(reversed(changes)),
            picture_of(step, self.graph, self.spelling),
            finding_of(step),
            self.graph.operation_count,
            0,
            origin.reconstructed,
        )

    def _change(self, delta: Delta) -> Change:
        described = (wire.node for wire in (*reversed(delta.regions), *delta.facts))
        nodes = dict.fromkeys((*delta.added, *delta.rewired, *described, *delta.ranks))
        change: dict[int, NodeRecord | None] = {
            node.id: self._node(node) for node in nodes if node in self.graph
        }
        change.update(dict.fromkeys(node.id for node in delta.removed))
        names: Iterable[str] = delta.moved_outputs
        if delta.outputs:
            names = delta.outputs.before | delta.outputs.after
        for name in names:
            record = self._output(name) if name in self.graph.outputs else None
            change[self._output_ids[name]] = record
        return change

    def _node(self, node: Node[Op]) -> NodeRecord:
        self.nodes[node.id] = node
        op, kind = node.op, _kind(node)
        wires = tuple(map(self._wire, node.outputs))
        settings = op.settings().items() if node.is_operation else ()
        return NodeRecord(
            node.id,
            node.name,
            kind,
            op.label,
            "" if kind == "const" else shorten(self.spelling.brief(op.describe()), 120),
            node.rank,
            tuple(map(wire_id, node.inputs)),
            wires,
            tuple((name, shorten(show_setting(value), 400)) for name, value in settings),
            self._header.module_of(node.name.partition(".")[0]),  # patches add suffixes to names
        )

    def _wire(self, wire: Wire) -> WireRecord:
        contents, brief = wire.fact.contents, self.spelling.brief
        short = contents is not None and contents.size <= _LONGEST_VALUE
        return WireRecord(
            wire.name,
            self.spelling.fact(wire.fact),
            brief(show_setting(contents.tolist())) if contents is not None and short else "",
            "" if wire.region is None else brief(wire.region),
        )

    def _output(self, name: str) -> NodeRecord:
        id = self._output_ids.setdefault(name, -1 - len(self._output_ids))
        wire = self.graph.outputs[name]
        # Below every node, and the first output first.
        return NodeRecord(id, name, "output", "Output", "", 2.0**50 - id, (wire_id(wire),), ())


def history_of(timeline: Timeline, first: int, last: int) -> History:
    """The steps from `first` to `last`, which it numbers from 1. The timeline keeps its place."""
    position = timeline.position
    timeline.seek(first - 1)
    recorder = Recorder(timeline.graph)
    history = recorder.history()
    for step in timeline.steps[first - 1 : last]:
        timeline.seek(step.index)
        history.append(recorder.step(step))
    timeline.seek(position)
    return history


def _kind(node: Node[Op]) -> Kind:
    if isinstance(node.op, Source):
        return "input"
    if not node.inputs and node.outputs and node.output.fact.value is not None:
        return "const"
    known = node.outputs and all(wire.fact.contents is not None for wire in node.outputs)
    return "shape" if known else "op"


def _subject(delta: Delta) -> str:
    wires = (*delta.shunts, *reversed(delta.regions))
    nodes = (*(wire.node for wire in wires), *reversed(delta.removed), *delta.added)
    return nodes[0].name if nodes else ""
