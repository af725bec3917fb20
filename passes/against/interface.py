"""Matching the inputs and outputs of two models."""

from collections.abc import Sequence

from ...graph import Graph, Wire
from ...graph.op import content_key
from ...graph.ops import Source
from ...graph.symbolic import Dim
from ..wording import listed


def match_names(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """By name. Those left over were renamed, if there are as many on both sides."""
    shared = set(old) & set(new)
    lost, gained = ([name for name in side if name not in shared] for side in (old, new))
    renamed = dict(zip(lost, gained, strict=True)) if len(lost) == len(gained) else {}
    return {name: renamed.get(name, name) for name in old if name in shared or renamed}


def match_inputs(before: Graph, after: Graph) -> dict[Wire, Wire]:
    old, new = ({wire.name: wire for wire in graph.inputs} for graph in (before, after))
    return {old[a]: new[b] for a, b in match_names(list(old), list(new)).items()}


def changed_inputs(pairs: dict[Wire, Wire]) -> list[Wire]:
    """Those with another name, type or default. What a size is called makes no difference."""
    sizes: dict[Dim, Dim] = {}

    def same_dim(old: Dim, new: Dim) -> bool:
        fixed = isinstance(old, int) or isinstance(new, int)
        return old == new if fixed else sizes.setdefault(new, old) == old

    def same(old: Wire, new: Wire) -> bool:
        mine, theirs = old.fact.known_shape, new.fact.known_shape
        if _outline(old) != _outline(new) or (mine is None) != (theirs is None):
            return False
        return all(map(same_dim, mine or (), theirs or ()))

    return [old for old, new in pairs.items() if not same(old, new)]


def _outline(wire: Wire) -> object:
    op, fact = wire.node.op, wire.fact
    default = op.default if isinstance(op, Source) else None
    return wire.name, fact.known_dtype, len(fact.known_shape or ()), content_key(default)


def describe_input(old: Wire, new: Wire) -> str:
    if old.name != new.name:
        return f"the input {old.name} is renamed {new.name}"
    if str(old.fact) != str(new.fact):
        return f"the input {old.name} changes from {old.fact} to {new.fact}"
    return f"the default of the input {old.name} changes"


def describe_lists(kind: str, old: Sequence[str], new: Sequence[str]) -> str:
    """How the names of the inputs or outputs differ, or an empty string."""
    matched = match_names(old, new)
    kept = set(matched.values())
    parts = [f"the {kind} {a} is renamed {b}" for a, b in matched.items() if a != b]
    parts += [f"the {kind} {name} is removed" for name in old if name not in matched]
    parts += [f"the {kind} {name} is added" for name in new if name not in kept]
    if not parts and list(old) != list(new):
        return f"the order of the {kind}s changes to {', '.join(new)}"
    return listed(parts)
