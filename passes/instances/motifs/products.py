"""Matrix products and convolutions, and what folds into them from above and below."""

from typing import Any

import numpy as np

from ....graph.patterns import ANY, constant, either, op, optional, wire
from ..derived import Surroundings, derived, shaped, table
from .terms import (
    ARITHMETIC,
    Motifs,
    c,
    cut,
    d,
    image,
    k,
    matrix,
    of_rank,
    reshaped,
    rows,
    swapped,
    transposed,
    w,
    y,
)

_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid")
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_GLOBAL_POOLS = ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
_EQUATIONS = ("ij,jk->ik", "ij,kj->ik", "ij,jk->ki", "ji,jk->ik", "ij,jk", "ij,ij->ij", "ij,ij->i")


def _values(at: Surroundings, *shape: int) -> Any:
    """Positive, so that they can be variances."""
    size = max(shape, default=1)
    return np.reshape([at.pick((0.5, 1, 2, 3)) for _ in range(size)], shape)


def _normalized(a: Any) -> Any:
    statistics = (table(lambda at: _values(at, at.length(1))) for _ in range(4))
    return op.BatchNormalization(a, *statistics, epsilon=ANY)


def _convolved(a: Any, kinds: Any = ("Conv", "Conv", "ConvTranspose")) -> Any:
    return op(kinds, a, constant(), optional(constant()), others=ANY)


def _gemm(a: Any, b: Any = w) -> Any:
    return op.Gemm(a, b, optional(constant()), others=ANY)


def _spatial(at: Surroundings) -> list[int]:
    return [at.pick((1, 0, 1, 1, 0, 2)) * (k % at.rank() > 1) for k in range(2 * at.rank())]


def _pooled(a: Any) -> Any:
    window = derived(lambda at: [at.pick((2, 3, 2, 3, 1)) for _ in at.shape()[2:]])
    return op(_POOLS, a, kernel_shape=window, others=ANY)


_per_channel = table(lambda at: _values(at, at.length(1), *[1] * (at.rank() - 2)))
_factor = either(_per_channel, _per_channel, k, c)
_padded = op.Pad(image, pads=derived(_spatial), others=ANY)
_zero_padded = op.Pad(image, pads=derived(_spatial))
_conv, _dense = _convolved(image), either(_gemm(matrix), rows @ w)
_square = shaped(lambda _: (3, 3), "x")
_flat = op.Reshape(of_rank(3, 4), shape=derived(lambda at: [-1, at.length(-1)]))
_unflat = derived(lambda at: [*at.lengths("x")[:-1], -1])
_zero_bias = table(lambda at: np.zeros(at.length(at.pick((0, 1)), "w")))

MOTIFS: Motifs = {
    "product-and-bias": matrix @ either(w, y) + either(c, wire()),
    "batched-product-and-bias": of_rank(1, 4) @ w + c,
    "transposed-factor": optional(either(swapped(rows) @ y, y @ swapped(rows)) + c),
    "any-transposed-factor": either(transposed(rows) @ y, swapped(rows) @ swapped(y)),
    "transposed-product": transposed(_dense),
    "transposed-gemm-operand": either(_gemm(transposed(matrix)), _gemm(y, transposed(matrix))),
    "arithmetic-after-product": op(ARITHMETIC, _dense, either(k, c, y)),
    "arithmetic-before-product": either(op(ARITHMETIC, rows, either(k, c)) @ w, _gemm(matrix * k)),
    "scale-and-shift-of-product": _dense * c + d,
    "sum-after-gemm": op.Sum(_gemm(matrix), y),
    "activation-after-product": op(_ACTIVATIONS, _dense),
    "norm-after-product": _normalized(either(_gemm(matrix), matrix @ w)),
    "two-products": either(_dense @ c, _gemm(_gemm(matrix), c)),
    "products-side-by-side": [rows @ w, rows @ c, rows @ d],
    "product-with-identity": rows @ table(lambda at: np.eye(at.length(-1))),
    "product-of-merged-rows": optional(op(ARITHMETIC, op.Reshape(_gemm(_flat), shape=_unflat), c)),
    "product-between-reshapes": reshaped(reshaped(rows) @ either(w, reshaped(y))),
    "einsum": op.Einsum(
        _square, shaped(lambda _: (3, 3)), equation=derived(lambda at: at.pick(_EQUATIONS))
    ),
    "zero-bias": either(
        op.Gemm(matrix, w, _zero_bias, others=ANY),
        op(("Conv", "ConvTranspose"), image, w, _zero_bias, others=ANY),
    ),
    "norm-after-conv": _normalized(_conv),
    "norm-before-conv": _convolved(_normalized(image)),
    "two-norms": either(_normalized(_normalized(image)), _normalized(image) * _factor),
    "arithmetic-after-conv": op(ARITHMETIC, _conv, _factor),
    "scale-and-shift-of-conv": _conv * _factor + either(_per_channel, d),
    "arithmetic-before-conv": _convolved(optional(op(ARITHMETIC, image, _factor) + d)),
    "activation-after-conv": op(_ACTIVATIONS, optional(_conv + y)),
    "two-convs": _convolved(_conv),
    "convs-side-by-side": _conv + _convolved(image),
    "slice-of-conv": cut(either(_conv, _pooled(image))),
    "pad-before-conv": _convolved(either(_zero_padded, _padded), "Conv"),
    "pad-before-pool": _pooled(either(_zero_padded, _padded)),
    "pool-after-op": _pooled(either(op(_ACTIVATIONS, image), image * k, _pooled(image))),
    "activation-after-pool": op(_ACTIVATIONS, _pooled(image)),
    "global-pool": optional(op.Flatten(op(_GLOBAL_POOLS, image, others=ANY))),
    "factor-before-weights": either(rows * k @ w, rows / k @ w, _convolved(image * k)),
}
