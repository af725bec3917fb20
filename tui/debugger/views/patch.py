"""The current patch as boxes and wires, with whatever else about it there is room for."""

from itertools import islice

from ...draw.boxes import Boxes
from ...draw.code import draw_diff
from ...draw.mechanisms import draw_picture
from ...draw.scene import Scene
from ...draw.step import SIDES, column_width, draw_witness, left_out, side_by_side
from ...draw.text import Line, Span, beside, heading, stack, widest
from ..session import Session
from .graph import graph_view
from .page import Page, page_of, remark

SMALL_MODEL = 16  # nodes; up to here the model as loaded is drawn in boxes
WIDE = 100  # columns from which before and after stand side by side


def patch_view(session: Session, width: int, height: int) -> Page:
    before, after, change = session.patch
    step = session.step
    if step is None:
        nodes = (life.id for life in after.history.lives if life.born == 0 and life.kind != "const")
        also = list(islice(nodes, SMALL_MODEL + 1))
        if len(also) > SMALL_MODEL:
            return graph_view(session, width, height)
    elif not change:
        failure = draw_witness(step.finding, width)
        return page_of(failure or remark("This step changed nothing.", width))
    else:
        also = []
    scene = Scene(before, after, change, session.hops, also)
    selected = session.selected[0] if session.selected else None
    boxes = Boxes(scene, column_width(width), height - 1) if width >= WIDE else None
    if boxes and scene.reshapes and boxes.readable:
        lines, shown, top = side_by_side(boxes, width, selected), (0, 1), 1
    else:
        boxes = Boxes(scene, width, height)
        lines, shown, top = boxes.draw(session.side, selected), (session.side,), 0
        if step is not None:
            lines = _with_switch(lines, session.side, width)
    order = list(dict.fromkeys(id for side in shown for id in boxes.reading_order(side)))
    place = boxes.layout.places.get(selected) if selected is not None else None

    def move(by: int) -> None:
        at = order.index(selected) + by if selected in order else 0
        if 0 <= at < len(order) or abs(by) > 1:
            session.select(order[min(max(at, 0), len(order) - 1)])
        else:  # past the last box, to what stands below the drawing
            session.scroll, session.follow = session.scroll + 3 * by, False

    lines = _with_extras(session, lines + left_out(scene), boxes.layout.width, width, height)
    focus = place.y + top + boxes.box_height // 2 if place else None
    return page_of(lines)._replace(focus=focus, move=move if order else None)


def _with_switch(lines: list[Line], side: int, width: int) -> list[Line]:
    """Says which side this is, in the top corner if that is free."""
    switch: Line = []
    for each, name in enumerate(SIDES):
        mine = each == side
        switch.append(
            Span(
                f"[{name}]" if mine else f" {name} ", "accent" if mine else "muted", ("side", each)
            )
        )
    room = width - widest([switch])
    if lines and widest(lines[:1]) < room:
        return [[*lines[0], Span(" " * (room - widest(lines[:1]))), *switch], *lines[1:]]
    return [switch, *lines]


def _with_extras(
    session: Session, lines: list[Line], used: int, width: int, height: int
) -> list[Line]:
    step = session.step
    if step is None:
        return lines
    room = width - used - 3
    picture: list[Line] = []
    if step.picture and widest(lines[1:]) <= used and room >= 38:
        aside = draw_picture(step.picture, room)
        lines = [lines[0], *beside([lines[1:] or [[]], aside], used + 3 - widest(lines[1:]))]
    elif step.picture:
        picture = [heading("Picture", width, "muted"), *draw_picture(step.picture, width)]
    lines = stack(lines, draw_witness(step.finding, width), picture)
    if height - len(lines) > 8:
        diff = [heading("Diff", width, "muted"), *draw_diff(*session.patch, width)]
        lines = stack(lines, diff if len(lines) + len(diff) < height else [])
    return lines
