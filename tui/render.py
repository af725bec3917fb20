"""A step or a graph as a Rich renderable, for printing. `str` of one gives plain text."""

from ..graph import Graph
from ..graph.history import GraphView
from ..passes import Timeline
from .draw.step import draw_fault, draw_graph, draw_step
from .draw.text import Drawing
from .trace.recorder import Recorder, history_of


def render_step(timeline: Timeline, index: int, width: int) -> Drawing:
    """The patch before and after, its mechanism's picture, its verdict and any witness."""
    return Drawing(draw_step(history_of(timeline, index, index), 1, width, number=index))


def render_fault(timeline: Timeline, index: int, width: int, height: int) -> Drawing:
    """The patch, its verdict and its witness, within `height` rows if that can be done."""
    return Drawing(draw_fault(history_of(timeline, index, index), 1, width, height, index))


def render_graph(graph: Graph, width: int) -> Drawing:
    """One node a row, with constants and shape arithmetic folded into labels."""
    return Drawing(draw_graph(Recorder(GraphView(graph)).history().after(0), width))
