"""Turning a graph and its steps into records."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from ...graph import Delta, Fact, Node, Op, Wire
from ...graph.history import GraphView
from ...graph.op import show_setting
from ...graph.ops import Source
from ...passes import Step, Timeline
from ..draw.text import operations_text, printable, shorten
from .arithmetic import OperationCounter
from .bodies import BodyRecorder, Changes, continues
from .findings import finding_of, repeats_in
from .history import History
from .losses import loss_record
from .pictures import PastGraph, picture_of
from .records import Kind, NodeChanges, NodeRecord, StepRecord, WireId, WireRecord, output_record
from .spelling import Spelling

_LONGEST_VALUE = 8  # elements


class Recorder:
    def __init__(
        self, view: GraphView, sizes: Mapping[str, int] | None = None, worded: bool = True
    ) -> None:
        """The view stands where the recording starts. Operations are counted at `sizes`.

        Unless `worded`, records have no settings and no wires: that is enough to count them.
        """
        self._worded, self._past = worded, PastGraph()
        self._view, graph = view, view.graph
        self.nodes: dict[int, Node[Op]] = {}  # all of the model's own graph; of a host, the last
        self.spelling = Spelling([symbol.name for symbol in graph.symbols])
        self._output_ids: dict[str, int] = {}
        self._header = graph.header
        self._count = OperationCounter(sizes or {})
        self._records: dict[int, NodeRecord] = {}  # of what the model's own graph has now
        self._ids: dict[Node[Op], int] = {}  # of hosts that carry on an earlier one
        self._earlier: dict[int, list[Node[Op]]] = {}  # the hosts that had an id before
        self._spare_ids = count(-1, -1)  # for outputs, and for the nodes of bodies
        self._bodies = BodyRecorder(self._describe, self._spare_ids)
        self.operations = 0

    def whole_graph(self) -> Iterator[NodeRecord]:
        """A host comes before the nodes of its bodies."""
        for node in self._view.nodes:
            inner: Changes = {}
            yield self._node(node, inner)
            yield from filter(None, inner.values())
        yield from map(self._output, self._view.outputs)

    def wire_id(self, wire: Wire) -> WireId:
        """Of a wire in the model's own graph."""
        return self._ids.get(wire.node, wire.node.id), wire.slot

    def is_inner(self, id: int) -> bool:
        return id in self._bodies.places

    def locate(
        self, id: int, view: GraphView
    ) -> tuple[list[tuple[Node[Op], str]], Node[Op]] | None:
        """The hosts and bodies around a node, outermost first, and the node as the view has it."""
        if id not in self._bodies.places:
            versions = self.nodes[id], *self._earlier.get(id, ())
            node = next((node for node in versions if node in view), None)
            return None if node is None else ([], node)
        (host_id, body), name = self._bodies.places[id]
        if (found := self.locate(host_id, view)) is None:
            return None
        path, host = found
        graph = host.op.bodies[body]
        return ([*path, (host, body)], graph.node(name)) if name in graph.node_names else None

    def history(self) -> History:
        history = History()
        history.load(self.whole_graph())
        history.legend, history.counted_at = self.spelling.legend, self.counted_at
        return history

    @property
    def counted_at(self) -> str:
        """The sizes at which the operations of the nodes so far are counted."""
        return printable(self._count.sizes_used(self.spelling.short_names if self._worded else {}))

    def step(self, step: Step, view: GraphView, repeats: str = "") -> StepRecord:
        """The view stands just after the step."""
        self._view, before = view, self.operations
        view.undo(step.deltas[1:])
        changes = [self._change(delta) for delta in step.deltas[:1]]
        changes += map(self.cross, step.deltas[1:])
        origin, saved = step.origin, before - self.operations
        return StepRecord(
            origin.pass_name,
            origin.rule,
            " ".join(step.explanation.splitlines()),  # no name in it may start a line
            step.loss.node if step.loss else subject_of(step.deltas[0]) if step.deltas else "",
            (origin.file, origin.line) if origin.file else None,
            tuple(changes),
            picture_of(step, view, self.spelling, self._past),
            finding_of(step, repeats),
            view.operation_count,
            self.operations,
            origin.reconstructed,
            place=tuple(name for level in step.place for name in level),
            saved=operations_text(saved, self.counted_at) if saved > 0 else "",
            loss=step.loss and loss_record(step.loss),
        )

    def cross(self, delta: Delta) -> NodeChanges:
        """Move the view past the next patch."""
        self._view.redo([delta])
        return self._change(delta)

    def _change(self, delta: Delta) -> NodeChanges:
        carried_on = self._carry_on_hosts(delta)
        described = (wire.node for wire in (*reversed(delta.regions), *delta.facts))
        change: Changes = {}
        for node in dict.fromkeys((*delta.added, *delta.rewired, *described, *delta.ranks)):
            if node in self._view:
                was = self._records.get(self._ids.get(node, node.id))
                record = self._node(node, change)
                if not carried_on or record != was:  # to the trace, its readers stay as they are
                    change[record.id] = record
        for node in delta.removed:
            if node not in carried_on:
                id = self._ids.get(node, node.id)
                change[id] = None
                if record := self._records.pop(id, None):
                    self.operations -= record.operations
                    self._bodies.remove(record, change)
        names: Iterable[str] = delta.moved_outputs
        if delta.outputs:
            names = delta.outputs.before | delta.outputs.after
        for name in names:
            was = self._records.get(self._output_ids[name]) if name in self._output_ids else None
            record = self._output(name) if name in self._view.outputs else None
            if not carried_on or record != was:
                change[self._output_ids[name]] = record
        return change

    def _carry_on_hosts(self, delta: Delta) -> set[Node[Op]]:
        """Give each host that only got other bodies the id that it had. Returns the old ones."""
        gone = {node.name: node for node in delta.removed if node.op.bodies}
        carried_on: set[Node[Op]] = set()
        for node in delta.added if gone else ():
            if (old := gone.get(node.name)) and continues(old, node):
                id = self._ids[node] = self._ids.get(old, old.id)
                self._earlier.setdefault(id, []).append(old)
                carried_on.add(old)
        return carried_on

    def _node(self, node: Node[Op], inner: Changes) -> NodeRecord:
        """A node of the model's own graph. What is new in its bodies goes into `inner`."""
        id = self._ids.get(node, node.id)
        was = self._records.get(id)
        record = self._bodies.complete(node, self._describe(node, was), inner)
        self.nodes[id], self._records[id] = node, record
        self.operations += record.operations - (was.operations if was else 0)
        return record

    def _describe(self, node: Node[Op], was: NodeRecord | None = None) -> NodeRecord:
        op, kind = node.op, _kind(node, [self._view.fact(wire) for wire in node.outputs])
        settings = op.readable_settings().items() if self._worded and node.is_operation else ()
        operations = was.operations if was else 0 if op.bodies else self._count(node)
        value = node.outputs[0].fact.value if kind == "const" else None
        return NodeRecord(
            self._ids.get(node, node.id),
            node.name,
            kind,
            op.label,
            "" if kind == "const" or not self._worded else self.spelling.settings(node),
            self._view.rank(node),
            tuple(map(self.wire_id, self._view.operands(node))),
            tuple(map(self._wire, node.outputs)) if self._worded else (),
            tuple((name, shorten(show_setting(value), 400)) for name, value in settings),
            self._header.module_of(node.name.partition(".")[0]),  # patches add suffixes to names
            operations,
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
        if name not in self._output_ids:
            self._output_ids[name] = next(self._spare_ids)
        id = self._output_ids[name]
        self._records[id] = output_record(id, name, self.wire_id(self._view.outputs[name]))
        return self._records[id]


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
    known = facts and not node.op.bodies and all(fact.contents is not None for fact in facts)
    return "shape" if known else "op"


def subject_of(delta: Delta) -> str:
    if delta.inner:
        return subject_of(delta.inner.delta)
    wires = (*delta.shunts, *reversed(delta.regions))
    nodes = (*(wire.node for wire in wires), *reversed(delta.removed), *delta.added)
    return nodes[0].name if nodes else ""
