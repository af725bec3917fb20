"""Elementwise ops: neutral elements, pairs that cancel, and constants that combine."""

from typing import Any

from ....graph.patterns import ANY, constant, either, op, wires

x, y = wires("x y")
c, d = constant("c"), constant("d")

MOTIFS: dict[str, Any] = {
    "neutral-element": either(x + 0, x - 0, x * 1, x / 1, x**1),
    "two-constants": op(("Add", "Sub", "Mul", "Div"), either(x + c, x - c, x * c, x / c), d),
    "two-casts": op.Cast(op.Cast(x, to=ANY), to=ANY),
    "gemm": x @ c + d,
}
