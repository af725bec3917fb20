"""The steps as a foldable tree: each run of a pass, its rules, and each rewrite over its layers.

Steps of one rule are one rewrite if the names of their nodes differ only in numbers, whether or
not other steps lie between them: `layer.0/Add` and `layer.1/Add` are `layer.{0…1}/Add`.
"""

import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

from .draw.tally import FAULTS
from .trace.records import StepRecord

SEVERITY = ("exact", "close", "masked", "withheld", "lossy", "unchecked", "doubtful", "broken")
_NUMBER = re.compile(r"(_?)([0-9]{1,18})")


class NameRange:
    """One name for several that differ in numbers. Exporters leave the first `_0` out."""

    def __init__(self, stem: str) -> None:
        self._stem = stem
        self._names = 0
        # By its place in the stem and among the numbers there: a prefix, the least and the most.
        self._numbers: dict[tuple[int, int], tuple[str, str, str]] = {}

    def add(self, name: str) -> None:
        found: dict[tuple[int, int], tuple[str, str, str]] = {}
        place, skipped = (-1, 0), 0
        for match in _NUMBER.finditer(name):
            offset = match.start() - skipped
            place = offset, place[1] + 1 if offset == place[0] else 0
            found[place] = match[1], match[2], match[2]
            skipped += len(match[0])
        for place in self._numbers | found if self._names else ():
            prefix, *known = self._numbers.get(place) or (found[place][0], "0")
            known.append(found[place][1] if place in found else "0")
            found[place] = prefix, min(known, key=int), max(known, key=int)
        self._numbers, self._names = found, self._names + 1

    def __str__(self) -> str:
        text = self._stem
        for (offset, _), (prefix, low, high) in sorted(self._numbers.items(), reverse=True):
            number = low if low == high else f"{{{low}…{high}}}"
            text = f"{text[:offset]}{prefix}{number}{text[offset:]}"
        return text


@dataclass(eq=False)
class StepGroup:
    name: str  # of a pass, of a rule, or of a rewrite's nodes without their numbers
    depth: int
    place: int  # among its siblings
    steps: list[int] = field(default_factory=list[int])
    faults: list[int] = field(default_factory=list[int])  # these show even while it is closed
    verdicts: Counter[str] = field(default_factory=Counter[str])
    parts: list["StepGroup"] = field(default_factory=list["StepGroup"])
    subjects: NameRange | None = None  # of a rewrite
    opened: bool | None = None  # None: only while the current step is in it

    @property
    def first(self) -> int:
        return self.steps[0]

    @property
    def last(self) -> int:
        return self.steps[-1]

    @property
    def verdict(self) -> str:
        return max(self.verdicts, key=SEVERITY.index)

    def is_open(self, current: int) -> bool:
        if self.opened is not None:
            return self.opened
        return current <= self.last and self.steps[bisect_left(self.steps, current)] == current


StepRow = StepGroup | int


def searchable(step: StepRecord) -> str:
    parts = step.pass_name, step.rule, step.finding.verdict, step.subject, step.explanation
    return " ".join(parts).lower()


class StepTree:
    def __init__(self, steps: list[StepRecord]) -> None:
        self.passes: list[StepGroup] = []
        self._steps = steps
        self._groups: list[tuple[StepGroup, ...]] = [()]  # of each step
        self._parts: dict[tuple[StepGroup, str], StepGroup] = {}
        self._matches: tuple[str, int, list[StepRow]] = "", 0, []

    def extend(self) -> None:
        """Take in the newest step."""
        number, step = len(self._steps), self._steps[-1]
        if not self.passes or self.passes[-1].name != step.pass_name:
            self.passes.append(StepGroup(step.pass_name, 0, len(self.passes)))
        rule = self._part(self.passes[-1], step.rule)
        rewrite = self._part(rule, _NUMBER.sub("", step.subject))
        rewrite.subjects = rewrite.subjects or NameRange(rewrite.name)
        rewrite.subjects.add(step.subject)
        self._groups.append((self.passes[-1], rule, rewrite))
        for group in self._groups[-1]:
            group.steps.append(number)
            self._count(group, number)

    def _part(self, whole: StepGroup, name: str) -> StepGroup:
        if (whole, name) not in self._parts:
            whole.parts.append(StepGroup(name, whole.depth + 1, len(whole.parts)))
            self._parts[whole, name] = whole.parts[-1]
        return self._parts[whole, name]

    def _count(self, group: StepGroup, number: int) -> None:
        verdict = self._steps[number - 1].finding.verdict
        group.verdicts[verdict] += 1
        if verdict in FAULTS:
            group.faults.append(number)

    def revise(self, number: int) -> None:
        self._matches = "", 0, []
        for group in self.groups_of(number):
            group.verdicts, group.faults = Counter(), []
            for each in group.steps:
                self._count(group, each)

    def groups_of(self, number: int) -> tuple[StepGroup, ...]:
        """The step's pass, its rule and its rewrite."""
        return self._groups[number]

    def folds_of(self, number: int) -> list[StepGroup]:
        """Those of the step's groups that have a row."""
        groups = self.groups_of(number)
        return [
            group
            for group, whole in zip(groups, (None, *groups), strict=False)
            if whole is None or _has_row(group, whole)
        ]

    def rows(self, current: int) -> list[StepRow]:
        rows: list[StepRow] = [0]

        def add(group: StepGroup) -> None:
            rows.append(group)
            if not group.is_open(current):
                rows.extend(group.faults)
            elif not group.parts:
                rows.extend(group.steps)
            else:
                for part in group.parts:
                    if _has_row(part, group):
                        add(part)
                    else:
                        rows.extend(part.steps)

        for group in self.passes:
            add(group)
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


def _has_row(group: StepGroup, whole: StepGroup) -> bool:
    """A single step needs no heading, and a rule's only rewrite shares the rule's."""
    return len(group.steps) > 1 and (group.depth == 1 or len(whole.parts) > 1)
