"""The steps as a foldable tree: each run of a pass, each run of a rule in it, and the steps."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field

from ..trace.records import StepRecord

SEVERITY = ("exact", "close", "masked", "unchecked", "doubtful", "broken")


@dataclass(eq=False)
class StepGroup:
    name: str
    depth: int
    first: int
    last: int
    verdicts: Counter[str] = field(default_factory=Counter[str])
    rules: list["StepGroup"] = field(default_factory=list["StepGroup"])
    opened: bool | None = None  # None: only while the current step is in it

    @property
    def verdict(self) -> str:
        return max(self.verdicts, key=SEVERITY.index)

    def is_open(self, current: int) -> bool:
        return self.first <= current <= self.last if self.opened is None else self.opened


StepRow = StepGroup | int


def searchable(step: StepRecord) -> str:
    parts = step.pass_name, step.rule, step.finding.verdict, step.subject, step.explanation
    return " ".join(parts).lower()


class StepTree:
    def __init__(self, steps: list[StepRecord]) -> None:
        self.passes: list[StepGroup] = []
        self._steps = steps
        self._matches: tuple[str, int, list[StepRow]] = "", 0, []

    def extend(self) -> None:
        """Take in the newest step."""
        number, step = len(self._steps), self._steps[-1]
        siblings = self.passes
        for depth, name in enumerate((step.pass_name, step.rule)):
            if not siblings or siblings[-1].name != name:
                siblings.append(StepGroup(name, depth, number, number))
            siblings[-1].last = number
            siblings[-1].verdicts[step.finding.verdict] += 1
            siblings = siblings[-1].rules

    def revise(self, number: int) -> None:
        self._matches = "", 0, []
        for group in self.groups_of(number):
            steps = self._steps[group.first - 1 : group.last]
            group.verdicts = Counter(step.finding.verdict for step in steps)

    def groups_of(self, number: int) -> list[StepGroup]:
        """The step's pass, then its rule."""
        groups: list[StepGroup] = []
        siblings = self.passes if number else []
        while siblings:
            groups.append(siblings[bisect_right(siblings, number, key=lambda g: g.first) - 1])
            siblings = groups[-1].rules
        return groups

    def rows(self, current: int) -> list[StepRow]:
        rows: list[StepRow] = [0]
        for group in self.passes:
            rows.append(group)
            for rule in group.rules if group.is_open(current) else ():
                if rule.first == rule.last:
                    rows.append(rule.first)
                    continue
                rows.append(rule)
                if rule.is_open(current):
                    rows += range(rule.first, rule.last + 1)
        return rows

    def matches(self, words: str) -> list[StepRow]:
        """The steps that mention all the words."""
        _, seen, found = self._matches if self._matches[0] == words else ("", 0, list[StepRow]())
        wanted = words.lower().split()
        for number, step in enumerate(self._steps[seen:], seen + 1):
            text = searchable(step)
            if all(word in text for word in wanted):
                found.append(number)
        self._matches = words, len(self._steps), found
        return found
