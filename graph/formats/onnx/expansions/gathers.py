"""Ops that read or write at positions given by a tensor."""

from dataclasses import replace

import numpy as np

from ....builder import Builder
from ....dtypes import INT64, Array
from ....errors import EvaluationError
from ....facts import Fact, positive_axis
from ....node import Wire
from ....op import Context
from ....ops import Gather, GatherElements, GatherND
from ....ops.gather import element_index, row_index
from ....solver import Solver
from ....symbolic import unknown_dim
from ....traits import Purpose, Trait, Traits, Use, moving
from ..op import OnnxOp, expansion, kernel
from .kernel_facts import like_input
from .rule_sets import Tensors, ranks_differ_by, same_dtype, same_rank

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
    moves = moving(*uses, Use(2, Purpose.CARRIED))
    if op.op_type == "ScatterND":
        return replace(moves, flags=moves.flags | Trait.SCATTERS_ROWS)
    return moves


@expansion("Gather", rules=_gather_rules, traits=_indexing)
def gather(b: Builder, op: OnnxOp, table: Wire, indices: Wire) -> Wire:
    return b.add(Gather(positive_axis(op["axis"], table.fact.rank)), table, indices)


@expansion("GatherElements", rules=same_rank, traits=_indexing)
def gather_elements(b: Builder, op: OnnxOp, table: Wire, indices: Wire) -> Wire:
    return b.add(GatherElements(positive_axis(op["axis"], table.fact.rank)), table, indices)


@expansion("GatherND", rules=same_dtype, traits=_indexing)
def gather_nd(b: Builder, op: OnnxOp, table: Wire, indices: Wire) -> Wire:
    return b.add(GatherND(op.get("batch_dims", 0)), table, indices)


@kernel("Scatter", "ScatterElements", "ScatterND", facts=like_input, traits=_indexing)
def scatter(context: Context, op: OnnxOp, table: Array, indices: Array, updates: Array) -> Array:
    if op.op_type == "ScatterND":
        index, shape = row_index(indices), indices.shape[:-1] + table.shape[indices.shape[-1] :]
    else:
        index, shape = element_index(table, indices, op["axis"]), indices.shape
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
