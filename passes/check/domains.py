"""What a graph tells about its inputs: which values are valid, and which are worth a try."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...graph import FileOp, Node, Op, Wire
from ...graph.dtypes import BOOL, is_float, is_integer
from ...graph.ops import Gather
from ...graph.symbolic import Dim, Expr, integers_in
from .traits import MEASURING, MOVING, bodies, kind, with_inner_nodes

_INDEXING = ("gather", "gatherelements", "scatter", "scatterelements")
_COMPARING = ("less", "lessorequal", "greater", "greaterorequal")
_COUNTING = {  # the inputs that become a size or a number of trips
    "affinegrid": (1,),
    "blackmanwindow": (0,),
    "centercroppad": (1,),
    "col2im": (1, 2),
    "hammingwindow": (0,),
    "hannwindow": (0,),
    "resize": (3,),
    "constantofshape": (0,),
    "expand": (1,),
    "loop": (0,),
    "onehot": (1,),
    "pad": (1,),
    "range": (0, 1, 2),
    "reshape": (1,),
    "tile": (1,),
    "topk": (1,),
}
_BOUNDING = (*_COMPARING, "clip", "equal", "max", "min")
_MASK_FILL = -1e8  # below this, a constant stands for minus infinity and is no value to try
_LONGEST_WALK = 400


@dataclass
class Domain:
    """How the graph uses one input."""

    tables: list[Dim] = field(default_factory=list[Dim])  # lengths of the axes that it indexes
    spans: list[Dim] = field(default_factory=list[Dim])  # it is a length within these
    mask: bool = False
    count: bool = False
    divisor: bool = False
    measured: bool = False  # only its shape or dtype is read


def domain_of(source: Wire, readers: dict[Wire, list[Node[Op]]]) -> Domain:
    """Follows the input through the ops that only move or convert it, to those that use it."""
    domain = Domain(mask="mask" in source.name.lower())
    users = readers.get(source, ())
    domain.measured = source.node.is_operation and all(_only_measures(n, source) for n in users)
    domain.measured &= bool(users)
    dtype = source.fact.known_dtype
    if dtype is None or not is_integer(dtype):
        return domain
    wires = [source]
    seen = {source}
    for wire in wires:
        for node in readers.get(wire, ()) if len(wires) < _LONGEST_WALK else ():
            for slot in (k for k, each in enumerate(_arguments(node)) if each is wire):
                onward = [each for each in _use(domain, node, slot, wire) if each not in seen]
                seen.update(onward)
                wires += onward
    return domain


def _only_measures(node: Node[Op], wire: Wire) -> bool:
    return kind(node) in MEASURING or (kind(node) == "castlike" and node.inputs[0] is not wire)


def readers_in(nodes: Iterable[Node[Op]]) -> dict[Wire, list[Node[Op]]]:
    readers: dict[Wire, list[Node[Op]]] = {}
    for node in with_inner_nodes(nodes):
        for wire in node.inputs:
            if wire.fact.known_dtype is None or wire.fact.value is None:
                readers.setdefault(wire, []).append(node)
    return readers


def _arguments(node: Node[Op]) -> Sequence[Wire | None]:
    return node.op.arguments(node.inputs) if isinstance(node.op, FileOp) else node.inputs


def _use(domain: Domain, node: Node[Op], slot: int, wire: Wire) -> Sequence[Wire]:
    """Notes what the node needs of this input, and returns the wires that carry it on."""
    label, shape = kind(node), node.inputs[0].fact.known_shape
    if label in _INDEXING and slot == 1:
        axis = node.op.axis if isinstance(node.op, Gather) else node.op.settings().get("axis", 0)
        domain.tables += [shape[axis]] if shape and -len(shape) <= axis < len(shape) else []
    elif label in ("gathernd", "scatternd") and slot == 1:
        depth = (wire.fact.known_shape or (1,))[-1]
        skipped = node.op.settings().get("batch_dims", 0)
        domain.tables += (shape or ())[skipped:][: depth if isinstance(depth, int) else 1]
    elif label == "embedlayernormalization" and slot < 2:
        table = _arguments(node)[2 + 2 * slot]  # of words or of segments
        domain.tables += (table.fact.known_shape or ())[:1] if table else ()
    elif label in ("softmaxcrossentropyloss", "negativeloglikelihoodloss") and slot == 1:
        domain.tables += (shape or ())[1:2]
    elif (label in ("lstm", "gru", "rnn") and slot == 4) or (label == "reversesequence" and slot):
        domain.spans += (shape or ())[:1]
    elif label in _COMPARING and (span := _range_length(node.inputs[1 - slot])) is not None:
        domain.spans.append(span)
    elif slot in _COUNTING.get(label, ()):
        domain.count = True
    elif label in ("div", "mod", "fmod") and slot == 1:
        domain.divisor = True
    elif label in ("cast", "castlike") and slot == 0:
        domain.mask |= node.output.fact.known_dtype == BOOL
        return node.outputs
    elif label == "concat" or (label in MOVING and slot == 0):
        return node.outputs
    place = node.inputs.index(wire) - len(node.inputs)  # bodies take captured wires last
    return [body.inputs[place] for body in bodies(node) if len(body.inputs) >= -place]


def _range_length(wire: Wire) -> Dim | None:
    while (kind(wire.node) in MOVING or kind(wire.node) == "cast") and wire.node.inputs:
        wire = wire.node.inputs[0]
    value = wire.fact.value
    if value is not None and value.size > 2 and (value.ravel() == np.arange(value.size)).all():
        return value.size
    return wire.fact.shape[0] if kind(wire.node) == "range" and wire.fact.known_shape else None


@dataclass(frozen=True)
class Landmarks:
    """The numbers that a graph mentions. Behaviour changes at these, if anywhere."""

    values: tuple[float, ...]
    lengths: tuple[int, ...]

    @staticmethod
    def of(nodes: Iterable[Node[Op]], taps: Iterable[Wire] = ()) -> Landmarks:
        numbers: dict[float, None] = {}
        lengths: set[int] = set()
        found: list[Any] = [wire.fact.value for wire in taps]
        bounds: list[Any] = []
        for node in with_inner_nodes(nodes):
            found += node.op.settings().values()
            found += (wire.fact.value for wire in node.outputs if node.inputs)
            if kind(node) in _BOUNDING:
                bounds += (*node.op.settings().values(), *(w.fact.value for w in node.inputs))
        thresholds = set(_numbers(bounds))
        for number in _numbers(found):
            if isinstance(number, float) and number <= _MASK_FILL and number not in thresholds:
                continue
            if number and math.isfinite(number):
                numbers[number] = None
                if isinstance(number, int):
                    lengths.add(abs(number))
        return Landmarks(tuple(numbers), tuple(sorted(lengths)))


def _numbers(settings: Iterable[Any]) -> Iterator[float]:
    for setting in settings:
        found: Any = setting
        if isinstance(setting, tuple):
            yield from _numbers(found)
        elif isinstance(setting, np.ndarray | np.generic):
            if found.size <= 8 and is_integer(found.dtype):
                yield from map(int, found.flat)
            elif found.size <= 8 and is_float(found.dtype):
                yield from map(float, found.flat)
        elif isinstance(setting, int | float) and not isinstance(setting, bool):
            yield setting
        elif isinstance(setting, Expr):
            yield from integers_in(setting)
