"""Kinds of fault, after public bug reports. Each gives what replaces a node, or None."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from patchstep.graph import Node, Wire


@dataclass
class New:
    """A node to add. Each input is a wire, an array or another new node."""

    op_type: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)


def new(op_type: str, *inputs: Any, **attributes: Any) -> New:
    return New(op_type, list(inputs), attributes)


def changed(node: Node, inputs: dict[int, Any] | None = None, **attributes: Any) -> New:
    operands = [(inputs or {}).get(slot, wire) for slot, wire in enumerate(node.inputs)]
    return New(node.op.label, operands, node.op.attributes | attributes)


FAULTS: dict[str, Callable[[Node, np.random.Generator], New | None]] = {}


def fault(*op_types: str):
    """With no op types, the fault can strike any node with a float result."""

    def register(function):
        def planted(node: Node, rng: np.random.Generator) -> New | None:
            fits = node.op.label in op_types if op_types else node.inputs and floats(node.output)
            return function(node, rng) if fits and node.output.fact.value is None else None

        FAULTS[function.__name__.replace("_", " ")] = planted
        return function

    return register


def floats(wire: Wire) -> bool:
    return wire.fact.known and wire.fact.dtype.kind == "f"


def like(wire: Wire, value: float) -> np.ndarray:
    return np.array(value, wire.fact.dtype)


def with_constant(node: Node, wanted: Callable, change: Callable) -> New | None:
    for slot, wire in enumerate(node.inputs):
        if (value := wire.fact.value) is not None and wanted(value):
            return changed(node, {slot: np.asarray(change(value.copy()), value.dtype)})
    return None


def is_scalar(value: np.ndarray) -> bool:
    return value.dtype.kind == "f" and value.size == 1


def is_weight(value: np.ndarray) -> bool:
    return value.dtype.kind == "f" and value.size > 1


@fault("Mul", "Div")
def scale_off_by_a_percent(node, rng):
    return with_constant(node, lambda v: v.dtype.kind == "f", lambda v: v * 1.015)


@fault()
def result_off_by_a_thousandth(node, rng):
    return new("Mul", changed(node), like(node.output, 1.001))


@fault("MatMul", "Gemm", "Conv", "Add", "Mul", "BatchNormalization", "LayerNormalization")
def one_weight_changed(node, rng):
    def change(value):
        value.flat[rng.integers(value.size)] += np.abs(value).max() / 2
        return value

    return with_constant(node, is_weight, change)


@fault("MatMul", "Gemm", "Conv")
def weights_transposed(node, rng):
    def square(value):
        return is_weight(value) and value.ndim > 1 and value.shape[-1] == value.shape[-2] > 1

    return with_constant(node, square, lambda value: value.swapaxes(-1, -2))


_LOOKALIKES = {
    "Add": "Sub",
    "Floor": "Round",
    "GlobalAveragePool": "GlobalMaxPool",
    "LogSoftmax": "Softmax",
    "Max": "Min",
    "Min": "Max",
    "ReduceL2": "ReduceL1",
    "ReduceMax": "ReduceMin",
    "Sigmoid": "HardSigmoid",
    "Softplus": "Relu",
    "Tanh": "Softsign",
}


@fault(*_LOOKALIKES)
def wrong_op(node, rng):
    return New(_LOOKALIKES[node.op.label], list(node.inputs), node.op.attributes)


@fault("Sub", "Div", "Concat", "Where", "Greater", "Less")
def operands_swapped(node, rng):
    last = len(node.inputs) - 1
    if last < 1 or (node.op.label == "Div" and not floats(node.output)):
        return None
    return changed(node, {last - 1: node.inputs[last], last: node.inputs[last - 1]})


@fault("Relu", "Abs", "Clip", "Neg", "Round", "Floor", "Tanh", "Elu", "LeakyRelu", "Slice")
def node_dropped(node, rng):
    return new("Identity", node.inputs[0])


@fault("Add", "Mul", "Max", "Min")
def operand_dropped(node, rng):
    return new("Identity", node.inputs[0])


@fault("Softmax", "LogSoftmax", "LayerNormalization", "ArgMax", "ReduceMean", "ReduceSum")
def wrong_axis(node, rng):
    rank = node.inputs[0].fact.rank
    if "axes" in node.op.attributes:
        return changed(node, axes=tuple((axis - 1) % rank for axis in node.op["axes"]))
    if node.op.label.startswith("Reduce"):
        return with_constant(node, lambda v: v.dtype.kind == "i", lambda v: (v - 1) % rank)
    return changed(node, axis=(node.op["axis"] - 1) % rank)


@fault("Transpose")
def permutation_inverted(node, rng):
    return changed(node, perm=tuple(map(int, np.argsort(node.op["perm"]))))


@fault("Add", "LayerNormalization", "BatchNormalization")
def epsilon_dropped(node, rng):
    if node.op.label != "Add":
        return changed(node, epsilon=0.0)
    return with_constant(node, lambda v: is_scalar(v) and 0 < v < 1e-3, np.zeros_like)


@fault("Add", "LayerNormalization", "BatchNormalization")
def wrong_epsilon(node, rng):
    if node.op.label != "Add":
        return changed(node, epsilon=node.op["epsilon"] * 10)
    return with_constant(node, lambda v: is_scalar(v) and 0 < v < 1e-3, lambda v: v * 10 + 1e-5)


@fault("Gelu", "Erf")
def gelu_approximated(node, rng):
    if node.op.label == "Gelu":
        return changed(node, approximate="tanh")
    (x,) = node.inputs
    factor = new("Add", new("Mul", new("Mul", x, x), like(x, 0.100911)), like(x, 1.128379))
    return new("Tanh", new("Mul", x, factor))


@fault("Greater", "Less", "LessOrEqual", "GreaterOrEqual")
def tie_goes_the_other_way(node, rng):
    label = node.op.label
    return new(label.removesuffix("OrEqual") if "Or" in label else f"{label}OrEqual", *node.inputs)


@fault("Greater", "Less", "Clip")
def threshold_moved(node, rng):
    return with_constant(node, lambda v: v.size == 1 and v > 1, lambda v: v * 1.02)


@fault()
def saturation_added(node, rng):
    limit = like(node.output, rng.choice([6, 50, 1000]))
    return new("Min", changed(node), limit)


@fault()
def computed_in_float16(node, rng):
    if node.output.fact.dtype != np.float32:
        return None
    return new("Cast", new("Cast", changed(node), to=10), to=1)


@fault("Add", "Mul", "Sub")
def computed_in_int32(node, rng):
    if node.output.fact.known_dtype != np.int64:
        return None
    return new("Cast", new("Cast", changed(node), to=6), to=7)


@fault("Slice")
def bound_off_by_one(node, rng):
    slot = int(rng.integers(1, 3))
    bound = node.inputs[slot].fact.value
    return None if bound is None or bound.max() > 2**31 else changed(node, {slot: bound + 1})


@fault()
def length_capped(node, rng):
    axes = [k for k, dim in enumerate(node.output.fact.shape) if not isinstance(dim, int)]
    if not axes:
        return None
    cap = rng.choice([16, 64, 128])
    return new("Slice", changed(node), np.array([0]), np.array([cap]), np.array(axes[-1:]))


@fault()
def batch_reversed(node, rng):
    shape = node.output.fact.shape
    if not shape or isinstance(shape[0], int):
        return None
    return new("Slice", changed(node), *(np.array([k]) for k in (-1, -(2**62), 0, -1)))


@fault()
def unit_axes_squeezed(node, rng):
    """Right for every size but 1."""
    shape = node.output.fact.shape
    if 1 in shape or all(isinstance(dim, int) for dim in shape):
        return None
    return new("Squeeze", changed(node))


@fault("Div", "Mod")
def negative_integers_mishandled(node, rng):
    if floats(node.output):
        return None
    if node.op.label == "Mod":
        return changed(node, fmod=1)
    return new("Div", new("Sub", node.inputs[0], new("Mod", *node.inputs)), node.inputs[1])


@fault("Gather")
def negative_indices_clamped(node, rng):
    return changed(node, {1: new("Abs", node.inputs[1])})


@fault("Round")
def halves_round_up(node, rng):
    return new("Floor", new("Add", node.inputs[0], like(node.output, 0.5)))


@fault("Softmax", "Softplus", "ReduceMean")
def formula_that_overflows(node, rng):
    x = node.inputs[0]
    if node.op.label == "Softplus":
        return new("Log", new("Add", new("Exp", x), like(x, 1)))
    if node.op.label == "ReduceMean":
        big = like(x, 64 if x.fact.dtype == np.float16 else 1)
        return new("Div", changed(node, {0: new("Mul", x, big)}), big)
    powers = new("Exp", x)
    if node.op.opset < 13:
        return new("Div", powers, new("ReduceSum", powers, axes=(node.op["axis"],)))
    return new("Div", powers, new("ReduceSum", powers, np.array([node.op["axis"]])))


@fault("Gemm", "LeakyRelu", "Elu", "HardSigmoid", "AveragePool", "CumSum", "ArgMax")
def attribute_forgotten(node, rng):
    names = ("alpha", "beta", "count_include_pad", "reverse", "select_last_index")
    present = [name for name in names if name in node.op.attributes]
    if not present:
        return None
    result = changed(node)
    del result.attributes[rng.choice(present)]
    return result


@fault("Conv", "MaxPool")
def padding_on_the_wrong_side(node, rng):
    pads = node.op.attributes.get("pads")
    if not pads or not any(pads):
        return None
    half = len(pads) // 2
    total = [a + b for a, b in zip(pads[:half], pads[half:], strict=True)]
    return changed(node, pads=(*total, *[0] * half))


@fault("Loop")
def one_trip_short(node, rng):
    return changed(node, {0: node.inputs[0].fact.value - 1})


def harmless_rewrite(node: Node) -> New | None:
    """A correct rewrite that changes the rounding, or at least the nodes."""
    if not node.inputs or not floats(node.output):
        return None
    label, x = node.op.label, node.inputs[0]
    if label == "Sub":
        return new("Add", x, new("Neg", node.inputs[1]))
    if label == "Tanh":
        twice = new("Sigmoid", new("Add", x, x))
        return new("Sub", new("Add", twice, twice), like(x, 1))
    if label == "Sigmoid":
        return new("Reciprocal", new("Add", new("Exp", new("Neg", x)), like(x, 1)))
    if label == "Sqrt":
        return new("Pow", x, like(x, 0.5))
    if label == "Relu":
        return new("Max", x, like(x, 0))
    if label in ("MatMul", "Conv") and len(node.inputs) == 2:
        return new("Div", changed(node, {0: new("Mul", x, like(x, 3))}), like(x, 3))
    return new(label, *node.inputs[::-1]) if label in ("Add", "Mul") else None
