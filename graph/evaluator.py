"""Running nodes on numpy arrays."""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from .dtypes import Array, widened
from .errors import EvaluationError, FactError, TooLarge, Undetermined
from .facts import Fact
from .feeds import bind_inputs
from .graph import Graph
from .node import Node, Wire
from .op import Context, Op
from .ops import Binary, EinSum, Gather, Iff
from .symbolic import Expr, value_of

# How numpy and the kernels refuse shapes, indices and attributes that do not fit.
_REJECTIONS = (FactError, Undetermined, ArithmeticError, IndexError, TypeError, ValueError)


def evaluate(graph: Graph, inputs: Mapping[str, Any], seed: int = 0) -> dict[str, Array]:
    """The model's outputs by name. `seed` drives its random ops."""
    values, sizes = bind_inputs(graph, inputs)
    results = compute(list(graph.outputs.values()), values, Context(sizes, seed))
    return dict(zip(graph.outputs, results, strict=True))


def compute(
    wanted: Sequence[Wire],
    values: MutableMapping[Wire, Array],
    context: Context,
    *,
    keep: bool = False,
) -> list[Array]:
    """Run what `values` lacks. With `keep`, it gains every wire on the way."""
    with np.errstate(all="ignore"):
        return run_nodes(schedule(wanted, values), wanted, values, context, keep=keep)


def run_nodes(
    nodes: Sequence[Node[Op]],
    wanted: Sequence[Wire],
    values: MutableMapping[Wire, Array],
    context: Context,
    *,
    keep: bool = False,
    run: Callable[[Node[Op], Sequence[Array], Context], Sequence[Array]] | None = None,
) -> list[Array]:
    """The nodes in order, by `run` or else by `run_node`. A value goes after its last use."""
    reads = () if keep or len(nodes) == 1 else (wire for node in nodes for wire in node.inputs)
    uses = Counter(wire for wire in reads if wire not in values)
    for wire in wanted:
        del uses[wire]
    for node in nodes:
        results = (run or run_node)(node, [values[wire] for wire in node.inputs], context)
        values.update(zip(node.outputs, results, strict=True))
        for wire in node.inputs:
            if wire in uses:
                uses[wire] -= 1
                if not uses[wire]:
                    del values[wire]
    return [values[wire] for wire in wanted]


def schedule(wanted: Iterable[Wire], known: Container[Wire] = ()) -> list[Node[Op]]:
    """The nodes between the known wires and the wanted ones, producers first."""
    order: list[Node[Op]] = []
    seen: set[Node[Op]] = set()
    stack = [(wire.node, False) for wire in wanted if wire not in known][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(wire.node, False) for wire in reversed(node.inputs) if wire not in known]
    return order


def run_node(node: Node[Op], inputs: Sequence[Array], context: Context) -> list[Array]:
    """Raises an EvaluationError that names the node. The caller silences numpy's warnings."""
    try:
        if node.is_operation:
            _guard_size(node, inputs, context)
        results = [np.asarray(x) if np.isscalar(x) else x for x in node.op.run(inputs, context)]
    except EvaluationError as error:
        raise type(error)(f"{node}: {error}") from error
    except MemoryError as error:
        raise TooLarge(f"{node}: out of memory") from error
    except _REJECTIONS as error:
        raise EvaluationError(f"{node}: {error}") from error
    if context.wide:  # a sequence is a list, and an empty optional is None
        return [widened(x) if hasattr(x, "dtype") else x for x in results]
    return results


def _guard_size(node: Node[Op], inputs: Sequence[Array], context: Context) -> None:
    """Refuse before the memory is taken."""
    for wire in node.outputs:
        fact = wire.fact
        if not fact.known:
            continue
        if any(isinstance(dim, Expr) and dim.runtime for dim in fact.shape):
            if not isinstance(node.op, Binary | Iff | EinSum | Gather):
                continue  # only these outgrow their inputs by more than a known factor
            (fact,) = node.op.infer([Fact(array.dtype, array.shape) for array in inputs])
        try:
            count = math.prod([value_of(dim, context.sizes) for dim in fact.shape])
        except (KeyError, ZeroDivisionError):
            continue
        if count * fact.dtype.itemsize > context.max_bytes:
            raise TooLarge(f"its result would take {count * fact.dtype.itemsize >> 20} MB")
