"""Where reconstructed patches go: onto a timeline, or into the body of a node that is on one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from ...graph import Graph, Patch
from ..check import Witness
from ..step import Origin
from ..timeline import Timeline


class Stage(Protocol):
    @property
    def graph(self) -> Graph: ...

    @property
    def witness(self) -> Witness | None:
        """Inputs of `graph` that break the patch which was last declined."""
        ...

    def commit(self, kind: str, patch: Patch, *, unless_broken: bool = False) -> bool:
        """Returns whether the patch stays. `kind` says in a word what it does."""
        ...


@dataclass(frozen=True)
class TimelineStage:
    """A step whose rule is not known is listed under its kind."""

    timeline: Timeline
    origin: Origin
    rules: Mapping[str, str] = field(default_factory=dict[str, str])  # by the wire that each made
    note: str = ""  # added to every explanation

    @property
    def graph(self) -> Graph:
        return self.timeline.graph

    @property
    def witness(self) -> Witness | None:
        checker = self.timeline.checker
        return next(reversed(checker.declined.values()))[0].witness if checker else None

    def origin_of(self, kind: str, patch: Patch) -> Origin:
        made = (wire.name for node in patch.nodes for wire in node.outputs)
        known = dict.fromkeys(self.rules[name] for name in made if name in self.rules)
        rule = " + ".join(known) or self.origin.rule
        return replace(self.origin, rule=rule or kind, unnamed=not rule)

    def commit(self, kind: str, patch: Patch, *, unless_broken: bool = False) -> bool:
        origin = self.origin_of(kind, patch)
        if not patch.explanation.endswith(self.note):  # a declined patch comes again
            patch.explanation = f"{patch.explanation} {self.note}"
        commit = self.timeline.attempt if unless_broken else self.timeline.commit
        return commit(origin, patch) is not None
