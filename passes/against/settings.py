"""The settings and constants that a rewrite changes, also where the ops are not the same.

A fused op may hold as a default what the old nodes had as a constant. So both sides are lowered,
and their float scalars are compared by the op that reads each:

    old: ..., Add(variance, 1e-05), ...      new: LayerNormalization, lowered: ..., Add(v, 1e-12)

One scalar leaves an Add and one enters. A setting with either value lends its name: `epsilon`.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...graph import FileOp, Node, Op, Undetermined
from ...graph.dtypes import is_float
from ...graph.errors import CONFLICTS
from ...graph.op import content_key, show_setting
from ...graph.ops import Reduce

_MOST_NODES = 64  # in a larger rewrite, two scalars are hardly each other's counterpart


def differing_settings(old: Op, new: Op) -> Iterator[tuple[str, Any, Any]]:
    """Each name, with both values. A default counts if the other op has such a setting, too."""
    shared = {name: None for name in old.defaults() if name in new.defaults()}
    for name in old.settings() | new.settings() | shared:
        if content_key(old.get(name)) != content_key(new.get(name)):
            yield name, _named(old, name), _named(new, name)


def _named(op: Op, name: str) -> Any:
    """A setting, or the word for it if it is a code, such as a type's."""
    word = op.readable_settings().get(name)
    return word if isinstance(word, str) else op.get(name)


def changed_settings(old: Sequence[Node[Op]], new: Sequence[Node[Op]]) -> list[str]:
    """Such as `epsilon 1e-05 → 1e-12 (the default)`."""
    if len(old) + len(new) > _MOST_NODES:
        return []
    before, after = list(_with_expansions(old)), list(_with_expansions(new))
    changes = [*_between_like_ops(before, after)]
    gained = _scalars(after)
    for op, values in _scalars(before).items():
        was, now = [*(values - gained[op]).elements()], [*(gained[op] - values).elements()]
        if len(was) == len(now) == 1:
            name = _name_of(now[0], after) or _name_of(was[0], before) or "the constant"
            changes.append((name, was[0], now[0]))
    defaulted = {name for n in after if isinstance(n.op, FileOp) for name in _all(n.op)}
    defaulted.difference_update(*(node.op.settings() for node in new))
    sentences = (
        f"{name} {show_setting(was)} → {show_setting(now)}" + " (the default)" * (name in defaulted)
        for name, was, now in changes
        if show_setting(was) != show_setting(now)
    )
    return list(dict.fromkeys(sentences))


def _with_expansions(nodes: Sequence[Node[Op]]) -> Iterator[Node[Op]]:
    for node in nodes:
        yield node
        if isinstance(node.op, FileOp):
            with suppress(Undetermined, *CONFLICTS):
                wired = node.op.wire_alone([wire.fact for wire in node.inputs])
                yield from _with_expansions(wired.nodes)


def _between_like_ops(
    old: Sequence[Node[Op]], new: Sequence[Node[Op]]
) -> Iterator[tuple[str, Any, Any]]:
    """Where each side has just one op of a kind on one shape. Of core ops, only reductions.

    If a file op is split in two, or two are joined, none of them is another's counterpart.
    """
    counts = [Counter(n.op.label for n in side if isinstance(n.op, FileOp)) for side in (old, new)]
    sides: dict[Hashable, tuple[set[Op], set[Op]]] = defaultdict(lambda: (set(), set()))
    for side, nodes in enumerate((old, new)):
        for node in nodes:
            paired = counts[0][node.op.label] == counts[1][node.op.label]
            if node.inputs and paired and isinstance(node.op, FileOp | Reduce):
                kind = type(node.op), node.op.label, node.inputs[0].fact.known_shape
                sides[kind][side].add(node.op)
    for was, now in sides.values():
        if len(was) == len(now) == 1:
            for name, mine, theirs in differing_settings(op := was.pop(), now.pop()):
                if mine is not None and theirs is not None:
                    yield f"{op.label} {name}" if isinstance(op, Reduce) else name, mine, theirs


def _scalars(nodes: Sequence[Node[Op]]) -> dict[Op, Counter[float]]:
    found: dict[Op, Counter[float]] = defaultdict(Counter)
    for node in nodes:
        for value in () if isinstance(node.op, FileOp) else (w.fact.value for w in node.inputs):
            if value is not None and value.size == 1 and is_float(value.dtype):
                found[node.op][float(f"{float(value.item()):.6g}")] += 1
    return found


def _name_of(value: float, nodes: Sequence[Node[Op]]) -> str:
    settings = (each for node in nodes for each in _all(node.op).items())
    named = (n for n, own in settings if isinstance(own, float) and np.isclose(own, value, atol=0))
    return next(named, "")


def _all(op: Op) -> dict[str, Any]:
    return op.defaults() | op.settings()
