"""The numbers on a wire."""

from ...draw.values import draw_comparison
from ...trace.history import shunts
from ...trace.messages import ValuesOf
from ...trace.records import Comparison
from ..command import Command
from ..session import Session
from .page import Page, page_of, remark

COMMANDS: list[Command] = []


def values_view(session: Session, width: int, height: int) -> Page:
    cursor = session.cursor
    wire = cursor.wire
    if wire is None:
        return page_of(remark("No wire is selected.", width))
    before, after = cursor.sides
    pairs = shunts(*cursor.patch).items()
    old, new = next((p for p in pairs if wire in p), (wire, wire))
    was = old if cursor.number and before.get(old[0]) else None
    now = new if after.get(new[0]) or was is None else None
    question = ValuesOf(cursor.number, was, now, session.options.sample)
    reply = session.run.reply(question)
    if isinstance(reply, Comparison):
        return page_of(draw_comparison(reply, width), question)
    return page_of(remark(str(reply), width), question)
