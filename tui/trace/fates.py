"""What became of each node, over however many steps it took.

A rewrite tells little by itself: `Conv, Sub, Mul, Add → Conv` does not say that the last three were
a BatchNormalization. So every node stands for an *origin*, and hands it on to the nodes that take
its place. An origin's fate is sealed by the patch that removes the last of them:

    step 1  BatchNormalization b → Sqrt, Mul, Add   all three stand for b, which is expanded
    step 2  Sqrt → a constant                       two are left
    step 3  Conv c, Mul, Add → Conv                 c goes on; b is folded into Conv
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .records import NodeRecord

Verb = Literal[
    "fused", "folded", "replaced", "expanded", "split", "added", "merged", "removed", "known"
]
_MOST_NAMED = 3  # kinds of op that a patch makes; with more, it is many rewrites in one


class Fate(NamedTuple):
    verb: Verb
    into: tuple[str, ...] = ()  # ops


Tally = Mapping[tuple[Fate, str], int]  # how many nodes of each op have met each fate


@dataclass(eq=False, slots=True)
class _Origin:
    op: str
    fate: Fate | None = None
    holders: int = 1
    is_new: bool = False  # a step brought it in, in the place of nothing


class Fates:
    def __init__(self, label: Callable[[NodeRecord], str]) -> None:
        self._label = label
        self._origins: dict[int, _Origin] = {}  # a node that is not here is its own
        self.computing: set[str] = set()  # the ops that were seen to do arithmetic
        self.tally = Counter[tuple[Fate, str]]()

    def _set(self, origin: _Origin, fate: Fate | None) -> None:
        if origin.fate:
            self.tally[origin.fate, origin.op] -= 1
        if fate:
            self.tally[fate, origin.op] += 1
        origin.fate = fate

    def take(self, old: Sequence[NodeRecord], made: Sequence[NodeRecord], lowers: bool) -> None:
        """One patch. If it `lowers`, it only writes an op of the file in core ops."""
        label = self._label
        old = [node for node in old if node.kind != "const"]
        origins = {n.id: self._origins.pop(n.id, None) or _Origin(label(n)) for n in old}
        self.computing.update(origins[node.id].op for node in old if node.operations)
        new = [node for node in made if node.kind in ("op", "shape")]
        major = [node for node in old if not node.minor] or old
        if lowers and new and len(major) == 1:
            origin = origins[major[0].id]
            self._hand_on(origin, new)
            if [label(node) for node in new] != [origin.op] and not origin.is_new:
                self._set(origin, Fate("expanded"))
            new, made, strangers = [], (), list[NodeRecord]()
        else:
            strangers = self._pair(old, new, origins)
        for origin in origins.values():
            origin.holders -= 1
        ended = [origin for origin in dict.fromkeys(origins.values()) if not origin.holders]
        into = tuple(sorted({label(node) for node in new if not node.minor}))
        if not strangers and len(new) > sum(label(node) in into for node in old):
            into = ()  # what stays is cut in pieces, and takes in nothing
        known = any(node.minor for node in made) and all(node.minor for node in new)
        for origin in ended:
            fate = _fate(origin.op, into, known, len(major), bool(strangers))
            self._set(origin, None if origin.is_new else fate)
        for node in strangers:
            origin = self._origins[node.id] = _Origin(label(node), is_new=node.minor or not ended)
            self._set(origin, None if ended or node.minor else Fate("added"))

    def _hand_on(self, origin: _Origin, nodes: Sequence[NodeRecord]) -> None:
        origin.holders += len(nodes)
        self._origins.update((node.id, origin) for node in nodes)

    def _pair(
        self, old: Sequence[NodeRecord], new: Sequence[NodeRecord], origins: Mapping[int, _Origin]
    ) -> list[NodeRecord]:
        """Each new node follows an old one of its op. Returns those for which there is none."""
        peers: dict[str, list[_Origin]] = {}
        for node in reversed(old):
            peers.setdefault(self._label(node), []).append(origins[node.id])
        taken = Counter[str]()
        strangers: list[NodeRecord] = []
        for node in new:
            if not (alike := peers.get(op := self._label(node))):
                strangers.append(node)
                continue
            origin = alike[taken[op] % len(alike)]
            self._hand_on(origin, [node])
            taken[op] += 1
            if taken[op] > len(alike) and node.operations and not origin.fate:
                self._set(origin, Fate("split"))
        return strangers


def _fate(op: str, into: tuple[str, ...], known: bool, taken: int, is_other: bool) -> Fate:
    """`is_other` if the patch makes an op that it does not take."""
    if not into:
        return Fate("known" if known else "removed")
    if op in into:
        return Fate("merged")
    if len(into) > _MOST_NAMED:
        return Fate("replaced")
    if not is_other:
        return Fate("folded", into)
    return Fate("fused" if len(into) == 1 and taken > 1 else "replaced", into)
