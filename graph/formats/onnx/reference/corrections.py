"""Ops that `onnx.reference` gets wrong in some opset or corner, or runs too slowly."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ....dtypes import FLOAT32, FLOAT64, INT64, Array, is_float
from ....op import Context
from ..schema_op import SchemaOp
from ..tensors import code_of, dtype_of
from ..unsettled import OPEN_ENDS
from .standard import NoDefinition, definition, standard


@definition("Softmax", "LogSoftmax", "Hardmax")
def softmax(context: Context, op: SchemaOp, x: Array) -> Any:
    """Before opset 13 the input is taken for a matrix, whose rows begin at `axis`."""
    if not x.size:
        return x
    if op.opset < 13:
        across_rows = replace(op, attributes={"axis": 1}, opset=13)
        return softmax(context, across_rows, flatten(context, op, x)).reshape(x.shape)
    (y,) = standard(context, op, x)
    if op.op_type == "LogSoftmax":  # the standard one leaves the greatest out of the sum, even inf
        return np.where(np.isposinf(x).any(op["axis"], keepdims=True), np.nan, y)
    return y


@definition("CumSum", "CumProd")
def running_total(context: Context, op: SchemaOp, x: Array, axis: Array) -> Any:
    """Exporters write the axis as a vector of one, which runtimes take."""
    return standard(context, op, x, axis.reshape(()))


@definition("GatherND")
def gather_nd(context: Context, op: SchemaOp, table: Array, indices: Array) -> Any:
    """The standard one calls Python for each index."""
    if op.get("batch_dims") or not indices.size:
        return standard(context, op, table, indices)
    return np.asarray(table[tuple(indices[..., k] for k in range(indices.shape[-1]))], table.dtype)


@definition("Gemm")
def gemm(context: Context, op: SchemaOp, left: Array, right: Array, bias: Any = None) -> Any:
    """The standard one takes integers through floats, even if it has nothing to scale them by."""
    alpha, beta = op["alpha"], op["beta"]
    if not is_float(left.dtype) and (alpha != 1 or beta not in (0, 1)):
        return standard(context, op, left, right, bias)
    if (left.ndim, right.ndim) != (2, 2):
        raise ValueError("its factors are not matrices")
    product = (left.T if op["transA"] else left) @ (right.T if op["transB"] else right)
    product = product if alpha == 1 else product * alpha
    if bias is None or not beta:
        return product
    return product + np.broadcast_to(bias if beta == 1 else bias * beta, product.shape)


@definition("MatMul")
def matmul(context: Context, op: SchemaOp, left: Array, right: Array) -> Array:
    """The standard one uses `np.dot`, for which NaN times a lone 0 is 0. So does its Gemm."""
    return np.asarray(left @ right).astype(left.dtype, copy=False)


@definition("Erf")
def erf(context: Context, op: SchemaOp, x: Array) -> Array:
    """The standard one calls Python for each element, and rounds to float32."""
    from scipy.special import erf

    return np.asarray(erf(x)).astype(x.dtype, copy=False)


@definition("Gelu")
def gelu(context: Context, op: SchemaOp, x: Array) -> Array:
    if op["approximate"] == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + erf(context, op, x / math.sqrt(2)))


@definition("HardSwish")
def hard_swish(context: Context, op: SchemaOp, x: Array) -> Array:
    """The standard one rounds its 1/6 to float32."""
    return np.asarray(x * np.clip(x / 6 + 0.5, 0, 1)).astype(x.dtype, copy=False)


@definition("Pow")
def power(context: Context, op: SchemaOp, x: Array, exponent: Array) -> Array:
    """numpy refuses negative powers of integers, and is slow on those of negative floats."""
    if not is_float(x.dtype):
        exact = not is_float(exponent.dtype) and (exponent >= 0).all()
        result = x ** exponent.astype(x.dtype) if exact else x.astype(FLOAT64) ** exponent
    elif not exponent.ndim and exponent.item() in (2, 3):
        result = math.prod([x] * int(exponent.item()))
    else:
        result = x ** exponent.astype(x.dtype)
    return np.asarray(result).astype(x.dtype, copy=False)


@definition("Softsign")
def softsign(context: Context, op: SchemaOp, x: Array) -> Array:
    """The standard one fails on a scalar."""
    return np.asarray(x / (np.abs(x) + 1)).astype(x.dtype, copy=False)


@definition("Cast", "CastLike")
def cast(context: Context, op: SchemaOp, x: Array, *like: Array) -> Any:
    """A wide run does not round to the narrower of the ordinary floats."""
    to = like[0].dtype if like else dtype_of(op["to"])
    if context.wide and is_float(to) and to.itemsize > 1:
        return x.astype(FLOAT64)
    if x.dtype.kind == "O" and to.kind == "b":  # the standard one asks if the text is empty
        return x.astype(FLOAT64) != 0
    if x.dtype.kind == "b" and to.kind == "O":  # and writes "True"
        return np.where(x, "1", "0")
    if like:  # the standard CastLike does not saturate by default, and knows no `round_mode`
        op = replace(op, op_type="Cast", attributes=op.attributes | {"to": code_of(to)})
    return standard(context, op, x)


@definition("BitCast")
def bit_cast(context: Context, op: SchemaOp, x: Array) -> Any:
    """A wide run has lost the bits of a narrower float."""
    if context.wide and is_float(x.dtype) and dtype_of(op["to"]).itemsize != x.itemsize:
        raise NoDefinition
    return standard(context, op, x)


@definition("Constant")
def constant(context: Context, op: SchemaOp) -> Array:
    """The standard one would copy a weight into a message and out again."""
    ((name, value),) = op.attributes.items()
    if isinstance(value, np.ndarray):
        return op[name]
    return np.array(value, INT64 if "int" in name else FLOAT32 if "float" in name else object)


@definition("Identity")
def identity(context: Context, op: SchemaOp, x: Any = None) -> tuple[Any]:
    """The standard one copies, and fails on an empty optional."""
    return (x,)


@definition("Expand")
def expand(context: Context, op: SchemaOp, x: Array, shape: Array) -> Array:
    """The standard one multiplies by ones, which takes memory and fails on strings."""
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist())))


@definition("Gather")
def gather(context: Context, op: SchemaOp, table: Array, indices: Array) -> Array:
    """The standard one first copies a table that is not contiguous."""
    axis = range(table.ndim)[int(op["axis"])]
    return table[(*[slice(None)] * axis, indices, ...)]


@definition("GatherElements")
def gather_elements(context: Context, op: SchemaOp, table: Array, indices: Array) -> Array:
    """The standard one broadcasts a table that is too small for the indices."""
    where: list[Array] = list(np.indices(indices.shape, sparse=True))
    where[int(op["axis"])] = indices
    return table[tuple(where)]


@definition("Flatten")
def flatten(context: Context, op: SchemaOp, x: Array) -> Array:
    """The standard one fails on an empty batch."""
    return x.reshape(math.prod(x.shape[: op["axis"]]), math.prod(x.shape[op["axis"] :]))


@definition("Squeeze", "Unsqueeze")
def squeeze(context: Context, op: SchemaOp, x: Array, axes: Array | None = None) -> Array:
    """Before opset 13 the standard ones take axes in turn, and so need them sorted and positive."""
    chosen = op.get("axes", ()) if axes is None else tuple(axes.reshape(-1).tolist())
    return x.squeeze(chosen or None) if op.op_type == "Squeeze" else np.expand_dims(x, chosen)


@definition("Slice")
def slice_(context: Context, op: SchemaOp, x: Array, *given: Array | None) -> Array:
    """Going backward, ONNX clamps a start before the axis to 0, where Python takes nothing."""
    names = ("starts", "ends", "axes", "steps")
    lists = {n: v.reshape(-1).tolist() for n, v in zip(names, given, strict=False) if v is not None}
    starts, ends, axes, steps = (lists.get(name) or op.get(name, ()) for name in names)
    index = [slice(None)] * x.ndim
    count = len(starts)
    for axis, start, end, step in zip(
        axes or range(count), starts, ends, steps or [1] * count, strict=True
    ):
        index[axis] = slice(max(start, -x.shape[axis]), None if end in OPEN_ENDS else end, step)
    return x[(*index, ...)]


@definition("Pad")
def pad(context: Context, op: SchemaOp, *arguments: Array | None) -> Any:
    """The standard one refuses to reflect more than once, as the example of opset 13 does."""
    try:
        return standard(context, op, *arguments)
    except ValueError as error:
        if op["mode"] == "reflect":
            raise NoDefinition from error
        raise


@definition("SequenceInsert")
def insert(
    context: Context, op: SchemaOp, items: list[Array], x: Array, position: Array | None = None
) -> list[Array]:
    """The standard one takes the position after the last item for the first."""
    at = len(items) if position is None else position.item()
    if abs(at) > len(items):
        raise IndexError(f"a sequence of {len(items)} has no position {at}")
    return [*items[:at], x, *items[at:]]


@definition("Dropout")
def dropout(
    context: Context, op: SchemaOp, x: Array, *options: Array | None
) -> tuple[Array, Array]:
    """The mask has the input's type before opset 10. No definition fixes the draws in training."""
    if any(mode is not None and mode.any() for mode in options[1:]):
        raise NoDefinition
    return x, np.ones(x.shape if op.outputs > 1 else (), bool if op.opset >= 10 else x.dtype)


@definition("RNN", "GRU", "LSTM")
def recurrent(context: Context, op: SchemaOp, *arguments: Any) -> Any:
    """The standard ones silently ignore these options, and fail on an empty input."""
    usual = ("Sigmoid", "Tanh", "Tanh")[op.op_type == "RNN" : 2 + (op.op_type == "LSTM")] * 2
    names = op.attributes.get("activations", ())
    lengths = any(each is not None for each in arguments[4:5])
    if lengths or names != usual[: len(names)] or op.get("clip") or op.get("input_forget"):
        raise NoDefinition
    if np.size(arguments[0]) == 0:
        raise NoDefinition
    return standard(context, op, *arguments)


@definition("RotaryEmbedding")
def rotary_embedding(
    context: Context, op: SchemaOp, x: Array, cos: Array, sin: Array, positions: Array | None = None
) -> Any:
    """The standard one broadcasts the positions, and counts a negative one from the end."""
    tokens = len(x), x.shape[-2]
    given = cos.shape[:-1] if positions is None else positions.shape
    if given != tokens:
        raise ValueError(f"it has positions for {list(given)} tokens, not for {list(tokens)}")
    if positions is not None and (positions < 0).any():
        raise IndexError(f"the position {positions.min()} is negative")
    return standard(context, op, x, cos, sin, positions)


@definition("RoiAlign")
def roi_align(context: Context, op: SchemaOp, *arguments: Array) -> Any:
    """Before opset 16 the coordinates are not shifted by half a pixel."""
    if op.opset < 16:
        unshifted = op.attributes | {"coordinate_transformation_mode": "output_half_pixel"}
        op = replace(op, attributes=unshifted, opset=16)
    return standard(context, op, *arguments)


@definition("OneHot")
def one_hot(context: Context, op: SchemaOp, indices: Array, depth: Array, values: Array) -> Array:
    """The standard one does not cast the indices and the depth to integers, and needs a scalar."""
    count, axis = int(depth.item()), range(indices.ndim + 1)[int(op["axis"])]
    if count < 1:
        raise ValueError(f"its depth is {count}")
    if indices.size * count * values.itemsize > context.max_bytes:
        raise MemoryError
    chosen = indices.astype(INT64)[..., None]
    hot = np.where(chosen < 0, chosen + count, chosen) == np.arange(count)
    return values[np.moveaxis(hot, -1, axis).astype(np.uint8)]


@definition("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
def reduce_integers(context: Context, op: SchemaOp, x: Array, *axes: Array | None) -> Any:
    """On integers the standard ones overflow on the way, refuse them, or give another type."""
    # The standard ReduceL2 rescales, unlike ONNX's function for it. So it keeps digits of squares
    # that underflow in any runtime, and can fall short of a whole root.
    squares = replace(op, op_type="ReduceSumSquare")
    if is_float(x.dtype) and op.op_type == "ReduceL2":
        return np.sqrt(standard(context, squares, x, *axes)[0])
    if is_float(x.dtype):
        return standard(context, op, x, *axes)
    if op.op_type == "ReduceSumSquare":
        return standard(context, op, x, *axes)[0].astype(x.dtype)
    if op.op_type == "ReduceL2":
        real = np.sqrt(standard(context, squares, x.astype(FLOAT64), *axes)[0])
    else:
        (real,) = standard(context, op, x.astype(FLOAT64), *axes)
    limits = np.iinfo(x.dtype)
    return np.clip(real, limits.min, np.nextafter(limits.max + 1.0, 0)).astype(x.dtype)


@definition("PRelu", "LeakyRelu")
def leaky(context: Context, op: SchemaOp, x: Array, slope: Array | None = None) -> Array:
    """A zero stays as it is, whatever the sign of the slope."""
    factor = np.asarray(op["alpha"], x.dtype) if slope is None else slope
    return np.where(x < 0, x * factor, x)
