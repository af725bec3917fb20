"""Activations, norms and attention, spelled out in simple ops as exporters leave them."""

import math
from typing import Any

from ....graph.patterns import ANY, either, op, optional
from ..derived import derived, shaped
from .terms import END, Motifs, c, cast, d, k, rows, swapped, twin, w, x, y


def _mean(a: Any) -> Any:
    return op.ReduceMean(a, axes=derived(lambda at: at.pick(_NORMALIZED_AXES), "axes"))


def _square(a: Any) -> Any:
    return either(a * a, a**2)


def _over_root(a: Any, b: Any) -> Any:
    root = op.Sqrt(b + either(1e-5, k))
    return either(a / root, a * op.Reciprocal(root), a * (1 / root))


def _halved(gate: Any) -> Any:
    return either(x * gate * 0.5, x * 0.5 * gate, x * (gate * 0.5))


def _repeated(a: Any) -> Any:
    """Each head twice, as in grouped attention."""
    wide = op.Expand(op.Unsqueeze(a, axes=[2]), shape=[1, 1, 2, 1, 1])
    return op.Reshape(wide, shape=derived(lambda at: [0, -1, *at.lengths()[3:]]))


def _attended(query: Any, key: Any, value: Any) -> Any:
    scores = either(query @ swapped(key) * k, query @ swapped(key) / k, query * k @ swapped(key))
    return op.Softmax(optional(scores + y), axis=-1) @ value


_NORMALIZED_AXES = ([-1], [-1], [-1], [1], [-2, -1], [0])
_centred = rows - _mean(rows)
_cubic = math.sqrt(2 / math.pi) * (x + 0.044715 * either(x**3, x * x * x))
_ramp = op.Clip(x + 3, min=0, max=6)
_exponential = op.Exp(optional(rows - op.ReduceMax(rows, axes=[-1])))
_heads = shaped(lambda _: (2, 2, 3, 4), "x")  # batch, head, position, channel
_keys = shaped(lambda _: (2, 1, 3, 4), "keys")
_front = op.Slice(_heads, starts=[0], ends=[2], axes=[3], steps=[1])
_back = op.Slice(_heads, starts=[2], ends=[END], axes=[3], steps=[1])
_angles = shaped(lambda _: (2, 3, 2), "angles")
_turn = op.Concat(_angles, _angles, axis=-1)
_cos, _sin = (op.Unsqueeze(op(f, _turn), axes=[1]) for f in ("Cos", "Sin"))
_layer_norm = op.LayerNormalization(optional(rows + twin), w, others=ANY)

MOTIFS: Motifs = {
    "gelu": _halved(op.Erf(either(x / math.sqrt(2), x * math.sqrt(0.5))) + 1),
    "tanh-gelu": _halved(op.Tanh(_cubic) + 1),
    "bias-then-gelu": op.Gelu(x + c, others=ANY),
    "swish": optional(x * op.Sigmoid(optional(x * k)) * y),
    "hard-swish": either(_ramp * x / 6, _ramp / 6, x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5)),
    "sigmoid-by-hand": 1 / (1 + op.Exp(-x)),
    "softplus-by-hand": either(op.Log(op.Exp(x) + 1), x * op.Tanh(op.Softplus(x))),
    "leaky-relu-by-hand": either(op.Max(x, x * k), op.Relu(x) - op.Relu(-x) * k, op.PRelu(x, c)),
    "softmax-by-hand": _exponential / op.ReduceSum(_exponential, axes=[-1], keepdims=ANY),
    "layer-norm": optional(_over_root(_centred, _mean(_square(_centred))) * c + d),
    "rms-norm": optional(cast(_over_root(rows, _mean(_square(rows))))) * c,
    "unit-norm": rows / optional(op.Max(op(("ReduceL2", "ReduceL1"), rows, axes=ANY), k)),
    "arithmetic-after-norm": op(("Add", "Mul"), _layer_norm, c),
    "attention": _attended(_heads, shaped(_heads.derive), twin),
    "grouped-attention": _attended(_heads, _repeated(_keys), _repeated(_keys)),
    "rotary-embedding": _heads * _cos + op.Concat(-_back, _front, axis=-1) * _sin,
}
