"""Facts and axes mappings that several kernels share."""

from ....axes import AxesMapping
from ....facts import Fact, positive_axis
from ..op import OnnxOp


def like_input(op: OnnxOp, x: Fact, *others: Fact | None) -> Fact:
    return Fact(x.dtype, x.shape)


def along_first(output: Fact, crossed: list[int], *others: Fact | None) -> AxesMapping:
    """The first input runs along the output, except on the crossed axes. Others are read whole."""
    first = AxesMapping.along(output.rank, without=[positive_axis(k, output.rank) for k in crossed])
    rest = ((None,) * fact.rank for fact in others if fact is not None)
    return AxesMapping((*first.inputs, *rest), first.output)


def pointwise(op: OnnxOp, output: Fact, x: Fact, *others: Fact | None) -> AxesMapping:
    return along_first(output, [], *others)
