"""Choices and masks: constant, computed from positions, or read from an input."""

from typing import Any

import numpy as np

from ....graph.patterns import ANY, either, op, optional, wire
from ..derived import Derivation, Surroundings, shaped, table
from .terms import COMPARISONS, UNARY, Motifs, c, cut, k, rows, twin, w, x, y, z


def _uniform(at: Surroundings) -> Any:
    return np.full(at.lengths("x")[at.pick((0, -1)) :], at.pick((True, False)))


def _prefix(at: Surroundings) -> Any:
    length = at.length(-1, "x")
    return (np.arange(length) < at.pick(range(1, length))) ^ at.pick((False, True))


def _triangle(at: Surroundings) -> Any:
    lower = np.tri(at.length(-2, "x"), at.length(-1, "x"), at.pick((0, 1, -1)), dtype=bool)
    return lower ^ at.pick((False, True))


def _penalty(at: Surroundings) -> Any:
    return np.where(_triangle(at), 0, at.pick((-np.inf, -1e4, -3e38)))


def _columns_before(end: int) -> Derivation:
    return lambda at: np.arange(at.length(-1, "x")) < end


def _positions(axis: int) -> Any:
    return op.Range(0, op.Gather(op.Shape(rows), indices=axis), 1)


_mask = wire("mask")
_scores = op(UNARY, rows)
_fixed = either(*map(table, (_uniform, _prefix, _triangle)))
_lower = table(_triangle, "lower")
_columns, _rows = _positions(-1), op.Unsqueeze(_positions(-2), axes=[1])
_causal = op(COMPARISONS[1:], _columns, optional(_rows + k))
_always = op(("GreaterOrEqual", "Less"), _columns, 0)
_holds = op.GreaterOrEqual(_columns, 0)
_table = shaped(lambda at: (at.pick((3, 4)), 4), "x")
_deep = shaped(lambda at: (at.pick((2, 3)), 64), "x") @ shaped(lambda _: (64, 8), "w")
_first_columns = table(lambda at: np.tri(at.length(0, "x"), 8, dtype=bool))
_four = shaped(lambda _: (4,), "x")
# These need an x of integers, since only such an input can be named in a region.
_zeros = op.Cast(_four, to=7) * 0
_late = _zeros @ _zeros + 2  # known only once the product is folded
_gate = op.Cast(op.Where(table(lambda _: np.arange(4) != 1), _late, _four), to=1)

MOTIFS: Motifs = {
    "negated-condition": op.Where(op.Not(_mask), x, y),
    "equal-branches": op.Where(_mask, x, x),
    "nested-choices": either(
        op.Where(_mask, op.Where(_mask, x, y), z), op.Where(_mask, z, op.Where(_mask, x, y))
    ),
    "choice-by-comparison": op.Where(op(COMPARISONS, x, y), either(x, y), either(y, x)),
    "choice-by-sign": op.Where(op(COMPARISONS, x, 0), either(x, -x, 0), either(x * k, 0, x)),
    "choice-of-numbers": x * op.Where(op.Less(x, c), either(1, 0), either(0, 1)),
    "choice-of-booleans": op.Where(_mask, op.Less(x, y), either(True, False, op.Not(_mask))),
    "nan-replaced": op.Where(op(("IsNaN", "IsInf"), x), k, x),
    "uniform-mask": op.Where(table(_uniform), _scores, y),
    "prefix-mask": op.Where(table(_prefix), _scores, op(UNARY, twin)),
    "fixed-mask": op.Where(_fixed, _scores, either(y, k)),
    "masked-twice": op.Where(_lower, op.Where(_lower, _scores, twin), k),
    "mask-as-factor": _scores * _fixed,
    "slice-of-masked": cut(op.Where(_fixed, _scores, k)),
    "causal-mask": op.Where(_causal, _scores, k),
    "mask-that-always-holds": either(op.Where(_always, _scores, k), op.And(_always, op.Less(x, k))),
    "decisive-mask": op(("And", "Or"), op.Less(rows, k), _always),
    "factor-that-always-holds": _scores * op.CastLike(_always, x),
    "factors-that-mask-each-other": _gate * 0.5 * op.Tanh(_gate),
    "masked-factor": op.Where(_lower, _scores * table(_triangle), k),
    "masked-product": op.Where(_first_columns, _deep, k),
    "penalty-then-softmax": op.Softmax(_scores + table(_penalty), axis=-1),
    "masked-softmax": op.Softmax(op.Where(either(_lower, _causal), _scores, -np.inf), axis=-1) @ w,
    "padding-mask": op.Softmax(rows + (1 - op.CastLike(op.Less(rows, k), x)) * -1e4, axis=-1),
    "triangle": op.Trilu(optional(op.Trilu(_scores, others=ANY)), k=ANY, others=ANY),
    "neutral-mask": either(_scores * op.CastLike(_holds, x), op.And(op.Less(rows, k), _holds)),
    "product-under-band": op.Where(table(lambda _: np.eye(2, 8, 1, bool)), _deep, k),
    "mask-of-ones-where-needed": op.Where(
        table(_columns_before(2)), op.Tanh(_table) * table(_columns_before(3)), k
    ),
}
