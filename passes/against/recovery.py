"""Finding the way back after a fault, below which no value is the same any more.

The cut leaves the fewest nodes inside patches, where two wires may be matched if they hold the same
value, or if assuming so lets the nodes below match. This file makes the assumptions.

    old: a = Elu(x); b = Sin(a); c = Mul(b, 2); y = Mul(c, 3)
    new: p = Relu(x); q = Sin(p); z = Mul(q, 6)

No old wire has the value of p, q or z, so all seven nodes would be one patch. Assume that p is b:
two old nodes go into its patch, and nothing below matches. Assume that p is a: one goes in, while q
matches b by structure and z matches y by value. That gains most, so Elu → Relu is a patch of its
own. An open value that dies out further down, like the one between two Transposes that cancel,
needs no assumption.
"""

from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ...graph import Node, Op, Wire
from ..check.values import Value, is_sequence
from .structure import is_literal
from .tracking import Reading, Readings, Tracker, anchors_of

# These bound the search. None of them weighs one assumption against another.
_WINDOW = 10  # the nodes below an assumption that are counted
_STARTS = 4  # the first open nodes of a difference, any of which may end the faulty rewrite
_NEAR = 24  # old wires that are tried for a result, and as many again that have its shape
_FAR = 256  # old nodes among which the latter are sought: more than a fusion takes in
_DROPPED = 8  # old wires that are tried for an input
_HORIZON = 48  # inputs read in following a difference, once that has cost a few whole runs


class _Assumption(NamedTuple):
    """The node's first outputs are `meant`, or it should have read `meant` at `slot`."""

    meant: Sequence[Wire]
    slot: int | None = None
    everywhere: bool = False  # and so should the nodes below it


class _Outcome(NamedTuple):
    assumption: _Assumption
    readings: Readings
    matched: int  # the nodes and outputs that match thanks to it
    taken: int  # the old nodes that go into the patch

    @property
    def gain(self) -> int:
        return self.matched - self.taken


class Recovery:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.baseline = tracker, tracker.baseline
        self._claimed: set[Wire] = set()  # the old wires that are matched already
        self._lasting: set[Node[Op]] = set()  # open nodes whose difference reaches an output
        self._dying: set[Node[Op]] = set()
        self._ends: dict[Node[Op], list[Node[Op]]] = {}  # where a long-lived difference dies
        self._patience = 2 * sum(len(node.inputs) for node in tracker.after.nodes) + 4000

    def run(self, uncut: Container[Wire] = ()) -> None:
        """Read every wire of the second model, producers first. Nothing is assumed of `uncut`."""
        tracker = self.tracker
        for node in tracker.nodes:
            own = {wire: tracker.reading(wire) for wire in node.outputs}
            if tracker.open_wires(node, own) and node.output not in uncut:
                if node not in self._lasting and node not in self._dying:
                    self._follow(node, own)
                if node in self._lasting or node in self._ends:
                    self._recover(node, own)
            self._claimed.update(filter(None, (tracker.reading(w).proxy for w in node.outputs)))
            tracker.release(node, tracker.readings)

    def _follow(self, start: Node[Op], readings: Readings) -> None:
        """Find out, for the open nodes from here down, whether their difference lasts."""
        tracker, lasting, dying = self.tracker, self._lasting, self._dying
        readings = dict(readings)

        def onward(node: Node[Op]) -> Sequence[Wire]:
            return () if node in lasting or node in dying else tracker.open_wires(node, readings)

        region = [start, *tracker.follow(start, readings, max(self._patience, _HORIZON), onward)]
        self._patience -= sum(len(node.inputs) for node in region)
        ends = [node for node in region if not tracker.open_wires(node, readings)]
        for node in reversed(region):
            dies = node not in lasting and not any(
                tracker.after.is_output(wire) or not dying.issuperset(wire.readers)
                for wire in onward(node)
            )
            (dying if dies else lasting).add(node)
        if start in dying and len(region) >= _WINDOW:  # a fault that a later op hides?
            self._ends.update(dict.fromkeys(region[:_STARTS], ends))

    def _recover(self, node: Node[Op], own: Readings) -> None:
        tracker, plain = self.tracker, dict(own)
        window = list(self._window(node, plain))
        best = self._best(node, window, plain)
        if not best or self._is_half_of_a_rewrite(window, plain, best):
            return
        unconfirmed = best.matched == 1 and best.assumption.slot is not None
        for lower in window[:_STARTS] if unconfirmed or best.gain < 0 else ():
            readings = {wire: tracker.reading(wire) for wire in lower.outputs}
            if tracker.open_wires(lower, readings):
                other = self._best(lower, list(self._window(lower, readings)), readings)
                # Unless it lies below all that `best` matches, only one of the two can be made.
                if other and other.gain >= best.gain and other.taken <= best.taken + best.matched:
                    return
        if node not in self._lasting and not self._keeps_ends(node, best):
            return
        meant, slot, everywhere = best.assumption
        if slot is None:
            tracker.assumed.update((w, each._replace(value=None)) for w, each in own.items())
        else:
            tracker.misread[node, slot] = meant[0]
            for other in window if everywhere else ():
                places = (k for k, wire in enumerate(other.inputs) if wire is node.inputs[slot])
                tracker.misread.update(((other, place), meant[0]) for place in places)
        tracker.assume(node, self._start(node, best.assumption))
        self._lasting.clear()

    def _window(self, node: Node[Op], readings: Readings) -> Iterator[Node[Op]]:
        return islice(self.tracker.follow(node, readings, _HORIZON), _WINDOW)

    def _best(self, node: Node[Op], window: Sequence[Node[Op]], plain: Readings) -> _Outcome | None:
        best: _Outcome | None = None
        nodes = [node, *window]
        most = sum(len(self.tracker.after.output_names(w)) for n in nodes for w in n.outputs)
        most += sum(not plain[each.output].proxy for each in nodes)
        for assumption in self._assumptions(node, window):
            taken = self._taken_in(assumption.meant[0])
            if not best or most - taken > best.gain:
                outcome = self._try(node, assumption, plain, taken)
                if outcome and (not best or outcome.gain > best.gain):
                    best = outcome
        return best

    def _taken_in(self, meant: Wire) -> int:
        """How many old nodes lie between what is matched and this wire."""
        seen: set[Node[Op]] = set()
        stack = [meant]
        while stack and len(seen) < _FAR:
            wire = self.baseline.leader[stack.pop()]
            if wire not in self._claimed and wire.fact.value is None and wire.node not in seen:
                seen.add(wire.node)
                stack += wire.node.inputs[:_FAR]
        return len(seen)

    def _assumptions(self, node: Node[Op], window: Sequence[Node[Op]]) -> Iterator[_Assumption]:
        """A wrong input, a wrong result, or a node too many. Of equal gains, the first wins."""
        tracker, baseline = self.tracker, self.baseline
        inputs = tracker.inputs_of(node, {})
        for slot, (read, *_) in enumerate(inputs if len(inputs) <= _NEAR else ()):
            if read and not is_literal(read):
                shared = any(node.inputs[slot] in each.inputs for each in window)
                siblings = (wire for wire in read.node.outputs if wire is not read)
                beside = chain(siblings, self._swapped_with(node.inputs[slot], read))
                for wire in (*baseline.below([read], _DROPPED), *islice(beside, _DROPPED)):
                    if is_sequence(baseline.value(wire)) == is_sequence(baseline.value(read)):
                        yield _Assumption([wire], slot)
                        if shared:
                            yield _Assumption([wire], slot, everywhere=True)
        own = tracker.reading(node.output)
        below = [w for w in baseline.below(anchors_of(inputs), _FAR) if w not in self._claimed]
        shaped = (w for w in below[_NEAR:] if own.print and own.print.fits(baseline.fingerprint(w)))
        named = map(baseline.graph.outputs.get, tracker.after.output_names(node.output))
        listed = _holds_sequence(node.output, own.value)
        for each in (*below[:_NEAR], *islice(shaped, _NEAR), *filter(None, named)):
            wire = baseline.leader[each]
            if wire in self._claimed or _holds_sequence(wire, baseline.value(wire)) != listed:
                continue
            alike = wire.slot == 0 and len(wire.node.outputs) == len(node.outputs)
            yield _Assumption(wire.node.outputs if alike else [wire])
        for wire in anchors_of(inputs) if len(node.outputs) == 1 else ():
            if own.print and own.print.fits(baseline.fingerprint(wire)):
                yield _Assumption([wire])  # the node was inserted

    def _swapped_with(self, new: Wire, old: Wire) -> Iterator[Wire]:
        """If its node is named after another that reads the same data: they may trade weights."""
        data = [wire for wire in old.node.inputs if not is_literal(wire)]
        for other in data[0].readers if data and new.name != old.name else ():
            if other.output.name == new.name and other.op == old.node.op:
                yield other.output

    def _start(self, node: Node[Op], assumption: _Assumption) -> Readings:
        found = [Reading(wire) for wire in assumption.meant]
        if assumption.slot is not None:
            inputs = self.tracker.inputs_of(node, {})
            inputs[assumption.slot] = found[0]
            found = self.tracker.read(node, inputs)
        found += map(self.tracker.reading, node.outputs[len(found) :])
        return dict(zip(node.outputs, found, strict=True))

    def _try(
        self, node: Node[Op], assumption: _Assumption, plain: Readings, taken: int
    ) -> _Outcome | None:
        """Count what matches under the assumption, and is open in the `plain` readings."""
        tracker, (meant, *_), slot = self.tracker, assumption.meant, assumption.slot
        readings = self._start(node, assumption)
        own, theirs = plain[node.output].print, self.baseline.fingerprint(meant)
        if slot is None:
            matched = int(self._resembles(node, meant))
            if own and theirs and own.dtype != theirs.dtype and not matched:
                return None
        else:
            first = readings[node.output].proxy
            if first in self._claimed or first is meant:
                return None
            matched = int(bool(first))
            if assumption.everywhere:
                readings[node.inputs[slot]] = Reading(meant)
        reshaped = slot is None and own and theirs and not own.fits(theirs)
        matched += self._outputs_reached(node, readings)
        for each in self._window(node, readings):
            if proxy := readings[each.output].proxy:
                if reshaped and tracker.holds(Reading(proxy), meant):
                    return None  # the node is on a detour, which this one ends
                known = proxy in self._claimed or plain[each.output].proxy
                matched += proxy.node.rank > meant.node.rank and not known
                matched += self._outputs_reached(each, readings)
        taken += bool(reshaped)  # some node below has to make up for the shape
        return _Outcome(assumption, readings, matched, taken) if matched else None

    def _outputs_reached(self, node: Node[Op], readings: Readings) -> int:
        outputs = self.baseline.graph.outputs
        return sum(
            name in outputs and self.tracker.holds(readings[wire], outputs[name])
            for wire in node.outputs
            for name in self.tracker.after.output_names(wire)
        )

    def _resembles(self, node: Node[Op], old: Wire) -> bool:
        """The same op in the same place: a match, but for a weight or an attribute."""
        if node.op.label != old.node.op.label or len(node.inputs) != len(old.node.inputs):
            return False
        readers = [sorted(each.op.label for each in wire.readers) for wire in (node.output, old)]
        return readers[0] == readers[1] and all(
            (is_literal(mine) and is_literal(theirs))
            or self.tracker.holds(self.tracker.reading(mine), theirs)
            for mine, theirs in zip(node.inputs, old.node.inputs, strict=True)
        )

    def _is_half_of_a_rewrite(
        self, window: Sequence[Node[Op]], plain: Readings, best: _Outcome
    ) -> bool:
        """Whether a node below is partly right without the assumption, and not with it."""
        olds = map(self.baseline.fingerprint, self.baseline.below(best.assumption.meant, _WINDOW))
        return any(
            theirs.overlaps(plain[node.output].print)
            and not theirs.overlaps(
                self.tracker.fingerprint(best.readings[node.output]), roughly=True
            )
            for theirs in filter(None, olds)
            for node in window
        )

    def _keeps_ends(self, node: Node[Op], outcome: _Outcome) -> bool:
        """Whether the nodes at which the difference died out still match under the assumption."""
        readings, ends = self._start(node, outcome.assumption), set(self._ends[node])
        below = self.tracker.follow(node, readings, onward=lambda n: () if n in ends else n.outputs)
        found = (readings[each.output].proxy for each in below if each in ends)
        return outcome.matched > 1 and all(found)


def _holds_sequence(wire: Wire, value: Value) -> bool:
    """The fact tells where the probe gives no value, and the value where the length is open."""
    return wire.fact.items is not None or is_sequence(value)
