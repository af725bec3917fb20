"""Pattern rules that are right, and ones that are right on common models only."""

import math

import numpy as np

from patchstep import Declined, attribute, constant, number, op, optional, rule, wires
from patchstep.graph.ops import Slice

x, y, scale, bias = wires("x y scale bias")
w, b = constant("w"), constant("b")
centered = x - op.ReduceMean(x, axes=[-1])
normal = centered / op.Sqrt(op.ReduceMean(centered**2, axes=[-1]) + number("epsilon"))
transposes = op.Transpose(op.Transpose(x, perm=attribute("p")), perm=attribute("q"))


@rule(on=op.Relu(x * number("c")))
def wrong_relu_scale(new, x, c):
    return new.Relu(x) * c


@rule(on=op.Log(op.Softmax(x, axis=1)))
def wrong_softmax_axis(new, x):
    return new.LogSoftmax(x, axis=-1)


@rule(on=transposes)
def wrong_transpose_pair(x, p, q):
    return x if p == q else Declined("the orders differ")


@rule(on=transposes)
def wrong_transpose_order(new, x, p, q):
    if p is None or q is None:
        return Declined("an order is left out")
    return new.Transpose(x, perm=[q[axis] for axis in p])


@rule(on=x @ w + b)
def wrong_gemm(new, x, w, b):
    return new.Gemm(x, w, b)


@rule(on=x + constant("zeros", where=lambda a: not a.any()))
def wrong_zero_bias(x):
    return x


@rule(on=x / number("c", where=lambda c: c != 0) * number("c"))
def wrong_integer_division(x):
    return x


@rule(on=normal * scale + bias)
def wrong_layer_norm(new, x, epsilon, scale, bias):
    if scale.shape != bias.shape or scale.shape != x.shape[-scale.rank :]:
        return Declined("the scale does not span the last axes")
    return new.LayerNormalization(x, scale, bias, epsilon=epsilon, axis=-scale.rank)


@rule(on=op.Cast(op.Cast(x, to=attribute("inner")), to=attribute("outer")))
def wrong_cast_pair(new, x, outer):
    return new.Cast(x, to=outer)


@rule(on=op.Sqrt(x * x))
def wrong_root_of_square(x):
    return x


@rule(on=op.ReduceSum(x + y, axes=[-1]))
def wrong_sum_of_sums(new, x, y):
    if not x.rank or not y.rank:
        return Declined("an operand is a scalar")
    return new.ReduceSum(x, axes=[-1]) + new.ReduceSum(y, axes=[-1])


@rule(on=op.Reshape(op.Reshape(x, constant("first")), constant("second")))
def wrong_reshape_pair(new, x, second):
    return new.Reshape(x, second)


@rule(on=(x @ w) * constant("s"))
def wrong_scale_into_weights(new, x, w, s):
    if w.rank != 2 or s.rank > 2 or s.value.size not in (1, w.shape[1]):
        return Declined("the scale is not one for each column")
    return x @ (w * s)


@rule(on=normal * scale + bias)
def right_layer_norm(new, x, epsilon, scale, bias):
    if not scale.shape == bias.shape == x.shape[-1:]:
        return Declined("the scale and the bias must span the last axis")
    return new.LayerNormalization(x, scale, bias, epsilon=epsilon)


@rule(on=x * (op.Erf(x / math.sqrt(2)) + 1) * 0.5)
def right_gelu(new, x):
    return new.Gelu(x)


@rule(on=tuple(x @ constant(name) for name in "qkv"))
def right_qkv(new, x, q, k, v):
    if not q.rank == k.rank == v.rank == 2:
        return Declined("the weights must be matrices")
    sizes = [each.shape[1] for each in (q, k, v)]
    return new.Split(x @ np.concatenate([q, k, v], axis=1), split=sizes, axis=-1)


@rule(on=op.Relu(x * number("c", where=lambda c: c > 0)))
def right_relu_scale(new, x, c):
    if x.dtype.kind != "f":
        return Declined("integers wrap around")
    return new.Relu(x) * c


@rule(on=transposes, shared=True)
def right_transposes(new, x, p, q):
    p, q = (range(x.rank)[::-1] if each is None else each for each in (p, q))
    return new.Transpose(x, perm=[p[axis] for axis in q]) if x.rank else x


@rule(on=optional(x @ w + b))
def right_gemm(new, x, w, b, node):
    if x.rank != 2 or w.rank != 2 or node.output.fact.shape != (x.shape[0], w.shape[1]):
        return Declined("it is no product of matrices")
    return new.Gemm(x, w, b)


@rule(on=op.Log(op.Softmax(x, axis=attribute("axis"))))
def right_log_softmax(new, x, axis):
    return new.LogSoftmax(x, axis=axis)


@rule(on=op.Neg(-x))
def right_double_negation(x):
    return x


@rule(
    on=op(
        Slice,
        op(Slice, x, axis=attribute("axis"), start=attribute("offset")),
        axis=attribute("axis"),
        start=attribute("start"),
        end=attribute("end"),
    )
)
def right_slices(new, x, axis, offset, start, end):
    return new(Slice(axis, offset + start, offset + end), x)


WRONG = [each for name, each in list(globals().items()) if name.startswith("wrong_")]
RIGHT = [each for name, each in list(globals().items()) if name.startswith("right_")]
