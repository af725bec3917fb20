"""Reductions and softmax."""

from ....builder import Builder
from ....facts import positive_axis
from ....node import Wire
from ....ops import Identity, Reduce, RemoveAxes, Softmax
from ..op import OnnxOp, expansion
from .rule_sets import same_dtype, same_fact
from .shapes import axes_of


@expansion(
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", rules=same_dtype, reads=(1,)
)
def reduce(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    over = axes_of(op, axes, x.fact.rank)
    if not over and op.get("noop_with_empty_axes"):
        return b.add(Identity(), x)
    over = over or tuple(range(x.fact.rank))
    reduced = b.add(Reduce(op.op_type.removeprefix("Reduce").lower(), over), x)
    return reduced if op["keepdims"] else b.add(RemoveAxes(over), reduced)


@expansion("Softmax", "LogSoftmax", rules=same_fact)
def softmax(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    """Before opset 13 it works across all axes from `axis` on."""
    axis = positive_axis(op["axis"], x.fact.rank)
    over = (axis,) if op.opset >= 13 else tuple(range(axis, x.fact.rank))
    return b.add(Softmax(over, log=op.op_type == "LogSoftmax"), x)
