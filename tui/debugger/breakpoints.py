"""Reasons for `continue` to stop at a step."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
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
        return any(
            name == self.pattern or fnmatchcase(name, self.pattern)
            for name in names_in(history, number, self.kind)
        )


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
