"""The views that each tell one thing about the step: picture, values, code and check."""

from ...draw.code import draw_diff, draw_source
from ...draw.mechanisms import draw_picture
from ...draw.step import draw_verdict, draw_witness
from ...draw.text import heading, paragraph, stack
from ...draw.values import draw_comparison
from ...trace.history import shunts
from ...trace.messages import RegionOf, Reply, ValuesOf
from ...trace.records import Comparison, RegionPicture
from ..session import Session
from .page import Page, page_of, remark

_MEANINGS = {
    "exact": "The new wires equal the old ones bit for bit, on every sample.",
    "close": "The new wires differ from the old ones by rounding only.",
    "masked": "Inner values differ, and evaluating downstream shows that no output does.",
    "broken": "An output differs. The witness is an input that shows it; E saves a reproducer.",
    "unchecked": "The step could not be evaluated, or the samples cannot tell.",
}
_TERMS = {
    "sample": "A sample is an input of the whole model.",
    "local trial": "A local trial runs this kind of patch alone, on made-up values.",
}
_NO_STEP = "This is the model as loaded. n takes the first step."


def picture_view(session: Session, width: int, height: int) -> Page:
    """The step's own picture, then the region of the selected wire."""
    own = session.step.picture if session.step else None
    region: Reply | None = None
    if wire := session.wire:
        record = session.graph.wire(wire)
        if record.region or own is None or isinstance(own, RegionPicture):
            question = RegionOf(session.graph_step, wire, session.grid_axes, session.grid_sizes)
            region = session.run.ask(question)
        if isinstance(own, RegionPicture) and isinstance(region, RegionPicture):
            own = None
        elif isinstance(own, RegionPicture) and own.wire == record.name:
            region = None  # it tells nearly all that the answer will
    blocks = [draw_picture(own, width)] if own else []
    if session.step and session.step.picture is None:
        blocks.append(remark("This step has no picture of its own.", width))
    if isinstance(region, RegionPicture):
        blocks.append(
            [heading("Region of the selected wire", width, "muted"), *draw_picture(region, width)]
        )
    elif isinstance(region, str):
        blocks.append(remark(region, width))
    return page_of(stack(*blocks))


def values_view(session: Session, width: int, height: int) -> Page:
    wire = session.wire
    if wire is None:
        return page_of(remark("No wire is selected.", width))
    before, after = session.sides
    pairs = shunts(*session.patch).items()
    old, new = next((p for p in pairs if wire in p), (wire, wire))
    was = old if session.number and before.get(old[0]) else None
    now = new if after.get(new[0]) or was is None else None
    question = ValuesOf(session.number, was, now, session.sample)
    reply = session.run.ask(question)
    if isinstance(reply, Comparison):
        return page_of(draw_comparison(reply, width))
    return page_of(remark(str(reply), width))


def code_view(session: Session, width: int, height: int) -> Page:
    step = session.step
    if step is None:
        return page_of(remark(_NO_STEP, width))
    source = draw_source(step.source, width) if step.source else []
    printed = paragraph(step.printed.expandtabs(), width)
    printed = printed and [heading("Printed since the step before", width, "muted"), *printed]
    return page_of(stack(draw_diff(*session.patch, width), printed, source))


def check_view(session: Session, width: int, height: int) -> Page:
    step, run = session.step, session.run
    ending = [heading("The run", width, "muted"), *paragraph(run.note, width)] if run.note else []
    if step is None:
        return page_of(stack(remark(_NO_STEP, width), ending))
    finding = step.finding
    in_full = [*paragraph(step.explanation, width), *draw_verdict(finding, width)]
    meaning = "" if finding.traceback else _MEANINGS[finding.verdict]
    terms = (text for term, text in _TERMS.items() if term in finding.basis)
    return page_of(
        stack(
            in_full if session.abridged else [],
            remark(" ".join([meaning, *terms]).strip(), width),
            draw_witness(finding, width),
            ending,
        )
    )
