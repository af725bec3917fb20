"""Finding the way back after a fault, below which no value is the same any more.

A new value that dies out further down is part of a rewrite, such as the transposed wire between
two Transposes that cancel. One that does not is a fault. There we guess which wire was meant, and
keep the guess under which the nodes below are recognised best.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ...graph import Node, Op, Wire
from ...graph.node import in_order
from ..check.values import Value, is_sequence
from .structure import is_literal
from .tracking import Reading, Tracker, anchors_of

_WINDOW = 10  # the nodes below a guess that vote on it
_CANDIDATES = 24
_MAX_MISSES = 4  # unrecognised nodes in a row that end the vote
_LARGEST_REWRITE = 8  # a difference that lives longer may be a fault that a later op hides


class _Guess(NamedTuple):
    """The node's outputs should have been `meant`, or it should have read `meant` at `slot`."""

    meant: Sequence[Wire]
    slot: int | None
    cost: float  # a guess that passes over more nodes needs more evidence
    others: Sequence[Node[Op]] = ()  # nodes below that read the same wrong wire


class _Outcome(NamedTuple):
    guess: _Guess
    readings: dict[Wire, Reading]
    score: float
    complete: bool


def track(tracker: Tracker) -> None:
    """Read every wire of the second model, producers first."""
    _Recovery(tracker).run()


class _Recovery:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.baseline = tracker.baseline
        self.claimed: set[Wire] = set()
        self.depths: dict[Node[Op], int] = {}  # how many open nodes lead to each open node

    def run(self) -> None:
        tracker = self.tracker
        for node in tracker.after.nodes:
            tracker.reading(node.output)
            if tracker.is_open(node):
                above = (self.depths.get(wire.node, 0) for wire in node.inputs)
                depth = 1 + max(above, default=0)
                if not tracker.dies_out(node):
                    self._recover(node)
                elif depth <= 3:
                    self._recover_if_hidden(node)
                if tracker.is_open(node):
                    self.depths[node] = depth
            self.claimed.update(filter(None, (tracker.reading(w).proxy for w in node.outputs)))

    def _recover(self, node: Node[Op]) -> None:
        window = self._window(node, _WINDOW)
        best = self._best(node, window)
        if best and not self._is_half_of_a_rewrite(window, best):
            meant = best.readings[node.output].proxy
            below = (best.readings.get(each.output) for each in window)
            confirmed = best.complete or any(each and each.proxy for each in below)
            if confirmed or not meant or not self._ends_lower(window, meant, best.score):
                self._adopt(node, best)

    def _ends_lower(self, window: Sequence[Node[Op]], meant: Wire, score: float) -> bool:
        """Whether a node below stands better for the wire, and so ends a longer faulty rewrite."""
        theirs = self.baseline.fingerprint(meant)
        for node in window[:_MAX_MISSES]:
            mine = self.tracker.reading(node.output).print
            if len(node.outputs) == 1 and mine and theirs and mine.layout == theirs.layout:
                outcome = self._try(node, _Guess([meant], None, 0), self._window(node, _WINDOW))
                if outcome and outcome.score > score:
                    return True
        return False

    def _recover_if_hidden(self, node: Node[Op]) -> None:
        """Cut a long-lived difference short if nothing below turns out to make up for it."""
        region = self._window(node, 2 * len(self.tracker.after), open_only=True)
        if len(region) <= _LARGEST_REWRITE or not (best := self._best(node, region[:_WINDOW])):
            return
        readings = {wire: best.readings[wire] for wire in node.outputs}
        for each in region:
            found = self.tracker.read(each, self.tracker.inputs_of(each, readings))
            readings.update(zip(each.outputs, found, strict=True))
        ends = (each for each in region if not self.tracker.is_open(each))
        if best.score >= 2 and all(readings[each.output].proxy for each in ends):
            self._adopt(node, best)

    def _adopt(self, node: Node[Op], outcome: _Outcome) -> None:
        tracker, (meant, slot, _, others) = self.tracker, outcome.guess
        if slot is None:
            tracker.assumed.update((wire, tracker.reading(wire)) for wire in node.outputs)
        else:
            tracker.misread[node, slot] = meant[0]
            for other in others:
                places = (k for k, wire in enumerate(other.inputs) if wire is node.inputs[slot])
                tracker.misread.update(((other, place), meant[0]) for place in places)
        tracker.assume(node, [outcome.readings[wire] for wire in node.outputs])

    def _window(self, start: Node[Op], limit: int, open_only: bool = False) -> list[Node[Op]]:
        """The first nodes below `start`, producers first."""
        window: list[Node[Op]] = []
        queue, seen = [(in_order(start), start)], {start}
        while queue and len(window) <= limit:
            _, node = heapq.heappop(queue)
            window.append(node)
            if open_only and not self.tracker.is_open(node):
                continue
            for reader in (each for wire in node.outputs for each in wire.readers):
                if reader not in seen and len(reader.inputs) <= _CANDIDATES:
                    seen.add(reader)
                    heapq.heappush(queue, (in_order(reader), reader))
        return window[1:]

    def _best(self, node: Node[Op], window: Sequence[Node[Op]]) -> _Outcome | None:
        best: _Outcome | None = None
        for guess in self._guesses(node, window):
            outcome = self._try(node, guess, window)
            if outcome and outcome.score > (best.score if best else 0):
                best = outcome
                if best.complete:
                    break
        return best

    def _guesses(self, node: Node[Op], window: Sequence[Node[Op]]) -> Iterator[_Guess]:
        """A dropped node above, then a wrong result of this one; of each kind the nearest first."""
        baseline, graph = self.baseline, self.baseline.graph
        inputs = self.tracker.inputs_of(node, {})
        for slot, reading in enumerate(inputs if len(inputs) <= _CANDIDATES else ()):
            if reading.proxy and not is_literal(reading.proxy):
                others = [each for each in window if node.inputs[slot] in each.inputs]
                listed = is_sequence(baseline.value(reading.proxy))
                for place, wire in enumerate(baseline.below([reading.proxy], 8)):
                    if is_sequence(baseline.value(wire)) != listed:
                        continue
                    yield _Guess([wire], slot, 0.15 * place)
                    if others:
                        yield _Guess([wire], slot, 0.15 * place, others)
        named = [graph.outputs.get(name) for name in self.tracker.after.output_names(node.output)]
        if node.output.name in graph.wire_names:
            named.append(graph.wire_names[node.output.name])
        nearby = chain(baseline.below(anchors_of(inputs), _CANDIDATES), filter(None, named))
        own_value = self.tracker.value(self.tracker.reading(node.output))
        gives_sequence = _holds_sequence(node.output, own_value)
        for place, wire in enumerate(dict.fromkeys(baseline.leader[each] for each in nearby)):
            if wire in self.claimed or is_literal(wire):
                continue
            if _holds_sequence(wire, baseline.value(wire)) != gives_sequence:
                continue
            if wire.slot == 0 and len(wire.node.outputs) == len(node.outputs):
                yield _Guess(wire.node.outputs, None, 0.02 * place)
            elif not any(extra.readers for extra in node.outputs[1:]):
                yield _Guess([wire] * len(node.outputs), None, 0.02 * place)

    def _try(self, node: Node[Op], guess: _Guess, window: Sequence[Node[Op]]) -> _Outcome | None:
        """Each node below that is recognised only thanks to the guess scores a point."""
        tracker, meant = self.tracker, guess.meant[0]
        reshaped = False
        if guess.slot is None:
            own, theirs = tracker.reading(node.output).print, self.baseline.fingerprint(meant)
            resembles = self._resembles(node, meant)
            if own and theirs and own.layout != theirs.layout:
                if own.dtype != theirs.dtype and not resembles:
                    return None
                reshaped = True
            found = [Reading(wire) for wire in guess.meant]
            score = 0.5 * resembles - 0.25 * reshaped
        else:
            inputs = tracker.inputs_of(node, {})
            inputs[guess.slot] = Reading(meant)
            found = tracker.read(node, inputs)
            if found[0].proxy in self.claimed or found[0].proxy is meant:
                return None
            score = 0.75 if found[0].proxy else -0.1
        readings = dict(zip(node.outputs, found, strict=True))
        if guess.slot is not None and guess.others:
            readings[node.inputs[guess.slot]] = Reading(meant)
        score += self._outputs_reached(node, readings)
        misses = int(not found[0].proxy)
        for each in window:
            found = tracker.read(each, tracker.inputs_of(each, readings))
            readings.update(zip(each.outputs, found, strict=True))
            if proxy := found[0].proxy:
                if reshaped and tracker.holds(found[0], meant):
                    return None  # the node is on a detour, which this one ends
                misses = 0
                known = proxy in self.claimed or proxy is tracker.reading(each.output).proxy
                below = proxy.node.rank > meant.node.rank
                score += (below and not known) + self._outputs_reached(each, readings)
            elif (misses := misses + 1) == _MAX_MISSES:
                break
        ends_short = any(
            tracker.after.is_output(each.output) and not self._outputs_reached(each, readings)
            for each in (node, *window)
            if each.output in readings
        )
        complete = not misses and not ends_short and score >= max(1, 0.7 * len(window))
        return _Outcome(guess, readings, score - guess.cost, complete)

    def _outputs_reached(self, node: Node[Op], readings: dict[Wire, Reading]) -> int:
        outputs = self.baseline.graph.outputs
        return sum(
            name in outputs and self.tracker.holds(readings[wire], outputs[name])
            for wire in node.outputs
            for name in self.tracker.after.output_names(wire)
        )

    def _resembles(self, node: Node[Op], old: Wire) -> bool:
        """The same op in the same place, so that only a weight or an attribute can differ."""
        if node.op.label != old.node.op.label or len(node.inputs) != len(old.node.inputs):
            return False
        for mine, theirs in zip(node.inputs, old.node.inputs, strict=True):
            both_literal = is_literal(mine) and is_literal(theirs)
            if not both_literal and not self.tracker.holds(self.tracker.reading(mine), theirs):
                return False
        return _reader_labels(node.output) == _reader_labels(old)

    def _is_half_of_a_rewrite(self, window: Sequence[Node[Op]], outcome: _Outcome) -> bool:
        """Whether a later change makes up for this one in part, so that the two are one fault."""
        olds = [*self.baseline.below(outcome.guess.meant, _WINDOW)]
        for node in window:
            actual = self.tracker.reading(node.output).print
            if not actual or node.output not in outcome.readings:
                continue
            guessed = self.tracker.fingerprint(outcome.readings[node.output])
            for theirs in filter(None, map(self.baseline.fingerprint, olds)):
                gap = theirs.distance(actual, 0.3)
                if gap < 0.01 and guessed and theirs.distance(guessed, 0.3) > max(30 * gap, 0.02):
                    return True
        return False


def _holds_sequence(wire: Wire, value: Value) -> bool:
    """The fact tells where the probe gives no value, and the value where the length is open."""
    return wire.fact.items is not None or is_sequence(value)


def _reader_labels(wire: Wire) -> list[str]:
    return sorted(node.op.label for node in wire.readers)
