"""Making a failing case as small as it can be while it fails for the same reason."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...graph import Fact, Graph, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.dtypes import Array
from ...graph.ops import Const, Source
from ...graph.symbolic import is_runtime, symbols_of, value_of
from .case import ReproCase, gap_between, part_of, rebuilt
from .cut import VISIBLE

_PLAIN = 0.01  # a gap this large need not be kept any larger


def shrink(case: ReproCase, overflows: bool = False) -> ReproCase:
    """If it `overflows`, mere rounding in the narrow type is not the same reason."""
    if not case.gap:
        return case  # only an independent definition of the old op sees this fault
    enough = case.gap if overflows else min(case.gap / 4, _PLAIN)
    for candidates in (_fewer_nodes, _smaller_symbols, _shorter_axes):
        while smaller := next((each for each in candidates(case) if each.gap >= enough), None):
            case = smaller
    return case


def _fewer_nodes(case: ReproCase) -> Iterator[ReproCase]:
    """A value that both sides compute alike can be an input instead."""
    old, new = case.values
    for a in _inner_wires(case.before):
        for b in _inner_wires(case.after):
            # Equal values that do not vary may be equal by chance.
            if a in old and _alike(old[a], new.get(b)) and np.unique(old[a]).size > 2:
                yield _fed_with(case, a, b, old[a])


def _inner_wires(graph: Graph) -> list[Wire]:
    wires = [node.output for node in reversed(graph.nodes) if len(node.outputs) == 1]
    inner = [wire for wire in wires if wire.node.inputs and not graph.is_output(wire)]
    return [wire for wire in inner if wire.fact.known and wire.fact.contents is None]


def _alike(old: Array, new: Array | None) -> bool:
    return gap_between(old, new) <= VISIBLE


def _fed_with(case: ReproCase, old: Wire, new: Wire, value: Array) -> ReproCase:
    def side(graph: Graph, wire: Wire, names: set[str] | None = None) -> Graph:
        feeds = {each: each.name for each in graph.inputs} | {wire: old.name}
        ops = {each.name: each.node.op for each in graph.inputs} | {old.name: Source(old.fact)}
        if names is not None:
            feeds = {each: name for each, name in feeds.items() if name in names}
            ops = {name: op for name, op in ops.items() if name in names}
        return part_of(graph, graph.outputs, feeds, ops)

    sides = side(case.before, old), side(case.after, new)
    used = {w.name for graph in sides for w in graph.inputs if graph.is_used(w.node)} | {old.name}
    inputs = {name: array for name, array in case.inputs.items() if name in used}
    return replace(
        case,
        before=side(case.before, old, used),
        after=side(case.after, new, used),
        inputs=inputs | {old.name: value},
    )


def _shorter(length: int) -> list[int]:
    return sorted(each for each in {1, 2, (length + 1) // 2, length - 1} if 0 < each < length)


def _cropped(array: Array, shape: list[int], from_end: bool) -> Array:
    spans = zip(array.shape, shape, strict=True)
    return np.asarray(array[tuple(slice(n - k, n) if from_end else slice(k) for n, k in spans)])


def _smaller_symbols(case: ReproCase) -> Iterator[ReproCase]:
    """Both models claim to work for any of these sizes, so any smaller failing input will do."""
    facts = {wire.name: wire.fact for wire in (*case.after.inputs, *case.before.inputs)}
    shapes = {name: facts[name].shape for name in case.inputs if facts[name].known}
    for symbol in symbols_of(dim for shape in shapes.values() for dim in shape):
        for size in _shorter(case.sizes.get(symbol.name, 0)):
            sizes = {**case.sizes, symbol.name: max(size, symbol.low)}
            wanted = {
                name: [
                    length if is_runtime(dim) else min(value_of(dim, sizes), length)
                    for dim, length in zip(shape, case.inputs[name].shape, strict=True)
                ]
                for name, shape in shapes.items()
            }
            for from_end in (False, True) if sizes != case.sizes else ():
                inputs = {n: _cropped(case.inputs[n], s, from_end) for n, s in wanted.items()}
                yield replace(case, inputs={**case.inputs, **inputs}, sizes=sizes)


def _shorter_axes(case: ReproCase) -> Iterator[ReproCase]:
    """Crop every axis of one length, weights included.

    That makes other models, in which a sound rewrite might fail too. So each side must still give
    the values that it gave, only fewer of them.
    """
    if not all(wire.fact.known for wire in (*case.before.inputs, *case.after.inputs)):
        return
    before, after = case.graphs()
    if any(isinstance(node.op, BodyOp) for node in (*before.nodes, *after.nodes)):
        return  # a body declares sizes of its own
    fixed = replace(case, before=before, after=after)
    arrays = [*case.inputs.values(), *(_weights(node) for node in fixed.before.nodes)]
    lengths = {length for array in arrays if array is not None for length in array.shape}
    for length in sorted(lengths, reverse=True):
        for size in _shorter(length)[:3]:
            for from_end in (False, True):
                crop = partial(_crop_length, length=length, size=size, from_end=from_end)
                smaller = replace(
                    fixed,
                    before=rebuilt(fixed.before, partial(_cropped_op, crop=crop)),
                    after=rebuilt(fixed.after, partial(_cropped_op, crop=crop)),
                    inputs={name: crop(array) for name, array in case.inputs.items()},
                )
                if _same_results(fixed, smaller, crop):
                    yield smaller


def _weights(node: Node[Op]) -> Array | None:
    return None if node.inputs or len(node.outputs) != 1 else node.output.fact.value


def _crop_length(array: Array, length: int, size: int, from_end: bool) -> Array:
    return _cropped(array, [size if n == length else n for n in array.shape], from_end)


def _cropped_op(node: Node[Op], crop: Callable[[Array], Array]) -> Op:
    op, weights = node.op, _weights(node)
    if isinstance(op, Source):
        shape = [value_of(dim, {}) for dim in op.fact.shape]
        fact = Fact(op.fact.dtype, crop(np.broadcast_to(np.zeros(()), shape)).shape)
        return Source(fact, None if op.default is None else crop(op.default))
    return op if weights is None or crop(weights).shape == weights.shape else Const(crop(weights))


def _same_results(case: ReproCase, smaller: ReproCase, crop: Callable[[Array], Array]) -> bool:
    sides = zip(
        (case.before, case.after),
        case.values,
        (smaller.before, smaller.after),
        smaller.values,
        strict=True,
    )
    return all(
        isinstance(old.get(wire), np.ndarray)
        and _alike(crop(old[wire]), new.get(less.outputs[name]))
        for graph, old, less, new in sides
        for name, wire in graph.outputs.items()
    )
