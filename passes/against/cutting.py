"""Turning the graph on a stage into the second model, one small patch at a time.

The pairing says which wire of the second model each old wire ends up as. Nodes are visited
producers first. An old node that equals its partner and reads the same wires is kept. Any other is
replaced by a patch that builds its partner from what the graph has by then. Nodes that have like
bodies are cut body by body, in the same way.

    old: a = Mul(x, 2); b = Mul(a, 3); y = Elu(b)      new: p = Mul(x, 6); y = Relu(p)

With b paired to p, there are two patches: a and b become Mul(x, 6), and then Elu becomes Relu.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from typing import cast

import numpy as np

from ...graph import Graph, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.control import first_trip
from ...graph.nesting import Closure, own_inputs
from ...graph.rewrite import doomed
from .baseline import Baseline, Probe
from .bodies import BodyStage, have_like_bodies
from .interface import Interfaces
from .pairing import Pairing
from .rebuilding import CutPatch, Rebuilder
from .recovery import Recovery
from .shrinking import WitnessRun
from .stage import Stage
from .structure import is_source, same_literal, same_op
from .tidying import drop_unused, restore_constants, restore_unused
from .tracking import Tracker

_MAX_DETOUR = 24
"""How many nodes may lie between a broken patch and the one that makes up for it."""
_WIDENINGS = 3
_MENDED = 0.01  # of the error on the witness; what is left may be rounding


def transform(
    stage: Stage, after: Graph, find_probe: Callable[[], Probe], uncut: Container[Wire] = ()
) -> dict[Wire, Wire]:
    """Returns the graph's wire for each wire of `after` that is no constant.

    No patch ends at one of its wires `uncut`.
    """
    cutter = _Cutter(stage, after, find_probe, uncut)
    cutter.play()
    return cutter.rebuilder.image


class _Cutter:
    def __init__(
        self, stage: Stage, after: Graph, find_probe: Callable[[], Probe], uncut: Container[Wire]
    ) -> None:
        self.uncut = uncut
        self.graph = graph = stage.graph
        self.after = after
        self.interfaces = interfaces = Interfaces(graph, after)
        self.baseline = Baseline(graph, find_probe)
        self.tracker = Tracker(self.baseline, after, {b: a for a, b in interfaces.inputs.items()})
        with np.errstate(all="ignore"):
            Recovery(self.tracker).run(uncut)
            self.pairing = Pairing(self.tracker, interfaces.inputs, interfaces.outputs)
        self.partner = {old: new for old, new in self.pairing.partner.items() if new not in uncut}
        self.former: dict[Node[Op], list[Wire]] = defaultdict(list)
        for node in self.baseline.nodes:
            for wire in node.outputs:
                if wire in self.partner and not is_source(wire):
                    self.former[self.partner[wire].node].append(wire)
        self.heirs = {new: self._heir(new, olds) for new, olds in self.former.items()}
        self.rebuilder = Rebuilder(stage, self._streams())

    def play(self) -> None:
        order = list(self._order())
        drop_unused(self.rebuilder, self.after, set(self.heirs.values()))
        self.interfaces.open(self.rebuilder)
        for node in order:
            if node in self.after:
                self._arrive_at(node)
            else:
                self._leave(node)
        self.interfaces.close(self.rebuilder)
        restore_unused(self.rebuilder, self.after)
        restore_constants(self.rebuilder, self.after)

    def _heir(self, new: Node[Op], olds: Sequence[Wire]) -> Node[Op]:
        """Of the nodes that end up as `new`, the one that becomes it. The rest merge into that."""

        def fitness(wire: Wire) -> tuple[bool, ...]:
            unchanged = wire in self.pairing.unchanged
            faithful = not self.tracker.differs(wire, self.partner[wire])
            return unchanged, faithful, unchanged and wire.node.name == new.name

        return max(olds, key=fitness).node

    def _streams(self) -> dict[Node[Op], str]:
        """A random node draws as its former self did, and no two share their draws."""
        kept = {new: old.op.stream for new, old in self.heirs.items() if old.op.stream}
        taken = set(kept.values())
        guessed = self.tracker.streams.items()
        return {node: f"{each} (new)" if each in taken else each for node, each in guessed} | kept

    def _order(self) -> Iterator[Node[Op]]:
        """The nodes of both models, each after those that its patch reads or would remove."""
        seen: set[Node[Op]] = set()
        stack = [(node, False) for node in reversed(self.baseline.nodes)]
        while stack:
            node, ready = stack.pop()
            if ready:
                yield node
            elif node not in seen:
                seen.add(node)
                needs = [wire.node for wire in node.inputs]
                if node in self.heirs:
                    needs = [*(wire.node for wire in self.heirs[node].inputs), *needs]
                needs += [self.partner[wire].node for wire in node.outputs if wire in self.partner]
                stack += [(node, True), *((each, False) for each in reversed(needs))]

    def _arrive_at(self, new: Node[Op]) -> None:
        """Keep the node's former self, or replace it."""
        old, rebuilder = self.heirs.get(new), self.rebuilder
        if not old or old not in self.graph or old in rebuilder.settled or new.output in rebuilder:
            return
        if self._is_kept(old, new):
            rebuilder.settle(zip(new.outputs, old.outputs, strict=True))
            return
        firsts = {self.partner[wire]: wire for wire in reversed(self.former[new])}
        firsts.update((self.partner[w], w) for w in self.former[new] if w.node is old)
        pending = [wire for wire in firsts.values() if self._is_pending(wire)]
        if not have_like_bodies(old.op, new.op) or not self._is_ready(new):
            siblings = (
                w
                for w in old.outputs
                if self._is_pending(w) and self._is_ready(self.partner[w].node)
            )
            self._replace([*dict.fromkeys([*pending, *siblings])])
            return
        # Other arguments, or other nodes below, may make up for other bodies: a Not goes and the
        # branches swap, or a Transpose leaves a loop.
        used = [
            (a, b)
            for a, b in zip(old.outputs, new.outputs, strict=True)
            if a.readers or self.graph.is_output(a)
        ]
        alone = all(self.partner.get(a) is b for a, b in used)
        alone &= rebuilder.reads_images(own_inputs(old), own_inputs(new))
        whole = [*dict.fromkeys([*pending, *filter(self._is_pending, old.outputs)])]
        if alone or not whole or not rebuilder.submit(self._draft(whole), unless_broken=True):
            self._edit_bodies(cast("Node[BodyOp]", old), cast("Node[BodyOp]", new))

    def _leave(self, old: Node[Op]) -> None:
        """Whatever still reads the node moves to its partner.

        An output that loses its name waits, so that the step which renames it removes the node.
        """
        wires = [wire for wire in old.outputs if self._is_pending(wire)]
        self._replace([w for w in wires if w.readers or w not in self.interfaces.renamed])

    def _is_pending(self, wire: Wire) -> bool:
        if wire not in self.partner or wire.node not in self.graph:
            return False
        settled = wire.node in self.rebuilder.settled or is_source(wire)
        return not settled and not same_literal(wire, self.partner[wire])

    def _is_kept(self, old: Node[Op], new: Node[Op]) -> bool:
        return same_op(old, new) and self.rebuilder.reads_images(old.inputs, new.inputs)

    def _is_ready(self, new: Node[Op]) -> bool:
        return all(wire in self.rebuilder for wire in new.inputs)

    def _is_changed(self, wire: Wire) -> bool:
        return self._is_pending(wire) and wire not in self.pairing.unchanged

    def _replace(self, wires: Sequence[Wire]) -> None:
        """A faulty patch stays only if neither a wider nor a narrower one does better."""
        if not wires or self.rebuilder.submit(draft := self._draft(wires), unless_broken=True):
            return
        witness = self.rebuilder.stage.witness
        run = witness and WitnessRun(witness)
        if self._widen(draft, run) or (run and self._shrink(draft, run)):
            self._replace([wire for wire in wires if self._is_pending(wire)])
        else:
            self.rebuilder.submit(draft)

    def _draft(self, wires: Sequence[Wire]) -> CutPatch:
        draft = self.rebuilder.draft()
        for wire in wires:
            draft.shunt(wire, self.rebuilder.build(draft, self.partner[wire], wire.node.inputs))
        return draft

    def _widen(self, draft: CutPatch, run: WitnessRun | None) -> bool:
        """The patch may be half of a rewrite. If the witness shows otherwise, nothing is judged."""
        wider = draft
        for _ in range(_WIDENINGS if run else 1):
            if not (wires := self._next_changes([*wider.shunts])):
                break
            wider = self._draft(wires)
            moved = self._unmatched(wider) < self._unmatched(draft)
            if moved or (run and run.needs(draft, wider)):  # the draft alone is not the fault
                self._replace(wires)
                return True
            mends = not run or run.error(wider.shunts) <= min(1, run.error(draft.shunts)) * _MENDED
            if mends and self.rebuilder.submit(wider, unless_broken=True):
                return True
        return False

    def _unmatched(self, draft: CutPatch) -> int:
        """How many ops only one side has. One that merely moves is on both."""
        old, new = (
            Counter(node.op for node in side if node.is_operation)
            for side in (doomed(self.graph, draft), draft.nodes)
        )
        return (old - new).total() + (new - old).total()

    def _shrink(self, draft: CutPatch, run: WitnessRun) -> bool:
        """Commit one part of a broken draft: a sound one, or else the guilty one."""
        rebuilder = self.rebuilder
        models = {image: new for new, image in rebuilder.image.items()}
        rewritten = not any(same_op(old.node, new.node) for old, new in draft.shunts.items())

        def alike(old: Wire, new: Wire) -> bool:
            if old not in self.baseline.leader or self.graph.is_output(old) or new in self.uncut:
                return False
            if old.fact.contradicts(new.fact) or self._is_kept(old.node, new.node):
                return False
            if old in models:  # the nodes down to `new` may have been inserted below it
                sole = [*models[old].readers] == [new.node] and len(old.node.outputs) == 1
                return rewritten and sole and old.node.is_operation
            same_kind = old.node.op.label == new.node.op.label
            return same_kind or self.tracker.holds(self.tracker.reading(new), old)

        for old, new, guilty in run.parts(draft, models, alike):
            if old in models:
                rebuilder.unsettle(models[old])
            part = rebuilder.draft()
            part.shunt(old, rebuilder.build(part, new, old.node.inputs))
            return rebuilder.submit(part, unless_broken=not guilty)
        return False

    def _next_changes(self, wires: Sequence[Wire]) -> list[Wire]:
        """Where each path from these wires meets another change, if every path does so soon."""
        ends: list[Wire] = []
        seen: set[Node[Op]] = set()
        stack = list(wires)
        while stack:
            wire = stack.pop()
            if self.graph.is_output(wire) or len(seen) + len(wire.readers) > _MAX_DETOUR:
                return []
            fresh = [node for node in wire.consumers if node not in seen]
            seen.update(fresh)
            for node in fresh:
                others = (w for w in node.inputs if w not in wires and w.node not in seen)
                joined = any(map(self._is_changed, others))
                for below in node.outputs:
                    is_end = self._is_changed(below) or (joined and self._is_pending(below))
                    (ends if is_end else stack).append(below)
        return ends

    def _edit_bodies(self, old: Node[BodyOp], new: Node[BodyOp]) -> None:
        """Cut each body as a model of its own, and then change what is left of the node."""
        rebuilder = self.rebuilder
        has, wanted = old.op.split(old.inputs)[1], new.op.split(new.inputs)[1]
        loose = rebuilder.draft()
        wants = [rebuilder.build(loose, wire, has) for wire in wanted]
        captured = [*dict.fromkeys([*has, *wants])]
        with np.errstate(all="ignore"):
            context = self.baseline.probe.context
            first = first_trip(old, [self.baseline.value(wire) for wire in old.inputs], context)
            known = [self.baseline.value(wire) for wire in captured]
        node = old
        for name, original in old.op.bodies.items():
            closure = Closure(original, has)
            body, count = closure.capturing(captured), len(closure.own_inputs)
            arguments = [*(first[:count] or [None] * count), *known]
            probe = Probe(dict(zip(body.inputs, arguments, strict=True)), context)
            target = Closure(new.op.bodies[name], wants).capturing(captured, like=body)
            body.is_body = True
            stage = BodyStage(rebuilder, node, name, body, captured)
            transform(stage, target, lambda found=probe: found)
            node = stage.host
        draft = rebuilder.draft()
        op = new.op.with_bodies(node.op.bodies, node.op.captures)
        own = [rebuilder.build(draft, wire, node.inputs) for wire in own_inputs(new)]
        if op != node.op or own != list(own_inputs(node)):
            successor = draft.add_like(new, op, [*own, *node.op.split(node.inputs)[1]])
            rebuilder.submit(draft.shunt_node(node, successor.outputs))
            node = successor
        rebuilder.settle(zip(new.outputs, node.outputs, strict=True))
