"""Patterns, written as the expression that they match.

`docs/patterns.md` says what each word matches. `language.py` has the parts, which are plain data.
`matcher.py` finds matches, `closest.py` says where a pattern fails, and both take the meaning of
a part from `conditions.py`. The `new` that a rule gets is in `passes/making.py`.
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
