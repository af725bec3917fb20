"""Matrix products."""

from __future__ import annotations

from ....builder import Builder
from ....errors import FactError
from ....lowering.products import multiply
from ....node import Wire
from ....ops import AddAxes, EinSum
from ..op import Datum, Operand, Operands, operation
from .wiring import binary


@operation("matmul")
def matmul(
    b: Builder, A: Operand, B: Operand, transposeA: bool = False, transposeB: bool = False
) -> Wire:
    if A.fact.rank != B.fact.rank or A.fact.rank < 2:
        raise FactError(f"{A.fact} and {B.fact} must have one rank, of at least 2")
    return multiply(b, A, B, (transposeA, transposeB))


@operation("linear")
def linear(b: Builder, input: Operand, filter: Operand, bias: Operand | None = None) -> Wire:
    product = matmul(b, input, filter, transposeB=True)
    return binary(b, "add", product, bias) if bias else product


@operation("tract_core_einsum")
def einsum(b: Builder, inputs: Operands, expr: str, acc: Datum) -> Wire:
    """A letter that only the result has is a new axis of length 1."""
    left, arrow, result = "".join(expr.split()).partition("->")
    letters = left.replace(",", "") + result
    if not arrow:
        result = "".join(sorted(c for c in letters if letters.count(c) == 1))
    operands = tuple(left.split(","))
    plain = all(c.isascii() and c.isalpha() for c in letters)
    if not plain or len(operands) != len(inputs) or len(set(result)) < len(result):
        raise FactError(f"{expr!r} is not an equation for {len(inputs)} tensors")
    kept = "".join(c for c in result if c in left)
    x = b.add(EinSum(operands, kept), *(b.cast(each, acc) for each in inputs))
    added = tuple(axis for axis, c in enumerate(result) if c not in left)
    return b.add(AddAxes(added), x) if added else x
