"""The transformer ops of models that onnxruntime's tools have optimized or built."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....builder import Builder
from ....dtypes import Array
from ....errors import FactError, Undetermined, Unsupported
from ....evaluator import compute
from ....facts import Fact
from ....node import Wire
from ....op import Context
from ....ops import AddAxes, Concat, Gather, Iff, Range, Reshape, Transpose
from ....symbolic import dim_max, unknown_dim
from ..op import OnnxOp, kernel
from .attention import split_heads
from .onnxruntime_ops import DOMAIN, defined_by_wiring, plus, standard
from .slicing import split_axis

_OPSET = 23  # of the standard Attention and RotaryEmbedding


def _refuse(op: OnnxOp, inputs: Sequence[object], *attributes: str) -> None:
    if any(each is not None for each in inputs) or any(map(op.get, attributes)):
        raise Undetermined(f"this form of {op.label} is not known here")


def _joined_heads(b: Builder, x: Wire) -> Wire:
    batch, heads, length, width = x.fact.shape
    return b.add(Reshape((batch, length, heads * width)), b.add(Transpose((0, 2, 1, 3)), x))


def _attend(
    b: Builder, op: OnnxOp, parts: Sequence[Wire], mask: Wire | None, bias: Wire | None
) -> Wire:
    """`mask` holds each sample's count of keys, or a flag for each key or each pair."""
    (_, _, queries, _), keys, dtype = (
        parts[0].fact.shape,
        parts[1].fact.shape[2],
        parts[0].fact.dtype,
    )
    if mask and mask.fact.rank == 1:
        if mask.fact.shape[0] != parts[0].fact.shape[0]:
            raise Undetermined("a mask of starts and ends is not known here")
        positions = b.add(Range(0, keys, 1, mask.fact.dtype))
        mask = b.cast(b.binary("less", positions, b.add(AddAxes((1,)), mask)), mask.fact.dtype)
    if mask:
        seen = b.binary("greater", b.add(AddAxes((1, 2)[: 4 - mask.fact.rank]), mask), 0)
        hidden = b.const(op.get("mask_filter_value", -10000), dtype)
        bias = plus(b, b.add(Iff(), seen, b.const(0, dtype), hidden), bias)
    if op.get("unidirectional"):
        latest = b.add(AddAxes((1,)), b.add(Range(keys - queries, queries)))
        seen = b.binary("less_or_equal", b.add(Range(0, keys)), latest)
        bias = plus(b, b.add(Iff(), seen, b.const(0, dtype), b.const(-np.inf, dtype)), bias)
    scale = {"scale": op["scale"]} if op.get("scale") else {}
    return _joined_heads(b, standard(b, "Attention", *parts, bias, opset=_OPSET, **scale))


@defined_by_wiring("Attention")
def projecting_attention(b: Builder, op: OnnxOp, x: Wire, weights: Wire, *rest: Any) -> Wire:
    shift, mask, past, bias = (*rest, *[None] * 4)[:4]
    _refuse(op, [past, *rest[4:]], "do_rotary")
    widths = op.get("qkv_hidden_sizes") or [weights.fact.shape[1] // 3] * 3
    parts = split_axis(b, plus(b, standard(b, "MatMul", x, weights), shift), 2, widths)
    return _attend(b, op, [split_heads(b, part, op["num_heads"]) for part in parts], mask, bias)


@defined_by_wiring("MultiHeadAttention")
def multi_head_attention(b: Builder, op: OnnxOp, *inputs: Any) -> list[Wire]:
    given: list[Any] = [*inputs, *[None] * 8]
    parts, (shift, mask, bias, *pasts) = given[:3], given[3:8]
    _refuse(op, inputs[8:])
    if not all(parts) or (shift and parts[1].fact.rank == 4):
        raise Undetermined("packed or ready-made keys and values are not known here")
    if shift:
        shifts = split_axis(b, shift, 0, [part.fact.shape[2] for part in parts])
        parts = [plus(b, *pair) for pair in zip(parts, shifts, strict=True)]
    parts = [x if x.fact.rank == 4 else split_heads(b, x, op["num_heads"]) for x in parts]
    if all(pasts):
        parts[1:] = [b.add(Concat(2), *pair) for pair in zip(pasts, parts[1:], strict=True)]
    return [_attend(b, op, parts, mask, bias), *parts[1:]]


@defined_by_wiring("EmbedLayerNormalization")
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


def _rotated(
    b: Builder, x: Wire, tables: Sequence[Wire], positions: Wire, interleaved: int
) -> Wire:
    width = 2 * tables[0].fact.shape[1]
    if not isinstance(width, int):
        raise Undetermined("the width of its tables is not fixed")
    settings = {"opset": _OPSET, "interleaved": interleaved, "rotary_embedding_dim": width}
    return standard(b, "RotaryEmbedding", x, *tables, positions, **settings)


@defined_by_wiring("RotaryEmbedding")
def rotary_embedding(b: Builder, op: OnnxOp, x: Wire, positions: Wire, *tables: Wire) -> Wire:
    """One position alone is the first of each sample."""
    _refuse(op, (), "is_packed_batching")
    heads = x
    if x.fact.rank == 3:
        count = op.get("num_heads") or x.fact.shape[2] // (2 * tables[0].fact.shape[1])
        heads = split_heads(b, x, count)
    if positions.fact.rank < 2:
        steps = b.add(AddAxes((0,)), b.add(Range(0, heads.fact.shape[2])))
        positions = b.binary("add", positions, steps)
    result = _rotated(b, heads, tables, positions, op.get("interleaved", 0))
    return _joined_heads(b, result) if x.fact.rank == 3 else result


def _grouped_facts(op: OnnxOp, query: Fact, key: Fact | None, *rest: Any) -> tuple[Fact, ...]:
    (batch, length, width), heads, shared = query.shape, op["num_heads"], op["kv_num_heads"]
    size = width // (heads if key else heads + 2 * shared)
    past, total = rest[1], rest[4]
    room = unknown_dim() if total.contents is None else total.dims()[0]
    cache = query.reshaped((batch, shared, dim_max(room, past.shape[2] if past else 0), size))
    return query.reshaped((batch, length, heads * size)), cache, cache


@kernel("GroupQueryAttention", facts=_grouped_facts, domain=DOMAIN)
def group_query_attention(context: Context, op: OnnxOp, *inputs: Any) -> tuple[Array, ...]:
    """Each sample's new keys go into its cache after those that it has filled."""
    given: list[Any] = [*inputs, None, None]
    pasts, (last, total), tables = given[3:5], given[5:7], given[7:9]
    unknown = ("smooth_softmax", "qk_output", "kv_cache_bit_width", "sliding_window_cache")
    if any(x is not None for x in inputs[9:]) or any(map(op.get, unknown)) or op.get("causal") == 0:
        raise Unsupported(f"this form of {op.label} is not known here")
    b, length = Builder(wide=context.wide), int(given[0].shape[1])
    counts = op["num_heads"], op["kv_num_heads"], op["kv_num_heads"]
    if given[1] is None:
        every = split_heads(b, b.const(given[0]), sum(counts))
        parts = split_axis(b, every, 1, counts)
    else:
        parts = [split_heads(b, b.const(x), n) for x, n in zip(given, counts, strict=False)]
    starts: Any = (last.reshape(-1, 1).astype(np.int64) + 1 - length) * (total.item() != length)
    filled = 0 if pasts[0] is None else pasts[0].shape[2]
    if (starts < 0).any() or (starts > min(filled, total.item() - length)).any():
        raise FactError("its sequence lengths do not fit its cache")
    positions = np.add(starts, np.arange(length))
    if op.get("do_rotary"):
        where = [*map(b.const, tables)], b.const(positions), op.get("rotary_interleaved", 0)
        parts[:2] = [_rotated(b, x, *where) for x in parts[:2]]
    room = int(max(filled, total.item()))
    caches = [
        _cached(past, new, starts[:, 0].tolist(), room)
        for past, new in zip(pasts, compute(parts[1:], {}, context), strict=True)
    ]
    age = positions[:, None, :, None] - np.arange(room)
    window = op.get("local_window_size", -1)
    seen = b.const((age >= 0) & (age < (room if window < 0 else window)))
    settings = {name: op[name] for name in ("scale", "softcap") if op.get(name)}
    y = standard(b, "Attention", parts[0], *map(b.const, caches), seen, opset=_OPSET, **settings)
    return *compute([_joined_heads(b, y)], {}, context), *caches


def _cached(past: Array | None, new: Array, starts: Sequence[int], room: int) -> Array:
    cache = np.zeros((*new.shape[:2], room, new.shape[3]), new.dtype)
    for sample, start in enumerate(starts):
        if past is not None:
            cache[sample, :, :start] = past[sample, :, :start]
        cache[sample, :, start : start + new.shape[2]] = new[sample]
    return cache
