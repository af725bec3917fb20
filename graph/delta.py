"""What a patch did to a graph, in enough detail to draw it and to take it back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from .facts import Fact
from .node import Node, Wire
from .op import Op
from .region import Region

T = TypeVar("T")


class Update(NamedTuple, Generic[T]):
    before: T
    after: T


class InnerDelta(NamedTuple):
    """What was done to a copy of one of the host's bodies, which the host's successor holds."""

    host: Node[Op]
    name: str
    delta: "Delta"
    parts: "Sequence[Delta]" = ()  # if `delta` is the summary of patches that share a step


@dataclass(slots=True)
class Delta:
    """`added` and `removed` list producers first; `removed` includes the nodes left dead."""

    shunts: dict[Wire, Wire]
    added: list[Node[Op]] = field(default_factory=list[Node[Op]])
    removed: list[Node[Op]] = field(default_factory=list[Node[Op]])
    rewired: dict[Node[Op], Update[tuple[Wire, ...]]] = field(
        default_factory=dict[Node[Op], Update[tuple[Wire, ...]]]
    )
    facts: dict[Wire, Update[Fact]] = field(default_factory=dict[Wire, Update[Fact]])
    regions: dict[Wire, Update[Region | None]] = field(
        default_factory=dict[Wire, Update[Region | None]]
    )
    ranks: dict[Node[Op], Update[float]] = field(default_factory=dict[Node[Op], Update[float]])
    moved_outputs: dict[str, Update[Wire]] = field(default_factory=dict[str, Update[Wire]])
    inputs: Update[tuple[Wire, ...]] | None = None  # these two only if the interface changed
    outputs: Update[dict[str, Wire]] | None = None
    inner: InnerDelta | None = None

    @staticmethod
    def summary(deltas: "Sequence[Delta]") -> "Delta":
        """What several did in all. It tells of them, but cannot be undone."""
        if len(deltas) == 1:
            return deltas[0]
        added, removed = (
            [n for d in deltas for n in d.added],
            [n for d in deltas for n in d.removed],
        )
        passing = set(added) & set(removed)
        return Delta(
            {old: new for delta in deltas for old, new in delta.shunts.items()},
            [node for node in added if node not in passing],
            [node for node in removed if node not in passing],
        )

    @property
    def levels(self) -> list[InnerDelta]:
        """From the outermost body that changed to the one where the patch lies."""
        return [self.inner, *self.inner.delta.levels] if self.inner else []
