"""Ops that read or write at positions given by a tensor."""

from typing import Any

import numpy as np

from ....axes import AxesMapping
from ....builder import Builder
from ....dtypes import INT64, Array
from ....errors import EvaluationError, FactError, Undetermined
from ....facts import Fact, positive_axis
from ....node import Wire
from ....op import Context
from ....ops import Gather
from ....solver import Solver
from ....symbolic import unknown_dim
from ....traits import Purpose, Traits, Use, moving
from ..op import OnnxOp, expansion, kernel
from .kernel_facts import like_input
from .rule_sets import Tensors, ranks_differ_by, same_dtype

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _gather_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    def ranks(table: int) -> None:
        ranks_differ_by(s, outputs[0], inputs[1], table - 1)

    same_dtype(s, op, inputs, outputs)
    s.given(inputs[0].rank, then=ranks)


def _indexing(op: OnnxOp, table: Fact, indices: Fact, *updates: Fact) -> Traits:
    lengths = table.known_shape or ()
    if op.op_type.endswith("ND"):
        depth = (indices.known_shape or (1,))[-1]
        lengths = lengths[op.get("batch_dims", 0) :][: depth if isinstance(depth, int) else 1]
    else:
        lengths = lengths[op["axis"] :][:1]
    uses = tuple(Use(1, Purpose.INDEX, length) for length in lengths)
    if op.get("reduction", "none") != "none":
        return Traits(uses=uses)
    return moving(*uses, Use(2, Purpose.CARRIED))


@expansion("Gather", rules=_gather_rules, traits=_indexing)
def gather(b: Builder, op: OnnxOp, table: Wire, indices: Wire) -> Wire:
    return b.add(Gather(positive_axis(op["axis"], table.fact.rank)), table, indices)


def _element_index(op: OnnxOp, table: Array, indices: Array) -> tuple[Array, ...]:
    """Each index's own position, but for its value on `axis`."""
    if indices.ndim != table.ndim:
        raise EvaluationError("the indices do not have the rank of the data")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[op["axis"]] = indices
    return tuple(index)


def _elements_facts(op: OnnxOp, table: Fact, indices: Fact) -> Fact:
    return table.reshaped(indices.shape)


def _elements_axes(op: OnnxOp, output: Fact, table: Fact, indices: Fact) -> AxesMapping:
    axis = positive_axis(op["axis"], table.rank)
    pairs = enumerate(zip(table.shape, indices.shape, strict=True))
    labels = tuple(k if k == axis or ours == theirs else None for k, (ours, theirs) in pairs)
    return AxesMapping((tuple(None if k == axis else k for k in labels), labels), labels)


@kernel("GatherElements", facts=_elements_facts, axes=_elements_axes, traits=_indexing)
def gather_elements(context: Context, op: OnnxOp, table: Array, indices: Array) -> Array:
    return table[_element_index(op, table, indices)]


def _addressed(op: OnnxOp, table: Fact, indices: Fact) -> int:
    """How many of the table's leading axes the batch and each index take up."""
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise Undetermined("the length of each index is not known before the run")
    if op.get("batch_dims", 0) + depth > table.rank:
        raise FactError(f"{table} has too few axes for the indices {indices}")
    return op.get("batch_dims", 0) + depth


def _nd_facts(op: OnnxOp, table: Fact, indices: Fact) -> Fact:
    return table.reshaped(indices.shape[:-1] + table.shape[_addressed(op, table, indices) :])


def _nd_axes(op: OnnxOp, output: Fact, table: Fact, indices: Fact) -> AxesMapping | None:
    batch, lead, depth = op.get("batch_dims", 0), indices.rank - 1, indices.shape[-1]
    if table.shape[:batch] != indices.shape[:batch] or not isinstance(depth, int):
        return None
    labels = tuple(range(output.rank))
    return AxesMapping(
        ((*labels[:batch], *[None] * depth, *labels[lead:]), (*labels[:lead], None)), labels
    )


def _nd_index(indices: Array, batch: int = 0) -> tuple[Any, ...]:
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch], *np.moveaxis(indices, -1, 0), ...)


@kernel("GatherND", facts=_nd_facts, axes=_nd_axes, traits=_indexing)
def gather_nd(context: Context, op: OnnxOp, table: Array, indices: Array) -> Array:
    return table[_nd_index(indices, op.get("batch_dims", 0))]


@kernel("Scatter", "ScatterElements", "ScatterND", facts=like_input, traits=_indexing)
def scatter(context: Context, op: OnnxOp, table: Array, indices: Array, updates: Array) -> Array:
    if op.op_type == "ScatterND":
        index, shape = _nd_index(indices), indices.shape[:-1] + table.shape[indices.shape[-1] :]
    else:
        index, shape = _element_index(op, table, indices), indices.shape
    if updates.shape != shape:
        raise EvaluationError(f"the updates are {list(updates.shape)}, not {list(shape)}")
    if op.get("reduction") == "mean":
        return op.run_unwired([table, indices, updates], context)[0]
    result = table.copy()
    if op.get("reduction", "none") == "none":
        result[index] = updates
    else:
        _REDUCTIONS[op["reduction"]].at(result, index, updates)
    return result


def _non_zero_facts(op: OnnxOp, x: Fact) -> Fact:
    return Fact(INT64, (x.rank, unknown_dim()))


@kernel("NonZero", facts=_non_zero_facts)
def non_zero(context: Context, op: OnnxOp, x: Array) -> Array:
    return np.argwhere(x).T.astype(INT64, copy=False)
