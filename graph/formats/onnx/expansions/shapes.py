"""Constants, shapes, and the ops that rearrange axes."""

import math

import numpy as np

from ....builder import Builder
from ....dtypes import FLOAT32, INT64, Array, is_integer
from ....errors import FactError, TooLarge, Undetermined
from ....facts import Fact, broadcast_shapes, positive_axis
from ....lowering.spans import arange
from ....node import Wire
from ....op import Context
from ....ops import AddAxes, Broadcast, RemoveAxes, Reshape, Tile, Transpose
from ....requirements import ascending
from ....solver import Solver
from ....symbolic import Dim, Expr, if_equal, product, provably_le, unknown_dim
from ....traits import Purpose, Trait, Traits, Use, moving
from ..op import OnnxOp, expansion, kernel
from .rule_sets import (
    Tensors,
    gives_indices,
    rank_is_length,
    ranks_differ_by,
    same_dtype,
    same_rank,
)


def axes_of(op: OnnxOp, wire: Wire | None, rank: int) -> tuple[int, ...]:
    """`axes` is an attribute in older opsets and an input in newer ones."""
    axes = wire.fact.ints() if wire and wire.fact.size != 0 else op.get("axes", ())
    return tuple(sorted({positive_axis(axis, rank) for axis in axes}))


@expansion("Constant")
def constant(b: Builder, op: OnnxOp) -> Wire:
    ((name, value),) = op.attributes.items()
    dtypes = {"int": INT64, "float": FLOAT32, "string": np.dtype(object)}
    return b.const(value, dtypes.get(name.removeprefix("value_").removesuffix("s")))


def _shape_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    gives_indices(s, op, inputs, outputs)
    s.equals(outputs[0].rank, int(op.op_type == "Shape"))
    if op.op_type == "Shape" and not op.get("start") and op.get("end") is None:
        rank_is_length(s, inputs[0], outputs[0])


_MEASURING = moving(Use(0, Purpose.MEASURED), inputs=0)


@expansion("Size", rules=_shape_rules, traits=_MEASURING)
def size(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.literal(Fact.of_dims(x.fact.size))


@expansion("Shape", rules=_shape_rules, traits=_MEASURING)
def shape(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.literal(Fact.of_dims(x.fact.shape[op.get("start") : op.get("end")]))


def _squeeze_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    x, y = inputs[0], outputs[0]
    larger, smaller = (x, y) if op.op_type == "Squeeze" else (y, x)
    count = inputs[1].dim(0).value if any(inputs[1:]) else len(op.get("axes", ()))
    same_dtype(s, op, inputs, outputs)
    if isinstance(count, int) and count:
        ranks_differ_by(s, larger, smaller, count)


@expansion("Unsqueeze", rules=_squeeze_rules, reads=(1,), traits=moving())
def unsqueeze(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    count = len(axes.fact.ints() if axes else op["axes"])
    at = axes_of(op, axes, x.fact.rank + count)
    if len(at) != count:
        raise FactError("it names an axis twice")
    return b.add(AddAxes(at), x)


@expansion("Squeeze", rules=_squeeze_rules, reads=(1,), traits=moving())
def squeeze(b: Builder, op: OnnxOp, x: Wire, axes: Wire | None = None) -> Wire:
    if (axes and axes.fact.size != 0) or op.get("axes"):
        return b.add(RemoveAxes(axes_of(op, axes, x.fact.rank)), x)
    if any(isinstance(dim, Expr) for dim in x.fact.shape):
        raise Undetermined("which axes have length 1 depends on the sizes")
    return b.add(RemoveAxes(tuple(k for k, dim in enumerate(x.fact.shape) if dim == 1)), x)


def _transpose_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_rank(s, op, inputs, outputs)
    if perm := op.get("perm"):
        s.equals(inputs[0].rank, len(perm))
        for axis, source in enumerate(perm):
            s.equals(outputs[0].dim(axis), inputs[0].dim(source))


@expansion("Transpose", rules=_transpose_rules, traits=moving())
def transpose(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.add(Transpose(op.get("perm") or tuple(reversed(range(x.fact.rank)))), x)


def _reshape_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    rank_is_length(s, outputs[0], inputs[1])
    for axis, dim in enumerate(() if inputs[1].contents is None else inputs[1].contents.flat):
        if provably_le(1, dim):
            s.equals(outputs[0].dim(axis), dim if isinstance(dim, Expr) else int(dim))


@expansion("Reshape", rules=_reshape_rules, reads=(1,), traits=moving())
def reshape(b: Builder, op: OnnxOp, x: Wire, target: Wire) -> Wire:
    """-1 is what is left over. Without `allowzero`, 0 copies the input's dim, even at run time."""
    dims: list[Dim] = target.fact.dims()
    for axis, dim in enumerate(dims):
        if dim != -1 and not provably_le(0, dim):
            raise Undetermined(f"the size {dim} might be negative")
        if not op.get("allowzero") and axis < x.fact.rank:
            dims[axis] = if_equal(dim, 0, x.fact.shape[axis], dim)
        elif not op.get("allowzero") and dim == 0:
            raise FactError(f"its 0 copies axis {axis}, which its input lacks")
    if -1 in dims:
        rest = product(dim for dim in dims if dim != -1)
        if rest == 0 or dims.count(-1) > 1:
            raise FactError("the size that -1 stands for is ambiguous")
        b.demanded += ascending(1, rest)
        dims[dims.index(-1)] = x.fact.size // rest
    return b.add(Reshape(tuple(dims)), x)


@expansion("Expand", rules=same_dtype, reads=(1,), traits=moving())
def expand(b: Builder, op: OnnxOp, x: Wire, target: Wire) -> Wire:
    return b.add(Broadcast(broadcast_shapes(x.fact.shape, tuple(target.fact.dims()))), x)


def _filled_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(outputs[0].dtype, op["value"].dtype if "value" in op.attributes else FLOAT32)
    rank_is_length(s, outputs[0], inputs[0])


@expansion("ConstantOfShape", rules=_filled_rules, reads=(0,), traits=moving(inputs=0))
def constant_of_shape(b: Builder, op: OnnxOp, target: Wire) -> Wire:
    value = op.get("value", np.zeros(1, FLOAT32))
    return b.add(Broadcast(tuple(target.fact.dims())), b.const(value.reshape(())))


def _range_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    s.equals(outputs[0].rank, 1)


@expansion("Range", rules=_range_rules, reads=(0, 1, 2))
def range_(b: Builder, op: OnnxOp, start: Wire, limit: Wire, delta: Wire) -> Wire:
    if any(isinstance(x.fact.size, int) and x.fact.size != 1 for x in (start, limit, delta)):
        raise FactError("its start, its limit and its step must each be one number")
    if not is_integer(start.fact.dtype):
        raise Undetermined("it counts in floats")
    (first,), (end,), (step,) = start.fact.dims(), limit.fact.dims(), delta.fact.ints()
    return arange(b, first, end, step, start.fact.dtype)


def _count(start: Array, limit: Array, delta: Array) -> int:
    first, end, step = (float(each.item()) for each in (start, limit, delta))
    if step == 0 or not math.isfinite(count := (end - first) / step):
        raise FactError(f"steps of {step} never lead from {first} to {end}")
    return max(math.ceil(count), 0)


def _range_facts(op: OnnxOp, *bounds: Fact) -> Fact:
    values = [fact.value for fact in bounds if fact.value is not None]
    return Fact(bounds[0].dtype, [_count(*values) if len(values) == 3 else unknown_dim()])


@kernel("Range", facts=_range_facts, traits=Traits(Trait.COUNTS_UP | Trait.POLYNOMIAL))
def float_range(context: Context, op: OnnxOp, start: Array, limit: Array, delta: Array) -> Array:
    count = _count(start, limit, delta)
    if count * 8 > context.max_bytes:
        raise TooLarge(f"it would count to {count}")
    return (float(start.item()) + np.arange(count) * float(delta.item())).astype(start.dtype)


def _flatten_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    s.equals(outputs[0].rank, 2)


@expansion("Flatten", rules=_flatten_rules, traits=moving())
def flatten(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    dims, axis = x.fact.shape, op["axis"]
    if abs(axis) > len(dims):
        raise FactError(f"{x.fact} cannot be flattened at axis {axis}")
    return b.add(Reshape((product(dims[:axis]), product(dims[axis:]))), x)


@expansion("DepthToSpace", rules=same_rank)
def depth_to_space(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    (batch, channels, height, width), side = x.fact.shape, op["blocksize"]
    depth = channels // (side * side)
    if op.get("mode") == "CRD":
        blocks, order = (depth, side, side), (0, 1, 4, 2, 5, 3)
    else:
        blocks, order = (side, side, depth), (0, 3, 4, 1, 5, 2)
    moved = b.add(Transpose(order), b.add(Reshape((batch, *blocks, height, width)), x))
    return b.add(Reshape((batch, depth, height * side, width * side)), moved)


@expansion("SpaceToDepth", rules=same_rank)
def space_to_depth(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    (batch, channels, height, width), side = x.fact.shape, op["blocksize"]
    rows, columns = height // side, width // side
    blocks = b.add(Reshape((batch, channels, rows, side, columns, side)), x)
    order = (0, 1, 3, 5, 2, 4) if op.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    moved = b.add(Transpose(order), blocks)
    return b.add(Reshape((batch, channels * side * side, rows, columns)), moved)


@expansion("Tile", rules=same_rank, reads=(1,), traits=moving())
def tile(b: Builder, op: OnnxOp, x: Wire, repeats: Wire) -> Wire:
    return b.add(Tile(tuple(repeats.fact.dims())), x)
