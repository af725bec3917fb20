"""The core ops, which every format lowers to and every pass is written for."""

from .axis import AddAxes, Broadcast, RemoveAxes, Reshape, Transpose
from .einsum import EinSum
from .elementwise import Binary, Cast, Elementwise, Identity, Iff, Unary
from .gather import Gather
from .reduce import Reduce, Softmax
from .sources import Const, Range, Sizes, Source
from .spans import Concat, Pad, Slice, Stride

__all__ = [
    "AddAxes",
    "Binary",
    "Broadcast",
    "Cast",
    "Concat",
    "Const",
    "EinSum",
    "Elementwise",
    "Gather",
    "Identity",
    "Iff",
    "Pad",
    "Range",
    "Reduce",
    "RemoveAxes",
    "Reshape",
    "Sizes",
    "Slice",
    "Softmax",
    "Source",
    "Stride",
    "Transpose",
    "Unary",
]
