"""Moving constant factors into weights. These rules change how results are rounded."""

from typing import Any, NamedTuple

import numpy as np

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.dtypes import FLOAT32, FLOAT64, Array
from ...graph.ops import Binary, Conv, ConvTranspose, EinSum
from ..rule import Declined, rule
from ..wording import listed
from .lookahead import jump_below

_PRODUCTS = (Conv, ConvTranspose, EinSum)


class _Affine(NamedTuple):
    """`last` is `scale * y + shift`. Both have y's rank, and are kept in float64."""

    scale: Array
    shift: Array
    last: Wire
    scales: bool  # whether the step to `last` did more than shift


@rule(on=_PRODUCTS)
def fold_scale_and_shift(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """Constant scales and shifts per channel, such as a BatchNorm, move into weights and bias."""
    if isinstance(slot := _weights_slot(node), Declined):
        return slot
    channels = _channels(node, slot)
    chain = _affine_chain(graph, node, channels)
    if isinstance(node.op, EinSum):  # it has no bias, so a shift alone stays where it is
        while chain and not chain[-1].scales:
            chain.pop()
    if not chain:
        return Declined("its only reader does not scale it by a constant per channel")
    scale, shift, last, _ = chain[-1]
    if jump := jump_below(last):
        return Declined(f"the new rounding could make {jump} jump")
    patch, inputs = Patch(), list(node.inputs)
    rank = inputs[slot].fact.rank
    weights = _scaled(graph, patch, inputs[slot], _along(scale, channels, rank))
    if isinstance(weights, Declined):
        return weights
    inputs[slot] = weights
    shift = _cast(shift, weights)
    if not np.isfinite(shift).all():
        return Declined("the bias would overflow")
    if isinstance(node.op, EinSum):
        result = patch.add(node.op, *inputs, name=node.name)
        if shift.any():
            bias = patch.const(_trimmed(shift), name=f"{node.name}.bias")
            result = patch.binary("add", result, bias, f"{node.name}.shift")
    else:
        if len(inputs) > 2 or shift.any():
            count: Any = node.output.fact.shape[1]
            inputs[2:] = [patch.const(np.resize(shift, count), name=f"{node.name}.bias")]
        result = patch.add(node.op, *inputs, name=node.name)
    below = listed([each.last.node.op.label for each in chain])
    return patch.shunt(last, result).because(
        f"{node.op.label} {node.name} takes in the {below} below it, "
        "since a constant per channel can go into its weights and its bias."
    )


@rule(on=_PRODUCTS)
def fold_input_scale(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A single constant factor on the input moves into the weights."""
    if isinstance(slot := _weights_slot(node), Declined):
        return slot
    scaled = node.inputs[1 - slot]
    step = _constant_step(scaled.node)
    if step is None or step.kind not in ("mul", "div") or step.constant.size != 1:
        return Declined("its input is not multiplied or divided by one constant")
    if graph.sole_consumer(scaled) is None or step.x.fact.shape != scaled.fact.shape:
        return Declined(f"{scaled.node} is needed for more than scaling this input")
    if step.x.node.op == Binary("mul"):
        return Declined(f"{scaled.node} may end an activation, such as Gelu, that runtimes fuse")
    if jump := jump_below(node.output):
        return Declined(f"the new rounding could make {jump} jump")
    factor = step.constant.reshape(()) ** (1 if step.kind == "mul" else -1)
    patch, inputs = Patch(), list(node.inputs)
    if isinstance(weights := _scaled(graph, patch, inputs[slot], factor), Declined):
        return weights
    inputs[slot], inputs[1 - slot] = weights, step.x
    return patch.shunt(node.output, patch.add(node.op, *inputs, name=node.name)).because(
        f"The factor {factor:.6g} of {scaled.node.name} moves into the weights of {node.name}."
    )


def _weights_slot(node: Node[Op]) -> int | Declined:
    """Which of the product's two factors is the constant one."""
    dtype = node.output.fact.dtype
    if dtype not in (FLOAT32, FLOAT64):
        return Declined(f"scaled {dtype} weights would be rounded too coarsely")
    if isinstance(node.op, EinSum):
        slots = (1, 0) if len(node.inputs) == 2 else ()
    else:
        slots = (1,) if all(bias.fact.value is not None for bias in node.inputs[2:]) else ()
    constant = (slot for slot in slots if node.inputs[slot].fact.value is not None)
    return next(constant, Declined("it is not a product of a tensor and constant weights"))


def _channels(node: Node[Op], slot: int) -> dict[int, int]:
    """The axes of the result that run along an axis of the weights, and that axis."""
    if isinstance(node.op, Conv):
        return {1: 0}  # also with groups, where the axes mapping links nothing
    mapping = node.op.axes(node.input_facts, node.output.fact)
    axes = range(node.output.fact.rank) if mapping else ()
    return {a: b for a in axes if mapping for source, b in mapping.sources(a) if source == slot}


class _Step(NamedTuple):
    kind: str  # add, sub, mul, div, or subtract_from
    x: Wire
    constant: Array


def _constant_step(node: Node[Op]) -> _Step | None:
    """The node as arithmetic between one tensor and a finite constant, which is no zero factor."""
    if not isinstance(node.op, Binary) or node.op.kind not in ("add", "sub", "mul", "div"):
        return None
    kind, (x, other) = node.op.kind, node.inputs
    if other.fact.value is None and kind != "div":
        kind, x, other = "subtract_from" if kind == "sub" else kind, other, x
    if (value := other.fact.value) is None or not np.isfinite(value).all():
        return None
    if kind in ("mul", "div") and not value.all():
        return None  # infinity times zero is NaN, and zero weights would hide that
    return _Step(kind, x, value.astype(FLOAT64))


def _affine_chain(graph: Graph, node: Node[Op], channels: dict[int, int]) -> list[_Affine]:
    """After each of the steps that alone read the product, what they amount to so far."""
    last, rank = node.output, node.output.fact.rank
    scale, shift = np.ones([1] * rank), np.zeros([1] * rank)
    if len(node.inputs) > 2:
        shift = node.inputs[2].fact.constant().astype(FLOAT64).reshape(1, -1, *[1] * (rank - 2))
    chain: list[_Affine] = []
    while (reader := graph.sole_consumer(last)) and (step := _constant_step(reader)):
        if step.x is not last or reader.output.fact.shape != last.fact.shape:
            break
        constant = step.constant.reshape((1,) * (rank - step.constant.ndim) + step.constant.shape)
        if any(dim != 1 and axis not in channels for axis, dim in enumerate(constant.shape)):
            break
        with np.errstate(all="ignore"):
            scale, shift = _after(step.kind, constant, scale, shift)
        last = reader.output
        chain.append(_Affine(scale, shift, last, step.kind in ("mul", "div")))
    return chain


def _after(kind: str, constant: Array, scale: Array, shift: Array) -> tuple[Array, Array]:
    match kind:
        case "add":
            return scale, shift + constant
        case "sub":
            return scale, shift - constant
        case "subtract_from":
            return -scale, constant - shift
        case "mul":
            return scale * constant, shift * constant
        case _:
            return scale / constant, shift / constant


def _along(scale: Array, channels: dict[int, int], rank: int) -> Array:
    """The scale with its axes where the weights have theirs."""
    order = sorted(range(scale.ndim), key=lambda axis: channels.get(axis, -1))
    lengths = {target: scale.shape[axis] for axis, target in channels.items()}
    return scale.transpose(order).reshape([lengths.get(axis, 1) for axis in range(rank)])


def _scaled(graph: Graph, patch: Patch, weights: Wire, scale: Array) -> Wire | Declined:
    if (scale == 1).all():
        return weights
    if not weights.fact.small and graph.sole_consumer(weights) is None:
        return Declined(f"others read the weights {weights.name}, which would be stored twice")
    old, factor = weights.fact.constant(), _cast(scale, weights)
    shared = tuple(axis for axis in range(old.ndim) if factor.ndim == 0 or factor.shape[axis] == 1)
    largest = np.abs(old).max(shared, keepdims=True, initial=0)
    tiny = np.finfo(old.dtype).tiny
    with np.errstate(all="ignore"):
        reach = largest * np.abs(factor)
        if not np.isfinite(reach).all():
            return Declined("the scaled weights would not be finite")
        if (np.abs(factor) < tiny).any() or ((reach < tiny) & (largest >= tiny)).any():
            return Declined("the scaled weights would underflow")
        return patch.const(old * factor, name=f"{weights.node.name}.scaled")


def _cast(numbers: Array, like: Wire) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(numbers).astype(like.fact.dtype)


def _trimmed(bias: Array) -> Array:
    """Without leading axes of length 1, which is the form of bias that runtimes fuse."""
    kept = next((axis for axis, dim in enumerate(bias.shape) if dim != 1), bias.ndim)
    return bias.reshape(bias.shape[kept:])
