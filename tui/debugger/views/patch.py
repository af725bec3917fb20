"""The current patch as boxes and wires, with whatever else about it there is room for."""

from dataclasses import replace
from itertools import islice

from ...draw.boxes import Boxes
from ...draw.code import draw_diff, draw_source
from ...draw.mechanisms import draw_grid, draw_picture
from ...draw.scene import Scene
from ...draw.step import column_width, draw_witness, left_out, side_by_side, titled_sides
from ...draw.text import Line, beside, heading, plain, stack, widest
from ...trace.records import BodyPicture, RegionPicture, TallyPicture
from ..session import SMALL_MODEL, Session
from .graph import graph_view
from .page import Page, page_of, remark

WIDE = 100  # columns from which before and after stand side by side
_GAP = 3
_ROOM_BESIDE: dict[type, int] = {RegionPicture: 22, TallyPicture: 36}  # from which these adapt


def patch_view(session: Session, width: int, height: int) -> Page:
    cursor = session.cursor
    before, after, change = cursor.patch
    step = cursor.step
    if step is None:
        nodes = (life.id for life in after.history.lives if life.born == 0 and life.kind != "const")
        also = list(islice(nodes, SMALL_MODEL + 1))
        if len(also) > SMALL_MODEL:
            return graph_view(session, width, height)
    elif not change:
        failure = draw_witness(step.finding, width)
        return page_of(failure or remark("This step changed nothing.", width))
    elif isinstance(step.picture, BodyPicture) and width < WIDE:  # boxes show only its owner
        return page_of(stack(draw_picture(step.picture, width), draw_witness(step.finding, width)))
    else:
        also = []
    scene = Scene(before, after, change, session.options.hops, width, also)
    selected = cursor.selected_id
    boxes, lines, tops = _arranged(session, scene, width, height)
    if step is None and len(lines) > height + 1:
        return graph_view(session, width, height)
    if len(lines) == height + 1:  # only the last wire's caption: no reason to scroll
        lines = lines[: height + ("╎" not in plain(lines[-1]))]
    order = list(dict.fromkeys(id for side in tops for id in boxes.reading_order(side)))
    place = boxes.layout.places.get(selected) if selected is not None else None

    def move(by: int) -> None:
        at = order.index(selected) + by if selected in order else 0
        if 0 <= at < len(order) or abs(by) > 1:
            cursor.select(order[min(max(at, 0), len(order) - 1)])
        else:  # past the last box, to what stands below the drawing
            session.scroll.by(3 * by)

    lines = _with_extras(session, lines + left_out(scene), width, height)
    top = tops.get(cursor.side if place and cursor.side in place.sides else 1 - cursor.side, 0)
    focus = place.y + top + boxes.box_height // 2 if place else None
    columns = range(place.x, place.x + place.reach) if place else range(0)
    page = replace(page_of(lines), focus=focus, columns=columns, one_sided=len(tops) == 1)
    return replace(page, move=move) if order else page


def _arranged(
    session: Session, scene: Scene, width: int, height: int
) -> tuple[Boxes, list[Line], dict[int, int]]:
    """Both sides if a wide screen has room for them. Also gives the row where each side starts."""
    selected = session.cursor.selected_id
    if width >= WIDE and scene.reshapes:
        boxes = Boxes(scene, column_width(width), height - 1)
        if boxes.readable:
            return boxes, side_by_side(boxes, width, selected), {0: 1, 1: 1}
        boxes = Boxes(scene, width, height // 3)
        if boxes.layout.height < height // 2:
            before, after = titled_sides(boxes, width, selected)
            return boxes, stack(before, after), {0: 1, 1: len(before) + 2}
    boxes = _beside_grid(session, scene, width, height) or Boxes(scene, width, height)
    return boxes, boxes.draw(session.cursor.side, selected, ghosts=True), {session.cursor.side: 0}


def _beside_grid(session: Session, scene: Scene, width: int, height: int) -> Boxes | None:
    """On a narrow screen, a long formula in a caption gives way to the region's grid."""
    picture = session.cursor.step and session.cursor.step.picture
    if width >= WIDE or not isinstance(picture, RegionPicture) or picture.grid is None:
        return None
    room = width - max(widest(draw_grid(picture.grid)), _ROOM_BESIDE[RegionPicture]) - _GAP
    boxes = Boxes(scene, room, height)
    return boxes if boxes.layout.width <= room + 1 else None


def _with_extras(session: Session, lines: list[Line], width: int, height: int) -> list[Line]:
    step = session.cursor.step
    if step is None:
        return lines
    room = width - widest(lines) - _GAP
    adapts = room >= (36 if step.finding.witness else _ROOM_BESIDE.get(type(step.picture), width))
    size = room if adapts else width
    witness = draw_witness(step.finding, size)
    picture = draw_picture(step.picture, size) if step.picture else []
    if widest(extras := stack(witness, picture)) <= room:
        lines = beside([lines, extras], _GAP)
    else:
        lines = stack(lines, witness, picture and [heading("Picture", width, "muted"), *picture])
    if height - len(lines) > 8:  # a roomy screen also shows what is otherwise in the Code view
        diff = draw_diff(*session.cursor.patch, width)
        diff = diff and [heading("Diff", width, "muted"), *diff]
        for block in (diff, draw_source(step.source, width) if step.source else []):
            lines = stack(lines, block) if len(lines) + len(block) < height else lines
    return lines
