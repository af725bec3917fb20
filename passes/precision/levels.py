"""What levels stand for in the exact model: between a quantizer and whatever reads them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from ...graph import Context, EvaluationError, Node, Op, Wire
from ...graph.builder import Builder
from ...graph.dtypes import FLOAT32, Array
from ...graph.errors import Undetermined
from ...graph.evaluator import run_node
from ...graph.op import show_setting
from ...graph.traits import Purpose, Trait
from ..wording import listed
from .alignment import bounds_of
from .constants import value_of_constant
from .narrowing import casts, dequantizes, may_hold_levels, quantizes
from .translation import Coding, Misreading, Translation

_TRIED_LENGTH = 8  # for an open size, in trying what an op does to levels; windows must fit


def quantize(t: Translation, node: Node[Op]) -> None:
    real = t.exact(node.inputs[0])
    t.codings[node.output] = Coding.of(node)
    t.reals[node.output] = t.clamps.get(real) or _absorbed(t, node, real) or real
    if node not in t.made:
        t.edges.add(node)


def _absorbed(t: Translation, node: Node[Op], real: Wire) -> Wire | None:
    """The first model's Relu or Clip, if the quantizer gives the same levels without it."""
    parameters = [wire.fact.value for wire in node.inputs[1:]]
    if not parameters or any(each is None or each.size != 1 for each in parameters):
        return None
    kept = {each.op.label for each in _readers_past_edges(t.owner.output)}
    clamp = t.alignment.clamp_below(real, kept)
    if clamp is None or (bounds := bounds_of(clamp)) is None:
        return None
    with np.errstate(all="ignore"):
        ends = np.array([*bounds, -np.inf, np.inf]).astype(node.inputs[0].fact.dtype)
        (levels,) = node.op.run([ends, *cast("list[Array]", parameters)], Context())
    if not np.array_equal(levels[:2], levels[2:]):
        return None
    inputs = [real if wire.fact.value is None else t.literal(wire) for wire in clamp.inputs]
    t.clamps[real] = t.note(t.builder.add_like(clamp, clamp.op, inputs)).output
    return t.clamps[real]


def _readers_past_edges(wire: Wire) -> Iterator[Node[Op]]:
    for node in wire.readers:
        if quantizes(node) or dequantizes(node) or casts(node):
            yield from _readers_past_edges(node.output)
        else:
            yield node


def dequantize(t: Translation, node: Node[Op]) -> None:
    levels = node.inputs[0]
    if levels not in t.codings and levels not in t.waiting:  # such as an image in bytes
        t.copy(node)
        return
    t.reals[node.output] = _read_as(t, levels, Coding.of(node))
    if node not in t.made:
        t.edges.add(node)


def _read_as(t: Translation, levels: Wire, coding: Coding) -> Wire:
    """What the levels are taken for, if they are read with this coding."""
    if levels in t.waiting:
        _give_coding(t, levels.node, coding)
    if levels in t.codings:
        return _recoded(t, levels, coding)
    if not t.is_constant(levels) or not t.is_fixed(coding.scale):
        raise Undetermined(f"no scale is known for the levels in {levels.name}")
    op = coding.op.quantizers(levels.fact.dtype, coding.scale.fact.dtype)[1]
    return t.restored(Builder().add(op, levels, *filter(None, coding[1:]), name=levels.name))


def _give_coding(t: Translation, node: Node[Op], coding: Coding) -> None:
    """The node is an input of the model, or gathers from constant levels."""
    t.waiting.difference_update(node.outputs)
    if node.inputs:
        with t.on_behalf_of(node):
            on_levels(t, node, coding, node.output)
    else:
        t.codings[node.output] = coding


def _recoded(t: Translation, levels: Wire, read: Coding) -> Wire:
    real, written = t.reals[levels], t.codings[levels]
    turned = read.scale.fact.size != 1 and _axis(written, levels) != _axis(read, levels)
    number, start = partial(_parameter, t, real), len(t.builder.nodes)
    parts = ["along another axis"] * turned
    if not _same(written.scale, read.scale):
        parts.append(f"with the scale {_shown(read.scale)}, not {_shown(written.scale)}")
    if parts:
        ratio = t.arithmetic("div", number(read, read.scale), number(written, written.scale))
        real = t.arithmetic("mul", real, ratio)
    centered = _same(written.zero, None) and _same(read.zero, None)
    if not centered and (turned or not _same(written.zero, read.zero)):
        steps = t.arithmetic("sub", number(written, written.zero), number(read, read.zero))
        real = t.arithmetic("add", real, t.arithmetic("mul", steps, number(read, read.scale)))
        parts.append(f"with the zero point {_shown(read.zero)}, not {_shown(written.zero)}")
    if parts:
        suspect = t.reals[levels] if t.is_fixed(written.scale) else None
        sentence = f"{t.owner.name} reads the levels in {levels.name} {listed(parts)}."
        t.misreadings.append(Misreading(suspect, t.builder.nodes[start:], sentence))
    return real


def _shown(parameter: Wire | None) -> str:
    if parameter is None:
        return "0"
    return parameter.name if parameter.fact.value is None else show_setting(parameter.fact.value)


def _axis(coding: Coding, like: Wire) -> int:
    return coding.op.get("axis", 1) % like.fact.rank


def _parameter(t: Translation, like: Wire, coding: Coding, wire: Wire | None) -> Wire:
    """A scale or a zero point as exact floats that broadcast against `like`."""
    if wire and not t.is_fixed(wire):
        return t.builder.cast(t.exact(wire), like.fact.dtype)
    value = value_of_constant(wire) if wire else np.zeros(())
    if value.size == 1:
        return t.builder.const(value.reshape(()), like.fact.dtype)
    if coding.op.get("block_size"):
        raise Undetermined(f"the blocks of {like.name} are read with other scales")
    trailing = [1] * (like.fact.rank - 1 - _axis(coding, like))
    return t.builder.const(value.reshape(-1, *trailing), like.fact.dtype)


def _same(left: Wire | None, right: Wire | None) -> bool:
    """Whether two scales or zero points are equal. A zero point that is left out is 0."""
    values = [wire.fact.value if wire else np.zeros(()) for wire in (left, right)]
    if left is right or any(each is None for each in values):
        return left is right
    mine, theirs = (each.astype(float).ravel() for each in cast("list[Array]", values))
    fit = mine.size == theirs.size or 1 in (mine.size, theirs.size)
    return fit and bool((mine == theirs).all())


def awaits_scale(t: Translation, node: Node[Op]) -> bool:
    """Whether it only moves levels whose scale is not known yet."""
    if not may_hold_levels(node.output) or Trait.MOVES not in node.traits:
        return False
    alike = [wire for wire in node.inputs if wire.fact.known_dtype == node.output.fact.dtype]
    return bool(alike) and all(wire in t.waiting or t.is_constant(wire) for wire in alike)


def on_levels(t: Translation, node: Node[Op], coding: Coding, like: Wire) -> None:
    """An op that moves or picks levels of the type of `like` does the same to the reals."""
    read, carried = (
        [wire for wire in side if wire.fact.known_dtype == like.fact.dtype]
        for side in (node.inputs, node.outputs)
    )
    subject = f"{node.op.label} {node.name}"
    slots = (slot for slot, wire in enumerate(node.inputs) if wire in read)
    measured = all(node.traits.uses_as(slot, Purpose.MEASURED) for slot in slots)
    if coding.scale.fact.size != 1 and not measured:
        raise Undetermined(f"{subject} takes levels of several scales")
    keeps = measured or _commutes(node, read, carried, shift=5)
    if not keeps and not _commutes(node, read, carried, shift=0):
        raise Undetermined(f"{subject} computes with levels as numbers")
    given = {wire: _read_as(t, wire, coding) for wire in read}
    t.codings.update(dict.fromkeys(carried, coding))
    if keeps or _same(coding.zero, None):
        t.copy(node, given)
        return
    # It has a zero of its own, as a Pad or a Relu has, which is level 0 and not the real 0.
    number = partial(_parameter, t, given[read[0]], coding)
    shift = t.arithmetic("mul", number(coding.zero), number(coding.scale))
    t.copy(node, {wire: t.arithmetic("add", real, shift) for wire, real in given.items()})
    for wire in carried:
        t.reals[wire] = t.arithmetic("sub", t.reals[wire], shift)


def _commutes(node: Node[Op], read: Sequence[Wire], carried: Sequence[Wire], shift: int) -> bool:
    """Whether doubling and shifting the levels does that to those that come out, and no more."""
    rng, given = np.random.default_rng(0), dict[Wire, Array]()
    try:
        for wire in node.inputs:
            shape = [dim if isinstance(dim, int) else _TRIED_LENGTH for dim in wire.fact.shape]
            if wire.fact.value is not None and (wire not in read or wire.fact.small):
                given[wire] = wire.fact.value.astype(FLOAT32) if wire in read else wire.fact.value
            elif wire in read and wire.fact.value is None:
                given[wire] = rng.integers(-9, 9, shape, np.int8).astype(FLOAT32)
            else:  # positions that only a run gives, or a large table
                return Trait.MOVES in node.traits
        plain = run_node(node, [given[wire] for wire in node.inputs], Context())
        moved = [2 * given[wire] + shift if wire in read else given[wire] for wire in node.inputs]
        results = zip(node.outputs, plain, run_node(node, moved, Context()), strict=True)
    except (EvaluationError, Undetermined):
        return Trait.MOVES in node.traits
    return all(
        np.allclose(2 * y + shift if w in carried else y, z, atol=1e-3) for w, y, z in results
    )
