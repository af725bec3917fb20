"""Reasons for `continue` to stop at a step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from ..draw.labels import mark_of
from ..trace.history import History
from ..trace.records import WireId
from .cursor import Cursor

KINDS = ("pass", "rule", "op", "node", "verdict")


class Breakpoint(NamedTuple):
    kind: str
    pattern: str  # a name, or a glob

    def __str__(self) -> str:
        return f"{self.kind} {self.pattern}"

    def hits(self, history: History, number: int) -> bool:
        shared = len(history.steps[number - 1].changes) > 1 and self.kind in ("op", "node")
        return (_remembered_hit if shared else _hit)(self, history, number)


@dataclass
class Stops:
    breakpoints: list[Breakpoint] = field(default_factory=list[Breakpoint])
    watches: dict[WireId, str] = field(default_factory=dict[WireId, str])

    def reason(self, history: History, number: int) -> str:
        """Why to stop at this step, if at all."""
        for point in self.breakpoints if number else ():
            if point.hits(history, number):
                return f"Stopped at the breakpoint on {point}."
        for wire, name in self.watches.items() if number else ():
            if _watched(history, wire, number - 1) != _watched(history, wire, number):
                return f"Stopped because {name} changed."
        return ""

    def toggle(self, point: Breakpoint) -> str:
        """Returns what to tell."""
        if point in self.breakpoints:
            self.breakpoints.remove(point)
            return f"Removed the breakpoint on {point}."
        self.breakpoints.append(point)
        return f"Breakpoint on {point}: c continues to it, C goes back to it."

    def toggle_watch(self, cursor: Cursor) -> None:
        wire, graph = cursor.wire, cursor.graph
        same = [each for each in self.watches if graph.history.successor(each, graph.tick) == wire]
        if wire and same:
            del self.watches[same[0]]
        elif wire:
            self.watches[wire] = graph.wire(wire).name


def _watched(history: History, wire: WireId, number: int) -> tuple[WireId, object] | None:
    """What stands for a wire after a step, and what is known of it."""
    graph = history.after(number)
    successor = history.successor(wire, graph.tick)
    return successor and (successor, graph.wire(successor))


def _hit(point: Breakpoint, history: History, number: int) -> bool:
    names = names_in(history, number, point.kind)
    return any(name == point.pattern or fnmatchcase(name, point.pattern) for name in names)


_remembered_hit = lru_cache(maxsize=64)(_hit)  # a shared step may touch the whole graph


def names_in(history: History, number: int, kind: str) -> Iterator[str]:
    """What a breakpoint of this kind can match in the step. A pass counts where it starts."""
    step = history.steps[number - 1]
    match kind:
        case "pass":
            if number == 1 or history.steps[number - 2].pass_name != step.pass_name:
                yield step.pass_name
        case "rule":
            yield step.rule
        case "verdict":
            yield step.finding.verdict
        case _:
            for part in range(len(step.changes)):
                before, after, change = history.around(number, part)
                for id in change:
                    if mark_of(before, after, id):
                        yield after[id].label if kind == "op" else after[id].name
