"""Patterns, written as the expression that they match.

    x, scale, bias = wires("x scale bias")
    centered = x - op.ReduceMean(x, axes=[-1])
    normal = centered / op.Sqrt(op.ReduceMean(centered**2, axes=[-1]) + number("epsilon"))

    @rule(on=normal * scale + bias)
    def fuse_layer_norm(new, x, epsilon, scale, bias):
        return new.LayerNormalization(x, scale, bias, epsilon=epsilon)

`docs/patterns.md` says what each word matches.
`language.py` has the parts, which are plain data; `Pattern.parts` lists them. Without a rule,
`Matcher(Pattern.of(expression)).first(graph, node)` gives a `Match` or None, and `closest` says
where a pattern fails. `passes/making.py` has `new`.
"""

from .closest import Attempt, Mismatch, closest
from .language import (
    ANY,
    Pattern,
    attribute,
    constant,
    either,
    many,
    number,
    op,
    optional,
    wire,
    wires,
)
from .matcher import Match, Matcher

__all__ = [
    "ANY",
    "Attempt",
    "Match",
    "Matcher",
    "Mismatch",
    "Pattern",
    "attribute",
    "closest",
    "constant",
    "either",
    "many",
    "number",
    "op",
    "optional",
    "wire",
    "wires",
]
