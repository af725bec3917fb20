"""One entry of the timeline."""

from dataclasses import dataclass, field

from ..graph import Delta, Node, Op
from ..graph.validity import ModelFile
from .accuracy import Loss
from .check import Judgement, Verdict


@dataclass(frozen=True)
class Origin:
    """Who made a patch."""

    pass_name: str
    rule: str
    file: str = ""  # where the rule's source starts, if it has any
    line: int = 0
    reconstructed: bool = False  # cut from the difference of two models, not seen happening
    unnamed: bool = False  # the rule is not known, and `rule` only says what kind of change it is


@dataclass
class Step:
    """Most steps are one patch. A failed one changed nothing, and has the traceback."""

    index: int  # from 1
    origin: Origin
    explanation: str
    judgement: Judgement
    deltas: list[Delta] = field(default_factory=list[Delta])
    detail: object = None  # plain data for the mechanism's picture
    failure: str = ""
    gravest: int = 0  # which of its patches has the worst verdict, or else the largest error
    invalid_file: ModelFile | None = None  # the result, if the step is broken by a defect of it
    loss: Loss | None = None  # if it narrows types
    endless: bool = False  # its failure is that a rule hangs, or that rules loop

    @property
    def output_error(self) -> float | None:
        """The worst output's relative L2 error if this step alone is applied, if that is known."""
        if self.loss:
            return self.loss.output_error
        return 0.0 if self.verdict == Verdict.EXACT else None

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def place(self) -> list[tuple[str, str]]:
        """The names of hosts and bodies, outermost first, if it is one patch in a body."""
        levels = self.deltas[0].levels if len(self.deltas) == 1 else ()
        return [(level.host.name, level.name) for level in levels]

    @property
    def patches(self) -> list[Delta]:
        """What each of its patches did, in the graph or the body where it lies."""
        lasts = (delta.levels[-1] if delta.inner else delta for delta in self.deltas)
        return [x for d in lasts for x in ([d] if isinstance(d, Delta) else d.parts or [d.delta])]

    @property
    def removed_names(self) -> list[str]:
        inner = (node for delta in self.inner_deltas for node in delta.removed)
        originals = self.loss.originals if self.loss else ()
        return [*(node.name for node in (*self.removed, *inner)), *originals]

    @property
    def added_names(self) -> list[str]:
        inner = (node for delta in self.inner_deltas for node in delta.added)
        return [node.name for node in (*self.added, *inner)]

    @property
    def inner_deltas(self) -> list[Delta]:
        return [level.delta for delta in self.deltas for level in delta.levels]

    @property
    def removed(self) -> list[Node[Op]]:
        added = {node for delta in self.deltas for node in delta.added}
        return [node for delta in self.deltas for node in delta.removed if node not in added]

    @property
    def added(self) -> list[Node[Op]]:
        removed = {node for delta in self.deltas for node in delta.removed}
        return [node for delta in self.deltas for node in delta.added if node not in removed]
