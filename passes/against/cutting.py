"""Turning the graph on a stage into the second model, one small patch at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.formats.onnx.bodies import ControlOp
from ..check.values import Value
from ..wording import counted, listed
from .baseline import Baseline, Probe
from .bodies import BodyStage, Host, first_arguments, have_like_bodies, own_inputs, recaptured
from .explanation import explain
from .interface import changed_inputs, describe_input, describe_lists, match_inputs, match_names
from .pairing import Pairing
from .rebuilding import Draft, Rebuilder
from .recovery import track
from .stage import Stage, add_like
from .structure import is_literal, is_source, same_literal, signature, stream_of
from .tracking import Tracker

_MAX_DETOUR = 24
"""How many nodes may lie between a broken patch and the one that makes up for it."""


def transform(stage: Stage, after: Graph, find_probe: Callable[[], Probe]) -> dict[Wire, Wire]:
    """Returns the graph's wire for each wire of `after` that is no constant."""
    cutter = _Cutter(stage, after, find_probe)
    cutter.play()
    return cutter.rebuilder.image


class _Cutter:
    def __init__(self, stage: Stage, after: Graph, find_probe: Callable[[], Probe]) -> None:
        self.stage = stage
        self.graph = graph = stage.graph
        self.after = after
        self.inputs = match_inputs(graph, after)
        names = match_names(list(graph.outputs), list(after.outputs))
        self.renamed = {graph.outputs[old] for old, new in names.items() if old != new}
        outputs = [(graph.outputs[old], after.outputs[new]) for old, new in names.items()]
        self.baseline = Baseline(graph, find_probe)
        self.tracker = Tracker(self.baseline, after, {b: a for a, b in self.inputs.items()})
        with np.errstate(all="ignore"):
            track(self.tracker)
            self.pairing = Pairing(self.tracker, self.inputs, outputs)
        self.partner = self.pairing.partner
        self.former: dict[Node[Op], list[Wire]] = defaultdict(list)
        for node in self.baseline.nodes:
            for wire in node.outputs:
                if wire in self.partner and not is_source(wire):
                    self.former[self.partner[wire].node].append(wire)
        self.heirs = {new: self._heir(new, olds) for new, olds in self.former.items()}
        self.first_inputs = {node: node.inputs for node in self.baseline.nodes}
        self.rebuilder = Rebuilder(graph, self._streams())

    def play(self) -> None:
        order = list(self._order())
        self._drop_unused()
        self._open_inputs()
        for node in order:
            if node in self.after:
                self._arrive_at(node)
            else:
                self._leave(node)
        self._close_interface()
        self._add_unused()
        self._restore_constants()

    def _heir(self, new: Node[Op], olds: Sequence[Wire]) -> Node[Op]:
        """Of the nodes that end up as `new`, the one that becomes it. The rest merge into that."""

        def fitness(wire: Wire) -> tuple[bool, ...]:
            unchanged = wire in self.pairing.unchanged
            faithful = wire not in self.pairing.differing
            return unchanged, faithful, unchanged and wire.node.name == new.name

        return max(olds, key=fitness).node

    def _streams(self) -> dict[Node[Op], str]:
        """A random node draws as its former self did, and no two share their draws."""
        kept = {n: stream_of(old.op) for n, old in self.heirs.items() if stream_of(old.op)}
        taken = set(kept.values())
        guessed = self.tracker.streams.items()
        return {node: f"{s} (new)" if s in taken else s for node, s in guessed} | kept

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
        if old is None or old not in self.graph or old in rebuilder.settled:
            return
        if new.output in rebuilder:
            return
        if signature(old) == signature(new) and rebuilder.reads_images(old.inputs, new.inputs):
            rebuilder.settle(zip(new.outputs, old.outputs, strict=True))
        elif not (have_like_bodies(old.op, new.op) and self._edit_bodies(old, new)):
            firsts = {self.partner[wire]: wire for wire in reversed(self.former[new])}
            own = [w for w in old.outputs if w in self.partner and self.partner[w].node is new]
            firsts.update((self.partner[wire], wire) for wire in own)
            self._replace([wire for wire in firsts.values() if self._is_pending(wire)])

    def _leave(self, old: Node[Op]) -> None:
        """Whatever still reads the node moves to its partner."""
        wires = [wire for wire in old.outputs if self._is_pending(wire)]
        self._replace([wire for wire in wires if wire.readers or wire not in self.renamed])

    def _is_pending(self, wire: Wire) -> bool:
        if wire not in self.partner or wire.node not in self.graph:
            return False
        settled = wire.node in self.rebuilder.settled or is_source(wire)
        return not settled and not same_literal(wire, self.partner[wire])

    def _replace(self, wires: Sequence[Wire]) -> None:
        """A patch that is broken alone may be half of a rewrite that the probe could not see."""
        if not wires:
            return
        wider = self._next_changes(wires)
        if not self._commit(wires, unless_broken=bool(wider)):
            for ends in (wider, self._next_changes(wider)):
                if ends and self._commit(ends, unless_broken=True):
                    break
            if pending := [wire for wire in wires if self._is_pending(wire)]:
                self._commit(pending)

    def _commit(self, wires: Sequence[Wire], *, unless_broken: bool = False) -> bool:
        draft = self.rebuilder.draft()
        for wire in wires:
            draft.shunt(wire, self.rebuilder.build(draft, self.partner[wire], wire.node.inputs))
        kind, draft.explanation = explain(self.graph, draft)
        return self._submit(kind, draft, unless_broken=unless_broken)

    def _submit(self, kind: str, draft: Draft, *, unless_broken: bool = False) -> bool:
        if done := self.stage.commit(kind, draft, unless_broken=unless_broken):
            self.rebuilder.accept(draft)
        return done

    def _next_changes(self, wires: Sequence[Wire]) -> list[Wire]:
        """The first changed wire on each path from these, if every path meets one soon.

        Where the probe has shown a fault and nothing that undoes it, there is nothing to try.
        """
        faulty = any(wire in self.pairing.differing for wire in wires)
        ends: dict[Wire, None] = {}
        seen: set[Node[Op]] = set()
        stack = list(wires)
        while stack:
            wire = stack.pop()
            if self.graph.is_output(wire) or len(seen) + len(wire.readers) > _MAX_DETOUR:
                return []
            for node in wire.consumers:
                if node not in seen:
                    seen.add(node)
                    for output in node.outputs:
                        if self._is_changed(output) and (
                            not faulty or output in self.pairing.differing
                        ):
                            ends[output] = None
                        else:
                            stack.append(output)
        return list(ends)

    def _is_changed(self, wire: Wire) -> bool:
        return self._is_pending(wire) and wire not in self.pairing.unchanged

    def _edit_bodies(self, old: Node[Op], new: Node[Op]) -> bool:
        """Returns False, having done nothing, if what the new node reads is not there yet."""
        before, after = cast("Node[ControlOp]", old), cast("Node[ControlOp]", new)
        rebuilder = self.rebuilder
        if not all(wire in rebuilder for wire in new.inputs):
            return False
        has, wanted = before.op.split(old.inputs)[1], after.op.split(new.inputs)[1]
        loose = rebuilder.draft()
        wants = [rebuilder.build(loose, wire, has) for wire in wanted]
        host = Host(self.stage, before, list(dict.fromkeys([*has, *wants])), rebuilder.settled)
        with np.errstate(all="ignore"):
            given = [self.baseline.value(wire) for wire in self.first_inputs[old]]
        known: dict[Wire, Value] = dict(zip(has, given[len(given) - len(has) :], strict=True))
        for mine, theirs in zip(wants, wanted, strict=True):
            known.setdefault(mine, self.tracker.value(self.tracker.reading(theirs)))
        context = self.baseline.probe.context
        for name, body in host.bodies.items():
            with np.errstate(all="ignore"):
                own = first_arguments(before, name, given, context)
            values = dict(zip(body.inputs, own, strict=False))
            values.update(zip(body.inputs[::-1], map(known.get, host.captures[::-1]), strict=False))
            target = recaptured(after.op.bodies[name], wants, host.captures, body)
            transform(BodyStage(host, name), target, lambda v=values: Probe(v, context))
        node = host.node
        draft = rebuilder.draft()
        own = [rebuilder.build(draft, wire, node.inputs) for wire in own_inputs(after)]
        op, inputs = host.rebuilt(draft, after.op, own)
        if host.rebuilt(Patch(), node.op, own_inputs(node)) != (op, inputs):
            successor = add_like(draft, new, op, inputs)
            draft.shunt_node(node, successor.outputs)
            kind, draft.explanation = explain(self.graph, draft)
            self._submit(kind, draft)
            node = successor
        rebuilder.settle(zip(new.outputs, node.outputs, strict=True))
        return True

    def _drop_unused(self) -> None:
        """The nodes that nothing reads go first, so that they keep nothing else alive."""
        spare = {signature(n) for n in self.after.nodes if is_literal(n.output)}
        patch = Patch()
        for node in self.baseline.nodes:
            stays = node.output in self.partner or is_source(node.output)
            if not stays and not self.graph.is_used(node) and signature(node) not in spare:
                patch.drop(node)
        if patch.dropped:
            patch.spared = {w.node for w in self.partner if not is_literal(w)} & set(
                self.heirs.values()
            )
            names = listed([node.name for node in patch.dropped])
            self.stage.commit("remove-unused", patch.because(f"Nothing reads {names}, so it goes."))

    def _open_inputs(self) -> None:
        """Inputs that are new, changed or frozen. Those that are lost go once nothing reads them."""
        draft, graph = self.rebuilder.draft(), self.graph
        parts: list[str] = []
        changed = set(changed_inputs(self.inputs))
        self.rebuilder.settle((new, old) for old, new in self.inputs.items() if old not in changed)
        for old, new in self.inputs.items():
            if old in changed:
                draft.shunt(old, self.rebuilder.build(draft, new))
                parts.append(describe_input(old, new))
        frozen: set[Wire] = set()
        for old in graph.inputs:
            named = old.name in self.after.wire_names and old not in self.inputs
            if named and is_literal(new := self.after.wire_names[old.name]):
                frozen.add(old)
                draft.shunt(old, self.rebuilder.build(draft, new))
                parts.append(f"the input {old.name} becomes a constant")
        matched = set(self.inputs.values())
        gained = [wire for wire in self.after.inputs if wire not in matched]
        parts += [f"the input {wire.name} is added" for wire in gained]
        if parts:
            kept = [draft.shunts.get(wire, wire) for wire in graph.inputs if wire not in frozen]
            draft.inputs = [*kept, *(self.rebuilder.build(draft, wire) for wire in gained)]
            self._submit("change-inputs", draft.because(_sentence(parts)))

    def _close_interface(self) -> None:
        graph, rebuilder = self.graph, self.rebuilder
        draft = rebuilder.draft()
        outputs = {
            name: rebuilder.build(
                draft, wire, [graph.outputs[name]] if name in graph.outputs else ()
            )
            for name, wire in self.after.outputs.items()
        }
        if list(outputs.items()) != list(graph.outputs.items()):
            moved = [n for n, wire in outputs.items() if graph.outputs.get(n, wire) is not wire]
            parts = [describe_lists("output", list(graph.outputs), list(outputs))]
            parts += [
                f"the output {name} now comes from {outputs[name].node.name}" for name in moved
            ]
            draft.outputs = outputs
            self._submit("change-outputs", draft.because(_sentence(parts)))
        inputs = tuple(rebuilder.image[wire] for wire in self.after.inputs)
        if inputs != graph.inputs:
            names = ([wire.name for wire in side] for side in (graph.inputs, inputs))
            draft = rebuilder.draft().because(_sentence([describe_lists("input", *names)]))
            draft.inputs = inputs
            self._submit("change-inputs", draft)

    def _add_unused(self) -> None:
        draft = self.rebuilder.draft()
        for node in self.after.nodes:
            if node.output not in self.rebuilder:
                self.rebuilder.build(draft, node.output)
        left = [
            node
            for node in self.graph.nodes
            if node.is_operation
            and node not in self.rebuilder.settled
            and not is_literal(node.output)
        ]
        if draft.nodes or left:
            draft.spared = self.rebuilder.settled.union(draft.nodes)
            draft.dropped = left
            parts = [f"{node.name} is added" for node in draft.nodes if node.is_operation]
            parts += [f"{node.name} is removed" for node in left]
            self._submit(
                "change-unused", draft.because(f"No output depends on it: {listed(parts)}.")
            )

    def _restore_constants(self) -> None:
        """So far constants went by content. One step stores them as the second model does."""
        wanted: dict[Wire, Wire] = {}
        split: set[Wire] = set()
        for node in self.after.nodes:
            image = self.rebuilder.image.get(node.output)
            if image and not isinstance(node.op, ControlOp):
                for mine, theirs in zip(image.node.inputs, node.inputs, strict=True):
                    if is_literal(theirs) and wanted.setdefault(mine, theirs) is not theirs:
                        split.add(mine)
        draft = self.rebuilder.draft()
        stored: dict[Wire, Wire] = {}
        for mine, theirs in wanted.items():
            alike = mine.node.op.label == theirs.node.op.label
            if alike and (mine in split or stored.setdefault(theirs, mine) is mine):
                continue
            if theirs not in stored:
                stored[theirs] = add_like(draft, theirs.node, theirs.node.op, ()).output
            draft.shunt(mine, stored[theirs])
        if draft.shunts:
            count = counted(len(draft.shunts), "constant")
            sentence = (
                f"The storage of {count} changes: merged, or moved between nodes and initializers."
            )
            self._submit("store-constants", draft.because(sentence))


def _sentence(parts: Sequence[str]) -> str:
    text = listed([part for part in parts if part])
    return f"{text[0].upper()}{text[1:]}."
