"""What a format says that a node of some op may be given, for whoever makes nodes up."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from .dtypes import DType
from .graph import Graph


class SettingKind(Enum):
    AXIS = auto()
    INTEGER = auto()
    FLOAT = auto()
    INTEGERS = auto()
    FLOATS = auto()
    DTYPE = auto()
    LISTED = auto()  # one of its `values`


class SettingForm(NamedTuple):
    kind: SettingKind
    values: tuple[Any, ...] = ()
    required: bool = False


class InputForm(NamedTuple):
    name: str
    dtypes: tuple[DType, ...]
    tie: str  # inputs with the same tie have the same dtype


class OpForm(NamedTuple):
    inputs: Sequence[InputForm]  # the last may stand for many
    settings: Mapping[str, SettingForm]


class OpCatalog(Protocol):
    def versions(self, domain: str, op_type: str) -> Sequence[int]:
        """The opsets in which the op's definition changes, the commonest first."""
        ...

    def form(self, domain: str, op_type: str, opset: int) -> OpForm | None:
        """None for an op without a schema."""
        ...

    def text(self, graph: Graph) -> str:
        """The graph as a model file in text. Raises InputError."""
        ...

    def read(self, text: str) -> Graph:
        """Raises InputError unless the model is valid in every way."""
        ...
