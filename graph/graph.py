"""A model: nodes, named inputs and named outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .delta import Delta
from .names import Names
from .node import Node, Wire, in_order
from .op import Op
from .symbolic import Symbol, symbols_of
from .validity import ModelFile

if TYPE_CHECKING:
    import networkx as nx


class Header:
    """What a file says besides its nodes. A format subclasses it to keep what its writer needs."""

    def module_of(self, node_name: str) -> str:
        """The part of the exported program that the node came from, such as `encoder.0`."""
        return ""

    def declared_rank(self, input_name: str) -> int | None:
        return None

    @property
    def file(self) -> ModelFile | None:
        """What the graph was read from, if its format can tell defects that reading lets pass."""
        return None


class Graph:
    """Output names belong to the graph, not to wires, so they survive any rewiring.

    Change a graph with `commit.apply`; the linking methods here are its tools.
    """

    def __init__(
        self,
        nodes: Iterable[Node[Op]],
        inputs: Sequence[Wire],
        outputs: Mapping[str, Wire],
        name: str = "",
        header: Header | None = None,
    ) -> None:
        """`nodes` come producers first."""
        self.name = name
        self.header = header or Header()
        self.inputs = tuple(inputs)
        self.outputs: dict[str, Wire] = {}
        self.operation_count = 0  # with those in bodies
        self.is_body = False  # if so, other nodes go on with its outputs
        self.read_outside: set[Wire] = set()  # in a body, the captured wires that others read too
        self.node_names: Names[Node[Op]] = Names()
        self.wire_names: Names[Wire] = Names()
        self.journal: list[Delta] | None = None  # if a list, it gets the deltas that are in force
        self._analyses: dict[Callable[..., Any], dict[Wire, Any]] = {}
        self._nodes: dict[Node[Op], None] = {}
        self._output_names: dict[Wire, list[str]] = {}
        ordered = list(nodes)
        # Inputs and constants are named after their wires, and yield to the file's node names.
        for node in sorted(ordered, key=lambda node: not node.is_operation):
            self.take_names(node)
        for rank, node in enumerate(ordered):
            node.rank = float(rank)
            self.link(node)
        self.set_outputs(outputs)

    @property
    def nodes(self) -> list[Node[Op]]:
        """Every node, producers first. This sorts the graph: call it per sweep, not per patch."""
        return sorted(self._nodes, key=in_order)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The sizes that the inputs leave open."""
        return symbols_of(dim for wire in self.inputs for dim in wire.fact.known_shape or ())

    def copy(self, twins: dict[Wire, Wire] | None = None) -> Graph:
        """New nodes and wires, entered in `twins`, that share the ops. Regions are left behind."""
        twins = {} if twins is None else twins
        nodes = [node.twin(twins) for node in self.nodes]
        outputs = {name: twins[wire] for name, wire in self.outputs.items()}
        return Graph(nodes, [twins[wire] for wire in self.inputs], outputs, self.name, self.header)

    def to_networkx(self) -> nx.DiGraph[Node[Op]]:
        """The nodes as they stand, with an edge from each producer to each of its consumers."""
        import networkx as nx

        flow: nx.DiGraph[Node[Op]] = nx.DiGraph()
        flow.add_nodes_from(self.nodes)
        flow.add_edges_from([(wire.node, node) for node in flow for wire in node.inputs])
        return flow

    def __contains__(self, node: Node[Op]) -> bool:
        return node in self._nodes

    def __len__(self) -> int:
        return len(self._nodes)

    def node(self, name: str) -> Node[Op]:
        return self.node_names[name]

    def wire(self, name: str) -> Wire:
        return self.outputs[name] if name in self.outputs else self.wire_names[name]

    def producer(self, wire: Wire) -> Node[Op]:
        return wire.node

    def output_names(self, wire: Wire) -> Sequence[str]:
        return self._output_names.get(wire, ())

    def is_output(self, wire: Wire) -> bool:
        """Whether it is needed whatever becomes of its readers here."""
        return wire in self._output_names or wire in self.read_outside

    def is_used(self, node: Node[Op]) -> bool:
        return any(wire.readers or self.is_output(wire) for wire in node.outputs)

    def sole_consumer(self, wire: Wire) -> Node[Op] | None:
        """The one node that reads the wire, unless it has others or is an output."""
        if len(wire.readers) != 1 or self.is_output(wire):
            return None
        return next(iter(wire.readers))

    def analysis(self, key: Callable[..., Any]) -> dict[Wire, Any]:
        """Where a function keeps what it derives for each wire from the nodes above that wire."""
        return self._analyses.setdefault(key, {})

    def invalidate(self, delta: Delta) -> None:
        """Drop the results of analyses at a change, and those below that were derived from them."""
        for known in self._analyses.values():
            changed = (*delta.added, *delta.removed, *delta.rewired)
            stale = [*delta.facts, *(wire for node in changed for wire in node.outputs)]
            while stale:
                if known.pop(wire := stale.pop(), None) is not None:
                    stale += (each for node in wire.readers for each in node.outputs)

    def undo(self, delta: Delta) -> None:
        self._replay(delta, 0, delta.added, delta.removed)
        if self.journal:
            self.journal.pop()

    def redo(self, delta: Delta) -> None:
        self._replay(delta, 1, delta.removed, delta.added)
        self.log(delta)

    def log(self, delta: Delta) -> None:
        if self.journal is not None:
            self.journal.append(delta)

    def _replay(
        self, delta: Delta, side: int, leaving: list[Node[Op]], coming: list[Node[Op]]
    ) -> None:
        for node in leaving:
            self.unlink(node)
            self.release_names(node)
        for node, inputs in delta.rewired.items():
            self.rewire(node, inputs[side])
        for node in coming:
            self.take_names(node)
            self.link(node)
        for node, rank in delta.ranks.items():
            node.rank = rank[side]
        for wire, fact in delta.facts.items():
            wire.fact = fact[side]
        for wire, region in delta.regions.items():
            wire.region = region[side]
        for name, wires in delta.moved_outputs.items():
            self.move_output(name, wires[side])
        if delta.outputs:
            self.set_outputs(delta.outputs[side])
        if delta.inputs:
            self.inputs = delta.inputs[side]
        self.invalidate(delta)

    def link(self, node: Node[Op]) -> None:
        self._nodes[node] = None
        self.operation_count += node.operation_count
        for wire in node.inputs:
            wire.readers[node] = None

    def unlink(self, node: Node[Op]) -> None:
        del self._nodes[node]
        self.operation_count -= node.operation_count
        for wire in node.inputs:
            wire.readers.pop(node, None)

    def rewire(self, node: Node[Op], inputs: tuple[Wire, ...]) -> None:
        linked = node in self
        if linked:
            self.unlink(node)
        node.inputs = inputs
        if linked:
            self.link(node)

    def take_names(self, node: Node[Op]) -> None:
        node.name = self.node_names.take(node.name, node)
        for wire in node.outputs:
            wire.name = self.wire_names.take(wire.name, wire)

    def release_names(self, node: Node[Op]) -> None:
        self.node_names.release(node.name)
        for wire in node.outputs:
            self.wire_names.release(wire.name)

    def set_outputs(self, outputs: Mapping[str, Wire]) -> None:
        self.outputs = dict(outputs)
        self._output_names = {}
        for name, wire in outputs.items():
            self._output_names.setdefault(wire, []).append(name)

    def move_output(self, name: str, wire: Wire) -> None:
        old = self.outputs[name]
        self._output_names[old].remove(name)
        if not self._output_names[old]:
            del self._output_names[old]
        self.outputs[name] = wire
        self._output_names.setdefault(wire, []).append(name)
