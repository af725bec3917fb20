"""The transformer ops of models that onnxruntime's tools have optimized or built."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....builder import Builder, constant_like
from ....dtypes import Array
from ....errors import FactError, Undetermined
from ....facts import Fact
from ....lowering.products import join_heads, plus, split_heads
from ....lowering.spans import split_axis, stack
from ....node import Wire
from ....ops import AddAxes, Concat, Gather, Iff, Range, RemoveAxes, Reshape
from ....symbolic import Dim
from ..op import OnnxOp, onnx_op
from .onnxruntime_ops import defined_by_wiring, refuse_form, standard, used_rows

_OPSET = 23  # of the standard Attention
_MASKED_SCORES = 2  # its `qk_matmul_output_mode`


def _unmasked(b: Builder, mask: Wire, batch: Dim, keys: Dim) -> Wire:
    """`mask` has a flag for each key or pair, or the samples' ends and then perhaps starts."""
    if mask.fact.rank > 1:
        return b.binary("greater", b.add(AddAxes((1, 2)[: 4 - mask.fact.rank]), mask), 0)
    (count,) = mask.fact.shape
    if count not in (batch, 2 * batch):
        raise Undetermined("a mask of this length is not known here")
    bounds = split_axis(b, mask, 0, [batch] if count == batch else [batch, batch])
    end, *start = (b.add(Reshape((batch, 1, 1, 1)), bound) for bound in bounds)
    key = b.add(Range(0, keys, 1, mask.fact.dtype))
    seen = b.binary("less", key, end)
    return b.binary("and", seen, b.binary("greater_or_equal", key, start[0])) if start else seen


def _causal(b: Builder, queries: Dim, keys: Dim, past: Dim) -> Wire:
    """The first query is level with the first new key. The last sees all, however many follow."""
    query = b.add(AddAxes((1,)), b.add(Range(past, queries)))
    last = b.binary("equal", query, b.literal(Fact.of_dims(past + queries - 1)))
    return b.binary("or", b.binary("less_or_equal", b.add(Range(0, keys)), query), last)


def _attend(
    b: Builder,
    op: OnnxOp,
    parts: Sequence[Wire],
    pasts: Sequence[Wire],
    mask: Wire | None,
    bias: Wire | None,
) -> list[Wire]:
    """The result, all the keys, all the values, and the scores."""
    query, *cached = parts
    if pasts:
        cached = [b.add(Concat(2), *pair) for pair in zip(pasts, cached, strict=True)]
    (batch, _, queries, _), keys = query.fact.shape, cached[0].fact.shape[2]
    zero, lowest = (b.const(value, query.fact.dtype) for value in (0, -np.inf))
    if mask:
        hidden = b.const(constant_like(op.get("mask_filter_value", -10000), query.fact.dtype))
        bias = plus(b, b.add(Iff(), _unmasked(b, mask, batch, keys), zero, hidden), bias)
    if op.get("unidirectional") == 1:
        seen = _causal(b, queries, keys, pasts[0].fact.shape[2] if pasts else 0)
        bias = plus(b, b.add(Iff(), seen, zero, lowest), bias)
    settings: dict[str, Any] = {"qk_matmul_output_mode": _MASKED_SCORES}
    if op.get("scale"):
        settings["scale"] = op["scale"]
    attention = onnx_op("Attention", opset=_OPSET, outputs=4, **settings)
    y, *_, scores = b.add_node(attention, [query, *cached, *filter(None, [bias])]).outputs
    return [join_heads(b, y), *cached, scores]


@defined_by_wiring("Attention", mask=3)
def projecting_attention(b: Builder, op: OnnxOp, x: Wire, weights: Wire, *rest: Any) -> list[Wire]:
    """`past` and `present` are the keys stacked on the values."""
    shift, mask, past, bias = (*rest, *[None] * 4)[:4]
    refuse_form(op, rest[4:], "do_rotary", "past_present_share_buffer")
    if past and bias:
        raise FactError("it cannot have both a past and an attention bias")
    widths = op.get("qkv_hidden_sizes") or [weights.fact.shape[1] // 3] * 3
    parts = split_axis(b, plus(b, standard(b, "MatMul", x, weights), shift), 2, widths)
    parts = [split_heads(b, part, op["num_heads"]) for part in parts]
    halves = split_axis(b, past, 0, [1, 1]) if past else ()
    pasts = [b.add(RemoveAxes((0,)), half) for half in halves]
    y, *cached, _ = _attend(b, op, parts, pasts, mask, bias)
    return [y, stack(b, cached, 0)] if op.outputs > 1 else [y]


@defined_by_wiring("MultiHeadAttention", mask=4)
def multi_head_attention(b: Builder, op: OnnxOp, *inputs: Any) -> list[Wire]:
    """Keys and values that come as heads are ready-made: the bias is not added to them."""
    given: list[Any] = [*inputs, *[None] * 8]
    parts, (shift, mask, bias, *pasts) = given[:3], given[3:8]
    refuse_form(op, inputs[8:])
    if not all(parts):
        raise Undetermined("packed keys and values are not known here")
    if shift:
        width = parts[0].fact.shape[2]
        shifts = split_axis(b, shift, 0, [width, width, shift.fact.shape[0] - 2 * width])
        parts = [
            x if x.fact.rank == 4 else plus(b, x, by) for x, by in zip(parts, shifts, strict=True)
        ]
    parts = [x if x.fact.rank == 4 else split_heads(b, x, op["num_heads"]) for x in parts]
    return _attend(b, op, parts, pasts if all(pasts) else (), mask, bias)


def used_words(op: OnnxOp, tokens: Array, segments: Any, words: Array, *rest: Any) -> Any:
    tokens, words = used_rows(tokens, 0, words)
    return tokens, segments, words, *rest


@defined_by_wiring("EmbedLayerNormalization", mask=7, trim=used_words)
def embed(b: Builder, op: OnnxOp, tokens: Wire, segments: Wire | None, *rest: Any) -> list[Wire]:
    words, places, kinds, scale, shift = rest[:5]
    mask, positions = (*rest[5:], None, None)[:2]
    positions = positions or b.add(Range(0, tokens.fact.shape[1]))
    total = plus(b, b.add(Gather(0), words, tokens), b.add(Gather(0), places, positions))
    total = plus(b, total, segments and b.add(Gather(0), kinds, segments))
    result = standard(
        b, "LayerNormalization", total, scale, shift, epsilon=op.get("epsilon", 1e-12)
    )
    flags = (
        b.cast(b.binary("equal", mask, 1), mask.fact.dtype) if mask else b.binary("mul", tokens, 0)
    )
    return [result, standard(b, "ReduceSum", flags, b.const([1]), keepdims=0), total]
