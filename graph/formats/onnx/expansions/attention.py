"""Attention, with its masks made of Range arithmetic so that regions can read them."""

import math
from functools import reduce

from ....builder import Builder
from ....dtypes import BOOL, FLOAT64, DType
from ....facts import Fact
from ....lowering.activations import choose
from ....lowering.products import join_heads, multiply, repeat_heads, split_heads
from ....lowering.reductions import reduced
from ....node import Wire
from ....ops import AddAxes, Concat, Iff, Pad, Range, Softmax
from ....symbolic import Dim
from ..op import OnnxOp, expansion
from ..tensors import dtype_of
from .rule_sets import same_rank


def _root_of_scale(b: Builder, op: OnnxOp, query: Wire) -> Wire:
    width, dtype = query.fact.shape[3], query.fact.dtype
    if op.get("scale") is not None:
        return b.const(math.sqrt(op["scale"]), dtype)
    if isinstance(width, int):
        return b.const(math.sqrt(1 / math.sqrt(max(width, 1))), dtype)
    return b.cast(b.binary("pow", b.cast(b.literal(Fact.of_dims(width)), FLOAT64), -0.25), dtype)


def _visible(
    b: Builder, op: OnnxOp, queries: Dim, keys: Dim, past: Dim, filled: Wire | None
) -> list[Wire]:
    """The conditions under which a query sees a key. `filled` counts each sample's real keys."""
    left, right = op.get("left_window_size", -1), op.get("right_window_size", -1)
    right = 0 if op["is_causal"] else right
    if left < 0 and right < 0 and not filled:
        return []
    key = b.add(Range(0, keys), name="keys")
    conditions: list[Wire] = []
    if filled:
        filled = b.add(AddAxes((1, 2, 3)), filled)
        conditions.append(b.binary("less", key, filled, name="filled"))
    for kind, reach, bounded in (
        ("greater_or_equal", -left, left >= 0),
        ("less_or_equal", right, right >= 0),
    ):
        if bounded:
            first = reach + (-queries if filled else past)
            edge = b.add(AddAxes((1,)), b.add(Range(first, queries), name="queries"))
            conditions.append(
                b.binary(kind, key, b.binary("add", edge, filled) if filled else edge)
            )
    return conditions


def _bias(
    b: Builder, conditions: list[Wire], mask: Wire | None, keys: Dim, dtype: DType
) -> Wire | None:
    """What is added to the scores. A short mask hides the keys that it does not reach."""
    if mask and mask.fact.shape[-1] != keys:
        widths = (*[(0, 0)] * (mask.fact.rank - 1), (0, keys - mask.fact.shape[-1]))
        hidden = b.const(False if mask.fact.dtype == BOOL else -math.inf, mask.fact.dtype)
        mask = b.add(Pad(widths), mask, hidden)
    if mask and mask.fact.dtype == BOOL:
        conditions, mask = [*conditions, mask], None
    mask = mask and b.cast(mask, dtype)
    if not conditions:
        return mask
    allowed = reduce(lambda left, right: b.binary("and", left, right), conditions)
    bias = b.add(Iff(), allowed, b.const(0, dtype), b.const(-math.inf, dtype), name="bias")
    return b.binary("add", mask, bias) if mask else bias


def _unless_blind(b: Builder, weights: Wire, logits: Wire) -> Wire:
    """A query that sees no key gets zeros, where Softmax gives NaN."""
    best = reduced(b, "max", logits, (logits.fact.rank - 1,))
    blind = b.binary("less_or_equal", best, -math.inf, name="blind")
    return choose(b, blind, 0, weights)


@expansion("Attention", rules=same_rank)
def attention(
    b: Builder,
    op: OnnxOp,
    query: Wire,
    key: Wire,
    value: Wire,
    mask: Wire | None = None,
    past_key: Wire | None = None,
    past_value: Wire | None = None,
    filled: Wire | None = None,
) -> list[Wire]:
    dtype, packed = query.fact.dtype, query.fact.rank == 3
    if packed:
        query = split_heads(b, query, op["q_num_heads"])
        key, value = (split_heads(b, x, op["kv_num_heads"]) for x in (key, value))
    if past_key and past_value:
        key, value = b.add(Concat(2), past_key, key), b.add(Concat(2), past_value, value)
    (_, heads, queries, _), keys = query.fact.shape, key.fact.shape[2]

    root = _root_of_scale(b, op, query)
    scaled_key = repeat_heads(b, b.binary("mul", key, root), heads)
    scores = multiply(b, b.binary("mul", query, root), scaled_key, flipped=(0, 1))
    capped = scores
    if op["softcap"] > 0:
        squashed = b.unary("tanh", b.binary("div", scores, op["softcap"]))
        capped = b.binary("mul", squashed, op["softcap"], name="capped")
    past = past_key.fact.shape[2] if past_key else 0
    bias = _bias(b, _visible(b, op, queries, keys, past, filled), mask, keys, dtype)
    biased = b.binary("add", capped, bias, name="biased") if bias else capped
    precision = dtype_of(op["softmax_precision"]) if op.get("softmax_precision") else dtype
    logits = b.cast(biased, precision)
    weights = b.cast(b.add(Softmax((3,)), logits), dtype)
    if (mask and mask.fact.dtype != BOOL) or "float16" in (dtype.name, precision.name):
        weights = _unless_blind(b, weights, logits)  # a finite bias or score may overflow
    if bias and (mask or filled or op.get("left_window_size", -1) >= 0):
        weights = _unless_blind(b, weights, bias)

    result = multiply(b, weights, repeat_heads(b, b.cast(value, dtype), heads))
    if packed:
        result = join_heads(b, result)
    shown = (scores, capped, biased, weights)[int(op["qk_matmul_output_mode"])]
    return [result, key, value, shown][: op.outputs]
