"""Constants, shapes, and the ops that rearrange axes."""

import numpy as np

from ....builder import Builder
from ....dtypes import FLOAT32, INT64, is_integer
from ....errors import FactError, Undetermined
from ....facts import Fact, broadcast_shapes, positive_axis
from ....node import Wire
from ....ops import AddAxes, Broadcast, Range, RemoveAxes, Reshape, Transpose
from ....symbolic import Dim, Expr, ceil_div, dim_max, if_equal, product, provably_le
from ..op import OnnxOp, expansion
from .rule_sets import same_dtype, same_rank


def axes_of(op: OnnxOp, wire: Wire | None, rank: int) -> tuple[int, ...]:
    """`axes` is an attribute in older opsets and an input in newer ones."""
    axes = wire.fact.ints() if wire else op.get("axes", ())
    return tuple(sorted(positive_axis(axis, rank) for axis in axes))


@expansion("Constant")
def constant(b: Builder, op: OnnxOp) -> Wire:
    ((name, value),) = op.attributes.items()
    dtypes = {"int": INT64, "float": FLOAT32, "string": np.dtype(object)}
    return b.const(value, dtypes.get(name.removeprefix("value_").removesuffix("s")))


@expansion("Shape")
def shape(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.literal(Fact.of_dims(x.fact.shape[op.get("start") : op.get("end")]))


@expansion("Unsqueeze", rules=same_dtype, reads=(1,))
def unsqueeze(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    count = len(axes.fact.ints() if axes else op["axes"])
    return b.add(AddAxes(axes_of(op, axes, x.fact.rank + count)), x)


@expansion("Squeeze", rules=same_dtype, reads=(1,))
def squeeze(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    if axes or op.get("axes"):
        return b.add(RemoveAxes(axes_of(op, axes, x.fact.rank)), x)
    if any(isinstance(dim, Expr) for dim in x.fact.shape):
        raise Undetermined("which axes have length 1 depends on the sizes")
    return b.add(RemoveAxes(tuple(k for k, dim in enumerate(x.fact.shape) if dim == 1)), x)


@expansion("Transpose", rules=same_rank)
def transpose(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.add(Transpose(op.get("perm") or tuple(reversed(range(x.fact.rank)))), x)


@expansion("Reshape", rules=same_dtype, reads=(1,))
def reshape(b: Builder, op: OnnxOp, x: Wire, target: Wire) -> Wire:
    """-1 is what is left over. Without `allowzero`, 0 copies the input's dim, even at run time."""
    dims: list[Dim] = target.fact.dims()
    for axis, dim in enumerate(dims):
        if dim != -1 and not provably_le(0, dim):
            raise Undetermined(f"the size {dim} might be negative")
        if not op.get("allowzero") and axis < x.fact.rank:
            dims[axis] = if_equal(dim, 0, x.fact.shape[axis], dim)
    if -1 in dims:
        rest = product(dim for dim in dims if dim != -1)
        if rest == 0 or dims.count(-1) > 1:
            raise FactError("the size that -1 stands for is ambiguous")
        dims[dims.index(-1)] = x.fact.size // rest
    return b.add(Reshape(tuple(dims)), x)


@expansion("Expand", rules=same_dtype, reads=(1,))
def expand(b: Builder, op: OnnxOp, x: Wire, target: Wire) -> Wire:
    return b.add(Broadcast(broadcast_shapes(x.fact.shape, tuple(target.fact.dims()))), x)


@expansion("ConstantOfShape", reads=(0,))
def constant_of_shape(b: Builder, op: OnnxOp, target: Wire) -> Wire:
    value = op.get("value", np.zeros(1, FLOAT32))
    return b.add(Broadcast(tuple(target.fact.dims())), b.const(value.reshape(())))


@expansion("Range", rules=same_dtype, reads=(0, 1, 2))
def range_(b: Builder, op: OnnxOp, start: Wire, limit: Wire, delta: Wire) -> Wire:
    if not is_integer(start.fact.dtype):
        raise Undetermined("it counts in floats")
    (first,), (end,), (step,) = start.fact.dims(), limit.fact.dims(), delta.fact.ints()
    span = end - first if step > 0 else first - end
    return b.add(Range(first, dim_max(ceil_div(span, abs(step)), 0), step, start.fact.dtype))
