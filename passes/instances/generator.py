"""Random graphs, each of a few parts that are planted on one another's wires.

A part is a single op, a motif, the pattern of a rule under test, or a host with parts inside it.
Each choice is recorded under a key that begins with the place of its part. A variation makes the
same choices but for a few, so that the parts around a change stay as they were if they still fit.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np

from ...graph import Fact, FileOp, Graph, InputError, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.formats import op_catalog
from ..rule import Rule
from .choices import Choices, Key, Record, Unfit
from .draft import Draft, Style
from .drawing import PatternDrawer
from .hosts import HostDrawer
from .mentions import Literals
from .motifs import MOTIFS
from .repertoire import CONTAINERS, single_op
from .steering import Hint, twins
from .values import DTYPES

_DTYPES = dict(zip(DTYPES, (70, 4, 4, 13, 4, 2, 1, 2), strict=True))
_PARTS = {1: 3, 2: 4, 3: 3, 4: 2, 5: 1}
_KINDS = {
    "op": 42,
    "motif": 55,
    "twins": 3,
    "sequence": 1.5,
    "If": 2.5,
    "Loop": 1.5,
    "Scan": 1,
    "call": 1,
}
_STEERED = 150  # the weight of the rules under test, beside those of `_KINDS`
_TIED = 0.08  # the chance, after each part, that some weight gets a second reader
_ENOUGH = 10  # operations, after which no part is added
_DEEPEST = 2  # bodies in bodies
_PATTERN_TRIES, _PART_TRIES = 3, 4
_IDENTIFYING = ("kind", "pattern", "option")  # the choices that say what a part is


@dataclass(frozen=True, eq=False)
class Instance:
    graph: Graph
    record: Record


class Generator:
    def __init__(self, rules: Sequence[Rule] = (), hints: Sequence[Hint] = ()) -> None:
        """The rules under test steer it, and so do any further hints."""
        # Built-in rules are mostly on any op, and the motifs reach them better than their hints.
        unsteered = [None for rule in rules if rule.built_in] * 3
        self._hints = [*map(Hint.of, rules), *hints, *unsteered]
        self._motifs = list(MOTIFS.values())

    @np.errstate(all="ignore")
    def draw(self, seed: int, like: Record | None = None) -> Instance:
        """A pure function of its arguments. With `like`, most of that instance stays."""
        random = Random(seed)
        while True:
            choices = _variation(random, like) if like else Choices(random, {})
            with suppress(Unfit, InputError):
                graph = self._graph(choices)
                if choices.made != like:
                    op_catalog().validate(graph)
                    return Instance(graph, choices.made)

    def _hint(self, choices: Choices) -> Hint | None:
        """The one that the whole graph follows."""
        return choices.pick(("hint", "kind"), self._hints) if self._hints else None

    def _graph(self, choices: Choices) -> Graph:
        style = Style(
            choices.weighted(("opset",), op_catalog().opsets()),
            choices.weighted(("dtype",), _DTYPES),
            free=True,
            symbolic=choices.happens(("symbolic",), 0.4),
            empties=choices.happens(("empties",), 0.04),
            constant_nodes=choices.pick(("constant nodes",), (0, 1, 0.3), 0.6),
        )
        hint = self._hint(choices)
        draft = Draft(choices, hint.literals if hint else Literals(), style)
        self._plant(draft, (), choices.weighted(("parts",), _PARTS), 0)
        return draft.graph(_outputs(draft))

    def _plant(self, draft: Draft, key: Key, count: int, depth: int) -> None:
        nodes = draft.builder.nodes
        start = len(nodes)
        for place in range(count):
            if sum(x.operation_count for x in nodes[start:] if not x.is_literal) >= _ENOUGH:
                break
            with suppress(Unfit):
                draft.attempt(_PART_TRIES, lambda at=place: self._part(draft, (*key, at), depth))
                if draft.happens((*key, place, "tied"), _TIED):
                    draft.attempt(1, lambda at=place: _tie(draft, (*key, at), nodes[start:]))
        if len(nodes) == start:
            raise Unfit("no part fits")

    def _part(self, draft: Draft, key: Key, depth: int) -> None:
        choices, opset = draft.choices, draft.style.opset
        assert opset
        hint = self._hint(choices)
        kinds = {**_KINDS, "steered": _STEERED} if hint else _KINDS
        match kind := choices.weighted((*key, "kind"), kinds):
            case "op" | "twins":
                name = choices.weighted((*key, "pattern"), op_catalog().op_types(opset))
                pattern = single_op(name) if kind == "op" else twins(name, opset)
            case "motif":
                pattern = choices.pick((*key, "pattern"), self._motifs)
            case "steered" if hint:
                pattern = hint.part(choices, key, opset)
            case "sequence":
                pattern = CONTAINERS
            case _:
                self._host(draft, key, kind, depth)
                return
        near = kind in ("motif", "twins", "steered") and choices.happens((*key, "near"), 0.4)
        draft.attempt(_PATTERN_TRIES, lambda: PatternDrawer(pattern, draft, key, near).plant())

    def _host(self, draft: Draft, key: Key, kind: str, depth: int) -> None:
        if depth >= _DEEPEST or (depth and kind == "call"):
            raise Unfit("it lies too deep")

        def plant(inner: Key) -> None:
            count = draft.choices.pick((*inner, "parts"), (1, 2), 0.4)
            self._plant(draft, inner, count, _DEEPEST if kind == "call" else depth + 1)

        host = HostDrawer(draft, key, plant)
        {"If": host.branches, "Loop": host.loop, "Scan": host.scan, "call": host.call}[kind]()


def _tie(draft: Draft, key: Key, among: Sequence[Node[Op]]) -> None:
    """Repeat a node on a new input, with the constants that it has."""
    weighted = [
        node
        for node in among[::-1]
        if isinstance(node.op, FileOp)
        and not isinstance(node.op, BodyOp)
        and len(node.inputs) > 1
        and node.inputs[0].fact.known
        and node.inputs[0].fact.value is None
        and any(fact.value is not None for fact in node.input_facts)
    ]
    node = draft.choices.pick((*key, "tied node"), weighted, 0.3)
    first, *rest = node.inputs
    new = draft.input((*key, "tied input"), Fact(first.fact.dtype, first.fact.shape))
    draft.wires += (wire for wire in draft.add(node.op, [new, *rest]).outputs if wire.fact.known)


def _outputs(draft: Draft) -> list[Wire]:
    """What nothing reads, and now and then a wire that is read too, even an input."""
    read = {wire for node in draft.builder.nodes for wire in node.inputs}
    last = draft.wires[-1]

    def is_output(place: int, wire: Wire) -> bool:
        chance = 0.06 if wire.node.is_operation else 0.01
        return wire is last or (wire not in read) != draft.happens(("output", place), chance)

    return [wire for place, wire in enumerate(draft.wires) if is_output(place, wire)]


def _variation(random: Random, like: Record) -> Choices:
    given = dict(like)
    details = [key for key in like if key[-1] not in _IDENTIFYING]
    changed = set(random.sample(details, min(len(details), random.choice((1, 1, 2, 3)))))
    # Among so many choices, those that change the most would seldom come up.
    for word, chance in ("rank", 0.2), ("parts", 0.15), ("option", 0.15), ("dtype", 0.1):
        if (keys := [key for key in like if key[-1] == word]) and random.random() < chance:
            changed.add(random.choice(keys))
    return Choices(random, given, changed)
