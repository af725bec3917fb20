"""Recording the bodies of an If, Loop or Scan, so that their nodes last from step to step.

A step in a body replaces its host by one that holds a changed copy, so in the graph every node of
that body is new. In the trace, a node that has the name and the op that it had stays the same node,
at the same rank, and only what differs is recorded:

    a = Neg(s); b = Neg(a); next = Add(b, h)    becomes    next = Add(s, h)

removes a and b, rewires next, and gives the host a new revision. A captured wire is no node: its
readers read the outer wire itself, as they do in an ONNX file.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...graph import Graph, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.op import content_key
from ...graph.ops import Source
from .records import BodyId, NodeRecord, WireId, output_record

_RANK_STEP = 2.0**-20  # a million new nodes fit between two old ones

Changes = dict[int, NodeRecord | None]


class _Recorded(NamedTuple):
    graph: Graph
    captured: Sequence[WireId]
    nodes: dict[str, NodeRecord]  # by name
    outputs: dict[tuple[int, str], NodeRecord]  # by position too, which is all that the host heeds


def continues(old: Node[Op], new: Node[Op]) -> bool:
    """Whether the trace takes the two for one node. Of a host, the bodies may differ."""
    if old.name != new.name or len(old.outputs) != len(new.outputs):
        return False
    if old.op is new.op or (isinstance(old.op, Source) and isinstance(new.op, Source)):
        return True
    if not (old.op.bodies and new.op.bodies):
        return old.op == new.op
    was, now = ((op.label, set(op.bodies), content_key(op.settings())) for op in (old.op, new.op))
    return was == now


class BodyRecorder:
    def __init__(self, describe: Callable[[Node[Op]], NodeRecord], ids: Iterator[int]) -> None:
        """`describe` gives a record of all that does not depend on where a node stands."""
        self._describe, self._ids = describe, ids
        self._bodies: dict[BodyId, _Recorded] = {}
        self._revisions: dict[int, int] = {}
        self.places: dict[int, tuple[BodyId, str]] = {}  # of each inner node, with its name

    def complete(self, node: Node[Op], record: NodeRecord, changes: Changes) -> NodeRecord:
        """The record with what its bodies add to it. What is new in them goes into `changes`."""
        if not isinstance(node.op, BodyOp):
            return record
        own, known = len(record.inputs) - node.op.captures, len(changes)
        captured = record.inputs[own:]
        bodies = [
            self._body((record.id, name), graph, captured, changes).nodes.values()
            for name, graph in node.op.bodies.items()
        ]
        self._revisions[record.id] = self._revisions.get(record.id, 0) + (len(changes) > known)
        return record._replace(
            inputs=(*record.inputs[:own], *sorted(captured)),  # a step may shuffle them
            operations=max(sum(each.operations for each in body) for body in bodies),
            bytes=sum(each.bytes for body in bodies for each in body),
            bodies=tuple(sorted(node.op.bodies, key=lambda name: name != "then_branch")),
            captures=len(captured),
            revision=self._revisions[record.id],
        )

    def remove(self, record: NodeRecord, changes: Changes) -> None:
        """The node, and all that is in its bodies."""
        changes[record.id] = None
        for name in record.bodies:
            body = self._bodies.pop((record.id, name))
            for inner in (*body.nodes.values(), *body.outputs.values()):
                self.remove(inner, changes)

    def _body(
        self, id: BodyId, graph: Graph, captured: Sequence[WireId], changes: Changes
    ) -> _Recorded:
        old = self._bodies.get(id) or _Recorded(graph, captured, {}, {})
        if id in self._bodies and old.graph is graph and old.captured == captured:
            return old
        new = self._bodies[id] = _Recorded(graph, captured, {}, {})
        wires: dict[Wire, WireId] = dict(zip(graph.inputs[::-1], captured[::-1], strict=False))
        ranks: dict[int, float] = {}
        rank = 0.0  # of the node before
        for node in graph.nodes:
            if node.outputs and node.output in wires:
                continue
            was = old.nodes.get(node.name)
            before = old.graph.node(node.name) if was else node
            if not continues(before, node) or _position(old.graph, before) != _position(
                graph, node
            ):
                was = None
            inputs = tuple([wires[wire] for wire in node.inputs])
            above = max([ranks.get(producer, 0.0) for producer, _ in inputs], default=0.0)
            if was and was.rank > above:
                rank = was.rank
            else:
                rank = max(rank, above) + (_RANK_STEP if old.nodes else 1)
            record = was
            if (
                record is None
                or (record.inputs, record.rank) != (inputs, rank)
                or _differs(before, node)
            ):
                place = {"id": was.id if was else next(self._ids), "rank": rank, "body": id}
                record = self._describe(node)._replace(inputs=inputs, **place)
                record = self.complete(node, record, changes)
                self.places[record.id] = id, node.name
                if record != was:
                    changes[record.id] = record
            new.nodes[node.name], ranks[record.id] = record, rank
            for wire in node.outputs:
                wires[wire] = record.id, wire.slot
        for position, (name, wire) in enumerate(graph.outputs.items()):
            was = old.outputs.get((position, name))
            record = output_record(was.id if was else next(self._ids), name, wires[wire], id)
            new.outputs[position, name] = record
            if record != was:
                changes[record.id] = record
        kept = {*ranks, *(record.id for record in new.outputs.values())}
        for record in (*old.nodes.values(), *old.outputs.values()):
            if record.id not in kept:
                self.remove(record, changes)
        return new


def _position(body: Graph, node: Node[Op]) -> int | None:
    """Which of the body's inputs it is, if any."""
    return (
        body.inputs.index(node.output)
        if isinstance(node.op, Source) and node.output in body.inputs
        else None
    )


def _differs(old: Node[Op], new: Node[Op]) -> bool:
    """Whether its record may have changed. A copy shares its facts with the original."""
    pairs = zip(old.outputs, new.outputs, strict=True)
    return bool(new.op.bodies) or any(a.fact is not b.fact or a.name != b.name for a, b in pairs)
