"""Seeded random ONNX models, rich in the patterns that rewrites look for."""

import math
import random
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

END = 2**63 - 1


class Value(NamedTuple):
    """A float tensor. A symbolic dim is a string, and equal strings are equal lengths."""

    name: str
    shape: tuple


def random_model(seed, moves=8, symbolic=True, among=None):
    """A valid opset-21 model over the symbols N and M. Each move adds a few nodes."""
    draft = _Draft(seed, symbolic)
    for _ in range(moves):
        x = draft.pick()
        draft.rng.choice(among or MOVES)(draft, x)
    return draft.finish()


def random_inputs(model, sizes, seed=0):
    """Normal values for each input, with `sizes` giving the symbols' lengths."""
    rng = np.random.default_rng(seed)
    return {
        value.name: rng.normal(
            size=[sizes.get(d.dim_param, d.dim_value) for d in value.type.tensor_type.shape.dim]
        ).astype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
        for value in model.graph.input
    }


class _Draft:
    def __init__(self, seed, symbolic):
        self.rng = random.Random(seed)
        self.nodes, self.weights, self.inputs, self.values = [], [], [], []
        dims = [1, 2, 3, 4, 6, 6] + ["N", "N", "M"] * symbolic
        self.input(tuple(self.rng.choices(dims, k=self.rng.randint(2, 4))))

    def input(self, shape):
        self.inputs.append(Value(f"x{len(self.inputs)}", shape))
        self.values += self.inputs[-1:] if shape else []
        return self.inputs[-1]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(array, f"c{len(self.weights)}"))
        return self.weights[-1].name

    def ints(self, *numbers):
        return self.constant(np.array(numbers, np.int64))

    def floats(self, shape):
        numbers = [self.rng.uniform(-1, 1) for _ in range(math.prod(shape))]
        return self.constant(np.array(numbers, np.float32).reshape(shape))

    def node(self, op_type, *inputs, **attributes):
        name = f"{op_type.lower()}{len(self.nodes)}"
        names = [each.name if isinstance(each, Value) else each for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def value(self, shape, op_type, *inputs, **attributes):
        self.values.append(Value(self.node(op_type, *inputs, **attributes), tuple(shape)))
        return self.values[-1]

    def pick(self):
        return self.values[-1] if self.rng.random() < 0.7 else self.rng.choice(self.values)

    def axis(self, x):
        return self.rng.randrange(len(x.shape))

    def operand(self, x):
        """Something that broadcasts to x: a constant, an earlier value or a new input."""
        shape = x.shape[self.rng.randint(0, len(x.shape)) :]
        shape = tuple(dim if self.rng.random() < 0.6 else 1 for dim in shape)
        kind = self.rng.random()
        if kind < 0.5:
            return self.floats([dim if isinstance(dim, int) else 1 for dim in shape])
        if kind < 0.8:
            return self.rng.choice([each for each in self.values if each.shape == x.shape])
        return self.input(tuple(d if isinstance(d, int) or d in ("N", "M") else 1 for d in shape))

    def finish(self):
        read = {name for node in self.nodes for name in node.input}
        computed = [each for each in self.values if each not in self.inputs]
        computed = computed or [self.value(self.inputs[0].shape, "Neg", self.inputs[0])]
        outputs = [
            each
            for each in computed
            if each is computed[-1] or self.rng.random() < (0.05 if each.name in read else 0.9)
        ]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [_declared(each.name, each.shape) for each in self.inputs],
            [_declared(each.name, [None] * len(each.shape)) for each in outputs],
            self.weights,
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def _declared(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _with(shape, axis, dim):
    return (*shape[:axis], dim, *shape[axis + 1 :])


def _plus(a, b):
    return a + b if isinstance(a, int) and isinstance(b, int) else f"({a}+{b})"


def _filled(*dims):
    """Whether these lengths are fixed and not zero."""
    return all(isinstance(dim, int) and dim > 0 for dim in dims)


def unary(d, x):
    d.value(x.shape, d.rng.choice(["Neg", "Neg", "Relu", "Abs", "Tanh", "Sigmoid", "Identity"]), x)


def binary(d, x):
    operands = d.rng.sample([x, d.operand(x)], 2)
    d.value(x.shape, d.rng.choice(["Add", "Sub", "Mul"]), *operands)


def neutral(d, x):
    number = d.constant(np.array(d.rng.choice([0.0, -0.0, 1.0]), np.float32))
    d.value(x.shape, d.rng.choice(["Add", "Sub", "Mul"]), *d.rng.sample([x, number], 2))


def twins(d, x):
    op_type, other = d.rng.choice(["Add", "Sub", "Mul"]), d.operand(x)
    for _ in range(d.rng.randint(2, 3)):
        d.value(x.shape, op_type, *d.rng.sample([x, other], 2))


def stretch_at_run_time(d, x):
    """Adds an axis of length M to one of length N, which works if either is 1 or they agree."""
    if x.shape[-1] == "N":
        d.value((*x.shape[:-1], "N|M"), "Add", x, d.input(("M",)))


def where(d, x):
    mask = d.rng.choice([None, [True], [False]])
    mask = d.constant(np.array(mask)) if mask else d.node("Less", d.operand(x), d.floats([]))
    d.value(x.shape, "Where", mask, *d.rng.sample([x, d.value(x.shape, "Tanh", x)], 2))


def casts(d, x):
    d.value(x.shape, "Cast", d.node("Cast", x, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)


def slice_(d, x, axis=None):
    axis = d.axis(x) if axis is None else axis
    dim = x.shape[axis]
    for _ in range(4):  # an empty slice ends the story, so it should be rare
        start, end = d.rng.choice([0, 0, 1, 2, 3, -1, -2]), d.rng.choice([1, 2, 4, -1, END, END])
        if range(dim if isinstance(dim, int) else 5)[start:end]:
            break
    dim = len(range(dim)[start:end]) if isinstance(dim, int) else f"{dim}[{start}:{end}]"
    d.value(_with(x.shape, axis, dim), "Slice", x, d.ints(start), d.ints(end), d.ints(axis))


def slices(d, x):
    axis = d.axis(x)
    for _ in range(d.rng.randint(2, 4)):
        slice_(d, x, axis)


def gather(d, x):
    axis = d.axis(x)
    if len(x.shape) > 1 and _filled(x.shape[axis]):
        index = d.constant(np.array(d.rng.randrange(-x.shape[axis], x.shape[axis])))
        d.value(x.shape[:axis] + x.shape[axis + 1 :], "Gather", x, index, axis=axis)


def concat(d, x):
    axis = d.axis(x)
    fitting = _with(x.shape, axis, 0)
    other = d.rng.choice(
        [v for v in d.values if len(v.shape) == len(fitting) and _with(v.shape, axis, 0) == fitting]
    )
    shape = _with(x.shape, axis, _plus(x.shape[axis], other.shape[axis]))
    d.value(shape, "Concat", other, x, axis=axis)


def pad(d, x):
    axis, widths = d.axis(x), (d.rng.randint(0, 2), d.rng.randint(0, 2))
    mode = d.rng.choice(["constant", "edge"]) if _filled(*x.shape) else "constant"
    shape = _with(x.shape, axis, _plus(x.shape[axis], sum(widths)))
    d.value(shape, "Pad", x, d.ints(*widths), d.floats([]), d.ints(axis), mode=mode)


def transpose(d, x):
    perm = d.rng.sample(range(len(x.shape)), len(x.shape))
    d.value([x.shape[axis] for axis in perm], "Transpose", x, perm=perm)


def unit_axis(d, x):
    if 1 in x.shape[1:]:
        axis = x.shape.index(1, 1)
        d.value(x.shape[:axis] + x.shape[axis + 1 :], "Squeeze", x, d.ints(axis))
    elif len(x.shape) < 5:
        axis = d.rng.randint(0, len(x.shape))
        d.value((*x.shape[:axis], 1, *x.shape[axis:]), "Unsqueeze", x, d.ints(axis))


def reshape(d, x):
    """Splits an axis or merges two, with the shape arithmetic that exporters write."""
    axis = d.axis(x)
    first, past = x.shape[axis], axis + 1
    if first in (4, 6) and len(x.shape) < 5:
        dims = (2, first // 2)
        middle = d.ints(*dims)
    elif past < len(x.shape):
        second, past = x.shape[past], past + 1
        fixed = isinstance(first, int) and isinstance(second, int)
        dims = (first * second if fixed else f"({first}*{second})",)
        lengths = [d.node("Gather", d.node("Shape", x), d.ints(k)) for k in (axis, axis + 1)]
        middle = d.node("Mul", *lengths)
    else:
        return
    ends = d.node("Shape", x, end=axis), d.node("Shape", x, start=past)
    target = d.node("Concat", ends[0], middle, ends[1], axis=0)
    d.value((*x.shape[:axis], *dims, *x.shape[past:]), "Reshape", x, target, allowzero=1)


def expand(d, x):
    if 1 in x.shape:
        axis = x.shape.index(1)
        target = d.ints(*_with((1,) * len(x.shape), axis, 3))
        d.value(_with(x.shape, axis, 3), "Expand", x, target)


def reduce(d, x):
    axis = d.axis(x)
    kinds = ["ReduceSum"] + ["ReduceMean", "ReduceMax"] * _filled(x.shape[axis])
    d.value(_with(x.shape, axis, 1), d.rng.choice(kinds), x, d.ints(axis))


def softmax(d, x):
    d.value(x.shape, "Softmax", x, axis=d.axis(x))


def matmul(d, x):
    if _filled(x.shape[-1]):
        columns = d.rng.choice([1, 4, 6])
        weights = d.node("Transpose", d.floats([columns, x.shape[-1]]))
        scale(d, d.value((*x.shape[:-1], columns), "MatMul", x, weights), -1)


def window(d, x):
    if len(x.shape) not in (3, 4) or not _filled(*x.shape[1:]):
        return
    sizes = [d.rng.randint(1, min(3, length)) for length in x.shape[2:]]
    strides = [d.rng.randint(1, 2) for _ in sizes]
    pads = [d.rng.randrange(size) for size in sizes * 2]
    lengths = [
        (x.shape[2 + k] + pads[k] + pads[k + len(sizes)] - size) // strides[k] + 1
        for k, size in enumerate(sizes)
    ]
    geometry = {"kernel_shape": sizes, "strides": strides, "pads": pads}
    if d.rng.random() < 0.3:
        d.value((*x.shape[:2], *lengths), d.rng.choice(["MaxPool", "AveragePool"]), x, **geometry)
        return
    group = d.rng.choice([1, 1, 2]) if x.shape[1] % 2 == 0 else 1
    weights = [d.floats([4, x.shape[1] // group, *sizes]), d.floats([4])][: d.rng.randint(1, 2)]
    scale(d, d.value((x.shape[0], 4, *lengths), "Conv", x, *weights, group=group, **geometry), 1)


def same_window(d, x):
    """A Conv that keeps the length, which may be symbolic."""
    if len(x.shape) == 3 and _filled(x.shape[1]) and x.shape[2] in ("N", "M"):
        before = d.rng.randint(0, 2)
        weights = d.floats([2, x.shape[1], 3])
        d.value(_with(x.shape, 1, 2), "Conv", x, weights, pads=[before, 2 - before])
        slice_(d, d.values[-1], 2)


def wrapped_transpose(d, x):
    for move in (reshape, transpose, reshape):
        move(d, x)
        x = d.values[-1]


def merged_rows(d, x):
    """Works on the first two axes as one, as exporters do for a Gemm, and slices the second."""
    if len(x.shape) < 2:
        return
    shape = d.node("Shape", x)
    rows = d.node("Mul", *(d.node("Gather", shape, d.ints(k)) for k in (0, 1)))
    target = d.node("Concat", rows, d.node("Shape", x, start=2), axis=0)
    merged = d.node("Tanh", d.node("Reshape", x, target, allowzero=1))
    slice_(d, d.value(x.shape, "Reshape", merged, shape, allowzero=1), 1)


def crossed_slices(d, x):
    """Takes one range of a tensor and of its halves, as the last token of a rotary embedding."""
    if len(x.shape) < 2 or x.shape[-1] not in (4, 6):
        return
    whole, rows = d.node("Tanh", x), (d.ints(-1), d.ints(END), d.ints(0))
    halves = [
        d.node("Slice", whole, d.ints(a), d.ints(b), d.ints(-1)) for a, b in ((2, END), (0, 2))
    ]
    turned = d.node("Concat", *(d.node("Slice", half, *rows) for half in halves), axis=-1)
    length = min(x.shape[0], 1) if isinstance(x.shape[0], int) else f"{x.shape[0]}[-1:{END}]"
    d.value(_with(x.shape, 0, length), "Add", d.node("Slice", whole, *rows), turned)


def scale(d, x, axis):
    """Perhaps shifts and scales each position of one axis, as a batch normalization does."""
    axis %= len(x.shape)
    for op_type in d.rng.choices(["Mul", "Add", "Sub"], k=d.rng.randint(0, 3)):
        shape = _with((1,) * len(x.shape), axis, x.shape[axis])
        x = d.value(x.shape, op_type, *d.rng.sample([x, d.floats(shape)], 2))


MOVES = [
    *(unary, unary, binary, binary, neutral, twins, stretch_at_run_time, where, casts),
    *(slice_, slice_, slice_, slices, slices, gather, concat, pad),
    *(transpose, transpose, unit_axis, reshape, reshape, expand),
    *(reduce, softmax, matmul, matmul, window, window, window),
    *(same_window, same_window, wrapped_transpose),
]
