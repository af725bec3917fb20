"""The views that each tell one thing about the step: picture, code and check."""

from ...draw.code import draw_diff, draw_source
from ...draw.mechanisms import draw_picture
from ...draw.near_misses import draw_near_misses
from ...draw.ranges import draw_ranges
from ...draw.step import draw_verdict, draw_witness
from ...draw.tally import ground_of, tally_text
from ...draw.text import heading, paragraph, stack
from ...trace.messages import RegionOf, WeightsOf
from ...trace.records import (
    INVALID,
    NEW_INTERFACE,
    REJECTS,
    WRONG_OUTPUTS,
    RangeRecord,
    RangesPicture,
    RegionPicture,
)
from ..printed import draw_printed
from ..session import Session
from .page import Page, page_of, remark

_MEANINGS = {
    "exact": "The new wires equal the old ones bit for bit, on every sample.",
    "close": "The new wires differ from the old ones by rounding only.",
    "masked": "Inner values differ, and evaluating downstream shows that no output does.",
    "lossy": "The same computation in a narrower type, so it differs by that type's rounding.",
    "doubtful": "The two sides differ when run alone, but no input of the model was found that "
    "shows it. --inputs can supply one, and --dim or --range can rule the case out.",
    "unchecked": "The step could not be evaluated, or the samples cannot tell.",
}
_HARMS = {
    WRONG_OUTPUTS: "An output differs. The witness is an input that shows it.",
    REJECTS: "The model ran on the witness before this step, and fails on it now.",
    NEW_INTERFACE: "Callers would notice: an input or an output is declared differently.",
    INVALID: "The result is no valid model.",
}
_PROOFS = {
    "bits": "It is proved for every valid input and size: both sides do the same operations on "
    "the same elements, up to the order inside a sum.",
    "reals": "It is proved for every valid input and size, taking arithmetic as exact. Only the "
    "samples judge rounding, overflow and the sign of zero.",
    "sampled": "No proof was found, so this holds only for what was run.",
}
_TERMS = {
    "sample": "A sample is an input of the whole model.",
    "local trial": "A local trial runs this kind of patch alone, on made-up values.",
}
_NO_RANGES = "No wire of this step has a single range in a narrow type."
_NO_STEP = "This is the model as loaded. n takes the first step."


def picture_view(session: Session, width: int, height: int) -> Page:
    """The step's own picture, then the region of the selected wire."""
    cursor, options = session.cursor, session.options
    own = cursor.step.picture if cursor.step else None
    if cursor.step and cursor.step.loss:
        return _ranges(session, own.ranges if isinstance(own, RangesPicture) else (), width, height)
    region = question = None
    if wire := cursor.wire:
        record = cursor.graph.wire(wire)
        question = RegionOf(
            cursor.graph_step, wire, options.grid_axes, options.grid_sizes, options.sample
        )
        reply = session.run.reply(question)
        puzzling = isinstance(reply, RegionPicture) and reply.unknown_mask
        if record.region or own is None or isinstance(own, RegionPicture) or puzzling:
            region = reply
        if isinstance(own, RegionPicture) and isinstance(region, RegionPicture):
            own = None
        elif isinstance(own, RegionPicture) and own.wire == record.name:
            region = None  # it tells nearly all that the answer will
    blocks = [draw_picture(own, width)] if own else []
    if cursor.step and cursor.step.picture is None:
        blocks.append(remark("This step has no picture of its own.", width))
    if isinstance(region, RegionPicture):
        blocks.append(
            [heading("Region of the selected wire", width, "muted"), *draw_picture(region, width)]
        )
    elif isinstance(region, str):
        blocks.append(remark(region, width))
    return page_of(stack(*blocks), question)


def _ranges(session: Session, own: tuple[RangeRecord, ...], width: int, height: int) -> Page:
    """Those of the wires that a step narrows, and then of its weights."""
    reply = session.run.reply(question := WeightsOf(session.cursor.number))
    ranges = own + (reply.ranges if isinstance(reply, RangesPicture) else ())
    told = reply if isinstance(reply, str) else "" if ranges else _NO_RANGES
    return page_of(
        stack(draw_ranges(RangesPicture(ranges), width, height), remark(told, width)), question
    )


def code_view(session: Session, width: int, height: int) -> Page:
    step = session.cursor.step
    printed = draw_printed(session, width)
    if step is None:
        return page_of(stack(printed, remark(_NO_STEP, width)))
    source = draw_source(step.source, width) if step.source else []
    return page_of(stack(draw_diff(*session.cursor.patch, width), printed, source))


def check_view(session: Session, width: int, height: int, retell: bool = False) -> Page:
    """`retell` gives in full what the heading has had to cut."""
    step, run = session.cursor.step, session.run
    told = paragraph("\n".join(filter(None, [tally_text(run.grounds, width), run.note])), width)
    told = stack(told, draw_near_misses(run.near_misses, width))
    ending = told and [heading("The run", width, "muted"), *told]
    if step is None:
        return page_of(stack(remark(_NO_STEP, width), ending))
    finding = step.finding
    in_full = [*paragraph(step.explanation, width), *draw_verdict(finding, width)]
    meaning = "" if finding.traceback else _MEANINGS.get(finding.verdict)
    if finding.verdict == "broken":
        meaning = _HARMS[finding.harm] + " E saves a reproducer." * bool(finding.witness)
    proof = _PROOFS.get(ground_of(finding.verdict, finding.proof), "")
    terms = (text for term, text in _TERMS.items() if term in finding.basis)
    gloss = remark(" ".join(filter(None, [meaning, proof, *terms])), width)
    return page_of(stack(in_full if retell else [], gloss, draw_witness(finding, width), ending))
