"""Elementwise ops: neutral elements, pairs that cancel, and constants that combine."""

from typing import Any

import numpy as np

from ....graph.patterns import ANY, either, many, op, optional
from ..derived import table
from .terms import ARITHMETIC, COMPARISONS, RANDOM, UNARY, Motifs, c, cast, d, k, n, x, y, z

_IDEMPOTENT = ("Relu", "Abs", "Sign", "Floor", "Ceil", "Round")
_INVERSES = (("Exp", "Log"), ("Sinh", "Asinh"), ("Tanh", "Atanh"), ("Sin", "Asin"))
_INVOLUTIONS = ("Neg", "Not", "Reciprocal", "BitwiseNot")


def _filled(value: float) -> Any:
    """It may stretch its neighbour."""
    return table(lambda at: np.full(at.pick([(), (1, 1), (2, 1), at.lengths()]), value))


def _clipped(a: Any) -> Any:
    return op.Clip(a, min=ANY, max=ANY)


def _bounded(a: Any, bound: Any) -> Any:
    return either(op(("Min", "Max"), a, bound), op.Relu(a), _clipped(a))


def _with(a: Any, b: Any, kinds: tuple[str, ...] = ARITHMETIC) -> Any:
    return either(op(kinds, a, b), op(kinds, b, a))


def _quantized(a: Any, scale: Any) -> Any:
    return op.DequantizeLinear(op.QuantizeLinear(a, scale), scale)


_zero, _one = _filled(0), _filled(1)
_step, _other_step = (table(lambda at: at.pick((0.5, 0.25, 2))) for _ in range(2))
_inner = op(UNARY, x)

MOTIFS: Motifs = {
    "neutral-element": either(x + 0, x - 0, x * 1, x / 1, x**1, x + -0.0),
    "neutral-tensor": either(_with(x, _zero, ("Add", "Sub")), _with(x, _one, ("Mul", "Div"))),
    "absorbing-element": either(x * 0, x**0, 0 / x, 1**x, x * _zero),
    "logic-with-constant": op(("And", "Or", "Xor"), x, either(_zero, _one)),
    "with-itself": op((*ARITHMETIC, *COMPARISONS, "Min", "Max", "And", "Or", "Xor"), x, x),
    "lone-operand": op(("Sum", "Mean", "Min", "Max"), x),
    "identity": op(UNARY, op(("Identity", "Dropout"), x)),
    "dropout-mask": list(op.Dropout(x, ratio=ANY, outputs=2)),
    "two-constants": _with(_with(x, c), d),
    "two-numbers": op(ARITHMETIC, op(ARITHMETIC, x, k), n),
    "undone-operand": either(x + y - y, x - y + y, x * y / y, x / y * y),
    "common-factor": op(("Add", "Sub"), x * y, x * z),
    "nested-variadic": either(*(op(f, op(f, x, y), z, many()) for f in ("Sum", "Mean", "Max"))),
    "involution": either(*(op(f, op(f, x)) for f in _INVOLUTIONS)),
    "idempotent": either(*(op(f, op(f, x)) for f in _IDEMPOTENT)),
    "inverse": either(*(op(f, op(g, x)) for pair in _INVERSES for f, g in (pair, pair[::-1]))),
    "two-unary": op((*UNARY, "Sqrt", "Sign"), op((*UNARY, "Sqrt", "Reciprocal"), x)),
    "negated-operand": _with(y, -x, (*ARITHMETIC, "Min", "Max", "Less")),
    "reciprocal-factor": y * either(1 / x, op.Reciprocal(x)),
    "power": either(x ** either(2, 0.5, -1, 3, -0.5), (x**k) ** n),
    "root-of-square": either(op.Sqrt(either(x * x, x**2)), op.Sqrt(x) ** 2),
    "two-exponentials": op(("Mul", "Div"), op.Exp(x), op.Exp(y)),
    "negated-comparison": op.Not(op(COMPARISONS, x, y)),
    "shifted-comparison": op(COMPARISONS, op(ARITHMETIC, x, k), n),
    "de-morgan": op(("And", "Or"), op.Not(x), op.Not(y)),
    "two-bounds": _bounded(_bounded(x, either(k, c)), either(n, d)),
    "two-clips": _clipped(_clipped(x)),
    "bounded-arithmetic": _bounded(op(ARITHMETIC, x, k), either(0, x)),
    "two-casts": cast(optional(cast(cast(x)))),
    "cast-and-back": op.CastLike(optional(op(UNARY, cast(x))), x),
    "arithmetic-between-casts": cast(op((*ARITHMETIC, *COMPARISONS), cast(x), c)),
    "quantize-twice": _quantized(optional(op.Relu(_quantized(x, _step))), _other_step),
    "bound-then-quantize": op.QuantizeLinear(_bounded(x, k), _step),
    "random-of-constant": x + op(RANDOM, c),
    "shared-inner": [op(UNARY, _inner), op(ARITHMETIC, _inner, c)],
    "constant-binary": x + op((*ARITHMETIC, "Pow", "Mod", "Min", "Max"), c, d),
    "constant-unary": x * either(op((*UNARY, "Round", "Sqrt", "Sign"), c), cast(cast(c))),
    "widening-cast": cast(op.Cast(x, to=np.float64)),
    "cast-of-comparison": cast(cast(op(COMPARISONS, x, y))),
    "double-negation": either(op.Neg(-x), op.Not(op.Not(op.Less(x, y)))),
}
