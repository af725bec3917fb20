"""All that the engine has said about one run."""

from collections import Counter
from typing import Literal

from ..draw.near_misses import told_briefly
from ..draw.tally import FAULTS, grounds_within
from ..draw.text import count
from ..outline import StepTree
from ..trace.difference import ledger_of
from ..trace.history import History
from ..trace.messages import (
    Answered,
    Failed,
    FilesRead,
    Finished,
    Loaded,
    Message,
    Nodes,
    Opened,
    Printed,
    Question,
    Reply,
    Revised,
    ValuesOf,
    Working,
)
from ..trace.near_misses import NearMissRecord
from ..trace.records import WITHHELD, CostRecord, FindingRecord, StepRecord

_MOST_ANSWERS = 64  # a window on tensors may take half a megabyte


class Run:
    def __init__(self) -> None:
        self.history = History()
        self.outline = StepTree(self.history.steps)
        self.state: Literal["loading", "running", "finished", "failed"] = "loading"
        self.opened = Opened((), (), "")
        self.loaded: Loaded | None = None
        self._verdict = ""
        self.idle_passes: tuple[str, ...] = ()
        self.near_misses: tuple[NearMissRecord, ...] = ()
        self.cost: CostRecord | None = None  # of a conversion, once it is over
        self.narrowing = 0  # how many steps so far narrow a type
        self.note = ""  # what is slow, or how it ended
        self.printed = ""  # since the last step
        self.printing_steps: list[int] = []
        self.faults: dict[int, str] = {}  # the verdicts of broken and doubtful steps, by number
        self.numbers: dict[tuple[str, str, str], list[int]] = {}  # of steps, by their identity
        self.withheld: dict[int, FindingRecord] | None = None  # the true ones, in an exercise
        self._asked: Question | None = None
        self._answers: dict[tuple[type, Question], Reply] = {}

    @property
    def steps(self) -> list[StepRecord]:
        return self.history.steps

    @property
    def verdict(self) -> str:
        return self._verdict if self.withheld is None else WITHHELD.verdict

    @property
    def is_conversion(self) -> bool:
        return bool(self.narrowing or self.cost)

    @property
    def grounds(self) -> Counter[str]:
        return grounds_within(self.history, 0, len(self.steps))

    def numbers_of(self, verdict: str) -> list[int]:
        return sorted(number for number, own in self.faults.items() if own == verdict)

    @property
    def first_finding(self) -> int | None:
        """The step that `patchstep run` leads with, of those so far."""

        def rank(number: int) -> tuple[int, bool, int]:
            return FAULTS.index(self.faults[number]), self.steps[number - 1].finding.edge, number

        return min(self.faults, key=rank, default=None)

    def take(self, message: Message) -> None:
        match message:
            case Opened():
                self.opened, self.history.legend = message, message.legend
            case Nodes(nodes):
                self.history.load(nodes)
            case Loaded():
                self.loaded, self.state = message, "running"
                self.history.counted_at = message.counted_at
            case Printed(text):
                self.printed += text
            case FilesRead():
                pass
            case StepRecord():
                if self.printed:
                    message, self.printed = message._replace(printed=self.printed), ""
                    self.printing_steps.append(len(self.steps) + 1)
                self.history.append(message)
                self.outline.extend()
                self.narrowing += message.loss is not None
                ledger_of(self.history)  # step by step, so that no key waits for all of them
                self.numbers.setdefault(message.identity, []).append(len(self.steps))
                self.note = ""
                self._note_fault(len(self.steps))
                self._withhold(len(self.steps))
            case Revised(step, finding) if self.withheld and step in self.withheld:
                self.withheld[step] = finding
            case Revised(step, finding):
                self._revise(step, finding)
            case Working() if self.state in ("finished", "failed"):
                pass  # it comes from another thread, and may come late
            case Working(seconds, place):
                self.note = f"No step for {seconds} s. The engine is {place}"
            case Finished(verdict, idle_passes, notes, near_misses, cost):
                self.cost = cost
                self.state, self._verdict, self.idle_passes = "finished", verdict, idle_passes
                closest = [
                    f"{miss.rule}, {told_briefly(miss)} (the Check view has the near misses)"
                    for miss in near_misses[:1]
                ]
                self.note, self.near_misses = "; ".join([*notes, *closest]), near_misses
            case Failed(reason):
                self.state, self.note = "failed", reason
            case Answered(question, reply):
                self._asked = None
                self._answers[type(question), question] = reply
                if len(self._answers) > _MOST_ANSWERS:
                    del self._answers[next(iter(self._answers))]

    def withhold(self) -> None:
        """Keep every finding, of later steps too, out of the trace: so no view can show one."""
        self.withheld = {}
        for number in range(1, len(self.steps) + 1):
            self._withhold(number)

    def disclose(self, number: int) -> None:
        if self.withheld and number in self.withheld:
            self._revise(number, self.withheld.pop(number))

    def disclose_all(self) -> None:
        for number in list(self.withheld or ()):
            self.disclose(number)
        self.withheld = None

    def _withhold(self, number: int) -> None:
        if self.withheld is not None:
            self.withheld[number] = self.steps[number - 1].finding
            self._revise(number, WITHHELD)

    def _revise(self, number: int, finding: FindingRecord) -> None:
        self.history.revise(number, finding)
        self.outline.revise(number)
        self._note_fault(number)

    def _note_fault(self, number: int) -> None:
        finding = self.steps[number - 1].finding
        self.faults.pop(number, None)
        if finding.verdict in FAULTS:
            self.faults[number] = finding.verdict

    def findings_so_far(self) -> str:
        taken = f"after {count(len(self.steps), 'step')}"
        if self.withheld is not None:
            return f"{taken}, whose verdicts the exercise withheld"
        first = self.first_finding
        if first is None or self.faults[first] != "broken":
            return f"{taken}, of which none is broken"
        step = self.steps[first - 1]
        return f"{taken}; step {first} ({step.rule}) {step.finding.harm}"

    def reply(self, question: Question) -> Reply:
        """The answer if it is here, or else why it is not."""
        if isinstance(question, ValuesOf) and question.step in (self.withheld or ()):
            return "The values would give the answer away. X guesses this step, and U gives up."
        stopped = "Only the engine can tell this, and it has stopped. R runs it again."
        missing = stopped if self.state == "failed" else "Asking the engine…"
        return self._answers.get((type(question), question), missing)

    def ask(self, question: Question) -> bool:
        """Whether to send it: the engine drops the one before it, if that still waits."""
        key = type(question), question
        if (
            key == (type(self._asked), self._asked)
            or self.state == "failed"
            or key in self._answers
        ):
            return False
        self._asked = question
        return True
