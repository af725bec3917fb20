"""Reductions and the other ops that work along an axis, with their neighbours."""

from typing import Any

from ....graph.patterns import ANY, attribute, either, op
from .terms import (
    ARITHMETIC,
    REDUCTIONS,
    Motifs,
    axis,
    c,
    k,
    regrouped,
    rows,
    transposed,
    twin,
    unsqueezed,
    x,
)

_MONOTONE = ("Exp", "Log", "Sqrt", "Relu", "Sigmoid", "Tanh", "Neg", "Floor")
_SOFTMAXES = ("Softmax", "LogSoftmax")


def _reduced(a: Any, kinds: Any = REDUCTIONS) -> Any:
    return op(kinds, a, axes=ANY, keepdims=ANY)


def _extreme(a: Any) -> Any:
    return op(("ArgMax", "ArgMin"), a, axis=axis, others=ANY)


_dropped = op(REDUCTIONS, rows, axes=attribute("axes"), keepdims=0)
_kept = op(REDUCTIONS, rows, axes=attribute("axes"), keepdims=1)

MOTIFS: Motifs = {
    "two-reductions": either(*(_reduced(_reduced(rows, f), f) for f in REDUCTIONS)),
    "unsqueeze-of-reduction": either(
        op.Unsqueeze(_dropped, axes=attribute("axes")), unsqueezed(_dropped)
    ),
    "squeeze-of-reduction": either(op.Squeeze(_kept, axes=attribute("axes")), op.Squeeze(_kept)),
    "reduction-of-unit-axis": op(
        REDUCTIONS, op.Unsqueeze(x, axes=attribute("axes")), axes=attribute("axes"), keepdims=ANY
    ),
    "reduction-of-no-axes": op(REDUCTIONS, x, noop_with_empty_axes=ANY, keepdims=ANY),
    "reduction-of-layout": _reduced(either(transposed(rows), regrouped(rows))),
    "reduction-of-arithmetic": _reduced(op(ARITHMETIC, rows, either(k, c, twin))),
    "reduction-of-unary": _reduced(either(op((*_MONOTONE, "Abs"), rows), rows * rows, rows**2)),
    "mean-by-hand": op(("Div", "Mul"), _reduced(rows, "ReduceSum"), k),
    "norm-by-hand": op.Sqrt(_reduced(either(rows * rows, rows**2), "ReduceSum")),
    "log-of-sum": op.Log(_reduced(either(op.Exp(rows), rows), "ReduceSum")),
    "extreme-of-monotone": _extreme(either(op(_MONOTONE, rows), op(ARITHMETIC, rows, k))),
    "extreme-of-softmax": _extreme(either(op(_SOFTMAXES, rows, axis=axis), op.Softmax(rows))),
    "log-of-softmax": either(op.Log(op.Softmax(rows, axis=ANY)), op.Exp(op.LogSoftmax(rows))),
    "softmax-of-arithmetic": op(_SOFTMAXES, op(ARITHMETIC, rows, either(k, c)), axis=ANY),
    "softmax-of-layout": op(_SOFTMAXES, either(transposed(rows), unsqueezed(x)), axis=ANY),
    "softmax-between-transposes": transposed(op(_SOFTMAXES, transposed(rows), axis=ANY)),
    "top-one": list(op.TopK(rows, K=[1], axis=axis, others=ANY, outputs=2)),
    "constant-reduction": x + either(_reduced(c), op(_SOFTMAXES, c, axis=ANY)),
}
