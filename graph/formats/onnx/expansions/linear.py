"""Matrix products."""

from string import ascii_lowercase

from ....builder import Builder
from ....node import Wire
from ....ops import EinSum
from ..op import OnnxOp, expansion
from .rule_sets import same_dtype


@expansion("MatMul", rules=same_dtype)
def matmul(b: Builder, op: OnnxOp, left: Wire, right: Wire) -> Wire:
    ranks = left.fact.rank, right.fact.rank
    batch = ascii_lowercase[: max(*ranks, 2) - 2]
    rows, columns = "m" * (ranks[0] > 1), "n" * (ranks[1] > 1)
    operands = (batch + rows + "k")[-ranks[0] :], (batch + "k" + columns)[-ranks[1] :]
    return b.add(EinSum(operands, batch + rows + columns), left, right)
