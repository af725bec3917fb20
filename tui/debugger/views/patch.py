"""The current patch as boxes and wires, with whatever else about it there is room for."""

from dataclasses import dataclass, replace
from itertools import islice

from ...draw.arrangement import arrange
from ...draw.code import draw_diff, draw_source
from ...draw.mechanisms import draw_picture
from ...draw.scene import Scene
from ...draw.step import draw_witness
from ...draw.text import Line, beside, heading, stack, widest
from ...trace.history import Snapshot
from ...trace.records import (
    ConePicture,
    RangesPicture,
    RegionPicture,
    RulerPicture,
    StepRecord,
    TallyPicture,
)
from ..command import Action
from ..session import SMALL_MODEL, Session
from .graph import graph_view
from .page import Page, page_of, remark

_GAP = 3
# The columns from which these pictures adapt.
_ROOM_BESIDE: dict[type, int] = {RegionPicture: 36, TallyPicture: 36, RangesPicture: 40}


@dataclass
class Unfolded:
    """The patch whose readers and size arithmetic are all shown, by the graph after it."""

    after: Snapshot | None = None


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
        told = _extras(step, width, titled=False)  # a body's region on a captured wire has no node
        return page_of(told or remark("This step changed nothing.", width))
    else:
        also = []
    fold = session.options.own.get(Unfolded) != Unfolded(after)
    scene = Scene(before, after, change, session.options.hops, width, also, fold)
    extras = _extras(step, width) if step else []
    wanted = (step and draw_witness(step.finding, width)) or extras  # in sight, below the nodes
    spare = len(wanted) + 1 if wanted and scene.reshapes else 0
    arrangement = arrange(scene, width, height, spare, cursor.side)
    if step is None and (arrangement.height > height or not arrangement.boxed):
        return graph_view(session, width, height)
    selected = scene.stand_in(cursor.selected_id)
    lines = arrangement.draw(selected)
    lines = _with_extras(session, step, lines, extras, width, height) if step else lines
    if above := _leading_picture(step, width) if len(lines) > height else []:
        arrangement = arrange(scene, width, max(height - len(above), 1), side=cursor.side)
        above += [[]] * (len(above) + arrangement.height != height)
        lines = above + arrangement.draw(selected)
    spots = arrangement.spots()
    order = list(dict.fromkeys(id for side in spots.values() for id in side))

    def move(by: int) -> None:
        at = order.index(selected) + by if selected in order else 0
        if 0 <= at < len(order) or abs(by) > 1:
            cursor.select(order[min(max(at, 0), len(order) - 1)])
        else:  # past the last box, to what stands below the drawing
            session.scroll.by(3 * by)

    page = page_of(lines)
    page = replace(page, one_sided=arrangement.one_sided, actions=_folding(session, scene, fold))
    found = spots.get(1 - cursor.side, {}) | spots.get(cursor.side, {})
    if selected in found:
        page = replace(page, columns=found[selected].columns)
    stays_at_top = cursor.selected == cursor.untouched and (above or arrangement.height <= height)
    if selected in found and not stays_at_top:
        page = replace(page, focus=len(above) + found[selected].row)
    return replace(page, move=move) if order else page


def _folding(session: Session, scene: Scene, fold: bool) -> dict[str, Action]:
    """Unfolding comes before more neighbours, and folding after fewer."""

    def unfold(after: Snapshot | None) -> None:
        session.options.of(Unfolded).after = after

    if scene.readers or scene.sizes_left_out:
        return {"+": Action(lambda: unfold(scene.sides[1]), "unfold")}
    if not fold and session.options.hops < 2:
        return {"-": Action(lambda: unfold(None), "fold")}
    return {}


def _leading_picture(step: StepRecord | None, width: int) -> list[Line]:
    """A picture that tells more than the nodes do, and so comes first where both do not fit."""
    picture = step.picture if step and not step.finding.witness else None
    leads = isinstance(picture, RegionPicture | ConePicture | RulerPicture)
    return draw_picture(picture, width) if leads else []


def _extras(step: StepRecord, width: int, titled: bool = True) -> list[Line]:
    picture = draw_picture(step.picture, width) if step.picture else []
    title = [heading("Picture", width, "muted")] if picture and titled else []
    return stack(draw_witness(step.finding, width), title + picture)


def _with_extras(
    session: Session,
    step: StepRecord,
    lines: list[Line],
    extras: list[Line],
    width: int,
    height: int,
) -> list[Line]:
    room = width - widest(lines) - _GAP
    adapts = room >= (36 if step.finding.witness else _ROOM_BESIDE.get(type(step.picture), width))
    aside = _extras(step, room if adapts else width, titled=False) if room > 0 else []
    if aside and widest(aside) <= room:
        lines = beside([lines, aside], _GAP)
    else:
        lines = stack(lines, extras)
    if height - len(lines) > 8:  # a roomy screen also shows what is otherwise in the Code view
        diff = draw_diff(*session.cursor.patch, width)
        diff = diff and [heading("Diff", width, "muted"), *diff]
        for block in (diff, draw_source(step.source, width) if step.source else []):
            lines = stack(lines, block) if len(lines) + len(block) < height else lines
    return lines
