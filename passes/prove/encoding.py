"""The wires of a rewrite as functions from a position to a term.

A core op gives its element, and a file op the elements of its expansion. Any other op is an
unknown function of all its inputs, which still tells that equal inputs give equal results. Whether
such an op accepts its inputs is one more unknown function of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...graph import Fact, FileOp, Node, Op, Undetermined, Wire
from ...graph.axes import AxesMapping
from ...graph.dtypes import BOOL
from ...graph.element import Element, Lookup, Read, coordinates, opaque, parts
from ...graph.expansion import Wired
from ...graph.ops import Const, Item, Pack, Sizes
from ...graph.requirements import Requirement, equal_dims
from ...graph.symbolic import Dim, Symbol, symbols_of
from .arithmetic import ScalarTerms
from .constants import Constants
from .reading import ElementReader, Reader
from .terms import Term


@dataclass(frozen=True, eq=False)
class Encoded:
    fact: Fact
    read: Reader
    items: Sequence[Encoded] | None = None  # of a sequence


class Indices(NamedTuple):
    """Elements that must be positions on an axis."""

    tensor: Encoded
    fixed: Mapping[int, int]  # they are only those at these places of the tensor's axes
    length: Dim
    all_read: bool  # if not, the op may run although some of them are no such positions


@dataclass
class Needs:
    """What some nodes need in order to run."""

    sizes: list[Requirement] = field(default_factory=list[Requirement])
    indices: list[Indices] = field(default_factory=list[Indices])
    accepted: list[Encoded] = field(default_factory=list[Encoded])  # a boolean for each opaque op

    @staticmethod
    def joined(several: Iterable[Needs]) -> Needs:
        total = Needs()
        for needs in several:
            total.sizes += needs.sizes
            total.indices += needs.indices
            total.accepted += needs.accepted
        return total


class Encoder:
    """Raises Undetermined for what cannot be put into terms."""

    def __init__(self, terms: ScalarTerms) -> None:
        self.terms = terms
        self.tensors: dict[Wire, Encoded] = {}
        self.needs: dict[Node[Op], Needs] = {}
        self._constants = Constants(terms)

    def unknown(self, name: Hashable, fact: Fact) -> Encoded:
        """A tensor of which only its fact is known."""
        if fact.value is not None:
            return Encoded(fact, self._constants.reader(fact.value))
        if fact.symbolic is not None:
            sizes = Sizes(tuple(fact.dims()), fact.symbolic.shape, fact.dtype)
            return self._tensor(sizes.element([], fact), [], [], fact)
        items = [self.unknown((name, k), each) for k, each in enumerate(fact.items or ())] or None
        return Encoded(fact, lambda at: self.terms.unknown(name, fact.dtype, *at), items)

    def add(self, nodes: Iterable[Node[Op]], originals: Mapping[Wire, Wire]) -> None:
        for node in nodes:
            if node.output not in self.tensors:
                self.needs[node] = needs = Needs()
                inputs = [self.tensors[wire] for wire in node.inputs]
                results = self._results(node, inputs, needs, originals.get(node.output))
                self.tensors.update(zip(node.outputs, results, strict=True))

    def _results(
        self, node: Node[Op], inputs: Sequence[Encoded], needs: Needs, original: Wire | None
    ) -> Sequence[Encoded]:
        op, facts = node.op, node.input_facts
        if isinstance(op, Const):
            return [self.unknown(None, Fact.of(op.value))]
        if isinstance(op, Pack | Item):
            return [_packed(node, inputs)]
        if wired := _expansion(node):
            return self._expanded(node, wired, inputs, needs)
        needs.sizes += op.requires(facts, node.output.fact)
        if op.pure and (element := node.element):
            needs.indices += _indices(element, inputs, node.output.fact)
            return [self._tensor(element, inputs, facts, node.output.fact)]
        # Two runs of an impure op are alike only if they are one node, or draw from one stream.
        name = op if op.pure or op.stream else original or node
        needs.accepted.append(self._opaque((op, "accepts"), inputs, facts, Fact(BOOL, ())))
        return [self._opaque((name, wire.slot), inputs, facts, wire.fact) for wire in node.outputs]

    def _expanded(
        self, node: Node[Op], wired: Wired, inputs: Sequence[Encoded], needs: Needs
    ) -> list[Encoded]:
        inner = dict(zip(wired.inputs, inputs, strict=True))
        for each in wired.nodes:
            results = self._results(each, [inner[wire] for wire in each.inputs], needs, None)
            inner.update(zip(each.outputs, results, strict=True))
        needs.sizes += wired.demanded
        for wire, own in zip(wired.outputs, node.outputs, strict=True):
            if wire.fact.items is None:
                needs.sizes += equal_dims(wire.fact.shape, own.fact.shape)
        return [inner[wire] for wire in wired.outputs]

    def _opaque(
        self, name: Hashable, inputs: Sequence[Encoded], facts: Sequence[Fact], output: Fact
    ) -> Encoded:
        whole = AxesMapping(tuple((None,) * fact.rank for fact in facts), (None,) * output.rank)
        return self._tensor(opaque(name, whole, facts, output), inputs, facts, output)

    def _tensor(
        self, element: Element, inputs: Sequence[Encoded], facts: Sequence[Fact], output: Fact
    ) -> Encoded:
        reading = ElementReader(self.terms, element, [each.read for each in inputs], facts, output)
        return Encoded(output, reading.at)


def _expansion(node: Node[Op]) -> Wired | None:
    """None if sizes that depend on the data arise in it: nodes share a wiring, but not those."""
    op, facts = node.op, node.input_facts
    if not isinstance(op, FileOp) or not op.pure or op.unsettled(facts):
        return None
    wired = op.wired(facts)
    if wired is None:
        return None
    arising = _runtime_sizes(wire.fact for each in wired.nodes for wire in each.outputs)
    return None if arising - _runtime_sizes(facts) else wired


def _runtime_sizes(facts: Iterable[Fact]) -> set[Symbol]:
    found: set[Symbol] = set()
    for fact in facts:
        dims = [*(fact.known_shape or ()), *(() if fact.symbolic is None else fact.dims())]
        found.update(each for each in symbols_of(dims) if each.runtime)
        found |= _runtime_sizes(fact.items or ())
    return found


def _indices(element: Element, inputs: Sequence[Encoded], output: Fact) -> Iterator[Indices]:
    whole: dict[Dim | Lookup, Dim] = dict(zip(coordinates(output.rank), output.shape, strict=True))
    for read in (part for part in parts(element) if isinstance(part, Read)):
        for place, length in zip(read.at, inputs[read.slot].fact.shape, strict=True):
            if not isinstance(place, Lookup):
                continue
            tensor, at = inputs[place.index.slot], place.index.at
            fixed = {axis: each for axis, each in enumerate(at) if isinstance(each, int)}
            free = {at[k]: n for k, n in enumerate(tensor.fact.shape) if k not in fixed}
            covered = len(free) + len(fixed) == len(at) and free.items() <= whole.items()
            yield Indices(tensor, fixed, length, covered and read is element)


def _packed(node: Node[Op], inputs: Sequence[Encoded]) -> Encoded:
    def no_elements(at: Sequence[Term]) -> Term:
        raise Undetermined("a sequence has no elements")

    if not isinstance(node.op, Item):
        return Encoded(node.output.fact, no_elements, inputs)
    if inputs[0].items is None:
        raise Undetermined("the length of a sequence is not known")
    return inputs[0].items[node.op.index]
