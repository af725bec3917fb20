"""Matrix products."""

from collections import Counter
from string import ascii_letters

from ....builder import Builder
from ....dtypes import accumulator, is_float
from ....errors import FactError, Undetermined
from ....lowering.products import multiply, require_broadcast
from ....node import Wire
from ....ops import EinSum
from ....solver import Solver
from ....traits import Trait, Traits
from ..op import OnnxOp, expansion
from .rule_sets import Tensors, one_dtype

CONTRACTING = Traits(Trait.CONTRACTS | Trait.POLYNOMIAL)


def _matmul_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    (left, right), (result,) = inputs, outputs

    def by_matrix(rank: int) -> None:
        if rank == 2:
            s.equals(result.rank, left.rank)
            s.given(left.rank, then=dims)

    def dims(rank: int) -> None:
        for axis in range(rank - 1):
            s.equals(result.dim(axis), left.dim(axis))
        s.equals(left.dim(rank - 1), right.dim(0))
        s.equals(result.dim(rank - 1), right.dim(1))

    one_dtype(s, op, inputs, outputs)
    s.given(right.rank, then=by_matrix)


@expansion("MatMul", rules=_matmul_rules, traits=CONTRACTING)
def matmul(b: Builder, op: OnnxOp, left: Wire, right: Wire) -> Wire:
    return multiply(b, left, right)


def _gemm_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    left, right, result = inputs[0], inputs[1], outputs[0]
    one_dtype(s, op, inputs, outputs)
    s.equals(right.rank, 2)
    s.equals(result.rank, left.rank)
    if op.opset < 29:  # from then on the left operand may have any rank
        s.equals(left.rank, 2)
        rows, columns = int(bool(op["transA"])), int(not op["transB"])
        s.equals(result.dim(0), left.dim(rows))
        s.equals(result.dim(1), right.dim(columns))
        s.equals(left.dim(1 - rows), right.dim(1 - columns))


@expansion("Gemm", rules=_gemm_rules, traits=CONTRACTING)
def gemm(b: Builder, op: OnnxOp, left: Wire, right: Wire, bias: Wire | None = None) -> Wire:
    dtype, alpha, beta = left.fact.dtype, op["alpha"], op["beta"]
    if not is_float(dtype) and (alpha != 1 or beta not in (0, 1)):
        raise Undetermined("it scales integers by a float")
    working = dtype if alpha == 1 else accumulator(dtype)  # alpha may bring a product into range
    flipped = op["transA"], op["transB"]
    result = multiply(b, b.cast(left, working), b.cast(right, working), flipped)
    if bias:
        require_broadcast("bias", bias.fact.shape, result.fact.shape)
    if alpha != 1:
        result = b.binary("mul", result, alpha)
    if bias and beta != 0:
        bias = b.cast(bias, working)
        result = b.binary("add", result, bias if beta == 1 else b.binary("mul", bias, beta))
    return b.cast(result, dtype)


@expansion("Einsum", rules=one_dtype, traits=CONTRACTING)
def einsum(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
    """Spells out the ellipsis, and the result if it is left implicit."""
    equation: str = op["equation"].replace(" ", "")
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(inputs):
        raise FactError(f"{equation!r} does not have {len(inputs)} operands")
    hidden = [x.fact.rank - len(t.replace("...", "")) for t, x in zip(terms, inputs, strict=True)]
    spare = "".join(letter for letter in ascii_letters if letter not in equation)[: max(hidden)]
    operands = [
        term.replace("...", spare[len(spare) - count :])
        for term, count in zip(terms, hidden, strict=True)
    ]
    if not arrow:
        once = (letter for letter, count in Counter(left).items() if count == 1 and letter != ",")
        result = "..." + "".join(sorted(once))
    return b.add(EinSum(tuple(operands), result.replace("...", spare)), *inputs)
