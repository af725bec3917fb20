"""What a format says that a node of some op may be given, for whoever makes nodes up."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple, Protocol

from .dtypes import DType
from .graph import Graph
from .op import Op


class Meaning(IntEnum):
    """What an input or an attribute is to its op. One may depend on those that come before it."""

    OMITTED = auto()  # nothing is known that it could be
    LISTED = auto()  # one of its `values`
    DTYPE = auto()
    INTEGER = auto()
    FLOAT = auto()
    FRACTION = auto()  # above 0 and below 1
    FILL = auto()  # a tensor of one element, of any dtype
    INTEGERS = auto()
    FLOATS = auto()

    AXIS = auto()
    AXES = auto()
    REDUCED_AXES = auto()  # there may be none
    UNIT_AXES = auto()
    NEW_AXES = auto()
    ORDER = auto()  # of all the axes
    COUNT = auto()  # at least 1, and at most the length of the axis
    LENGTH = auto()  # that some axis has
    PARTS = auto()  # that add up to the length of the axis
    NEW_SHAPE = auto()  # for the same elements
    SHAPE = auto()  # that the first operand broadcasts with
    # These have an entry for each axis that is listed.
    STEPS = auto()
    STARTS = auto()
    ENDS = auto()
    PADS = auto()  # two entries
    REPEATS = auto()
    SIZES = auto()
    ZOOMS = auto()
    REGION = auto()  # two entries

    GROUPS = auto()  # of channels
    # These have an entry for each axis after those of the batch and the channels.
    WINDOW = auto()
    STRIDES = auto()
    DILATIONS = auto()
    WINDOW_PADS = auto()  # two entries
    EXTRA_LENGTHS = auto()  # each below its stride

    DATA = auto()  # a tensor of which nothing more is known
    SHAPED = auto()  # as its `dims` say
    BROADCAST = auto()
    JOINED = auto()  # like the first operand, but along the axis
    TRAILING = auto()  # like the first operand, from the axis on
    ALONG = auto()  # a vector as long as the axis
    FACTOR = auto()  # the right one of a matrix product
    ADDEND = auto()  # to a matrix product
    FILTERS = auto()
    TRANSPOSED_FILTERS = auto()
    CHANNELS = auto()  # a value for each
    VARIANCES = auto()  # likewise, and positive
    SCALE = auto()  # of a quantization
    ZERO_POINT = auto()
    INDICES = auto()  # into the axis
    ELEMENT_INDICES = auto()  # likewise, one for each element
    ROW_INDICES = auto()  # each row names a position in the leading axes
    UPDATES = auto()  # for the places that the indices name
    POSITIONS = auto()  # shaped as its `dims` say, and below the length of any axis
    SPANS = auto()  # likewise, but from 1 up to that length
    NAMED_SIZES = auto()  # it holds the sizes that its `dims` name
    EQUATION = auto()


class Formal(NamedTuple):
    """An input or an attribute. In `dims`, such as `("N", "4*H")`, a name is one size."""

    name: str
    meaning: Meaning
    required: bool = False
    values: tuple[Any, ...] = ()  # the default first
    dims: tuple[str, ...] | None = None
    dtypes: tuple[DType, ...] = ()  # none for an attribute or a sequence
    tie: str = ""  # inputs with the same tie have the same dtype


class OpForm(NamedTuple):
    inputs: Sequence[Formal]
    variadic: bool  # the last input stands for many
    settings: Mapping[str, Formal]
    defaults: Mapping[str, Any]
    outputs: range
    result_tie: str
    ranks: range  # of the first input
    keeps_rank: bool
    counts_back: bool  # whether an axis may be negative

    def input(self, position: int) -> Formal:
        return self.inputs[min(position, len(self.inputs) - 1)]


class OpCatalog(Protocol):
    def opsets(self) -> Mapping[int, int]:
        """Those that runtimes take, each with how common it is. The commonest is first."""
        ...

    def op_types(self, opset: int) -> Mapping[str, int]:
        """The ops from tensors of numbers to such tensors, each with how common it is."""
        ...

    def versions(self, domain: str, op_type: str) -> Sequence[int]:
        """The opsets in which the op's definition changes, the commonest first."""
        ...

    def form(self, domain: str, op_type: str, opset: int) -> OpForm | None:
        """None for an op without a schema."""
        ...

    def host(
        self, op_type: str, opset: int, bodies: Mapping[str, Graph], captures: int, **settings: Any
    ) -> Op:
        """An If, a Loop or a Scan. The setting `blank` lists the inputs that are left out."""
        ...

    def call(self, name: str, opset: int, body: Graph) -> Op:
        """The call of a function of the model's own. The body holds no constants."""
        ...

    def validate(self, graph: Graph) -> None:
        """Raises InputError unless the format's own checker accepts the graph."""
        ...

    def text(self, graph: Graph) -> str:
        """The graph as a model file in text. Raises InputError."""
        ...

    def read(self, text: str) -> Graph:
        """Raises InputError unless the model is valid in every way."""
        ...
