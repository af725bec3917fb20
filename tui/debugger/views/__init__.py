"""The views. Each is a function from the session and a size to a page, and has a line here."""

from collections.abc import Callable

from ..session import Session
from .graph import graph_view
from .node import node_view
from .page import Page
from .patch import patch_view
from .step import check_view, code_view, picture_view, values_view
from .timeline import timeline_view

VIEWS: dict[str, Callable[[Session, int, int], Page]] = {
    "patch": patch_view,
    "picture": picture_view,
    "graph": graph_view,
    "node": node_view,
    "values": values_view,
    "code": code_view,
    "check": check_view,
    "steps": timeline_view,
}
