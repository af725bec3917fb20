"""Reasons for `continue` to stop at a step."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from ..draw.labels import mark_of
from ..trace.history import History

KINDS = ("pass", "rule", "op", "node", "verdict")


class Breakpoint(NamedTuple):
    kind: str
    pattern: str  # a name, or a glob

    def __str__(self) -> str:
        return f"{self.kind} {self.pattern}"

    def hits(self, history: History, number: int) -> bool:
        shared = len(history.steps[number - 1].changes) > 1 and self.kind in ("op", "node")
        return (_remembered_hit if shared else _hit)(self, history, number)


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
