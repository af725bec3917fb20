"""Matching the inputs and outputs of two models, and the steps that change them."""

from collections.abc import Mapping, Sequence

from ...graph import Graph, Wire
from ...graph.op import content_key
from ...graph.symbolic import Dim
from ..wording import listed
from .rebuilding import Rebuilder
from .structure import is_literal


class Interfaces:
    """Pairs have the first model's wire first."""

    def __init__(self, before: Graph, after: Graph) -> None:
        self.after = after
        old, new = ({wire.name: wire for wire in graph.inputs} for graph in (before, after))
        self.inputs = {old[a]: new[b] for a, b in _match_names([*old], [*new]).items()}
        if before.is_body:  # its names yield to those of its nodes, so only positions tell
            self.inputs = dict(zip(before.inputs, after.inputs, strict=True))
        names = _match_names([*before.outputs], [*after.outputs]).items()
        self.outputs = [(before.outputs[a], after.outputs[b]) for a, b in names]
        self.renamed = {before.outputs[a] for a, b in names if a != b}

    def open(self, rebuilder: Rebuilder) -> None:
        """The first step: inputs that are changed, frozen or new."""
        draft, graph, named = rebuilder.draft(), rebuilder.graph, self.after.wire_names
        changed = _changed_inputs(self.inputs)
        rebuilder.settle((new, old) for old, new in self.inputs.items() if old not in changed)
        lost = (wire for wire in graph.inputs if wire not in self.inputs and wire.name in named)
        frozen = {old: named[old.name] for old in lost if is_literal(named[old.name])}
        matched = set(self.inputs.values())
        gained = [wire for wire in self.after.inputs if wire not in matched]
        parts = [_describe_input(old, new) for old, new in changed.items()]
        parts += [f"the input {old.name} becomes a constant" for old in frozen]
        parts += [f"the input {new.name} is added" for new in gained]
        if parts:
            for old, new in (changed | frozen).items():
                draft.shunt(old, rebuilder.build(draft, new))
            kept = [draft.shunts.get(wire, wire) for wire in graph.inputs if wire not in frozen]
            draft.inputs = [*kept, *(rebuilder.build(draft, wire) for wire in gained)]
            rebuilder.submit(draft.because(_sentence(parts)), "change-inputs")

    def close(self, rebuilder: Rebuilder) -> None:
        """The last steps: the outputs, and the lost inputs, which nothing reads by now."""
        draft, graph = rebuilder.draft(), rebuilder.graph
        outputs = {
            name: rebuilder.build(
                draft, wire, [graph.outputs[name]] if name in graph.outputs else ()
            )
            for name, wire in self.after.outputs.items()
        }
        if [*outputs.items()] != [*graph.outputs.items()]:
            parts = _describe_names("output", [*graph.outputs], [*outputs])
            parts += [
                f"the output {name} now comes from {wire.node.name}"
                for name, wire in outputs.items()
                if graph.outputs.get(name, wire) is not wire
            ]
            draft.outputs = outputs
            rebuilder.submit(draft.because(_sentence(parts)), "change-outputs")
        draft = rebuilder.draft()
        draft.inputs = tuple(rebuilder.image[wire] for wire in self.after.inputs)
        if draft.inputs != graph.inputs:
            names = ([wire.name for wire in side] for side in (graph.inputs, draft.inputs))
            sentence = _sentence(_describe_names("input", *names))
            rebuilder.submit(draft.because(sentence), "change-inputs")


def _match_names(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """By name. Those left over were renamed, if there are as many on both sides."""
    shared = set(old) & set(new)
    lost, gained = ([name for name in side if name not in shared] for side in (old, new))
    renamed = dict(zip(lost, gained, strict=True)) if len(lost) == len(gained) else {}
    return {name: renamed.get(name, name) for name in old if name in shared or renamed}


def _changed_inputs(pairs: Mapping[Wire, Wire]) -> dict[Wire, Wire]:
    """Those with another name, type or default. What a size is called makes no difference."""
    sizes: dict[Dim, Dim] = {}

    def same_dim(old: Dim, new: Dim) -> bool:
        fixed = isinstance(old, int) or isinstance(new, int)
        return old == new if fixed else sizes.setdefault(new, old) == old

    def same(old: Wire, new: Wire) -> bool:
        shapes = old.fact.known_shape or (), new.fact.known_shape or ()
        return _outline(old) == _outline(new) and all(map(same_dim, *shapes))

    return {old: new for old, new in pairs.items() if not same(old, new)}


def _outline(wire: Wire) -> object:
    rank = None if wire.fact.known_shape is None else wire.fact.rank
    return wire.name, wire.fact.known_dtype, rank, content_key(wire.default)


def _describe_input(old: Wire, new: Wire) -> str:
    if old.name != new.name:
        return f"the input {old.name} is renamed {new.name}"
    if str(old.fact) != str(new.fact):
        return f"the input {old.name} changes from {old.fact} to {new.fact}"
    if _outline(old) == _outline(new):
        return f"the input {old.name} now shares a size with another input"
    return f"the default of the input {old.name} changes"


def _describe_names(kind: str, old: Sequence[str], new: Sequence[str]) -> list[str]:
    matched = _match_names(old, new)
    kept = set(matched.values())
    parts = [f"the {kind} {a} is renamed {b}" for a, b in matched.items() if a != b]
    parts += [f"the {kind} {name} is removed" for name in old if name not in matched]
    parts += [f"the {kind} {name} is added" for name in new if name not in kept]
    if not parts and old != new:
        return [f"the order of the {kind}s changes to {listed(new)}"]
    return parts


def _sentence(parts: Sequence[str]) -> str:
    text = listed(parts)
    return f"{text[0].upper()}{text[1:]}."
