"""`patchstep show`: a graph or one step, as text."""

from dataclasses import replace

from ...graph import InputError
from ..draw.text import count
from ..plan import Plan
from ..render import render_graph, render_step
from .console import played, print_lines
from .status import Status


def show(plan: Plan, step: int | None) -> Status:
    """With no step: the graph as loaded or, if a source of steps is named, as that leaves it."""
    if step:
        timeline = played(plan)  # to the end, since a later check may revise this step's verdict
        if step > len(timeline.steps):
            raise InputError(
                f"there is no step {step}; the run has {count(len(timeline.steps), 'step')}"
            )
        print_lines(lambda width: render_step(timeline, step, width).lines)
        return Status.PRESERVED
    if step is None and (plan.passes or plan.pass_files or plan.skip or plan.replays):
        graph = played(replace(plan, check=False)).graph
    else:
        graph = replace(plan, check=False).open().graph
    print_lines(lambda width: render_graph(graph, width).lines)
    return Status.PRESERVED
