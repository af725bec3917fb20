"""How a format writes a graph: first patches, which can be checked, and then bytes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from .commit import apply
from .graph import Graph
from .patch import Patch


class ExportPatch(NamedTuple):
    rule: Callable[..., object]  # the function that made it
    patch: Patch
    alone: bool  # whether it deserves a step of its own


class Export(Protocol):
    """Raises InputError when it is made, if the format cannot express the graph."""

    note: str  # what the user must hear of, such as a newer opset

    def patches(self) -> Iterator[ExportPatch]:
        """They leave only ops that the file can hold. Apply each before asking for the next."""
        ...

    def store(self, path: Path, inspect: Callable[[Path], None] | None = None) -> None:
        """`inspect` sees the finished file before it takes its place, and may raise."""
        ...


E = TypeVar("E", bound=Export)


def lowered(graph: Graph, exporter: Callable[[Graph], E]) -> E:
    """The export of a copy of the graph, with all its patches applied and none checked."""
    export = exporter(copy := graph.copy())
    for each in export.patches():
        apply(copy, each.patch)
    return export
