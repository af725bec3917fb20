"""Patterns, written as the expression that they match.

    x, scale, bias = wires("x scale bias")
    centered = x - op.ReduceMean(x, axes=[-1])
    normal = centered / op.Sqrt(op.ReduceMean(centered**2, axes=[-1]) + number("epsilon"))

    @rule(on=normal * scale + bias)
    def fuse_layer_norm(new, x, epsilon, scale, bias):
        return new.LayerNormalization(x, scale, bias, epsilon=epsilon)

| written | matches | binds |
| `wires("x y")`, `wire("x", where=f)` | any wire, or one with `f(fact)` | the wire |
| `constant("w", where=f)` | a constant, or one with `f(array)` | the wire |
| `number("c", where=f)` | a constant of one element that changes no shape | a Python number |
| `2`, `0.5`, `[0, 1]` | a constant with this value, as its dtype rounds it | |
| `op.Gemm(a, b, transB=1)` | a file op; `domain=` for another domain | |
| `op(Unary("sqrt"), x)`, `op(Slice, x, axis=0)` | a core op, or any of a class | |
| `+ - * / ** @`, `-x`, `abs(x)` | file ops or core ops, whichever the pattern names, else both | |
| `axis=attribute("axis", where=f)`, `axis=ANY` | any value | the value |
| `others=attribute("rest")`, `others=ANY` | whatever attributes are not named | a dict of them |
| `a, b = op.Split(x, outputs=2)` | an op with several outputs | |
| `either(p, q)` | the first that leads to a match | None for the names of the other |
| `optional(y + bias)` | the op, or else its first operand | None for the names left out |
| `op.Gemm(a, b, optional(c))`, `None` | an input that may be, or must be, left out | |
| `p.named("inner")` | what `p` matches | the wire; its op is `inner.node.op` |
| `(p, q, r)` | several roots, each of which shares a wire with an earlier one | |

A name, or an op that is held in a variable and used twice, is one wire. Operands are tried in both
orders if the op's traits say that it commutes. An attribute that is not named must be at its
default; a core op's field that has none is free. A keyword also matches the constant input of that
name, and an axis matches whichever end it is counted from. If anything else reads a wire inside
the match, there is no match, unless the pattern is `shared`.

`language.py` has the parts, which are plain data; `Pattern.parts` lists them. Without a rule,
`Matcher(Pattern.of(expression)).first(graph, node)` gives a `Match` or None, and `closest` says
where a pattern fails. `passes/making.py` has `new`.
"""

from .closest import Attempt, Mismatch, closest
from .language import ANY, Pattern, attribute, constant, either, number, op, optional, wire, wires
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
    "number",
    "op",
    "optional",
    "wire",
    "wires",
]
