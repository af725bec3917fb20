"""The views. Each is a function from the session and a size to a page, and has a line here."""

from collections.abc import Callable
from typing import NamedTuple

from ..session import Session
from .changes import changes_view
from .cost import cost_view
from .graph import graph_view
from .model import model_view
from .node import node_view
from .page import Page
from .patch import patch_view
from .step import check_view, code_view, picture_view
from .timeline import timeline_view
from .values import values_view


class View(NamedTuple):
    draw: Callable[[Session, int, int], Page]
    help: str


VIEWS = {
    "model": View(model_view, "the whole of it in blocks, with repeats drawn once"),
    "patch": View(patch_view, "boxes and wires, before and after"),
    "picture": View(picture_view, "region grid, slice ruler, collapse, expansion"),
    "graph": View(graph_view, "the whole model in lanes"),
    "node": View(node_view, "attributes, wires, history, why no rule fires"),
    "values": View(values_view, "statistics, histograms and heat maps"),
    "code": View(code_view, "the patch as a diff, and the rule's source"),
    "check": View(check_view, "what the verdict rests on, and the witness"),
    "steps": View(timeline_view, "all of them, by pass and rule"),
    "changes": View(changes_view, "what the run, a pass or any span of steps did"),
    "cost": View(cost_view, "what a conversion to narrower types loses, and where"),
}
VIEW_KEYS = dict(zip(VIEWS, "0123456789$", strict=True))
