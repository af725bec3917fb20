"""Choosing the cut points: for a wire of the first model, the wire that takes its place.

Many wires can hold one value: twins, the two sides of a node that does nothing, repeated layers.
Each wire takes the one that leaves the fewest nodes inside patches. The choice is made from the
outputs upward, so that it is known what the readers have become.

Take a = Relu(x), b = Identity(a), y = Exp(b) first, and p = Relu(x), z = Exp(p) second. The outputs
pair y with z, which reads p: so b gets p, and Exp stays. The nodes of b and p differ, so no reader
decides for a. It gets p too, since then Relu stays. The one patch removes the Identity.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence

from ...graph import Node, Op, Wire
from ...graph.dtypes import is_float
from .structure import constant_wires, is_literal, is_source, same_literal, same_op
from .tracking import Tracker

_CONE = 32  # how many wires above a rewrite's result are searched for its inputs
_MAX_TWINS = 8  # and as many readers


class Pairing:
    """`partner` maps wires of the first model to the second; several may share a partner."""

    def __init__(
        self, tracker: Tracker, inputs: Mapping[Wire, Wire], outputs: Sequence[tuple[Wire, Wire]]
    ) -> None:
        """`inputs` and `outputs` pair the interfaces, with the first model's wire first."""
        self.partner: dict[Wire, Wire] = dict(inputs)
        self._tracker = tracker
        self._baseline = baseline = tracker.baseline
        self._outputs = dict(reversed(outputs))
        self._constant = constant_wires(baseline.nodes)
        self._taken: set[Wire] = set()  # the partners that have found a node like their own
        self._read: dict[Wire, Counter[Wire]] = defaultdict(Counter)  # by its readers' partners
        self._results: dict[Node[Op], Wire] = {}  # of the rewrite that a node is part of
        self._cones: dict[Wire, dict[Wire, None]] = {}
        self._by_proxy: dict[Wire | None, list[Wire]] = defaultdict(list)
        for wire in (wire for node in tracker.after.nodes for wire in node.outputs):
            self._by_proxy[tracker.reading(wire).proxy].append(wire)
        self._misread = {(n.inputs[slot], meant) for (n, slot), meant in tracker.misread.items()}
        for node in reversed(baseline.nodes):
            for wire in node.outputs:
                if not is_source(wire) and (found := self._choose(wire)):
                    self.partner[wire] = found
                    if same_op(node, found.node):
                        self._taken.add(found)
            self._note_inputs(node)
        self.unchanged = {  # those whose node stays as it is, once the wires above are replaced
            old
            for old, new in self.partner.items()
            if same_op(old.node, new.node)
            and all(
                self.partner.get(mine) is theirs or same_literal(mine, theirs)
                for mine, theirs in zip(old.node.inputs, new.node.inputs, strict=True)
            )
        }

    def _choose(self, old: Wire) -> Wire | None:
        output, read = self._outputs.get(old), self._read[old]
        held = [wire for wire in read if self._is_same(old, wire)]
        stays = output and same_op(old.node, output.node) and self._is_same(old, output)
        if is_literal(old) or stays or (output and (not held or output in held)):
            return output
        if held:  # its readers stay
            return max(held, key=lambda wire: (read[wire], wire.name == old.name))
        ends = [self._results[node] for node in old.consumers if node in self._results]
        cone = {wire: None for end in ends[:_MAX_TWINS] for wire in self._cone(end)}
        twins = self._by_proxy[self._baseline.leader[old]]
        while len(twins) > 1 and twins[-1] in self._taken:
            twins.pop()
        holders = [
            wire
            for wire in (*cone, *twins[: -_MAX_TWINS - 1 : -1])
            if self._is_no_accident(old, wire) and not (wire in ends and _takes_in(wire, old))
        ]

        def fitness(wire: Wire) -> tuple[bool, ...]:
            alike = wire not in self._taken and same_op(old.node, wire.node)
            shaped = wire.fact.known_shape == old.fact.known_shape
            return wire in cone, alike, shaped, wire.name == old.name

        found = max(holders, key=fitness, default=None)
        leader = self._baseline.leader[old]
        misread = next((wire for wire in cone if (wire, leader) in self._misread), None)
        if misread and misread.name == old.name and same_op(old.node, misread.node):
            return misread  # it has another node's weights
        if found and same_op(old.node, found.node):  # its own node stays
            return self._past_insertion(old, found, ends[0]) if ends else found
        agreed = next((w for w in read if all(w in self._cone(end) for end in ends)), None)
        if found and agreed and (agreed.node is found.node or same_op(old.node, agreed.node)):
            return agreed  # outputs in the wrong order are the node's fault, not its readers'
        return misread or found or agreed

    def _past_insertion(self, old: Wire, found: Wire, result: Wire) -> Wire:
        """Nodes that were put below an unchanged one are kept out of the rewrite that follows."""
        for wire in () if self._is_same(old, result) else self._cone(result):
            if self._is_same(old, wire) and all(
                n.output in self._cone(wire) for n in found.readers
            ):
                return wire
        return found

    def _note_inputs(self, old: Node[Op]) -> None:
        """What each input must be paired with for this node to stay."""
        paired = next((wire for wire in old.outputs if wire in self.partner), None)
        below = (self._results.get(node) for wire in old.outputs for node in wire.consumers)
        result = self.partner[paired] if paired else next(filter(None, below), None)
        if result and result.fact.value is None:
            self._results[old] = result
        if paired is None:
            return
        new = self.partner[paired].node
        if new.op.label != old.op.label or len(old.inputs) != len(new.inputs):
            return
        places = dict.fromkeys(zip(old.inputs, new.inputs, strict=True))
        apart = {place for place in places if not self._is_same(*place)}
        assumable = bool(apart) and same_op(old, new) and self._may_assume(paired, [*apart])
        for mine, theirs in places:
            if assumable or (mine, theirs) not in apart:
                self._read[mine][theirs] += 1

    def _may_assume(self, old: Wire, apart: Sequence[tuple[Wire, Wire]]) -> bool:
        """Whether inputs that differ may be matched, so that the node which reads them stays.

        If its result is the same, two inputs may make up for each other, and sizes or indices may
        say one thing in two ways.
        """
        (mine, theirs), *others = apart
        differs = self._tracker.differs(old, self.partner[old])
        if any(is_literal(a) or (others and a.fact.contradicts(b.fact)) for a, b in apart):
            return False
        if others:
            swapped = any(self._is_same(a, theirs) for a, _ in others)
            was = self._baseline.fingerprint(old)
            now = self._tracker.fingerprint(self._tracker.actual(self.partner[old]))
            return (
                differs
                and not swapped
                and bool(was and now and not was.overlaps(now, roughly=True))
            )
        dtype = mine.fact.known_dtype
        floats = dtype is not None and is_float(dtype)
        return differs or (floats and not mine.fact.contradicts(theirs.fact))

    def _is_same(self, old: Wire, new: Wire) -> bool:
        if is_literal(old) and is_literal(new):
            return same_literal(old, new)
        if not old.node.op.pure and not is_source(old) and same_op(old.node, new.node):
            return True  # which draw is which is only a guess
        return self._tracker.holds(self._tracker.reading(new), old)

    def _cone(self, result: Wire) -> dict[Wire, None]:
        if result not in self._cones:
            cone, queue = {result: None}, deque([result])
            while queue and len(cone) < _CONE:
                fresh = [w for w in queue.popleft().node.inputs[:_CONE] if w not in cone]
                cone.update(dict.fromkeys(fresh))
                queue += fresh
            self._cones[result] = cone
        return self._cones[result]

    def _is_no_accident(self, old: Wire, new: Wire) -> bool:
        """Sizes and masks are often equal on one sample, and so need a better reason."""
        reading = self._tracker.reading(new)
        if reading.proxy is self._baseline.leader[old] and (
            same_op(old.node, new.node) or new in self._tracker.assumed
        ):
            return True
        if is_literal(new) and old not in self._constant:
            return False
        if old.fact.contradicts(new.fact) or not self._tracker.holds(reading, old):
            return False
        found = self._baseline.fingerprint(old)
        proved = old.fact.contents is not None and old.fact.same_as(new.fact)
        telling = found is not None and found.is_distinctive and old.fact.symbolic is None
        return proved or is_literal(new) or telling


def _takes_in(result: Wire, old: Wire) -> bool:
    """Whether a fused node includes a reader that does nothing, such as adding a bias of zeros."""
    weights = [w for reader in old.readers for w in reader.inputs if is_literal(w)]
    return not same_op(old.node, result.node) and any(
        same_literal(mine, theirs) for mine in weights for theirs in result.node.inputs[:_CONE]
    )
