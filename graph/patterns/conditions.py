"""What each part of a pattern asks of a node or a wire, for the matcher and for near misses."""

import dataclasses
import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Any, cast

import numpy as np

from ..dtypes import BOOL, FLOAT32, INT64, Array, DType, digits, is_float
from ..errors import CONFLICTS, Undetermined
from ..expansion import FileOp
from ..facts import Fact
from ..graph import Graph
from ..node import Node, Wire
from ..op import Op, content_key, infer_outputs
from ..ops import AddAxes, Elementwise
from ..traits import Trait
from .language import (
    AnyAttribute,
    AnyConstant,
    AnyNumber,
    AnyWire,
    FixedValue,
    ManyWires,
    OpPattern,
    Pattern,
    WirePattern,
)
from .operators import Operator

Leaf = AnyWire | AnyConstant | AnyNumber | FixedValue
_AXES = frozenset({"axis", "axes", "over", "at"})
COMPUTED = "computed at run time"
"""The value of an attribute that this opset takes as an input, if that is no constant."""


def labels(part: OpPattern) -> tuple[str, ...]:
    """Its node has one of these. For a class of ops there is no telling."""
    if isinstance(part.kind, Operator):
        return part.kind.labels
    return (part.kind,) if isinstance(part.kind, str) else ()


def op_test(pattern: Pattern, part: OpPattern) -> Callable[[Op], bool]:
    name, core = pattern.kinds(part)
    if isinstance(core, type):
        return lambda op: isinstance(op, core)
    names, domain = labels(part) if name else (), part.domain

    def fits(op: Op) -> bool:
        if isinstance(op, FileOp):
            return op.label in names and op.namespace == domain
        return op == core

    return fits


@lru_cache(maxsize=1024)
def commutes(op: Op) -> bool:
    """Up to the sign of a zero, which is left to the checker.

    It is asked of scalars, since a node whose shapes are unknown has only guessed traits.
    """
    for dtype in (FLOAT32, BOOL, INT64):
        with suppress(Undetermined, *CONFLICTS):
            facts = [Fact(dtype, ())] * 2
            traits = op.traits(facts, infer_outputs(op, facts))
            return Trait.COMMUTES in traits or Trait.PICKS in traits
    return False


def rounds_to(wanted: float, found: float, dtype: DType) -> bool:
    """A number that the dtype can hold is only itself. Any other is either of its neighbours."""
    if found == wanted:
        return found != 0 or not is_float(dtype) or _sign(found) == _sign(wanted)
    precision = digits(dtype) if is_float(dtype) else None
    if precision is None or not math.isfinite(wanted):
        return math.isnan(wanted) and math.isnan(found)
    spacing = math.ldexp(1, math.frexp(wanted)[1] - precision)
    return wanted % spacing != 0 and abs(found - wanted) < spacing


def _sign(number: float) -> float:
    return math.copysign(1, number)


def holds(predicate: Callable[[Any], object] | None, value: Any) -> bool:
    try:
        return predicate is None or bool(predicate(value))
    except Undetermined:
        return False


def leaf_value(part: Leaf, wire: Wire, reader: Node[Op]) -> Any:
    """What the part binds at this input of the reader, or None if it does not match there."""
    if isinstance(part, AnyWire):
        return wire if holds(part.where, wire.fact) else None
    value = wire.fact.value
    if value is None:
        return None
    if isinstance(part, AnyConstant):
        return wire if holds(part.where, value) else None
    if value.dtype.kind in "OUS":
        return None
    if isinstance(part, FixedValue) and part.value.ndim:
        pairs = zip(part.value.flat, value.flat, strict=True)
        same = value.shape == part.value.shape
        equal = same and all(rounds_to(a.item(), b.item(), value.dtype) for a, b in pairs)
        return wire if equal else None
    if value.ndim and not (value.size == 1 and acts_as_scalar(value, reader)):
        return None
    if isinstance(part, FixedValue):
        return wire if rounds_to(part.value.item(), value.item(), value.dtype) else None
    return value.item() if holds(part.where, value.item()) else None


def acts_as_scalar(value: Array, reader: Node[Op]) -> bool:
    """Whether the reader broadcasts this one element against an operand of at least its rank."""
    others = (fact for fact in reader.input_facts if fact.value is None or fact.value.size != 1)
    if not any(len(fact.known_shape or ()) >= value.ndim for fact in others):
        return False
    if not isinstance(reader.op, FileOp):
        return isinstance(reader.op, Elementwise)
    wired = reader.op.wired(reader.input_facts)
    steps = [node.op for node in wired.nodes if node.is_operation] if wired else []
    return bool(steps) and all(isinstance(step, Elementwise) for step in steps)


def same_binding(first: Any, second: Any) -> bool:
    """For a name that is used twice. Files often hold one constant several times."""
    if isinstance(first, list) and isinstance(second, list):
        runs = cast("list[list[Any]]", [first, second])
        return len(runs[0]) == len(runs[1]) and all(map(same_binding, *runs))
    if isinstance(first, Wire) and isinstance(second, Wire):
        if first is second or first.fact.value is None or second.fact.value is None:
            return first is second
        first, second = first.fact.value, second.fact.value
    return content_key(first) == content_key(second)


def arrangements(part: OpPattern, node: Node[Op]) -> Sequence[Sequence[Any]]:
    """Each way to give the node's operands to the part's: a wire, None, or a list for `many`."""
    if part.is_variadic:
        return list(_divisions(part.inputs, _arguments(part, node)))
    if (given := _operands(part, node)) is None:
        return []
    swaps = len(given) == 2 and given[0] is not given[1] and commutes(node.op)
    return [given, given[::-1]] if swaps else [given]


def _divisions(parts: Sequence[WirePattern], given: Sequence[Wire | None]) -> Iterator[list[Any]]:
    """An earlier `many` takes as few as it can."""
    if not parts:
        if not any(given):
            yield []
    elif not isinstance(first := parts[0], ManyWires):
        for rest in _divisions(parts[1:], given[1:]):
            yield [given[0] if given else None, *rest]
    else:
        fit = [*takewhile(lambda wire: wire and holds(first.where, wire.fact), given)]
        for size in range(len(fit) + 1) if parts[1:] else [len(fit)]:
            for rest in _divisions(parts[1:], given[size:]):
                yield [fit[:size], *rest]


def _operands(part: OpPattern, node: Node[Op]) -> Sequence[Wire | None] | None:
    """One for each input of the part, with None for one left out. None if the node has more."""
    given, count = _arguments(part, node), len(part.inputs)
    if len(given) == count:
        return given
    return None if any(given[count:]) else [*given[:count], *[None] * (count - len(given))]


def _arguments(part: OpPattern, node: Node[Op]) -> Sequence[Wire | None]:
    """The inputs by position, without those that the part takes by keyword."""
    op = node.op
    if not isinstance(op, FileOp):
        return node.inputs
    given = op.arguments(node.inputs)
    first = 1 if part.is_variadic else len(part.inputs)
    if len(given) > first and part.attributes:
        for position, name in enumerate(op.input_names[: len(given)]):
            if position >= first and name in part.attributes:
                given[position] = None
    return given


def setting(node: Node[Op], name: str) -> Any:
    """An attribute, its default, or the constant input of that name. None if there is none."""
    op = node.op
    value = op.get(name)
    if value is not None or not isinstance(op, FileOp) or name not in op.input_names:
        return value
    wire = dict(zip(op.input_names, op.arguments(node.inputs), strict=False)).get(name)
    if wire is None or wire.fact.value is None:
        return wire and COMPUTED
    array = wire.fact.value
    return array if array.ndim > 1 else tuple(array.tolist()) if array.ndim else array.item()


def setting_fits(part: OpPattern, node: Node[Op], name: str, found: Any) -> bool:
    wanted = part.attributes[name]
    if isinstance(wanted, AnyAttribute):
        return found is not COMPUTED and holds(wanted.where, found)
    if _equal(wanted, found, isinstance(node.op, FileOp)):
        return True
    rank = _axis_rank(node) if name in _AXES else None
    if not rank or wanted is None or found is None or found is COMPUTED:
        return False
    sides = [_from_start(wanted, rank), _from_start(found, rank)]
    # Their order counts only if something else is listed along with them, as in a Slice.
    lists = sum(np.ndim(setting(node, each)) > 0 for each in part.attributes)
    alone = len(part.inputs) == 1 and lists == 1 and not part.others
    return sorted(sides[0]) == sorted(sides[1]) if alone else sides[0] == sides[1]


def _from_start(axes: Any, rank: int) -> list[int]:
    return [int(axis) + rank * int(axis < 0) for axis in np.asarray(axes).flat]


def _axis_rank(node: Node[Op]) -> int | None:
    op = node.op
    adds = op.adds_axes if isinstance(op, FileOp) else isinstance(op, AddAxes)
    shape = (node.outputs if adds or not node.inputs else node.inputs)[0].fact.known_shape
    return None if shape is None else len(shape)


def _equal(wanted: Any, found: Any, rounded: bool) -> bool:
    if type(wanted) is type(found) is int:
        return wanted == found
    if isinstance(wanted, np.ndarray) or isinstance(found, np.ndarray):
        wanted, found = (np.asarray(x).tolist() for x in cast("list[Any]", [wanted, found]))
    if isinstance(wanted, list | tuple):
        items = cast("Sequence[Any]", wanted)
        given = cast("Sequence[Any] | None", found if isinstance(found, list | tuple) else None)
        if given is None or len(given) != len(items):
            return False
        return all(map(_equal, items, given, [rounded] * len(items)))
    if rounded and isinstance(found, float) and isinstance(wanted, int | float):
        return rounds_to(wanted, found, FLOAT32)  # files hold their attributes in 32 bits
    return bool(wanted == found)


def unnamed_settings(part: OpPattern, op: Op) -> dict[str, Any]:
    given = op.settings()
    return {name: given[name] for name in op.readable_settings() if name not in part.attributes}


def unusual_setting(part: OpPattern, op: Op) -> str | None:
    """An attribute that the part does not name, and that is not at its default."""
    if isinstance(op, FileOp):
        for name, value in op.settings().items():
            usual = name in part.attributes or _equal(op.defaults().get(name), value, True)
            if not usual and name in op.notable_settings():
                return name
        return None
    for name, default in _defaults(type(op)):
        if name not in part.attributes and not _equal(default, getattr(op, name), False):
            return name
    return None


@lru_cache
def _defaults(kind: type[Op]) -> list[tuple[str, Any]]:
    fields = dataclasses.fields(kind)
    return [(each.name, each.default) for each in fields if each.default is not dataclasses.MISSING]


def leaked(graph: Graph, nodes: Sequence[Node[Op]], roots: Container[Wire]) -> Wire | None:
    """A wire inside the match that is needed outside it."""
    for node in nodes:
        for wire in node.outputs:
            if wire not in roots:
                for reader in wire.readers:
                    if reader not in nodes:
                        return wire
                if graph.is_output(wire):
                    return wire
    return None


def fed_back(nodes: Sequence[Node[Op]], roots: Sequence[Wire]) -> Wire | None:
    """A root that an input of the match is computed from. Replacing it would make a cycle."""
    inside, floor = set(nodes), min(root.node.rank for root in roots)
    stack = [wire.node for node in nodes for wire in node.inputs if wire.node not in inside]
    seen = set(stack)
    while stack:
        for wire in stack.pop().inputs:
            if wire in roots:
                return wire
            if wire.node.rank >= floor and wire.node not in seen:
                seen.add(wire.node)
                stack.append(wire.node)
    return None


def root_candidates(links: Iterable[tuple[Any, int]]) -> list[Wire]:
    """The wires that lie so many nodes below these wires or nodes, oldest first."""
    found: dict[Wire, None] = {}
    for start, depth in links:
        level: Sequence[Wire] = [start] if isinstance(start, Wire) else start.outputs
        for _ in range(depth):
            readers = dict.fromkeys(node for wire in level for node in wire.readers)
            level = [wire for node in readers for wire in node.outputs]
        found |= dict.fromkeys(level)
    return sorted(found, key=lambda wire: (wire.node.id, wire.slot))
