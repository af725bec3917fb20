"""Facts and axes mappings that several kernels share."""

from ....axes import AxesMapping
from ....facts import Fact, positive_axis
from ..op import OnnxOp


def like_input(op: OnnxOp, x: Fact, *others: Fact | None) -> Fact:
    return Fact(x.dtype, x.shape)


def along_first(output: Fact, crossed: list[int], *others: Fact | None) -> AxesMapping:
    """The first input runs along the output, except on the crossed axes. Others are read whole."""
    unlinked = {positive_axis(axis, output.rank) for axis in crossed}
    labels = tuple(None if axis in unlinked else axis for axis in range(output.rank))
    rest = ((None,) * fact.rank for fact in others if fact is not None)
    return AxesMapping((labels, *rest), labels)


def pointwise(op: OnnxOp, output: Fact, x: Fact, *others: Fact | None) -> AxesMapping:
    return along_first(output, [], *others)
