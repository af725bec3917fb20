"""EinSum as MatMul or Gemm where it is one, since runtimes are much slower at Einsum."""

import math
from collections.abc import Sequence
from string import ascii_letters

from ....dtypes import is_float
from ....facts import Fact
from ....node import Wire
from ....ops import EinSum
from .emitter import Emitter


def write_einsum(out: Emitter, op: EinSum, inputs: Sequence[Wire]) -> Wire:
    facts = [wire.fact for wire in inputs]
    if len(inputs) == 2 and all(len(set(letters)) == len(letters) for letters in op.operands):
        left, right = op.operands
        summed = [c for c in dict.fromkeys(left + right) if c not in op.result]
        if not summed:
            a, b = (
                _arranged(out, *each, op.result) for each in zip(inputs, op.operands, strict=True)
            )
            return out.compute("Mul", a, b)
        if len(summed) == 1 and (inner := summed[0]) in left and inner in right:
            lengths = facts[0].shape[left.index(inner)], facts[1].shape[right.index(inner)]
            if (lengths[0] == 1) == (lengths[1] == 1):  # MatMul does not stretch that axis
                if own := _own_lengths(op, inner, facts[1]):
                    return _flat_product(out, op, inner, own, *inputs)
                return _product(out, op, inner, *inputs)
        if out.opset < 12:  # which brings Einsum
            return _multiply_and_sum(out, op, "".join(summed), *inputs)
    letters = dict(zip(dict.fromkeys("".join(op.operands)), ascii_letters, strict=False))
    equation = "".join(letters.get(c, c) for c in op.equation)
    return out.compute("Einsum", *inputs, equation=equation)


def _multiply_and_sum(out: Emitter, op: EinSum, summed: str, a: Wire, b: Wire) -> Wire:
    letters = op.result + summed
    a, b = _arranged(out, a, op.operands[0], letters), _arranged(out, b, op.operands[1], letters)
    axes = list(range(len(op.result), len(letters)))
    return out.compute("ReduceSum", out.compute("Mul", a, b), axes=axes, keepdims=0)


def _own_lengths(op: EinSum, inner: str, right: Fact) -> dict[str, int]:
    """The right operand's other axes, if they are several, fixed, and not the left one's too."""
    pairs = zip(op.operands[1], right.shape, strict=True)
    own = {c: n for c, n in pairs if c not in op.operands[0] and isinstance(n, int) and n}
    return own if 1 < len(own) == right.rank - 1 and op.operands[1][-2] != inner else {}


def _flat_product(
    out: Emitter, op: EinSum, inner: str, own: dict[str, int], a: Wire, b: Wire
) -> Wire:
    """One product with a wide matrix, for weights with an axis per head."""
    left, right = op.operands
    rows, columns = left.replace(inner, ""), "".join(own)
    matrix = out.constant([0, math.prod(own.values())])
    b = out.emit("Reshape", _arranged(out, b, right, inner + columns), matrix)
    product = out.compute("MatMul", _arranged(out, a, left, rows + inner), b)
    product = out.emit("Reshape", product, out.constant([*[0] * len(rows), *own.values()]))
    return _arranged(out, product, rows + columns, op.result)


def _product(out: Emitter, op: EinSum, inner: str, a: Wire, b: Wire) -> Wire:
    left, right = op.operands
    if op.result[-1:] in set(left) - set(right) and set(right) - set(left):
        left, right, a, b = right, left, b, a  # so that the result needs no transposing
    row = "".join(c for c in op.result if c not in right)[-1:]
    column = "".join(c for c in op.result if c not in left)[-1:]
    batch = "".join(c for c in op.result if c not in (row, column))
    if row and column and not batch and is_float(a.fact.dtype):
        flip_a, flip_b = left[0] == inner, right[1] == inner
        if (flip_a or flip_b) and out.opset >= 11:
            return out.compute("Gemm", a, b, transA=int(flip_a), transB=int(flip_b))
    # An operand with no axis of its own gets one of length 1, unless it is a plain vector.
    row = row or ("↓" if len(left) > 1 else "")
    column = column or ("→" if len(right) > 1 else "")
    a = _arranged(out, a, left, batch + row + inner, kept=len(row) + 1)
    b = _arranged(out, b, right, batch + inner + column, kept=len(column) + 1)
    product, letters = out.compute("MatMul", a, b), batch + row + column
    if added := [axis for axis, c in enumerate(letters) if c not in op.result]:
        product = out.emit("Squeeze", product, axes=added)
    return _arranged(out, product, "".join(c for c in letters if c in op.result), op.result)


def _arranged(out: Emitter, x: Wire, letters: str, wanted: str, kept: int = 0) -> Wire:
    """`x` with the wanted axes. Before the last `kept`, leading ones are left to broadcasting."""
    while len(wanted) > kept and wanted[0] not in letters:
        wanted = wanted[1:]
    perm = [letters.index(c) for c in wanted if c in letters]
    if perm != sorted(perm):
        x = out.emit("Transpose", x, perm=perm)
    missing = [axis for axis, c in enumerate(wanted) if c not in letters]
    return out.emit("Unsqueeze", x, axes=missing) if missing else x
