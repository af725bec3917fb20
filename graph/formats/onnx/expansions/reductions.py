"""Reductions, softmax, and other ops that work along a whole axis."""

import math

import numpy as np

from ....axes import AxesMapping
from ....builder import Builder
from ....dtypes import FLOAT64, INT64, Array, accumulator, is_float
from ....errors import EvaluationError, Undetermined
from ....facts import Fact, positive_axis
from ....lowering.reductions import log_sum_exp, norm, reduced
from ....node import Wire
from ....op import Context
from ....ops import ArgExtreme, Cumulative, RemoveAxes, Softmax
from ....ops.spans import with_dim
from ....solver import Solver
from ....symbolic import unknown_dim
from ....traits import Trait, Traits, counting
from ..op import OnnxOp, expansion, kernel
from .kernel_facts import along_first, like_input
from .rule_sets import Tensors, gives_indices, same_dtype, same_fact
from .shapes import axes_of


def _reduce_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    if op["keepdims"]:
        s.equals(outputs[0].rank, inputs[0].rank)


def _over(op: OnnxOp, x: Wire, axes: Wire | None) -> tuple[int, ...]:
    over = axes_of(op, axes, x.fact.rank)
    return over if over or op.get("noop_with_empty_axes") else tuple(range(x.fact.rank))


def _finish(b: Builder, op: OnnxOp, result: Wire, over: tuple[int, ...]) -> Wire:
    return result if op["keepdims"] or not over else b.add(RemoveAxes(over), result)


@expansion(
    *("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"),
    rules=_reduce_rules,
    reads=(1,),
)
def reduce(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    over = _over(op, x, axes)
    return _finish(b, op, reduced(b, op.op_type.removeprefix("Reduce").lower(), x, over), over)


@expansion(
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"),
    rules=_reduce_rules,
    reads=(1,),
)
def reduce_terms(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    """With no axes to reduce, the functions around the sum still apply."""
    over, dtype, kind = _over(op, x, axes), x.fact.dtype, op.op_type.removeprefix("Reduce")
    if not is_float(dtype) and kind != "L1":
        raise Undetermined("runtimes widen integers inside it, each in its own way")
    x = b.cast(x, accumulator(dtype))
    if kind == "LogSumExp":
        result = log_sum_exp(b, x, over)
    elif kind == "LogSum":
        result = b.unary("log", reduced(b, "sum", x, over))
    elif kind == "SumSquare":
        result = reduced(b, "sum", b.binary("mul", x, x, name="square"), over)
    else:
        result = norm(b, x, over, 1 if kind == "L1" else 2)
    return _finish(b, op, b.cast(result, dtype), over)


def _softmax_axes(op: OnnxOp, rank: int) -> tuple[int, ...]:
    """Before opset 13 these ops work across all axes from `axis` on."""
    axis = positive_axis(op["axis"], rank)
    return (axis,) if op.opset >= 13 else tuple(range(axis, rank))


@expansion("Softmax", "LogSoftmax", rules=same_fact)
def softmax(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.add(Softmax(_softmax_axes(op, x.fact.rank), log=op.op_type == "LogSoftmax"), x)


def _hardmax_axes(op: OnnxOp, output: Fact, x: Fact) -> AxesMapping:
    return along_first(output, list(_softmax_axes(op, x.rank)))


@kernel("Hardmax", facts=like_input, axes=_hardmax_axes, traits=Traits(Trait.JUMPS))
def hardmax(context: Context, op: OnnxOp, x: Array) -> Array:
    if not x.size:
        return x
    over = _softmax_axes(op, x.ndim)
    rows = x.reshape(math.prod(x.shape[: over[0]]), -1, math.prod(x.shape[over[-1] + 1 :]))
    chosen = np.arange(rows.shape[1])[:, None] == rows.argmax(1, keepdims=True)
    return chosen.reshape(x.shape).astype(x.dtype)


@expansion("ArgMax", "ArgMin", rules=gives_indices, traits=Traits(Trait.JUMPS))
def arg_extreme(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    kind, axis = op.op_type.removeprefix("Arg").lower(), positive_axis(op["axis"], x.fact.rank)
    found = b.add(ArgExtreme(kind, axis, bool(op.get("select_last_index"))), x)
    return _finish(b, op, found, (axis,))


@expansion("CumSum", "CumProd", rules=same_fact, reads=(1,))
def running_total(b: Builder, op: OnnxOp, x: Wire, axis: Wire) -> Wire:
    kind, (along,) = op.op_type.removeprefix("Cum").lower(), axes_of(op, axis, x.fact.rank)
    return b.add(Cumulative(kind, along, bool(op["exclusive"]), bool(op["reverse"])), x)


def _along_axis(op: OnnxOp, output: Fact, x: Fact) -> AxesMapping:
    return along_first(output, [op["axis"]])


@kernel("LogCumSumExp", facts=like_input, axes=_along_axis, traits=Traits(Trait.NEAR_ONE))
def running_log_sum_exp(context: Context, op: OnnxOp, x: Array) -> Array:
    """ONNX's function for it is a Loop over the axis."""
    return np.logaddexp.accumulate(x.astype(FLOAT64), op["axis"]).astype(x.dtype, copy=False)


def _top_facts(op: OnnxOp, x: Fact, k: Fact | None = None) -> tuple[Fact, Fact]:
    try:
        count = k.dims()[0] if k else op["k"]
    except Undetermined:
        count = unknown_dim()
    shape = with_dim(x.shape, positive_axis(op["axis"], x.rank), count)
    return x.reshaped(shape), Fact(INT64, shape)


@kernel("TopK", facts=_top_facts, traits=Traits(Trait.JUMPS, counting(1).uses))
def top_k(context: Context, op: OnnxOp, x: Array, k: Array | None = None) -> tuple[Array, Array]:
    """Of equal values, the one with the lower index comes first."""
    axis, count = op["axis"], op["k"] if k is None else k.item()
    if not 0 <= count <= x.shape[axis]:
        raise EvaluationError(f"there are no top {count} of {x.shape[axis]}")
    keys = x.astype(accumulator(x.dtype), copy=False)
    if op.get("largest", 1):
        keys = -keys if is_float(x.dtype) else ~keys
    indices = np.argsort(keys, axis, kind="stable").take(range(count), axis).astype(INT64)
    return np.take_along_axis(x, indices, axis), indices
