"""The fused operations of tract_transformers."""

from __future__ import annotations

import math

from ....builder import Builder
from ....dtypes import BOOL
from ....errors import FactError
from ....lowering.activations import choose
from ....lowering.products import repeat_heads
from ....lowering.spans import split_axis
from ....node import Wire
from ....ops import AddAxes, Concat, Range, Softmax
from ....symbolic import Dim
from ..op import Datum, Operand, operation
from .linear import matmul
from .wiring import sizes


def _masked_softmax(b: Builder, scores: Wire, mask: Wire | None, zero_masked: bool) -> Wire:
    """A logical mask selects, and any other is added. It lines up on the right."""
    selects = mask is not None and mask.fact.dtype == BOOL
    if mask and selects:
        scores = choose(b, mask, scores, -math.inf)
    elif mask:
        scores = b.binary("add", scores, b.cast(mask, scores.fact.dtype))
    weights = b.add(Softmax((scores.fact.rank - 1,)), scores)
    return choose(b, mask, weights, 0) if mask and selects and zero_masked else weights


@operation("tract_transformers_scaled_masked_softmax")
def scaled_masked_softmax(
    b: Builder, input: Wire, mask: Wire, scale: float, post_softmax_mask: bool = False
) -> Wire:
    return _masked_softmax(b, b.binary("mul", input, scale), mask, post_softmax_mask)


@operation("tract_transformers_sdpa")
def sdpa(
    b: Builder,
    q: Wire,
    k: Wire,
    v: Wire,
    mask: Wire | None = None,
    scale: float | None = None,
    *,
    acc_datum_type: Datum,
    is_causal: bool = False,
) -> Wire:
    if not q.fact.rank == k.fact.rank == v.fact.rank >= 3:
        raise FactError(f"{q.fact}, {k.fact} and {v.fact} must have one rank, of 3 or 4")
    dtype, depth = q.fact.dtype, q.fact.shape[-1]
    q, k, v = (b.cast(x, acc_datum_type) for x in (q, k, v))
    if q.fact.rank == 4:
        k, v = (repeat_heads(b, x, q.fact.shape[1]) for x in (k, v))
    scores = matmul(b, q, k, transposeB=True)
    if scale is not None:
        scores = b.binary("mul", scores, scale)
    elif isinstance(depth, int):
        scores = b.binary("mul", scores, depth**-0.5)
    else:
        scores = b.binary("div", scores, b.unary("sqrt", b.cast(sizes(b, depth), acc_datum_type)))
    if is_causal:
        mask = _causal_mask(b, *scores.fact.shape[-2:])
    # A query that a logical mask lets see nothing gets zeros, as in ONNX's Attention.
    weights = _masked_softmax(b, scores, mask, zero_masked=not is_causal)
    return b.cast(matmul(b, weights, v), dtype)


def _causal_mask(b: Builder, queries: Dim, keys: Dim) -> Wire:
    """The queries are the last of the keys, as they are after a cache."""
    rows = b.add(AddAxes((1,)), b.add(Range(keys - queries, queries)))
    return b.binary("less_or_equal", b.add(Range(0, keys)), rows)


@operation("tract_transformers_apply_rope")
def apply_rope(b: Builder, input: Operand, cos: Operand, sin: Operand) -> Wire:
    last, depth = input.fact.rank - 1, input.fact.shape[-1]
    low, high = split_axis(b, input, last, (depth // 2, depth - depth // 2))
    rotated = b.add(Concat(last), b.unary("neg", high), low)
    return b.binary("add", b.binary("mul", input, cos), b.binary("mul", rotated, sin))
