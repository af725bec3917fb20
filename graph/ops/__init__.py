"""The core ops, which every format lowers to and every pass is written for."""

from .axis import AddAxes, Broadcast, RemoveAxes, Reshape, Transpose
from .conv import Conv, ConvTranspose
from .einsum import EinSum
from .elementwise import Binary, Cast, Elementwise, Identity, Iff, Unary
from .gather import Gather, GatherElements, GatherND
from .pool import Pool
from .reduce import ArgExtreme, Cumulative, Reduce, Softmax
from .sequences import Item, Pack
from .sources import Const, Range, Sizes, Source
from .spans import Concat, Pad, Slice, Stride, Tile
from .windows import Window, Windowed

__all__ = [
    "AddAxes",
    "ArgExtreme",
    "Binary",
    "Broadcast",
    "Cast",
    "Concat",
    "Const",
    "Conv",
    "ConvTranspose",
    "Cumulative",
    "EinSum",
    "Elementwise",
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "Iff",
    "Item",
    "Pack",
    "Pad",
    "Pool",
    "Range",
    "Reduce",
    "RemoveAxes",
    "Reshape",
    "Sizes",
    "Slice",
    "Softmax",
    "Source",
    "Stride",
    "Tile",
    "Transpose",
    "Unary",
    "Window",
    "Windowed",
]
