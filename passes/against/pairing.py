"""Choosing the cut points: for a wire of the first model, the wire that takes its place.

Many wires can hold one value: twins, the two sides of a node that does nothing, repeated layers.
So the choice is made from the outputs upward, where each wire's readers say which one they read.

Take a = Relu(x), b = Identity(a), y = Exp(b) first, and p = Relu(x), z = Exp(p) second. The outputs
pair y with z. Their ops agree, so y votes for z's input as the partner of its own: b gets p. The
nodes of b and p differ, so a gets no vote, and takes the wire with its value at or above p, again
p. Relu and Exp are thus unchanged, and the one patch removes the Identity.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...graph import Node, Op, Wire
from ...graph.dtypes import is_float
from .structure import constant_wires, is_literal, is_source, same_literal, signature
from .tracking import Reading, Tracker

_CONE = 32  # how many wires above a rewrite's result are searched for its inputs
_MAX_TWINS = 8


class _Vote(NamedTuple):
    """A reader's counterpart reads `wire` in this place."""

    wire: Wire
    same: bool  # it holds the same value
    sole: bool  # it does not, but nothing else about the reader has changed


class Pairing:
    """`partner` maps wires of the first model to the second; several may share a partner."""

    def __init__(
        self, tracker: Tracker, inputs: Mapping[Wire, Wire], outputs: Sequence[tuple[Wire, Wire]]
    ) -> None:
        """`inputs` and `outputs` pair the interfaces, with the first model's wire first."""
        self.partner: dict[Wire, Wire] = dict(inputs)
        self.differing: set[Wire] = set()  # those whose partner is known to hold another value
        self._tracker = tracker
        self._baseline = baseline = tracker.baseline
        self._constant = constant_wires(baseline.nodes)
        self._taken: set[Wire] = set()  # the partners that have found a node like their own
        self._votes: dict[Wire, list[_Vote]] = defaultdict(list)
        self._results: dict[Wire, Wire] = {}  # the result of the rewrite that a wire leads into
        self._cones: dict[Wire, list[Wire]] = {}
        self._by_proxy: dict[Wire, list[Wire]] = defaultdict(list)
        for node in tracker.after.nodes:
            for wire in node.outputs:
                if proxy := tracker.reading(wire).proxy:
                    self._by_proxy[proxy].append(wire)
        self._meant: dict[Wire, list[Wire]] = defaultdict(list)
        for (node, slot), meant in tracker.misread.items():
            self._meant[node.inputs[slot]].append(meant)
        self._outputs = dict(reversed(outputs))
        for node in reversed(baseline.nodes):
            for wire in node.outputs:
                if not is_source(wire) and (found := self._choose(wire)):
                    self.partner[wire] = found
                    if self._same_op(node, found.node):
                        self._taken.add(found)
            self._vote(node)
        misread = set(tracker.misread.values())
        self.faults = {  # those whose difference was seen to last
            old
            for old in self.differing
            if self.partner[old] in tracker.assumed or baseline.leader[old] in misread
        }
        self.unchanged = {  # those whose node stays as it is
            old for old, new in self.partner.items() if self._is_unchanged(old.node, new.node)
        }

    def _is_unchanged(self, old: Node[Op], new: Node[Op]) -> bool:
        """Whether the one node becomes the other once the wires above are replaced."""
        return self._same_op(old, new) and all(
            self.partner.get(mine) is theirs or same_literal(mine, theirs)
            for mine, theirs in zip(old.inputs, new.inputs, strict=True)
        )

    def _same_op(self, old: Node[Op], new: Node[Op]) -> bool:
        return len(old.inputs) == len(new.inputs) and signature(old) == signature(new)

    def _choose(self, old: Wire) -> Wire | None:
        output = self._outputs.get(old)
        if is_literal(old):
            return output
        votes = self._votes.get(old, [])
        same = [vote.wire for vote in votes if vote.same]
        if output and (not same or output in same):
            self._note(old, output)
            return output
        if same:
            return max(Counter(same).items(), key=lambda e: (e[1], e[0].name == old.name))[0]
        found = self._in_cone(old) or self._elsewhere(old) or self._read_instead(old)
        agreed = {vote.wire for vote in votes if vote.sole}
        if len(agreed) == 1 and sum(vote.sole for vote in votes) == _times_read(old):
            (voted,) = agreed
            if not found or self._overrules(old, voted, found):
                found = voted
        if found:
            self._note(old, found)
        return found

    def _overrules(self, old: Wire, voted: Wire, found: Wire) -> bool:
        """Whether what the readers read is a better partner than the wire with the same value.

        If a new node's outputs come in the wrong order, the fault is its own and not its readers'.
        """
        if self._same_op(old.node, found.node):
            return False
        return voted.node is found.node or self._same_op(old.node, voted.node)

    def _note(self, old: Wire, new: Wire) -> None:
        tracker = self._tracker
        if not tracker.holds(tracker.assumed.get(new) or tracker.reading(new), old):
            self.differing.add(old)

    def _vote(self, old: Node[Op]) -> None:
        paired = next((wire for wire in old.outputs if wire in self.partner), None)
        if paired is None:
            result = next(filter(None, map(self._results.get, old.outputs)), None)
            self._results.update((w, result) for w in old.inputs if result)
            return
        result = self.partner[paired]
        self._note(paired, result)
        self._results.update(dict.fromkeys(old.inputs, result))
        new = result.node
        if new.op.label != old.op.label or len(old.inputs) != len(new.inputs):
            return
        places = list(zip(old.inputs, new.inputs, strict=True))
        same = [self._is_same(mine, theirs) for mine, theirs in places]
        apart = [place for place, equal in zip(places, same, strict=True) if not equal]
        movable = bool(apart) and self._same_op(old, new) and self._may_move_up(paired, apart)
        for slot, ((mine, theirs), equal) in enumerate(zip(places, same, strict=True)):
            meant = self._tracker.misread.get((new, slot)) is self._baseline.leader[mine]
            self._votes[mine].append(_Vote(theirs, equal, not equal and (movable or meant)))

    def _may_move_up(self, old: Wire, apart: Sequence[tuple[Wire, Wire]]) -> bool:
        """Whether the cut can go above an unchanged node, to the inputs that differ.

        Two such inputs may make up for each other, unless the result is plainly wrong anyway.
        """
        if any(is_literal(mine) or mine.fact.contradicts(theirs.fact) for mine, theirs in apart):
            return len(apart) == 1 and old in self.differing and not is_literal(apart[0][0])
        if len(set(apart)) == 1:
            dtype = apart[0][0].fact.known_dtype
            return old in self.differing or (dtype is not None and is_float(dtype))
        new, tracker = self.partner[old], self._tracker
        mine = self._baseline.fingerprint(old)
        theirs = tracker.fingerprint(tracker.assumed.get(new) or tracker.reading(new))
        swapped = any(self._is_same(a, b) for a, _ in apart[:2] for _, b in apart[:2])
        return bool(mine and theirs and mine.distance(theirs, 1) > 0.1 and not swapped)

    def _is_same(self, old: Wire, new: Wire) -> bool:
        if is_literal(old) and is_literal(new):
            return same_literal(old, new)
        if not old.node.op.pure and not is_source(old) and self._same_op(old.node, new.node):
            return True  # which draw is which is only a guess
        return self._tracker.holds(self._tracker.reading(new), old)

    def _in_cone(self, old: Wire) -> Wire | None:
        """The wire with its value that the rewrite below it reads, or ends in."""
        result = self._results.get(old)
        if result is None:
            return None
        cone = self._cone(result)
        found = [wire for wire in cone if self._is_no_accident(old, wire)]
        if result in found and self._belongs_to(old, result):
            found.remove(result)
        return self._likeliest(old, found)

    def _read_instead(self, old: Wire) -> Wire | None:
        """The wire that a node below reads by mistake, where it should read this value."""
        result = self._results.get(old)
        for wire in self._cone(result) if result else ():
            if any(self._tracker.holds(Reading(meant), old) for meant in self._meant.get(wire, ())):
                return wire
        return None

    def _belongs_to(self, old: Wire, result: Wire) -> bool:
        """A fused node may take in a step that does nothing, such as adding a bias of zeros."""
        weights = [w for reader in old.readers for w in reader.inputs if is_literal(w)]
        return not self._same_op(old.node, result.node) and any(
            same_literal(mine, theirs) for mine in weights for theirs in result.node.inputs[:_CONE]
        )

    def _cone(self, result: Wire) -> list[Wire]:
        if result not in self._cones:
            cone, queue = {result: None}, deque([result])
            while queue and len(cone) < _CONE:
                fresh = [w for w in queue.popleft().node.inputs[:_CONE] if w not in cone]
                cone.update(dict.fromkeys(fresh))
                queue += fresh
            self._cones[result] = list(cone)
        return self._cones[result]

    def _elsewhere(self, old: Wire) -> Wire | None:
        found = self._by_proxy.get(self._baseline.leader[old], [])
        while len(found) > 1 and found[-1] in self._taken:
            found.pop()
        result = self._results.get(old)
        usable = [
            wire
            for wire in found[-_MAX_TWINS:]
            if self._is_no_accident(old, wire)
            and not (wire is result and self._belongs_to(old, wire))
        ]
        return self._likeliest(old, usable[::-1])

    def _likeliest(self, old: Wire, found: Sequence[Wire]) -> Wire | None:
        def likeness(wire: Wire) -> tuple[bool, ...]:
            free = wire not in self._taken and self._same_op(old.node, wire.node)
            return free, wire.fact.known_shape == old.fact.known_shape, wire.name == old.name

        return max(found, key=likeness, default=None)

    def _is_no_accident(self, old: Wire, new: Wire) -> bool:
        """Sizes and masks are often equal on one sample, and so need a better reason."""
        reading = self._tracker.reading(new)
        leader = self._baseline.leader[old]
        if reading.proxy is leader and (
            self._same_op(old.node, new.node) or new in self._tracker.assumed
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


def _times_read(wire: Wire) -> int:
    return sum(1 if len(node.inputs) > _CONE else node.inputs.count(wire) for node in wire.readers)
