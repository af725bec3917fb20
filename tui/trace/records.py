"""The plain, immutable data of which a trace is made. All that is to be shown is already text."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..draw.text import Line

_DEEPEST_SCOPE = 16
_MODULE_DOT = re.compile(r"\.(?!\d)")  # `layer.0` is one scope

STRENGTHS = {"bits": "bit for bit", "reals": "over the reals"}  # of proofs, in words

# What a broken step does, as the end of a sentence.
WRONG_OUTPUTS = "changes the outputs"
REJECTS = "makes the model reject an input"
NEW_INTERFACE = "changes the model's interface"
INVALID = "leaves an invalid model"

WireId = tuple[int, int]  # a node, and which of its outputs
BodyId = tuple[int, str]  # a host (an If, Loop or Scan), and the name of one of its bodies
Kind = Literal["op", "input", "output", "const", "shape"]  # "shape" computes only on sizes
Fields = tuple[tuple[str, str], ...]
Cells = tuple[tuple[float, ...], ...]


class WireRecord(NamedTuple):
    name: str
    fact: str  # such as f32[N,4]
    value: str = ""  # if it is known and short
    region: str = ""


class NodeRecord(NamedTuple):
    """A node. Each of the model's outputs is one too, so that it is drawn and rewired alike.

    So are the nodes, inputs and outputs of bodies. They read captured wires directly, and their
    host reads those too. A host's `operations` are those of one run of its costliest body, and its
    `bytes` those of all constants in its bodies: so add up the nodes of one `body` only.
    """

    id: int
    name: str
    kind: Kind
    label: str
    detail: str
    rank: float
    inputs: tuple[WireId, ...]
    outputs: tuple[WireRecord, ...]
    attributes: Fields = ()
    module: str = ""  # where the exporter tells it apart from the name, such as encoder.0.attention
    operations: int = 0  # of arithmetic, in one run
    bytes: int = 0  # of a constant
    body: BodyId | None = None  # where it lies, if not in the model's own graph
    bodies: tuple[str, ...] = ()  # the names of those that it holds
    captures: int = 0  # how many of its inputs, the last ones, only its bodies read
    revision: int = 0  # goes up whenever something in its bodies changes

    @property
    def own_inputs(self) -> tuple[WireId, ...]:
        return self.inputs[: len(self.inputs) - self.captures]

    @property
    def minor(self) -> bool:
        """Whether drawings fold it into the labels of its readers."""
        return self.kind in ("const", "shape")

    @property
    def is_counted(self) -> bool:
        """Whether people count it as a node, which an input, an output or a weight is not."""
        return self.kind not in ("input", "output") and self.label != "Const"

    @property
    def scope(self) -> str:
        """Exporters nest names with slashes or with dots; a scope always has slashes."""
        if self.module:
            return "/".join(_MODULE_DOT.split(self.module, _DEEPEST_SCOPE))
        separator = "/" if "/" in self.name[1:] else "."
        return "/".join(self.name.split(separator, _DEEPEST_SCOPE)[:-1])


def output_record(id: int, name: str, wire: WireId, body: BodyId | None = None) -> NodeRecord:
    """Ids of outputs descend from -1, so it ranks below every node and every earlier output."""
    return NodeRecord(id, name, "output", "Output", "", 2.0**50 - id, (wire,), (), body=body)


NodeChanges = Mapping[
    int, NodeRecord | None
]  # one patch: nodes as they are after it, None if removed


class Grid(NamedTuple):
    """Two axes of a region. A cell is the share of its positions that are demanded."""

    axes: tuple[int | None, int | None]  # down and across
    shape: tuple[int, ...]
    sizes: tuple[tuple[str, int], ...]  # of the symbols
    cells: Cells
    share: float


class RegionStop(NamedTuple):
    """A node above a region, all of whose result is needed."""

    node: str
    readers: Fields  # each that is to blame, and why


class RegionPicture(NamedTuple):
    wire: str
    fact: str
    formula: str  # empty if the whole wire is demanded
    grid: Grid | None
    demands: Fields  # each consumer, and what it asks for
    stop: str = ""  # why it has no region, or why its region goes no further
    note: str = ""
    producer: str = ""
    stops: tuple[RegionStop, ...] = ()
    below: Fields = ()  # as `demands`: from a lone consumer down to where the demand starts
    unknown_mask: bool = False  # whether it tells of a mask that is not understood


class AxisCut(NamedTuple):
    """A range of a wire's axis. Its numbers are at typical sizes, and `text` has the formulas."""

    wire: str
    start: int
    end: int
    length: int
    text: str


class ConePicture(NamedTuple):
    """A slice that has moved up: what it took of a node's result, and what it now takes above."""

    op: str
    result: AxisCut
    operands: tuple[AxisCut, ...]


class RulerBar(NamedTuple):
    name: str
    start: int  # these index the boundaries
    end: int


class RulerPicture(NamedTuple):
    wire: str
    axis: int
    boundaries: tuple[str, ...]
    takers: tuple[RulerBar, ...]


class CollapsePicture(NamedTuple):
    op: str
    survivor: str
    merged: tuple[str, ...]
    moved: tuple[str, ...]


class ExpansionPicture(NamedTuple):
    op: str
    inputs: tuple[str, ...]  # facts
    outputs: tuple[str, ...]
    nodes: Fields  # each op that it became, with its fact


class TallyPicture(NamedTuple):
    """A step of many patches: what became what, and how often."""

    rows: tuple[tuple[str, str, int], ...]


class RangeRecord(NamedTuple):
    """A wire's precise values, against the narrow type that holds them."""

    role: str  # input, weights or result
    wire: str
    holds: str  # the type, and its range
    reach: str  # of the values
    beyond: str  # the share that lies outside that range, if any does
    flushed: str
    counts: tuple[int, ...]  # in bins of equal width
    span: tuple[float, float]  # of all the bins
    limits: tuple[float, float]
    labels: tuple[str, str]  # of the limits
    is_logarithmic: bool  # if so, the span and the limits are exponents of magnitudes


class RangesPicture(NamedTuple):
    ranges: tuple[RangeRecord, ...]


Picture = (
    RegionPicture
    | ConePicture
    | RulerPicture
    | CollapsePicture
    | ExpansionPicture
    | TallyPicture
    | RangesPicture
)


class Measure(NamedTuple):
    share: float | None  # None if it is not known
    text: str


class LossRecord(NamedTuple):
    """What one step of a conversion costs."""

    at_outputs: Measure
    own: Measure
    of_range: Measure  # its largest value, as a share of the largest that its float type holds
    decibels: str
    clipped: str
    overflows: bool


Passage = Mapping[int, list[Line]]  # by the width that it is drawn for


class CostRecord(NamedTuple):
    """What a whole conversion costs."""

    outputs: Passage
    overflows: Passage
    remedy: Passage
    conclusion: Passage
    remedies: tuple[str, ...]  # to paste into a converter's call, or a command
    error: str  # of the worst output
    tolerance: float | None
    tolerance_text: str
    is_within: bool | None


class FindingRecord(NamedTuple):
    verdict: str
    basis: str
    witness: Fields = ()
    traceback: str = ""
    proof: str = ""  # bits or reals
    repeats: str = ""  # which other steps have the same fault
    harm: str = WRONG_OUTPUTS  # if it is broken
    edge: bool = False  # its witness has an empty tensor
    wire: str = ""  # in which its witness found a difference


# What an exercise shows in place of each finding, until the student has guessed.
WITHHELD = FindingRecord("withheld", "Is this the broken step? X guesses so, and U gives up.")


class StepRecord(NamedTuple):
    pass_name: str
    rule: str
    explanation: str
    subject: str  # the name of the node that the step is about
    source: tuple[str, int] | None  # the rule's file and line
    changes: tuple[NodeChanges, ...]
    picture: Picture | None
    finding: FindingRecord
    nodes: int
    operations: int
    reconstructed: bool = False  # cut from the difference of two models, not seen happening
    printed: str = ""  # by the rules, since the step before
    progress: str = ""  # of its pass, such as 42%
    place: tuple[str, ...] = ()  # hosts and their bodies in turn, if it is one patch in a body
    saved: str = ""  # the operations that it saves, if any, and at which sizes they count
    loss: LossRecord | None = None  # if it narrows types

    @property
    def identity(self) -> tuple[str, str, str]:
        """What tells that a step of another run is this one."""
        return self.pass_name, self.rule, self.subject
