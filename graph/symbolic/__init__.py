"""Symbolic integers. Only this package touches sympy."""

from .algebra import (
    broadcast_dim,
    ceil_div,
    clamp,
    dim_max,
    dim_min,
    if_equal,
    product,
    substitute,
)
from .expr import (
    LARGEST_SIZE,
    Dim,
    Expr,
    Role,
    Shape,
    Symbol,
    coordinate,
    is_runtime,
    symbol,
    symbols_of,
    unknown_dim,
    value_of,
)
from .proofs import bounds, provably_differ, provably_le, provably_lt

__all__ = [
    "LARGEST_SIZE",
    "Dim",
    "Expr",
    "Role",
    "Shape",
    "Symbol",
    "bounds",
    "broadcast_dim",
    "ceil_div",
    "clamp",
    "coordinate",
    "dim_max",
    "dim_min",
    "if_equal",
    "is_runtime",
    "product",
    "provably_differ",
    "provably_le",
    "provably_lt",
    "substitute",
    "symbol",
    "symbols_of",
    "unknown_dim",
    "value_of",
]
