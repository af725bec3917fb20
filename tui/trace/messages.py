"""What the engine tells the screen, and what the screen may ask it."""

from typing import NamedTuple

from .near_misses import NearMissRecord, Reasons
from .records import (
    CostRecord,
    FindingRecord,
    NodeRecord,
    RangesPicture,
    RegionPicture,
    StepRecord,
    WireId,
)
from .values import Comparison, Crop


class Opened(NamedTuple):
    """The model is read. `Nodes` follow, and then `Loaded`."""

    passes: tuple[tuple[str, tuple[str, ...]], ...]  # each with its rules
    symbols: tuple[str, ...]
    legend: str


class Nodes(NamedTuple):
    nodes: tuple[NodeRecord, ...]


class Loaded(NamedTuple):
    nodes: int
    operations: int
    counted_at: str = ""  # the sizes at which those are


class Revised(NamedTuple):
    """A later check has changed a step's verdict."""

    step: int
    finding: FindingRecord


class Working(NamedTuple):
    """Where the engine is, if it has had nothing to report for a while."""

    seconds: int
    place: str


class Printed(NamedTuple):
    """Output of a rule or a tool. It belongs to the next step, if one follows."""

    text: str


class FilesRead(NamedTuple):
    """Those of the second model, whose change calls for another run."""

    paths: tuple[str, ...]


class Finished(NamedTuple):
    verdict: str
    idle_passes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    near_misses: tuple[NearMissRecord, ...] = ()
    cost: CostRecord | None = None  # if it is a conversion to narrower types


class Failed(NamedTuple):
    """The run cannot go on. `status` is what `patchstep run` would exit with."""

    reason: str
    status: int


class ValuesOf(NamedTuple):
    """With neither wire, it asks for the witness's."""

    step: int
    before: WireId | None
    after: WireId | None
    sample: int
    expression: str = ""
    crop: Crop | None = None


class RegionOf(NamedTuple):
    step: int
    wire: WireId
    axes: tuple[int, ...]
    sizes: tuple[tuple[str, int], ...]
    sample: int = 0  # for a region that depends on an input


class WeightsOf(NamedTuple):
    step: int


class WhyNot(NamedTuple):
    step: int
    node: int


class SaveGraph(NamedTuple):
    step: int
    path: str


class SaveReproducer(NamedTuple):
    step: int
    folder: str


Question = ValuesOf | RegionOf | WeightsOf | WhyNot | SaveGraph | SaveReproducer
# A text says what was done, or why there is no answer.
Reply = Comparison | RegionPicture | RangesPicture | Reasons | str


class Answered(NamedTuple):
    question: Question
    reply: Reply


Message = (
    Opened
    | Nodes
    | Loaded
    | StepRecord
    | Revised
    | Working
    | Printed
    | FilesRead
    | Finished
    | Failed
    | Answered
)
