"""Which nodes convert between types, and whether one model is a narrower form of another."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import ml_dtypes

from ...graph import FileOp, Graph, Node, Op, Wire
from ...graph.bodies import nodes_within
from ...graph.dtypes import Array, DType, is_float, is_integer
from ...graph.op import content_key
from ...graph.traits import Purpose, Trait

_FEW_BITS = 512  # up to here, bytes that take the place of floats are flags or small numbers
_NEW_SCALES = 3  # and a third of all; an optimizer's fault changes one or two
_SCALE_DRIFT = 4  # the factor by which other data or another method may move a scale
_FEWER_BITS = 0.6  # of a model's levels: 4 bits for 8, and no mere merging of equal weights


def holds_floats(wire: Wire) -> bool:
    return wire.fact.known_dtype is not None and is_float(wire.fact.dtype)


def may_hold_levels(wire: Wire) -> bool:
    dtype = wire.fact.known_dtype
    return dtype is not None and dtype.itemsize == 1 and (is_integer(dtype) or is_float(dtype))


def quantizes(node: Node[Op]) -> bool:
    return Trait.QUANTIZES in node.traits


def dequantizes(node: Node[Op]) -> bool:
    return Trait.DEQUANTIZES in node.traits


def casts(node: Node[Op]) -> bool:
    """Whether it does nothing but change the dtype of its one input."""
    if len(node.inputs) != 1 or len(node.outputs) != 1 or Trait.CONVERTS not in node.traits:
        return False
    was, now = node.inputs[0].fact, node.output.fact
    same_shape = was.known_shape == now.known_shape
    carries = node.traits.uses_as(0, Purpose.CARRIED) or not node.traits.operations
    return same_shape and was.known_dtype != now.known_dtype and carries


def computes_on_levels(node: Node[Op]) -> bool:
    """Whether it is a float op and the dequantizers around it, in one."""
    defined = isinstance(node.op, FileOp) and node.op.kernel and node.op.kernel.define
    return bool(defined) and any(map(may_hold_levels, node.inputs))


@dataclass(frozen=True)
class Narrowing:
    """What the exact model undoes. It is false if that is nothing."""

    floats: Mapping[DType, DType]  # the precise type for each narrow one
    levels: bool

    def __bool__(self) -> bool:
        return bool(self.floats) or self.levels

    def __or__(self, other: "Narrowing") -> "Narrowing":
        return Narrowing({**self.floats, **other.floats}, self.levels or other.levels)

    def precise(self, dtype: DType) -> DType:
        return self.floats.get(dtype, dtype)


class Census:
    """How much of a model is in each type, at any depth."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = list(nodes_within(graph.nodes))
        wires = [wire for node in self._nodes for wire in node.outputs]
        self.floats = Counter(wire.fact.dtype for wire in wires if holds_floats(wire))
        self.interface = Counter(
            x.fact.known_dtype for x in (*graph.inputs, *graph.outputs.values())
        )
        # Tools copy and merge constants freely, and scales and zero points are mostly vectors.
        self._matrices = [wire for wire in wires if wire.node.is_literal and wire.fact.rank > 1]
        short = (node for node in self._nodes if any(map(_is_short, node.inputs)))
        self.quantized = any(dequantizes(node) or computes_on_levels(node) for node in short)

    def _distinct(self, wanted: Callable[[Wire], bool]) -> Iterable[Array]:
        values = (wire.fact.constant() for wire in self._matrices if wanted(wire))
        return {content_key(value): value for value in values}.values()

    @cached_property
    def weights(self) -> int:
        """How many are floats."""
        return sum(value.size for value in self._distinct(holds_floats))

    @cached_property
    def level_bits(self) -> int:
        return sum(map(_bits, self._distinct(may_hold_levels)))

    @cached_property
    def computed(self) -> Counter[DType]:
        """The results of arithmetic in each float type."""
        return Counter(
            node.output.fact.dtype
            for node in self._nodes
            if holds_floats(node.output) and not node.op.bodies and node.traits.operations
        )

    @cached_property
    def casts(self) -> set[frozenset[DType | None]]:
        """The pairs of types between which it converts, either way."""
        converting = (node for node in self._nodes if Trait.CONVERTS in node.traits)
        ends = ((*node.inputs[:1], node.output) for node in converting)
        return {frozenset(wire.fact.known_dtype for wire in wires) for wires in ends}

    @cached_property
    def scales(self) -> list[float]:
        """The distinct ones that stand for a whole tensor, in ascending order."""
        coding = (n for n in self._nodes if quantizes(n) or dequantizes(n) or computes_on_levels(n))
        values = (x.fact.value for node in coding for x in node.inputs[1:] if holds_floats(x))
        return sorted({float(x.item()) for x in values if x is not None and x.size == 1})

    @property
    def usual(self) -> DType | None:
        """The float type that most of it is in."""
        if len(self.floats) < 2:
            return next(iter(self.floats), None)
        return max(self.floats, key=lambda dtype: (self.computed[dtype], self.floats[dtype]))

    def only_scalars(self, narrowing: Narrowing) -> bool:
        """Whether nothing is in the narrow floats but single numbers, such as an epsilon."""
        wires = (wire for node in self._nodes for wire in node.outputs)
        narrow = (wire.fact for wire in wires if wire.fact.known_dtype in narrowing.floats)
        return all(fact.value is not None and fact.value.size == 1 for fact in narrow)

    def has(self, narrowing: Narrowing) -> bool:
        return (narrowing.levels and self.quantized) or any(
            t in self.floats for t in narrowing.floats
        )


def _is_short(wire: Wire) -> bool:
    dtype = wire.fact.known_dtype
    return may_hold_levels(wire) or (dtype is not None and is_integer(dtype) and dtype.itemsize < 4)


def _bits(levels: Array) -> int:
    return levels.size * (ml_dtypes.iinfo(levels.dtype).bits if is_integer(levels.dtype) else 8)


def narrowing(first: Census, second: Census) -> Narrowing:
    """Where the second model is narrower than the first.

    Optimizers fuse and move the casts and quantizers of a model that has some. That is no
    conversion, so there it takes arithmetic that changes its type, or weights that become levels.
    """
    if not first.floats:
        return Narrowing({}, False)
    floats = {t: precise for t in second.floats if (precise := _narrowed_from(first, second, t))}
    gained = second.level_bits > first.level_bits and second.weights < first.weights
    if not first.quantized:
        return Narrowing(floats, second.quantized or (gained and second.level_bits > _FEW_BITS))
    lost = first.level_bits - second.level_bits
    unfolded = 8 * (second.weights - first.weights) < lost / 2
    halved = second.level_bits < _FEWER_BITS * first.level_bits and unfolded
    return Narrowing(floats, second.quantized and (gained or halved))


def recalibrated(first: Census, second: Census) -> bool:
    """Whether many scales are new, and all are of the size that they had."""
    if not (first.quantized and second.quantized):
        return False
    old, new = first.scales, second.scales
    changed = min(len(set(new) - set(old)), len(set(old) - set(new)))
    if changed < max(_NEW_SCALES, len(old) / 3):
        return False
    pairs = ((old[place * len(old) // len(new)], now) for place, now in enumerate(new))
    return all(was / _SCALE_DRIFT <= now <= was * _SCALE_DRIFT for was, now in pairs)


def _may_stand_for(first: Census, second: Census, dtype: DType, precise: DType) -> bool:
    """Not if the two types only occur in parts that have nothing to do with each other."""
    tallies = (first.interface, second.interface), (first.computed, second.computed)
    moved = any(new[dtype] > old[dtype] and new[precise] < old[precise] for old, new in tallies)
    pair = frozenset((dtype, precise))
    return moved or precise not in second.floats or pair in first.casts | second.casts


def _narrowed_from(first: Census, second: Census, dtype: DType) -> DType | None:
    wider = [t for t in first.floats if t != dtype and t.itemsize >= dtype.itemsize]
    wider = [t for t in wider if _may_stand_for(first, second, dtype, t)]
    if not wider:
        return None
    shrunk = first.computed - second.computed
    precise = max(wider, key=lambda t: (t in shrunk, t == first.usual, first.floats[t]))
    if dtype not in first.floats:
        widened = precise not in shrunk and any(t.itemsize < dtype.itemsize for t in shrunk)
        return None if widened else precise
    # A rewrite in one part of a mixed model also tips the balance, but moves nothing across.
    old, new = (
        (first.computed, second.computed) if first.computed else (first.floats, second.floats)
    )
    gained, lost = new[dtype] - old[dtype], old[precise] - new[precise]
    tipped = (first.usual, second.usual) == (precise, dtype)
    retyped = bool(first.computed) and gained == lost and dtype.itemsize < 4
    return precise if min(gained, lost) > 0 and (tipped or retyped) else None
