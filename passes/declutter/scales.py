"""Moving constant factors into weights. These rules change how results are rounded.

`(conv(x, w, b) - mean) * gain` is `conv(x, w * gain, (b - mean) * gain)`. The new constants are
wired from the old ones and then precomputed, so that a proof can follow them without their values.
"""

from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.dtypes import FLOAT32, FLOAT64
from ...graph.ops import Binary, Broadcast, Conv, ConvTranspose, EinSum, Reshape, Transpose
from ..rule import Declined, rule
from ..wording import listed
from .lookahead import jump_below

_PRODUCTS = (Conv, ConvTranspose, EinSum)


class _ConstantStep(NamedTuple):
    """Arithmetic between one tensor and a finite constant, which is no zero factor."""

    node: Node[Op]
    kind: str
    x: Wire
    constant: Wire

    @property
    def scales(self) -> bool:
        return self.kind in ("mul", "div")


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
    last = chain[-1].node.output
    if jump := jump_below(last):
        return Declined(f"the new rounding could make {jump} jump")
    patch, inputs = Patch(), list(node.inputs)
    scale, shift = _scale_and_shift(patch, node, chain)
    scale = _along(patch, scale, channels, inputs[slot].fact.rank)
    if isinstance(weights := _scaled(graph, patch, inputs[slot], scale), Declined):
        return weights
    inputs[slot] = weights
    bias = _bias(patch, node, shift)
    if not np.isfinite(bias.fact.constant()).all():
        return Declined("the bias would overflow")
    shifts = len(inputs) > 2 or bias.fact.constant().any()
    if shifts and not isinstance(node.op, EinSum):
        inputs[2:] = [bias]
    result = patch.add(node.op, *inputs, name=node.name)
    if shifts and isinstance(node.op, EinSum):
        result = patch.binary("add", result, bias, f"{node.name}.shift")
    below = listed([step.node.op.label for step in chain])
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
    if step is None or not step.scales or step.constant.fact.size != 1:
        return Declined("its input is not multiplied or divided by one constant")
    if graph.sole_consumer(scaled) is None or step.x.fact.shape != scaled.fact.shape:
        return Declined(f"{scaled.node} is needed for more than scaling this input")
    if step.x.node.op == Binary("mul"):
        return Declined(f"{scaled.node} may end an activation, such as Gelu, that runtimes fuse")
    if jump := jump_below(node.output):
        return Declined(f"the new rounding could make {jump} jump")
    patch, inputs = Patch(), list(node.inputs)
    constant = patch.add(Reshape(()), patch.cast(step.constant, FLOAT64))
    factor = patch.binary(step.kind, 1, constant)
    if isinstance(weights := _scaled(graph, patch, inputs[slot], factor), Declined):
        return weights
    inputs[slot], inputs[1 - slot] = weights, step.x
    return patch.shunt(node.output, patch.add(node.op, *inputs, name=node.name)).because(
        f"The factor {factor.fact.constant():.6g} of {scaled.node.name} "
        f"moves into the weights of {node.name}."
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


def _constant_step(node: Node[Op]) -> _ConstantStep | None:
    if not isinstance(node.op, Binary) or node.op.kind not in ("add", "sub", "mul", "div"):
        return None
    x, constant = node.inputs
    if constant.fact.value is None and node.op.kind != "div":
        x, constant = constant, x
    if (value := constant.fact.value) is None or not np.isfinite(value).all():
        return None
    step = _ConstantStep(node, node.op.kind, x, constant)
    # Infinity times zero is NaN, and zero weights would hide that.
    return None if step.scales and not value.all() else step


def _affine_chain(graph: Graph, node: Node[Op], channels: dict[int, int]) -> list[_ConstantStep]:
    """The steps that alone read the product, one after the other, with a constant per channel."""
    last = node.output
    chain: list[_ConstantStep] = []
    while (reader := graph.sole_consumer(last)) and (step := _constant_step(reader)):
        if step.x is not last or reader.output.fact.shape != last.fact.shape:
            break
        lengths = enumerate(step.constant.fact.shape, last.fact.rank - step.constant.fact.rank)
        if any(length != 1 and axis not in channels for axis, length in lengths):
            break
        chain.append(step)
        last = reader.output
    return chain


def _scale_and_shift(patch: Patch, node: Node[Op], chain: list[_ConstantStep]) -> tuple[Wire, Wire]:
    """The chain gives `scale * y + shift`, for the product y without its bias. Both are float64."""
    ones = (1,) * node.output.fact.rank
    scale, shift = patch.const(np.ones(ones)), patch.const(np.zeros(ones))
    for bias in node.inputs[2:]:
        shift = patch.add(Reshape((1, bias.fact.size, *ones[2:])), patch.cast(bias, FLOAT64))
    for step in chain:
        constant = patch.cast(step.constant, FLOAT64)
        if step.scales:
            scale = patch.binary(step.kind, scale, constant)
        if step.kind == "sub" and step.x is step.node.inputs[1]:
            scale, shift = patch.unary("neg", scale), patch.binary("sub", constant, shift)
        else:
            shift = patch.binary(step.kind, shift, constant)
    return scale, shift


def _along(patch: Patch, scale: Wire, channels: dict[int, int], rank: int) -> Wire:
    """The scale with its axes where the weights have theirs."""
    order = sorted(range(scale.fact.rank), key=lambda axis: channels.get(axis, -1))
    lengths = {target: scale.fact.shape[axis] for axis, target in channels.items()}
    shape = tuple(lengths.get(axis, 1) for axis in range(rank))
    return patch.add(Reshape(shape), patch.add(Transpose(tuple(order)), scale))


def _scaled(graph: Graph, patch: Patch, weights: Wire, scale: Wire) -> Wire | Declined:
    scale = patch.cast(scale, weights.fact.dtype)
    old, factor = weights.fact.constant(), patch.precompute(scale).fact.constant()
    if (factor == 1).all():
        return weights
    if not weights.fact.small and graph.sole_consumer(weights) is None:
        return Declined(f"others read the weights {weights.name}, which would be stored twice")
    shared = tuple(axis for axis in range(old.ndim) if factor.ndim == 0 or factor.shape[axis] == 1)
    largest = np.abs(old).max(shared, keepdims=True, initial=0)
    tiny = np.finfo(old.dtype).tiny
    with np.errstate(all="ignore"):
        reach = largest * np.abs(factor)
    if not np.isfinite(reach).all():
        return Declined("the scaled weights would not be finite")
    if (np.abs(factor) < tiny).any() or ((reach < tiny) & (largest >= tiny)).any():
        return Declined("the scaled weights would underflow")
    return patch.precompute(patch.binary("mul", weights, scale, f"{weights.node.name}.scaled"))


def _bias(patch: Patch, node: Node[Op], shift: Wire) -> Wire:
    """Without leading axes of length 1, which is the form of bias that runtimes fuse."""
    shift, name = patch.cast(shift, node.output.fact.dtype), f"{node.name}.bias"
    if isinstance(node.op, EinSum):
        shape = tuple(dropwhile(lambda length: length == 1, shift.fact.shape))
        return patch.precompute(patch.add(Reshape(shape), shift, name=name))
    flat = patch.add(Reshape((shift.fact.size,)), shift)
    return patch.precompute(patch.add(Broadcast(node.output.fact.shape[1:2]), flat, name=name))
