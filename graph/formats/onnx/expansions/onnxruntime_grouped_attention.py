"""onnxruntime's GroupQueryAttention. Each sample fills its cache to a length of its own."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....builder import Builder
from ....dtypes import Array, accumulator
from ....errors import FactError, Unsupported
from ....evaluator import compute
from ....facts import Fact
from ....lowering.products import split_heads
from ....lowering.spans import split_axis
from ....op import Context
from ....requirements import Relation, Requirement
from ....symbolic import dim_max, dim_min, unknown_dim
from ....traits import Purpose, Trait, Traits, Use
from ..op import OnnxOp, kernel
from .onnxruntime_ops import DOMAIN
from .rotary import rotated

_SCORES = 1  # the `qk_output` that asks for them before the softmax


class _Options(NamedTuple):
    """The inputs that follow the sequence lengths."""

    cos: Array | None = None
    sin: Array | None = None
    positions: Array | None = None
    bias: Array | None = None
    sink: Array | None = None


def _facts(op: OnnxOp, query: Fact, key: Fact | None, *rest: Any) -> tuple[Fact, ...]:
    (batch, length, width), heads, shared = query.shape, op["num_heads"], op["kv_num_heads"]
    size = width // (heads if key else heads + 2 * shared)
    past, total = rest[1], rest[4]
    keys = unknown_dim() if total.contents is None else total.dims()[0]
    cache = query.reshaped((batch, shared, dim_max(keys, past.shape[2] if past else 0), size))
    scores = query.reshaped((batch, heads, length, keys))
    return query.reshaped((batch, length, heads * size)), cache, cache, scores


def _traits(op: OnnxOp, query: Fact, *rest: Any) -> Traits:
    result, cache, _, _ = _facts(op, query, *rest)
    keys, cos = (rest[2] or query).shape[-2], (*rest, None)[6]
    uses = [Use(5, Purpose.LENGTH, keys), Use(6, Purpose.COUNT)]
    uses += [Use(9, Purpose.INDEX, cos.shape[0])] if cos else []
    return Traits(Trait.CONTRACTS, tuple(uses), cache.shape[3], 2 * result.size * keys)


def _requires(op: OnnxOp, query: Fact, *others: Fact | None) -> list[Requirement]:
    """The cache may also be a buffer with room to spare, which it then fills.

    After a past, onnxruntime takes several samples or several tokens, but not both.
    """
    past, total = others[2], others[5]
    filled = query.shape[1] + (past.shape[2] if past else 0)
    if not total:
        return []
    keys, (batch, length, _) = total.dims()[0], query.shape
    several = dim_min(dim_min(batch, length), keys - length + 1)
    return [Requirement(keys, Relation.USUALLY, filled), Requirement(several, Relation.AT_MOST, 1)]


@kernel("GroupQueryAttention", facts=_facts, traits=_traits, requires=_requires, domain=DOMAIN)
def group_query_attention(context: Context, op: OnnxOp, *inputs: Any) -> tuple[Array, ...]:
    """Each sample's new keys go into its cache after those that it has filled."""
    pasts, options = inputs[3:5], _Options(*inputs[7:12])
    if (
        any(x is not None for x in inputs[12:])
        or any(map(op.get, ("kv_cache_bit_width", "sliding_window_cache")))
        or any(op.get(name, "NONE") != "NONE" for name in ("k_quant_type", "v_quant_type"))
        or (inputs[1] is not None and inputs[1].shape[1] != inputs[0].shape[1])
    ):
        raise Unsupported(f"this form of {op.label} is not known here")
    batch, length, total = len(inputs[0]), int(inputs[0].shape[1]), int(inputs[6].item())
    ends: Array = inputs[5].reshape(batch, 1).astype(np.int64) + 1
    starts = (ends - length) * (total != length)  # a first prompt may be padded on the right
    filled = 0 if pasts[0] is None else pasts[0].shape[2]
    if (starts < 0).any() or (starts > min(filled, total - length)).any():
        raise FactError("its sequence lengths do not fit its cache")
    places: Array = np.add(starts, np.arange(length))
    query, *new = _heads(context, op, inputs[:3], options, places, first_prompt=total == length)
    room = max(filled, total)
    caches = [_cached(*pair, starts[:, 0], room) for pair in zip(pasts, new, strict=True)]
    keys, values = (cache[:, :, :total] for cache in caches)
    seen = _seen(op, places, ends, total)
    scores = _scores(op, query, keys, options.bias)
    weights = _softmax(op, np.where(seen, scores, -np.inf), options.sink)
    y = _grouped_product(weights, values).swapaxes(1, 2)
    y = y.reshape(batch, length, math.prod(y.shape[2:]))
    shown = np.where(seen, scores, 0) if op.get("qk_output") == _SCORES else weights
    return tuple(each.astype(inputs[0].dtype, copy=False) for each in (y, *caches, shown))


def _heads(
    context: Context,
    op: OnnxOp,
    given: tuple[Any, ...],
    options: _Options,
    places: Array,
    first_prompt: bool,
) -> list[Array]:
    """The queries, the keys and the values, as [batch, head, token, width]."""
    b, working = Builder(wide=context.wide), accumulator(given[0].dtype)
    counts = op["num_heads"], op["kv_num_heads"], op["kv_num_heads"]
    if given[1] is None:
        parts = split_axis(b, split_heads(b, b.const(given[0], working), sum(counts)), 1, counts)
    else:
        parts = [split_heads(b, b.const(x, working), n) for x, n in zip(given, counts, strict=True)]
    if op.get("do_rotary") == 1:
        if options.cos is None or options.sin is None:
            raise FactError("with do_rotary it needs tables of cosines and sines")
        if options.positions is not None:
            places = options.positions.flat[0] + places if first_prompt else options.positions
        tables = b.const(options.cos, working), b.const(options.sin, working)
        settings = op.get("rotary_interleaved", 0), 2 * options.cos.shape[1]
        parts[:2] = [rotated(b, x, tables, b.const(places), *settings) for x in parts[:2]]
    return list(compute(parts, {}, context))


def _cached(past: Array | None, new: Array, starts: Array, room: int) -> Array:
    cache = np.zeros((*new.shape[:2], room, new.shape[3]), new.dtype)
    for sample, start in enumerate(starts):
        if past is not None:
            cache[sample, :, :start] = past[sample, :, :start]
        cache[sample, :, start : start + new.shape[2]] = new[sample]
    return cache


def _seen(op: OnnxOp, places: Array, ends: Array, total: int) -> Array:
    """Whether a query sees a key, as [batch, 1, query, key]."""
    key, window = np.arange(total), op.get("local_window_size", -1)
    age = places[:, None, :, None] - key
    seen = key < ends[:, None, None]
    if op.get("causal", 1):
        seen = seen & (age >= 0)
    return seen & (age < window) if window >= 0 else seen


def _grouped_product(left: Array, right: Array) -> Array:
    """Each head on the right serves a group of neighbouring heads on the left."""
    (batch, heads, rows, depth), shared = left.shape, right.shape[1]
    product = left.reshape(batch, shared, heads // shared * rows, depth) @ right
    return product.reshape(batch, heads, rows, right.shape[3])


def _scores(op: OnnxOp, query: Array, keys: Array, bias: Array | None) -> Array:
    scores = _grouped_product(query, keys.mT) * (op.get("scale") or query.shape[3] ** -0.5)
    if (cap := op.get("softcap", 0)) > 0:
        scores = np.tanh(scores / cap) * cap
    return scores if bias is None else scores + bias[..., : scores.shape[3]]


def _softmax(op: OnnxOp, scores: Array, sink: Array | None) -> Array:
    """A head's sink is one more score, which takes its share of the weight and has no value."""
    usual = 0 if op.get("smooth_softmax") == 1 else -np.inf
    extra = np.asarray(usual if sink is None else sink, scores.dtype).reshape(-1, 1, 1)
    top = np.maximum(scores.max(3, keepdims=True, initial=-np.inf), extra)
    powers = np.exp(scores - top)
    return powers / (powers.sum(3, keepdims=True) + np.exp(extra - top))
